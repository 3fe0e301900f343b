/* KFD's events, on which the runtime sleeps until a signal changes or a GPU faults. */
#include "../virtual_gpu.h"

#include <time.h>

enum { MAX_EVENTS = KFD_SIGNAL_EVENT_LIMIT, NS_PER_MS = 1000000 };
static const uint32_t NO_TIMEOUT = UINT32_MAX;

struct event {
    bool exists, resets_itself, is_set;
    uint32_t type, waiters;
    /* One more than the times that it was set. A waiter is woken when this changes. */
    uint64_t age;
    struct kfd_hsa_memory_exception_data fault;
};

/* An event's id is its index. As in the driver, 0 is never given out. */
static struct event events[MAX_EVENTS];
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct event *find(uint32_t id) {
    return id < MAX_EVENTS && events[id].exists ? &events[id] : NULL;
}

int create_event(struct kfd_ioctl_create_event_args *args) {
    static uint64_t mailbox_page;
    if (!mailbox_page) allocate_backing(MAX_EVENTS * sizeof(uint64_t), &mailbox_page);
    for (uint32_t id = 1; id < MAX_EVENTS; id++) {
        if (events[id].exists || events[id].waiters) continue;
        events[id] = (struct event){
            .exists = true,
            .resets_itself = args->auto_reset,
            .type = args->event_type,
            .age = 1,
        };
        args->event_id = id;
        args->event_trigger_data = id;
        args->event_slot_index = id;
        args->event_page_offset = mailbox_page;
        return 0;
    }
    return ENOSPC;
}

int destroy_event(uint32_t id) {
    struct event *event = find(id);
    if (!event) return EINVAL;
    event->exists = false;
    pthread_cond_broadcast(&changed);
    return 0;
}

int set_event(uint32_t id) {
    struct event *event = find(id);
    if (!event) return EINVAL;
    event->is_set = !event->resets_itself || !event->waiters;
    event->age++;
    pthread_cond_broadcast(&changed);
    return 0;
}

int reset_event(uint32_t id) {
    struct event *event = find(id);
    if (!event) return EINVAL;
    event->is_set = false;
    return 0;
}

void report_memory_fault(const struct gpu *gpu, uint64_t address) {
    for (uint32_t id = 1; id < MAX_EVENTS; id++) {
        if (!events[id].exists || events[id].type != KFD_IOC_EVENT_MEMORY) continue;
        events[id].fault = (struct kfd_hsa_memory_exception_data){
            .failure.NotPresent = true,
            .va = address,
            .gpu_id = gpu->id,
        };
        set_event(id);
    }
}

/* Since KFD 1.14, a wait for a signal begins with the age that the caller saw last, or with 0. */
static uint64_t last_seen_age(const struct kfd_event_data *data) {
    uint64_t age = 0;
    if (events[data->event_id].type == KFD_IOC_EVENT_SIGNAL) memcpy(&age, data, sizeof age);
    return age;
}

/* Returns the age that means "not yet" to this waiter. No event has the age 0. */
static uint64_t begin_wait(const struct kfd_event_data *data) {
    struct event *event = &events[data->event_id];
    bool was_set = event->is_set;
    event->waiters++;
    if (event->resets_itself) event->is_set = false;
    if (was_set) return 0;
    return last_seen_age(data) ? last_seen_age(data) : event->age;
}

static void end_wait(struct kfd_event_data *data, bool has_fired) {
    struct event *event = &events[data->event_id];
    event->waiters--;
    if (!has_fired) return;
    if (event->type == KFD_IOC_EVENT_MEMORY) data->memory_exception_data = event->fault;
    if (last_seen_age(data)) memcpy(data, &event->age, sizeof event->age);
}

static uint32_t wait_result(const struct kfd_ioctl_wait_events_args *args, const uint64_t *ages) {
    const struct kfd_event_data *list = (const void *)args->events_ptr;
    uint32_t fired = 0;
    for (uint32_t index = 0; index < args->num_events; index++) {
        const struct event *event = find(list[index].event_id);
        if (!event) return KFD_IOC_WAIT_RESULT_FAIL;
        fired += event->age != ages[index];
    }
    bool is_complete = args->wait_for_all ? fired == args->num_events : fired > 0;
    return is_complete ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
}

/* Returns false once the deadline has passed. Other threads have the driver meanwhile. */
static bool sleep_until_change(uint64_t deadline_ns, bool has_deadline) {
    if (!has_deadline) return !pthread_cond_wait(&changed, &driver_lock);
    struct timespec deadline = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};
    return !pthread_cond_clockwait(&changed, &driver_lock, CLOCK_MONOTONIC, &deadline);
}

int wait_for_events(struct kfd_ioctl_wait_events_args *args) {
    struct kfd_event_data *list = (void *)args->events_ptr;
    uint32_t count = args->num_events;
    args->wait_result = KFD_IOC_WAIT_RESULT_FAIL;
    if (!count || count > MAX_EVENTS) return EINVAL;
    for (uint32_t index = 0; index < count; index++) {
        if (!find(list[index].event_id)) return EINVAL;
    }

    uint64_t ages[count];
    for (uint32_t index = 0; index < count; index++) ages[index] = begin_wait(&list[index]);
    uint64_t deadline_ns = now_ns() + (uint64_t)args->timeout * NS_PER_MS;
    while (wait_result(args, ages) == KFD_IOC_WAIT_RESULT_TIMEOUT) {
        if (!sleep_until_change(deadline_ns, args->timeout != NO_TIMEOUT)) break;
    }
    args->wait_result = wait_result(args, ages);
    for (uint32_t index = 0; index < count; index++) {
        end_wait(&list[index], events[list[index].event_id].age != ages[index]);
    }
    return args->wait_result == KFD_IOC_WAIT_RESULT_FAIL ? EIO : 0;
}
