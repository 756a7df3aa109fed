/* A disk that takes 10 ms longer over each sync, for LD_PRELOAD. See docs/performance.md. */
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
  usleep(10000);
  return syscall(SYS_fsync, file);
}

int fdatasync(int file) { return fsync(file); }
