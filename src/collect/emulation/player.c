/* What each event of a stream means for the replay. */
#include "collect/emulation/session.h"

#define SONDE_DISABLE
#include "sonde.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SPAN_BATCH = 4096,
    /* A signal handler that resumes farther than this from the interrupted stack pointer has switched stacks. */
    SAME_STACK_DISTANCE = 4096,
};

static const char *text_of(const struct session *session, uint32_t record)
{
    return cursor_string(&(struct cursor){.input = channel_record(session->channel, record)});
}

/* The text of a mark or zone. Firmware gives its address, which leads to it only if it is a constant. */
static const char *request_text(const struct session *session, uint32_t value, char copy[SONDE_MAX_TEXT + 1])
{
    if (!session->code.firmware)
        return text_of(session, value);
    const struct binary_section *section = binary_section_at(session->code.firmware, value);
    struct bytes text = section ? bytes_until_nul(binary_bytes_at(session->code.firmware, value)) : (struct bytes){};
    if (text.size)
        snprintf(copy, SONDE_MAX_TEXT + 1, "%.*s", (int)MIN(text.size, SONDE_MAX_TEXT), text.data);
    else
        snprintf(copy, SONDE_MAX_TEXT + 1, "text at %#" PRIx32, value);
    return copy;
}

static void flush_spans(struct player *player)
{
    replay_lock(player->session->replay);
    vector_for_each (span, &player->spans)
        profile_add_span(player->session->profile, span);
    replay_unlock(player->session->replay);
    player->spans.count = 0;
}

static void add_span(void *context, const struct replay_frame *frame, size_t)
{
    struct player *player = context;
    uint64_t now = replay_clock(player->thread);
    if (now <= frame->entry_clock)
        return;
    vector_push(&player->spans, (struct span){now, now - frame->entry_clock, player->profile_thread,
                                              replay_function_stack(player->thread)});
    if (player->spans.count == SPAN_BATCH)
        flush_spans(player);
}

void player_init(struct player *player, struct session *session, const struct stream *stream)
{
    struct profile *profile = session->profile;
    *player = (struct player){.session = session, .pid = stream->pid};
    replay_lock(session->replay);
    const char *name = text_of(session, stream->process_name);
    uint32_t process = id_map_intern(&session->processes, stream->process, (uint32_t)profile->processes.count);
    if (process == profile->processes.count)
        profile_add_process(profile, stream->pid, name);
    player->profile_thread = profile_add_thread(profile, process, stream->tid, name);

    uint32_t origin_id = id_map_find(&session->origin_ids, stream->origin);
    struct origin *origin = origin_id == NO_ID ? &(struct origin){} : &session->origins.items[origin_id];
    player->thread = origin->forked;
    origin->forked = nullptr;
    if (!player->thread) {
        player->thread = replay_thread_create(session->replay, STACK_WHOLE);
        replay_advance(player->thread, origin->clock);
    }
    profile->threads.items[player->profile_thread].start_time = origin->clock;
    replay_unlock(session->replay);
    replay_thread_start(
        player->thread, player->profile_thread,
        &(struct replay_listener){.pop = session->options->timeline ? add_span : nullptr, .context = player});
}

/* A block that resumes inside the interrupted one shows that a fault had stopped it there. */
static void resume_at(struct player *player, const struct replay_block *block, uint32_t sp)
{
    uint32_t last_sp;
    const struct replay_block *last = replay_last_block(player->thread, &last_sp);
    if (!last)
        return;
    bool same_stack = sp - last_sp + SAME_STACK_DISTANCE < 2 * SAME_STACK_DISTANCE;
    if (player->session->code.firmware || !same_stack)
        replay_switch_task(player->thread, block, sp);
    last = replay_last_block(player->thread, nullptr);
    if (last && last->address <= block->address && block->address < last->end &&
        !replay_can_reach(player->thread, block, sp))
        replay_cut_short(player->thread,
                         replay_block_prefix(player->session->replay, last, block->address - last->address));
}

/* QEMU marks neither the entry to a signal handler nor that to an interrupt: the block simply follows. */
static void step(struct player *player, const struct replay_block *block, uint32_t sp, bool may_start_handler)
{
    if (may_start_handler && !replay_can_reach(player->thread, block, sp))
        replay_interrupt(player->thread);
    else if (player->resumed)
        resume_at(player, block, sp);
    player->resumed = false;
    replay_step(player->thread, block, sp);
}

/* A Cortex-M leaves a handler with a plain return, and may go straight into the next handler. */
static void step_firmware(struct player *player, const struct replay_block *block, uint32_t sp)
{
    struct replay_thread *thread = player->thread;
    bool in_handler = player->in_handler;
    player->in_handler = false;
    size_t depth;
    const struct replay_frame *frames = replay_frames(thread, &depth);
    if (replay_leaves_handler(thread, block, sp) && !(in_handler && sp < frames[depth - 1].entry_sp))
        player->resumed = replay_resume(thread);
    const struct replay_block *last = replay_last_block(thread, nullptr);
    if (in_handler && last && last->flow == FLOW_CALL && block->address != last->end) {
        player->resumed = false;
        replay_interrupt(thread); /* A call would have overwritten the link register. */
    }
    step(player, block, sp, in_handler);
}

static void cut_short(struct player *player, uint32_t instruction_count)
{
    const struct replay_block *last = replay_last_block(player->thread, nullptr);
    size_t size = 0;
    for (size_t i = 0; last && i < MIN(instruction_count, last->instruction_count); i++)
        size += last->code.sizes.data[i];
    if (last)
        replay_cut_short(player->thread, replay_block_prefix(player->session->replay, last, size));
}

static uint32_t zone_location(struct player *player, uint32_t value)
{
    uint32_t location = id_map_find(&player->zones, value);
    if (location == NO_ID) {
        char copy[SONDE_MAX_TEXT + 1];
        replay_lock(player->session->replay);
        location = profile_named_location(player->session->profile, "[zones]", MODULE_INTERPRETED,
                                          request_text(player->session, value, copy));
        replay_unlock(player->session->replay);
        id_map_set(&player->zones, value, location);
    }
    return location;
}

/* The events that change what the threads share. */
static void play_shared(struct player *player, enum event_kind kind, uint32_t value)
{
    struct session *session = player->session;
    struct profile *profile = session->profile;
    char copy[SONDE_MAX_TEXT + 1];
    replay_lock(session->replay);
    if (kind == EVENT_FILE) {
        code_table_module(session, player->pid, value);
    } else if (kind == EVENT_ORIGIN || kind == EVENT_FORK) {
        id_map_set(&session->origin_ids, value, (uint32_t)session->origins.count);
        vector_push(&session->origins,
                    (struct origin){kind == EVENT_FORK ? replay_thread_fork(player->thread, false) : nullptr,
                                    replay_clock(player->thread)});
    } else if (kind == EVENT_THREAD_NAME) {
        profile->threads.items[player->profile_thread].name = profile_intern(profile, text_of(session, value));
    } else if (kind == EVENT_MARK) {
        vector_push(&profile->marks, (struct mark){replay_clock(player->thread), player->profile_thread,
                                                   profile_intern(profile, request_text(session, value, copy))});
    } else if (kind == EVENT_NATIVE_EXEC) {
        profile_add_note(profile, true,
                         "%s was left to the kernel, and not counted: it is setuid, it has no emulator or sysroot "
                         "here, or its process has lost access to Sonde's files.",
                         text_of(session, value));
    } else {
        profile_add_note(profile, true,
                         "Some code was not counted: the run had more than the %d distinct blocks and "
                         "texts that Sonde can hold.",
                         MAX_RECORDS);
    }
    replay_unlock(session->replay);
}

static void play_one(struct player *player, struct replay_event event)
{
    struct session *session = player->session;
    const struct replay_block *block =
        event.block >= FIRST_RECORD ? code_table_block(session, player->pid, event.block) : nullptr;
    if (block && session->code.firmware)
        step_firmware(player, block, event.sp);
    else if (block)
        step(player, block, event.sp,
             !__atomic_load_n(&session->code.plain[event.block % MAX_RECORDS], __ATOMIC_ACQUIRE));
    else if (event.block == EVENT_IN_HANDLER)
        player->in_handler = true;
    else if (event.block == EVENT_CUT_SHORT)
        cut_short(player, event.sp);
    else if (event.block == EVENT_SIGNAL_RETURN)
        player->resumed = replay_resume(player->thread);
    else if (event.block == EVENT_PAUSED)
        replay_pause(player->thread, event.sp);
    else if (event.block == EVENT_ZONE_BEGIN)
        replay_begin_method(player->thread, zone_location(player, event.sp));
    else if (event.block == EVENT_ZONE_END)
        replay_end_method(player->thread, NO_ID);
    else
        play_shared(player, (enum event_kind)event.block, event.sp);
}

void player_play(struct player *player, const struct replay_event *events, size_t count)
{
    const struct code_table *code = &player->session->code;
    for (size_t done = 0; done < count;) {
        if (!code->firmware && !player->resumed)
            done += replay_run(player->thread, events + done, count - done, code->plain, MAX_RECORDS - 1);
        if (done < count)
            play_one(player, events[done++]);
    }
    if (count)
        player->last_record = events[count - 1].block;
}

void player_finish(struct player *player)
{
    struct session *session = player->session;
    const struct replay_block *last = replay_last_block(player->thread, nullptr);
    replay_restart(player->thread, STACK_WHOLE);
    flush_spans(player);
    replay_lock(session->replay);
    uint64_t end_time = replay_clock(player->thread);
    session->profile->threads.items[player->profile_thread].end_time = end_time;
    session->profile->run.duration = MAX(session->profile->run.duration, end_time);
    if (last && last->flow == FLOW_NEXT)
        vector_push(&session->sudden_ends, (struct sudden_end){player->pid, player->last_record});
    replay_unlock(session->replay);
    id_map_deinit(&player->zones);
    vector_deinit(&player->spans);
}
