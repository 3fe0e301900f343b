/* Preloaded, this drives a worker's monotonic clock: time moves only while the worker waits.
 *
 * A stand-in library and the code that times its calls then read the very same instant, however
 * the machine is loaded, so rates come out exact. Other processes keep the real clock.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is_worker;
static _Atomic long long nanoseconds;

static void advance(void) {
    struct timespec real;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &real);
    nanoseconds = real.tv_sec * 1000000000ll + real.tv_nsec;
}

/* glibc passes a constructor the program's arguments. */
__attribute__((constructor)) static void begin(int count, char **arguments) {
    /* The worker that runs kernels times no counter, and needs a clock that reaches its deadline. */
    is_worker = count > 2 && !strcmp(arguments[1], "__worker") && strcmp(arguments[2], "hsa");
    advance();
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!is_worker || clock != CLOCK_MONOTONIC) return syscall(SYS_clock_gettime, clock, time);
    long long now = nanoseconds;
    *time = (struct timespec){now / 1000000000, now % 1000000000};
    return 0;
}

/* A worker waits here for its next request. */
ssize_t recv(int socket, void *buffer, size_t length, int flags) {
    ssize_t received = recvfrom(socket, buffer, length, flags, NULL, NULL);
    advance();
    return received;
}
