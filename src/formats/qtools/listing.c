#include "formats/qtools/listing.h"

#include "render/text.h"

#include <inttypes.h>

void listing_task_record(struct listing *listing, const struct qtrace_task_record *record)
{
    static const char *const names[TASK_KIND_COUNT] = {"end",    "fork", "clone", "switch",     "exec",
                                                       "mmap",   "exit", "name",  "add-symbol", "remove-symbol",
                                                       "munmap", "",     "rename"};
    enum qtrace_task_kind kind = record->kind;
    struct buffer *text = &listing->text;
    text->count = 0;
    if (kind == TASK_FORK || kind == TASK_CLONE || kind == TASK_NAME)
        buffer_printf(text, " tgid=%u pid=%u", record->tgid, record->pid);
    else if (kind == TASK_SWITCH || kind == TASK_RENAME)
        buffer_printf(text, " pid=%u", record->pid);
    else if (kind == TASK_MAP || kind == TASK_UNMAP)
        buffer_printf(text, " start=0x%08x end=0x%08x", record->start, record->end);
    else if (kind == TASK_EXIT)
        buffer_printf(text, " status=%d", (int32_t)record->status);
    else if (kind != TASK_EXEC)
        buffer_printf(text, " address=0x%08x", record->start);
    if (kind == TASK_MAP)
        buffer_printf(text, " offset=0x%x", record->offset);
    struct cursor arguments = record->arguments;
    for (uint64_t i = 0; i < MAX(record->argument_count, record->text.size > 0); i++) {
        struct bytes word = kind == TASK_EXEC ? qtrace_read_text(&arguments) : record->text;
        buffer_printf(text, " '%.*s'", (int)word.size, word.size ? (const char *)word.data : "");
    }
    text_print_line(listing->out, "task time=%" PRIu64 " %s%s", record->time, names[kind], buffer_string(text));
}

void listing_method(struct listing *listing, const struct qtrace_method_record *record, uint32_t location)
{
    static const char *const kinds[] = {"enter",        "return",        "unwind",       "",
                                        "native-enter", "native-return", "native-unwind"};
    text_print_line(listing->out, "method time=%" PRIu64 " pid=%u address=0x%08x %s %s", record->time, record->pid,
                    record->address, record->kind < ARRAY_COUNT(kinds) ? kinds[record->kind] : "",
                    location == NO_ID ? "" : guest_code_describe(listing->code, location, &listing->text));
}

void listing_exception(struct listing *listing, const struct qtrace_exception *record)
{
    fprintf(listing->out, "exception time=%" PRIu64 " event=%" PRIu64 " resume=0x%08x words=%" PRIu64 "\n",
            record->time, record->ordinal, record->resume_addr, record->word_count);
}

void listing_block(struct listing *listing, const struct task *task, const struct qtrace_event *event, uint32_t address)
{
    text_print_line(listing->out, "block time=%" PRIu64 " number=%" PRIu64 " pid=%u words=%u address=0x%08x %s",
                    event->time, event->block, task->pid, task->last->word_count, address,
                    guest_code_describe(listing->code, task->last->locations[0], &listing->text));
}

void listing_instruction(struct listing *listing, const struct task *task, uint64_t time, uint32_t address,
                         uint32_t word, uint32_t location)
{
    const struct profile *profile = listing->code->profile;
    const struct location *place = &profile->locations.items[location];
    struct instruction_bytes input = {
        .isa = place->isa, .code = profile_bytes(profile, place->code), .address = address};
    struct instruction instruction;
    bool is_whole = input.code.size >= 2 && (uint16_t)word == cursor_u16(&(struct cursor){input.code});
    bool is_known = is_whole && isa_describe(&listing->describer, &input, &instruction);
    text_print_line(listing->out, "instruction time=%" PRIu64 " pid=%u address=0x%08x word=%0*x %-28s %s", time,
                    task->pid, address, place->isa == ISA_THUMB ? 4 : 8, word,
                    guest_code_describe(listing->code, location, &listing->text), is_known ? instruction.text : "");
}

void listing_frame(struct listing *listing, const struct task *task, uint64_t time, const char *action, size_t depth,
                   uint32_t location)
{
    text_print_line(listing->out, "%s time=%" PRIu64 " pid=%u depth=%zu %s", action, time, task->pid, depth,
                    guest_code_describe(listing->code, location, &listing->text));
}

void listing_accesses(struct listing *listing, struct qtrace *trace)
{
    for (enum qtrace_file file = QTRACE_LOADS; file <= QTRACE_STORES; file++)
        for (struct qtrace_access record = {}; qtrace_next_access(trace, file, &record);)
            fprintf(listing->out, "%s time=%" PRIu64 " address=0x%08x\n", file == QTRACE_LOADS ? "load" : "store",
                    record.time, record.address);
}

void listing_deinit(struct listing *listing)
{
    describer_deinit(&listing->describer);
    vector_deinit(&listing->text);
}
