/* A stand-in for libnvidia-ml.so.1, with the symbol versions that nvml-wrapper 0.13 calls.
 *
 * GPU N is an H100 at 0000:(0x10 + N):00.0, with UUID GPU-0000000N-0000-0000-0000-000000000000.
 *
 * Files in STAND_IN_DIR:
 *   values   lines `KEY NUMBER`, or `KEY.N NUMBER` to override for GPU N, read again at each call.
 *            The last line for a key counts. A query that lacks a key gives NOT_SUPPORTED
 *              gpus                           how many there are
 *              busy, memory_active            percent; one query needs both
 *              memory_used, memory_total      bytes; one query needs both
 *              milliwatts, cap_milliwatts
 *              celsius, slowdown_celsius, memory_celsius
 *              clock_mhz, max_clock_mhz       graphics and SM
 *              memory_mhz, bus_width          the memory's current and top clock, and its bits
 *              throttle                       a bit mask, in decimal or after 0x
 *              ecc_corrected, ecc_uncorrected
 *              pcie_generation                the highest that the link can have
 *              pcie_width, pcie_kbps          the rate is the same both ways
 *              links, link_mbps               NVLink
 *              pid, pid_memory                one process; without `pid` the list is empty
 *              pid_busy                       its SMs' share of the time; without it, no sample
 *              ports, ports_down              how many NVLink ports there are, and a mask of them
 *              far_bus                        where every port that is up leads
 *              pcie_replays
 *              cores, major, minor, device_id the last three are an H100's unless they are given
 *              busy_even, busy_odd            the driver's samples, one each 20 ms, take turns
 *              milliwatts_even, milliwatts_odd
 *              average_milliwatts             only GPUs after the A100 have it
 *              energy_milliwatts              how fast the counter of energy rises
 *              gpm                            1 if GPM is supported
 *              gpm_repeats                    N makes every Nth sample a copy of the one before it,
 *                                             as when the driver has not refreshed its counters
 *              gpmID                          the value of that GPM metric, as in `gpm10 89.6`.
 *                                             Without `gpm1`, that one is `busy`
 *              lost                           1 makes every query of a GPU give GPU_IS_LOST
 *              no_driver                      1 makes init give DRIVER_NOT_LOADED
 *   log      `nvml_init 1`, and `violation TEXT` for a misuse
 */
#include "stand_in.h"
#include <stdatomic.h>

enum {
    SUCCESS = 0, UNINITIALIZED = 1, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15, NO_MEMORY = 20, VERSION_MISMATCH = 25,
};
enum { SLOWDOWN = 1, CLOCK_SM = 1, CLOCK_MEMORY = 2, TYPE_UNSIGNED_INT = 1, NO_GPU = -1 };
enum { FIELD_MEMORY_TEMP = 82, FIELD_LINK_SPEED = 90, FIELD_LINK_COUNT = 91, FIELD_POWER_AVERAGE = 185 };
enum { POWER_SAMPLES, BUSY_SAMPLES, SAMPLE_US = 20000, SAMPLES_KEPT = 120 };

/* NVML asks for 100 ms between samples. Half of that leaves room for a busy test machine. */
enum { SHORTEST_GPM_NS = 50000000 };

typedef const char *device_t;
typedef struct {
    char short_id[16];
    uint32_t domain, bus, device, device_id, subsystem_id;
    char id[32];
} pci_t;
typedef struct { uint32_t busy, memory; } utilization_t;
typedef struct { uint32_t version; uint64_t total, reserved, free, used; } memory_t;
typedef struct { uint32_t pid; uint64_t memory; uint32_t instance, compute_instance; } process_t;
typedef struct {
    uint32_t id, scope;
    int64_t timestamp, latency;
    uint32_t type, status;
    union { uint32_t narrow; uint64_t wide; } value;
} field_t;
typedef struct { uint32_t pid; uint64_t timestamp; uint32_t sm, memory, codecs[2]; } process_sample_t;
typedef struct { uint64_t timestamp, value; } driver_sample_t;
typedef struct { uint32_t version, supported; } support_t;
typedef struct { device_t device; uint64_t time; } sample_t;
typedef struct { uint32_t id, status; double value; const char *name, *title, *unit; } metric_t;
typedef struct { uint32_t version, count; sample_t *first, *second; metric_t metrics[]; } query_t;

#define TRY(call) do { uint32_t failure = (call); if (failure) return failure; } while (0)

static const char devices[MAX_GPUS];
static atomic_int users;

static int index_of(device_t device) { return device - devices; }

/* A long double holds both a 64-bit mask and a fraction. */
static uint32_t look_up(int gpu, const char *key, long double *value) {
    char line[256], word[64], own_key[64];
    long double number;
    int found = 0, overridden = 0;
    FILE *file = open_in_dir("values", "r");
    if (!file) return NOT_SUPPORTED;
    snprintf(own_key, sizeof own_key, "%s.%d", key, gpu);
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%63s %Lf", word, &number) != 2) continue;
        if (!strcmp(word, own_key)) overridden = 1;
        else if (overridden || strcmp(word, key)) continue;
        *value = number;
        found = 1;
    }
    fclose(file);
    return found ? SUCCESS : NOT_SUPPORTED;
}

static int is_set(int gpu, const char *key) {
    long double value = 0;
    return !look_up(gpu, key, &value) && value == 1;
}

static uint32_t check_init(void) {
    if (users > 0) return SUCCESS;
    violation("NVML called while not initialised");
    return UNINITIALIZED;
}

static uint32_t check(device_t device) {
    TRY(check_init());
    if ((uintptr_t)device - (uintptr_t)devices >= MAX_GPUS) {
        violation("not a device handle");
        return INVALID;
    }
    return is_set(index_of(device), "lost") ? GPU_IS_LOST : SUCCESS;
}

/* A null key is something that this GPU does not have. */
static uint32_t read_wide(device_t device, const char *key, uint64_t *out) {
    long double value = 0;
    TRY(check(device));
    TRY(key ? look_up(index_of(device), key, &value) : NOT_SUPPORTED);
    *out = value;
    return SUCCESS;
}

static uint32_t read_narrow(device_t device, const char *key, uint32_t *out) {
    uint64_t value = 0;
    TRY(read_wide(device, key, &value));
    *out = value;
    return SUCCESS;
}

static uint32_t copy_text(char *out, uint32_t size, const char *text) {
    if (strlen(text) >= size) return INSUFFICIENT_SIZE;
    strcpy(out, text);
    return SUCCESS;
}

uint32_t nvmlInit_v2(void) {
    note("nvml_init 1");
    if (is_set(NO_GPU, "no_driver")) return DRIVER_NOT_LOADED;
    users++;
    return SUCCESS;
}
uint32_t nvmlShutdown(void) {
    TRY(check_init());
    users--;
    return SUCCESS;
}
uint32_t nvmlSystemGetDriverVersion(char *out, uint32_t size) {
    TRY(check_init());
    return copy_text(out, size, "580.1");
}
uint32_t nvmlDeviceGetCount_v2(uint32_t *count) {
    long double value = 0;
    TRY(check_init());
    TRY(look_up(NO_GPU, "gpus", &value));
    *count = value < MAX_GPUS ? value : MAX_GPUS;
    return SUCCESS;
}
uint32_t nvmlDeviceGetHandleByIndex_v2(uint32_t index, device_t *device) {
    uint32_t count = 0;
    TRY(nvmlDeviceGetCount_v2(&count));
    if (index >= count) return INVALID;
    TRY(check(devices + index));
    *device = devices + index;
    return SUCCESS;
}

uint32_t nvmlDeviceGetName(device_t device, char *out, uint32_t size) {
    TRY(check(device));
    const char *name = getenv("STAND_IN_GPU_NAME");
    return copy_text(out, size, name ? name : "NVIDIA H100 80GB HBM3");
}
uint32_t nvmlDeviceGetUUID(device_t device, char *out, uint32_t size) {
    char uuid[64];
    TRY(check(device));
    snprintf(uuid, sizeof uuid, "GPU-%08x-0000-0000-0000-000000000000", index_of(device));
    return copy_text(out, size, uuid);
}
uint32_t nvmlDeviceGetPciInfo_v3(device_t device, pci_t *pci) {
    TRY(check(device));
    uint8_t bus = 0x10 + index_of(device);
    uint32_t id = 0x2330;
    read_narrow(device, "device_id", &id);
    *pci = (pci_t){.bus = bus, .device_id = id << 16 | 0x10de, .subsystem_id = 0x16c110de};
    /* Unlike sysfs, NVML writes capitals, and eight digits of domain in the longer form. */
    snprintf(pci->short_id, sizeof pci->short_id, "0000:%02X:00.0", bus);
    snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", bus);
    return SUCCESS;
}
uint32_t nvmlDeviceGetCudaComputeCapability(device_t device, uint32_t *major, uint32_t *minor) {
    TRY(check(device));
    *major = 9;
    *minor = 0;
    read_narrow(device, "major", major);
    read_narrow(device, "minor", minor);
    return SUCCESS;
}
uint32_t nvmlDeviceGetNumGpuCores(device_t device, uint32_t *out) {
    return read_narrow(device, "cores", out);
}

/* Without `out`, it gives only the count. */
uint32_t nvmlDeviceGetSamples(device_t device, uint32_t kind, uint64_t since, uint32_t *type,
                              uint32_t *count, driver_sample_t *out) {
    uint64_t values[2], newest = now() / 1000 / SAMPLE_US;
    if (kind != POWER_SAMPLES && kind != BUSY_SAMPLES) return NOT_SUPPORTED;
    TRY(read_wide(device, kind == BUSY_SAMPLES ? "busy_even" : "milliwatts_even", &values[0]));
    TRY(read_wide(device, kind == BUSY_SAMPLES ? "busy_odd" : "milliwatts_odd", &values[1]));
    uint32_t found = 0;
    for (uint64_t nth = newest - SAMPLES_KEPT + 1; nth <= newest; nth++) {
        if (nth * SAMPLE_US <= since || (out && found == *count)) continue;
        if (out) out[found] = (driver_sample_t){nth * SAMPLE_US, values[nth % 2]};
        found++;
    }
    *type = TYPE_UNSIGNED_INT;
    *count = found;
    return found ? SUCCESS : NOT_FOUND;
}
uint32_t nvmlDeviceGetTotalEnergyConsumption(device_t device, uint64_t *millijoules) {
    uint32_t milliwatts = 0;
    TRY(read_narrow(device, "energy_milliwatts", &milliwatts));
    *millijoules = now() / 1e9 * milliwatts;
    return SUCCESS;
}

uint32_t nvmlDeviceGetUtilizationRates(device_t device, utilization_t *rates) {
    TRY(read_narrow(device, "busy", &rates->busy));
    return read_narrow(device, "memory_active", &rates->memory);
}
uint32_t nvmlDeviceGetMemoryInfo_v2(device_t device, memory_t *memory) {
    if (memory->version != (sizeof *memory | 2 << 24)) return VERSION_MISMATCH;
    TRY(read_wide(device, "memory_total", &memory->total));
    TRY(read_wide(device, "memory_used", &memory->used));
    memory->reserved = 0;
    memory->free = memory->total > memory->used ? memory->total - memory->used : 0;
    return SUCCESS;
}
uint32_t nvmlDeviceGetPowerUsage(device_t device, uint32_t *out) {
    return read_narrow(device, "milliwatts", out);
}
uint32_t nvmlDeviceGetEnforcedPowerLimit(device_t device, uint32_t *out) {
    return read_narrow(device, "cap_milliwatts", out);
}
uint32_t nvmlDeviceGetTemperature(device_t device, uint32_t sensor, uint32_t *out) {
    return read_narrow(device, sensor == 0 ? "celsius" : NULL, out);
}
uint32_t nvmlDeviceGetTemperatureThreshold(device_t device, uint32_t kind, uint32_t *out) {
    return read_narrow(device, kind == SLOWDOWN ? "slowdown_celsius" : NULL, out);
}

static const char *clock_key(uint32_t clock, const char *core_key) {
    return clock <= CLOCK_SM ? core_key : clock == CLOCK_MEMORY ? "memory_mhz" : NULL;
}
uint32_t nvmlDeviceGetClockInfo(device_t device, uint32_t clock, uint32_t *out) {
    return read_narrow(device, clock_key(clock, "clock_mhz"), out);
}
uint32_t nvmlDeviceGetMaxClockInfo(device_t device, uint32_t clock, uint32_t *out) {
    return read_narrow(device, clock_key(clock, "max_clock_mhz"), out);
}

uint32_t nvmlDeviceGetMemoryBusWidth(device_t device, uint32_t *out) {
    return read_narrow(device, "bus_width", out);
}
uint32_t nvmlDeviceGetFanSpeedRPM(device_t device, void *fan) {
    TRY(check(device));
    return NOT_SUPPORTED;
}
uint32_t nvmlDeviceGetCurrentClocksThrottleReasons(device_t device, uint64_t *out) {
    return read_wide(device, "throttle", out);
}
uint32_t nvmlDeviceGetTotalEccErrors(device_t device, uint32_t kind, uint32_t span, uint64_t *out) {
    return read_wide(device, kind == 0 ? "ecc_corrected" : "ecc_uncorrected", out);
}
uint32_t nvmlDeviceGetMaxPcieLinkGeneration(device_t device, uint32_t *out) {
    return read_narrow(device, "pcie_generation", out);
}
uint32_t nvmlDeviceGetCurrPcieLinkWidth(device_t device, uint32_t *out) {
    return read_narrow(device, "pcie_width", out);
}
uint32_t nvmlDeviceGetCurrPcieLinkGeneration(device_t device, uint32_t *out) {
    return read_narrow(device, "pcie_generation", out);
}
uint32_t nvmlDeviceGetMaxPcieLinkWidth(device_t device, uint32_t *out) {
    *out = 16;
    return check(device);
}
uint32_t nvmlDeviceGetPcieReplayCounter(device_t device, uint32_t *out) {
    return read_narrow(device, "pcie_replays", out);
}
uint32_t nvmlDeviceGetNvLinkState(device_t device, uint32_t port, uint32_t *is_up) {
    uint32_t ports = 0;
    uint64_t down = 0;
    TRY(read_narrow(device, "ports", &ports));
    read_wide(device, "ports_down", &down);
    *is_up = !(down >> port & 1);
    return port < ports ? SUCCESS : INVALID;
}
uint32_t nvmlDeviceGetNvLinkRemotePciInfo_v2(device_t device, uint32_t port, pci_t *pci) {
    uint32_t is_up = 0, bus = 0;
    TRY(nvmlDeviceGetNvLinkState(device, port, &is_up));
    TRY(read_narrow(device, is_up ? "far_bus" : NULL, &bus));
    snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", bus & 0xff);
    return SUCCESS;
}
uint32_t nvmlDeviceGetPcieThroughput(device_t device, uint32_t direction, uint32_t *out) {
    return read_narrow(device, "pcie_kbps", out);
}

/* The call succeeds even if no field does: each has its own status. */
uint32_t nvmlDeviceGetFieldValues(device_t device, int count, field_t *fields) {
    TRY(check(device));
    for (field_t *field = fields; field < fields + count; field++) {
        const char *key = field->id == FIELD_MEMORY_TEMP ? "memory_celsius"
                        : field->id == FIELD_LINK_SPEED  ? "link_mbps"
                        : field->id == FIELD_LINK_COUNT  ? "links"
                        : field->id == FIELD_POWER_AVERAGE ? "average_milliwatts" : NULL;
        field->timestamp = time(NULL) * 1000000ll;
        field->latency = 0;
        field->type = TYPE_UNSIGNED_INT;
        field->status = read_narrow(device, key, &field->value.narrow);
    }
    return SUCCESS;
}

uint32_t nvmlDeviceGetComputeRunningProcesses_v3(device_t device, uint32_t *count, process_t *out) {
    /* All ones is NVML's word for unknown memory, and for no MIG instance. */
    process_t process = {0, ~0ull, ~0u, ~0u};
    uint32_t room = *count;
    TRY(check(device));
    *count = read_narrow(device, "pid", &process.pid) == SUCCESS;
    if (*count == 0) return SUCCESS;
    if (room == 0 || !out) return INSUFFICIENT_SIZE;
    read_wide(device, "pid_memory", &process.memory);
    *out = process;
    return SUCCESS;
}

uint32_t nvmlDeviceGetProcessUtilization(
    device_t device, process_sample_t *out, uint32_t *count, uint64_t since) {
    process_sample_t sample = {.timestamp = since + 1};
    TRY(check(device));
    if (read_narrow(device, "pid_busy", &sample.sm)) return NOT_FOUND;
    read_narrow(device, "pid", &sample.pid);
    *count = 1;
    if (!out) return INSUFFICIENT_SIZE;
    *out = sample;
    return SUCCESS;
}

uint32_t nvmlGpmQueryDeviceSupport(device_t device, support_t *support) {
    uint32_t value = 0;
    if (support->version != 1) return VERSION_MISMATCH;
    TRY(read_narrow(device, "gpm", &value));
    support->supported = value == 1;
    return SUCCESS;
}
uint32_t nvmlGpmSampleAlloc(sample_t **sample) {
    TRY(check_init());
    *sample = calloc(1, sizeof **sample);
    return *sample ? SUCCESS : NO_MEMORY;
}
uint32_t nvmlGpmSampleFree(sample_t *sample) {
    TRY(check_init());
    free(sample);
    return SUCCESS;
}
uint32_t nvmlGpmSampleGet(device_t device, sample_t *sample) {
    TRY(check(device));
    if (!is_set(index_of(device), "gpm")) return NOT_SUPPORTED;
    static _Atomic int64_t refreshed_at, samples;
    uint32_t period = 0;
    read_narrow(device, "gpm_repeats", &period);
    if (!period || ++samples % period) refreshed_at = now();
    *sample = (sample_t){device, period ? refreshed_at : now()};
    return SUCCESS;
}
uint32_t nvmlGpmMetricsGet(query_t *query) {
    const sample_t *first = query->first, *second = query->second;
    if (query->version != 1) return VERSION_MISMATCH;
    if (!first || !second || !first->device || first->device != second->device) {
        violation("GPM samples are not two of one GPU");
        return INVALID;
    }
    TRY(check(first->device));
    int64_t apart = second->time - first->time;
    if (apart != 0 && apart < SHORTEST_GPM_NS) violation("GPM samples %.1f ms apart", apart / 1e6);
    for (metric_t *metric = query->metrics; metric < query->metrics + query->count; metric++) {
        char key[16];
        long double value = 0;
        snprintf(key, sizeof key, "gpm%u", metric->id);
        metric->status = look_up(index_of(first->device), key, &value);
        if (metric->status && metric->id == 1)
            metric->status = look_up(index_of(first->device), "busy", &value);
        metric->value = apart ? value : 0;
        /* The wrapper copies these strings. */
        metric->name = "metric";
        metric->title = "A stand-in metric";
        metric->unit = "%";
    }
    return SUCCESS;
}
