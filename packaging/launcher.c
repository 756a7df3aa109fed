/* A wheel cannot hold links, so each of Slurm's names is a copy of this program, which becomes the slalom in its own
 * folder. Unlike a shell script it passes on the name that it was called by and the whole environment, untouched. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char path[PATH_MAX + sizeof "slalom"] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX) > 0) {
        strcpy(strrchr(path, '/') + 1, "slalom");
        execv(path, arguments);
    }
    /* `slalom link` knows a launcher by these words. */
    fprintf(stderr, "%s: error: cannot start the slalom beside it: %s\n", count ? arguments[0] : "", strerror(errno));
    return 127;
}
