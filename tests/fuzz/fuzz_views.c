/* Small profiles of any shape that a .sonde file can hold, through selections, views, diff and merge. Random bytes
 * seldom get past the reader, so here they choose each row's fields instead. */
#include "analysis/flat_profile.h"
#include "analysis/merge.h"
#include "analysis/selection.h"
#include "base/file.h"
#include "fuzz.h"
#include "profile/sonde_file.h"
#include "profile/sonde_schema.h"
#include "render/diff_report.h"
#include "render/html.h"

#include <assert.h>
#include <sys/mman.h>

enum { MOST_ROWS = 12 };

static uint64_t draw_number(struct cursor *choices)
{
    uint8_t first = cursor_u8(choices);
    return first < 0xf0 ? first % 16 : first < 0xf8 ? cursor_u16(choices) : cursor_u64(choices);
}

static uint64_t draw_field(struct profile *profile, struct cursor *choices, const struct sonde_column *column,
                           size_t row)
{
    if (column->coding == CODING_EARLIER)
        return row - 1 - cursor_u8(choices) % row;
    if (!column->refers)
        return column->limit ? cursor_u8(choices) % column->limit : draw_number(choices);
    size_t lowest = column->skips_roots ? STACK_ROOT_COUNT : 0, end = sonde_table_rows(profile, column->refers).count;
    size_t id = lowest + cursor_u8(choices) % (end - lowest + (column->coding == CODING_OPTIONAL));
    return id == end ? NO_ID : id;
}

static void draw_table(struct profile *profile, struct cursor *choices, enum sonde_table table)
{
    const struct sonde_schema *schema = &sonde_schemas[table];
    struct any_vector run = {&profile->run},
                      *rows =
                          table == SONDE_RUN ? &run : (struct any_vector *)((char *)profile + schema->vector_offset);
    size_t added = table == SONDE_RUN ? 1 : (table <= SONDE_STACKS) + cursor_u8(choices) % MOST_ROWS;
    if (table != SONDE_RUN)
        rows->items = vector_grow(rows->items, &rows->capacity, rows->count + added, schema->row_size);
    for (; added--; rows->count++) {
        char *row = memset((char *)rows->items + rows->count * schema->row_size, 0, schema->row_size);
        for (const struct sonde_column *column = schema->columns; column < schema->columns + schema->column_count;
             column++)
            memcpy(row + column->offset, &(uint64_t){draw_field(profile, choices, column, rows->count)}, column->size);
    }
}

static void write_drawn_profile(struct cursor *choices, int fd)
{
    static const char *const words[] = {"ns",
                                        "count",
                                        "bytes",
                                        "emulate",
                                        "a",
                                        "b.so",
                                        "x/a.c",
                                        "_ZN1a1bIiEEvv",
                                        "\x90",
                                        "a+0x1",
                                        FIGURE_PROFILED_TIME,
                                        "self"};
    CLEANUP(profile_deinit) struct profile profile;
    profile_init(&profile, nullptr);
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        profile_intern(&profile, words[i]);
    profile_intern_bytes(&profile, cursor_take(choices, cursor_u8(choices) % 16));
    for (enum sonde_table table = SONDE_RUN; table < SONDE_TABLE_COUNT; table++)
        draw_table(&profile, choices, table);
    vector_for_each (location, &profile.locations) {
        location->first_frame %= profile.frames.count;
        location->frame_count = 1 + location->frame_count % (profile.frames.count - location->first_frame);
    }
    struct error *error = sonde_file_write(&profile, fd, "");
    assert(!error);
}

static void read_selected(struct profile *profile, struct bytes file, uint16_t flags)
{
    profile_init(profile, nullptr);
    profile->keep_events = true;
    struct error *error = sonde_file_read(profile, file);
    assert(!error);
    const char *texts[] = {"a", "b", "1", "kernel", "libraries"};
    struct selection selection = {
        .focus = {texts, flags & 1},
        .ignore = {texts + 1, flags >> 1 & 1},
        .hide = {texts, flags >> 2 & 1},
        .threads = {texts + 2, flags >> 3 & 1},
        .lump = {texts + 3, (flags >> 4 & 3) % 3},
        .no_system = flags >> 6 & 1,
        .no_inline = flags >> 7 & 1,
        .fold_recursion = flags >> 8 & 1,
        .native_only = flags >> 9 & 1,
    };
    error = selection_apply(&selection, profile);
    assert(!error);
}

/* The sums over the stacks must equal those over the merged tree, which is made in another way. */
static void check_sums(struct profile *profile, enum grouping grouping)
{
    CLEANUP(flat_profile_deinit) struct flat_profile flat;
    CLEANUP(call_tree_deinit) struct call_tree tree;
    flat_profile_init(&flat, profile, 0, grouping);
    call_tree_init(&tree, profile, 0, grouping);
    assert(flat.total == tree.total);
    for (uint32_t key = 0; key < flat.count && grouping < GROUP_FILE && profile->totals.count == 0; key++) {
        int64_t total = 0;
        vector_for_each (node, &tree.nodes) {
            const struct call_node *above = node;
            while (above->parent != NO_ID && above->key != key)
                above = &tree.nodes.items[above->parent];
            total = cost_add(total, above->key == key ? node->self : 0);
        }
        assert(flat.rows[key].total == total);
    }
}

static void compare(struct profile *before, struct profile *after, uint8_t choice, FILE *out)
{
    CLEANUP(diff_deinit)
    struct diff diff = {{{before, 0, ""}, {after, 0, ""}}, choice % (DIFF_BY_CONTEXT + 1), DIFF_DEFAULT_TOLERANCE};
    struct error *error = diff_compute(&diff);
    if (!error)
        error = diff_report_write(&(struct diff_report){&diff}, choice / 8 % (TABLE_MARKDOWN + 1), out);
    if (!error && diff.grouping == DIFF_BY_FUNCTION)
        html_write_diff(&diff, out);
    error_destroy(error);
}

/* What is merged must open without loss. */
static void add_up(struct profile *first, struct profile *second)
{
    AUTO_CLOSE int fd = memfd_create("merged", 0);
    CLEANUP(merge_deinit) struct merge merge;
    merge_init(&merge);
    struct sonde_writer *writer = nullptr;
    do {
        sonde_writer_destroy(writer);
        merge_restart(&merge);
        writer = sonde_writer_create(&merge.result, fd, "");
        error_destroy(merge_add(&merge, &(struct merge_input){first, "a", -1}));
        error_destroy(merge_add(&merge, &(struct merge_input){second, "b", -1}));
    } while (merge.must_repeat);
    size_t notes = merge.result.notes.count;
    error_destroy(sonde_writer_finish(writer));
    sonde_writer_destroy(writer);

    CLEANUP(mapped_file_deinit) struct mapped_file file = {};
    error_destroy(mapped_file_init_fd(&file, fd));
    CLEANUP(profile_deinit) struct profile merged;
    read_selected(&merged, file.bytes, 0);
    assert(merged.notes.count == notes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor choices = {.input = {data, size}};
    uint16_t seed = cursor_u16(&choices), flags = cursor_u16(&choices);
    AUTO_CLOSE int fd = memfd_create("profile", 0);
    write_drawn_profile(&choices, fd);
    CLEANUP(mapped_file_deinit) struct mapped_file file = {};
    error_destroy(mapped_file_init_fd(&file, fd));
    if (seed % 2) {
        fuzz_profile((struct input){"-", file.bytes}, seed);
        return 0;
    }

    CLEANUP(profile_deinit) struct profile whole;
    CLEANUP(profile_deinit) struct profile selected;
    read_selected(&whole, file.bytes, 0);
    read_selected(&selected, file.bytes, flags);
    check_sums(&selected, (flags >> 10) % (GROUP_ADDRESS + 1));
    FILE *out = fopen("/dev/null", "w");
    compare(&whole, &selected, (uint8_t)(seed / 2), out);
    fclose(out);
    add_up(&whole, &selected);
    return 0;
}
