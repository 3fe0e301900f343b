/* The profiler ioctl, after `kfd_ioctl_profiler` in Linux's kfd_chardev.c.
 *
 * The lock is a POSIX lock on a file for each physical device. Like the driver's, it belongs to one
 * process and ends with it.
 */
#include "../virtual_gpu.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OPERATION_PMC = 0, OPERATION_VERSION = 2 };
enum { UNLOCK = 0, LOCK = 1 };
enum { PROFILER_VERSION = 1 };

struct pmc_settings {
    uint32_t gpu_id, lock, perfcount_enable;
};

/* Closing any descriptor of a file drops its lock, so each is opened once and kept. */
static struct lock_file {
    bool is_open, is_ours;
    int fd;
} lock_files[MAX_GPUS];

static struct lock_file *lock_file_of(const struct gpu *gpu) {
    int first_partition = 0;
    while (gpu_at(first_partition)->physical_device != gpu->physical_device) first_partition++;
    struct lock_file *file = &lock_files[first_partition];
    if (!file->is_open) {
        char name[32];
        snprintf(name, sizeof name, "lock.%x", gpu->physical_device);
        file->fd = open_in_directory(name, O_RDWR | O_CREAT);
        file->is_open = true;
    }
    return file;
}

/* 0 if nobody holds it. */
static pid_t lock_holder(const struct gpu *gpu) {
    const struct lock_file *file = lock_file_of(gpu);
    if (file->is_ours) return getpid();
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(file->fd, F_GETLK, &lock)) die("cannot query the profiler lock");
    return lock.l_type == F_UNLCK ? 0 : lock.l_pid;
}

bool is_locked_for_profiling(const struct gpu *gpu) {
    return lock_holder(gpu) != 0;
}

bool is_profiler_lock_held_by(const struct gpu *gpu, pid_t pid) {
    return lock_holder(gpu) == pid;
}

static bool has_capability(int capability) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets)) die("cannot read capabilities");
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static int change_lock(const struct gpu *gpu, uint32_t change) {
    struct lock_file *file = lock_file_of(gpu);
    if (change == LOCK && file->is_ours) return EALREADY;
    if (change != LOCK && !(change == UNLOCK && file->is_ours)) return EINVAL;
    struct flock lock = {.l_type = change == LOCK ? F_WRLCK : F_UNLCK};
    if (fcntl(file->fd, F_SETLK, &lock)) return EBUSY;
    file->is_ours = change == LOCK;
    return 0;
}

/* The lock covers the physical device, but only the named partition's queues are changed. */
static int apply(const struct gpu *gpu, const struct pmc_settings *settings) {
    if (!has_capability(CAP_PERFMON) && !has_capability(CAP_SYS_ADMIN)) return EPERM;
    if (!gpu) return EINVAL;
    int error = change_lock(gpu, settings->lock);
    if (!error) set_perfcount_of_all_queues(gpu, settings->perfcount_enable == 1);
    return error;
}

uint32_t profiler_ioctl_number(void) {
    return option("profiler_ioctl", AMD_PROFILER_IOCTL);
}

int profiler_ioctl(uint32_t *words) {
    uint32_t operation = words[0];
    /* A union follows. In AMD's driver it has 64-bit members, and so padding before it. */
    uint32_t *operand = words + (profiler_ioctl_number() == AMD_PROFILER_IOCTL ? 2 : 1);
    if (operation == OPERATION_VERSION) {
        *operand = PROFILER_VERSION;
        return 0;
    }
    if (operation != OPERATION_PMC) return EINVAL;
    const struct pmc_settings *settings = (const void *)operand;
    const struct gpu *gpu = gpu_with_id(settings->gpu_id);
    int error = apply(gpu, settings);
    log_line("%s gpu%d %s pid=%d", settings->lock ? "lock" : "unlock", gpu ? gpu->index : -1,
             error ? strerrorname_np(error) : "ok", getpid());
    return error;
}
