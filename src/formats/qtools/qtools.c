/* Android emulator traces: merges the streams in time order, and replays each block on its task's stack. */
#include "base/progress.h"
#include "formats/format.h"
#include "formats/qtools/ledger.h"
#include "formats/qtools/listing.h"
#include "render/text.h"

#include <inttypes.h>

enum { PROGRESS_STEP = 1 << 18 };

struct reader {
    struct profile *profile;
    struct listing *listing; /* Only for a dump. */
    struct qtrace trace;
    struct replay *replay;
    struct guest_code code;
    struct tasks tasks;
    struct ledger ledger;
    uint64_t now, event_count;
    /* The next of each, while its stream has not ended. */
    struct qtrace_task_record task_record;
    struct qtrace_method_record method_record;
    struct qtrace_exception exception;
};

static void reader_deinit(struct reader *reader)
{
    replay_destroy(reader->replay);
    ledger_deinit(&reader->ledger);
    tasks_deinit(&reader->tasks);
    guest_code_deinit(&reader->code);
    qtrace_deinit(&reader->trace);
}

static void hear_push(void *context, const struct replay_frame *frame, size_t depth, bool)
{
    struct task *task = context;
    struct reader *reader = task->all->owner;
    while (task->entry_times.count <= depth)
        vector_push(&task->entry_times, 0);
    task->entry_times.items[depth] = reader->now;
    if (reader->listing)
        listing_frame(reader->listing, task, reader->now, "push", depth, replay_frame_location(reader->replay, frame));
}

/* A span is on its task's own clock, while a window is on the global one. */
static void hear_pop(void *context, const struct replay_frame *frame, size_t depth)
{
    struct task *task = context;
    struct reader *reader = task->all->owner;
    struct profile *profile = reader->profile;
    if (reader->listing) {
        listing_frame(reader->listing, task, reader->now, "pop", depth, replay_frame_location(reader->replay, frame));
        return;
    }
    uint64_t clock = replay_clock(task->stack);
    struct span span = {clock, clock - frame->entry_clock, task->thread, replay_function_stack(task->stack)};
    if (!profile->window.active) {
        profile_add_span(profile, &span);
        return;
    }
    profile->spans_seen++;
    if (reader->now > profile->window.start && depth < task->entry_times.count &&
        task->entry_times.items[depth] < profile->window.end)
        vector_push(&profile->spans, span);
}

static bool has_ended(const struct reader *reader, enum qtrace_file file)
{
    return reader->trace.streams[file].ended;
}

static void apply_method_record(struct reader *reader, const struct qtrace_method_record *record)
{
    /* A JNI call is there already, as native frames. */
    struct task *task = tasks_find(&reader->tasks, record->pid);
    uint32_t location =
        record->kind <= METHOD_UNWIND ? guest_code_method(&reader->code, task_space(task), record->address) : NO_ID;
    if (reader->listing)
        listing_method(reader->listing, record, location);
    if (location != NO_ID && task->last)
        (record->kind == METHOD_ENTER ? replay_begin_method : replay_end_method)(task->stack, location);
}

static void apply_records(struct reader *reader, uint64_t time)
{
    for (; !has_ended(reader, QTRACE_TASKS) && reader->task_record.time <= time;
         qtrace_next_task_record(&reader->trace, &reader->task_record)) {
        if (reader->listing)
            listing_task_record(reader->listing, &reader->task_record);
        tasks_apply(&reader->tasks, &reader->task_record);
    }
    for (; !has_ended(reader, QTRACE_METHODS) && reader->method_record.time <= time;
         qtrace_next_method_record(&reader->trace, &reader->method_record))
        apply_method_record(reader, &reader->method_record);
}

static void charge_event(struct reader *reader, const struct qtrace_code *block, uint64_t end)
{
    struct task *task = reader->tasks.current;
    uint32_t word_count = task->last->word_count;
    uint64_t times[QTRACE_MOST_WORDS + 1];
    times[0] = reader->now;
    /* With no times for instructions, the first has the whole event. */
    for (uint32_t word = 1; word <= word_count; word++) {
        bool is_timed = word < word_count && qtrace_next_instruction(&reader->trace, times[word - 1]);
        times[word] = is_timed ? MIN(reader->trace.instruction_time, end) : end;
    }
    for (uint32_t word = 0; reader->listing && word < word_count; word++)
        listing_instruction(reader->listing, task, times[word], block->address + word * (block->is_thumb ? 2 : 4),
                            qtrace_code_word(block, word), task->last->locations[word]);
    if (!reader->listing)
        ledger_add(&reader->ledger, task, times);
    replay_advance(task->stack, end - reader->now);
    reader->now = end;
}

/* Of several records for one event, the first counts. */
static bool take_exception(struct reader *reader, struct qtrace_exception *out)
{
    bool found = false;
    for (; !has_ended(reader, QTRACE_EXCEPTIONS) && reader->exception.ordinal <= reader->event_count;
         qtrace_next_exception(&reader->trace, &reader->exception)) {
        if (!found && reader->exception.ordinal == reader->event_count) {
            *out = reader->exception;
            found = true;
        }
        if (reader->listing)
            listing_exception(reader->listing, &reader->exception);
    }
    return found;
}

/* False when the rest of the trace cannot be trusted. */
static bool replay_event(struct reader *reader, const struct qtrace_event *event, uint64_t end)
{
    struct qtrace_stream *streams = reader->trace.streams;
    if (event->block >= reader->trace.code.count || end <= event->time) {
        streams[end <= event->time ? QTRACE_BLOCKS : QTRACE_STATIC].cut = true;
        return false;
    }
    const struct qtrace_code *block = &reader->trace.code.items[event->block];
    reader->now = event->time;
    reader->event_count++;
    apply_records(reader, event->time);
    struct task *task = reader->tasks.current;
    struct qtrace_exception exception = {};
    bool has_exception = take_exception(reader, &exception);
    uint32_t word_count =
        has_exception ? (uint32_t)MIN(MAX(exception.word_count, 1), block->word_count) : block->word_count;
    const struct translation *translation = guest_code_translate(&reader->code, task_space(task), block, word_count);
    /* Lost records of tasks and exceptions do no harm until the kernel next runs. */
    bool lacks_exception = streams[QTRACE_EXCEPTIONS].cut && !task->is_interrupted &&
                           translation->block->code.module == reader->code.vector_module;
    if (lacks_exception || (streams[QTRACE_TASKS].cut && translation->in_kernel))
        return false;
    if (word_count == 0)
        return true;

    task_arrive(task, translation, has_exception && exception.resume_addr == translation->last_addr);
    if (reader->listing)
        listing_block(reader->listing, task, event, block->address);
    charge_event(reader, block, end);
    if (has_exception && exception.resume_addr)
        task_take_exception(task, exception.resume_addr);
    else if (has_exception)
        tasks_lose_stacks(&reader->tasks);
    return true;
}

static void replay_events(struct reader *reader)
{
    struct qtrace *trace = &reader->trace;
    qtrace_next_task_record(trace, &reader->task_record);
    qtrace_next_method_record(trace, &reader->method_record);
    qtrace_next_exception(trace, &reader->exception);
    /* An event lasts until the next. */
    struct qtrace_event event = {}, next;
    for (bool has_event = qtrace_next_event(trace, &event); has_event && event.block; event = next) {
        if (!qtrace_next_event(trace, &next) || !replay_event(reader, &event, next.time))
            return;
        if (reader->event_count % PROGRESS_STEP == 0)
            progress_report("Replaying", trace->streams[QTRACE_BLOCKS].cursor.offset,
                            trace->streams[QTRACE_BLOCKS].file.bytes.size);
    }
    apply_records(reader, UINT64_MAX);
}

static struct error *report_losses(struct reader *reader)
{
    for (size_t i = 0; i < QTRACE_FILE_COUNT; i++) {
        if (!reader->trace.streams[i].cut)
            continue;
        if (reader->event_count == 0 && i < QTRACE_FIRST_OPTIONAL)
            return error_create(
                "%s is cut short or damaged before anything ran; trace again, and let the emulator exit",
                qtrace_file_names[i]);
        if (i < QTRACE_FIRST_OPTIONAL)
            profile_add_note(reader->profile, true,
                             "%s is cut short or damaged; the trace is read up to cycle %" PRIu64 ".",
                             qtrace_file_names[i], reader->now);
        else
            profile_add_note(reader->profile, true,
                             "%s is cut short or damaged; what it tells is missing from there on.",
                             qtrace_file_names[i]);
    }
    if (!reader->trace.streams[QTRACE_INSTRUCTIONS].present)
        profile_add_note(reader->profile, true, "%s is missing, so each block's cycles are on its first instruction.",
                         qtrace_file_names[QTRACE_INSTRUCTIONS]);
    return nullptr;
}

static struct error *replay_trace(struct profile *profile, const struct input *input, struct listing *listing)
{
    CLEANUP(reader_deinit) struct reader reader = {profile, listing};
    AUTO_FREE char *directory = input->is_directory ? memory_printf("%s", input->path) : path_directory(input->path);
    TRY(qtrace_init(&reader.trace, directory));
    ledger_init(&reader.ledger, profile);
    profile->run.time_unit = profile_intern(profile, "cycles");
    profile->run.start_unix_ns = reader.trace.start_unix_ns;
    profile_add_property(profile, "version", "%u", reader.trace.version);

    reader.replay = replay_create(profile, &(struct replay_options){.methods_beneath = true, .lists_never_ran = true});
    guest_code_init(&reader.code, profile, reader.replay, reader.trace.streams[QTRACE_DEXLIST].file.bytes);
    reader.tasks = (struct tasks){profile, &reader.code, .owner = &reader};
    if (listing || profile->keep_events || profile->listener.span)
        reader.tasks.listener = (struct replay_listener){hear_push, hear_pop};
    if (listing)
        listing->code = &reader.code;
    tasks_init(&reader.tasks);
    replay_events(&reader);
    ledger_finish(&reader.ledger);
    replay_finish(reader.replay);
    guest_code_rename_stubs(&reader.code);
    profile->run.duration = reader.now;
    if (listing)
        listing_accesses(listing, &reader.trace);
    return report_losses(&reader);
}

static struct error *read_qtools(struct profile *profile, const struct input *input)
{
    return replay_trace(profile, input, nullptr);
}

static struct error *dump_qtools(const struct input *input, FILE *out)
{
    CLEANUP(listing_deinit) struct listing listing = {out};
    CLEANUP(profile_deinit) struct profile profile;
    profile_init(&profile, input->finder);
    TRY(replay_trace(&profile, input, &listing));
    vector_for_each (note, &profile.notes)
        text_print_line(out, "note %s", profile_text(&profile, note->text));
    return nullptr;
}

/* The directory, or any of its files. */
static bool recognize(const struct input *input)
{
    if (input->is_directory)
        return qtrace_is_trace(input->path);
    for (size_t i = 0; i < QTRACE_FILE_COUNT; i++)
        if (strcmp(path_base_name(input->path), qtrace_file_names[i]) == 0)
            return true;
    return false;
}

const struct format qtools_format = {"qtools", recognize, read_qtools, dump_qtools};
