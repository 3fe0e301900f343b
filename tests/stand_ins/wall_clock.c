/* Preloaded, this sets the wall clock off by the seconds that the symbolic link $CLOCK_OFFSET names.
 * Reading a link takes no descriptor. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    char seconds[32] = "";
    if (clock == CLOCK_REALTIME && readlink(getenv("CLOCK_OFFSET"), seconds, sizeof seconds - 1) > 0)
        time->tv_sec += atol(seconds);
    return status;
}
