/* fates WHAT: the last rank does something other than finish, while the rest wait for it.
 *   abort   calls MPI_Abort with 42      crash   dies of SIGSEGV
 *   leave   exits with 0 before MPI_Finalize
 *   spawn   calls MPI_Comm_spawn, and says whether that worked */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* The ranks have not spoken, so only the launcher can tell the rest. */
    if (rank == size - 1) {
        if (!strcmp(argv[1], "abort"))
            MPI_Abort(MPI_COMM_WORLD, 42);
        if (!strcmp(argv[1], "leave"))
            _exit(0);
        if (!strcmp(argv[1], "crash")) {
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            signal(SIGSEGV, SIG_DFL);
            raise(SIGSEGV);
        }
        MPI_Comm child;
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        int status = MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                                    MPI_ERRCODES_IGNORE);
        puts(status == MPI_SUCCESS ? "spawned" : "not spawned");
    }
    while (!strcmp(argv[1], "abort") || !strcmp(argv[1], "crash"))
        pause();
    return MPI_Finalize();
}
