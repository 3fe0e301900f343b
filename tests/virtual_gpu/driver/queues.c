/* This process's queues, and the thread that watches their doorbells in the GPU's place. */
#include "../virtual_gpu.h"

#include <signal.h>
#include <unistd.h>

enum { MAX_QUEUES = 1024, DEFAULT_POLL_US = 100 };
/* No write pointer has this value, so any other means that the doorbell was rung. */
static const uint64_t SILENT_DOORBELL = UINT64_MAX;

/* A queue's id is its index, here and among its GPU's doorbells. A free one has no GPU. */
static struct queue queues[MAX_QUEUES];

static struct doorbell_pages {
    uint64_t *doorbells;
    uint64_t offset;
} doorbell_pages[MAX_GPUS];

/* Packets that were written but not announced stay unseen. */
static bool answer_doorbell(struct queue *queue) {
    uint64_t rung = __atomic_exchange_n(queue->doorbell, SILENT_DOORBELL, __ATOMIC_ACQUIRE);
    if (rung == SILENT_DOORBELL) return true;
    uint64_t *end = gpu_access(queue->gpu, queue->write_pointer, sizeof *end, "a write pointer");
    if (end) queue->end = __atomic_load_n(end, __ATOMIC_ACQUIRE);
    return end;
}

static enum progress run_next_packet(struct queue *queue) {
    if (!answer_doorbell(queue)) return FAILED;
    if (queue->position >= queue->end) return WAITING;
    enum progress progress = run_aql_packet(queue);
    if (progress != DONE) return progress;
    uint64_t *read = gpu_access(queue->gpu, queue->read_pointer, sizeof *read, "a read pointer");
    if (!read) return FAILED;
    __atomic_store_n(read, queue->position, __ATOMIC_RELEASE);
    return DONE;
}

static void *run_queues(void *unused) {
    useconds_t poll_us = option("poll_us", DEFAULT_POLL_US);
    for (;;) {
        bool is_idle = true;
        pthread_mutex_lock(&driver_lock);
        for (struct queue *queue = queues; queue < queues + MAX_QUEUES; queue++) {
            if (!queue->gpu || queue->is_halted) continue;
            enum progress progress = run_next_packet(queue);
            if (progress == DONE) is_idle = false;
            if (progress == FAILED) queue->is_halted = true;
        }
        pthread_mutex_unlock(&driver_lock);
        if (is_idle) usleep(poll_us);
    }
    return unused;
}

/* A GPU takes none of the process's signals. */
static void start_gpu_thread(void) {
    sigset_t all;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    errno = pthread_create(&thread, &attributes, run_queues, NULL);
    if (errno) die("cannot start the GPU's thread");
    pthread_attr_destroy(&attributes);
}

int create_queue(struct kfd_ioctl_create_queue_args *args) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct gpu *gpu = gpu_with_id(args->gpu_id);
    if (!gpu || !translate(gpu, args->ring_base_address, args->ring_size)) return EINVAL;
    /* There are no DMA engines. ROCr then copies with kernels, as it does small amounts anyway. */
    if (args->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) return ENOTSUP;
    uint32_t id = 0;
    while (id < MAX_QUEUES && queues[id].gpu) id++;
    if (id == MAX_QUEUES) return ENOMEM;

    struct doorbell_pages *pages = &doorbell_pages[gpu->index];
    if (!pages->doorbells) {
        pages->doorbells = allocate_backing(MAX_QUEUES * sizeof(uint64_t), &pages->offset);
    }
    pages->doorbells[id] = SILENT_DOORBELL;
    struct queue *queue = &queues[id];
    *queue = (struct queue){
        .gpu = gpu,
        .ring = args->ring_base_address,
        .ring_bytes = args->ring_size,
        .read_pointer = args->read_pointer_address,
        .write_pointer = args->write_pointer_address,
        .doorbell = &pages->doorbells[id],
    };
    set_perfcount_of_queue(queue, is_locked_for_profiling(gpu));
    args->queue_id = id;
    args->doorbell_offset = pages->offset + id * sizeof(uint64_t);
    log_line("create_queue gpu%d pid=%d", gpu->index, getpid());
    pthread_once(&once, start_gpu_thread);
    return 0;
}

int destroy_queue(uint32_t id) {
    if (id >= MAX_QUEUES || !queues[id].gpu) return EINVAL;
    log_line("destroy_queue gpu%d pid=%d", queues[id].gpu->index, getpid());
    queues[id].gpu = NULL;
    return 0;
}
