/* A stand-in for CUPTI's PM sampling on one GH100. It is built as both libcupti.so.13 and, for
 * cuInit, libcuda.so.1. The two copies share no state.
 *
 * The metrics are in the table below. A pass holds two sm__ counters, and sm__throughput needs two
 * passes by itself. Samples follow the real clock. As on an H100, the first after each start reaches
 * 0.6 s too far back; its counts are 100 intervals' worth, so that a test sees if it was kept.
 *
 * Also as on an H100, a set of two sm__ counters always has one sample partly decoded, which loses
 * most of its counts if the image is initialised again.
 * Under `stepping`, every second sample has a ninth of the traffic in L2, and no hits.
 * -DAPI_VERSION=N builds an older CUPTI.
 *
 * Files in STAND_IN_DIR:
 *   fault    words separated by blanks, read again at each call
 *              denied     refuse counter availability and Enable, as for a user other than root
 *              old_gpu    Enable gives NOT_SUPPORTED
 *              no_dram    the list lacks the DRAM counters, as that of CUDA 12.8 does
 *              overflow   DecodeData reports that the hardware buffer overflowed
 *              flood      with the SMs' throughput of L1 in the set, DecodeData gives OUT_OF_MEMORY.
 *                         As on an H100, Start then gives UNKNOWN until the sampler is disabled
 *              held       refuse counter availability, as while another process samples
 *              stepping   see above
 *              driver_12  the driver supports no more than CUDA 12.8
 *   log      `pid P` and `visible CUDA_VISIBLE_DEVICES` (or `visible unset`) at cuInit, `enable 0`,
 *            `start 0`, `stop 0`, `disable 0`, `nvperf FILE`, and `violation TEXT` for a misuse
 */
#include "stand_in.h"
#include <stddef.h>

#ifndef API_VERSION
#define API_VERSION 130001
#endif

enum {
    SUCCESS = 0, INVALID_PARAMETER = 1, INVALID_DEVICE = 2, INVALID_OPERATION = 7,
    OUT_OF_MEMORY = 8, NOT_INITIALIZED = 15, INVALID_METRIC_NAME = 17, NOT_SUPPORTED = 27,
    INSUFFICIENT_PRIVILEGES = 35, INVALID_CHIP_NAME = 46, HARDWARE_BUSY = 26, UNKNOWN = 999,
};
enum { COUNTER, RATIO, THROUGHPUT, KINDS };
enum { PM_SAMPLING = 1, TIME_TRIGGER = 1, COUNTER_DATA_FULL = 1, END_OF_RECORDS = 2 };
enum { SMS = 132, SLICES = 40, AVAILABILITY_SIZE = 64, FIRST_REACH_NS = 600000000 };
enum { HOST_MAGIC = 0x686f7374, CONFIG_MAGIC = 0x636f6e66, IMAGE_MAGIC = 0x64617461 };

#define L2_HIT_RATE "LTS.TriageCompute.lts__average_t_sector_hit_rate_realtime"
#define L2_SECTORS "LTS.TriageCompute.lts__t_sector_throughput"
#define L1_THROUGHPUT "SM_A.TriageCompute.l1tex__throughput"

/* `value` is a counter's sum per second over its `units`, or else a percentage. */
static const struct { const char *name, *dimension; int kind, units; double value; } metrics[] = {
    {"dram__bytes_read", "bytes", COUNTER, SLICES, 2e12},
    {"dram__bytes_write", "bytes", COUNTER, SLICES, 1e12},
    {"sm__cycles_active", "cycles", COUNTER, SMS, SMS * 1.5e9},
    {"sm__inst_a", "instructions", COUNTER, SMS, 1e9},
    {"sm__inst_b", "instructions", COUNTER, SMS, 2e9},
    {"sm__inst_c", "instructions", COUNTER, SMS, 3e9},
    {"l1tex__t_sector_hit_rate", "", RATIO, 1, 40},
    {"sm__throughput", "", THROUGHPUT, 1, 70},
    {"FE_A.TriageCompute.gr__dispatch_count", "", COUNTER, 1, 5000},
    {"LTS.TriageCompute.lts__throughput", "", THROUGHPUT, 1, 85},
    {L2_HIT_RATE, "", RATIO, 1, 80},
    {L2_SECTORS, "", THROUGHPUT, 1, 45},
    {L1_THROUGHPUT, "", THROUGHPUT, 1, 35},
};

/* A set of metrics has a bit per row of the table. Images are packed because the caller's byte
 * buffers need not be aligned. */
typedef struct __attribute__((packed)) { uint32_t magic, set; } config_t;
typedef struct __attribute__((packed)) { uint64_t start, end; double seconds; int is_lull; } sample_t;
typedef struct __attribute__((packed)) {
    uint32_t magic, set, room, filled;
    sample_t samples[];
} image_t;

static int initialised;
static struct {
    int enabled, started, failed;
    uint32_t set;
    uint64_t interval, start, stop, decoded;
} sampler;

#define HEAD size_t struct_size; void *reserved
#define TRY(call) do { uint32_t failure = (call); if (failure) return failure; } while (0)
#define REQUIRE(condition, error, text) \
    do { if (!(condition)) { violation("%s: %s", __func__, text); return error; } } while (0)
#define ENTER(last) \
    TRY(check_size(__func__, p, offsetof(__typeof__(*p), last) + sizeof p->last))
#define ENTER_DEVICE(last) \
    ENTER(last); \
    REQUIRE(p->device == 0, INVALID_DEVICE, "deviceIndex is not 0"); \
    REQUIRE(initialised, NOT_INITIALIZED, "before cuptiProfilerInitialize")
#define ENTER_HOST(last) \
    ENTER(last); \
    REQUIRE(p->host && p->host->magic == HOST_MAGIC, INVALID_PARAMETER, "not a host object")
#define ENTER_SAMPLER(last) \
    ENTER(last); \
    REQUIRE(p->sampler == &sampler && sampler.enabled, INVALID_PARAMETER, "not an enabled sampler")
#define REQUIRE_CONFIG() \
    REQUIRE(p->config && p->size >= sizeof *p->config && p->config->magic == CONFIG_MAGIC, \
            INVALID_PARAMETER, "not a config image")
#define REQUIRE_IMAGE() \
    REQUIRE(p->image && p->size >= image_size(0) && p->image->magic == IMAGE_MAGIC && \
            p->size >= image_size(p->image->room), INVALID_PARAMETER, "not an initialised image")

/* The size ends at the last field, so it leaves out any padding after it. */
static uint32_t check_size(const char *call, const void *parameters, size_t expected) {
    size_t given = parameters ? *(const size_t *)parameters : 0;
    if (given == expected) return SUCCESS;
    violation("%s: structSize is %zu, not %zu", call, given, expected);
    return INVALID_PARAMETER;
}

static size_t image_size(size_t samples) { return sizeof(image_t) + samples * sizeof(sample_t); }

/* The row of a name with or without its suffix, or -1. */
static int row_of(const char *name) {
    for (size_t row = 0; name && row < COUNT(metrics); row++)
        if (starts_with(name, metrics[row].name) && !strcspn(name + strlen(metrics[row].name), "."))
            return row;
    return -1;
}

/* Only a name with a suffix that suits its kind has a value. */
static uint32_t evaluate(const char *name, double seconds, double *out) {
    int row = row_of(name);
    if (row < 0) return INVALID_METRIC_NAME;
    const char *suffix = name + strlen(metrics[row].name);
    int kind = metrics[row].kind;
    double value = metrics[row].value;
    if (kind == COUNTER && !strcmp(suffix, ".sum")) *out = value * seconds;
    else if (kind == COUNTER &&
             (!strcmp(suffix, ".avg") || !strcmp(suffix, ".min") || !strcmp(suffix, ".max")))
        *out = value * seconds / metrics[row].units;
    else if (kind == RATIO && !strcmp(suffix, ".pct")) *out = value;
    else if (kind == RATIO && !strcmp(suffix, ".ratio")) *out = value / 100;
    else if (kind == THROUGHPUT && !strcmp(suffix, ".avg.pct_of_peak_sustained_elapsed"))
        *out = value;
    else return INVALID_METRIC_NAME;
    return SUCCESS;
}

static uint32_t set_of(const char **names, size_t count, uint32_t *set) {
    double unused;
    *set = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(evaluate(names[i], 0, &unused));
        *set |= 1u << row_of(names[i]);
    }
    return SUCCESS;
}

static size_t passes_of(uint32_t set) {
    size_t slots = 0;
    for (size_t row = 0; row < COUNT(metrics); row++)
        if (set >> row & 1 && starts_with(metrics[row].name, "sm__"))
            slots += metrics[row].kind == THROUGHPUT ? 3 : 1;
    return slots ? (slots + 1) / 2 : 1;
}

static int decodes_in_part(uint32_t set) {
    int count = 0;
    for (size_t row = 0; row < COUNT(metrics); row++)
        count += set >> row & 1 && starts_with(metrics[row].name, "sm__");
    return count == 2;
}

__attribute__((destructor)) static void check_stopped(void) {
    if (sampler.started) violation("exit while started");
}

uint32_t cuInit(uint32_t flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    note("pid %d", getpid());
    note("visible %s", visible ? visible : "unset");
    REQUIRE(flags == 0, INVALID_PARAMETER, "flags are not 0");
    return SUCCESS;
}

uint32_t cuDriverGetVersion(int *version) {
    *version = has_fault("driver_12") ? 12080 : 13000;
    return SUCCESS;
}

uint32_t cuptiGetVersion(uint32_t *version) {
    *version = API_VERSION;
    return SUCCESS;
}

uint32_t cuptiGetResultString(uint32_t result, const char **text) {
#define NAME(error) case error: *text = "CUPTI_ERROR_" #error; return SUCCESS
    switch (result) {
        case SUCCESS: *text = "CUPTI_SUCCESS"; return SUCCESS;
        NAME(INVALID_PARAMETER);
        NAME(INVALID_DEVICE);
        NAME(INVALID_OPERATION);
        NAME(OUT_OF_MEMORY);
        NAME(NOT_INITIALIZED);
        NAME(INVALID_METRIC_NAME);
        NAME(NOT_SUPPORTED);
        NAME(INSUFFICIENT_PRIVILEGES);
        NAME(INVALID_CHIP_NAME);
    }
    *text = "<unknown>";
    return INVALID_PARAMETER;
}

typedef struct { HEAD; } initialize_t;
uint32_t cuptiProfilerInitialize(initialize_t *p) {
    ENTER(reserved);
    /* The real one loads this by name alone. */
    Dl_info found;
    void *host = dlopen("libnvperf_host.so", RTLD_LAZY);
    if (host && dladdr(dlsym(host, "cuInit"), &found)) note("nvperf %s", found.dli_fname);
    initialised = 1;
    return SUCCESS;
}

typedef struct { HEAD; size_t device; const char *chip; } chip_t;
uint32_t cuptiDeviceGetChipName(chip_t *p) {
    ENTER_DEVICE(chip);
    p->chip = "GH100";
    return SUCCESS;
}

typedef struct { HEAD; size_t device, size; uint8_t *image; } availability_t;
uint32_t cuptiPmSamplingGetCounterAvailability(availability_t *p) {
    ENTER_DEVICE(image);
    if (has_fault("denied")) return INSUFFICIENT_PRIVILEGES;
    if (has_fault("held")) return HARDWARE_BUSY;
    REQUIRE(!p->image || p->size >= AVAILABILITY_SIZE, INVALID_PARAMETER, "buffer too small");
    if (p->image) memset(p->image, 0xff, AVAILABILITY_SIZE);
    p->size = AVAILABILITY_SIZE;
    return SUCCESS;
}

typedef struct {
    HEAD; uint32_t type; const char *chip; const uint8_t *availability; config_t *host;
} new_host_t;
uint32_t cuptiProfilerHostInitialize(new_host_t *p) {
    ENTER(host);
    REQUIRE(p->type == PM_SAMPLING, INVALID_PARAMETER, "not for PM sampling");
    REQUIRE(p->chip && !strcmp(p->chip, "GH100"), INVALID_CHIP_NAME, "not this chip");
    if (!(p->host = malloc(sizeof *p->host))) return OUT_OF_MEMORY;
    *p->host = (config_t){HOST_MAGIC, 0};
    return SUCCESS;
}

/* The object is not freed, so that a later use of it is always caught. */
typedef struct { HEAD; config_t *host; } end_host_t;
uint32_t cuptiProfilerHostDeinitialize(end_host_t *p) {
    ENTER_HOST(host);
    p->host->magic = 0;
    return SUCCESS;
}

typedef struct { HEAD; config_t *host; uint32_t kind; const char **names; size_t count; } list_t;
uint32_t cuptiProfilerHostGetBaseMetrics(list_t *p) {
    static const char *names[KINDS][COUNT(metrics)];
    ENTER_HOST(count);
    REQUIRE(p->kind < KINDS, INVALID_PARAMETER, "not a metric type");
    p->names = names[p->kind];
    p->count = 0;
    for (size_t row = 0; row < COUNT(metrics); row++)
        if (metrics[row].kind == (int)p->kind &&
            !(has_fault("no_dram") && starts_with(metrics[row].name, "dram")))
            p->names[p->count++] = metrics[row].name;
    return SUCCESS;
}

typedef struct {
    HEAD; config_t *host; const char *name, *description, *block, *dimension; uint32_t kind;
} properties_t;
uint32_t cuptiProfilerHostGetMetricProperties(properties_t *p) {
    double unused;
    ENTER_HOST(kind);
    int row = row_of(p->name);
    if (row < 0) return INVALID_METRIC_NAME;
    if (strcmp(p->name, metrics[row].name)) TRY(evaluate(p->name, 0, &unused));
    p->description = "a stand-in metric";
    p->block = starts_with(p->name, "sm__") ? "sm" : starts_with(p->name, "dram") ? "dram" : "l1tex";
    p->dimension = metrics[row].dimension;
    p->kind = metrics[row].kind;
    return SUCCESS;
}

typedef struct { HEAD; config_t *host; const char **names; size_t count; } add_t;
uint32_t cuptiProfilerHostConfigAddMetrics(add_t *p) {
    uint32_t set;
    ENTER_HOST(count);
    TRY(set_of(p->names, p->count, &set));
    p->host->set |= set;
    return SUCCESS;
}

typedef struct { HEAD; config_t *host; size_t size; } config_size_t;
uint32_t cuptiProfilerHostGetConfigImageSize(config_size_t *p) {
    ENTER_HOST(size);
    p->size = sizeof(config_t);
    return SUCCESS;
}

typedef struct { HEAD; config_t *host; size_t size; config_t *config; } get_config_t;
uint32_t cuptiProfilerHostGetConfigImage(get_config_t *p) {
    ENTER_HOST(config);
    REQUIRE(p->config && p->size >= sizeof *p->config, INVALID_PARAMETER, "buffer too small");
    *p->config = (config_t){CONFIG_MAGIC, p->host->set};
    return SUCCESS;
}

typedef struct { HEAD; size_t size; const config_t *config; size_t passes; } passes_t;
uint32_t cuptiProfilerHostGetNumOfPasses(passes_t *p) {
    ENTER(passes);
    REQUIRE_CONFIG();
    p->passes = passes_of(p->config->set);
    return SUCCESS;
}

typedef struct {
    HEAD; config_t *host; const image_t *image; size_t size, index;
    const char **names; size_t count; double *values;
} evaluate_t;
uint32_t cuptiProfilerHostEvaluateToGpuValues(evaluate_t *p) {
    ENTER_HOST(values);
    REQUIRE_IMAGE();
    REQUIRE(p->index < p->image->filled, INVALID_PARAMETER, "no such sample");
    for (size_t i = 0; i < p->count; i++) {
        TRY(evaluate(p->names[i], p->image->samples[p->index].seconds, &p->values[i]));
        REQUIRE(p->image->set >> row_of(p->names[i]) & 1, INVALID_PARAMETER, "metric not sampled");
        if (!p->image->samples[p->index].is_lull) continue;
        if (starts_with(p->names[i], L2_HIT_RATE)) p->values[i] = 0;
        if (starts_with(p->names[i], L2_SECTORS)) p->values[i] /= 9;
    }
    return SUCCESS;
}

typedef struct { HEAD; size_t device; void *sampler; } enable_t;
uint32_t cuptiPmSamplingEnable(enable_t *p) {
    ENTER_DEVICE(sampler);
    if (has_fault("denied")) return INSUFFICIENT_PRIVILEGES;
    if (has_fault("old_gpu")) return NOT_SUPPORTED;
    REQUIRE(!sampler.enabled, INVALID_OPERATION, "already enabled");
    sampler.enabled = 1;
    p->sampler = &sampler;
    note("enable 0");
    return SUCCESS;
}

typedef struct { HEAD; void *sampler; } control_t;
uint32_t cuptiPmSamplingDisable(control_t *p) {
    ENTER_SAMPLER(sampler);
    REQUIRE(!sampler.started, INVALID_OPERATION, "while started");
    memset(&sampler, 0, sizeof sampler);
    note("disable 0");
    return SUCCESS;
}

typedef struct {
    HEAD; void *sampler; size_t size; const config_t *config; size_t buffer_size;
    uint64_t interval; uint32_t trigger, append_mode;
} set_config_t;
uint32_t cuptiPmSamplingSetConfig(set_config_t *p) {
    ENTER_SAMPLER(append_mode);
    REQUIRE(!sampler.started, INVALID_OPERATION, "while started");
    REQUIRE_CONFIG();
    REQUIRE(passes_of(p->config->set) == 1, INVALID_PARAMETER, "more than one pass");
    REQUIRE(p->trigger == TIME_TRIGGER, INVALID_PARAMETER, "not the time trigger");
    REQUIRE(p->interval && p->buffer_size, INVALID_PARAMETER, "no interval or no buffer");
    /* A real H100 accepts this, and then completes no sample. */
    REQUIRE(!sampler.set || sampler.set == p->config->set, INVALID_OPERATION, "a second set");
    sampler.set = p->config->set;
    sampler.interval = p->interval;
    sampler.start = sampler.stop = sampler.decoded = 0;
    return SUCCESS;
}

typedef struct {
    HEAD; void *sampler; const char **names; size_t count; uint32_t max_samples; size_t size;
} data_size_t;
uint32_t cuptiPmSamplingGetCounterDataSize(data_size_t *p) {
    uint32_t set;
    ENTER_SAMPLER(size);
    TRY(set_of(p->names, p->count, &set));
    REQUIRE(p->max_samples, INVALID_PARAMETER, "room for no samples");
    p->size = image_size(p->max_samples);
    return SUCCESS;
}

typedef struct { HEAD; void *sampler; size_t size; image_t *image; } new_image_t;
uint32_t cuptiPmSamplingCounterDataImageInitialize(new_image_t *p) {
    ENTER_SAMPLER(image);
    REQUIRE(p->image && p->size >= image_size(1), INVALID_PARAMETER, "buffer too small");
    *p->image = (image_t){IMAGE_MAGIC, 0, (p->size - image_size(0)) / sizeof(sample_t), 0};
    return SUCCESS;
}

/* Samples left from the run before are dropped. */
uint32_t cuptiPmSamplingStart(control_t *p) {
    ENTER_SAMPLER(sampler);
    REQUIRE(sampler.interval, INVALID_OPERATION, "not configured");
    REQUIRE(!sampler.started, INVALID_OPERATION, "while started");
    if (sampler.failed) return UNKNOWN;
    sampler.started = 1;
    sampler.start = now();
    sampler.decoded = 0;
    note("start 0");
    return SUCCESS;
}

uint32_t cuptiPmSamplingStop(control_t *p) {
    ENTER_SAMPLER(sampler);
    REQUIRE(sampler.started, INVALID_OPERATION, "not started");
    sampler.started = 0;
    sampler.stop = now();
    note("stop 0");
    return SUCCESS;
}

typedef struct {
    HEAD; void *sampler; image_t *image; size_t size; uint32_t reason; uint8_t overflow;
} decode_t;
uint32_t cuptiPmSamplingDecodeData(decode_t *p) {
    ENTER_SAMPLER(overflow);
    REQUIRE(sampler.interval, INVALID_OPERATION, "not configured");
    REQUIRE_IMAGE();
    sampler.failed |= has_fault("flood") && sampler.set >> row_of(L1_THROUGHPUT) & 1;
    if (sampler.failed) return OUT_OF_MEMORY;
    int is_stepping = has_fault("stepping");
    image_t *image = p->image;
    uint64_t taken = ((sampler.started ? now() : sampler.stop) - sampler.start) / sampler.interval;
    for (; sampler.decoded < taken && image->filled < image->room; sampler.decoded++) {
        uint64_t start = sampler.start + sampler.decoded * sampler.interval;
        sample_t sample = {start, start + sampler.interval, sampler.interval / 1e9};
        sample.is_lull = is_stepping && sampler.decoded % 2;
        if (sampler.decoded == 0) {
            sample.start -= FIRST_REACH_NS;
            sample.seconds *= 100;
        } else if (image->filled == 0 && decodes_in_part(sampler.set)) {
            sample.seconds /= 20;
        }
        image->samples[image->filled++] = sample;
        image->set = sampler.set;
    }
    p->reason = sampler.decoded < taken ? COUNTER_DATA_FULL : END_OF_RECORDS;
    p->overflow = has_fault("overflow");
    return SUCCESS;
}

typedef struct { HEAD; const image_t *image; size_t size, total, populated, completed; } info_t;
uint32_t cuptiPmSamplingGetCounterDataInfo(info_t *p) {
    ENTER(completed);
    REQUIRE_IMAGE();
    p->total = p->image->room;
    p->completed = p->image->filled;
    p->populated = p->completed + (p->completed < p->total && decodes_in_part(p->image->set));
    return SUCCESS;
}

typedef struct {
    HEAD; void *sampler; const image_t *image; size_t size, index; uint64_t start, end;
} sample_info_t;
uint32_t cuptiPmSamplingCounterDataGetSampleInfo(sample_info_t *p) {
    ENTER_SAMPLER(end);
    REQUIRE_IMAGE();
    REQUIRE(p->index < p->image->filled, INVALID_PARAMETER, "no such sample");
    p->start = p->image->samples[p->index].start;
    p->end = p->image->samples[p->index].end;
    return SUCCESS;
}
