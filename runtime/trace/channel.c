/* Allocation in the shared memory, and messages to the launcher. Nothing here takes a lock or calls the C library. */
#include "runtime.h"

#include <linux/futex.h>

enum { CACHE_LINE = 64 };

static void *take_freed(unsigned size_class)
{
    uint64_t *list = &runtime.state->free_lists[size_class];
    uint64_t head = __atomic_load_n(list, __ATOMIC_ACQUIRE);
    while ((uint32_t)head) {
        uint32_t *block = shared_at((uint32_t)head);
        uint64_t rest = ((head >> 32) + 1) << 32 | __atomic_load_n(block, __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(list, &head, rest, true, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
            return block;
    }
    return nullptr;
}

/* Blocks of different threads share no cache line unless they are smaller than one. */
static void *take_fresh(size_t size)
{
    uint64_t used = __atomic_load_n(&runtime.state->used, __ATOMIC_RELAXED), start;
    do {
        start = roundup(used, MIN(size, CACHE_LINE));
        if (start + size > runtime.settings->size)
            return nullptr;
    } while (!__atomic_compare_exchange_n(&runtime.state->used, &used, start + size, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return runtime.memory.base + start;
}

static void *allocate(size_t size, bool zeroed)
{
    unsigned size_class = trace_size_class(size);
    if (size_class >= TRACE_SIZE_CLASSES)
        return nullptr;
    uint64_t *words = take_freed(size_class);
    if (!words)
        return take_fresh((size_t)1 << size_class);
    for (size_t i = 0; zeroed && i < howmany(size, sizeof *words); i++)
        words[i] = 0;
    return words;
}

void *shared_allocate(size_t size)
{
    return allocate(size, true);
}

void *shared_allocate_unzeroed(size_t size)
{
    return allocate(size, false);
}

void shared_free(void *block, size_t size)
{
    trace_free_block(runtime.state, block, shared_id(block), size);
}

size_t text_length(const char *text, size_t most)
{
    size_t length = 0;
    while (length < most && text[length])
        length++;
    return length;
}

void channel_publish(struct trace_record *record, enum trace_record_kind kind)
{
    uint32_t *newest = &runtime.state->newest_record;
    record->kind = kind;
    record->next = __atomic_load_n(newest, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(newest, &record->next, shared_id(record), true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
}

/* The kernel marks a robust mutex when its owner dies, however that happens. */
static bool launcher_listens()
{
    int owner = __atomic_load_n(&runtime.settings->launcher_alive.__data.__lock, __ATOMIC_RELAXED);
    return owner && !(owner & FUTEX_OWNER_DIED);
}

static void wake_launcher()
{
    __atomic_add_fetch(&runtime.state->doorbell, 1, __ATOMIC_RELEASE);
    system_call(SYS_futex, (long)&runtime.state->doorbell, FUTEX_WAKE, 1, 0);
}

/* False if the launcher has gone first. Thousands of threads may wait, and must not crowd it out by checking. */
static bool wait_until_within(uint32_t *word, uint32_t least, uint32_t most)
{
    static const struct timespec between_checks = {.tv_sec = 1};
    for (uint32_t seen; (seen = __atomic_load_n(word, __ATOMIC_ACQUIRE)) < least || seen > most;) {
        if (!launcher_listens())
            return false;
        system_call(SYS_futex, (long)word, FUTEX_WAIT, seen, (long)&between_checks);
    }
    return true;
}

void channel_ask(enum trace_topic topic, const void *subject, enum trace_fact fact)
{
    struct trace_question *question = launcher_listens() ? shared_allocate(sizeof *question) : nullptr;
    if (!question)
        return;
    *question = (struct trace_question){.topic = topic, .subject = shared_id(subject), .fact = fact};
    channel_publish(&question->record, RECORD_QUESTION);
    wake_launcher();
    if (wait_until_within(&question->answered, 1, UINT32_MAX))
        shared_free(question, sizeof *question);
}

void channel_send_spans(struct trace_lane *lane, bool are_last)
{
    struct trace_spans *full = lane->spans, *next = nullptr;
    if (!are_last) {
        next = launcher_listens() ? shared_allocate_unzeroed(sizeof *next) : nullptr;
        if (!next) {
            __atomic_add_fetch(&runtime.state->lost_spans, full->count, __ATOMIC_RELAXED);
            full->count = 0;
            return;
        }
        next->thread = full->thread;
        next->count = 0;
    }
    KEEP_ORDER();
    lane->spans = next;
    if (!launcher_listens()) {
        shared_free(full, sizeof *full);
        return;
    }
    uint32_t waiting = __atomic_add_fetch(&runtime.state->waiting_spans, 1, __ATOMIC_RELAXED);
    channel_publish(&full->record, RECORD_SPANS);
    if (waiting == TRACE_MOST_WAITING_SPANS / 2)
        wake_launcher();
    if (waiting > TRACE_MOST_WAITING_SPANS)
        wait_until_within(&runtime.state->waiting_spans, 0, TRACE_MOST_WAITING_SPANS / 2);
}
