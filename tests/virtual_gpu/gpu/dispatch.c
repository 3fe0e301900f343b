/* Checks a kernel dispatch against HSA's rules and its kernel's descriptor, then runs it. */
#include "../virtual_gpu.h"

#include <hsa/hsa.h>
#include <inttypes.h>
#include <unistd.h>

enum { MAX_WORKGROUP_ITEMS = 1024, MAX_GROUP_SEGMENT_BYTES = 160 << 10 };
enum { DESCRIPTOR_ALIGNMENT = 64, CODE_ALIGNMENT = 256, ARGUMENT_ALIGNMENT = 16 };
enum { HEADER_RESERVED_BIT = 13, WAVE32_BIT = 10 };

/* "Kernel Descriptor" in LLVM's user guide for the AMDGPU back end. */
struct descriptor {
    uint32_t group_segment_bytes, private_segment_bytes, argument_bytes, reserved;
    int64_t code_offset;
    uint8_t program_resources[32];
    uint16_t code_properties;
    uint8_t unused[6];
};
_Static_assert(sizeof(struct descriptor) == 64, "the size of a kernel descriptor");

struct shape {
    uint32_t grid[3], workgroup[3];
};

static const char *const FENCE_SCOPES[] = {
    [HSA_FENCE_SCOPE_NONE] = "none",
    [HSA_FENCE_SCOPE_AGENT] = "agent",
    [HSA_FENCE_SCOPE_SYSTEM] = "system",
    /* The field has two bits. */
    [3] = NULL,
};

static const char *fence_scope(uint16_t header, int field) {
    return FENCE_SCOPES[bits(header, field, HSA_PACKET_HEADER_WIDTH_SCACQUIRE_FENCE_SCOPE)];
}

static struct shape shape_of(const hsa_kernel_dispatch_packet_t *packet) {
    return (struct shape){
        .grid = {packet->grid_size_x, packet->grid_size_y, packet->grid_size_z},
        .workgroup = {packet->workgroup_size_x, packet->workgroup_size_y, packet->workgroup_size_z},
    };
}

static const char *packet_mistake(const hsa_kernel_dispatch_packet_t *packet) {
    if (packet->header >> HEADER_RESERVED_BIT || packet->reserved0 || packet->reserved2) {
        return "reserved bits are set";
    }
    if (!fence_scope(packet->header, HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE) ||
        !fence_scope(packet->header, HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE)) {
        return "a fence has no valid scope";
    }
    int dimensions = packet->setup;
    if (dimensions < 1 || dimensions > 3) return "it has not 1, 2 or 3 dimensions";
    struct shape shape = shape_of(packet);
    uint64_t items = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (!shape.workgroup[axis]) return "its workgroup is empty";
        if (shape.grid[axis] < shape.workgroup[axis]) return "its grid is less than a workgroup";
        if (axis >= dimensions && shape.grid[axis] != 1) return "an unused dimension is not 1";
        items *= shape.workgroup[axis];
    }
    if (items > MAX_WORKGROUP_ITEMS) return "its workgroup is too large";
    if (packet->group_segment_size > MAX_GROUP_SEGMENT_BYTES) return "no GPU has so much LDS";
    if (packet->kernel_object % DESCRIPTOR_ALIGNMENT) return "its descriptor is not aligned";
    if ((uintptr_t)packet->kernarg_address % ARGUMENT_ALIGNMENT) {
        return "its arguments are not aligned";
    }
    return NULL;
}

static uint32_t wave_size(const struct descriptor *descriptor) {
    return bits(descriptor->code_properties, WAVE32_BIT, 1) ? 32 : 64;
}

static const char *descriptor_mistake(
    const struct work *work, const struct descriptor *descriptor) {
    const hsa_kernel_dispatch_packet_t *packet = work->packet;
    if ((packet->kernel_object + descriptor->code_offset) % CODE_ALIGNMENT) {
        return "its code is not aligned";
    }
    if (packet->group_segment_size < descriptor->group_segment_bytes) {
        return "its group segment is smaller than the kernel's";
    }
    if (packet->private_segment_size < descriptor->private_segment_bytes) {
        return "its private segment is smaller than the kernel's";
    }
    if (wave_size(descriptor) == 32 && work->gpu->gfx_major < 10) return "this GPU has no wave32";
    return NULL;
}

static bool refuse(const struct gpu *gpu, const char *mistake) {
    violation("gpu%d refuses a dispatch: %s", gpu->index, mistake);
    return false;
}

/* A workgroup at the grid's edge may be partial, and is counted here as a whole one. */
static uint64_t count_waves(struct shape shape, uint32_t wave_size) {
    uint64_t workgroups = 1;
    uint32_t items = 1;
    for (int axis = 0; axis < 3; axis++) {
        workgroups *= (shape.grid[axis] - 1) / shape.workgroup[axis] + 1;
        items *= shape.workgroup[axis];
    }
    return workgroups * ((items - 1) / wave_size + 1);
}

/* A kernel that we do not know only launches its waves. */
static bool run_named_kernel(struct queue *queue, struct work *work) {
    if (!strcmp(work->kernel, "copy")) {
        count_kernel(queue, COPY);
        return run_copy(work);
    }
    if (!strcmp(work->kernel, "arithmetic")) {
        count_kernel(queue, ARITHMETIC);
        return run_arithmetic(work);
    }
    return true;
}

static void record(const struct work *work, uint32_t wave_size) {
    const hsa_kernel_dispatch_packet_t *packet = work->packet;
    struct shape shape = shape_of(packet);
    uint64_t waves = count_waves(shape, wave_size);
    log_line("dispatch gpu%d %s grid=%ux%ux%u workgroup=%ux%ux%u waves=%" PRIu64
             " acquire=%s release=%s",
             work->gpu->index, work->kernel, shape.grid[0], shape.grid[1], shape.grid[2],
             shape.workgroup[0], shape.workgroup[1], shape.workgroup[2], waves,
             fence_scope(packet->header, HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE),
             fence_scope(packet->header, HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE));
    append_line("dispatches", "%d %d %" PRIu64 " %" PRIu64 " %" PRIu64, getpid(), work->gpu->index,
                waves, work->bytes_read, work->bytes_written);
}

bool run_dispatch(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet) {
    const struct gpu *gpu = queue->gpu;
    struct work work = {.gpu = gpu, .packet = packet};
    const char *mistake = packet_mistake(packet);
    if (mistake) return refuse(gpu, mistake);
    const struct descriptor *descriptor =
        gpu_access(gpu, packet->kernel_object, sizeof *descriptor, "a kernel descriptor");
    if (!descriptor) return false;
    mistake = descriptor_mistake(&work, descriptor);
    if (mistake) return refuse(gpu, mistake);

    uint64_t code = packet->kernel_object + descriptor->code_offset;
    uint64_t arguments = (uintptr_t)packet->kernarg_address;
    uint32_t argument_bytes = descriptor->argument_bytes;
    if (!gpu_access(gpu, code, sizeof(uint32_t), "a kernel's code")) return false;
    if (argument_bytes && !gpu_access(gpu, arguments, argument_bytes, "arguments")) return false;

    work.kernel = symbol_at(gpu, code);
    bool has_run = work.kernel ? run_named_kernel(queue, &work) : run_blit(&work);
    if (has_run) record(&work, wave_size(descriptor));
    return has_run;
}
