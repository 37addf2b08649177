/* Preloaded into a broker, this makes its disk as slow to sync as a network volume. */
#include <sys/syscall.h>
#include <unistd.h>

enum { DELAY_US = 3000 };

int fsync(int file) {
    usleep(DELAY_US);
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    usleep(DELAY_US);
    return syscall(SYS_fdatasync, file);
}
