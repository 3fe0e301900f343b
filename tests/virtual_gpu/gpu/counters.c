/* The performance counters of one KFD node, in a file that every process maps.
 *
 * Every instance of a block counts the same, so one set of registers stands for them all.
 */
#include "../virtual_gpu.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CP_PERFMON_CNTL = 0xd808, STATE_WIDTH = 4, SAMPLE_ENABLE_BIT = 10 };
enum { STATE_RESET = 0, STATE_COUNTING = 1 };
enum { MAX_SLOTS = 8, GFX_ANY = 99 };
/* `rates` names a block by its lowest counter register. */
enum { CPC = 0xd004, CPF = 0xd008, GRBM = 0xd040, SPI = 0xd180, SQ = 0xd1c0, TA = 0xd2c0,
       TD = 0xd300, TCP = 0xd340, L2 = 0xd380, TCA = 0xd390 };
/* What a column of `rates` is counted for. The kernels follow, as in `enum known_kernel`. */
enum { EACH_SECOND, EACH_KERNEL, COLUMNS = EACH_KERNEL + KNOWN_KERNELS };

/* A slot counts the event in its select register. The first row that fits the GPU applies. */
static const struct block {
    uint32_t name, last_gfx_major, event_width;
    /* From a counter's low word to its high one. 0 for a counter of 32 bits, which saturates. */
    int high_word;
    /* The registers of each slot. */
    uint16_t low[MAX_SLOTS], select[MAX_SLOTS];
} BLOCKS[] = {
    {CPC, GFX_ANY, 10, 1, {0xd006, 0xd004}, {0xd809, 0xd803}},
    {CPF, GFX_ANY, 10, 1, {0xd00a, 0xd008}, {0xd807, 0xd805}},
    {GRBM, GFX_ANY, 6, 1, {0xd040, 0xd043}, {0xd840, 0xd841}},
    {SPI, 11, 10, -1, {0xd181, 0xd183, 0xd185, 0xd187, 0xd189, 0xd18b},
                      {0xd980, 0xd981, 0xd982, 0xd983, 0xd988, 0xd989}},
    {SPI, GFX_ANY, 10, -1, {0xd181, 0xd183, 0xd185, 0xd187, 0xd189, 0xd18b},
                           {0xd980, 0xd981, 0xd982, 0xd983, 0xd984, 0xd985}},
    {SQ, 10, 9, 1, {0xd1c0, 0xd1c2, 0xd1c4, 0xd1c6, 0xd1c8, 0xd1ca, 0xd1cc, 0xd1ce},
                   {0xd9c0, 0xd9c1, 0xd9c2, 0xd9c3, 0xd9c4, 0xd9c5, 0xd9c6, 0xd9c7}},
    {SQ, GFX_ANY, 9, 0, {0xd1c0, 0xd1c2, 0xd1c4, 0xd1c6, 0xd1c8, 0xd1ca, 0xd1cc, 0xd1ce},
                        {0xd9c0, 0xd9c2, 0xd9c4, 0xd9c6, 0xd9c8, 0xd9ca, 0xd9cc, 0xd9ce}},
    {TA, GFX_ANY, 8, 1, {0xd2c0, 0xd2c2}, {0xdac0, 0xdac2}},
    {TD, GFX_ANY, 8, 1, {0xd300, 0xd302}, {0xdb00, 0xdb02}},
    {TCP, GFX_ANY, 10, 1, {0xd340, 0xd342, 0xd344, 0xd346}, {0xdb40, 0xdb42, 0xdb44, 0xdb45}},
    {L2, 11, 10, 1, {0xd380, 0xd382, 0xd384, 0xd386}, {0xdb80, 0xdb82, 0xdb84, 0xdb85}},
    {L2, GFX_ANY, 10, 1, {0xd380, 0xd382, 0xd384, 0xd386}, {0xdb80, 0xdb82, 0xdb84, 0xdb86}},
    {TCA, 9, 10, 1, {0xd390, 0xd392, 0xd394, 0xd396}, {0xdb90, 0xdb92, 0xdb94, 0xdb95}},
};

struct slot {
    uint32_t event;
    double count;
    /* The count at the last sample, which is what its registers show. */
    uint64_t sampled;
};

struct registers {
    uint32_t state;
    uint64_t counted_until_ns;
    struct slot slots[COUNT(BLOCKS)][MAX_SLOTS];
    /* The process that had the driver enable SQ counting on every queue, or 0. */
    pid_t perfcount_owner;
    /* Counts such orders, which queues in other processes notice only when they next run. */
    uint32_t perfcount_generation;
};

static struct register_file {
    int fd;
    struct registers *registers;
} files[MAX_GPUS];

static bool applies(size_t row, const struct gpu *gpu) {
    bool has_better_row = row > 0 && BLOCKS[row - 1].name == BLOCKS[row].name &&
                          gpu->gfx_major <= BLOCKS[row - 1].last_gfx_major;
    return gpu->gfx_major <= BLOCKS[row].last_gfx_major && !has_better_row;
}

/* Adds `times` one column of `rates` to each slot that counts one of its events. */
static void count(struct registers *registers, int column, double times, bool is_seen_by_sq) {
    FILE *rates = registers->state == STATE_COUNTING ? read_in_directory("rates") : NULL;
    if (!rates) return;
    uint32_t block, event;
    double columns[COLUMNS];
    while (fscanf(rates, "%x %u %lf %lf %lf", &block, &event, &columns[0], &columns[1],
                  &columns[2]) == 2 + COLUMNS) {
        if (block == SQ && !is_seen_by_sq) continue;
        for (size_t row = 0; row < COUNT(BLOCKS); row++) {
            if (BLOCKS[row].name != block) continue;
            for (int index = 0; index < MAX_SLOTS; index++) {
                struct slot *slot = &registers->slots[row][index];
                if (slot->event == event) slot->count += times * columns[column];
            }
        }
    }
    fclose(rates);
}

/* The steady load stands for another process, whose queue is older than any profiler. */
static void count_steady_load(struct registers *registers) {
    uint64_t now = now_ns();
    double seconds = (double)(now - registers->counted_until_ns) / NS_PER_SECOND;
    count(registers, EACH_SECOND, seconds, registers->perfcount_owner != 0);
    registers->counted_until_ns = now;
}

static void open_register_file(const struct gpu *gpu, struct register_file *file) {
    char name[32];
    snprintf(name, sizeof name, "registers.%u", gpu->id);
    file->fd = open_in_directory(name, O_RDWR | O_CREAT);
    if (ftruncate(file->fd, sizeof(struct registers))) die(name);
    file->registers =
        mmap(NULL, sizeof(struct registers), PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (file->registers == MAP_FAILED) die(name);
}

static struct registers *registers_of(const struct gpu *gpu) {
    if (!files[gpu->index].registers) open_register_file(gpu, &files[gpu->index]);
    return files[gpu->index].registers;
}

/* Keeps other processes out until `unlock_registers`. */
static struct registers *lock_registers(const struct gpu *gpu) {
    struct registers *registers = registers_of(gpu);
    flock(files[gpu->index].fd, LOCK_EX);
    /* The driver disables SQ counting when the profiler ends, however it ends. */
    if (registers->perfcount_owner && !is_profiler_lock_held_by(gpu, registers->perfcount_owner)) {
        registers->perfcount_owner = 0;
        registers->perfcount_generation++;
    }
    return registers;
}

static void unlock_registers(const struct gpu *gpu) {
    flock(files[gpu->index].fd, LOCK_UN);
}

static void write_control(const struct gpu *gpu, uint32_t value) {
    struct registers *registers = lock_registers(gpu);
    count_steady_load(registers);
    registers->state = bits(value, 0, STATE_WIDTH);
    for (size_t row = 0; row < COUNT(BLOCKS); row++) {
        for (int index = 0; index < MAX_SLOTS; index++) {
            struct slot *slot = &registers->slots[row][index];
            if (registers->state == STATE_RESET) *slot = (struct slot){.event = slot->event};
            if (bits(value, SAMPLE_ENABLE_BIT, 1)) slot->sampled = slot->count;
        }
    }
    unlock_registers(gpu);
}

/* Registers that are not listed here, such as the one that picks an instance, do nothing. */
void write_register(const struct gpu *gpu, uint32_t address, uint32_t value) {
    if (address == CP_PERFMON_CNTL) write_control(gpu, value);
    for (size_t row = 0; row < COUNT(BLOCKS); row++) {
        const struct block *block = &BLOCKS[row];
        for (int index = 0; index < MAX_SLOTS && block->low[index]; index++) {
            if (address != block->select[index] || !applies(row, gpu)) continue;
            struct registers *registers = lock_registers(gpu);
            count_steady_load(registers);
            registers->slots[row][index].event = bits(value, 0, block->event_width);
            unlock_registers(gpu);
        }
    }
}

uint32_t read_register(const struct gpu *gpu, uint32_t address) {
    for (size_t row = 0; row < COUNT(BLOCKS); row++) {
        const struct block *block = &BLOCKS[row];
        if (!applies(row, gpu)) continue;
        for (int index = 0; index < MAX_SLOTS && block->low[index]; index++) {
            uint64_t value = registers_of(gpu)->slots[row][index].sampled;
            if (!block->high_word && value > UINT32_MAX) value = UINT32_MAX;
            if (address == block->low[index]) return value;
            if (address == (uint32_t)(block->low[index] + block->high_word)) return value >> 32;
        }
    }
    return 0;
}

void count_kernel(struct queue *queue, enum known_kernel kernel) {
    struct registers *registers = lock_registers(queue->gpu);
    if (queue->perfcount_generation != registers->perfcount_generation) {
        queue->perfcount_generation = registers->perfcount_generation;
        queue->perfcount_enabled = registers->perfcount_owner != 0;
    }
    count(registers, EACH_KERNEL + kernel, 1, queue->perfcount_enabled);
    unlock_registers(queue->gpu);
}

void set_perfcount_of_all_queues(const struct gpu *gpu, bool is_enabled) {
    struct registers *registers = lock_registers(gpu);
    count_steady_load(registers);
    registers->perfcount_owner = is_enabled ? getpid() : 0;
    registers->perfcount_generation++;
    unlock_registers(gpu);
}

void set_perfcount_of_queue(struct queue *queue, bool is_enabled) {
    queue->perfcount_generation = lock_registers(queue->gpu)->perfcount_generation;
    queue->perfcount_enabled = is_enabled;
    unlock_registers(queue->gpu);
}
