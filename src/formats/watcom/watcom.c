/* Open Watcom sample files: puts the samples in order, and gives each its place and, if there is one, its stack. */
#include "formats/watcom/programs.h"

/* One block of samples. */
struct batch {
    const struct smp_block *block;
    uint16_t thread;
    struct cursor addresses;
    struct cursor stack_changes; /* Empty unless the call graph has one for each sample. */
};

/* An entry of the sampler's stack is a return address while something lies above it. */
struct stack_entry {
    uint32_t location;      /* As the innermost. */
    uint32_t stack_beneath; /* Of the entries below it. */
    uint32_t stack_as_caller;
};

struct call_stack {
    VECTOR(struct stack_entry) entries;
    bool lost; /* Each change builds on the last, so after a gap no later stack can be trusted. */
};

struct reader {
    struct profile *profile;
    struct smp_file file;
    struct programs programs;
    VECTOR(struct batch) batches;
    VECTOR(const struct smp_block *) overlay_events;
    size_t next_overlay_event;
    uint64_t overlays_known_until; /* A tick. Damage may have taken later events. */
    struct id_map threads;
    VECTOR(struct call_stack) stacks; /* For each thread. */
    uint64_t period;
};

static void reader_deinit(struct reader *reader)
{
    smp_file_deinit(&reader->file);
    programs_deinit(&reader->programs);
    vector_deinit(&reader->batches);
    vector_deinit(&reader->overlay_events);
    id_map_deinit(&reader->threads);
    vector_for_each (stack, &reader->stacks)
        vector_deinit(&stack->entries);
    vector_deinit(&reader->stacks);
}

static void attach_call_graph(struct reader *reader, struct batch *batch, struct cursor body)
{
    bool matches = cursor_u16(&body) == batch->thread;
    uint16_t count = cursor_u16(&body);
    struct cursor records = body;
    for (uint16_t i = 0; i < count && !body.failed; i++)
        smp_read_stack_change(&body);
    if (matches && !body.failed && !cursor_remaining(&body) &&
        count * SMP_ADDRESS_SIZE == (int)cursor_remaining(&batch->addresses))
        batch->stack_changes = records;
    else
        profile_add_note(reader->profile, true,
                         "Some of the call graph is malformed, so those samples have no callers.");
}

static int compare_blocks(const struct smp_block *a, const struct smp_block *b)
{
    return a->tick != b->tick ? COMPARE(a->tick, b->tick) : COMPARE(a->file_offset, b->file_offset);
}

static int compare_batches(const void *a, const void *b)
{
    return compare_blocks(((const struct batch *)a)->block, ((const struct batch *)b)->block);
}

static int compare_events(const void *a, const void *b)
{
    return compare_blocks(*(const struct smp_block *const *)a, *(const struct smp_block *const *)b);
}

/* Samples are buffered, so they come after the events that happened among them. */
static void gather_blocks(struct reader *reader)
{
    struct profile *profile = reader->profile;
    CLEANUP(id_map_deinit) struct id_map batch_of_start = {};
    uint32_t latest = NO_ID;
    reader->overlays_known_until = reader->file.first_damage ? 0 : UINT64_MAX;
    vector_for_each (block, &reader->file.blocks) {
        struct cursor body = block->body;
        if (block->kind == SMP_SAMPLES) {
            /* Samplers before 2017 wrote a full buffer again with each further sample. The last copy has them all. */
            uint16_t thread = cursor_u16(&body);
            latest = id_map_intern(&batch_of_start, id_pair(thread, block->tick), (uint32_t)reader->batches.count);
            if (latest == reader->batches.count)
                vector_push(&reader->batches, (struct batch){});
            reader->batches.items[latest] = (struct batch){block, thread, body};
        } else if (block->kind == SMP_CALL_GRAPH && latest != NO_ID) {
            attach_call_graph(reader, &reader->batches.items[latest], body);
        } else if (block->kind == SMP_MARK) {
            cursor_take(&body, SMP_ADDRESS_SIZE + 2); /* Its thread is always written as 1. */
            vector_push(&profile->marks, (struct mark){block->tick * reader->period, NO_ID,
                                                       profile_intern_bytes(profile, smp_read_text(&body))});
        } else if (block->kind == SMP_OVERLAY_LOAD || block->kind == SMP_REMAP) {
            vector_push(&reader->overlay_events, block);
            if (block->file_offset < reader->file.first_damage)
                reader->overlays_known_until = block->tick;
        }
    }
    vector_sort(&reader->batches, compare_batches);
    vector_sort(&reader->overlay_events, compare_events);
}

static void advance_overlays(struct reader *reader, uint64_t tick)
{
    for (size_t *next = &reader->next_overlay_event;
         *next < reader->overlay_events.count && reader->overlay_events.items[*next]->tick <= tick; ++*next)
        programs_follow_overlays(&reader->programs, reader->overlay_events.items[*next]);
    if (tick >= reader->overlays_known_until)
        reader->programs.resident = (struct bytes){};
}

static void change_stack(struct reader *reader, struct call_stack *stack, struct smp_stack_change change)
{
    stack->entries.count -= MIN(change.pop_count, stack->entries.count);
    for (size_t i = change.push_count; i-- > 0;) {
        cursor_seek(&change.pushed, i * SMP_ADDRESS_SIZE);
        struct smp_address address = smp_read_address(&change.pushed);
        uint32_t beneath = stack->entries.count ? vector_last(&stack->entries)->stack_as_caller : STACK_WHOLE;
        struct stack_entry entry = {programs_locate(&reader->programs, address, LOCATION_EXECUTING), beneath};
        entry.stack_as_caller =
            profile_stack(reader->profile, beneath, programs_locate(&reader->programs, address, LOCATION_RETURN));
        vector_push(&stack->entries, entry);
    }
}

/* The top entry is somewhere in the innermost function with hooks. The sample is in that, or in one that it called. */
static uint32_t callers_of(struct reader *reader, const struct call_stack *stack, uint32_t location)
{
    if (stack->entries.count == 0)
        return STACK_NOT_RECORDED;
    const struct stack_entry *top = vector_last(&stack->entries);
    return programs_in_one_function(&reader->programs, top->location, location)
               ? top->stack_beneath
               : profile_stack(reader->profile, top->stack_beneath, top->location);
}

static void add_samples(struct reader *reader, struct batch batch)
{
    struct profile *profile = reader->profile;
    uint32_t thread = id_map_intern(&reader->threads, batch.thread, (uint32_t)profile->threads.count);
    if (thread == profile->threads.count) {
        profile_add_thread(profile, 0, batch.thread, profile_text(profile, profile->processes.items[0].name));
        vector_push(&reader->stacks, (struct call_stack){});
    }
    struct call_stack *stack = &reader->stacks.items[thread];
    stack->lost |= batch.stack_changes.input.size == 0 && cursor_remaining(&batch.addresses);
    for (uint64_t tick = batch.block->tick; cursor_remaining(&batch.addresses); tick++) {
        advance_overlays(reader, tick);
        uint32_t location = programs_locate(&reader->programs, smp_read_address(&batch.addresses), LOCATION_EXECUTING);
        uint32_t callers = STACK_NOT_RECORDED;
        struct smp_stack_change change = smp_read_stack_change(&batch.stack_changes);
        if (change.has_stack && !stack->lost) {
            change_stack(reader, stack, change);
            callers = callers_of(reader, stack, location);
        }
        profile_add_sample(profile, &(struct sample){tick * reader->period, (int64_t)reader->period, thread,
                                                     profile_stack(profile, callers, location)});
    }
}

static void describe_run(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const struct smp_file *file = &reader->file;
    profile_add_property(profile, "version", "2.%u", file->minor_version);
    profile_add_figure(profile, OWNER_PROFILE, 0, "period", "ns", (int64_t)file->period_us * 1000, true);
    if (file->finished)
        profile_add_figure(profile, OWNER_PROFILE, 0, "ticks", "count", file->ticks, false);
    if (file->first_damage)
        profile_add_note(
            profile, true,
            "The file is damaged from byte %zu (0x%zx), and %zu bytes were skipped. The intact samples are shown%s.",
            file->first_damage, file->first_damage, file->damaged_size,
            reader->overlay_events.count ? ", but those in overlays cannot be placed" : "");
    if (!file->finished)
        profile_add_note(profile, true,
                         "The file is unfinished: the sampler was killed, or the file was cut short. Samples that had "
                         "not been written are lost.");
    if (profile->threads.count > 1)
        profile_add_note(profile, false,
                         "The sampler counts one clock for all threads, so times within the run are rough.");
    const struct binary *program =
        reader->programs.all.count ? profile->modules.items[reader->programs.all.items[0].module].binary : nullptr;
    if (program && !binary_is_pe(program) && binary_layout(program)->position_independent)
        profile_add_note(profile, false,
                         "The sampler does not record where a position-independent program was loaded; link it with "
                         "-no-pie and sample it again.");
}

static struct error *read_watcom(struct profile *profile, const struct input *input)
{
    CLEANUP(reader_deinit) struct reader reader = {profile};
    TRY(smp_file_init(&reader.file, input->bytes));
    reader.period = reader.file.period_us ? (uint64_t)reader.file.period_us * 1000 : 1;
    if (reader.file.period_us) {
        profile_metric(profile, "wall-time", "ns", false);
    } else {
        profile_metric(profile, "samples", "count", false);
        profile->run.time_unit = profile_intern(profile, "ticks");
    }
    programs_init(&reader.programs, profile, &reader.file, input);
    profile_add_process(profile, 0, recorded_base_name(profile_text(profile, profile->run.command)));
    gather_blocks(&reader);
    vector_for_each (batch, &reader.batches)
        add_samples(&reader, *batch);
    if (profile->threads.count == 1)
        profile->run.duration = MAX(profile->run.duration, reader.file.ticks * reader.period);
    describe_run(&reader);
    return nullptr;
}

static struct error *dump_watcom(const struct input *input, FILE *out)
{
    CLEANUP(smp_file_deinit) struct smp_file file = {};
    TRY(smp_file_init(&file, input->bytes));
    smp_file_dump(&file, out);
    return nullptr;
}

static bool recognize(const struct input *input)
{
    return smp_file_recognize(input->bytes);
}

const struct format watcom_format = {"watcom-smp", recognize, read_watcom, dump_watcom};
