// Preloaded, it makes call number $FAULT_AT among a process's writes, syncs and renames find the
// disk full, or with $FAULT=kill kills the process there.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(void) {
  static atomic_int calls;
  if (++calls != atoi(getenv("FAULT_AT"))) {
    return 0;
  }
  if (strcmp(getenv("FAULT"), "kill") == 0) {
    raise(SIGKILL);
  }
  errno = ENOSPC;
  return 1;
}

ssize_t pwrite64(int file, const void* bytes, size_t size, off64_t offset) {
  return fails() ? -1 : syscall(SYS_pwrite64, file, bytes, size, offset);
}

ssize_t write(int file, const void* bytes, size_t size) {
  return file > STDERR_FILENO && fails() ? -1 : syscall(SYS_write, file, bytes, size);
}

int fsync(int file) {
  return fails() ? -1 : (int)syscall(SYS_fsync, file);
}

int rename(const char* from, const char* to) {
  return fails() ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
