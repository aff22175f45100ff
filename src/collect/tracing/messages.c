/* Reads what the traced processes publish while they run. */
#include "collect/tracing/session.h"

#define SONDE_DISABLE
#include "sonde.h"

enum { SPANS_IN_A_BLOCK = 16000 }; /* Enough to compress well, and few enough to stay in the cache. */

static void add_mark(struct session *session, uint32_t id)
{
    struct trace_mark facts;
    shared_memory_read(&session->memory, id, &facts);
    const struct traced_thread *thread = lives_thread(session, facts.thread);
    AUTO_FREE char *text = shared_memory_text(&session->memory, id, offsetof(struct trace_mark, text), SONDE_MAX_TEXT);
    struct mark mark = {session_time_ns(session, facts.time), thread ? thread->profile_thread : NO_ID,
                        profile_intern(session->profile, text)};
    vector_push(&session->profile->marks, mark);
}

void messages_write_spans(struct session *session)
{
    sonde_writer_add_spans(session->recording->writer, session->spans.items, session->spans.count);
    session->spans.count = 0;
}

/* A timeline has tens of millions of spans, so this loop decides how fast it is written. */
void messages_add_spans(struct session *session, struct traced_thread *thread, const struct trace_span *spans,
                        size_t count)
{
    const struct tick_scale scale = *shared_memory_scale(&session->memory);
    const uint32_t profile_thread = thread->profile_thread;
    vector_reserve(&session->spans, count);
    struct span *out = session->spans.items + session->spans.count;
    for (const struct trace_span *span = spans; span < spans + count; span++) {
        uint32_t node = span->node, stack = contexts_known_stack(session, node);
        if (UNLIKELY(!stack) && (stack = contexts_stack(session, node)) == NO_ID)
            continue;
        uint64_t start = tick_time_ns(&scale, span->start), end = tick_time_ns(&scale, span->end);
        *out++ = (struct span){end, end - MIN(start, end), profile_thread, stack};
    }
    thread->last_span_end = spans[count - 1].end;
    session->has_unflushed_spans = true;
    session->spans.count = (size_t)(out - session->spans.items);
    if (session->spans.count >= SPANS_IN_A_BLOCK)
        messages_write_spans(session);
}

void messages_add_chunk(struct session *session, uint32_t id)
{
    const struct trace_spans *chunk = shared_memory_at(&session->memory, id, sizeof *chunk);
    struct traced_thread *thread = chunk ? lives_thread(session, chunk->thread) : nullptr;
    uint32_t count = thread ? __atomic_load_n(&chunk->count, __ATOMIC_ACQUIRE) : 0;
    if (count)
        messages_add_spans(session, thread, chunk->spans, MIN(count, TRACE_SPANS_CAPACITY));
}

static void take_spans(struct session *session, uint32_t id)
{
    struct trace_state *state = session->memory.state;
    struct trace_spans *chunk = shared_memory_at(&session->memory, id, sizeof *chunk);
    messages_add_chunk(session, id);
    if (chunk)
        trace_free_block(state, chunk, id, sizeof *chunk);
    if (__atomic_sub_fetch(&state->waiting_spans, 1, __ATOMIC_RELEASE) == TRACE_MOST_WAITING_SPANS / 2)
        shared_memory_wake(&state->waiting_spans);
}

static void answer(struct session *session, uint32_t id)
{
    struct trace_question *question = shared_memory_at(&session->memory, id, sizeof *question);
    if (!question)
        return;
    struct trace_question asked = *question;
    struct traced_thread *thread;
    if (asked.topic == ASK_OPEN_MODULE)
        code_module(session, asked.subject);
    else if (asked.topic == ASK_ABOUT_PLACE)
        code_describe_place(session, asked.subject, asked.fact);
    else if (asked.topic == ASK_WATCH_PROCESS)
        lives_watch_process(session, asked.subject);
    else if (asked.topic == ASK_WATCH_THREAD && (thread = lives_thread(session, asked.subject)))
        lives_watch_thread(session, thread);
    __atomic_store_n(&question->answered, 1, __ATOMIC_RELEASE);
    shared_memory_wake(&question->answered);
}

static void add_lane(struct session *session, uint32_t id)
{
    vector_push(&session->lanes, id);
}

static void (*const readers[])(struct session *session, uint32_t id) = {
    [RECORD_PROCESS] = lives_add_process, [RECORD_THREAD] = lives_add_thread, [RECORD_LANE] = add_lane,
    [RECORD_MAPPING] = code_add_segments, [RECORD_MARK] = add_mark,           [RECORD_SPANS] = take_spans,
    [RECORD_QUESTION] = answer,
};

void messages_read(struct session *session)
{
    struct message {
        uint32_t id, kind;
    };
    AUTO_VECTOR VECTOR(struct message) newest_first = {};
    for (uint32_t id = __atomic_exchange_n(&session->memory.state->newest_record, 0, __ATOMIC_ACQUIRE); id;) {
        struct trace_record *record = shared_memory_at(&session->memory, id, sizeof *record);
        /* With its kind cleared, a record ends any chain that comes back to it. */
        uint32_t kind = record ? __atomic_exchange_n(&record->kind, 0, __ATOMIC_RELAXED) : 0;
        if (kind == 0 || kind >= ARRAY_COUNT(readers)) {
            session->is_damaged = true;
            break;
        }
        vector_push(&newest_first, (struct message){id, kind});
        id = record->next;
    }
    for (size_t i = newest_first.count; i--;)
        readers[newest_first.items[i].kind](session, newest_first.items[i].id);
}
