/* Source lines and instructions for the costliest functions, as many as fit. web/views/annotation.js shows them. */
#include "render/html/page.h"
#include "render/text.h"

#include <math.h>

enum {
    TEXT_BUDGET = 2 << 20,    /* Before compression, which leaves about a fifth. */
    DECODING_BUDGET = 250000, /* Instructions. Most are cold and take no room, but each takes time. */
    MOST_METRICS = 4,
    LONGEST_LINE = 400,
    SELF_PREFERENCE = 8, /* Cost in a function's own code says more than cost in its calls. */
};

struct writer {
    const struct page *page;
    struct json json;
    struct buffer scratch;
    size_t decoded;
};

static void write_cost(struct json *json, struct annotated_cost cost)
{
    if (cost.self || cost.inlined)
        json_integer(json, "own", annotated_cost_own(cost));
    if (cost.total)
        json_integer(json, "total", cost.total);
}

static void write_line(struct writer *writer, const struct annotated_line *line)
{
    struct json *json = &writer->json;
    json_begin_object(json, nullptr);
    json_integer(json, "line", line->number);
    if (line->text) {
        writer->scratch.count = 0;
        buffer_printf(&writer->scratch, "%.*s", LONGEST_LINE, line->text);
        json_string(json, "text", buffer_string(&writer->scratch));
    }
    write_cost(json, line->cost);
    if (line->callee != NO_ID && writer->page->sources[0].function_ids[line->callee] != NO_ID)
        json_integer(json, "callee", writer->page->sources[0].function_ids[line->callee]);
    json_end_object(json);
}

static void write_listing(struct writer *writer, const struct annotation *annotation,
                          const struct annotated_listing *listing)
{
    struct json *json = &writer->json;
    json_begin_object(json, nullptr);
    json_string(json, "file", listing->file ? listing->file->path : "");
    if (listing->function != annotation->function)
        json_string(json, "inlined", profile_function_name(writer->page->sources[0].profile, listing->function));
    json_begin_array(json, "lines");
    for (size_t i = 0; i < listing->line_count; i++) {
        const struct annotated_line *line = &annotation->lines.items[listing->first_line + i];
        if (!line->cold || (line->text && listing->line_count <= SHORT_LISTING))
            write_line(writer, line);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_instruction(struct json *json, const struct annotated_instruction *instruction, uint64_t base,
                              bool follows_gap)
{
    json_begin_object(json, nullptr);
    json_integer(json, "offset", (int64_t)(instruction->address - base));
    json_string(json, "text", instruction->text);
    write_cost(json, instruction->cost);
    if (instruction->line)
        json_integer(json, "line", instruction->line);
    if (instruction->jumps_within)
        json_integer(json, "target", (int64_t)(instruction->target - base));
    else if (instruction->comment)
        json_string(json, "comment", instruction->comment);
    if (follows_gap)
        json_bool(json, "followsGap", true);
    json_end_object(json);
}

static void write_instructions(struct json *json, const struct annotation *annotation)
{
    uint64_t base = annotation->instructions.count ? annotation->instructions.items[0].address : 0;
    json_string(json, "base", format_address(base).text);
    json_begin_array(json, "instructions");
    bool skipped = false;
    vector_for_each (instruction, &annotation->instructions) {
        bool skips = instruction->cold && annotation->instructions.count > SHORT_LISTING;
        if (!skips)
            write_instruction(json, instruction, base, skipped || instruction->follows_gap);
        skipped = skips;
    }
    json_end_array(json);
}

static void write_annotation(struct writer *writer, struct annotator *annotator, uint32_t function, uint32_t metric)
{
    struct json *json = &writer->json;
    CLEANUP(annotation_deinit) struct annotation annotation = {};
    annotation_init(&annotation, annotator, function);
    writer->decoded += annotation.instructions.count;
    json_begin_object(json, nullptr);
    json_integer(json, "fn", writer->page->sources[0].function_ids[function]);
    json_integer(json, "metric", metric);
    write_cost(json, annotation.cost);
    json_begin_array(json, "notes");
    vector_for_each (note, &annotation.notes)
        json_string(json, nullptr, *note);
    json_end_array(json);
    json_begin_array(json, "listings");
    vector_for_each (listing, &annotation.listings)
        write_listing(writer, &annotation, listing);
    json_end_array(json);
    write_instructions(json, &annotation);
    json_end_object(json);
}

struct candidate {
    uint32_t function, metric;
    struct annotator *annotator;
    double rank;
};

typedef VECTOR(struct candidate) candidate_vector;

static int compare_by_falling_rank(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return left->rank != right->rank ? COMPARE(right->rank, left->rank) : COMPARE(left->function, right->function);
}

static void add_candidates(const struct page *page, struct annotator *annotator, uint32_t metric,
                           candidate_vector *candidates)
{
    double whole = 0;
    vector_for_each (cost, &page->sources[0].profile->costs)
        whole += cost->metric == page->metrics[metric].metric ? fabs((double)cost->value) : 0;
    for (size_t id = MADE_UP_FUNCTIONS; whole > 0 && id < page->functions.count; id++) {
        uint32_t function = page->functions.items[id].function;
        struct annotated_cost cost = annotator_function_cost(annotator, function);
        double rank = ((double)annotated_cost_own(cost) * SELF_PREFERENCE + (double)cost.total) / whole;
        if (rank > 0)
            vector_push(candidates, (struct candidate){function, metric, annotator, rank});
    }
}

static bool has_lines_or_code(const struct profile *profile)
{
    vector_for_each (frame, &profile->frames)
        if (frame->line)
            return true;
    vector_for_each (location, &profile->locations)
        if (location->code || location->disassembly)
            return true;
    return false;
}

void page_write_annotations(struct page *page, const struct annotator_options *options)
{
    struct profile *profile = page->sources[0].profile;
    if (!has_lines_or_code(profile))
        return;
    struct annotator_options quick = *options;
    quick.without_cold_text = true;
    struct annotator *annotators[MOST_METRICS] = {};
    AUTO_VECTOR candidate_vector candidates = {};
    for (uint32_t i = 0; i < MIN(page->metric_count, MOST_METRICS); i++) {
        uint32_t metric = i == MOST_METRICS - 1 ? MAX(i, page->first_shown_metric) : i;
        annotators[i] = annotator_create(profile, page->metrics[metric].metric, &quick);
        add_candidates(page, annotators[i], metric, &candidates);
    }
    vector_sort(&candidates, compare_by_falling_rank);

    CLEANUP(text_block_deinit) struct text_block block;
    text_block_init(&block);
    struct writer writer = {page, {block.out}};
    json_begin_object(&writer.json, nullptr);
    json_bool(&writer.json, "withSource", !options->without_source);
    json_begin_array(&writer.json, "annotations");
    vector_for_each (next, &candidates) {
        if (text_block_bytes(&block).size > TEXT_BUDGET || writer.decoded > DECODING_BUDGET)
            break;
        write_annotation(&writer, next->annotator, next->function, next->metric);
    }
    json_end_array(&writer.json);
    json_end_object(&writer.json);
    payload_write_block(page->out, "annotations", text_block_bytes(&block));
    vector_deinit(&writer.scratch);
    for (size_t i = 0; i < MOST_METRICS; i++)
        annotator_destroy(annotators[i]);
}
