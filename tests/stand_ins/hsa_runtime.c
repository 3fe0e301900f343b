/* A stand-in for libhsa-runtime64 that takes kernel dispatches. It is built against the real
 * headers (Debian's libhsa-runtime-dev), so it checks a caller's constants and layouts against them.
 *
 * hsa_init is as in hsa_init.c. The agents are a CPU and then the visible GPUs. As on a card with a
 * small BAR, the host faults if it touches GPU memory other than through a copy or a fill.
 *
 * Ringing a doorbell checks the packets, logs `dispatch N KERNEL GRID` and adds a line to the file
 * `dispatches`, which the stand-in SDK counts. Only the kernel `copy` has an effect on memory. A
 * packet with a violation does not run, but completes, so that the test fails rather than hangs.
 *
 * See stand_in.h for the other files in STAND_IN_DIR. Faults:
 *   no_driver     hsa_init fails, as without /dev/kfd
 *   hang_kernel   dispatches never complete
 */
#include "stand_in.h"

#include <elf.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define NEEDS_INIT() if (!users) return HSA_STATUS_ERROR_NOT_INITIALIZED
#define ANSWER(type, answer) (*(type *)value = (answer), HSA_STATUS_SUCCESS)

enum { CPU = -1, NOBODY = -2, FIRST_AGENT = 0x1000, FIRST_POOL = 0x2000 };
enum { QUEUE_MIN = 64, QUEUE_MAX = 131072, WORKGROUP = 256, MACHINE_AMDGPU = 224 };
enum { FINE_POOL, KERNARG_POOL, GROUP_POOL, COARSE_POOL, POOL_KINDS };

typedef struct {
    uint32_t group_size, private_size, kernarg_size;
    uint8_t rest[52];
} descriptor_t;

typedef enum { ALLOCATION, SIGNAL, QUEUE, READER, EXECUTABLE, SYMBOL } kind_t;

/* Handles are the addresses of these. None is ever freed, so a stale handle is always noticed. */
typedef struct object {
    struct object *next;
    kind_t kind;
    int live, gpu;
    union {
        struct { char *address, *bytes; size_t size; int pool; uint64_t access; } allocation;
        struct { _Atomic hsa_signal_value_t value; struct object *queue; } signal;
        struct { hsa_queue_t public; _Atomic uint64_t written; uint64_t read; } queue;
        struct { const void *bytes; size_t size; } reader;
        struct { char *elf; struct object *reader; int frozen; } executable;
        struct { char name[64]; descriptor_t descriptor; struct object *executable; } symbol;
    };
} object_t;

/* The low byte of e_flags. */
static const struct { const char *arch; uint8_t code; } machines[] = {
    {"gfx906", 0x2f},  {"gfx908", 0x30},  {"gfx90a", 0x3f},  {"gfx942", 0x4c},
    {"gfx950", 0x4f},  {"gfx1030", 0x36}, {"gfx1100", 0x41}, {"gfx1101", 0x46},
    {"gfx1102", 0x47}, {"gfx1200", 0x48}, {"gfx1201", 0x4e},
};

static gpu_t gpus[MAX_GPUS];
static int gpu_count, users;
static uint64_t visible;
static object_t *_Atomic objects;

static object_t *create(kind_t kind, int gpu) {
    object_t *object = calloc(1, sizeof *object);
    object->kind = kind;
    object->live = 1;
    object->gpu = gpu;
    while (!atomic_compare_exchange_weak(&objects, &object->next, object)) continue;
    return object;
}

#define EACH(object, of_kind) \
    for (object_t *object = objects; object; object = object->next) \
        if (object->live && object->kind == of_kind)

static object_t *find(kind_t kind, uint64_t handle) {
    EACH(object, kind) if ((uintptr_t)object == handle) return object;
    return NULL;
}

static int is_agent(int gpu) { return gpu == CPU || (gpu >= 0 && gpu < gpu_count && visible >> gpu & 1); }

static int gpu_of(hsa_agent_t agent) {
    uint64_t node = agent.handle - FIRST_AGENT;
    return node <= MAX_GPUS && is_agent((int)node - 1) ? (int)node - 1 : NOBODY;
}

hsa_status_t hsa_init(void) {
    if (has_fault("no_driver")) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (users++) return HSA_STATUS_SUCCESS;
    gpu_count = read_gpus(gpus);
    visible = visible_gpus(gpu_count);
    attach_sdk(visible);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void) {
    NEEDS_INIT();
    if (--users) return HSA_STATUS_SUCCESS;
    EACH(object, QUEUE) violation("a queue on GPU %d was leaked", object->gpu);
    EACH(object, SIGNAL) if (!object->signal.queue) violation("a signal was leaked");
    EACH(object, ALLOCATION) violation("%zu bytes were leaked", object->allocation.size);
    for (object_t *object = objects; object; object = object->next) object->live = 0;
    detach_sdk();
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
#define NAME(status) case status: *text = #status ": stand-in"; return HSA_STATUS_SUCCESS
    if (!text) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    switch (status) {
        NAME(HSA_STATUS_SUCCESS);
        NAME(HSA_STATUS_INFO_BREAK);
        NAME(HSA_STATUS_ERROR);
        NAME(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        NAME(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        NAME(HSA_STATUS_ERROR_INVALID_AGENT);
        NAME(HSA_STATUS_ERROR_INVALID_SIGNAL);
        NAME(HSA_STATUS_ERROR_INVALID_QUEUE);
        NAME(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        NAME(HSA_STATUS_ERROR_NOT_INITIALIZED);
        NAME(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
        NAME(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
        NAME(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER);
        NAME(HSA_STATUS_ERROR_INVALID_EXECUTABLE);
        NAME(HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL);
        NAME(HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
        NAME(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

/* A wrong constant would get some other answer from the real runtime, not an error. */
static hsa_status_t unknown_attribute(const char *call, int attribute) {
    violation("%s with attribute %#x", call, attribute);
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value) {
    NEEDS_INIT();
    if (attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) return ANSWER(uint64_t, 1000000000);
    return unknown_attribute(__func__, attribute);
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t, void *), void *data) {
    NEEDS_INIT();
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (int gpu = CPU; gpu < gpu_count && !status; gpu++)
        if (is_agent(gpu)) status = callback((hsa_agent_t){FIRST_AGENT + 1 + gpu}, data);
    return status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    NEEDS_INIT();
    int index = gpu_of(agent);
    if (index == NOBODY) return HSA_STATUS_ERROR_INVALID_AGENT;
    const gpu_t *gpu = index == CPU ? NULL : &gpus[index];
    switch ((int)attribute) {
    case HSA_AGENT_INFO_NAME:
        strncpy(value, gpu ? gpu->arch : "Stand-in CPU", 64);
        return HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_DEVICE:
        return ANSWER(hsa_device_type_t, gpu ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE: return ANSWER(uint32_t, gpu ? wave_size(gpu) : 0);
    case HSA_AGENT_INFO_QUEUE_MIN_SIZE: return ANSWER(uint32_t, gpu ? QUEUE_MIN : 0);
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return ANSWER(uint32_t, gpu ? QUEUE_MAX : 0);
    case HSA_AMD_AGENT_INFO_BDFID: return ANSWER(uint32_t, gpu ? gpu->location : 0);
    case HSA_AMD_AGENT_INFO_DOMAIN: return ANSWER(uint32_t, 0);
    default: return unknown_attribute(__func__, attribute);
    }
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*callback)(hsa_amd_memory_pool_t, void *), void *data) {
    NEEDS_INIT();
    int gpu = gpu_of(agent);
    if (gpu == NOBODY) return HSA_STATUS_ERROR_INVALID_AGENT;
    /* The pool that is of no use comes first, to catch a caller that takes what it is offered. */
    uint64_t first = FIRST_POOL + (gpu + 1) * POOL_KINDS + (gpu == CPU ? FINE_POOL : GROUP_POOL);
    hsa_status_t status = callback((hsa_amd_memory_pool_t){first}, data);
    return status ? status : callback((hsa_amd_memory_pool_t){first + 1}, data);
}

/* Its kind, or -1. */
static int read_pool(hsa_amd_memory_pool_t pool, int *gpu) {
    uint64_t index = pool.handle - FIRST_POOL;
    int kind = index % POOL_KINDS;
    *gpu = gpu_of((hsa_agent_t){FIRST_AGENT + index / POOL_KINDS});
    return *gpu != NOBODY && (*gpu == CPU) == (kind < GROUP_POOL) ? kind : -1;
}

hsa_status_t hsa_amd_memory_pool_get_info(
    hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void *value) {
    static const uint32_t flags[POOL_KINDS] = {
        [FINE_POOL] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
        [KERNARG_POOL] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED |
                         HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
        [COARSE_POOL] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
    };
    NEEDS_INIT();
    int gpu, kind = read_pool(pool, &gpu);
    if (kind < 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
        return ANSWER(hsa_amd_segment_t,
                      kind == GROUP_POOL ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: return ANSWER(uint32_t, flags[kind]);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED: return ANSWER(bool, kind != GROUP_POOL);
    default: return unknown_attribute(__func__, attribute);
    }
}

static char *map(size_t size, int protection) {
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

hsa_status_t hsa_amd_memory_pool_allocate(
    hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void **pointer) {
    NEEDS_INIT();
    int gpu, kind = read_pool(pool, &gpu);
    if (kind < 0 || !size || flags || !pointer) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (kind == GROUP_POOL) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
    char *bytes = map(size, PROT_READ | PROT_WRITE);
    char *address = gpu == CPU ? bytes : map(size, PROT_NONE);
    if (bytes == MAP_FAILED || address == MAP_FAILED) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    object_t *object = create(ALLOCATION, gpu);
    object->allocation.bytes = bytes;
    object->allocation.size = size;
    object->allocation.pool = kind;
    object->allocation.access = gpu == CPU ? 0 : 1ull << gpu;
    *pointer = object->allocation.address = address;
    return HSA_STATUS_SUCCESS;
}

/* The allocation that holds the whole range. */
static object_t *holder(const void *pointer, size_t size) {
    EACH(object, ALLOCATION) {
        size_t offset = (uintptr_t)pointer - (uintptr_t)object->allocation.address;
        if (offset < object->allocation.size && size <= object->allocation.size - offset) return object;
    }
    return NULL;
}

/* Where the bytes of a range really are; null if it runs off the end of an allocation. */
static void *backing(const void *pointer, size_t size) {
    object_t *object = holder(pointer, size);
    if (!object) return holder(pointer, 1) ? NULL : (void *)pointer;
    return object->allocation.bytes + ((const char *)pointer - object->allocation.address);
}

static int gpu_reaches(int gpu, const void *pointer, size_t size) {
    object_t *object = holder(pointer, size);
    return object && object->allocation.access >> gpu & 1;
}

hsa_status_t hsa_amd_memory_pool_free(void *pointer) {
    NEEDS_INIT();
    if (!pointer) return HSA_STATUS_SUCCESS;
    object_t *object = holder(pointer, 1);
    if (!object || object->allocation.address != pointer) {
        violation("a free of what is not an allocation");
        return HSA_STATUS_ERROR_INVALID_ALLOCATION;
    }
    object->live = 0;
    munmap(pointer, object->allocation.size);
    if (object->gpu != CPU) munmap(object->allocation.bytes, object->allocation.size);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(
    uint32_t count, const hsa_agent_t *agents, const uint32_t *flags, const void *pointer) {
    NEEDS_INIT();
    object_t *object = holder(pointer, 1);
    if (!count || !agents || flags || !object) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    /* The list replaces the one before; only the owner always keeps access. */
    uint64_t access = object->gpu == CPU ? 0 : 1ull << object->gpu;
    for (uint32_t i = 0; i < count; i++) {
        int gpu = gpu_of(agents[i]);
        if (gpu == NOBODY) return HSA_STATUS_ERROR_INVALID_AGENT;
        if (gpu != CPU) access |= 1ull << gpu;
    }
    object->allocation.access = access;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_fill(void *pointer, uint32_t value, size_t count) {
    NEEDS_INIT();
    if (!pointer || (uintptr_t)pointer % sizeof value) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (!holder(pointer, count * sizeof value)) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
    uint32_t *words = backing(pointer, count * sizeof value);
    for (size_t i = 0; i < count; i++) words[i] = value;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_copy(void *to, const void *from, size_t size) {
    NEEDS_INIT();
    if (!to || !from) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (!(to = backing(to, size)) || !(from = backing(from, size))) {
        violation("a copy of %zu bytes runs off an allocation", size);
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    memmove(to, from, size);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_create_from_memory(
    const void *bytes, size_t size, hsa_code_object_reader_t *reader) {
    NEEDS_INIT();
    if (!bytes || !size || !reader) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    object_t *object = create(READER, NOBODY);
    object->reader.bytes = bytes;
    object->reader.size = size;
    reader->handle = (uintptr_t)object;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
    NEEDS_INIT();
    object_t *object = find(READER, reader.handle);
    if (!object) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER;
    /* The header leaves this order undefined. */
    EACH(user, EXECUTABLE)
        if (user->executable.reader == object) violation("a reader destroyed before its executable");
    object->live = 0;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(
    hsa_profile_t profile, hsa_default_float_rounding_mode_t rounding, const char *options,
    hsa_executable_t *executable) {
    NEEDS_INIT();
    if (profile > HSA_PROFILE_FULL || rounding > HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR || !executable)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    executable->handle = (uintptr_t)create(EXECUTABLE, NOBODY);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(
    hsa_executable_t executable, hsa_agent_t agent, hsa_code_object_reader_t reader,
    const char *options, hsa_loaded_code_object_t *loaded) {
    NEEDS_INIT();
    object_t *object = find(EXECUTABLE, executable.handle), *source = find(READER, reader.handle);
    int gpu = gpu_of(agent), fits = 0;
    if (!object) return HSA_STATUS_ERROR_INVALID_EXECUTABLE;
    if (gpu < 0) return HSA_STATUS_ERROR_INVALID_AGENT;
    if (!source) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER;
    if (object->executable.frozen) return HSA_STATUS_ERROR_FROZEN_EXECUTABLE;

    Elf64_Ehdr header;
    size_t size = source->reader.size;
    if (size < sizeof header) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
    memcpy(&header, source->reader.bytes, sizeof header);
    /* The section table comes last, so this also catches a file cut short. */
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_machine != MACHINE_AMDGPU ||
        header.e_type != ET_DYN || header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > size)
        return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
    for (int i = 0; i < COUNT(machines); i++)
        fits |= !strcmp(machines[i].arch, gpus[gpu].arch) && machines[i].code == (header.e_flags & 0xff);
    if (!fits) return HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;

    object->gpu = gpu;
    object->executable.reader = source;
    object->executable.elf = memcpy(malloc(size), source->reader.bytes, size);
    if (loaded) loaded->handle = executable.handle;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *options) {
    NEEDS_INIT();
    object_t *object = find(EXECUTABLE, executable.handle);
    if (!object) return HSA_STATUS_ERROR_INVALID_EXECUTABLE;
    return object->executable.frozen++ ? HSA_STATUS_ERROR_FROZEN_EXECUTABLE : HSA_STATUS_SUCCESS;
}

static const descriptor_t *find_descriptor(const char *elf, const char *name) {
    const Elf64_Ehdr *header = (const void *)elf;
    const Elf64_Shdr *sections = (const void *)(elf + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_DYNSYM) continue;
        const Elf64_Sym *symbols = (const void *)(elf + table->sh_offset);
        const char *names = elf + sections[table->sh_link].sh_offset;
        for (const Elf64_Sym *at = symbols; at < symbols + table->sh_size / sizeof *at; at++) {
            if (strcmp(names + at->st_name, name) || at->st_size != sizeof(descriptor_t)) continue;
            const Elf64_Shdr *home = &sections[at->st_shndx];
            return (const void *)(elf + home->sh_offset + (at->st_value - home->sh_addr));
        }
    }
    return NULL;
}

hsa_status_t hsa_executable_get_symbol_by_name(
    hsa_executable_t executable, const char *name, const hsa_agent_t *agent,
    hsa_executable_symbol_t *symbol) {
    NEEDS_INIT();
    object_t *owner = find(EXECUTABLE, executable.handle);
    if (!owner) return HSA_STATUS_ERROR_INVALID_EXECUTABLE;
    if (!name || !symbol) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (!owner->executable.frozen) {
        violation("%s looked up before the freeze", name);
        return HSA_STATUS_ERROR_INVALID_EXECUTABLE;
    }
    const char *suffix = strrchr(name, '.');
    if (!suffix || strcmp(suffix, ".kd") || !owner->executable.elf || !agent ||
        gpu_of(*agent) != owner->gpu)
        return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
    const descriptor_t *descriptor = find_descriptor(owner->executable.elf, name);
    if (!descriptor) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
    object_t *object = create(SYMBOL, owner->gpu);
    snprintf(object->symbol.name, sizeof object->symbol.name, "%.*s", (int)(suffix - name), name);
    object->symbol.descriptor = *descriptor;
    object->symbol.executable = owner;
    symbol->handle = (uintptr_t)object;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(
    hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute, void *value) {
    NEEDS_INIT();
    object_t *object = find(SYMBOL, symbol.handle);
    if (!object) return HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL;
    const descriptor_t *kernel = &object->symbol.descriptor;
    switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: return ANSWER(uint64_t, (uintptr_t)kernel);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE:
        return ANSWER(uint32_t, kernel->kernarg_size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT: return ANSWER(uint32_t, 16);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE:
        return ANSWER(uint32_t, kernel->group_size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE:
        return ANSWER(uint32_t, kernel->private_size);
    default: return unknown_attribute(__func__, attribute);
    }
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
    NEEDS_INIT();
    object_t *object = find(EXECUTABLE, executable.handle);
    if (!object) return HSA_STATUS_ERROR_INVALID_EXECUTABLE;
    EACH(symbol, SYMBOL) if (symbol->symbol.executable == object) symbol->live = 0;
    object->live = 0;
    free(object->executable.elf);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_create(
    hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
    void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_size,
    uint32_t group_size, hsa_queue_t **queue) {
    NEEDS_INIT();
    int gpu = gpu_of(agent);
    if (gpu < 0) return HSA_STATUS_ERROR_INVALID_AGENT;
    if (size < QUEUE_MIN || size > QUEUE_MAX || size & (size - 1) || type > HSA_QUEUE_TYPE_SINGLE ||
        !queue)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    hsa_kernel_dispatch_packet_t *ring = aligned_alloc(sizeof *ring, size * sizeof *ring);
    /* Nothing but the header of a free slot has a value that a caller may rely on. */
    memset(ring, 0xa5, size * sizeof *ring);
    for (uint32_t i = 0; i < size; i++) ring[i].header = HSA_PACKET_TYPE_INVALID;
    object_t *object = create(QUEUE, gpu), *doorbell = create(SIGNAL, gpu);
    doorbell->signal.queue = object;
    object->queue.public = (hsa_queue_t){
        .type = type, .features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH, .base_address = ring,
        .doorbell_signal = {(uintptr_t)doorbell}, .size = size, .id = (uintptr_t)object,
    };
    *queue = &object->queue.public;
    return HSA_STATUS_SUCCESS;
}

static object_t *find_queue(const hsa_queue_t *queue) {
    EACH(object, QUEUE) if (&object->queue.public == queue) return object;
    return NULL;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) {
    NEEDS_INIT();
    object_t *object = find_queue(queue);
    if (!object) return HSA_STATUS_ERROR_INVALID_QUEUE;
    object->live = find(SIGNAL, queue->doorbell_signal.handle)->live = 0;
    free(queue->base_address);
    return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t *queue, uint64_t count) {
    object_t *object = find_queue(queue);
    if (object) return atomic_fetch_add(&object->queue.written, count);
    violation("the write index of what is not a queue");
    return 0;
}

hsa_status_t hsa_signal_create(
    hsa_signal_value_t initial, uint32_t count, const hsa_agent_t *consumers, hsa_signal_t *signal) {
    NEEDS_INIT();
    if (!signal || (count && !consumers)) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    object_t *object = create(SIGNAL, NOBODY);
    object->signal.value = initial;
    signal->handle = (uintptr_t)object;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
    NEEDS_INIT();
    object_t *object = find(SIGNAL, signal.handle);
    if (!object || object->signal.queue) return HSA_STATUS_ERROR_INVALID_SIGNAL;
    object->live = 0;
    return HSA_STATUS_SUCCESS;
}

/* Logs a violation and clears `ok` unless the condition holds. */
#define REQUIRE(condition, ...) ((condition) ? 1 : (violation(__VA_ARGS__), ok = 0))
#define FIELD(header, name) \
    ((header) >> HSA_PACKET_HEADER_##name & ((1 << HSA_PACKET_HEADER_WIDTH_##name) - 1))

static int check_shape(const hsa_kernel_dispatch_packet_t *packet) {
    int ok = 1, header = packet->header;
    REQUIRE(FIELD(header, TYPE) == HSA_PACKET_TYPE_KERNEL_DISPATCH, "packet type in %#x", header);
    REQUIRE(FIELD(header, SCACQUIRE_FENCE_SCOPE) == HSA_FENCE_SCOPE_SYSTEM,
            "acquire fence in %#x", header);
    REQUIRE(FIELD(header, SCRELEASE_FENCE_SCOPE) == HSA_FENCE_SCOPE_SYSTEM,
            "release fence in %#x", header);
    REQUIRE(!(header >> 13) && !packet->reserved0 && !packet->reserved2, "reserved bits are set");
    REQUIRE(packet->setup == 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS,
            "setup %#x is not one dimension", packet->setup);
    REQUIRE(packet->workgroup_size_x == WORKGROUP && packet->workgroup_size_y == 1 &&
            packet->workgroup_size_z == 1, "workgroup of %u x %u x %u", packet->workgroup_size_x,
            packet->workgroup_size_y, packet->workgroup_size_z);
    REQUIRE(packet->grid_size_x && packet->grid_size_x % WORKGROUP == 0 && packet->grid_size_y == 1 &&
            packet->grid_size_z == 1, "grid of %u x %u x %u", packet->grid_size_x,
            packet->grid_size_y, packet->grid_size_z);
    return ok;
}

/* The arguments may be read only if this passes. */
static int check_segments(const hsa_kernel_dispatch_packet_t *packet, const descriptor_t *kernel, int gpu) {
    int ok = 1;
    void *arguments = packet->kernarg_address;
    REQUIRE(packet->group_segment_size == kernel->group_size, "group segment of %u bytes",
            packet->group_segment_size);
    REQUIRE(packet->private_segment_size == kernel->private_size, "private segment of %u bytes",
            packet->private_segment_size);
    if (!kernel->kernarg_size) return ok;
    object_t *home = holder(arguments, kernel->kernarg_size);
    REQUIRE((uintptr_t)arguments % 16 == 0, "arguments are not aligned");
    REQUIRE(home && home->allocation.pool == KERNARG_POOL, "arguments are not in the kernarg pool");
    REQUIRE(!home || home->allocation.access >> gpu & 1, "GPU %d cannot reach the arguments", gpu);
    return ok;
}

static void run(const hsa_kernel_dispatch_packet_t *packet, int gpu) {
    int ok = check_shape(packet);
    object_t *kernel = NULL;
    EACH(symbol, SYMBOL)
        if ((uintptr_t)&symbol->symbol.descriptor == packet->kernel_object) kernel = symbol;
    if (!REQUIRE(kernel && kernel->gpu == gpu, "no such kernel object on GPU %d", gpu)) return;
    const char *name = kernel->symbol.name;
    uint64_t items = packet->grid_size_x, read = 0, written = 0;
    note("dispatch %d %s %lu", gpu, name, items);
    if (!check_segments(packet, &kernel->symbol.descriptor, gpu)) return;

    void **pointers = packet->kernarg_address, *from = NULL, *to = NULL;
    if (!strcmp(name, "copy")) {
        from = pointers[0];
        to = pointers[1];
        read = written = items * sizeof(double);
    } else if (!strcmp(name, "arithmetic")) {
        to = pointers[0];
        written = items * sizeof(float);
    }
    REQUIRE(!read || gpu_reaches(gpu, from, read), "%s cannot read %lu bytes", name, read);
    REQUIRE(!written || gpu_reaches(gpu, to, written), "%s cannot write %lu bytes", name, written);
    if (!ok || has_fault("hang_kernel")) return;
    if (read) memmove(backing(to, written), backing(from, read), read);
    append("dispatches", "%d %d %lu %lu %lu", getpid(), gpu, items / wave_size(&gpus[gpu]), read, written);
}

/* The doorbell takes the index of the last packet written, not the count of packets. */
static void ring(object_t *object, uint64_t last) {
    hsa_queue_t *queue = &object->queue.public;
    if (last < object->queue.read || last >= object->queue.written) {
        violation("doorbell rung with %lu, where the write index is %lu", last, object->queue.written);
        last = object->queue.written - 1;
    }
    for (; object->queue.read != last + 1; object->queue.read++) {
        hsa_kernel_dispatch_packet_t *packet = queue->base_address;
        packet += object->queue.read % queue->size;
        object_t *done = find(SIGNAL, packet->completion_signal.handle);
        if (!done || done->signal.queue) violation("a packet without a completion signal");
        else if (done->signal.value < 1) violation("the completion signal was not reset");
        run(packet, object->gpu);
        packet->header = HSA_PACKET_TYPE_INVALID;
        if (done && !has_fault("hang_kernel")) done->signal.value--;
    }
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
    object_t *object = find(SIGNAL, signal.handle);
    if (!object) violation("a store to what is not a signal");
    else if (object->signal.queue) ring(object->signal.queue, value);
    else object->signal.value = value;
}

static int satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition, hsa_signal_value_t other) {
    switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == other;
    case HSA_SIGNAL_CONDITION_NE: return value != other;
    case HSA_SIGNAL_CONDITION_LT: return value < other;
    case HSA_SIGNAL_CONDITION_GTE: return value >= other;
    }
    violation("signal condition %d", condition);
    return 1;
}

hsa_signal_value_t hsa_signal_wait_scacquire(
    hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t other, uint64_t timeout,
    hsa_wait_state_t state) {
    object_t *object = find(SIGNAL, signal.handle);
    if (state > HSA_WAIT_STATE_ACTIVE) violation("wait state %d", state);
    if (!object || object->signal.queue) {
        violation("a wait for what is not a signal");
        return 0;
    }
    for (uint64_t began = now();; usleep(200)) {
        hsa_signal_value_t value = object->signal.value;
        if (satisfies(value, condition, other) || now() - began >= timeout) return value;
    }
}
