// Preloaded into a controller. While the file `failing` is in its working folder, a sync reports an error although the
// data has reached the disk, and from then on every write fails, so that nothing covers that data.
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic bool has_failed;

static bool is_failing(void) { return access("failing", F_OK) == 0; }

int fsync(int file) {
  int result = syscall(SYS_fsync, file);
  if (!is_failing()) return result;
  has_failed = true;
  errno = EIO;
  return -1;
}

int fdatasync(int file) { return fsync(file); }

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  if (!(has_failed && is_failing())) return syscall(SYS_pwrite64, file, bytes, count, offset);
  errno = EIO;
  return -1;
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) { return pwrite64(file, bytes, count, offset); }
