#include "formats/perf/decoder.h"

#include "profile/naming.h"

enum { DEFAULT_MAX_STACK = 127, AARCH64_LINK_REGISTER = 30 };

void perf_decoder_init(struct perf_decoder *decoder, struct process_table *processes, struct unwinder *unwinder)
{
    *decoder =
        (struct perf_decoder){.isa = ISA_HOST, .processes = processes, .unwinder = unwinder, .kernel_module = NO_ID};
}

void perf_decoder_deinit(struct perf_decoder *decoder)
{
    perf_events_deinit(&decoder->events);
    id_map_deinit(&decoder->counter_slots);
    vector_deinit(&decoder->counter_values);
    vector_deinit(&decoder->chain);
}

uint64_t perf_unwind_register_mask()
{
    /* Every general register and the pc. On x86 the flags and the segment registers lie in between. */
    static const uint64_t masks[ISA_COUNT] = {[ISA_X86_64] = 0xff01ff, [ISA_AARCH64] = (1ULL << 33) - 1};
    return masks[ISA_HOST];
}

/* The idle task, but also every process outside the recorder's pid namespace: what is said of one is untrue of the
 * rest. */
enum { NO_PROCESS = 0 };

static uint64_t profile_time(const struct perf_decoder *decoder, uint64_t time_ns)
{
    return time_ns > decoder->start_ns ? time_ns - decoder->start_ns : 0;
}

static bool is_in_user_mode(uint16_t misc)
{
    uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN;
}

struct unwind_moment perf_decoder_moment(struct perf_decoder *decoder, const struct perf_sample *sample)
{
    if (sample->pid == NO_PROCESS && id_map_find(&decoder->processes->processes, 0) == NO_ID)
        process_table_rename(decoder->processes, 0, 0, "swapper"); /* No record names the idle task. */
    if (sample->pid == NO_PROCESS && is_in_user_mode(sample->misc) && !decoder->has_outsiders) {
        decoder->has_outsiders = true;
        process_table_rename(decoder->processes, 0, 0, "[outside this pid namespace]");
    }
    return (struct unwind_moment){process_table_thread(decoder->processes, sample->pid, sample->tid),
                                  profile_time(decoder, sample->time_ns)};
}

static bool is_context_mark(uint64_t entry)
{
    return entry >= (uint64_t)PERF_CONTEXT_MAX;
}

/* Fills the decoder's chain with the sample's addresses in one context, innermost first. */
static void collect_chain(struct perf_decoder *decoder, const struct perf_sample *sample, uint64_t wanted_context)
{
    decoder->chain.count = 0;
    uint64_t context = is_in_user_mode(sample->misc) ? PERF_CONTEXT_USER : PERF_CONTEXT_KERNEL;
    for (struct cursor entries = sample->chain; cursor_remaining(&entries);) {
        uint64_t entry = cursor_u64(&entries);
        if (is_context_mark(entry))
            context = entry;
        else if (context == wanted_context)
            vector_push(&decoder->chain, entry);
    }
}

static uint32_t kernel_location(struct perf_decoder *decoder, uint64_t runtime_addr, enum location_kind kind)
{
    struct profile *profile = decoder->processes->profile;
    const struct mapping *mapping = address_space_find(&decoder->processes->kernel, runtime_addr);
    if (decoder->kernel_module == NO_ID)
        decoder->kernel_module = profile_module(profile, KERNEL_MODULE_PATH, (struct bytes){});
    uint32_t module = mapping ? mapping->module : decoder->kernel_module;
    if (!decoder->has_kernel_frames)
        profile_prefetch_module(profile, decoder->kernel_module);
    decoder->has_kernel_frames = true;
    return profile_location(profile, module, runtime_addr, kind);
}

static uint32_t push_kernel_frames(struct perf_decoder *decoder, const struct perf_sample *sample, uint32_t stack)
{
    if (is_in_user_mode(sample->misc))
        return stack;
    struct profile *profile = decoder->processes->profile;
    uint16_t mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode != PERF_RECORD_MISC_KERNEL) {
        const char *name = mode == PERF_RECORD_MISC_HYPERVISOR ? "[hypervisor]" : "[guest]";
        return profile_stack(profile, stack, profile_named_location(profile, name, MODULE_UNKNOWN, name));
    }
    collect_chain(decoder, sample, PERF_CONTEXT_KERNEL);
    if (decoder->chain.count == 0)
        vector_push(&decoder->chain, sample->ip);
    /* A kernel's frame pointers can lead out of it, and its code is always in the upper half of the address range. */
    size_t count = 1;
    uint64_t upper_half = decoder->chain.items[0] > UINT32_MAX ? 1ULL << 63 : 1ULL << 30;
    while (count < decoder->chain.count && decoder->chain.items[count] >= upper_half)
        count++;
    for (size_t i = count; i-- > 0;)
        stack =
            profile_stack(profile, stack,
                          kernel_location(decoder, decoder->chain.items[i], i ? LOCATION_RETURN : LOCATION_EXECUTING));
    return stack;
}

static struct unwind_registers user_registers(const struct perf_decoder *decoder, const struct perf_sample *sample)
{
    enum isa isa = decoder->isa;
    if (sample->user_abi == PERF_SAMPLE_REGS_ABI_32)
        isa = isa == ISA_X86_64 ? ISA_X86_32 : isa == ISA_AARCH64 ? ISA_ARM : isa;
    uint64_t mask = sample->user_abi ? decoder->events.list.items[sample->event].attr.sample_regs_user : 0;
    return unwind_registers_from_perf(isa, mask, sample->user_registers);
}

/* The processor's own record of calls gives the start of each call instruction. */
static void collect_branch_calls(struct perf_decoder *decoder, const struct perf_sample *sample)
{
    decoder->chain.count = 1;
    for (struct cursor branches = sample->branches; cursor_remaining(&branches); cursor_take(&branches, 16))
        vector_push(&decoder->chain, cursor_u64(&branches) + 1);
}

/* With no callers to check, the unwinder would read the code and its tables for nothing. */
static struct unwound_stack lone_frame(struct perf_decoder *decoder, struct unwind_moment moment, uint64_t runtime_addr)
{
    struct profile *profile = decoder->processes->profile;
    size_t known = profile->locations.count;
    uint32_t location = process_table_locate(decoder->processes, profile->threads.items[moment.thread].process,
                                             runtime_addr, LOCATION_EXECUTING, moment.time);
    if (location >= known)
        profile_prefetch_module(profile, profile->locations.items[location].module);
    return (struct unwound_stack){profile_stack(profile, STACK_NOT_RECORDED, location), STACK_NOT_RECORDED};
}

static struct unwound_stack check_user_chain(struct perf_decoder *decoder, const struct perf_sample *sample,
                                             struct unwind_moment moment, const struct unwind_registers *registers)
{
    const struct perf_event_attr *attr = &decoder->events.list.items[sample->event].attr;
    struct call_chain chain = {.isa = registers->isa, .from_frame_pointers = true, .end_if_open = STACK_CHAIN_ENDED};
    size_t limit = attr->sample_max_stack ? attr->sample_max_stack : DEFAULT_MAX_STACK;
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK && attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) {
        collect_branch_calls(decoder, sample);
        chain.from_frame_pointers = false;
        chain.end_if_open = STACK_DEPTH_LIMIT;
    } else if (decoder->chains_are_unwound) {
        /* Such an unwinder has already moved each return address back into its call. */
        for (size_t i = 1; i < decoder->chain.count; i++)
            decoder->chain.items[i]++;
        chain.from_frame_pointers = false;
        chain.end_if_open = STACK_CUT_BY_SOURCE;
    } else if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN) || attr->exclude_callchain_user ||
               decoder->chains_are_spare) {
        decoder->chain.count = decoder->chains_are_spare ? 1 : decoder->chain.count;
        chain.end_if_open = attr->sample_type & PERF_SAMPLE_STACK_USER ? STACK_NO_USER_STATE : STACK_NOT_RECORDED;
    } else if (sample->chain.input.size / 8 > limit) {
        chain.end_if_open = STACK_DEPTH_LIMIT;
    }
    if (chain.end_if_open == STACK_NOT_RECORDED && decoder->chain.count == 1)
        return lone_frame(decoder, moment, decoder->chain.items[0]);
    if (registers->isa == ISA_AARCH64)
        chain.link_register = registers->values[AARCH64_LINK_REGISTER];
    chain.runtime_addrs = decoder->chain.items;
    chain.count = decoder->chain.count;
    return unwinder_check_chain(decoder->unwinder, moment, &chain);
}

/* Where a sample's kernel frames start when it has no user frames. */
static enum stack_end kernel_only_root(const struct perf_event_attr *attr, const struct process_state *process)
{
    if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN) || attr->exclude_callchain_kernel)
        return attr->sample_type & PERF_SAMPLE_STACK_USER ? STACK_NO_USER_STATE : STACK_NOT_RECORDED;
    /* A kernel thread begins in the kernel, and so does a process that exec is still loading. */
    return process->in_exec || !process->space.list ? STACK_WHOLE : STACK_NO_USER_STATE;
}

static struct unwound_stack user_stack(struct perf_decoder *decoder, const struct perf_sample *sample,
                                       struct unwind_moment moment)
{
    const struct perf_event_attr *attr = &decoder->events.list.items[sample->event].attr;
    struct process_table *processes = decoder->processes;
    struct process_state *process = &processes->states.items[processes->profile->threads.items[moment.thread].process];
    struct unwind_registers registers = user_registers(decoder, sample);
    bool in_user_mode = is_in_user_mode(sample->misc);
    collect_chain(decoder, sample, PERF_CONTEXT_USER);
    if (decoder->chain.count == 0 && (in_user_mode || registers.pc))
        vector_push(&decoder->chain, registers.pc ? registers.pc : sample->ip);

    /* Until exec is done, the user registers are still those of the old program. */
    if (process->in_exec && decoder->chain.count &&
        (in_user_mode || ((sample->user_stack.size || !(attr->sample_type & PERF_SAMPLE_STACK_USER)) &&
                          address_space_find(&process->space, decoder->chain.items[0]))))
        process->in_exec = false;
    if (decoder->chain.count == 0 || process->in_exec) {
        enum stack_end root = kernel_only_root(attr, process);
        return (struct unwound_stack){root, root};
    }
    /* The copy stops at a page that was never touched, even the first. In the kernel, the stack may be gone. */
    bool has_copy = sample->user_stack.size || (in_user_mode && attr->sample_type & PERF_SAMPLE_STACK_USER);
    if (!has_copy || !registers.pc || (decoder->chain.count > 1 && !decoder->chains_are_spare) ||
        sample->pid == NO_PROCESS)
        return check_user_chain(decoder, sample, moment, &registers);
    struct unwind_memory copy = {unwind_registers_sp(&registers), sample->user_stack, .fp_chain = decoder->chain.items,
                                 .fp_chain_count = decoder->chain.count};
    return unwinder_walk(decoder->unwinder, moment, &registers, &copy);
}

static struct unwound_stack whole_stack(struct perf_decoder *decoder, const struct perf_sample *sample,
                                        struct unwind_moment moment)
{
    struct unwound_stack result = user_stack(decoder, sample, moment);
    result.stack = push_kernel_frames(decoder, sample, result.stack);
    return result;
}

struct unwound_stack perf_decoder_stack(struct perf_decoder *decoder, const struct perf_sample *sample)
{
    return whole_stack(decoder, sample, perf_decoder_moment(decoder, sample));
}

/* How far a counter has moved since it was last read. Inherited events count for each thread apart. */
static uint64_t counter_change(struct perf_decoder *decoder, uint64_t key, uint64_t value)
{
    uint32_t slot = id_map_intern(&decoder->counter_slots, key, (uint32_t)decoder->counter_values.count);
    if (slot == decoder->counter_values.count)
        vector_push(&decoder->counter_values, 0);
    uint64_t earlier = decoder->counter_values.items[slot];
    decoder->counter_values.items[slot] = value;
    return value >= earlier ? value - earlier : value;
}

/* A sample that reads a group of counters is a sample of each that has moved. False if it names none of them. */
static bool add_counter_samples(struct perf_decoder *decoder, const struct perf_sample *sample, struct sample row)
{
    const struct perf_event_attr *attr = &decoder->events.list.items[sample->event].attr;
    bool has_known = false;
    struct perf_counter counter;
    for (size_t i = 0; perf_sample_counter(attr, sample, i, &counter); i++) {
        uint32_t event = id_map_find(&decoder->events.by_id, counter.id);
        if (event == NO_ID)
            continue;
        has_known = true;
        bool per_thread = attr->inherit && attr->sample_type & PERF_SAMPLE_TID;
        uint64_t change = counter_change(decoder, hash_pair(counter.id, per_thread ? row.thread : 0), counter.value);
        row.weight = (int64_t)(change & INT64_MAX);
        row.metric = decoder->events.list.items[event].metric;
        if (change)
            profile_add_sample(decoder->processes->profile, &row);
    }
    return has_known;
}

void perf_decoder_add_sample(struct perf_decoder *decoder, const struct perf_sample *sample)
{
    struct unwind_moment moment = perf_decoder_moment(decoder, sample);
    struct sample row = {moment.time, (int64_t)(sample->period & INT64_MAX), moment.thread,
                         whole_stack(decoder, sample, moment).stack, decoder->events.list.items[sample->event].metric};
    if (!sample->counters.input.size || !add_counter_samples(decoder, sample, row))
        profile_add_sample(decoder->processes->profile, &row);
}

static bool take_sample(struct perf_decoder *decoder, const struct perf_record *record)
{
    struct perf_sample sample;
    if (!perf_record_parse_sample(&decoder->events, record, &sample))
        return false;
    if (decoder->take_sample)
        decoder->take_sample(decoder->context, &sample);
    else
        perf_decoder_add_sample(decoder, &sample);
    return true;
}

static uint64_t time_of_record(const struct perf_decoder *decoder, const struct perf_record *record)
{
    return profile_time(decoder, perf_record_trailer(&decoder->events, record).time_ns);
}

/* perf describes the kernel as a mapping whose name ends in a symbol, and whose offset is that symbol's address. */
static void map_kernel(struct perf_decoder *decoder, struct mapping_event event)
{
    struct process_table *processes = decoder->processes;
    const char *anchor = nullptr;
    if (strncmp(event.path, KERNEL_MODULE_PATH, strlen(KERNEL_MODULE_PATH)) == 0) {
        anchor = event.path + strlen(KERNEL_MODULE_PATH);
        event.path = KERNEL_MODULE_PATH;
    }
    uint32_t module =
        processes->choose_module ? processes->choose_module(processes->choose_module_context, -1, &event) : NO_ID;
    if (module == NO_ID)
        module = profile_module(processes->profile, event.path, event.build_id);
    processes->profile->modules.items[module].kind = MODULE_KERNEL;
    if (anchor) {
        decoder->kernel_module = module;
        if (*anchor && event.file_offset)
            profile_anchor_kernel(processes->profile, module, anchor, event.file_offset);
        return;
    }
    uint64_t end = event.runtime_addr + MIN(event.size, UINT64_MAX - event.runtime_addr);
    process_table_map_module(processes, NO_ID, (struct mapping){event.runtime_addr, end, event.runtime_addr, module});
}

static bool take_mapping(struct perf_decoder *decoder, const struct perf_record *record)
{
    struct perf_mapping mapping;
    if (!perf_record_parse_mapping(record, &mapping))
        return false;
    mapping.event.time = time_of_record(decoder, record);
    bool is_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    if (decoder->adjust_mapping)
        decoder->adjust_mapping(decoder->context, &mapping, is_kernel);
    if (is_kernel)
        map_kernel(decoder, mapping.event);
    else if (is_in_user_mode(record->misc) && mapping.pid != NO_PROCESS)
        process_table_map(decoder->processes, process_table_process(decoder->processes, mapping.pid), &mapping.event);
    return true;
}

static bool take_name(struct perf_decoder *decoder, const struct perf_record *record)
{
    struct cursor body = record->body;
    int32_t pid = (int32_t)cursor_u32(&body), tid = (int32_t)cursor_u32(&body);
    const char *name = cursor_string(&body);
    if (body.failed)
        return false;
    if (pid == NO_PROCESS)
        return true;
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
        process_table_exec(decoder->processes, pid, name, time_of_record(decoder, record));
    else
        process_table_rename(decoder->processes, pid, tid, name);
    return true;
}

static bool take_task(struct perf_decoder *decoder, const struct perf_record *record)
{
    struct perf_task task;
    if (!perf_record_parse_task(record, &task))
        return false;
    if (task.pid == NO_PROCESS)
        return true;
    uint64_t time = profile_time(decoder, task.time_ns);
    if (record->type == PERF_RECORD_EXIT)
        process_table_exit(decoder->processes, task.pid, task.tid, time);
    else if (task.time_ns && !(record->misc & PERF_RECORD_MISC_FORK_EXEC))
        process_table_fork(decoder->processes, task.parent_pid, task.parent_tid, task.pid, task.tid, time);
    else /* perf made this one up for a task that was already running. */
        process_table_thread(decoder->processes, task.pid, task.tid);
    return true;
}

/* perf ends a file by repeating, as lost samples, the losses that the buffers have already reported. */
static bool take_loss(struct perf_decoder *decoder, const struct perf_record *record)
{
    struct cursor body = record->body;
    bool from_buffer = record->type == PERF_RECORD_LOST;
    if (from_buffer)
        cursor_u64(&body);
    uint64_t before = MAX(decoder->lost_records, decoder->lost_samples);
    *(from_buffer ? &decoder->lost_records : &decoder->lost_samples) += cursor_u64(&body);
    decoder->processes->profile->run.lost_samples += MAX(decoder->lost_records, decoder->lost_samples) - before;
    return !body.failed;
}

static bool take_record(struct perf_decoder *decoder, const struct perf_record *record)
{
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        return take_sample(decoder, record);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return take_mapping(decoder, record);
    case PERF_RECORD_COMM:
        return take_name(decoder, record);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return take_task(decoder, record);
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        return take_loss(decoder, record);
    case PERF_RECORD_THROTTLE:
        decoder->processes->profile->run.throttled_samples++;
        return true;
    default:
        return true;
    }
}

void perf_decoder_take(void *context, struct bytes record)
{
    struct perf_decoder *decoder = context;
    struct perf_record opened = perf_record_open(&decoder->events, record);
    decoder->damaged_records += !take_record(decoder, &opened);
}
