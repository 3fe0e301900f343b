/* A profiler in miniature, with which the tests check the virtual GPU's lock and counters where no
 * rocprofiler-sdk can be had. It answers each line of its input with one line:
 *
 *   version          the version of the profiler ioctl, or an error's name
 *   lock GPU_ID      `ok`, or an error's name
 *   unlock GPU_ID    the same
 *   start EVENT      counts that event in the first GPU's first SQ counter
 *   read             the count since the start
 *   read_unmapped    asks for the count to be put where the GPU may not write
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define CHECK(call) check(#call, call)

/* The ioctl of AMD's own driver. */
struct profiler_arguments {
    uint32_t operation, padding;
    uint32_t version_or_gpu_id, lock, perfcount_enable, unused[5];
};
#define PROFILER_IOCTL _IOWR('K', 0x86, struct profiler_arguments)
enum { OPERATION_PMC = 0, OPERATION_VERSION = 2 };

enum { INDIRECT_BUFFER = 0x3f, COPY_DATA = 0x40, SET_UCONFIG_REG = 0x79 };
enum { UCONFIG_REGISTERS = 0xc000, CP_PERFMON_CNTL = 0xd808 };
enum { SQ_SELECT = 0xd9c0, SQ_LOW = 0xd1c0, SQ_HIGH = 0xd1c1 };
enum { RESET = 0, COUNT = 1, COUNT_AND_SAMPLE = 0x401, REGISTER_TO_MEMORY = 0x500 };
enum { QUEUE_PACKETS = 64, VENDOR_PACKET_OF_PM4 = 0x10000 };

static hsa_agent_t cpu, gpu;
static hsa_queue_t *queue;
static hsa_signal_t done;
/* In memory that the GPU can reach. */
static struct {
    uint64_t result;
    uint32_t length, commands[64];
} *buffer;

static void check(const char *call, hsa_status_t status) {
    if (status == HSA_STATUS_SUCCESS || status == HSA_STATUS_INFO_BREAK) return;
    fprintf(stderr, "%s: status %#x\n", call, status);
    exit(EXIT_FAILURE);
}

static hsa_status_t keep_first_agents(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    hsa_agent_t *first = type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu;
    if (!first->handle) *first = agent;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t allocate_in_first_pool(hsa_amd_memory_pool_t pool, void *unused) {
    (void)unused;
    CHECK(hsa_amd_memory_pool_allocate(pool, sizeof *buffer, 0, (void **)&buffer));
    return HSA_STATUS_INFO_BREAK;
}

static void start_runtime(void) {
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(keep_first_agents, NULL));
    CHECK(hsa_amd_agent_iterate_memory_pools(cpu, allocate_in_first_pool, NULL));
    CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, buffer));
    CHECK(hsa_signal_create(0, 0, NULL, &done));
    CHECK(hsa_queue_create(gpu, QUEUE_PACKETS, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
    buffer->length = 0;
}

static uint32_t header(uint32_t opcode, uint32_t words) {
    return 3u << 30 | (words - 2) << 16 | opcode << 8;
}

static void add(const uint32_t *command, size_t bytes) {
    memcpy(buffer->commands + buffer->length, command, bytes);
    buffer->length += bytes / sizeof *command;
}

static void add_write(uint32_t address, uint32_t value) {
    uint32_t command[] = {header(SET_UCONFIG_REG, 3), address - UCONFIG_REGISTERS, value};
    add(command, sizeof command);
}

static void add_read(uint32_t address, uint64_t to) {
    uint32_t command[] = {header(COPY_DATA, 6), REGISTER_TO_MEMORY, address, 0, to, to >> 32};
    add(command, sizeof command);
}

static void submit(void) {
    uint64_t commands = (uintptr_t)buffer->commands;
    uint32_t jump[] = {header(INDIRECT_BUFFER, 4), commands, commands >> 32, buffer->length};
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    hsa_barrier_and_packet_t *packet = queue->base_address;
    packet += index % queue->size;
    uint32_t *words = (uint32_t *)packet;
    memcpy(words + 1, jump, sizeof jump);
    packet->completion_signal = done;
    hsa_signal_store_relaxed(done, 1);
    __atomic_store_n(words, VENDOR_PACKET_OF_PM4, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED)) {}
    buffer->length = 0;
}

static void start(uint32_t event) {
    add_write(CP_PERFMON_CNTL, RESET);
    add_write(SQ_SELECT, event);
    add_write(CP_PERFMON_CNTL, COUNT);
    submit();
    puts("ok");
}

static void read_count(uint64_t *result) {
    add_write(CP_PERFMON_CNTL, COUNT_AND_SAMPLE);
    add_read(SQ_LOW, (uintptr_t)result);
    add_read(SQ_HIGH, (uintptr_t)result + sizeof(uint32_t));
    submit();
    printf("%" PRIu64 "\n", *result);
}

static void print_version(int kfd) {
    struct profiler_arguments arguments = {.operation = OPERATION_VERSION};
    if (ioctl(kfd, PROFILER_IOCTL, &arguments)) {
        puts(strerrorname_np(errno));
    } else {
        printf("%u\n", arguments.version_or_gpu_id);
    }
}

static void set_lock(int kfd, uint32_t gpu_id, bool is_locked) {
    struct profiler_arguments arguments = {
        .operation = OPERATION_PMC,
        .version_or_gpu_id = gpu_id,
        .lock = is_locked,
        .perfcount_enable = is_locked,
    };
    puts(ioctl(kfd, PROFILER_IOCTL, &arguments) ? strerrorname_np(errno) : "ok");
}

int main(void) {
    start_runtime();
    int kfd = open("/dev/kfd", O_RDWR);
    char line[64];
    uint32_t number;
    uint64_t on_the_stack;
    setlinebuf(stdout);
    while (fgets(line, sizeof line, stdin)) {
        if (!strcmp(line, "version\n")) print_version(kfd);
        else if (sscanf(line, "lock %u", &number) == 1) set_lock(kfd, number, true);
        else if (sscanf(line, "unlock %u", &number) == 1) set_lock(kfd, number, false);
        else if (sscanf(line, "start %u", &number) == 1) start(number);
        else if (!strcmp(line, "read\n")) read_count(&buffer->result);
        else if (!strcmp(line, "read_unmapped\n")) read_count(&on_the_stack);
        else return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
