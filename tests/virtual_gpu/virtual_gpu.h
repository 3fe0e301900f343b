/* What the parts of the virtual GPU share. Include it first. */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
/* Marks a function that replaces one of libc or libdrm. All others are hidden. */
#define INTERPOSED __attribute__((visibility("default")))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, index + 1)))

enum { MAX_GPUS = 64, PAGE_BYTES = 4096, GPU_CLOCK_HZ = 100000000, NS_PER_SECOND = 1000000000 };

/* A KFD node: a whole GPU, or one partition of it. */
struct gpu {
    /* Its place among the GPU nodes, which is how the log names it. */
    int index;
    uint32_t id;
    /* The PCI domain, bus and device, which partitions share. */
    uint32_t physical_device;
    uint32_t render_minor;
    /* 9 for gfx942, 11 for gfx1100. */
    uint32_t gfx_major;
};

struct queue {
    const struct gpu *gpu;
    /* GPU addresses. */
    uint64_t ring, read_pointer, write_pointer;
    uint32_t ring_bytes;
    uint64_t *doorbell;
    /* In packets. `end` is the write pointer at the last doorbell. */
    uint64_t position, end;
    bool is_halted;
    /* Whether SQ counters see its waves, and which of the driver's settings it took last. */
    bool perfcount_enabled;
    uint32_t perfcount_generation;
};

/* What came of a queue's next packet. */
enum progress { DONE, WAITING, FAILED };

/* The kernels that have a column in `rates`. */
enum known_kernel { COPY, ARITHMETIC, KNOWN_KERNELS };

static inline uint64_t join_words(uint32_t low, uint32_t high) {
    return (uint64_t)high << 32 | low;
}

static inline uint32_t bits(uint32_t word, int lowest, int width) {
    return word >> lowest & ((1u << width) - 1);
}

/* support.c */
uint64_t now_ns(void);
_Noreturn void die(const char *what);
int open_in_directory(const char *name, int flags);
FILE *read_in_directory(const char *name);
/* The value on the line `KEY VALUE` of a file, which may be null. */
int64_t property(FILE *file, const char *key, int64_t fallback);
int64_t option(const char *name, int64_t fallback);
PRINTF_LIKE(2) void append_line(const char *name, const char *format, ...);
#define log_line(...) append_line("log", __VA_ARGS__)
#define violation(...) log_line("violation " __VA_ARGS__)

/* driver/kfd.c. Every ioctl and every packet runs under this lock. Ioctls return 0 or an errno. */
extern pthread_mutex_t driver_lock;
int kfd_ioctl(unsigned long request, void *argument);

/* driver/topology.c */
int gpu_count(void);
const struct gpu *gpu_at(int index);
const struct gpu *gpu_with_id(uint32_t id);

/* driver/memory.c */
int backing_file(void);
/* Returns new memory, and the offset at which an `mmap` of a device file finds it. */
void *allocate_backing(uint64_t bytes, uint64_t *offset);
int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *args);
int free_memory(const struct kfd_ioctl_free_memory_of_gpu_args *args);
int set_mapped(struct kfd_ioctl_map_memory_to_gpu_args *args, bool is_mapped);
int set_svm_attributes(const struct kfd_ioctl_svm_args *args);
/* Where the bytes at a GPU address are, or null unless they lie in one mapped allocation. */
void *translate(const struct gpu *gpu, uint64_t address, uint64_t bytes);
/* The same, but null is a memory fault, which is logged and reported to the runtime. */
void *gpu_access(const struct gpu *gpu, uint64_t address, uint64_t bytes, const char *what);

/* driver/events.c */
int create_event(struct kfd_ioctl_create_event_args *args);
int destroy_event(uint32_t id);
int set_event(uint32_t id);
int reset_event(uint32_t id);
int wait_for_events(struct kfd_ioctl_wait_events_args *args);
void report_memory_fault(const struct gpu *gpu, uint64_t address);

/* driver/queues.c */
int create_queue(struct kfd_ioctl_create_queue_args *args);
int destroy_queue(uint32_t id);

/* driver/profiler.c */
enum { AMD_PROFILER_IOCTL = 0x86, MAINLINE_PROFILER_IOCTL = 0x28 };
uint32_t profiler_ioctl_number(void);
int profiler_ioctl(uint32_t *words);
bool is_locked_for_profiling(const struct gpu *gpu);
bool is_profiler_lock_held_by(const struct gpu *gpu, pid_t pid);

/* gpu/aql.c */
enum progress run_aql_packet(struct queue *queue);

/* gpu/pm4.c */
bool run_pm4(struct queue *queue, const uint32_t *words, uint32_t count);

/* gpu/dispatch.c */
struct hsa_kernel_dispatch_packet_s;
bool run_dispatch(struct queue *queue, const struct hsa_kernel_dispatch_packet_s *packet);

/* gpu/code_object.c. The symbol at an address of a loaded code object, or null. */
const char *symbol_at(const struct gpu *gpu, uint64_t address);

/* gpu/kernels.c. A kernel takes a dispatch and fills in its traffic; false is a failure. */
struct work {
    const struct gpu *gpu;
    const struct hsa_kernel_dispatch_packet_s *packet;
    const char *kernel;
    uint64_t bytes_read, bytes_written;
};
bool run_copy(struct work *work);
bool run_arithmetic(struct work *work);
bool run_blit(struct work *work);

/* gpu/counters.c */
void write_register(const struct gpu *gpu, uint32_t address, uint32_t value);
uint32_t read_register(const struct gpu *gpu, uint32_t address);
void count_kernel(struct queue *queue, enum known_kernel kernel);
void set_perfcount_of_all_queues(const struct gpu *gpu, bool is_enabled);
void set_perfcount_of_queue(struct queue *queue, bool is_enabled);
