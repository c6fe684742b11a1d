// Preloaded into a replica. SQLite writes with pwrite64: from the Nth call on, the process is
// killed (CRASH_AT_WRITE=N) or the disk is full (FULL_AT_WRITE=N).
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_reached(const char *name, long count) {
  const char *limit = getenv(name);
  return limit && count >= atol(limit);
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
  static atomic_long calls;
  long count = ++calls;
  if (is_reached("CRASH_AT_WRITE", count)) raise(SIGKILL);
  if (is_reached("FULL_AT_WRITE", count)) {
    errno = ENOSPC;
    return -1;
  }
  return syscall(SYS_pwrite64, file, bytes, size, offset);
}
