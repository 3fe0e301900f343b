/* KFD's ioctls: the simple ones, and the way to the others. */
#include "../virtual_gpu.h"

#include <fcntl.h>
#include <sys/socket.h>

/* As in Linux, only the number selects an ioctl: its struct may have grown since our header. */
#define NUMBER(name) _IOC_NR(AMDKFD_IOC_##name)

/* It is newer than the header of Linux 6.1. */
enum { RUNTIME_ENABLE_IOCTL = 0x25 };
/* Versions of the interface: the one of ROCm 6.4's driver, and mainline's first with a profiler. */
enum { MINOR_VERSION = 17, MINOR_VERSION_WITH_PROFILER = 23 };

static const uint64_t LDS_BASE = 1ull << 48;
static const uint64_t SCRATCH_BASE = 2ull << 48;
static const uint64_t GPUVM_BASE = 0x10000;
static const uint64_t GPUVM_LIMIT = (1ull << 47) - 1;
static const uint64_t AVAILABLE_BYTES = 8ull << 30;

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static int get_version(struct kfd_ioctl_get_version_args *args) {
    bool is_mainline = profiler_ioctl_number() == MAINLINE_PROFILER_IOCTL;
    args->major_version = KFD_IOCTL_MAJOR_VERSION;
    args->minor_version = is_mainline ? MINOR_VERSION_WITH_PROFILER : MINOR_VERSION;
    return 0;
}

/* A call with no room asks for the number of GPUs. */
static int get_apertures(struct kfd_ioctl_get_process_apertures_new_args *args) {
    struct kfd_process_device_apertures *apertures = (void *)args->kfd_process_device_apertures_ptr;
    uint32_t room = args->num_of_nodes;
    if (!room || room > (uint32_t)gpu_count()) args->num_of_nodes = gpu_count();
    for (uint32_t index = 0; room && index < args->num_of_nodes; index++) {
        apertures[index] = (struct kfd_process_device_apertures){
            .lds_base = LDS_BASE,
            .lds_limit = LDS_BASE + UINT32_MAX,
            .scratch_base = SCRATCH_BASE,
            .scratch_limit = SCRATCH_BASE + UINT32_MAX,
            .gpuvm_base = GPUVM_BASE,
            .gpuvm_limit = GPUVM_LIMIT,
            .gpu_id = gpu_at(index)->id,
        };
    }
    return 0;
}

static int get_clock_counters(struct kfd_ioctl_get_clock_counters_args *args) {
    uint64_t now = now_ns();
    args->gpu_clock_counter = now / (NS_PER_SECOND / GPU_CLOCK_HZ);
    args->cpu_clock_counter = now;
    args->system_clock_counter = now;
    args->system_clock_freq = NS_PER_SECOND;
    return 0;
}

static int get_available_memory(struct kfd_ioctl_get_available_memory_args *args) {
    args->available = AVAILABLE_BYTES;
    return 0;
}

/* A negative mode is a query. These GPUs cannot retry a faulting access. */
static int set_xnack_mode(struct kfd_ioctl_set_xnack_mode_args *args) {
    if (args->xnack_enabled > 0) return EPERM;
    args->xnack_enabled = 0;
    return 0;
}

/* A stream that takes its mask, and never has an event. */
static int open_event_stream(struct kfd_ioctl_smi_events_args *args) {
    int ends[2];
    if (!gpu_with_id(args->gpuid)) return EINVAL;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends)) return errno;
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    args->anon_fd = ends[0];
    return 0;
}

int kfd_ioctl(unsigned long request, void *args) {
    /* It is all that some of the structs hold. */
    const uint32_t *id = args;
    switch (_IOC_NR(request)) {
    case NUMBER(GET_VERSION): return get_version(args);
    case NUMBER(GET_PROCESS_APERTURES_NEW): return get_apertures(args);
    case NUMBER(GET_CLOCK_COUNTERS): return get_clock_counters(args);
    case NUMBER(AVAILABLE_MEMORY): return get_available_memory(args);
    case NUMBER(SET_XNACK_MODE): return set_xnack_mode(args);
    case NUMBER(SMI_EVENTS): return open_event_stream(args);

    case NUMBER(ALLOC_MEMORY_OF_GPU): return allocate_memory(args);
    case NUMBER(FREE_MEMORY_OF_GPU): return free_memory(args);
    case NUMBER(MAP_MEMORY_TO_GPU): return set_mapped(args, true);
    case NUMBER(UNMAP_MEMORY_FROM_GPU): return set_mapped(args, false);
    case NUMBER(SVM): return set_svm_attributes(args);

    case NUMBER(CREATE_EVENT): return create_event(args);
    case NUMBER(DESTROY_EVENT): return destroy_event(*id);
    case NUMBER(SET_EVENT): return set_event(*id);
    case NUMBER(RESET_EVENT): return reset_event(*id);
    case NUMBER(WAIT_EVENTS): return wait_for_events(args);

    case NUMBER(CREATE_QUEUE): return create_queue(args);
    case NUMBER(DESTROY_QUEUE): return destroy_queue(*id);

    /* These set up what the virtual GPU lacks: caches, scratch, traps, priorities, a debugger. */
    case NUMBER(ACQUIRE_VM):
    case NUMBER(SET_MEMORY_POLICY):
    case NUMBER(SET_SCRATCH_BACKING_VA):
    case NUMBER(SET_TRAP_HANDLER):
    case NUMBER(GET_TILE_CONFIG):
    case NUMBER(UPDATE_QUEUE):
    case NUMBER(SET_CU_MASK):
    case NUMBER(ALLOC_QUEUE_GWS):
    case RUNTIME_ENABLE_IOCTL: return 0;
    }
    if (_IOC_NR(request) == profiler_ioctl_number()) return profiler_ioctl(args);
    log_line("unknown_ioctl %#lx", _IOC_NR(request));
    return EINVAL;
}
