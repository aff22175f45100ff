#include "fuzz.h"

#include "analysis/annotation.h"
#include "analysis/mix.h"
#include "analysis/selection.h"
#include "base/file.h"
#include "binary/finder.h"
#include "profile/naming.h"
#include "render/dump.h"
#include "render/info.h"
#include "render/report_tables.h"
#include "render/report_trees.h"
#include "render/summary.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* Folded stacks and the like grow with the square of a stack's depth, which is slow and no fault. */
enum { MOST_STACKS_TO_WRITE = 3000 };

static FILE *nowhere()
{
    static FILE *stream;
    return stream ? stream : (stream = fopen("/dev/null", "w"));
}

static void write_table(struct table *table)
{
    table->row_limit = 20;
    table_write_text(table, &(struct terminal){nowhere(), 70});
    table_write_json(table, &(struct json){nowhere()}, "rows");
    table_write_csv(table, nowhere());
    table_deinit(table);
}

static void view_by_function(struct profile *profile)
{
    CLEANUP(call_tree_deinit) struct call_tree tree = {};
    call_tree_init(&tree, profile, 0, GROUP_FUNCTION);
    struct tree_options shape = {.max_depth = 20, .compact = true};
    struct table down = {}, up = {};
    report_tree_fill(&down, &tree, &shape);
    report_tree_fill_callers(&up, &tree, &shape);
    write_table(&down);
    write_table(&up);
    AUTO_VECTOR flat_edge_vector edges = {};
    CLEANUP(flat_profile_deinit) struct flat_profile flat;
    flat_profile_init(&flat, profile, 0, GROUP_FUNCTION);
    flat_edges_collect(&flat, NO_ID, &edges);

    struct annotator *annotator = annotator_create(profile, 0, &(struct annotator_options){});
    for (uint32_t function = 0; function < MIN(profile->functions.count, 4); function++) {
        struct annotation annotation;
        annotation_init(&annotation, annotator, function);
        annotation_deinit(&annotation);
    }
    annotator_destroy(annotator);
}

static void view_everything(struct profile *profile, uint64_t variety)
{
    summary_print(&(struct terminal){nowhere(), 80}, profile);
    info_write(profile, 0, variety & 1 ? TABLE_JSON : TABLE_TEXT, nowhere());
    static const char *const writers[] = {"sonde",   "folded", "pprof",   "callgrind", "speedscope",
                                          "firefox", "chrome", "dmtrace", "html",      "svg"};
    const struct format *writer;
    if (profile->stacks.count < MOST_STACKS_TO_WRITE &&
        !format_find_writer(writers[variety % ARRAY_COUNT(writers)], &writer))
        error_destroy(writer->write(
            &(struct export_request){profile, .annotation.without_source = true, .output_name = ""}, nowhere()));
    if (variety % 7 == 0) {
        dump_profile(profile, nowhere());
        dump_calls(profile, nowhere());
    }
    view_by_function(profile);
    struct table table = {};
    report_table_fill(&table, profile, 0, (enum report_by)(variety / 10 % (BY_SEGMENT + 1)), &(struct row_filter){});
    write_table(&table);
    struct mix mix;
    mix_init(&mix, profile, 0, (enum mix_grouping)(variety / 80 % 4), (enum mix_split)(variety / 320 % 5));
    mix_deinit(&mix);
}

void fuzz_profile(struct input input, uint64_t seed)
{
    const struct format *format;
    struct error *error = format_recognize(&input, &format);
    if (error) {
        error_destroy(error);
        return;
    }
    uint64_t variety = hash_u64(seed);
    static const struct binary_search search;
    input.finder = binary_finder_create(&search);
    if (format->dump && variety % 5 == 0)
        error_destroy(format->dump(&input, nowhere()));

    struct profile profile;
    profile_init(&profile, input.finder);
    profile.keep_events = profile.keep_code = true;
    profile.detail = (enum place_detail)(variety / 19 % (DETAIL_FUNCTIONS + 1));
    profile.window = (struct time_window){variety % 13 == 0, 100, 1000000000};
    error = format->read(&profile, &input);
    if (!error) {
        assert(profile.metrics.count > 0);
        profile_name_locations(&profile);
        error = selection_apply(&(struct selection){.no_system = variety % 3 == 0,
                                                    .no_inline = variety % 11 == 0,
                                                    .fold_recursion = variety % 17 == 0},
                                &profile);
    }
    if (!error)
        view_everything(&profile, variety);
    error_destroy(error);
    profile_deinit(&profile);
    binary_finder_destroy(input.finder);
}

const char *fuzz_folder()
{
    static char folder[] = "fuzz-files-XXXXXX";
    static const char *made;
    return made ? made : (made = memory_require(mkdtemp(folder)));
}

const char *fuzz_write_file(const char *name, struct bytes contents)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (!file_write_all(fd, contents))
        abort();
    return path;
}

struct bytes fuzz_take_part(struct bytes *input)
{
    static const char separator[] = "\n@@@@\n";
    const uint8_t *end = input->size ? memmem(input->data, input->size, separator, strlen(separator)) : nullptr;
    struct bytes part = {input->data, end ? (size_t)(end - input->data) : input->size};
    *input = bytes_slice(*input, part.size + strlen(separator), SIZE_MAX);
    return part;
}
