/* The packets of a compute queue, in HSA's Architected Queuing Language. */
#include "../virtual_gpu.h"

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>

enum { VENDOR_FORMAT_PM4 = 1 };

/* AMD's packet that jumps to a buffer of PM4 commands. */
struct vendor_packet {
    uint16_t header, format;
    uint32_t jump[4];
};

/* Every type has its header first and its completion signal last. */
union packet {
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    struct vendor_packet vendor;
};

static amd_signal_t *find_signal(const struct gpu *gpu, hsa_signal_t signal) {
    return gpu_access(gpu, signal.handle, sizeof(amd_signal_t), "a signal");
}

static enum progress run_barrier(
    const struct gpu *gpu, const hsa_barrier_and_packet_t *packet, bool needs_all) {
    int satisfied = 0;
    int pending = 0;
    for (size_t index = 0; index < COUNT(packet->dep_signal); index++) {
        if (!packet->dep_signal[index].handle) continue;
        const amd_signal_t *signal = find_signal(gpu, packet->dep_signal[index]);
        if (!signal) return FAILED;
        if (signal->value) {
            pending++;
        } else {
            satisfied++;
        }
    }
    return !pending || (satisfied && !needs_all) ? DONE : WAITING;
}

static enum progress execute(struct queue *queue, uint32_t type, const union packet *packet) {
    switch (type) {
    case HSA_PACKET_TYPE_INVALID: return WAITING;
    case HSA_PACKET_TYPE_BARRIER_AND: return run_barrier(queue->gpu, &packet->barrier, true);
    case HSA_PACKET_TYPE_BARRIER_OR: return run_barrier(queue->gpu, &packet->barrier, false);
    case HSA_PACKET_TYPE_KERNEL_DISPATCH:
        return run_dispatch(queue, &packet->dispatch) ? DONE : FAILED;
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
        if (packet->vendor.format != VENDOR_FORMAT_PM4) break;
        return run_pm4(queue, packet->vendor.jump, COUNT(packet->vendor.jump)) ? DONE : FAILED;
    }
    violation("gpu%d knows no AQL packet that begins %#x %#x", queue->gpu->index,
              packet->vendor.header, packet->vendor.format);
    return FAILED;
}

static bool complete(const struct gpu *gpu, hsa_signal_t handle) {
    if (!handle.handle) return true;
    amd_signal_t *signal = find_signal(gpu, handle);
    if (!signal) return false;
    /* Read first: a waiter may destroy the signal as soon as its value falls. */
    bool interrupts = signal->event_mailbox_ptr;
    uint32_t event = signal->event_id;
    __atomic_fetch_sub(&signal->value, 1, __ATOMIC_RELEASE);
    if (interrupts) set_event(event);
    return true;
}

enum progress run_aql_packet(struct queue *queue) {
    uint64_t offset = queue->position * sizeof(union packet) % queue->ring_bytes;
    union packet *slot = gpu_access(queue->gpu, queue->ring + offset, sizeof *slot, "a packet");
    if (!slot) return FAILED;
    uint16_t header = __atomic_load_n(&slot->dispatch.header, __ATOMIC_ACQUIRE);
    union packet packet = *slot;
    uint32_t type = bits(header, HSA_PACKET_HEADER_TYPE, HSA_PACKET_HEADER_WIDTH_TYPE);
    enum progress progress = execute(queue, type, &packet);
    if (progress != DONE) return progress;
    slot->dispatch.header = HSA_PACKET_TYPE_INVALID;
    queue->position++;
    return complete(queue->gpu, packet.dispatch.completion_signal) ? DONE : FAILED;
}
