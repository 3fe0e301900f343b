/* Adds Xid errors, MIG and unified memory to the stand-in of nvml.c, which it is linked against.
 * It is compiled with NVIDIA's own nvml.h, whose comments its behaviour follows.
 *
 * Files in STAND_IN_DIR, each read again at every call:
 *   xids       lines `GPU NUMBER`. An event set gets those that are added after it registered
 *   mig        if it exists, MIG is on for GPU 0. Line N is `ID SLICES SERIAL` for MIG device N, whose
 *              values are those of GPU 4 + N in `values`. The serial is the end of its UUID
 *   numa_node  the node that a GPU's memory is, as on GH200
 *   no_events  if it exists, registering for events gives NO_PERMISSION
 */
#include "stand_in.h"
#include <dlfcn.h>
#include <nvml.h>

enum { FIRST_MIG_DEVICE = 4, MAX_SLICES = 7 };

#define BASE(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define TRY(call) do { nvmlReturn_t failure = (call); if (failure) return failure; } while (0)

struct nvmlEventSet_st { nvmlDevice_t device; long offset; };
typedef struct { unsigned id, slices, serial; } instance_t;

/* The base's handles are consecutive bytes. */
static char *first_handle(void) {
    static nvmlDevice_t first;
    if (!first) nvmlDeviceGetHandleByIndex_v2(0, &first);
    return (char *)first;
}
static int index_of(nvmlDevice_t device) { return (char *)device - first_handle(); }
static int is_mig_device(nvmlDevice_t device) { return index_of(device) >= FIRST_MIG_DEVICE; }

static int exists(const char *name) {
    FILE *file = open_in_dir(name, "r");
    if (file) fclose(file);
    return file != NULL;
}
static int is_split(nvmlDevice_t device) { return index_of(device) == 0 && exists("mig"); }

static int read_instance(int line, instance_t *it) {
    FILE *file = open_in_dir("mig", "r");
    int found = file && line >= 0;
    for (; found && line >= 0; line--)
        found = fscanf(file, "%u %u %u", &it->id, &it->slices, &it->serial) == 3;
    if (file) fclose(file);
    return found;
}
static nvmlReturn_t instance_of(nvmlDevice_t device, instance_t *it) {
    int found = read_instance(index_of(device) - FIRST_MIG_DEVICE, it);
    return found ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    *set = calloc(1, sizeof **set);
    return *set ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    free(set);
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
    if (exists("no_events")) return NVML_ERROR_NO_PERMISSION;
    if (types != nvmlEventTypeXidCriticalError || is_mig_device(device)) return NVML_ERROR_NOT_SUPPORTED;
    FILE *file = open_in_dir("xids", "a");
    *set = (struct nvmlEventSet_st){device, ftell(file)};
    fclose(file);
    note("events_registered %d", index_of(device));
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeout) {
    int gpu = -1, is_found = 0;
    unsigned long long number = 0;
    if (timeout) violation("a wait for events would hold up the frame");
    FILE *file = open_in_dir("xids", "r");
    fseek(file, set->offset, SEEK_SET);
    while (!is_found && fscanf(file, "%d %llu", &gpu, &number) == 2) {
        is_found = gpu == index_of(set->device);
        set->offset = ftell(file);
    }
    fclose(file);
    if (!is_found) return NVML_ERROR_TIMEOUT;
    *data = (nvmlEventData_t){set->device, nvmlEventTypeXidCriticalError, number, ~0u, ~0u};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    *current = *pending = is_split(device) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    *count = MAX_SLICES;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *out) {
    instance_t it;
    if (!is_split(device) || !read_instance(index, &it)) return NVML_ERROR_NOT_FOUND;
    *out = (nvmlDevice_t)(first_handle() + FIRST_MIG_DEVICE + index);
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    instance_t it;
    TRY(instance_of(device, &it));
    *id = it.id;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *out) {
    instance_t it;
    TRY(instance_of(device, &it));
    *out = (nvmlDeviceAttributes_t){.multiprocessorCount = 16 * it.slices,
                                    .gpuInstanceSliceCount = it.slices,
                                    .computeInstanceSliceCount = it.slices};
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *out, unsigned size) {
    instance_t it;
    if (!is_mig_device(device)) return BASE(nvmlDeviceGetName)(device, out, size);
    TRY(instance_of(device, &it));
    snprintf(out, size, "NVIDIA H100 80GB HBM3 MIG %ug.%u0gb", it.slices, it.slices);
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *out, unsigned size) {
    instance_t it;
    if (!is_mig_device(device)) return BASE(nvmlDeviceGetUUID)(device, out, size);
    TRY(instance_of(device, &it));
    snprintf(out, size, "MIG-%08u-0000-5000-8000-000000000000", it.serial);
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned id, nvmlGpmSample_t sample) {
    instance_t it;
    for (int line = 0; is_split(device) && read_instance(line, &it); line++)
        if (it.id == id)
            return nvmlGpmSampleGet((nvmlDevice_t)(first_handle() + FIRST_MIG_DEVICE + line), sample);
    return NVML_ERROR_INVALID_ARGUMENT;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    if (is_split(device) || is_mig_device(device)) return NVML_ERROR_NOT_SUPPORTED;
    return BASE(nvmlDeviceGetUtilizationRates)(device, rates);
}
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *out,
                                             unsigned *count, unsigned long long since) {
    if (is_split(device) || is_mig_device(device)) return NVML_ERROR_NOT_SUPPORTED;
    return BASE(nvmlDeviceGetProcessUtilization)(device, out, count, since);
}
/* Only a privileged user gets the sum over the instances. */
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (is_split(device)) return NVML_ERROR_NO_PERMISSION;
    return BASE(nvmlDeviceGetMemoryInfo_v2)(device, memory);
}

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t device, unsigned *node) {
    FILE *file = open_in_dir("numa_node", "r");
    int is_read = file && fscanf(file, "%u", node) == 1;
    if (file) fclose(file);
    return is_read ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}
