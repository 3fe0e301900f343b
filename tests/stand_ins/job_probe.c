/*
 * A job that reports what it has inherited, and then acts as its arguments say:
 *
 *   exit N        ends with that status
 *   raise N       sends itself that signal
 *   handle FILE   appends `signal N VALUE` to FILE for every signal, until FILE is removed
 *   wait FILE     changes no disposition, and waits until FILE is removed
 *
 * The last two create FILE once they are ready.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int log_file;

static void report(void) {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            printf("job: ignores %d\n", number);
        if (sigismember(&mask, number) == 1) printf("job: blocks %d\n", number);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        printf("job: limit %d is %lu of %lu\n", resource, limit.rlim_cur, limit.rlim_max);
    }
    for (int descriptor = 0; descriptor < 64; descriptor++) {
        struct stat status;
        if (fstat(descriptor, &status) == 0)
            printf("job: descriptor %d has type %o\n", descriptor, status.st_mode & S_IFMT);
    }
    int variables = 0;
    while (environ[variables]) variables++;
    printf("job: %d variables, umask %o, nice %d\n", variables, umask(0), nice(0));
    printf("job: %s the foreground\n", tcgetpgrp(0) == getpgrp() ? "in" : "not in");
    fflush(stdout);
}

static void log_signal(int number, siginfo_t *info, void *context) {
    dprintf(log_file, "signal %d %d\n", number, info->si_code == SI_QUEUE ? info->si_int : 0);
}

int main(int count, char **arguments) {
    if (count != 3) return 100;
    const char *action = arguments[1], *argument = arguments[2];
    report();
    if (!strcmp(action, "exit")) return atoi(argument);
    if (!strcmp(action, "raise")) return raise(atoi(argument));
    if (!strcmp(action, "handle")) {
        struct sigaction handler = {.sa_sigaction = log_signal, .sa_flags = SA_SIGINFO};
        sigfillset(&handler.sa_mask);
        for (int number = 1; number <= SIGRTMAX; number++) sigaction(number, &handler, NULL);
    }
    log_file = open(argument, O_WRONLY | O_CREAT | O_APPEND, 0644);
    while (access(argument, F_OK) == 0) usleep(2000);
    return 0;
}
