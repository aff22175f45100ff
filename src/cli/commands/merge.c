#include "analysis/merge.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "profile/sonde_file.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *output_path;

static const struct option_spec merge_options[] = {
    {"output", 'o', OPTION_STRING, &output_path, "FILE", "the profile to write; it may be one of the inputs"},
    {},
};

struct merging {
    const struct invocation *invocation;
    struct input_file *inputs; /* One for each operand. Only pipes stay open, since they cannot be read again. */
    struct loaded_profile loaded;
    struct merge merge;
    struct sonde_writer *writer;
};

static bool can_reopen(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

static struct error *add_input(struct merging *merging, int index)
{
    const char *path = merging->invocation->operands[index];
    struct input_file *input = &merging->inputs[index];
    struct loaded_profile *loaded = &merging->loaded;
    if (!input->format)
        TRY(input_file_init(input, path));
    profile_deinit(&loaded->profile);
    TRY(loaded_profile_read_input(loaded, input));
    TRY(merge_add(&merging->merge, &(struct merge_input){&loaded->profile, input->shown_path,
                                                         reading_selection.metric ? loaded->metric : -1}));
    if (can_reopen(path)) {
        input_file_deinit(input);
        *input = (struct input_file){};
    }
    return nullptr;
}

/* The writer holds events compressed and writes nothing until the end, so starting again costs only time. */
static struct error *write_merged(struct merging *merging, int fd)
{
    int count = merging->invocation->operand_count;
    do {
        sonde_writer_destroy(merging->writer);
        merge_restart(&merging->merge);
        merging->writer = sonde_writer_create(&merging->merge.result, fd, output_path);
        for (int index = 0; index < count; index++) {
            progress_report("Merging", (uint64_t)index, (uint64_t)count);
            TRY(add_input(merging, index));
        }
        merging->loaded.shows_notes = true; /* Each warning has been given once. */
    } while (merging->merge.must_repeat);
    merge_finish(&merging->merge);
    return sonde_writer_finish(merging->writer);
}

static void merging_deinit(struct merging *merging)
{
    sonde_writer_destroy(merging->writer);
    merge_deinit(&merging->merge);
    loaded_profile_deinit(&merging->loaded);
    for (int index = 0; index < merging->invocation->operand_count; index++)
        input_file_deinit(&merging->inputs[index]);
    free(merging->inputs);
}

static struct error *run_merge(struct invocation *invocation)
{
    if (!output_path || invocation->operand_count == 0)
        return error_usage("name the result and the inputs, as in `sonde merge -o all.sonde rank*.sonde`");
    bool to_standard_output = strcmp(output_path, "-") == 0;
    if (to_standard_output && isatty(STDOUT_FILENO))
        return error_usage("a profile is binary; give -o FILE, or redirect the output");
    /* The result holds names as linked, and demangling them would make one function of several. */
    reading_selection.no_demangle |= !selection_changes_cost(&reading_selection);

    CLEANUP(merging_deinit)
    struct merging merging = {
        .invocation = invocation,
        .inputs = memory_zeroed((size_t)invocation->operand_count, sizeof *merging.inputs),
        .loaded = {.keep_events = true, .keep_code = true},
    };
    CLEANUP(output_file_deinit) struct output_file output = {};
    TRY(output_file_init(&output, to_standard_output ? "/dev/stdout" : output_path, 0666));
    TRY(write_merged(&merging, output.fd));
    /* `-o *.sonde` is an easy slip, so what was there is kept. */
    TRY(output_file_publish(&output, true));
    console_clear_progress();
    if (merging.merge.any_lacks_first_metric)
        console_message("the inputs measured different things, which stay apart in %s; choose one with --metric",
                        output_path);
    return nullptr;
}

const struct command merge_command = {
    .name = "merge",
    .summary = "add up profiles from many runs, ranks or hosts",
    .operands = "-o OUT FILE...",
    .example = "sonde merge -o all.sonde rank*.sonde",
    .options = {merge_options, reading_options},
    .run = run_merge,
};
