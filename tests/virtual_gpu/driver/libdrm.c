/* The calls of libdrm_amdgpu that ROCm makes. The real library accepts only a character device. */
#include "../virtual_gpu.h"

#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>
#include <stdlib.h>
#include <unistd.h>

enum { DRM_MAJOR_VERSION = 3, DRM_MINOR_VERSION = 59 };
enum { FAMILY_GFX11 = 145, FAMILY_GFX12 = 152 };

struct amdgpu_device {
    int fd;
    const struct gpu *gpu;
};

static const struct gpu *gpu_of_render_node(int fd) {
    char link[32];
    char path[32] = "";
    uint32_t minor;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0) return NULL;
    if (sscanf(path, "/dev/dri/renderD%u", &minor) != 1) return NULL;
    for (int index = 0; index < gpu_count(); index++) {
        if (gpu_at(index)->render_minor == minor) return gpu_at(index);
    }
    return NULL;
}

static uint32_t family(const struct gpu *gpu) {
    switch (gpu->gfx_major) {
    case 9: return AMDGPU_FAMILY_AI;
    case 10: return AMDGPU_FAMILY_NV;
    case 11: return FAMILY_GFX11;
    case 12: return FAMILY_GFX12;
    default: return AMDGPU_FAMILY_UNKNOWN;
    }
}

INTERPOSED int amdgpu_device_initialize(
    int fd, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device) {
    const struct gpu *gpu = gpu_of_render_node(fd);
    if (!gpu) return -EBADF;
    *device = malloc(sizeof **device);
    if (!*device) return -ENOMEM;
    /* The caller may close its own descriptor. */
    **device = (struct amdgpu_device){.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .gpu = gpu};
    *major = DRM_MAJOR_VERSION;
    *minor = DRM_MINOR_VERSION;
    return 0;
}

INTERPOSED int amdgpu_device_deinitialize(amdgpu_device_handle device) {
    close(device->fd);
    free(device);
    return 0;
}

INTERPOSED int amdgpu_device_get_fd(amdgpu_device_handle device) {
    return device->fd;
}

INTERPOSED const char *amdgpu_get_marketing_name(amdgpu_device_handle device) {
    (void)device;
    return "Virtual GPU";
}

INTERPOSED int amdgpu_query_gpu_info(amdgpu_device_handle device, struct amdgpu_gpu_info *info) {
    *info = (struct amdgpu_gpu_info){
        .family_id = family(device->gpu),
        .gpu_counter_freq = GPU_CLOCK_HZ / 1000,
    };
    return 0;
}

INTERPOSED int amdgpu_query_info(
    amdgpu_device_handle device, unsigned query, unsigned bytes, void *answer) {
    if (query != AMDGPU_INFO_DEV_INFO) return -EINVAL;
    struct drm_amdgpu_info_device info = {
        .family = family(device->gpu),
        .gpu_counter_freq = GPU_CLOCK_HZ / 1000,
    };
    memset(answer, 0, bytes);
    memcpy(answer, &info, bytes < sizeof info ? bytes : sizeof info);
    return 0;
}
