#include "collect/sampling/wall_clock.h"

constexpr int64_t MIN_TICK_NS = 10 * NS_PER_MS;
constexpr int TICK_NS_PER_THREAD = 100000; /* Idle threads make at most 10,000 samples a second in all. */

struct wall_account {
    uint64_t counted_time;  /* Up to here. */
    uint64_t running_ns;    /* Counted, and not yet charged to a stack. */
    uint32_t blocked_stack; /* NO_ID while it runs. */
    uint32_t running_stack; /* Of its last CPU sample, or NO_ID. */
    bool was_observed;
};

void wall_clock_deinit(struct wall_clock *clock)
{
    vector_deinit(&clock->accounts);
    vector_deinit(&clock->open);
}

static void open_new_accounts(struct wall_clock *clock)
{
    const struct profile *profile = clock->processes->profile;
    for (uint32_t thread = (uint32_t)clock->accounts.count; thread < profile->threads.count; thread++) {
        uint64_t start_time = MAX(profile->threads.items[thread].start_time, clock->start_time);
        vector_push(&clock->accounts, (struct wall_account){start_time, 0, NO_ID, NO_ID});
        vector_push(&clock->open, thread);
    }
}

static void charge(struct wall_clock *clock, uint32_t thread, uint32_t stack, uint64_t ns)
{
    /* A sample's time lies inside the stretch that it stands for. */
    struct sample sample = {clock->accounts.items[thread].counted_time - 1, (int64_t)ns, thread, stack, clock->metric};
    if (ns)
        profile_add_sample(clock->processes->profile, &sample);
}

static bool has_ended(const struct wall_clock *clock, uint32_t thread)
{
    return clock->processes->thread_ended.items[thread];
}

static void count_until(struct wall_clock *clock, uint32_t thread, uint64_t time)
{
    const struct profile *profile = clock->processes->profile;
    const struct thread *row = &profile->threads.items[thread];
    struct wall_account *account = &clock->accounts.items[thread];
    if (has_ended(clock, thread))
        time = MIN(time, row->end_time);
    if (time <= account->counted_time)
        return;
    uint64_t ns = time - account->counted_time;
    account->counted_time = time;
    if (marks_is_paused(clock->marks, profile->processes.items[row->process].pid))
        return;
    if (account->blocked_stack == NO_ID)
        account->running_ns += ns;
    else
        charge(clock, thread, account->blocked_stack, ns);
}

static void charge_running_time(struct wall_clock *clock, uint32_t thread)
{
    struct profile *profile = clock->processes->profile;
    struct wall_account *account = &clock->accounts.items[thread];
    uint32_t stack = account->running_stack;
    if (stack == NO_ID && account->running_ns)
        stack = profile_stack(profile, STACK_NO_USER_STATE,
                              profile_named_location(profile, "", MODULE_UNKNOWN, "[not sampled]"));
    charge(clock, thread, stack, account->running_ns);
    account->running_ns = 0;
}

void wall_clock_observe(struct wall_clock *clock, struct unwind_moment moment, uint32_t stack)
{
    open_new_accounts(clock);
    struct wall_account *account = &clock->accounts.items[moment.thread];
    /* The first look at a thread also stands for the time before it. */
    if (account->was_observed)
        count_until(clock, moment.thread, moment.time);
    account->was_observed = true;
    account->blocked_stack = stack;
}

void wall_clock_take_cpu_sample(struct wall_clock *clock, struct unwind_moment moment, uint32_t stack)
{
    open_new_accounts(clock);
    count_until(clock, moment.thread, moment.time);
    clock->accounts.items[moment.thread].running_stack = stack;
    charge_running_time(clock, moment.thread);
}

static void count_all(struct wall_clock *clock, uint64_t time, bool settles)
{
    open_new_accounts(clock);
    vector_for_each (thread, &clock->open) {
        bool charges_all = settles || has_ended(clock, *thread);
        if (charges_all || clock->accounts.items[*thread].was_observed)
            count_until(clock, *thread, time);
        if (charges_all)
            charge_running_time(clock, *thread);
    }
    const struct thread *threads = clock->processes->profile->threads.items;
    vector_keep_if(thread, &clock->open, !has_ended(clock, *thread) || threads[*thread].end_time > time);
    clock->settled_time = MAX(clock->settled_time, time);
}

void wall_clock_tick(struct wall_clock *clock, uint64_t time)
{
    if (time >= clock->settled_time + MAX((uint64_t)MIN_TICK_NS, clock->open.count * TICK_NS_PER_THREAD))
        count_all(clock, time, false);
}

void wall_clock_settle(struct wall_clock *clock, uint64_t time)
{
    count_all(clock, time, true);
}

void wall_clock_save_stacks(const struct wall_clock *clock, id_vector *stacks)
{
    vector_for_each (thread, &clock->open) {
        vector_push(stacks, clock->accounts.items[*thread].blocked_stack);
        vector_push(stacks, clock->accounts.items[*thread].running_stack);
    }
}

void wall_clock_restore_stacks(struct wall_clock *clock, const uint32_t *stacks)
{
    vector_for_each (thread, &clock->open) {
        clock->accounts.items[*thread].blocked_stack = *stacks++;
        clock->accounts.items[*thread].running_stack = *stacks++;
    }
}
