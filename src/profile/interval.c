#include "profile/interval.h"

/* Each map goes from an id in `from` to the id in `to`, and is filled as rows are first needed. */
struct copier {
    struct profile *to;
    const struct profile *from;
    uint64_t start_time, end_time;
    struct id_map processes, threads, modules, locations;
    VECTOR(struct frame) frames;
};

static uint32_t copy_string(const struct copier *copier, uint32_t string)
{
    return profile_intern_bytes(copier->to, profile_bytes(copier->from, string));
}

/* An event that came late counts at the start. */
static uint64_t copy_time(const struct copier *copier, uint64_t time)
{
    return MIN(MAX(time, copier->start_time), copier->end_time) - copier->start_time;
}

static uint32_t copy_thread(struct copier *copier, uint32_t from_id)
{
    struct profile *to = copier->to;
    uint32_t id = id_map_intern(&copier->threads, from_id, (uint32_t)to->threads.count);
    if (id < to->threads.count)
        return id;
    const struct thread *thread = &copier->from->threads.items[from_id];
    const struct process *process = &copier->from->processes.items[thread->process];
    uint32_t process_id = id_map_intern(&copier->processes, thread->process, (uint32_t)to->processes.count);
    if (process_id == to->processes.count)
        profile_add_process(to, process->pid, profile_text(copier->from, process->name));
    vector_push(&to->threads, (struct thread){process_id, thread->tid, copy_string(copier, thread->name),
                                              copy_time(copier, thread->start_time),
                                              copy_time(copier, thread->end_time ? thread->end_time : UINT64_MAX)});
    return id;
}

static uint32_t copy_module(struct copier *copier, uint32_t from_id)
{
    uint32_t id = id_map_intern(&copier->modules, from_id, (uint32_t)copier->to->modules.count);
    if (id < copier->to->modules.count)
        return id;
    struct module module = copier->from->modules.items[from_id];
    uint32_t *const strings[] = {&module.name, &module.path, &module.build_id, &module.detail};
    for (size_t i = 0; i < ARRAY_COUNT(strings); i++)
        *strings[i] = copy_string(copier, *strings[i]);
    vector_push(&copier->to->modules, module);
    return id;
}

static uint32_t copy_location(struct copier *copier, uint32_t from_id)
{
    uint32_t id = id_map_intern(&copier->locations, from_id, (uint32_t)copier->to->locations.count);
    if (id < copier->to->locations.count)
        return id;
    struct location location = copier->from->locations.items[from_id];
    copier->frames.count = 0;
    for (uint32_t i = 0; i < location.frame_count; i++) {
        struct frame frame = profile_frames_of(copier->from, &location)[i];
        struct function function = copier->from->functions.items[frame.function];
        function.name = copy_string(copier, function.name);
        function.file = copy_string(copier, function.file);
        function.module = copy_module(copier, function.module);
        frame.function = profile_function(copier->to, function);
        frame.file = copy_string(copier, frame.file);
        vector_push(&copier->frames, frame);
    }
    location.module = copy_module(copier, location.module);
    location.code = copy_string(copier, location.code);
    profile_set_frames(copier->to, profile_add_location(copier->to, location), copier->frames.items,
                       copier->frames.count);
    return id;
}

static void copy_facts(struct copier *copier)
{
    const struct profile *from = copier->from;
    struct profile *to = copier->to;
    to->run = from->run;
    to->run.source = copy_string(copier, from->run.source);
    to->run.command = copy_string(copier, from->run.command);
    to->run.time_unit = copy_string(copier, from->run.time_unit);
    to->run.start_unix_ns += copier->start_time;
    to->run.duration = copier->end_time - copier->start_time;
    vector_for_each (metric, &from->metrics)
        profile_metric(to, profile_text(from, metric->name), profile_text(from, metric->unit), metric->exact);
    vector_for_each (property, &from->properties)
        vector_push(&to->properties,
                    (struct property){copy_string(copier, property->name), copy_string(copier, property->value)});
    vector_for_each (note, &from->notes)
        vector_push(&to->notes, (struct note){copy_string(copier, note->text), note->is_loss});
    vector_for_each (figure, &from->figures)
        if (figure->owner_kind == OWNER_PROFILE)
            profile_add_figure(to, OWNER_PROFILE, 0, profile_text(from, figure->name), profile_text(from, figure->unit),
                               figure->value, figure->is_maximum);
}

void profile_copy_interval(struct profile *interval, const struct profile *live, uint64_t start_time, uint64_t end_time)
{
    struct copier copier = {interval, live, start_time, end_time};
    interval->keep_events = true;
    copy_facts(&copier);
    /* Stacks start afresh with each interval, so nearly all are needed, and they can keep their ids. */
    for (size_t id = STACK_ROOT_COUNT; id < live->stacks.count; id++)
        profile_add_stack(interval, live->stacks.items[id].parent,
                          copy_location(&copier, live->stacks.items[id].location));
    vector_for_each (sample, &live->samples)
        profile_add_sample(interval,
                           &(struct sample){copy_time(&copier, sample->time), sample->weight,
                                            copy_thread(&copier, sample->thread), sample->stack, sample->metric});
    vector_for_each (mark, &live->marks) {
        struct mark copy = {copy_time(&copier, mark->time),
                            mark->thread == NO_ID ? NO_ID : copy_thread(&copier, mark->thread),
                            copy_string(&copier, mark->text)};
        vector_push(&interval->marks, copy);
    }
    id_map_deinit(&copier.processes);
    id_map_deinit(&copier.threads);
    id_map_deinit(&copier.modules);
    id_map_deinit(&copier.locations);
    vector_deinit(&copier.frames);
}

void profile_drop_interval(struct profile *live, uint32_t *held, size_t held_count)
{
    live->samples.count = live->costs.count = live->marks.count = live->figures.count = 0;
    live->run.lost_samples = live->run.throttled_samples = 0;
    size_t old_count = live->stacks.count;
    AUTO_FREE struct stack *old = profile_take_stacks(live);
    AUTO_FREE uint32_t *moved = memory_no_ids(old_count);
    for (size_t i = 0; i < held_count; i++)
        for (uint32_t id = held[i]; id != NO_ID && moved[id] == NO_ID; id = old[id].parent)
            moved[id] = id;
    for (size_t id = STACK_ROOT_COUNT; id < old_count; id++)
        if (moved[id] != NO_ID)
            moved[id] = profile_stack(live, moved[old[id].parent], old[id].location);
    for (size_t i = 0; i < held_count; i++)
        held[i] = held[i] == NO_ID ? NO_ID : moved[held[i]];
}
