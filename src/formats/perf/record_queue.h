/* Puts the records of several buffers in time order. Records with one time keep the order in which they came.
 * Zero-initialise it. */
#pragma once
#include "base/cursor.h"
#include "base/vector.h"

struct queued_record {
    uint64_t time_ns;
    struct bytes bytes;
    bool is_copy;
};

struct record_queue {
    VECTOR(struct queued_record) records, scratch;
    size_t copied_size; /* Of the copies that it now holds. */
};

/* Without `copy`, the bytes must stay as they are until they are released. */
void record_queue_push(struct record_queue *queue, uint64_t time_ns, struct bytes record, bool copy);
/* Hands over, in order, each record that is no newer than `until_ns`. `take` must not use the queue. */
void record_queue_release(struct record_queue *queue, uint64_t until_ns,
                          void (*take)(void *context, struct bytes record), void *context);
/* The time up to which half of the records lie. The queue must not be empty. */
uint64_t record_queue_middle_time(struct record_queue *queue);
void record_queue_deinit(struct record_queue *queue);
