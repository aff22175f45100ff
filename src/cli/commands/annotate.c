#include "analysis/find_function.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "render/annotation_report.h"

#include <unistd.h>

static struct {
    int format;
    bool source, assembly, all;
    string_vector source_directories;
} options;

static const struct option_spec annotate_options[] = {
    {"source", 0, OPTION_FLAG, &options.source, nullptr, "only the source"},
    {"asm", 0, OPTION_FLAG, &options.assembly, nullptr, "only the assembly"},
    {"all", 0, OPTION_FLAG, &options.all, nullptr, "do not fold cold stretches"},
    {"source-dir", 0, OPTION_STRINGS, &options.source_directories, "DIR", "find moved source here"},
    {"format", 0, OPTION_CHOICE, &options.format, "text|json|csv|markdown", "the form of the output"},
    {},
};

static struct error *take_operands(const struct invocation *invocation, const char **path, const char **name)
{
    if (invocation->operand_count == 0 || invocation->operand_count > 2)
        return error_usage("name one function, as in `sonde annotate main`; quote a name that has spaces");
    *name = invocation->operands[invocation->operand_count - 1];
    struct invocation file_only = {invocation->operands, invocation->operand_count - 1};
    struct error *error = reading_path(&file_only, path);
    if (error && file_only.operand_count == 0 && strchr(*name, '.') && access(*name, R_OK) == 0) {
        error_destroy(error);
        return error_usage("name a function after the file, as in `sonde annotate %s main`", *name);
    }
    return error;
}

/* "0x1149" is the function that holds that address. NO_ID when there is no single one. */
static uint32_t function_at(const struct profile *profile, const struct flat_profile *flat, const char *name)
{
    char *end;
    uint64_t address = strtoull(name, &end, 16);
    uint32_t found = NO_ID;
    for (uint32_t id = 0; strncmp(name, "0x", 2) == 0 && !*end && id < flat->count; id++) {
        const struct function *function = &profile->functions.items[id];
        if (flat->rows[id].present && address - function->address < function->size) {
            if (found != NO_ID)
                return NO_ID;
            found = id;
        }
    }
    return found;
}

/* The annotator has each function's total already, which spares building a call tree to choose among them. */
static struct error *choose_function(const struct profile *profile, const struct annotator *annotator, const char *name,
                                     uint32_t *function)
{
    CLEANUP(flat_profile_deinit)
    struct flat_profile flat = {memory_zeroed(profile->functions.count, sizeof *flat.rows), profile->functions.count};
    for (uint32_t id = 0; id < flat.count; id++) {
        struct annotated_cost cost = annotator_function_cost(annotator, id);
        flat.rows[id] = (struct flat_row){cost.self, cost.total, .present = cost.total || cost.self};
    }
    *function = function_at(profile, &flat, name);
    return *function == NO_ID ? find_function(profile, &flat, name, function) : nullptr;
}

static void write_annotation(const struct loaded_profile *loaded, const struct annotation *annotation)
{
    struct annotation_report report = {
        annotation,
        &loaded->profile,
        loaded->metric,
        .shows_source = options.source || !options.assembly,
        .shows_assembly = options.assembly || !options.source,
        .unfolded = options.all,
    };
    vector_for_each (cost, &loaded->profile.costs) {
        if (cost->metric == loaded->metric) {
            report.totals.total = cost_add(report.totals.total, cost->value);
            report.totals.samples += cost->samples;
        }
    }
    console_clear_progress();
    if (options.format == TABLE_TEXT) {
        struct terminal terminal = terminal_of(stdout);
        annotation_write_text(&report, &terminal);
        return;
    }
    annotation_write_tables(&report, options.format, stdout);
    vector_for_each (note, &annotation->notes)
        if (options.format != TABLE_JSON)
            console_message("%s", *note);
}

static struct error *run_annotate(struct invocation *invocation)
{
    const char *path = nullptr, *name = nullptr;
    TRY(take_operands(invocation, &path, &name));
    vector_for_each (directory, &options.source_directories)
        if (access(*directory, X_OK) != 0)
            return error_errno("--source-dir %s", *directory);
    CLEANUP(loaded_profile_deinit) struct loaded_profile loaded = {.keep_code = true, .defers_lines = true};
    TRY(loaded_profile_read(&loaded, path));

    struct annotator_options settings = {.without_cold_text = options.format == TABLE_TEXT && !options.all,
                                         .without_demangling = reading_selection.no_demangle,
                                         .without_inlining = reading_selection.no_inline,
                                         .source_directories = options.source_directories};
    struct annotator *annotator = annotator_create(&loaded.profile, loaded.metric, &settings);
    uint32_t function;
    struct error *error = choose_function(&loaded.profile, annotator, name, &function);
    if (!error) {
        CLEANUP(annotation_deinit) struct annotation annotation = {};
        annotation_init(&annotation, annotator, function);
        write_annotation(&loaded, &annotation);
    }
    annotator_destroy(annotator);
    return error;
}

const struct command annotate_command = {
    .name = "annotate",
    .summary = "show a function's source lines and instructions with their cost",
    .operands = "[FILE] FUNCTION",
    .example = "sonde annotate parse\nsonde annotate perf.data Matrix::multiply --asm",
    .options = {annotate_options, reading_options},
    .run = run_annotate,
};
