/* What the kernels do to memory: those of assets/kernels/known_answer.cl, and ROCr's own. */
#include "../virtual_gpu.h"

#include <hsa/hsa.h>

enum { KNOWN_ANSWER_WORKGROUP = 256 };

/* ROCr's "blit" kernels work in phases. A copy's arguments hold a pair for the start of each phase
 * and one for the end, and after those the size of the grid. */
struct addresses {
    uint64_t from, to;
};
enum { MISALIGNED_COPY_PHASES = 2, ALIGNED_COPY_PHASES = 4 };

struct fill_arguments {
    uint64_t start, second_phase, end;
    uint32_t word, work_items;
};

static const void *arguments(const struct work *work, uint64_t bytes) {
    return gpu_access(work->gpu, (uintptr_t)work->packet->kernarg_address, bytes, "arguments");
}

/* Returns where the copy is. */
static char *copy(struct work *work, struct addresses start, uint64_t bytes) {
    const char *from = gpu_access(work->gpu, start.from, bytes, "the source of a copy");
    char *to = gpu_access(work->gpu, start.to, bytes, "the target of a copy");
    if (!from || !to) return NULL;
    work->bytes_read = bytes;
    work->bytes_written = bytes;
    return memmove(to, from, bytes);
}

/* The kernels have their workgroup's size compiled in, and check no bounds. */
static bool has_known_answer_shape(const struct work *work) {
    const hsa_kernel_dispatch_packet_t *packet = work->packet;
    bool fits = packet->setup == 1 && packet->workgroup_size_x == KNOWN_ANSWER_WORKGROUP &&
                packet->grid_size_x % KNOWN_ANSWER_WORKGROUP == 0;
    if (!fits) violation("%s is launched in a shape that it was not compiled for", work->kernel);
    return fits;
}

bool run_copy(struct work *work) {
    const struct addresses *start = arguments(work, sizeof *start);
    if (!start || !has_known_answer_shape(work)) return false;
    char *result = copy(work, *start, work->packet->grid_size_x * sizeof(double));
    if (!result) return false;
    uint64_t corrupt_byte = option("corrupt_byte", -1);
    if (corrupt_byte < work->bytes_written) result[corrupt_byte] ^= 1;
    return true;
}

/* Nobody reads its results, so they are not computed. */
bool run_arithmetic(struct work *work) {
    const uint64_t *results = arguments(work, sizeof *results);
    if (!results || !has_known_answer_shape(work)) return false;
    work->bytes_written = work->packet->grid_size_x * sizeof(float);
    return gpu_access(work->gpu, *results, work->bytes_written, "the results of arithmetic");
}

static bool run_blit_fill(struct work *work, const struct fill_arguments *fill) {
    work->kernel = "rocr_fill";
    work->bytes_written = fill->end - fill->start;
    uint32_t *words = gpu_access(work->gpu, fill->start, work->bytes_written, "a fill's target");
    if (!words) return false;
    for (uint64_t index = 0; index < work->bytes_written / sizeof *words; index++) {
        words[index] = fill->word;
    }
    return true;
}

static bool is_blit_copy(const struct work *work, const struct addresses *pairs, int phases) {
    uint32_t work_items = (uint32_t)pairs[phases + 1].from;
    return work_items == work->packet->grid_size_x &&
           pairs[phases].from - pairs[0].from == pairs[phases].to - pairs[0].to;
}

static bool run_blit_copy(struct work *work, const struct addresses *pairs, int phases) {
    work->kernel = "rocr_copy";
    return copy(work, pairs[0], pairs[phases].from - pairs[0].from);
}

/* These have no symbols. Where the size of the grid stands in the arguments tells them apart. */
bool run_blit(struct work *work) {
    const struct addresses *pairs = arguments(work, (ALIGNED_COPY_PHASES + 2) * sizeof *pairs);
    if (!pairs) return false;
    const struct fill_arguments *fill = (const void *)pairs;
    if (fill->work_items == work->packet->grid_size_x) return run_blit_fill(work, fill);
    if (is_blit_copy(work, pairs, MISALIGNED_COPY_PHASES)) {
        return run_blit_copy(work, pairs, MISALIGNED_COPY_PHASES);
    }
    if (is_blit_copy(work, pairs, ALIGNED_COPY_PHASES)) {
        return run_blit_copy(work, pairs, ALIGNED_COPY_PHASES);
    }
    violation("gpu%d finds no kernel of a code object or of ROCr", work->gpu->index);
    return false;
}
