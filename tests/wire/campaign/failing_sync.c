/* Preloaded into a replica. Every sync fails while the file named by FAIL_SYNC_WHILE exists. */

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    if (access(getenv("FAIL_SYNC_WHILE"), F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    return fsync(file);
}
