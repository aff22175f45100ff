#include "collect/sampling/rings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

enum { MIN_RING_SIZE = 32 << 10, MAX_TOTAL_SIZE = 256 << 20 };

struct perf_event_attr perf_attr_for(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){.type = type,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = config,
                                    .disabled = true,
                                    .exclude_kernel = true,
                                    .exclude_hv = true,
                                    .use_clockid = true,
                                    .clockid = CLOCK_MONOTONIC};
}

int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static size_t page_size()
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void close_rings(struct rings *rings)
{
    vector_for_each (ring, &rings->list) {
        if (ring->control != MAP_FAILED)
            munmap(ring->control, page_size() + rings->size);
        close(ring->fd);
    }
    rings->list.count = 0;
}

/* Sets `has_room` unless it is the size that is refused. */
static struct error *open_rings(struct rings *rings, bool *has_room)
{
    struct perf_event_attr attr = perf_attr_for(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attr.watermark = true;
    attr.wakeup_watermark = (uint32_t)(rings->size / 4);
    *has_room = true;
    for (int cpu = 0, count = get_nprocs_conf(); cpu < count && *has_room; cpu++) {
        int fd = perf_open(&attr, 0, cpu);
        if (fd < 0 && errno == ENODEV)
            continue; /* The CPU is offline. */
        if (fd < 0)
            return error_errno("cannot open perf events");
        void *control = mmap(nullptr, page_size() + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        vector_push(&rings->list, (struct ring){cpu, fd, control});
        *has_room = control != MAP_FAILED;
    }
    return nullptr;
}

struct error *rings_init(struct rings *rings, size_t wanted_size)
{
    size_t smallest = MAX(MIN_RING_SIZE, page_size());
    *rings = (struct rings){.size = smallest};
    while (rings->size < wanted_size && rings->size * 2 * (size_t)get_nprocs() <= MAX_TOTAL_SIZE)
        rings->size *= 2;
    for (; rings->size >= smallest; rings->size /= 2) {
        bool has_room;
        TRY(open_rings(rings, &has_room));
        if (has_room)
            return nullptr;
        close_rings(rings);
    }
    return error_create("no locked memory is left for perf events; raise `ulimit -l` or kernel.perf_event_mlock_kb");
}

void rings_deinit(struct rings *rings)
{
    close_rings(rings);
    vector_deinit(&rings->list);
    vector_deinit(&rings->joined);
    record_queue_deinit(&rings->queue);
}

static void queue_records(struct rings *rings, struct ring *ring, const struct perf_events *events, uint64_t until_ns)
{
    const uint8_t *data = (const uint8_t *)ring->control + ring->control->data_offset;
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    while (ring->read_position < head) {
        size_t offset = ring->read_position & (rings->size - 1), room = rings->size - offset;
        struct bytes record = {data + offset, ((const struct perf_event_header *)(data + offset))->size};
        bool wraps = record.size > room;
        if (wraps) {
            rings->joined.count = 0;
            buffer_append(&rings->joined, record.data, room);
            buffer_append(&rings->joined, data, record.size - room);
            record = buffer_bytes(&rings->joined);
        }
        uint64_t time_ns = perf_record_time_ns(events, record);
        if (time_ns > until_ns)
            break;
        record_queue_push(&rings->queue, time_ns, record, wraps);
        ring->read_position += record.size;
    }
}

void rings_drain(struct rings *rings, const struct perf_events *events, uint64_t until_ns,
                 void (*take)(void *context, struct bytes record), void *context)
{
    vector_for_each (ring, &rings->list)
        queue_records(rings, ring, events, until_ns);
    record_queue_release(&rings->queue, until_ns, take, context);
    vector_for_each (ring, &rings->list)
        __atomic_store_n(&ring->control->data_tail, ring->read_position, __ATOMIC_RELEASE);
}
