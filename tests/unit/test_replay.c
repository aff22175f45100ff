/* The replay's rules on made-up AArch64 code with no stack pointer, as a trace gives it. */
#include "stacks/replay.h"

#include "base/buffer.h"
#include "binary/finder.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MAIN = 0x1000, WALK = 0x2000, LEAF = 0x3000, STUB = 0x4000, HANDLER = 0x5000 };
constexpr uint32_t NOP = 0xd503201f;
constexpr uint32_t CALL = 0xd63f0000;
constexpr uint32_t JUMP = 0xd61f0000;
constexpr uint32_t RETURN = 0xd65f03c0;

struct fixture {
    struct binary_search search;
    struct binary_finder *finder;
    struct profile profile;
    struct replay *replay;
    struct replay_thread *thread;
    struct buffer text;
};

static int set_up(void **state)
{
    static const struct symbol symbols[] = {
        {"main", MAIN, 64},       {"walk", WALK, 64}, {"leaf", LEAF, 64}, {"leaf@plt", STUB, 16, SYMBOL_PLT},
        {"handler", HANDLER, 64},
    };
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    struct profile *profile = &fixture->profile;
    fixture->finder = binary_finder_create(&fixture->search);
    profile_init(profile, fixture->finder);
    profile_module(profile, "app", (struct bytes){});
    profile->modules.items[0].binary =
        binary_from_symbols(fixture->finder, "app", ISA_AARCH64, symbols, ARRAY_COUNT(symbols));
    profile->modules.items[0].offsets_are_addresses = true;
    profile_metric(profile, "instructions", "count", true);
    fixture->replay = replay_create(profile, &(struct replay_options){});
    fixture->thread = replay_thread_create(fixture->replay, STACK_WHOLE);
    replay_thread_start(fixture->thread, profile_add_thread(profile, profile_add_process(profile, 1, "app"), 1, "app"),
                        nullptr);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    replay_destroy(fixture->replay);
    profile_deinit(&fixture->profile);
    binary_finder_destroy(fixture->finder);
    vector_deinit(&fixture->text);
    free(fixture);
    return 0;
}

static const struct replay_block *block_at(struct fixture *fixture, uint64_t address, uint32_t instruction)
{
    struct bytes code = {(const uint8_t *)&instruction, sizeof instruction};
    return replay_block(fixture->replay, &(struct replay_code){.offset = address, .isa = ISA_AARCH64, .bytes = code});
}

/* Runs one instruction, and gives the stack as a letter for each frame: '?' for an unknown start, 'M' for a method. */
static const char *step(struct fixture *fixture, uint64_t address, uint32_t instruction)
{
    replay_step(fixture->thread, block_at(fixture, address, instruction), 0);
    AUTO_VECTOR id_vector locations = {};
    fixture->text.count = 0;
    if (profile_stack_locations(&fixture->profile, replay_function_stack(fixture->thread), &locations) != STACK_WHOLE)
        vector_push(&fixture->text, '?');
    while (locations.count)
        vector_push(&fixture->text,
                    "Mmwlsh"[fixture->profile.locations.items[locations.items[--locations.count]].offset >> 12]);
    return buffer_string(&fixture->text);
}

static void recursion_returns_one_level_at_a_time(void **state)
{
    step(*state, MAIN, CALL);
    step(*state, WALK, CALL);
    step(*state, WALK, CALL);
    step(*state, WALK, JUMP);
    assert_string_equal(step(*state, WALK + 16, RETURN), "mwww");
    assert_string_equal(step(*state, WALK + 4, JUMP), "mww"); /* A jump to the return address is a return too. */
    assert_string_equal(step(*state, WALK + 4, RETURN), "mw");
    assert_string_equal(step(*state, MAIN + 4, NOP), "m");
}

static void a_stub_is_replaced_and_a_tail_call_returns_with_its_caller(void **state)
{
    step(*state, MAIN, CALL);
    step(*state, WALK, JUMP);
    assert_string_equal(step(*state, STUB, JUMP), "mws");
    assert_string_equal(step(*state, LEAF, RETURN), "mwl");
    assert_string_equal(step(*state, MAIN + 4, NOP), "m");
}

static void a_far_jump_unwinds_and_an_unknown_caller_is_marked(void **state)
{
    step(*state, MAIN, CALL);
    step(*state, WALK, CALL);
    step(*state, LEAF, JUMP);
    assert_string_equal(step(*state, MAIN + 32, RETURN), "m");
    assert_string_equal(step(*state, WALK + 8, CALL), "?w");
    assert_string_equal(step(*state, LEAF, NOP), "?wl");
}

static void an_interrupted_call_lands_after_the_handler(void **state)
{
    struct fixture *fixture = *state;
    step(fixture, MAIN, CALL);
    replay_interrupt(fixture->thread);
    assert_string_equal(step(fixture, HANDLER, RETURN), "mh");
    assert_true(replay_resume(fixture->thread));
    assert_string_equal(step(fixture, WALK, RETURN), "mw");
    assert_string_equal(step(fixture, MAIN + 4, NOP), "m");
    assert_false(replay_resume(fixture->thread));
    assert_string_equal(step(fixture, WALK + 8, NOP), "?w");
}

static void a_method_outlives_the_function_that_reports_it(void **state)
{
    struct fixture *fixture = *state;
    uint32_t method = profile_named_location(&fixture->profile, "[zones]", MODULE_INTERPRETED, "method");
    step(fixture, MAIN, CALL);
    step(fixture, LEAF, RETURN);
    replay_begin_method(fixture->thread, method);
    assert_string_equal(step(fixture, MAIN + 4, CALL), "mM");
    assert_string_equal(step(fixture, WALK, NOP), "mMw");
    replay_end_method(fixture->thread, method);
    assert_string_equal(step(fixture, WALK + 4, RETURN), "mw");
    assert_string_equal(step(fixture, MAIN + 8, NOP), "m");
}

static void a_pause_stops_the_clock_but_not_the_stack(void **state)
{
    struct fixture *fixture = *state;
    step(fixture, MAIN, CALL);
    replay_pause(fixture->thread, true);
    step(fixture, WALK, CALL);
    replay_pause(fixture->thread, false);
    assert_string_equal(step(fixture, LEAF, NOP), "mwl");
    assert_int_equal(replay_clock(fixture->thread), 2);
    replay_finish(fixture->replay);
    assert_int_equal(fixture->profile.costs.count, 2);
    assert_int_equal(fixture->profile.call_counts.count, 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main()
{
    const struct CMUnitTest tests[] = {
        TEST(recursion_returns_one_level_at_a_time),
        TEST(a_stub_is_replaced_and_a_tail_call_returns_with_its_caller),
        TEST(a_far_jump_unwinds_and_an_unknown_caller_is_marked),
        TEST(an_interrupted_call_lands_after_the_handler),
        TEST(a_method_outlives_the_function_that_reports_it),
        TEST(a_pause_stops_the_clock_but_not_the_stack),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
