/* One metric of a profile, thread by thread and in order of time, for the formats that viewers draw as a timeline.
 * It comes from the timed calls if there are any, else from the samples, else from the costs laid end to end. */
#pragma once
#include "analysis/call_tree.h"
#include "formats/format.h"

enum timeline_source { TIMELINE_CALLS, TIMELINE_SAMPLES, TIMELINE_UNTIMED };

/* A function that is in some stack, or the mark of a truncated one. Text is "" when unknown. */
struct timeline_frame {
    const char *name, *file;
    uint32_t line;
    uint32_t module; /* or NO_ID */
};

/* A thread with anything to show. Viewers merge threads that share their ids, so these are made distinct. */
struct timeline_thread {
    uint32_t id; /* In the profile. */
    int64_t pid, tid;
    const char *name, *process_name;
    size_t first_row, row_count;
    id_vector marks; /* The first thread also has those of no thread, and of threads that are not shown. */
};

struct timeline {
    const struct profile *profile;
    struct call_tree tree;
    enum timeline_source source;
    bool weights_are_times;
    unsigned microsecond_decimals; /* 3 for nanoseconds. Any other unit of time is shown as a microsecond. */
    VECTOR(struct timeline_frame) frames;
    uint32_t *frame_of_node; /* NO_ID for a root that is not shown. */
    VECTOR(struct timeline_thread) threads;
    uint32_t *rows;              /* The spans, samples or costs, by thread. */
    struct id_map call_contexts; /* By thread and node. */
    int64_t *call_costs;         /* For each of those. */
};

struct error *timeline_init(struct timeline *timeline, const struct export_request *request);
void timeline_deinit(struct timeline *timeline); /* Also after an error. */
#define AUTO_TIMELINE CLEANUP(timeline_deinit)
/* For a format that has no meaning without times. */
struct error *timeline_require_times(const struct timeline *timeline, const char *format_name);

/* The node of the caller; NO_ID for an outermost frame. */
static inline uint32_t timeline_caller(const struct timeline *timeline, uint32_t node)
{
    uint32_t parent = timeline->tree.nodes.items[node].parent;
    return parent == NO_ID || timeline->frame_of_node[parent] == NO_ID ? NO_ID : parent;
}

/* A stretch of time with one stack. Steps never overlap, and their weights add up to the thread's cost. */
struct timeline_step {
    uint64_t time, duration;
    int64_t weight;
    uint32_t node;
};

typedef VECTOR(struct timeline_step) timeline_step_vector;

void timeline_list_steps(const struct timeline *timeline, const struct timeline_thread *thread,
                         timeline_step_vector *steps);

/* A frame opens or closes. Events come in order of time and nest exactly. */
struct timeline_event {
    uint64_t time;
    uint32_t node;
    bool opens;
    uint64_t thread_time; /* Counts only what the profile charges to the thread, so differences agree with costs. */
};

typedef void timeline_visitor(void *context, const struct timeline_event *event);

void timeline_visit_events(const struct timeline *timeline, const struct timeline_thread *thread,
                           timeline_visitor *visit, void *context);

/* For the files that implement this header. */

void timeline_sum_call_costs(struct timeline *timeline);
void timeline_visit_calls(const struct timeline *timeline, const struct timeline_thread *thread,
                          timeline_visitor *visit, void *context);

/* Times from a file may be anything, and must stay in order as signed numbers. */
static inline uint64_t time_after(uint64_t time, uint64_t duration)
{
    return MIN(MIN(time, INT64_MAX) + MIN(duration, INT64_MAX), INT64_MAX);
}
