#include "collect/tracing/session.h"

#include <sys/mman.h>
#include <sys/stat.h>

static size_t nodes_size(const struct session *session)
{
    return session->memory.size / NODE_SPACING * sizeof *session->nodes;
}

void session_deinit(struct session *session)
{
    code_deinit(session);
    if (session->nodes)
        munmap(session->nodes, nodes_size(session));
    shared_memory_deinit(&session->memory);
    vector_deinit(&session->processes);
    vector_deinit(&session->threads);
    vector_deinit(&session->live_threads);
    vector_deinit(&session->lanes);
    vector_deinit(&session->spans);
    id_map_deinit(&session->process_rows);
    id_map_deinit(&session->thread_rows);
    vector_deinit(&session->path);
    id_map_deinit(&session->newest_process_of_pid);
}

struct error *session_init(struct session *session, struct recording *recording, const struct trace_options *options)
{
    *session = (struct session){recording, &recording->profile, .memory.fd = -1};
    TRY(code_init_filters(session, options));
    struct trace_settings settings = {
        .timed = !options->counts_only,
        .timeline = options->timeline,
        .start_paused = options->start_paused,
        .has_only = options->only.count,
        .has_filter = session->filters.count,
        .max_depth = (uint32_t)MIN(options->max_depth, UINT32_MAX),
    };
    TRY(shared_memory_init(&session->memory, settings, options->system_clock, options->min_duration_ns,
                           session->recording->start_ns));
    session->memory.state->context_budget = (int64_t)MIN(options->max_contexts, INT64_MAX);
    void *nodes =
        mmap(nullptr, nodes_size(session), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (nodes == MAP_FAILED)
        return error_errno("cannot reserve memory for the calling contexts");
    session->nodes = nodes;
    struct stat status;
    session->pid_namespace = stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;

    struct profile *profile = session->profile;
    session->metric =
        settings.timed ? profile_metric(profile, "time", "ns", true) : profile_metric(profile, "calls", "count", true);
    profile->run.has_calls = true;
    profile->run.has_call_extremes = settings.timed;
    if (settings.timed)
        profile_add_property(profile, "clock", "%s",
                             session->memory.settings.use_counter ? "the CPU's counter" : "CLOCK_MONOTONIC");
    return nullptr;
}
