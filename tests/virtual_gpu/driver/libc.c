/* Sends `ioctl` and `mmap` on the device files to the virtual driver, and the rest to Linux. */
#include "../virtual_gpu.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_path_prefix(int fd, const char *prefix) {
    char link[32];
    char path[32] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, prefix, strlen(prefix));
}

INTERPOSED int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !has_path_prefix(fd, "/dev/kfd")) {
        return syscall(SYS_ioctl, fd, request, argument);
    }
    pthread_mutex_lock(&driver_lock);
    int error = kfd_ioctl(request, argument);
    pthread_mutex_unlock(&driver_lock);
    if (!error) return 0;
    errno = error;
    return -1;
}

/* Every offset that the driver hands out is one in its backing file. */
INTERPOSED void *mmap(
    void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
    bool is_file = !(flags & MAP_ANONYMOUS);
    if (is_file && (has_path_prefix(fd, "/dev/kfd") || has_path_prefix(fd, "/dev/dri/"))) {
        fd = backing_file();
    }
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset);
}

INTERPOSED void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));
