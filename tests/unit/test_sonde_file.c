/* A profile with a row in every table survives the file, and no damage to the file can hurt its reader. */
#include "base/file.h"
#include "profile/sonde_file.h"
#include "profile/sonde_schema.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

struct example {
    struct profile profile;
    struct mapped_file file;
};

static void add_untimed_rows(struct profile *profile, uint32_t thread, uint32_t leaf, uint32_t stack)
{
    uint32_t parts[] = {leaf, leaf};
    uint32_t run = profile_stack(profile, stack, profile_add_run(profile, parts, 2));
    profile_add_cost(profile, (struct cost){.thread = thread, .stack = run, .value = -14});
    vector_push(&profile->call_counts, (struct call_count){thread, stack, 3, {1, 2, 3, UINT64_MAX}});
    vector_push(&profile->edges, (struct call_edge){thread, leaf, leaf, 0, 5, 6});
    vector_push(&profile->totals, (struct function_total){thread, leaf, 0, 7, 8, 9, {4, 3, 2, 1}});
    vector_push(&profile->segments, (struct segment){0, NO_ID, 0, 0xffffffff81000000, 4096, 64});
    vector_push(&profile->marks, (struct mark){77, NO_ID, profile_intern(profile, "mark")});
    profile_add_figure(profile, OWNER_THREAD, thread, "unwinds", "count", 12, true);
    profile_add_property(profile, "host", "example");
    profile_add_note(profile, false, "A note.");
}

/* Three flushes of 100 samples each, with a thread renamed in between. */
static int write_example(void **state)
{
    struct example *example = *state = memory_zeroed(1, sizeof *example);
    struct profile *profile = &example->profile;
    AUTO_CLOSE int fd = memfd_create("profile", 0);
    profile_init(profile, nullptr);
    profile->keep_events = true;
    struct sonde_writer *writer = sonde_writer_create(profile, fd, "memory");
    profile_metric(profile, "cpu-time", "ns", false);
    uint32_t thread = profile_add_thread(profile, profile_add_process(profile, -1, "app"), 42, "before");
    uint32_t leaf = 0, stack = STACK_WHOLE;
    for (uint32_t i = 0; i < 300; i++) {
        char name[] = {'f', (char)('a' + i % 23), 0};
        leaf = profile_named_location(profile, "/bin/app", MODULE_PROGRAM, name);
        stack = profile_stack(profile, i % 7 ? stack : i % 3, leaf);
        profile_add_sample(profile, &(struct sample){1000 + i * 97 - i % 5 * 200, 1 + i, thread, stack});
        profile_add_span(profile, &(struct span){i * 10, i, thread, stack});
        if (i % 100 == 99)
            assert_null(sonde_writer_flush(writer));
        if (i == 150)
            profile->threads.items[thread].name = profile_intern(profile, "after");
    }
    add_untimed_rows(profile, thread, leaf, stack);
    assert_null(sonde_writer_finish(writer));
    sonde_writer_destroy(writer);
    assert_null(mapped_file_init_fd(&example->file, fd));
    return 0;
}

static int release_example(void **state)
{
    struct example *example = *state;
    profile_deinit(&example->profile);
    mapped_file_deinit(&example->file);
    free(example);
    return 0;
}

static void every_table_makes_the_round_trip(void **state)
{
    struct example *example = *state;
    CLEANUP(profile_deinit) struct profile read;
    profile_init(&read, nullptr);
    read.keep_events = true;
    assert_null(sonde_file_read(&read, example->file.bytes));
    assert_string_equal(profile_text(&read, read.threads.items[0].name), "after");
    for (enum sonde_table table = SONDE_RUN; table < SONDE_TABLE_COUNT; table++) {
        const struct sonde_schema *schema = &sonde_schemas[table];
        struct any_vector expected = sonde_table_rows(&example->profile, table),
                          actual = sonde_table_rows(&read, table);
        assert_int_not_equal(expected.count, 0);
        assert_int_equal(expected.count, actual.count);
        for (size_t row = 0; row < expected.count; row++) {
            for (size_t i = 0; i < schema->column_count; i++) {
                size_t offset = row * schema->row_size + schema->columns[i].offset;
                assert_memory_equal((char *)expected.items + offset, (char *)actual.items + offset,
                                    schema->columns[i].size);
            }
        }
    }
}

/* How many samples the bytes give; they are refused, or else admit their loss. */
static uint64_t samples_in_damaged(struct bytes bytes)
{
    CLEANUP(profile_deinit) struct profile profile;
    profile_init(&profile, nullptr);
    struct error *error = sonde_file_read(&profile, bytes);
    bool refused = error;
    error_destroy(error);
    assert_true(refused || (profile.notes.count && vector_last(&profile.notes)->is_loss));
    return refused ? 0 : profile.samples_seen;
}

static void any_prefix_gives_its_whole_chunks(void **state)
{
    struct bytes file = ((struct example *)*state)->file.bytes;
    uint64_t samples = 0;
    for (size_t size = 1; size < file.size; size++) {
        uint64_t now = samples_in_damaged(bytes_slice(file, 0, size));
        assert_true(now == samples || now == samples + 100);
        samples = now;
    }
    assert_int_equal(samples, 300);
}

static void a_changed_byte_is_noticed(void **state)
{
    struct bytes file = ((struct example *)*state)->file.bytes;
    AUTO_VECTOR struct buffer copy = {};
    buffer_append(&copy, file.data, file.size);
    for (size_t offset = SONDE_MAGIC_SIZE; offset < copy.count; offset += 3) {
        copy.items[offset] ^= 0xff;
        assert_int_equal(samples_in_damaged(buffer_bytes(&copy)) % 100, 0);
        copy.items[offset] ^= 0xff;
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_table_makes_the_round_trip),
        cmocka_unit_test(any_prefix_gives_its_whole_chunks),
        cmocka_unit_test(a_changed_byte_is_noticed),
    };
    return cmocka_run_group_tests(tests, write_example, release_example);
}
