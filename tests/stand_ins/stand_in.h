/* What the stand-ins for rocprofiler-sdk and the HSA runtime share. Include it first.
 *
 * Files in STAND_IN_DIR:
 *   agents   a line per GPU: ARCH LOCATION_ID RENDER_MINOR XCCS GPU_ID, in decimal. GPU N is line N
 *            from 0, in PCI domain 0
 *   dev/dri  if it exists, the HSA runtime skips each GPU whose renderD file is not in it
 *   fault    words separated by blanks, read again at each call
 *   log      a line is appended per event. `violation TEXT` is a misuse that the real library would
 *            let pass in silence, or that would go wrong later on a GPU
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MAX_GPUS = 64, NO_DRIVER = 0x1008 };

typedef struct { char arch[32]; uint32_t location, render_minor, xccs; uint64_t gpu_id; } gpu_t;

static inline FILE *open_in_dir(const char *name, const char *mode) {
    char path[4096];
    const char *dir = getenv("STAND_IN_DIR");
    if (!dir) return NULL;
    snprintf(path, sizeof path, "%s/%s", dir, name);
    return fopen(path, mode);
}

/* One write per line, since several processes append to the same file. */
__attribute__((format(printf, 2, 3))) static inline void append(
    const char *name, const char *format, ...) {
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    FILE *file = open_in_dir(name, "a");
    if (!file) return;
    fprintf(file, "%s\n", line);
    fclose(file);
}
#define note(...) append("log", __VA_ARGS__)
#define violation(...) note("violation " __VA_ARGS__)

static inline int has_fault(const char *name) {
    char word[32];
    int found = 0;
    FILE *file = open_in_dir("fault", "r");
    if (!file) return 0;
    while (!found && fscanf(file, "%31s", word) == 1) found = !strcmp(word, name);
    fclose(file);
    return found;
}

static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline int starts_with(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}

static inline int read_gpus(gpu_t *gpus) {
    int count = 0;
    FILE *file = open_in_dir("agents", "r");
    if (!file) return 0;
    for (gpu_t *gpu = gpus; count < MAX_GPUS; gpu++, count++)
        if (fscanf(file, "%31s %u %u %u %lu", gpu->arch, &gpu->location, &gpu->render_minor,
                   &gpu->xccs, &gpu->gpu_id) != 5)
            break;
    fclose(file);
    return count;
}

static inline uint32_t wave_size(const gpu_t *gpu) {
    return starts_with(gpu->arch, "gfx9") ? 64 : 32;
}

/* The GPU that the HSA runtime numbers `index`, or -1. */
static inline int runtime_gpu(const gpu_t *gpus, int count, int index) {
    FILE *directory = open_in_dir("dev/dri", "r");
    if (!directory) return index < count ? index : -1;
    fclose(directory);
    for (int gpu = 0; gpu < count; gpu++) {
        char name[32];
        snprintf(name, sizeof name, "dev/dri/renderD%u", gpus[gpu].render_minor);
        FILE *node = open_in_dir(name, "r");
        if (node) fclose(node);
        if (node && !index--) return gpu;
    }
    return -1;
}

/* A bit per GPU, in the runtime's order. The list ends at its first bad or repeated index. */
static inline uint64_t visible_gpus(int count) {
    const char *list = getenv("ROCR_VISIBLE_DEVICES");
    if (!list) return count ? ~0ull >> (64 - count) : 0;
    uint64_t visible = 0;
    for (char *end;; list = end + 1) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= count || visible >> index & 1) return visible;
        visible |= 1ull << index;
        if (*end != ',') return visible;
    }
}

/* The registration broker's part of hsa_init. */
static inline void attach_sdk(uint64_t visible) {
    void (*attach)(uint64_t) = dlsym(RTLD_DEFAULT, "stand_in_attach");
    const char *enabled = getenv("ROCPROFILER_REGISTER_ENABLED");
    if (enabled && !strcmp(enabled, "0")) return;
    if (attach) {
        attach(visible);
    } else if (getenv("ROCPROFILER_REGISTER_FORCE_LOAD")) {
        fputs("rocprofiler-sdk is not among the global symbols\n", stderr);
        abort();
    }
}

static inline void detach_sdk(void) {
    void (*detach)(void) = dlsym(RTLD_DEFAULT, "stand_in_detach");
    if (detach) detach();
}
