#include "formats/perf/record_queue.h"

enum { CACHE_LINE_SIZE = 64, PREFETCH_SIZE = 4096 };

void record_queue_push(struct record_queue *queue, uint64_t time_ns, struct bytes record, bool copy)
{
    if (copy) {
        record.data = memcpy(memory_resize(nullptr, record.size, 1), record.data, record.size);
        queue->copied_size += record.size;
    }
    vector_push(&queue->records, (struct queued_record){time_ns, record, copy});
}

static size_t end_of_run(const struct queued_record *records, size_t start, size_t count)
{
    size_t end = MIN(start + 1, count);
    while (end < count && records[end - 1].time_ns <= records[end].time_ns)
        end++;
    return end;
}

/* Each buffer's records are in order already, so merging neighbouring runs takes few passes. */
static void sort_records(struct record_queue *queue)
{
    size_t count = queue->records.count;
    while (end_of_run(queue->records.items, 0, count) < count) {
        vector_reserve(&queue->scratch, count);
        const struct queued_record *from = queue->records.items;
        struct queued_record *to = queue->scratch.items;
        for (size_t start = 0, end; start < count; start = end) {
            size_t middle = end_of_run(from, start, count), left = start, right = middle;
            end = end_of_run(from, middle, count);
            for (size_t i = start; i < end; i++) {
                bool take_left = right == end || (left < middle && from[left].time_ns <= from[right].time_ns);
                to[i] = from[take_left ? left++ : right++];
            }
        }
        memcpy(queue->records.items, to, count * sizeof *to);
    }
}

uint64_t record_queue_middle_time(struct record_queue *queue)
{
    sort_records(queue);
    return queue->records.items[queue->records.count / 2].time_ns;
}

static void forget_record(struct record_queue *queue, const struct queued_record *record)
{
    if (record->is_copy) {
        queue->copied_size -= record->bytes.size;
        free((void *)record->bytes.data);
    }
}

/* An unwinder reads a stack copy in small dependent steps, each of which would otherwise wait for memory.
 * Unless this is inlined, gcc sees no effect in it and drops it. */
ALWAYS_INLINE void prefetch(struct bytes record)
{
    for (size_t offset = 0; offset < MIN(record.size, PREFETCH_SIZE); offset += CACHE_LINE_SIZE)
        __builtin_prefetch(record.data + offset, 0, 2);
    __builtin_prefetch(record.data + record.size - 1, 0, 2);
}

void record_queue_release(struct record_queue *queue, uint64_t until_ns,
                          void (*take)(void *context, struct bytes record), void *context)
{
    sort_records(queue);
    struct queued_record *records = queue->records.items;
    size_t taken = 0;
    for (; taken < queue->records.count && records[taken].time_ns <= until_ns; taken++) {
        if (taken + 1 < queue->records.count)
            prefetch(records[taken + 1].bytes);
        take(context, records[taken].bytes);
        forget_record(queue, &records[taken]);
    }
    queue->records.count -= taken;
    if (taken)
        memmove(records, records + taken, queue->records.count * sizeof *records);
}

void record_queue_deinit(struct record_queue *queue)
{
    vector_for_each (record, &queue->records)
        forget_record(queue, record);
    vector_deinit(&queue->records);
    vector_deinit(&queue->scratch);
}
