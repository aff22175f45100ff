#include "formats/perf_script/scanner.h"

enum { LINES_TO_RECOGNIZE = 20, LINES_TO_SURVEY = 2000, BATCH_SIZE = 64 << 10 };

static bool ends_in_frame(struct bytes text, bool needs_module)
{
    struct script_frame frame;
    return script_find_frame(text, &frame) && (!needs_module || (frame.module.size && bytes_end_with(text, ")")));
}

/* With no time, a header needs other evidence: its fields, the frame that ends it, or the frames under it. */
static enum header_form parse_any_header(const struct text_lines *lines, struct bytes line,
                                         struct script_header *header)
{
    if (script_parse_timed_header(line, header))
        return HEADER_TIMED;
    uint8_t indent = text_lines_indent(lines, line), next_indent = text_lines_next_byte(lines);
    script_parse_untimed_header(text_lines_indented(lines, line), header);
    bool has_frames = header->has_padded_frame || next_indent == '\t';
    if (indent != '\t' && header->event.size && (has_frames || header->has_ids))
        return HEADER_EVENT;
    return indent != '\t' && (has_frames || (header->has_ids && next_indent == ' ' && !indent)) ? HEADER_BARE
                                                                                                : HEADER_NONE;
}

bool script_recognize(const struct input *input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init_input(&lines, input);
    bool after_header = false, only_samples = true, has_frames = false;
    struct bytes line;
    for (size_t i = 0; i < LINES_TO_RECOGNIZE && text_lines_are_text(&lines) && text_lines_next(&lines, &line); i++) {
        uint8_t indent = text_lines_indent(&lines, line);
        if (indent && ends_in_frame(line, !(after_header && indent == '\t')))
            return true;
        struct script_header header;
        enum header_form form = parse_any_header(&lines, line, &header);
        if (form != HEADER_NONE && (header.has_time + !!header.event.size + (header.has_ids && header.has_cpu) >= 2 ||
                                    ends_in_frame(header.rest, !header.has_time)))
            return true;
        after_header = form != HEADER_NONE && (header.has_time || header.has_ids);
        only_samples &= form != HEADER_NONE || (indent == '\t' && ends_in_frame(line, false));
        has_frames |= header.has_padded_frame;
    }
    return only_samples && has_frames;
}

/* The text may start with a message from perf, or in the middle of a sample. */
static enum header_form find_header_form(struct text_lines *lines)
{
    enum header_form form = HEADER_NONE;
    for (struct bytes line; form != HEADER_TIMED && lines->number < LINES_TO_SURVEY && text_lines_next(lines, &line);) {
        enum header_form found = parse_any_header(lines, line, &(struct script_header){});
        form = MAX(form, found);
    }
    text_lines_rewind(lines);
    return form;
}

void script_scanner_init(struct script_scanner *scanner, const struct input *input)
{
    *scanner = (struct script_scanner){};
    text_lines_init_input(&scanner->lines, input);
    scanner->form = find_header_form(&scanner->lines);
}

void script_scanner_deinit(struct script_scanner *scanner)
{
    text_lines_deinit(&scanner->lines);
    vector_deinit(&scanner->batch.samples);
    vector_deinit(&scanner->batch.frames);
    vector_deinit(&scanner->batch.comments);
}

static inline void push_frame(struct script_scanner *scanner, const struct script_frame *frame)
{
    uint64_t hash = hash_bytes(frame->symbol) * 31 + hash_bytes(frame->module);
    vector_push(&scanner->batch.frames, (struct scanned_frame){*frame, .hash = (uint32_t)hash});
    scanner->sample->frame_count++;
}

/* A sample with no call chain has its one frame on the header's line, if it has any. */
static void ensure_frame(struct script_scanner *scanner)
{
    struct script_frame frame;
    if (scanner->sample->frame_count == 0)
        push_frame(scanner,
                   script_find_frame(scanner->sample->header.rest, &frame) ? &frame : &(struct script_frame){});
}

static void finish_sample(struct script_scanner *scanner)
{
    if (scanner->sample) {
        ensure_frame(scanner);
        scanner->sample->has_call_chain = scanner->chain_indent;
    }
    scanner->sample = nullptr;
    scanner->chain_indent = 0;
    scanner->has_gap = false;
}

/* With --show-task-events and the like, other records come between the samples. */
static void start_record(struct script_scanner *scanner, const struct script_header *header)
{
    finish_sample(scanner);
    struct bytes rest = header->rest;
    scanner->in_other_record =
        bytes_start_with(header->event, "PERF_RECORD_") || bytes_start_with(rest, "PERF_RECORD_");
    uint64_t lost;
    if (!scanner->in_other_record) {
        vector_push(&scanner->batch.samples, (struct scanned_sample){*header, scanner->batch.frames.count});
        scanner->sample = vector_last(&scanner->batch.samples);
    } else if (bytes_take_prefix(&rest, "PERF_RECORD_LOST lost") && bytes_to_number(rest, 10, &lost)) {
        scanner->lost_samples += lost;
    }
}

static bool scan_frame(struct script_scanner *scanner, struct bytes line)
{
    struct script_frame frame;
    if (!scanner->sample || !script_parse_frame(line, &frame))
        return false;
    bool is_torn = scanner->names_modules && !cursor_remaining(&scanner->lines.cursor) && !bytes_end_with(line, ")");
    scanner->sample->lost_callers |= scanner->has_gap || is_torn;
    if (scanner->sample->lost_callers)
        return false;
    scanner->names_modules |= frame.module.size > 0;
    push_frame(scanner, &frame);
    scanner->chain_indent = text_lines_indent(&scanner->lines, line);
    return true;
}

static bool scan_source_line(struct script_scanner *scanner, struct bytes line)
{
    struct script_source_line source;
    if (!scanner->sample || scanner->sample->lost_callers || !script_parse_source_line(line, &source))
        return false;
    ensure_frame(scanner);
    struct scanned_frame *frame = vector_last(&scanner->batch.frames);
    frame->file = source.file;
    frame->line = source.line;
    frame->text.inlined |= source.inlined;
    return true;
}

/* In bare text, only the layout tells a header from a frame that has lost its tab. */
static bool parse_header(const struct script_scanner *scanner, struct bytes line, struct script_header *header)
{
    enum header_form form = parse_any_header(&scanner->lines, line, header);
    bool continues_chain = scanner->sample && !scanner->follows_blank && !scanner->sample->header.has_padded_frame &&
                           text_lines_indent(&scanner->lines, line);
    return form != HEADER_NONE && form >= scanner->form &&
           (form == HEADER_TIMED || header->has_ids || !continues_chain);
}

/* Source text, registers and instruction bytes after a call chain, and the further lines of other records. */
static bool is_extra_line(const struct script_scanner *scanner, struct bytes line, uint8_t indent)
{
    return bytes_start_with(line, "PERF_RECORD_") || bytes_start_with(line, "|") ||
           (!scanner->follows_blank &&
            (scanner->sample ? indent == ' ' && scanner->chain_indent == '\t' : indent && scanner->in_other_record));
}

static void skip_line(struct script_scanner *scanner, struct bytes line, uint8_t indent)
{
    if (!is_extra_line(scanner, line, indent))
        text_lines_reject(&scanner->lines);
    scanner->has_gap = true;
    /* After a blank line it was a header, and what follows belongs to another sample. */
    if (scanner->follows_blank && !indent)
        finish_sample(scanner);
}

/* A thread's name may start as a comment does. */
static bool is_header_of_frames(const struct script_scanner *scanner, struct bytes line)
{
    struct script_header header;
    return text_lines_next_byte(&scanner->lines) == '\t' && script_parse_timed_header(line, &header) && header.has_ids;
}

static bool starts_chain_without_header(const struct script_scanner *scanner)
{
    return scanner->sample ? scanner->form <= HEADER_BARE && scanner->follows_blank && scanner->chain_indent
                           : scanner->form == HEADER_NONE || (scanner->form == HEADER_BARE && scanner->follows_blank);
}

/* perf indents frames with a tab. Where that has become spaces, a frame is a line that is not a header.
 * False, with nothing done, if the line starts a record and `may_start` is false. */
static bool scan_line(struct script_scanner *scanner, struct bytes line, bool may_start)
{
    uint8_t indent = text_lines_indent(&scanner->lines, line);
    if (indent == '\t' && starts_chain_without_header(scanner)) {
        if (!may_start)
            return false;
        start_record(scanner, &(struct script_header){});
    }
    if (indent == '\t' && scan_frame(scanner, line))
        return true;
    struct script_header header;
    if (line_is_comment(line) && !is_header_of_frames(scanner, line)) {
        vector_push(&scanner->batch.comments, line);
    } else if (parse_header(scanner, line, &header)) {
        if (!may_start)
            return false;
        start_record(scanner, &header);
    } else if (!indent ||
               !((scanner->chain_indent != '\t' && scan_frame(scanner, line)) || scan_source_line(scanner, line))) {
        skip_line(scanner, line, indent);
    }
    return true;
}

bool script_scan(struct script_scanner *scanner)
{
    struct text_lines *lines = &scanner->lines;
    scanner->batch.samples.count = scanner->batch.frames.count = scanner->batch.comments.count = 0;
    size_t full_at = lines->cursor.offset + BATCH_SIZE, offset = lines->cursor.offset;
    uint64_t number = lines->number;
    for (struct bytes line; text_lines_next_or_comment(lines, &line);) {
        scanner->follows_blank = lines->number > number + 1;
        if (!scan_line(scanner, line, offset < full_at))
            break;
        offset = lines->cursor.offset;
        number = lines->number;
    }
    finish_sample(scanner);
    cursor_seek(&lines->cursor, offset);
    lines->number = number;
    return offset >= full_at;
}
