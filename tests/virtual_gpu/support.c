/* The clock, and the files in VIRTUAL_GPU_DIR. */
#include "virtual_gpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MAX_LINE_BYTES = 512 };

uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

void die(const char *what) {
    fprintf(stderr, "virtual GPU: %s: %s\n", what, strerror(errno));
    abort();
}

int open_in_directory(const char *name, int flags) {
    const char *directory = getenv("VIRTUAL_GPU_DIR");
    if (!directory) {
        errno = EINVAL;
        die("VIRTUAL_GPU_DIR is not set");
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    int fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd < 0 && flags & O_CREAT) die(path);
    return fd;
}

FILE *read_in_directory(const char *name) {
    int fd = open_in_directory(name, O_RDONLY);
    return fd < 0 ? NULL : fdopen(fd, "r");
}

int64_t property(FILE *file, const char *key, int64_t fallback) {
    if (!file) return fallback;
    rewind(file);
    char name[64];
    int64_t value;
    while (fscanf(file, "%63s %" SCNi64, name, &value) == 2) {
        if (!strcmp(name, key)) return value;
    }
    return fallback;
}

int64_t option(const char *name, int64_t fallback) {
    FILE *file = read_in_directory("options");
    int64_t value = property(file, name, fallback);
    if (file) fclose(file);
    return value;
}

/* One write for each line, since several processes append to the same file. */
void append_line(const char *name, const char *format, ...) {
    char line[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int fd = open_in_directory(name, O_WRONLY | O_APPEND | O_CREAT);
    dprintf(fd, "%s\n", line);
    close(fd);
}
