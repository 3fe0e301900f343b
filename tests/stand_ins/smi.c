/* A stand-in for librocm_smi64, or with -DAMD_SMI for libamd_smi, serving one MI100 at 0001:05:00.0.
 *
 * Like the real ones it has four slots that are taken on start, gives each read's change with total
 * times, and prints to both outputs. Link n counts (n + 1) million beats a second.
 *
 * STAND_IN_DIR holds a log of its calls, and a file `fault` with one of:
 *   denied   refuse to create counters, as for a user other than root
 *   abort    abort in the next read
 *   hang     never return from the next read
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#ifdef AMD_SMI
#define NAMED(amd, rocm) amd
typedef void *device_t;
enum { NO_PERMISSION = 10, FILE_ERROR = 14, UNEXPECTED_SIZE = 42 };
#else
#define NAMED(amd, rocm) rocm
typedef uint32_t device_t;
enum { NO_PERMISSION = 4, FILE_ERROR = 3, UNEXPECTED_SIZE = 13 };
#endif
enum { SUCCESS = 0, INVALID = 1, NOT_SUPPORTED = 2, SLOTS = 4, DATA_OUT = 10 };

typedef struct { uint32_t event; uint64_t started, reported; } counter_t;
typedef struct { uint64_t value, time_enabled, time_running; } value_t;

static int slots_taken;

static FILE *open_in_dir(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_DIR"), name);
    return fopen(path, mode);
}

static void note(const char *what, long number) {
    FILE *log = open_in_dir("log", "a");
    if (!log) return;
    fprintf(log, "%s %ld\n", what, number);
    fclose(log);
}

static int fault_is(const char *name) {
    char word[32] = "";
    FILE *file = open_in_dir("fault", "r");
    if (!file) return 0;
    int found = fscanf(file, "%31s", word) == 1 && !strcmp(word, name);
    fclose(file);
    return found;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

uint32_t NAMED(amdsmi_init, rsmi_init)(uint64_t flags) {
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    note("pid", getpid());
    note("core_limit", core.rlim_max);
    puts("stand-in noise on stdout");
    fflush(stdout);
    fputs("stand-in noise on stderr\n", stderr);
    return flags == NAMED(2, 0) ? SUCCESS : INVALID;
}

#ifdef AMD_SMI
static char socket_object, gpu_object;

static uint32_t list_one(void *object, uint32_t *count, void **handles) {
    if (handles && *count >= 1) handles[0] = object;
    *count = 1;
    return SUCCESS;
}
uint32_t amdsmi_get_socket_handles(uint32_t *count, void **handles) {
    return list_one(&socket_object, count, handles);
}
uint32_t amdsmi_get_processor_handles(void *socket, uint32_t *count, void **handles) {
    return socket == &socket_object ? list_one(&gpu_object, count, handles) : INVALID;
}
uint32_t amdsmi_get_processor_type(void *processor, uint32_t *type) {
    *type = 1;
    return SUCCESS;
}
#else
uint32_t rsmi_num_monitor_devices(uint32_t *count) {
    *count = 1;
    return SUCCESS;
}
#endif

static int is_ours(device_t device) { return device == NAMED(&gpu_object, 0); }

uint32_t NAMED(amdsmi_get_gpu_device_bdf, rsmi_dev_pci_id_get)(device_t device, uint64_t *id) {
    *id = 1ull << NAMED(16, 32) | 5 << 8;
    return is_ours(device) ? SUCCESS : INVALID;
}

uint32_t NAMED(amdsmi_gpu_counter_group_supported, rsmi_dev_counter_group_supported)(
    device_t device, uint32_t group) {
    return group == DATA_OUT ? SUCCESS : NOT_SUPPORTED;
}

uint32_t NAMED(amdsmi_get_gpu_available_counters, rsmi_counter_available_counters_get)(
    device_t device, uint32_t group, uint32_t *available) {
    *available = SLOTS - slots_taken;
    return SUCCESS;
}

uint32_t NAMED(amdsmi_gpu_create_counter, rsmi_dev_counter_create)(
    device_t device, uint32_t event, uintptr_t *handle) {
    if (!is_ours(device) || !handle) return INVALID;
    if (fault_is("denied")) return NO_PERMISSION;
    counter_t *counter = calloc(1, sizeof *counter);
    counter->event = event;
    *handle = (uintptr_t)counter;
    return SUCCESS;
}

uint32_t NAMED(amdsmi_gpu_control_counter, rsmi_counter_control)(
    uintptr_t handle, uint32_t command, void *argument) {
    counter_t *counter = (counter_t *)handle;
    /* After a stop or a second start the real total is wrong, so neither may happen. */
    if (command != 0 || counter->started) abort();
    /* Creation succeeds for a link that is not there, and only the start fails. */
    if (counter->event == DATA_OUT + 5) return NOT_SUPPORTED;
    counter->started = now();
    note("slots_taken", ++slots_taken);
    return SUCCESS;
}

uint32_t NAMED(amdsmi_gpu_read_counter, rsmi_counter_read)(uintptr_t handle, value_t *value) {
    counter_t *counter = (counter_t *)handle;
    if (!counter->started) return UNEXPECTED_SIZE;
    if (fault_is("abort")) abort();
    if (fault_is("hang")) for (note("hanging", 1);;) pause();
    uint64_t elapsed = now() - counter->started;
    uint64_t total = elapsed * (counter->event - DATA_OUT + 1) / 1000;
    *value = (value_t){total - counter->reported, elapsed, elapsed};
    counter->reported = total;
    return SUCCESS;
}

uint32_t NAMED(amdsmi_gpu_destroy_counter, rsmi_dev_counter_destroy)(uintptr_t handle) {
    int was_started = ((counter_t *)handle)->started != 0;
    free((void *)handle);
    if (!was_started) return FILE_ERROR;
    note("slots_taken", --slots_taken);
    return SUCCESS;
}
