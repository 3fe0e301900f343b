/* The GPUs, read from the same KFD topology in /sys that the runtime reads. */
#include "../virtual_gpu.h"

enum { PCI_FUNCTION_BITS = 3, PCI_LOCATION_BITS = 16, GFX_MAJOR_UNIT = 10000 };

static struct gpu gpus[MAX_GPUS];
static int count;

static FILE *open_node_file(int node, const char *name) {
    char path[96];
    snprintf(path, sizeof path, "/sys/class/kfd/kfd/topology/nodes/%d/%s", node, name);
    return fopen(path, "re");
}

/* A CPU's node has the id 0. */
static uint32_t read_gpu_id(int node) {
    uint32_t id = 0;
    FILE *file = open_node_file(node, "gpu_id");
    if (!file) return 0;
    if (fscanf(file, "%u", &id) != 1) id = 0;
    fclose(file);
    return id;
}

static void read_topology(void) {
    FILE *properties;
    for (int node = 0; (properties = open_node_file(node, "properties")); node++) {
        uint32_t id = read_gpu_id(node);
        if (id && count < MAX_GPUS) {
            uint32_t address = property(properties, "domain", 0) << PCI_LOCATION_BITS |
                               property(properties, "location_id", 0);
            gpus[count] = (struct gpu){
                .index = count,
                .id = id,
                .physical_device = address >> PCI_FUNCTION_BITS,
                .render_minor = property(properties, "drm_render_minor", 0),
                .gfx_major = property(properties, "gfx_target_version", 0) / GFX_MAJOR_UNIT,
            };
            count++;
        }
        fclose(properties);
    }
}

int gpu_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_topology);
    return count;
}

const struct gpu *gpu_at(int index) {
    return &gpus[index];
}

const struct gpu *gpu_with_id(uint32_t id) {
    for (int index = 0; index < gpu_count(); index++) {
        if (gpus[index].id == id) return &gpus[index];
    }
    return NULL;
}
