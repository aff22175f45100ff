/* Random histories give the same answers as a model that keeps every page of every process, and JIT lookups the same
 * as a search of every function. */
#include "process/jit_code.h"
#include "process/process_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { PIDS = 5, PAGES = 40, PAGE = 4096, FILES = 4, SEEDS = 40, STEPS = 300 };

struct page {
    unsigned file; /* 0 when unmapped. */
    uint64_t offset;
};

struct history {
    struct profile profile;
    struct process_table table;
    struct page pages[PIDS][PAGES];
    uint64_t random;
};

static unsigned below(uint64_t *random, unsigned limit)
{
    return (unsigned)(hash_u64(++*random) % limit);
}

static void change_pages(struct history *history, int32_t pid)
{
    static const char *const paths[FILES] = {"/data", "/a", "/b (deleted)", "/c"};
    unsigned first = below(&history->random, PAGES), count = below(&history->random, MIN(12, PAGES - first) + 1);
    unsigned file = below(&history->random, FILES);
    struct mapping_event event = {
        0,           (uint64_t)first * PAGE, (uint64_t)count * PAGE, (uint64_t)below(&history->random, 8) * PAGE,
        paths[file], .executable = file};
    uint32_t process = process_table_process(&history->table, pid);
    if (file == 0 && below(&history->random, 2))
        process_table_unmap(&history->table, process, event.runtime_addr, event.size);
    else
        process_table_map(&history->table, process, &event);
    for (unsigned i = 0; i < count; i++)
        history->pages[pid][first + i] = (struct page){file, file ? event.file_offset + (uint64_t)i * PAGE : 0};
}

static void take_step(struct history *history, uint64_t time)
{
    int32_t pid = (int32_t)below(&history->random, PIDS), other = (int32_t)below(&history->random, PIDS);
    unsigned action = below(&history->random, 12);
    if (action == 0) {
        process_table_exec(&history->table, pid, "program", time);
        memset(history->pages[pid], 0, sizeof history->pages[pid]);
    } else if (action <= 2) {
        process_table_fork(&history->table, other, other, pid, pid == other ? 100 + pid : pid, time);
        memmove(history->pages[pid], history->pages[other], sizeof history->pages[pid]);
    } else if (action == 3) {
        process_table_exit(&history->table, pid, pid, time);
    } else {
        change_pages(history, pid);
    }
}

static void check_pages(struct history *history, int32_t pid)
{
    static const char *const names[FILES] = {"[unknown]", "a", "b", "c"};
    uint32_t process = process_table_process(&history->table, pid);
    for (uint64_t i = 0; i < PAGES; i++) {
        struct page page = history->pages[pid][i];
        uint64_t within = below(&history->random, 2) ? 0 : PAGE - 1;
        uint32_t id = process_table_locate(&history->table, process, i * PAGE + within, LOCATION_EXECUTING, 0);
        const struct location *location = &history->profile.locations.items[id];
        assert_string_equal(profile_module_name(&history->profile, location->module), names[page.file]);
        assert_int_equal(location->offset, (page.file ? page.offset : i * PAGE) + within);
    }
}

static void test_histories_match_the_model(void **)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct history history = {.random = seed << 32};
        profile_init(&history.profile, nullptr);
        process_table_init(&history.table, &history.profile);
        for (uint64_t time = 0; time < STEPS; time++) {
            struct page before[PIDS][PAGES];
            uint32_t layouts[PIDS];
            memcpy(before, history.pages, sizeof before);
            for (int32_t pid = 0; pid < PIDS; pid++) {
                uint32_t process = process_table_process(&history.table, pid);
                layouts[pid] = history.table.states.items[process].layout;
            }
            take_step(&history, time);
            for (int32_t pid = 0; pid < PIDS; pid++) {
                check_pages(&history, pid);
                if (history.table.states.items[process_table_process(&history.table, pid)].layout != layouts[pid])
                    continue;
                for (size_t i = 0; i < PAGES; i++) /* A cache keyed by the layout would still be right. */
                    assert_true(!before[pid][i].file || (before[pid][i].file == history.pages[pid][i].file &&
                                                         before[pid][i].offset == history.pages[pid][i].offset));
            }
        }
        process_table_deinit(&history.table);
        profile_deinit(&history.profile);
    }
}

static const char *module_at(struct process_table *table, uint32_t process, uint64_t runtime_addr)
{
    const struct mapping *mapping = process_table_find(table, process, runtime_addr);
    return mapping ? profile_module_name(table->profile, mapping->module) : "";
}

static void test_maps_text_replaces_the_mappings(void **)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(process_table_deinit) struct process_table table;
    profile_init(&profile, nullptr);
    process_table_init(&table, &profile);
    uint32_t process = process_table_process(&table, 7);
    struct bytes first = bytes_of_string("1000-2000 r--p 00000000 fe:00 11    /bin/my app\n"
                                         "2000-4000 r-xp 00001000 fe:00 11    /bin/my app\n"
                                         "5000-6000 r-xp 00000000 fe:00 12    /lib/old.so\n"
                                         "7000-8000 rwxp 00000000 00:00 0 \n");
    process_table_read_maps(&table, process, first, 0);
    assert_string_equal(module_at(&table, process, 0x1000), "");
    assert_string_equal(module_at(&table, process, 0x3fff), "my app");
    assert_string_equal(module_at(&table, process, 0x7000), JIT_MODULE_PATH);
    uint32_t layout = table.states.items[process].layout;
    process_table_read_maps(&table, process, first, 1);
    assert_int_equal(table.states.items[process].layout, layout);

    process_table_read_maps(&table, process, bytes_of_string("5000-6000 r-xp 00000000 fe:00 13 /lib/new.so (deleted)"),
                            2);
    assert_string_equal(module_at(&table, process, 0x3fff), "");
    assert_string_equal(module_at(&table, process, 0x5000), "new.so");
    assert_string_equal(module_at(&table, process, 0x7000), "");
}

static void test_jit_lookup_matches_a_search(void **)
{
    uint64_t random = 0;
    struct jit_code *jit = jit_code_create();
    for (uint64_t time = 0; time < 1000; time++) {
        struct jit_function function = {below(&random, 1 << 16), below(&random, 1u << below(&random, 13)), time / 2};
        jit_code_add(jit, JIT_FROM_DUMP, function);
    }
    for (size_t i = 0; i < 20000; i++) {
        uint64_t runtime_addr = below(&random, 1 << 16), time = below(&random, 520);
        const struct jit_function *newest = nullptr;
        vector_for_each (function, &jit->functions)
            if (function->time <= time && runtime_addr - function->runtime_addr < function->size)
                newest = function;
        assert_ptr_equal(jit_code_find(jit, runtime_addr, time), newest);
    }
    jit_code_destroy(jit);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_histories_match_the_model),
        cmocka_unit_test(test_maps_text_replaces_the_mappings),
        cmocka_unit_test(test_jit_lookup_matches_a_search),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
