/* This process's GPU address space.
 *
 * The GPU has a mapping of its own for each allocation. So, as on a real machine, the CPU reaches
 * only what the runtime has mapped for it, and a GPU only what has been mapped to that GPU.
 */
#include "../virtual_gpu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The file is sparse, and its offsets are never used twice. */
static const uint64_t BACKING_FILE_BYTES = 1ull << 46;
/* The runtime rounds a doorbell's offset down to the size of the doorbell pages. */
static const uint64_t BACKING_ALIGNMENT = 1 << 16;

struct allocation {
    struct allocation *next;
    /* 0 for a range of shared virtual memory (SVM), which only its address names. */
    uint64_t handle;
    uint64_t address, bytes;
    char *data;
    /* In the backing file. 0 where `data` is the process's own memory. */
    uint64_t offset;
    /* A bit for each GPU. */
    uint64_t mapped_to;
};

/* Newest first, so that an SVM range whose memory is gone hides nothing that came after it. */
static struct allocation *allocations;

int backing_file(void) {
    static int fd = -1;
    if (fd < 0) {
        fd = memfd_create("virtual-gpu", MFD_CLOEXEC);
        if (fd < 0 || ftruncate(fd, BACKING_FILE_BYTES)) die("cannot create GPU memory");
    }
    return fd;
}

void *allocate_backing(uint64_t bytes, uint64_t *offset) {
    static uint64_t end;
    *offset = (end / BACKING_ALIGNMENT + 1) * BACKING_ALIGNMENT;
    end = *offset + bytes;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, backing_file(), *offset);
    if (data == MAP_FAILED) die("cannot map GPU memory");
    return data;
}

static void add(struct allocation allocation) {
    allocation.next = allocations;
    allocations = malloc(sizeof allocation);
    if (!allocations) die("cannot record an allocation");
    *allocations = allocation;
}

static void discard(struct allocation **link) {
    struct allocation *allocation = *link;
    if (allocation->offset) {
        munmap(allocation->data, allocation->bytes);
        fallocate(backing_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, allocation->offset,
                  allocation->bytes);
    }
    *link = allocation->next;
    free(allocation);
}

static struct allocation **find_handle(uint64_t handle) {
    for (struct allocation **link = &allocations; handle && *link; link = &(*link)->next) {
        if ((*link)->handle == handle) return link;
    }
    return NULL;
}

int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *args) {
    static uint32_t serial;
    if (!args->size || !gpu_with_id(args->gpu_id)) return EINVAL;
    args->handle = join_words(++serial, args->gpu_id);
    struct allocation allocation = {
        .handle = args->handle,
        .address = args->va_addr,
        .bytes = args->size,
    };
    if (args->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) {
        allocation.data = (char *)args->mmap_offset;
    } else {
        allocation.data = allocate_backing(args->size, &allocation.offset);
        args->mmap_offset = allocation.offset;
    }
    add(allocation);
    return 0;
}

int free_memory(const struct kfd_ioctl_free_memory_of_gpu_args *args) {
    struct allocation **link = find_handle(args->handle);
    if (!link) return EINVAL;
    discard(link);
    return 0;
}

static void set_access(struct allocation *allocation, const struct gpu *gpu, bool has_access) {
    if (has_access) {
        allocation->mapped_to |= 1ull << gpu->index;
    } else {
        allocation->mapped_to &= ~(1ull << gpu->index);
    }
}

int set_mapped(struct kfd_ioctl_map_memory_to_gpu_args *args, bool is_mapped) {
    const uint32_t *ids = (const uint32_t *)args->device_ids_array_ptr;
    struct allocation **link = find_handle(args->handle);
    if (!link) return ENOMEM;
    for (; args->n_success < args->n_devices; args->n_success++) {
        const struct gpu *gpu = gpu_with_id(ids[args->n_success]);
        if (!gpu) return EINVAL;
        set_access(*link, gpu, is_mapped);
    }
    return 0;
}

/* Makes this range the newest allocation. */
static struct allocation *svm_range(uint64_t address, uint64_t bytes) {
    struct allocation range = {.address = address, .bytes = bytes, .data = (char *)address};
    for (struct allocation **link = &allocations; *link; link = &(*link)->next) {
        if (!(*link)->handle && (*link)->address == address && (*link)->bytes == bytes) {
            range.mapped_to = (*link)->mapped_to;
            discard(link);
            break;
        }
    }
    add(range);
    return allocations;
}

/* Only access matters here: the other attributes say where pages should live. */
int set_svm_attributes(const struct kfd_ioctl_svm_args *args) {
    if (args->op != KFD_IOCTL_SVM_OP_SET_ATTR) return EINVAL;
    for (uint32_t index = 0; index < args->nattr; index++) {
        struct kfd_ioctl_svm_attribute attribute = args->attrs[index];
        bool grants = attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS ||
                      attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE;
        if (!grants && attribute.type != KFD_IOCTL_SVM_ATTR_NO_ACCESS) continue;
        const struct gpu *gpu = gpu_with_id(attribute.value);
        if (!gpu) return EINVAL;
        set_access(svm_range(args->start_addr, args->size), gpu, grants);
    }
    return 0;
}

/* The process may have unmapped its own memory. A system call then fails where we would crash. */
static bool is_readable(const char *byte) {
    return pwrite(backing_file(), byte, 1, 0) == 1;
}

void *translate(const struct gpu *gpu, uint64_t address, uint64_t bytes) {
    for (const struct allocation *found = allocations; found; found = found->next) {
        uint64_t start = address - found->address;
        if (start >= found->bytes || bytes > found->bytes - start) continue;
        if (!(found->mapped_to >> gpu->index & 1)) return NULL;
        char *data = found->data + start;
        if (found->offset || !bytes) return data;
        return is_readable(data) && is_readable(data + bytes - 1) ? data : NULL;
    }
    return NULL;
}

void *gpu_access(const struct gpu *gpu, uint64_t address, uint64_t bytes, const char *what) {
    void *data = translate(gpu, address, bytes);
    if (!data) {
        violation("gpu%d faults on %s: %" PRIu64 " bytes at %#" PRIx64 " are not mapped to it",
                  gpu->index, what, bytes, address);
        report_memory_fault(gpu, address);
    }
    return data;
}
