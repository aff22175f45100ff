#include "formats/callgrind/cost_lines.h"

#include "formats/interchange.h"
#include "render/text.h"

#include <ctype.h>
#include <inttypes.h>

struct writer {
    const struct profile *profile;
    FILE *out;
    struct cost_lines lines;
    bool has_addresses;
    bool *object_written, *file_written, *function_written;
    struct buffer text;
};

static const char *safe_text(struct writer *writer, const char *text)
{
    return text_made_safe(*text ? text : CALLGRIND_UNKNOWN, &writer->text);
}

static void write_name(struct writer *writer, const char *key, bool *written, uint32_t id, const char *name)
{
    fputs_unlocked(key, writer->out);
    fputs_unlocked("=(", writer->out);
    fputs_unlocked(format_fixed((int64_t)id + 1, 0).text, writer->out);
    putc_unlocked(')', writer->out);
    if (!written[id])
        fprintf(writer->out, " %s", safe_text(writer, name));
    written[id] = true;
    putc_unlocked('\n', writer->out);
}

static void write_file(struct writer *writer, const char *key, uint32_t file)
{
    write_name(writer, key, writer->file_written, file, profile_text(writer->profile, file));
}

/* `keys` are those of the object, the file and the function. */
static void write_function_names(struct writer *writer, const char *const keys[3], uint32_t id)
{
    const struct profile *profile = writer->profile;
    const struct function *function = &profile->functions.items[id];
    write_name(writer, keys[0], writer->object_written, function->module,
               profile_text(profile, profile->modules.items[function->module].path));
    write_file(writer, keys[1], function->file);
    write_name(writer, keys[2], writer->function_written, id, profile_function_name(profile, id));
}

static void write_position(const struct writer *writer, uint64_t address, uint32_t line)
{
    if (writer->has_addresses) {
        fputs_unlocked(format_address(address).text, writer->out);
        putc_unlocked(' ', writer->out);
    }
    fputs_unlocked(format_fixed(line, 0).text, writer->out);
}

/* Zeros at the end may be left out. */
static void write_values(const struct writer *writer, const int64_t *values)
{
    size_t count = writer->lines.metrics.count;
    while (count > 1 && values[count - 1] == 0)
        count--;
    for (size_t column = 0; column < count; column++) {
        putc_unlocked(' ', writer->out);
        fputs_unlocked(format_fixed(values[column], 0).text, writer->out);
    }
    putc_unlocked('\n', writer->out);
}

static void write_call(struct writer *writer, const struct cost_line *line)
{
    const struct function *callee = &writer->profile->functions.items[line->key.callee];
    if (line->calls == 0)
        fputs_unlocked(CALLGRIND_UNCOUNTED_COMMENT "\n", writer->out);
    write_function_names(writer, (const char *[]){"cob", "cfi", "cfn"}, line->key.callee);
    fprintf(writer->out, "calls=%" PRIu64 " ", MAX(line->calls, 1));
    write_position(writer, callee->address, callee->line);
    putc_unlocked('\n', writer->out);
}

static void write_owner(struct writer *writer, const char *comment, int32_t id, uint32_t name)
{
    fprintf(writer->out, "%s %" PRIu32 " %s\n", comment, (uint32_t)id,
            name ? safe_text(writer, profile_text(writer->profile, name)) : "");
}

static void write_thread(struct writer *writer, uint32_t id)
{
    const struct thread *thread = &writer->profile->threads.items[id];
    const struct process *process = &writer->profile->processes.items[thread->process];
    putc_unlocked('\n', writer->out);
    write_owner(writer, CALLGRIND_PROCESS_COMMENT, process->pid, process->name);
    write_owner(writer, CALLGRIND_THREAD_COMMENT, thread->tid, thread->name);
}

/* A function comes once for each thread that ran it, and other readers add these up. */
static void write_lines(struct writer *writer)
{
    struct line_key last = {.thread = NO_ID};
    uint32_t file = 0;
    vector_for_each (line, &writer->lines.rows) {
        struct line_key key = line->key;
        uint32_t own_file = writer->profile->functions.items[key.function].file;
        if (key.thread != last.thread)
            write_thread(writer, key.thread);
        if (key.thread != last.thread || key.function != last.function) {
            putc_unlocked('\n', writer->out);
            write_function_names(writer, (const char *[]){"ob", "fl", "fn"}, key.function);
            file = own_file;
        }
        last = key;
        if (key.callee == LINE_TOTALS) {
            fprintf(writer->out, CALLGRIND_TOTALS_COMMENT " %" PRIu64 " %" PRIu64, line->calls, line->calls_made);
        } else {
            if (key.file != file)
                write_file(writer, key.file == own_file ? "fe" : "fi", key.file);
            file = key.file;
            if (key.callee != LINE_SELF_COST)
                write_call(writer, line);
            write_position(writer, key.address, key.line);
        }
        write_values(writer, cost_line_values(&writer->lines, line));
    }
}

/* An event's name is letters and digits, so "cpu-time" becomes "cpuTime". Each is preceded by a space. */
static void append_event_name(struct buffer *events, const char *name, size_t column)
{
    size_t start = events->count;
    buffer_append_string(events, isalpha((unsigned char)*name) ? " " : " E");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (isalnum(*at))
            vector_push(events, (uint8_t)(at == (const unsigned char *)name || isalnum(at[-1]) ? *at : toupper(*at)));
    if (memmem(events->items, start, events->items + start, events->count - start))
        buffer_printf(events, "%zu", column);
}

static void write_header(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    fputs(CALLGRIND_FIRST_LINE "\nversion: 1\ncreator: sonde " SONDE_VERSION "\n", writer->out);
    if (profile->processes.count == 1 && profile->processes.items[0].pid > 0)
        fprintf(writer->out, "pid: %" PRId32 "\n", profile->processes.items[0].pid);
    if (profile->run.command)
        fprintf(writer->out, "cmd: %s\n", safe_text(writer, profile_text(profile, profile->run.command)));
    if (!profile->run.has_calls)
        fputs("desc: Calls: not counted, and all shown as 1\n", writer->out);
    fprintf(writer->out, "positions: %sline\n", writer->has_addresses ? "instr " : "");
    AUTO_VECTOR struct buffer events = {};
    for (size_t column = 0; column < writer->lines.metrics.count; column++) {
        const struct metric *metric = &profile->metrics.items[writer->lines.metrics.items[column]];
        size_t start = events.count;
        append_event_name(&events, profile_text(profile, metric->name), column);
        AUTO_FREE char *unit = scaled_unit_format(profile_text(profile, metric->unit), metric->decimals);
        AUTO_FREE char *long_name = memory_printf("%s [%s%s]", profile_text(profile, metric->name), unit,
                                                  metric->exact ? "" : CALLGRIND_SAMPLED_SUFFIX);
        fprintf(writer->out, "event:%s : %s\n", buffer_string(&events) + start, safe_text(writer, long_name));
    }
    fprintf(writer->out, "events:%s\n", buffer_string(&events));
}

static void write_profile(struct writer *writer)
{
    int64_t sums[CALLGRIND_MOST_EVENTS] = {};
    vector_for_each (line, &writer->lines.rows) {
        if (line->key.callee != LINE_SELF_COST)
            continue;
        writer->has_addresses |= line->key.address != 0;
        costs_add(sums, cost_line_values(&writer->lines, line), writer->lines.metrics.count);
    }
    write_header(writer);
    fputs("summary:", writer->out);
    write_values(writer, sums);
    write_lines(writer);
    fputs("\ntotals:", writer->out);
    write_values(writer, sums);
}

struct error *callgrind_write(const struct export_request *request, FILE *out)
{
    const struct profile *profile = request->profile;
    AUTO_FREE bool *objects = memory_zeroed(profile->modules.count, sizeof(bool));
    AUTO_FREE bool *files = memory_zeroed(string_table_count(&profile->strings), sizeof(bool));
    AUTO_FREE bool *functions = memory_zeroed(profile->functions.count, sizeof(bool));
    struct writer writer = {profile, out, .object_written = objects, files, functions};
    cost_lines_init(&writer.lines, request);
    write_profile(&writer);
    cost_lines_deinit(&writer.lines);
    vector_deinit(&writer.text);
    return nullptr;
}
