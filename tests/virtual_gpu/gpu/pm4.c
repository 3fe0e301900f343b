/* The PM4 commands that program and read counters. Barriers and cache flushes need no action.
 *
 * One set of registers stands for every XCC, so a command that is meant for one XCC runs too.
 */
#include "../virtual_gpu.h"

enum { COMMAND_TYPE = 3 };
enum { INDIRECT_BUFFER = 0x3f, COPY_DATA = 0x40, SET_SH_REG = 0x76, SET_UCONFIG_REG = 0x79 };
/* What COPY_DATA reads from and writes to. Both kinds of register have the same addresses. */
enum { REGISTER = 0, MEMORY_THROUGH_L2 = 2, COUNTER_REGISTER = 4, IMMEDIATE = 5, MEMORY = 5 };
enum { SH_REGISTERS = 0x2c00, UCONFIG_REGISTERS = 0xc000, COMPUTE_PERFCOUNT_ENABLE = 0x2e0b };

static bool is_register(uint32_t place) {
    return place == REGISTER || place == COUNTER_REGISTER;
}

static bool copy_data(const struct gpu *gpu, const uint32_t *command) {
    uint32_t source = bits(command[1], 0, 4);
    uint32_t target = bits(command[1], 8, 4);
    if (source == IMMEDIATE && is_register(target)) {
        write_register(gpu, command[4], command[2]);
        return true;
    }
    if (is_register(source) && (target == MEMORY || target == MEMORY_THROUGH_L2)) {
        uint32_t *to = gpu_access(gpu, join_words(command[4], command[5]), sizeof *to, "a result");
        if (to) *to = read_register(gpu, command[2]);
        return to;
    }
    violation("gpu%d knows no COPY_DATA from %u to %u", gpu->index, source, target);
    return false;
}

static bool run_indirect_buffer(struct queue *queue, const uint32_t *command) {
    uint64_t address = join_words(command[1] & ~3u, bits(command[2], 0, 16));
    uint32_t count = bits(command[3], 0, 20);
    const uint32_t *words =
        gpu_access(queue->gpu, address, count * sizeof *words, "a command buffer");
    return words && run_pm4(queue, words, count);
}

static bool run_command(struct queue *queue, const uint32_t *command) {
    uint32_t offset = bits(command[1], 0, 16);
    switch (bits(command[0], 8, 8)) {
    case INDIRECT_BUFFER: return run_indirect_buffer(queue, command);
    case COPY_DATA: return copy_data(queue->gpu, command);
    case SET_UCONFIG_REG: write_register(queue->gpu, UCONFIG_REGISTERS + offset, command[2]); break;
    case SET_SH_REG:
        if (SH_REGISTERS + offset == COMPUTE_PERFCOUNT_ENABLE) {
            set_perfcount_of_queue(queue, command[2] & 1);
        }
        break;
    }
    return true;
}

bool run_pm4(struct queue *queue, const uint32_t *words, uint32_t count) {
    for (uint32_t at = 0; at < count;) {
        uint32_t length = bits(words[at], 16, 14) + 2;
        if (bits(words[at], 30, 2) != COMMAND_TYPE || length > count - at) {
            violation("gpu%d finds no PM4 command in %#x, word %u of %u", queue->gpu->index,
                      words[at], at, count);
            return false;
        }
        if (!run_command(queue, words + at)) return false;
        at += length;
    }
    return true;
}
