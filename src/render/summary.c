#include "render/summary.h"

#include "render/report_tables.h"

enum { SUMMARY_ROWS = 15, BRIEF_SHORTFALLS = 4, SUMMARY_WIDTH_IN_A_LOG = 120 };
constexpr double SLIGHT_SHARE = 0.005;

void summary_print_heading(const struct terminal *terminal, const struct profile *profile, uint16_t metric,
                           const struct quality *quality)
{
    struct unit unit = unit_of_metric(profile, metric);
    const char *name = profile_text(profile, profile->metrics.items[metric].name);
    AUTO_VECTOR struct buffer totals = {};
    buffer_printf(&totals, "%s ", quality->total ? format_amount(quality->total, unit).text : "No");
    bool unit_is_shown = strcmp(unit.name, "ns") == 0 || strcmp(unit.name, "bytes") == 0;
    if (*unit.name && !unit_is_shown && strcmp(unit.name, "count") != 0 && strcmp(unit.name, name) != 0)
        buffer_printf(&totals, "%s of ", unit.name);
    buffer_printf(&totals, "%s%s", unit_is_shown && quality->total ? "of " : "", name);
    if (quality->samples)
        buffer_printf(&totals, " in %s sample%s", format_count(quality->samples).text,
                      quality->samples == 1 ? "" : "s");

    if (profile->run.command) {
        AUTO_VECTOR struct buffer storage = {};
        AUTO_VECTOR struct buffer command = {};
        size_t width = terminal->width ? terminal->width : SUMMARY_WIDTH_IN_A_LOG;
        text_append_cut(&command, text_made_safe(profile_text(profile, profile->run.command), &storage), width, width);
        terminal_print(terminal, STYLE_BOLD, "%s", buffer_string(&command));
        fputc('\n', terminal->out);
    }
    terminal_print_wrapped(terminal, STYLE_PLAIN, "", buffer_string(&totals));
}

static void print_shortfall(const struct terminal *terminal, const struct shortfall *shortfall, bool complete)
{
    AUTO_FREE char *prefix = memory_printf("%7s ", format_share(shortfall->share).text);
    AUTO_FREE char *text =
        memory_printf("%s%s%s.", shortfall->cause, shortfall->cure ? "; " : "", shortfall->cure ? shortfall->cure : "");
    terminal_print_wrapped(terminal, STYLE_PLAIN, prefix, text);
    if (complete && shortfall->detail)
        terminal_print_wrapped(terminal, STYLE_DIM, "        ", shortfall->detail);
}

static void print_losses(const struct terminal *terminal, const struct run_facts *run)
{
    if (run->lost_samples)
        terminal_print_wrapped(terminal, STYLE_PLAIN, "        ",
                               "Samples were lost because the recorder fell behind; lower -F, or allow it larger "
                               "buffers (`ulimit -l`, or perf's -m).");
    if (run->throttled_samples)
        terminal_print_wrapped(terminal, STYLE_PLAIN, "        ",
                               "The kernel throttled sampling because it took too long; lower -F.");
}

static bool has_warning(const struct profile *profile)
{
    vector_for_each (note, &profile->notes)
        if (note->is_loss)
            return true;
    return false;
}

void summary_print_verdict(const struct terminal *terminal, const struct profile *profile, uint16_t metric,
                           const struct quality *quality, bool complete)
{
    const struct run_facts *run = &profile->run;
    AUTO_VECTOR struct buffer verdict = {};
    if (quality->total == 0 && quality->samples == 0)
        buffer_printf(&verdict, "Nothing was measured here%s",
                      has_warning(profile) ? "" : ": the run was too short, or the selection too narrow");
    else
        buffer_printf(&verdict, "%s whole stacks, %s named", format_share(quality->complete_stacks).text,
                      format_share(quality->named).text);
    if (run->lost_samples || (quality->samples && !profile->metrics.items[metric].exact))
        buffer_printf(&verdict, ", %s samples lost", run->lost_samples ? format_count(run->lost_samples).text : "no");
    if (run->throttled_samples)
        buffer_printf(&verdict, ", %s throttled", format_count(run->throttled_samples).text);
    bool is_good = quality->total && quality->complete_stacks >= 0.97 && quality->named >= 0.97 && !run->lost_samples;
    buffer_append_string(&verdict, ".");
    terminal_print_wrapped(terminal, is_good ? STYLE_GREEN : STYLE_YELLOW, "Verdict: ", buffer_string(&verdict));

    size_t shown = 0;
    vector_for_each (shortfall, &quality->shortfalls) {
        if (!complete && shown && (shown == BRIEF_SHORTFALLS || shortfall->share < SLIGHT_SHARE))
            break;
        print_shortfall(terminal, shortfall, complete);
        shown++;
    }
    if (shown < quality->shortfalls.count) {
        terminal_print(terminal, STYLE_DIM, "        `sonde info` lists %zu more.", quality->shortfalls.count - shown);
        fputc('\n', terminal->out);
    }
    print_losses(terminal, run);
    vector_for_each (note, &profile->notes)
        terminal_print_wrapped(terminal, note->is_loss ? STYLE_YELLOW : STYLE_PLAIN,
                               note->is_loss ? "Warning: " : "Note: ", profile_text(profile, note->text));
}

void summary_print(const struct terminal *terminal, const struct profile *profile)
{
    struct terminal bounded = *terminal;
    bounded.width = terminal->width ? terminal->width : SUMMARY_WIDTH_IN_A_LOG;
    CLEANUP(quality_deinit) struct quality quality = {};
    quality_init(&quality, profile, 0);
    summary_print_heading(&bounded, profile, 0, &quality);

    CLEANUP(table_deinit) struct table table = {.is_excerpt = true};
    report_table_fill(&table, profile, 0, BY_FUNCTION, &(struct row_filter){.max_rows = SUMMARY_ROWS});
    fputs(table.order.count ? "\n" : "", terminal->out);
    table_write_text(&table, &bounded);
    fputc('\n', terminal->out);
    summary_print_verdict(terminal, profile, 0, &quality, false);
}

void summary_write_json_totals(struct json *json, const struct profile *profile, uint16_t metric,
                               const struct quality *quality)
{
    struct unit unit = unit_of_metric(profile, metric);
    json_string(json, "metric", profile_text(profile, profile->metrics.items[metric].name));
    json_string(json, "unit", unit.name);
    json_fixed(json, "total", quality->total, unit.decimals);
    if (quality->samples || (quality->total == 0 && !profile->metrics.items[metric].exact))
        json_integer(json, "samples", (int64_t)quality->samples);
}

void summary_write_json_verdict(struct json *json, const struct profile *profile, const struct quality *quality)
{
    json_break_line(json);
    json_begin_object(json, "quality");
    json_real(json, "complete_stacks", quality->complete_stacks);
    json_real(json, "named", quality->named);
    json_integer(json, "lost_samples", (int64_t)profile->run.lost_samples);
    json_integer(json, "throttled_samples", (int64_t)profile->run.throttled_samples);
    json_begin_array(json, "shortfalls");
    vector_for_each (shortfall, &quality->shortfalls) {
        json_break_line(json);
        json_begin_object(json, nullptr);
        json_real(json, "share", shortfall->share);
        json_string(json, "cause", shortfall->cause);
        if (shortfall->cure)
            json_string(json, "cure", shortfall->cure);
        if (shortfall->detail)
            json_string(json, "detail", shortfall->detail);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_break_line(json);
    json_begin_array(json, "notes");
    vector_for_each (note, &profile->notes)
        json_string(json, nullptr, profile_text(profile, note->text));
    json_end_array(json);
}
