/* An annotation for people: the source, and then the assembly with the source between its instructions. */
#include "render/annotation_report.h"

#include <inttypes.h>

enum { TAB_STOP = 8, SHARE_WIDTH = 6, NAME_WIDTH = 48, WIDEST_REMARK = 120, NARROWEST_TEXT = 16 };
constexpr double HOT_SHARE = 0.05;
constexpr double WARM_SHARE = 0.005;
constexpr double SLIGHT_INLINED_SHARE = 0.005;

struct page {
    const struct annotation_report *report;
    const struct annotation *annotation;
    const struct terminal *terminal;
    struct unit unit;
    int amount_width, calls_width; /* The second is 0 when no call has cost. */
    int place_width;               /* Of a line number or an address. */
    struct buffer text;
};

static int margin_width(const struct page *page)
{
    return SHARE_WIDTH + 2 + page->amount_width + 2 + (page->calls_width ? page->calls_width + 2 : 0);
}

/* printf pads by bytes, and "µs" has more of those than columns. */
static void print_right(const struct page *page, enum text_style style, int width, const char *text)
{
    terminal_print(page->terminal, style, "%*s%s  ", MAX(width - (int)text_width(text), 0), "", text);
}

static void print_cost(const struct page *page, struct annotated_cost cost)
{
    double share = cost_share(cost.total, page->annotation->cost.total);
    enum text_style style = share >= HOT_SHARE ? STYLE_RED : share >= WARM_SHARE ? STYLE_YELLOW : STYLE_PLAIN;
    int64_t in_calls = annotated_cost_in_calls(cost);
    print_right(page, style, SHARE_WIDTH, cost.total ? format_share(share).text : "");
    print_right(page, style, page->amount_width, cost.total ? format_amount(cost.total, page->unit).text : "");
    if (page->calls_width)
        print_right(page, STYLE_DIM, page->calls_width, in_calls ? format_amount(in_calls, page->unit).text : "");
}

static void print_titles(const struct page *page, const char *place)
{
    print_right(page, STYLE_BOLD, SHARE_WIDTH, "Share");
    print_right(page, STYLE_BOLD, page->amount_width, "Total");
    if (page->calls_width)
        print_right(page, STYLE_BOLD, page->calls_width, "In calls");
    terminal_print(page->terminal, STYLE_BOLD, "%*s", page->place_width, place);
    fputc('\n', page->terminal->out);
}

/* Only the name is shortened to fit. */
struct remark {
    const char *before, *name, *after;
};

/* Ends a row with the page's safe text and then a remark, as far as there is room after `used` columns. */
static void finish_row(struct page *page, enum text_style style, size_t used, const struct remark *remark)
{
    size_t width = page->terminal->width;
    size_t room = width ? MAX(width - MIN(width, used), NARROWEST_TEXT) : SIZE_MAX;
    AUTO_VECTOR struct buffer cut = {};
    text_append_cut(&cut, buffer_string(&page->text), room, room);
    terminal_print(page->terminal, style, "%s", buffer_string(&cut));
    room -= text_width(buffer_string(&cut));
    size_t frame = remark ? 2 + text_width(remark->before) + text_width(remark->after) : 0;
    if (remark && room >= frame + NARROWEST_TEXT / 2) {
        cut.count = 0;
        text_append_symbol(&cut, remark->name, width ? room - frame : WIDEST_REMARK);
        terminal_print(page->terminal, STYLE_CYAN, "  %s%s%s", remark->before, buffer_string(&cut), remark->after);
    }
    fputc('\n', page->terminal->out);
    page->text.count = 0;
}

static void append_source(struct buffer *out, const char *text)
{
    AUTO_FREE char *copy = memory_printf("%s", text);
    size_t start = out->count;
    for (char *rest = copy; rest;) {
        text_append_safe(out, strsep(&rest, "\t"));
        if (rest)
            buffer_printf(out, "%*s", (int)(TAB_STOP - text_width(buffer_string(out) + start) % TAB_STOP), "");
    }
}

static void print_fold(struct page *page, struct annotated_cost cost, size_t count, const char *things)
{
    print_cost(page, cost);
    terminal_print(page->terminal, STYLE_DIM, "%*s… %zu cold %s", page->place_width - 1, "", count, things);
    fputc('\n', page->terminal->out);
}

static void print_line(struct page *page, const struct annotated_line *line)
{
    print_cost(page, line->cost);
    terminal_print(page->terminal, STYLE_DIM, "%*s", page->place_width,
                   line->number ? format_fixed(line->number, 0).text : "?");
    const char *text = line->text ? line->text : line->number ? "" : "(no line)";
    buffer_append_string(&page->text, *text ? "  " : "");
    append_source(&page->text, text);
    bool has_callee = line->callee != NO_ID && line->cost.total != line->cost.self;
    struct remark remark = {"→ ", has_callee ? profile_function_name(page->report->profile, line->callee) : nullptr,
                            line->cost.inlined > annotated_cost_in_calls(line->cost) ? " (inlined)" : ""};
    finish_row(page, STYLE_PLAIN, (size_t)margin_width(page) + (size_t)page->place_width,
               has_callee ? &remark : nullptr);
}

static void print_listing(struct page *page, const struct annotated_listing *listing)
{
    const struct source_file *file = listing->file;
    const char *path = file->found_path ? file->found_path : *file->path ? file->path : "no source file";
    if (listing->function != page->annotation->function) {
        text_append_symbol(&page->text, profile_function_name(page->report->profile, listing->function),
                           page->terminal->width ? NAME_WIDTH : WIDEST_REMARK);
        buffer_append_string(&page->text, ", inlined above, in ");
    }
    buffer_printf(&page->text, "%s%s", path, file->state == SOURCE_NEWER ? " (newer than the program)" : "");
    fputc('\n', page->terminal->out);
    terminal_print_wrapped(page->terminal, STYLE_BOLD, "", buffer_string(&page->text));
    page->text.count = 0;
    print_titles(page, "Line");

    const struct annotated_line *line = page->annotation->lines.items + listing->first_line;
    const struct annotated_line *first = line, *end = line + listing->line_count;
    while (line < end) {
        struct annotated_cost folded = {};
        size_t count = 0;
        for (; line < end && line->cold && !page->report->unfolded; line++, count++)
            annotated_cost_add(&folded, line->cost);
        if (count) {
            print_fold(page, folded, count, "lines");
            continue;
        }
        if (line > first && line[-1].text && line[-1].number + 1 != line->number && !line[-1].cold)
            fprintf(page->terminal->out, "%*s…\n", margin_width(page) + page->place_width - 1, "");
        print_line(page, line++);
    }
}

static void print_source(struct page *page)
{
    page->place_width = (int)strlen("Line");
    vector_for_each (line, &page->annotation->lines)
        page->place_width = MAX(page->place_width, (int)strlen(format_fixed(line->number, 0).text));
    size_t slight = 0;
    vector_for_each (listing, &page->annotation->listings) {
        const struct annotated_cost *whole = &page->annotation->cost;
        bool matters = cost_share(listing->cost.total, whole->total) >= SLIGHT_INLINED_SHARE ||
                       cost_share(annotated_cost_own(listing->cost), annotated_cost_own(*whole)) >= HOT_SHARE;
        if (listing->function == page->annotation->function || matters || page->report->unfolded)
            print_listing(page, listing);
        else
            slight++;
    }
    if (slight)
        fprintf(page->terminal->out, "\n… %zu cold inlined function%s\n", slight, slight == 1 ? "" : "s");
}

static bool same_position(const struct annotated_instruction *a, const struct annotated_instruction *b)
{
    return a->file == b->file && a->line == b->line && a->inlined_file == b->inlined_file &&
           a->inlined_line == b->inlined_line;
}

static void append_position(struct buffer *out, const struct source_file *file, uint32_t line)
{
    text_append_safe(out, file ? path_base_name(file->path) : "?");
    buffer_printf(out, ":%u", line);
}

static void print_position(struct page *page, const struct annotated_instruction *instruction)
{
    const struct source_file *file = instruction->file;
    uint32_t line = instruction->line;
    append_position(&page->text, file, line);
    if (instruction->inlined_function) {
        buffer_append_string(&page->text, " → ");
        text_append_symbol(&page->text, instruction->inlined_function, NAME_WIDTH / 2);
        buffer_append_string(&page->text, " ");
        file = instruction->inlined_file;
        line = instruction->inlined_line;
        append_position(&page->text, file, line);
    }
    struct bytes source = file && page->report->shows_source ? source_file_line(file, line) : (struct bytes){};
    if (source.size) {
        AUTO_FREE char *text = memory_printf("%.*s", (int)MIN(source.size, LONGEST_SOURCE_LINE), source.data);
        buffer_append_string(&page->text, "  ");
        append_source(&page->text, text + strspn(text, " \t"));
    }
    fprintf(page->terminal->out, "%*s", margin_width(page), "");
    finish_row(page, STYLE_GREEN, (size_t)margin_width(page), nullptr);
}

static void print_instruction(struct page *page, const struct annotated_instruction *instruction)
{
    print_cost(page, instruction->cost);
    terminal_print(page->terminal, STYLE_DIM, "%*" PRIx64 " %s ", page->place_width, instruction->address,
                   instruction->is_target ? ">" : " ");
    text_append_safe(&page->text, instruction->text);
    const char *arrow = !instruction->jumps_within ? "" : instruction->target <= instruction->address ? "↑ " : "↓ ";
    struct remark remark = {arrow, instruction->comment ? instruction->comment : "", ""};
    finish_row(page, STYLE_PLAIN, (size_t)margin_width(page) + (size_t)page->place_width + 3,
               *arrow || *remark.name ? &remark : nullptr);
}

static void print_assembly(struct page *page)
{
    const struct annotated_instruction *next = page->annotation->instructions.items, *previous = nullptr;
    const struct annotated_instruction *end = next + page->annotation->instructions.count;
    page->place_width = (int)MAX(strlen("Address"), strlen(format_address(end[-1].address).text) - 2);
    fputc('\n', page->terminal->out);
    print_titles(page, "Address");
    while (next < end) {
        struct annotated_cost folded = {};
        size_t count = 0;
        for (; next < end && next->cold && !page->report->unfolded; next++, count++)
            annotated_cost_add(&folded, next->cost);
        if (count) {
            print_fold(page, folded, count, "instructions");
            previous = nullptr;
            continue;
        }
        if (previous && next->follows_gap)
            fprintf(page->terminal->out, "%*s…\n", margin_width(page) + page->place_width - 1, "");
        if ((next->line || next->inlined_line) && !(previous && same_position(previous, next)))
            print_position(page, next);
        print_instruction(page, next);
        previous = next++;
    }
}

static void append_part(struct page *page, int64_t part, const char *where)
{
    if (part)
        buffer_printf(&page->text, "; %s %s", format_amount(part, page->unit).text, where);
}

static void print_heading(struct page *page)
{
    const struct annotation *annotation = page->annotation;
    const struct profile *profile = page->report->profile;
    const struct function *function = &profile->functions.items[annotation->function];
    terminal_print_wrapped(page->terminal, STYLE_BOLD, "", profile_function_name(profile, annotation->function));
    buffer_append_string(&page->text, profile_module_name(profile, function->module));
    if (annotation->has_address)
        buffer_printf(&page->text, " at 0x%" PRIx64, annotation->address);
    if (annotation->section)
        buffer_printf(&page->text, " (%s+0x%" PRIx64 ", file offset 0x%" PRIx64 ")", annotation->section,
                      annotation->section_offset, annotation->file_offset);
    if (page->text.count)
        terminal_print_wrapped(page->terminal, STYLE_PLAIN, "", buffer_string(&page->text));
    page->text.count = 0;
    buffer_printf(&page->text, "Total %s, %s of %s", format_amount(annotation->cost.total, page->unit).text,
                  format_share(cost_share(annotation->cost.total, page->report->totals.total)).text,
                  profile_text(profile, profile->metrics.items[page->report->metric].name));
    append_part(page, annotation->cost.self, "self");
    append_part(page, annotation->cost.inlined, "in inlined code");
    append_part(page, annotated_cost_in_calls(annotation->cost), "in calls");
    terminal_print_wrapped(page->terminal, STYLE_PLAIN, "", buffer_string(&page->text));
    page->text.count = 0;
}

static bool has_numbered_lines(const struct annotation *annotation)
{
    vector_for_each (line, &annotation->lines)
        if (line->number)
            return true;
    return false;
}

static bool has_known_instructions(const struct annotation *annotation)
{
    vector_for_each (instruction, &annotation->instructions)
        if (instruction->size)
            return true;
    return false;
}

void annotation_write_text(const struct annotation_report *report, const struct terminal *terminal)
{
    const struct annotation *annotation = report->annotation;
    struct page page = {report, annotation, terminal, unit_of_metric(report->profile, report->metric)};
    page.amount_width = (int)MAX(strlen("9.99 ms"), text_width(format_amount(annotation->cost.total, page.unit).text));
    if (annotated_cost_in_calls(annotation->cost))
        page.calls_width = MAX(page.amount_width, (int)strlen("In calls"));
    print_heading(&page);

    /* What is asked for and not there gives way to what is. */
    bool has_source = has_numbered_lines(annotation), has_assembly = annotation->instructions.count > 0;
    bool assembly_adds_nothing =
        report->shows_source && (annotation->is_whole_only || !has_known_instructions(annotation));
    if (has_source && (report->shows_source || !has_assembly))
        print_source(&page);
    if (has_assembly && ((report->shows_assembly && !assembly_adds_nothing) || !has_source)) {
        print_assembly(&page);
        if (report->totals.samples && !annotation->is_whole_only) {
            fputc('\n', terminal->out);
            terminal_print_wrapped(terminal, STYLE_DIM, "", "A sample lands just after a slow instruction, not on it.");
        }
    }
    fputs(annotation->notes.count ? "\n" : "", terminal->out);
    vector_for_each (note, &annotation->notes)
        terminal_print_wrapped(terminal, STYLE_YELLOW, "Note: ", *note);
    vector_deinit(&page.text);
}
