/*
 * The host's side of a GPU job: `host_job DEVICE KIND` holds DEVICE open, prints a line, and then
 *
 *   sleeps     does nothing
 *   serves     waits for a TCP connection
 *   computes   uses a whole core
 *   loads      waits for two workers that each use a whole core
 *   fetches    waits for a worker that mostly waits itself
 *   crowds     has three workers that compute, all on one core
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static void work(int is_light) {
    for (;;) {
        for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 500;) {}
        if (is_light) usleep(50000);
    }
}

static void start_workers(int count, int is_light) {
    while (count--) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            work(is_light);
        }
    }
}

int main(int count, char **arguments) {
    if (count != 3 || open(arguments[1], O_RDONLY) < 0) return 1;
    const char *kind = arguments[2];
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (!strcmp(kind, "serves")) {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1)) return 1;
    }
    if (!strcmp(kind, "crowds")) {
        cpu_set_t one = {0};
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
        start_workers(3, 0);
    }
    if (!strcmp(kind, "loads")) start_workers(2, 0);
    if (!strcmp(kind, "fetches")) start_workers(1, 1);
    puts("ready");
    fflush(stdout);
    if (!strcmp(kind, "computes")) work(0);
    if (!strcmp(kind, "serves")) accept(listener, NULL, NULL);
    pause();
}
