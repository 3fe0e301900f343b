/* A stand-in for the device counting service of librocprofiler-sdk, as in ROCm 7 or with -DSDK_6_4
 * as in 6.4. -DSDK_MAJOR=n and -DSDK_MINOR=n change the version it reports, and from 1.1 on how it
 * locks. It counts once a stand-in HSA runtime has attached it. An XCC has 38 CUs and 4 shader engines.
 *
 * As in the real one:
 *   - A GPU has one set of registers for all processes. Any start resets them, and any stop freezes them.
 *   - The profiler lock covers a physical device. Being refused it, even as its holder, draws only a
 *     warning. The SQ block counts only on the partition for which somebody has taken it.
 *   - A stop does not wait for the GPU. In 6.4, giving its context another set before anything else has
 *     waited for that GPU frees the stop's commands, and the GPU faults.
 *   - Agent N counts on the runtime's Nth GPU, which is another where render nodes are missing.
 *
 * STAND_IN_DIR holds the files of stand_in.h, and:
 *   counters     NAME BLOCK EXPRESSION DESCRIPTION, separated by tabs, the same for every GPU. A raw
 *                counter has no expression and a derived one no block
 *   rates        NAME PER_SECOND, read at each start. GPU N shares N + 1 times the rate among the
 *                instances, but in GRBM each XCC counts the rate itself. A counter that uses
 *                `accumulate` reads as the number given
 *   dispatches   PID GPU WAVES BYTES_READ BYTES_WRITTEN. Lines appended since a start add to
 *                SQ_WAVES and, as 64-byte requests, to the L2 counters of memory traffic
 *   registers.N  written here: when GPU N started and stopped, in ns, then BLOCK RATE for each slot
 *   lock.N, sight.N
 *                locked here: the physical device at bus and slot N, and GPU N's counting of waves
 *
 * Faults:
 *   zero_sq       the SQ block reads 0, as without CAP_PERFMON
 *   zero_most     only GRBM, SQ_WAVES and SQ_BUSY_CYCLES count, as at performance level `auto`
 *   locked        the lock is refused, with a warning that blames permissions
 *   attached      the lock is refused, with a warning that another profiler has the device
 *   noisy         a sample prints 100 KB to both outputs
 *   hang          a sample logs `hanging 1` and never returns
 *   abort         a sample aborts
 *   leak          a sample leaks 200 MB
 *   miscount      dispatches count 10% too many
 *   hide_others   dispatches of other processes are not counted
 *
 * The log gets `pid P`, `core_limit L`, and for GPU N `context N`, `queue N`, `config N NAME,...`,
 * `start N` and `stop N`.
 */
#include "stand_in.h"

#include <stdatomic.h>
#include <stddef.h>
#include <sys/file.h>
#include <sys/resource.h>

#ifdef SDK_6_4
#define BY_FORM(old, new) old
#else
#define BY_FORM(old, new) new
#endif
#ifndef SDK_MAJOR
#define SDK_MAJOR BY_FORM(0, 1)
#endif
#ifndef SDK_MINOR
#define SDK_MINOR BY_FORM(6, 0)
#endif
#define IS_1_1_OR_LATER (SDK_MAJOR * 100 + SDK_MINOR >= 101)

#define STATUSES(X) \
    X(ERROR, 1) X(CONTEXT_NOT_FOUND, 2) X(BUFFER_NOT_FOUND, 3) X(AGENT_NOT_FOUND, 7) \
    X(COUNTER_NOT_FOUND, 8) X(CONTEXT_ERROR, 9) X(CONTEXT_INVALID, 10) X(CONTEXT_NOT_STARTED, 11) \
    X(CONTEXT_ID_NOT_ZERO, 13) X(CONFIGURATION_LOCKED, 16) X(INCOMPATIBLE_ABI, 18) \
    X(INVALID_ARGUMENT, 19) X(HSA_NOT_LOADED, 22) X(OUT_OF_RESOURCES, 29) \
    X(PROFILE_NOT_FOUND, 30) X(AGENT_MISMATCH, 36) X(EXCEEDS_HW_LIMIT, 38) \
    X(AGENT_ARCH_NOT_SUPPORTED, 39)
#define AS_CONSTANT(name, value) name = value,
typedef enum { SUCCESS, STATUSES(AS_CONSTANT) } status_t;

enum { MAX_COUNTERS = 1001, MAX_CONTEXTS = 128, MAX_SET = 64 };
enum { CUS = 38, ENGINES = 4, SQ_SLOTS = 8 };
enum { DIMENSION_XCC = 1, DIMENSION_SHADER_ENGINE = 3, DIMENSION_INSTANCE = 7 };

typedef struct { uint32_t heap_type, flags, width, clock; uint64_t bytes; } bank_t;
typedef struct {
    uint64_t size, id;
    uint32_t type, cpu_cores_count, simd_count, mem_banks_count, unused_32[4];
    uint32_t max_waves_per_simd, lds_size_in_kb, unused_56[2], wave_front_size, num_xcc, cu_count;
    uint32_t array_count, num_shader_banks, simd_arrays_per_engine, cu_per_simd_array, simd_per_cu;
    uint32_t unused_96, gfx_target_version;
    uint16_t vendor_id, device_id;
    uint32_t location_id, domain, drm_render_minor, unused_120[4], cpu_clock, gpu_clock;
    uint32_t unused_144[4], max_waves_per_cu, unused_164[3];
    uint64_t local_mem_size, hive_id, gpu_id;
    uint32_t unused_200[6];
    const bank_t *mem_banks;
    const void *caches, *io_links;
    const char *name, *vendor_name, *product_name, *model_name;
    uint32_t node_id, logical_node_id, logical_node_type_id, visibility;
    uint8_t uuid[BY_FORM(8, 16)];
} agent_t;
_Static_assert(sizeof(agent_t) == BY_FORM(304, 312), "agent size");
_Static_assert(offsetof(agent_t, location_id) == 108 && offsetof(agent_t, gpu_id) == 192 &&
               offsetof(agent_t, name) == 248, "agent layout");

typedef struct { uint64_t id; double value; uint64_t dispatch, user_data, agent; } record_t;
typedef struct { const char *name; size_t extent; uint64_t id; } dimension_t;
typedef struct {
    uint64_t id;
    const char *name, *description, *block, *expression;
    uint8_t is_constant : 1, is_derived : 1;
} counter_info_t;
typedef struct {
#ifndef SDK_6_4
    size_t size;
#endif
    const char *name;
    uint32_t handle;
} client_t;
typedef struct {
    size_t size;
    int (*initialize)(void (*finalize)(client_t), void *data);
    void (*finalize)(void *data);
    void *data;
} tool_t;
typedef void service_t(
    uint64_t context, uint64_t agent, status_t (*set_config)(uint64_t, uint64_t), void *data);

typedef struct { const char *name, *block, *expression, *description; } counter_t;
typedef struct config {
    struct config *next;
    uint64_t id;
    int gpu, count, destroyed, counters[MAX_SET];
} config_t;
typedef struct {
    service_t *service;
    void *data;
    int gpu, active, starting, counting;
    atomic_int busy;
    /* `built` is the set whose commands it holds. */
    const config_t *config, *built;
    long dispatches_from;
} context_t;
typedef struct {
    uint64_t started, stopped;
    int count;
    struct { char block[32]; double rate; } slots[MAX_SET];
} registers_t;
typedef struct { uint64_t waves, reads, writes; } work_t;

/* Engines and instances are 0 where the block lacks that dimension. */
static const struct block { const char *name; int slots, engines, instances; } blocks[] = {
    {"SQ", SQ_SLOTS, ENGINES, 0}, {"SPI", 6, ENGINES, 0},
    {"GRBM", 2, 0, 0},            {"CPC", 2, 0, 0},       {"CPF", 2, 0, 0},
    {"TCC", 4, 0, 16},            {"GL2C", 4, 0, 16},     {"TCA", 4, 0, 16},
    {"TA", 2, ENGINES, 10},       {"TD", 2, ENGINES, 10}, {"TCP", 4, ENGINES, 10},
};

static gpu_t gpus[MAX_GPUS];
static agent_t agents[1 + MAX_GPUS];
static counter_t counters[MAX_COUNTERS] = {{"simd_count", "", "simd_count", "Constant value"}};
static context_t contexts[MAX_CONTEXTS];
static config_t *configs;
static int gpu_count, counter_count = 1, context_count;
static client_t client = {BY_FORM(NULL, sizeof client)};
static tool_t *tool;
static int configured, initializing, hsa_started, attached, detached;
/* Ids differ from one process to the next. */
static uint64_t first_agent;
static uint64_t visible;
/* By GPU: the files that hold its locks, and the context whose stop it has yet to reach. */
static FILE *device_locks[MAX_GPUS], *sight_locks[MAX_GPUS];
static const context_t *pending_stops[MAX_GPUS];
static atomic_int starts_under_way;

static void describe_gpu(int index) {
    static const bank_t bank = {1, 0, 8192, 1300, 192ull << 30};
    const gpu_t *gpu = &gpus[index];
    uint32_t cus = CUS * gpu->xccs, engines = ENGINES * gpu->xccs;
    uint32_t simds = wave_size(gpu) == 64 ? 4 : 2;
    /* The name's last two digits are hexadecimal and the rest decimal: gfx90a is 9.0.10. */
    uint32_t digits = strtoul(gpu->arch + 3, NULL, 16);
    uint32_t major = (digits >> 12) * 10 + (digits >> 8 & 15);
    agents[1 + index] = (agent_t){
        .size = sizeof(agent_t), .id = first_agent + 1 + index, .type = 2,
        .simd_count = simds * cus, .simd_per_cu = simds, .cu_count = cus, .num_xcc = gpu->xccs,
        .max_waves_per_simd = 32 / simds, .max_waves_per_cu = 32, .lds_size_in_kb = 64,
        .wave_front_size = wave_size(gpu), .array_count = engines, .num_shader_banks = engines,
        .simd_arrays_per_engine = 1, .cu_per_simd_array = 10, .gpu_clock = 2100,
        .gfx_target_version = major * 10000 + (digits >> 4 & 15) * 100 + (digits & 15),
        .vendor_id = 0x1002, .device_id = 0x74a1, .location_id = gpu->location,
        .drm_render_minor = gpu->render_minor, .gpu_id = gpu->gpu_id,
        .mem_banks_count = 1, .mem_banks = &bank,
        .name = gpu->arch, .vendor_name = "AMD", .product_name = "Stand-in GPU", .model_name = "",
        .node_id = 1 + index, .logical_node_id = 1 + index, .logical_node_type_id = index,
        .visibility = visible_gpus(gpu_count) >> index & 1,
    };
}

static void read_counters(void) {
    FILE *file = open_in_dir("counters", "r");
    if (!file) return;
    char *line = NULL;
    size_t size;
    while (counter_count < MAX_COUNTERS && getline(&line, &size, file) > 0) {
        char *rest = strndup(line, strcspn(line, "\n"));
        const char *fields[4];
        for (int i = 0; i < 4; i++) fields[i] = rest ? strsep(&rest, "\t") : "";
        if (!*fields[0] || !strcmp(fields[0], counters[0].name)) continue;
        counters[counter_count++] = (counter_t){fields[0], fields[1], fields[2], fields[3]};
    }
    free(line);
    fclose(file);
}

static void enter(const char *call) {
    if (detached) violation("%s after hsa_shut_down", call);
    if (agents[0].size) return;
    first_agent = 255 + getpid() % 65000;
    agents[0] = (agent_t){
        .size = sizeof(agent_t), .id = first_agent, .type = 1, .cpu_cores_count = 8,
        .name = "Stand-in CPU", .vendor_name = "CPU", .product_name = "Stand-in CPU",
        .model_name = "",
    };
    gpu_count = read_gpus(gpus);
    for (int gpu = 0; gpu < gpu_count; gpu++) describe_gpu(gpu);
    read_counters();
}

static int gpu_of(uint64_t agent) {
    return agent > first_agent && agent <= first_agent + gpu_count ? agent - first_agent - 1 : -1;
}

static int counted_gpu(int agent_gpu) { return runtime_gpu(gpus, gpu_count, agent_gpu); }

static int has_render_node(int gpu) {
    for (int i = 0; i <= gpu; i++)
        if (counted_gpu(i) == gpu) return 1;
    return 0;
}

static uint64_t counter_id(int counter, int gpu) {
    return counter | BY_FORM(0, (uint64_t)(gpu % 63 + 1) << 32);
}

static int counter_of(uint64_t id) {
    uint64_t index = id & ~(BY_FORM(0ull, 63ull) << 32);
    return index < counter_count ? index : -1;
}

static context_t *context_of(uint64_t id) {
    return id && id <= context_count ? &contexts[id - 1] : NULL;
}

static config_t *config_of(uint64_t id) {
    config_t *config = configs;
    while (config && (config->id != id || config->destroyed)) config = config->next;
    return config;
}

static const struct block *block_of(const counter_t *counter) {
    for (int i = 0; i < COUNT(blocks); i++)
        if (!strcmp(blocks[i].name, counter->block)) return &blocks[i];
    return NULL;
}

static int in_block(const counter_t *counter, const char *name) {
    return !strcmp(counter->block, name);
}

static int accumulates(const counter_t *counter) {
    return strstr(counter->expression, "accumulate(") != NULL;
}

static int dimensions_of(const counter_t *counter, int gpu, dimension_t *out) {
    const struct block *block = block_of(counter);
    int count = 0;
    if (*counter->block) out[count++] = (dimension_t){"DIMENSION_XCC", gpus[gpu].xccs, DIMENSION_XCC};
    if (block && block->engines)
        out[count++] = (dimension_t){"DIMENSION_SHADER_ENGINE", ENGINES, DIMENSION_SHADER_ENGINE};
    if (block && block->instances)
        out[count++] = (dimension_t){"DIMENSION_INSTANCE", block->instances, DIMENSION_INSTANCE};
    if (!count) out[count++] = (dimension_t){"DIMENSION_INSTANCE", 1, DIMENSION_INSTANCE};
    return count;
}

static size_t instances_of(const counter_t *counter, int gpu) {
    dimension_t dimensions[3];
    size_t instances = 1;
    for (int i = dimensions_of(counter, gpu, dimensions); i--;) instances *= dimensions[i].extent;
    return instances;
}

status_t rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch) {
    if (major) *major = SDK_MAJOR;
    if (minor) *minor = SDK_MINOR;
    if (patch) *patch = 0;
    return SUCCESS;
}

const char *rocprofiler_get_status_name(status_t status) {
#define AS_CASE(name, value) case value: return "ROCPROFILER_STATUS_ERROR_" #name;
    if (status == ERROR) return "ROCPROFILER_STATUS_ERROR";
    switch (status) {
    case SUCCESS: return "ROCPROFILER_STATUS_SUCCESS";
    STATUSES(AS_CASE)
    }
    return NULL;
}

const char *rocprofiler_get_status_string(status_t status) {
    return rocprofiler_get_status_name(status);
}

static void finalize_early(client_t id) { violation("the tool called the finalise function"); }

/* This also runs if the library is unloaded, which must not happen with a context started either. */
static void finalize(void) {
    for (int i = 0; i < context_count; i++)
        if (contexts[i].active) violation("exit with GPU %d still started", contexts[i].gpu);
    if (tool && tool->finalize) tool->finalize(tool->data);
}

status_t rocprofiler_force_configure(tool_t *(*configure)(uint32_t, const char *, uint32_t, client_t *)) {
    static char version[32];
    struct rlimit core;
    enter(__func__);
    if (configured || hsa_started) return CONFIGURATION_LOCKED;
    configured = 1;
    getrlimit(RLIMIT_CORE, &core);
    note("pid %d", getpid());
    note("core_limit %ld", (long)core.rlim_max);
    const char *others = getenv("ROCP_TOOL_LIBRARIES");
    if (others && *others) violation("ROCP_TOOL_LIBRARIES would load %s", others);
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
    atexit(finalize);

    client_t before;
    memcpy(&before, &client, sizeof client);
    snprintf(version, sizeof version, "%d.%d.0", SDK_MAJOR, SDK_MINOR);
    initializing = 1;
    tool = configure(SDK_MAJOR * 10000 + SDK_MINOR * 100, version, 0, &client);
    before.name = client.name;
    if (memcmp(&before, &client, sizeof client)) violation("the client id was overwritten");
    if (tool && tool->size != sizeof *tool) violation("configure result of size %zu", tool->size);
    if (tool && tool->initialize) tool->initialize(finalize_early, tool->data);
    initializing = 0;
    return SUCCESS;
}

/* Called by the stand-in HSA runtime, with a bit for each GPU that it can see. */
void stand_in_attach(uint64_t gpus_seen) {
    enter("hsa_init");
    hsa_started = 1;
    if (!tool) return;
    attached = 1;
    visible = gpus_seen;
    for (int gpu = 0; gpu < gpu_count; gpu++)
        if (visible >> gpu & 1 && counted_gpu(gpu) >= 0) note("queue %d", counted_gpu(gpu));
}

void stand_in_detach(void) {
    for (int i = 0; i < context_count; i++)
        if (contexts[i].active) violation("hsa_shut_down with GPU %d still started", contexts[i].gpu);
    detached = 1;
}

status_t rocprofiler_query_available_agents(
    uint32_t version, status_t (*callback)(uint32_t, const void **, size_t, void *), size_t size,
    void *data) {
    enter(__func__);
    if (version != 1) return INVALID_ARGUMENT;
    if (size > sizeof(agent_t)) return INCOMPATIBLE_ABI;
    /* Reversed, so that a caller that joins devices by position gets them wrong. */
    const void *list[COUNT(agents)] = {agents};
    for (int i = 0; i < gpu_count; i++) list[1 + i] = &agents[gpu_count - i];
    return callback(version, list, 1 + gpu_count, data);
}

status_t rocprofiler_iterate_agent_supported_counters(
    uint64_t agent, status_t (*callback)(uint64_t, uint64_t *, size_t, void *), void *data) {
    static _Thread_local uint64_t ids[MAX_COUNTERS];
    enter(__func__);
    int gpu = gpu_of(agent);
    if (gpu < 0 && agent != first_agent) return AGENT_NOT_FOUND;
    if (gpu < 0 || counter_count == 1 || !has_render_node(gpu)) return AGENT_ARCH_NOT_SUPPORTED;
    for (int i = 0; i < counter_count; i++) ids[i] = counter_id(i, gpu);
    status_t status = callback(agent, ids, counter_count, data);
    /* The real array is freed here. */
    memset(ids, 0xff, sizeof ids);
    return status;
}

status_t rocprofiler_query_counter_info(uint64_t id, uint32_t version, counter_info_t *info) {
    enter(__func__);
    if (version != 1) return INCOMPATIBLE_ABI;
    int index = counter_of(id);
    if (index < 0) return COUNTER_NOT_FOUND;
    const counter_t *counter = &counters[index];
    info->id = id;
    info->name = counter->name;
    info->description = counter->description;
    info->block = counter->block;
    info->expression = counter->expression;
    info->is_constant = index == 0;
    info->is_derived = *counter->expression != 0;
    return SUCCESS;
}

status_t rocprofiler_iterate_counter_dimensions(
    uint64_t id, status_t (*callback)(uint64_t, const dimension_t *, size_t, void *), void *data) {
    dimension_t dimensions[3];
    enter(__func__);
    /* Without an agent in the id, all GPUs get the extents of the first. */
    int index = counter_of(id), gpu = BY_FORM(0, (int)(id >> 32 & 63) - 1);
    if (index < 0) return COUNTER_NOT_FOUND;
    if (gpu < 0 || gpu >= gpu_count) return AGENT_NOT_FOUND;
    callback(id, dimensions, dimensions_of(&counters[index], gpu, dimensions), data);
    return SUCCESS;
}

status_t rocprofiler_query_counter_instance_count(uint64_t agent, uint64_t id, size_t *count) {
    enter(__func__);
    int index = counter_of(id), gpu = BY_FORM(0, gpu_of(agent));
    *count = 0;
    if (gpu < 0) return AGENT_NOT_FOUND;
    if (index < 0) return COUNTER_NOT_FOUND;
    *count = instances_of(&counters[index], gpu);
    return SUCCESS;
}

/* The agent's bits are lost, so in the newer form this is not the id that was listed. */
status_t rocprofiler_query_record_counter_id(uint64_t record, uint64_t *counter) {
    *counter = record >> 48;
    return SUCCESS;
}

status_t rocprofiler_query_record_dimension_position(uint64_t record, uint64_t id, size_t *position) {
    *position = id >= 1 && id <= 8 ? record >> 6 * (id - 1) & 63 : 0;
    return SUCCESS;
}

static FILE *open_numbered(const char *stem, int number, const char *mode) {
    char name[64];
    snprintf(name, sizeof name, "%s.%d", stem, number);
    return open_in_dir(name, mode);
}

/* The lock lasts until the file is closed. NULL if somebody has it, this process included. */
static FILE *try_lock(const char *stem, int number, int kind) {
    FILE *file = open_numbered(stem, number, "ae");
    if (!file || !flock(fileno(file), kind | LOCK_NB)) return file;
    fclose(file);
    return NULL;
}

static int holds_lock_of_device(int gpu) {
    for (int i = 0; i < gpu_count; i++)
        if (device_locks[i] && gpus[i].location >> 3 == gpus[gpu].location >> 3) return 1;
    return 0;
}

static int locks_at_each_start(void) {
    return IS_1_1_OR_LATER && !getenv("ROCPROFILER_DEVICE_LOCK_AT_START");
}

/* The warnings name the device by its agent id. Before 1.1, all of them blame permissions. */
static void lock_device(int gpu) {
    int is_taken = has_fault("locked") || has_fault("attached");
    FILE *lock = is_taken ? NULL : try_lock("lock", gpus[gpu].location >> 3, LOCK_EX);
    if (lock) {
        device_locks[gpu] = lock;
        sight_locks[gpu] = try_lock("sight", gpu, LOCK_EX);
        return;
    }
    const char *prefix = "W20260101 00:00:00.000000 1 ioctl.cpp:1]";
    const char *effect = "PMC Counters may be inaccurate";
    uint64_t agent = agents[1 + gpu].id;
    if (has_fault("locked") || !(IS_1_1_OR_LATER || has_fault("attached")))
        fprintf(stderr, "%s Device %lu could not be locked for profiling due to lack of permissions "
                "(capability SYS_PERFMON). %s.\n", prefix, agent, effect);
    else if (holds_lock_of_device(gpu))
        fprintf(stderr, "%s Failed to lock device %lu. %s.\n", prefix, agent, effect);
    else
        fprintf(stderr, "%s Device %lu has a profiler attached to it. %s.\n", prefix, agent, effect);
}

static void unlock_device(int gpu) {
    if (device_locks[gpu]) fclose(device_locks[gpu]);
    if (sight_locks[gpu]) fclose(sight_locks[gpu]);
    device_locks[gpu] = sight_locks[gpu] = NULL;
}

static int sees_waves(int gpu) {
    FILE *unheld = try_lock("sight", gpu, LOCK_SH);
    if (unheld) fclose(unheld);
    return !unheld;
}

status_t rocprofiler_create_context(uint64_t *id) {
    enter(__func__);
    if (*id) return CONTEXT_ID_NOT_ZERO;
    if (!initializing) return CONFIGURATION_LOCKED;
    if (context_count == MAX_CONTEXTS) return CONTEXT_ERROR;
    contexts[context_count].gpu = -1;
    *id = ++context_count;
    return SUCCESS;
}

status_t rocprofiler_configure_device_counting_service(
    uint64_t id, uint64_t buffer, uint64_t agent, service_t *service, void *data) {
    enter(__func__);
    context_t *context = context_of(id);
    int gpu = gpu_of(agent);
    if (!initializing) return CONFIGURATION_LOCKED;
    if (!context) return CONTEXT_INVALID;
    if (buffer) return BUFFER_NOT_FOUND;
    if (gpu < 0) return AGENT_NOT_FOUND;
    if (context->gpu == gpu) return INVALID_ARGUMENT;
    if (context->service) violation("one context for GPUs %d and %d", context->gpu, gpu);
    context->gpu = gpu;
    context->service = service;
    context->data = data;
    note("context %d", gpu);
    if (!locks_at_each_start()) lock_device(gpu);
    return SUCCESS;
}

static int holds(const config_t *config, int counter) {
    for (int i = 0; i < config->count; i++)
        if (config->counters[i] == counter) return 1;
    return 0;
}

static int same_set(const config_t *one, const config_t *other) {
    int same = one->gpu == other->gpu && one->count == other->count;
    for (int i = 0; same && i < one->count; i++) same = holds(other, one->counters[i]);
    return same;
}

static int slots_used(const config_t *config, const char *block, int per_accumulate) {
    int used = 0;
    for (int i = 0; i < config->count; i++) {
        const counter_t *counter = &counters[config->counters[i]];
        used += in_block(counter, block);
        if (accumulates(counter) && !strcmp(block, "SQ")) used += per_accumulate;
    }
    return used;
}

/* The real check has two holes: it undercounts `accumulate`, and believes gfx12 has 16 SQ slots. */
static status_t check_slots(const config_t *config) {
    int gfx12 = starts_with(gpus[config->gpu].arch, "gfx12");
    for (const struct block *block = blocks; block < blocks + COUNT(blocks); block++) {
        int declared = gfx12 && !strcmp(block->name, "SQ") ? 16 : block->slots;
        if (slots_used(config, block->name, 2) > declared) return EXCEEDS_HW_LIMIT;
    }
    int needed = slots_used(config, "SQ", 3);
    if (needed > SQ_SLOTS) violation("a set needs %d SQ slots", needed);
    if (needed > SQ_SLOTS && gfx12) abort();
    return SUCCESS;
}

static void check_derived(const config_t *config, const counter_t *counter) {
    if (!*counter->expression) return;
    if (!accumulates(counter)) {
        violation("derived counter %s in a set", counter->name);
        return;
    }
    for (int i = 0; i < config->count; i++) {
        char call[256];
        const char *name = counters[config->counters[i]].name;
        snprintf(call, sizeof call, "accumulate(%s,", name);
        if (strstr(counter->expression, call)) violation("%s in a set with %s", counter->name, name);
    }
}

status_t BY_FORM(rocprofiler_create_profile_config, rocprofiler_create_counter_config)(
    uint64_t agent, uint64_t *ids, size_t count, uint64_t *id) {
    enter(__func__);
    config_t set = {.gpu = gpu_of(agent)};
    if (set.gpu < 0) return AGENT_NOT_FOUND;
    if (*id) {
        violation("config %lu is merged into a new one", *id);
        const config_t *old = config_of(*id);
        if (!old) return PROFILE_NOT_FOUND;
        set.count = old->count;
        memcpy(set.counters, old->counters, sizeof set.counters);
    }
    for (size_t i = 0; i < count; i++) {
        int counter = counter_of(ids[i]);
        if (counter < 0) return COUNTER_NOT_FOUND;
        if (ids[i] != counter_id(counter, set.gpu))
            violation("the id of %s is not as listed for GPU %d", counters[counter].name, set.gpu);
        if (holds(&set, counter)) continue;
        if (set.count == MAX_SET) return EXCEEDS_HW_LIMIT;
        set.counters[set.count++] = counter;
    }
    status_t status = check_slots(&set);
    if (status) return status;

    char names[4000] = "";
    for (int i = 0; i < set.count; i++) {
        const counter_t *counter = &counters[set.counters[i]];
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", i ? "," : "", counter->name);
        check_derived(&set, counter);
    }
    if (!set.count) violation("an empty set for GPU %d", set.gpu);
    /* Destroyed ones count too: their packets are never freed. */
    for (const config_t *old = configs; old; old = old->next)
        if (same_set(old, &set)) violation("set %s created twice for GPU %d", names, set.gpu);
    set.next = configs;
    set.id = *id = configs ? configs->id + 1 : 1;
    configs = memcpy(malloc(sizeof set), &set, sizeof set);
    note("config %d %s", set.gpu, names);
    return SUCCESS;
}

status_t BY_FORM(rocprofiler_destroy_profile_config, rocprofiler_destroy_counter_config)(uint64_t id) {
    enter(__func__);
    config_t *config = config_of(id);
    if (config) config->destroyed = 1;
    return SUCCESS;
}

static status_t set_config(uint64_t context_id, uint64_t config_id) {
    context_t *context = context_of(context_id);
    const config_t *config = config_of(config_id);
    if (!context) return CONTEXT_INVALID;
    if (!config) return PROFILE_NOT_FOUND;
    if (!context->starting) return CONFIGURATION_LOCKED;
    if (config->gpu != context->gpu) return AGENT_MISMATCH;
    if (BY_FORM(1, 0) && config != context->built && pending_stops[context->gpu] == context) {
        violation("GPU %d faults on the freed commands of a stop", context->gpu);
        abort();
    }
    context->config = context->built = config;
    return SUCCESS;
}

static double rate_of(const counter_t *counter) {
    char name[256];
    double rate, found = 0;
    FILE *file = open_in_dir("rates", "r");
    if (!file) return 0;
    while (fscanf(file, "%255s %lf", name, &rate) == 2)
        if (!strcmp(counter->name, name)) found = rate;
    fclose(file);
    return found;
}

static const char *slot_block(const counter_t *counter) {
    return accumulates(counter) ? "SQ" : counter->block;
}

/* Opens it with a lock, so that nobody reads half of a write. */
static FILE *open_registers(int gpu) {
    FILE *file = open_numbered("registers", gpu, "a+");
    if (!file || flock(fileno(file), LOCK_EX)) abort();
    return file;
}

static registers_t load_registers(int gpu) {
    registers_t all = {0};
    FILE *file = open_registers(gpu);
    if (fscanf(file, "%lu %lu", &all.started, &all.stopped) == 2)
        while (all.count < MAX_SET &&
               fscanf(file, "%31s %lf", all.slots[all.count].block, &all.slots[all.count].rate) == 2)
            all.count++;
    fclose(file);
    return all;
}

static void store_registers(int gpu, const registers_t *all) {
    FILE *file = open_registers(gpu);
    if (ftruncate(fileno(file), 0)) abort();
    fprintf(file, "%lu %lu\n", all->started, all->stopped);
    for (int i = 0; i < all->count; i++)
        fprintf(file, "%s %.17g\n", all->slots[i].block, all->slots[i].rate);
    fclose(file);
}

static void start_registers(int gpu, const config_t *config) {
    registers_t all = {.count = config ? config->count : 0};
    for (int i = 0; i < all.count; i++) {
        const counter_t *counter = &counters[config->counters[i]];
        snprintf(all.slots[i].block, sizeof all.slots[i].block, "%s", slot_block(counter));
        all.slots[i].rate = rate_of(counter);
    }
    all.started = now();
    store_registers(gpu, &all);
}

/* A set's counters take their block's slots in order, and read whatever was last selected there. */
static double rate_in_slot(const registers_t *all, const config_t *config, int position) {
    const char *block = slot_block(&counters[config->counters[position]]);
    int slot = 0;
    for (int i = 0; i < position; i++) slot += !strcmp(slot_block(&counters[config->counters[i]]), block);
    for (int i = 0; i < all->count; i++)
        if (!strcmp(all->slots[i].block, block) && !slot--) return all->slots[i].rate;
    return 0;
}

static long end_of_dispatches(void) {
    FILE *file = open_in_dir("dispatches", "r");
    if (!file) return 0;
    fseek(file, 0, SEEK_END);
    long end = ftell(file);
    fclose(file);
    return end;
}

status_t rocprofiler_start_context(uint64_t id) {
    enter(__func__);
    context_t *context = context_of(id);
    if (!context) return CONTEXT_NOT_FOUND;
    if (context->active) {
        violation("GPU %d started without a stop, which resets nothing", context->gpu);
        return SUCCESS;
    }
    /* It stays active when the start fails. */
    context->active = 1;
    if (!context->service) return SUCCESS;
    if (!attached) return HSA_NOT_LOADED;
    if (!(visible >> context->gpu & 1) || counted_gpu(context->gpu) < 0) return ERROR;
    for (int i = 0; i < context_count; i++)
        if (contexts[i].counting && contexts[i].gpu == context->gpu)
            violation("two contexts started on GPU %d", context->gpu);

    if (starts_under_way++) violation("two starts at once");
    uint64_t agent = agents[1 + context->gpu].id;
    if (locks_at_each_start()) lock_device(context->gpu);
    context->config = NULL;
    context->starting = 1;
    context->service(id, agent, set_config, context->data);
    context->starting = 0;
    pending_stops[context->gpu] = NULL;
    context->dispatches_from = end_of_dispatches();
    context->counting = 1;
    note("start %d", context->gpu);
    starts_under_way--;
    start_registers(counted_gpu(context->gpu), context->config);
    return SUCCESS;
}

status_t rocprofiler_stop_context(uint64_t id) {
    enter(__func__);
    context_t *context = context_of(id);
    if (!context || !context->active) return CONTEXT_NOT_FOUND;
    if (context->busy) violation("GPU %d stopped during a sample", context->gpu);
    if (context->counting) {
        registers_t all = load_registers(counted_gpu(context->gpu));
        if (!all.stopped) all.stopped = now();
        store_registers(counted_gpu(context->gpu), &all);
        pending_stops[context->gpu] = context;
        if (locks_at_each_start()) unlock_device(context->gpu);
    }
    context->active = context->counting = 0;
    note("stop %d", context->gpu);
    return SUCCESS;
}

static work_t dispatched(const context_t *context) {
    work_t total = {0}, one;
    int pid, gpu;
    FILE *file = open_in_dir("dispatches", "r");
    if (!file) return total;
    int hide_others = has_fault("hide_others"), percent = has_fault("miscount") ? 110 : 100;
    fseek(file, context->dispatches_from, SEEK_SET);
    while (fscanf(file, "%d %d %lu %lu %lu", &pid, &gpu, &one.waves, &one.reads, &one.writes) == 5) {
        if (gpu != counted_gpu(context->gpu) || (hide_others && pid != getpid())) continue;
        total.waves += one.waves * percent / 100;
        total.reads += one.reads / 64 * percent / 100;
        total.writes += one.writes / 64 * percent / 100;
    }
    fclose(file);
    return total;
}

/* A 64-byte request counts among all requests and among those of its size. */
static uint64_t events_from(const work_t *work, const char *name) {
    static const char *const prefixes[] = {"TCC_EA_", "TCC_EA0_", "GL2C_EA_", "GL2C_MC_"};
    if (!strcmp(name, "SQ_WAVES")) return work->waves;
    for (int i = 0; i < COUNT(prefixes); i++) {
        if (!starts_with(name, prefixes[i])) continue;
        const char *kind = name + strlen(prefixes[i]);
        if (!strcmp(kind, "RDREQ") || !strcmp(kind, "RDREQ_64B")) return work->reads;
        if (!strcmp(kind, "WRREQ") || !strcmp(kind, "WRREQ_64B")) return work->writes;
    }
    return 0;
}

static void misbehave(void) {
    static char *volatile leaked;
    if (has_fault("abort")) abort();
    if (has_fault("hang")) for (note("hanging 1");;) pause();
    if (has_fault("leak") && (leaked = malloc(200 << 20))) memset(leaked, 1, 200 << 20);
    if (!has_fault("noisy")) return;
    for (int line = 0; line < 1024; line++) {
        printf("%-99s\n", "stand-in noise on stdout");
        fprintf(stderr, "%-99s\n", "stand-in noise on stderr");
    }
    fflush(stdout);
}

static uint64_t record_id(int counter, int gpu, size_t instance) {
    dimension_t dimensions[3];
    uint64_t id = (uint64_t)counter << 48;
    for (int i = dimensions_of(&counters[counter], gpu, dimensions); i--;) {
        id |= instance % dimensions[i].extent << 6 * (dimensions[i].id - 1);
        instance /= dimensions[i].extent;
    }
    return id;
}

static void fill(const context_t *context, uint64_t user_data, record_t *record) {
    int gpu = context->gpu, counted = counted_gpu(gpu);
    registers_t all = load_registers(counted);
    uint64_t end = all.stopped ? all.stopped : now();
    double seconds = end > all.started ? (end - all.started) / 1e9 : 0;
    int zero_sq = has_fault("zero_sq") || !sees_waves(counted), zero_most = has_fault("zero_most");
    int narrow = starts_with(gpus[gpu].arch, "gfx11") || starts_with(gpus[gpu].arch, "gfx12");
    work_t work = dispatched(context);
    for (int i = 0; i < context->config->count; i++) {
        int index = context->config->counters[i];
        const counter_t *counter = &counters[index];
        int grbm = in_block(counter, "GRBM"), sq = in_block(counter, "SQ");
        int always_on = grbm || !strcmp(counter->name, "SQ_WAVES") ||
                        !strcmp(counter->name, "SQ_BUSY_CYCLES");
        int silent = (zero_sq && (sq || accumulates(counter))) || (zero_most && !always_on);
        size_t instances = instances_of(counter, gpu);
        double rate = rate_in_slot(&all, context->config, i);
        uint64_t steady = rate * seconds * (grbm ? 1 : (counted + 1.0) / instances);
        uint64_t events = events_from(&work, counter->name);
        for (size_t instance = 0; instance < instances; instance++) {
            double value = steady + events / instances + (instance < events % instances);
            if (accumulates(counter)) value = rate;
            if (sq && narrow && value > UINT32_MAX) value = UINT32_MAX;
            *record++ = (record_t){
                record_id(index, gpu, instance), silent ? 0 : value, 0, user_data, agents[1 + gpu].id};
        }
    }
}

status_t rocprofiler_sample_device_counting_service(
    uint64_t id, uint64_t user_data, uint32_t flags, record_t *records, size_t *count) {
    enter(__func__);
    context_t *context = context_of(id);
    if (!context) return CONTEXT_NOT_FOUND;
    if (!records || !count) {
        violation("a sample with nowhere to put records");
        return INVALID_ARGUMENT;
    }
    if (flags) return INVALID_ARGUMENT;
    if (!*count) return OUT_OF_RESOURCES;
    if (!context->active) return CONTEXT_NOT_STARTED;
    if (!context->service) return CONTEXT_INVALID;
    if (!context->counting) violation("a sample of GPU %d after its start failed", context->gpu);
    if (!context->counting) return attached ? CONTEXT_ERROR : HSA_NOT_LOADED;
    if (atomic_exchange(&context->busy, 1)) return CONTEXT_ERROR;
    if (!context->config) violation("a sample of GPU %d with no config set", context->gpu);
    misbehave();
    size_t capacity = *count;
    *count = 0;
    for (int i = 0; context->config && i < context->config->count; i++)
        *count += instances_of(&counters[context->config->counters[i]], context->gpu);
    if (*count && *count <= capacity) fill(context, user_data, records);
    context->busy = 0;
    return *count <= capacity ? SUCCESS : OUT_OF_RESOURCES;
}
