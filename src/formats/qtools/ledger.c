#include "formats/qtools/ledger.h"

enum { CYCLES, INSTRUCTIONS, BLOCKS, BLOCK_CYCLES };

/* One translation in one calling context. */
struct ledger_account {
    const struct translation *translation;
    uint32_t thread, first_stack;
    size_t first_word;
    uint64_t runs;
};

struct ledger_word {
    uint32_t stack;
    uint64_t cycles;
};

void ledger_init(struct ledger *ledger, struct profile *profile)
{
    static const char *const metrics[] = {
        [CYCLES] = "cycles", [INSTRUCTIONS] = "instructions", [BLOCKS] = "blocks", [BLOCK_CYCLES] = "block-cycles"};
    *ledger = (struct ledger){profile};
    for (size_t i = 0; i < ARRAY_COUNT(metrics); i++)
        profile_metric(profile, metrics[i], "count", true);
}

static struct ledger_account *find_account(struct ledger *ledger, const struct task *task)
{
    const struct translation *translation = task->last;
    uint32_t stack = replay_stack(task->stack, translation->locations[0]);
    struct hash_probe probe =
        hash_probe_start(&ledger->index, hash_pair(id_pair(task->thread, stack), (uintptr_t)translation));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        struct ledger_account *account = &ledger->accounts.items[id];
        if (account->translation == translation && account->first_stack == stack && account->thread == task->thread)
            return account;
    }
    hash_probe_insert(&probe, (uint32_t)ledger->accounts.count);
    vector_push(&ledger->accounts, (struct ledger_account){translation, task->thread, stack, ledger->words.count});
    for (uint32_t word = 0; word < translation->word_count; word++)
        vector_push(&ledger->words, (struct ledger_word){replay_stack(task->stack, translation->locations[word])});
    return vector_last(&ledger->accounts);
}

/* Only timed cost counts in a window. Cycles are cut at its edges, and a count falls where it starts. */
static void add_samples(struct profile *profile, struct sample place, uint64_t start, uint64_t end, uint16_t cycles,
                        uint16_t count)
{
    uint64_t first = MAX(start, profile->window.start), last = MIN(end, profile->window.end);
    profile_add_sample(profile, &(struct sample){start, 1, place.thread, place.stack, count});
    if (first < last)
        profile_add_sample(profile,
                           &(struct sample){first, (int64_t)(last - first), place.thread, place.stack, cycles});
}

void ledger_add(struct ledger *ledger, const struct task *task, const uint64_t *times)
{
    struct ledger_account *account = find_account(ledger, task);
    struct ledger_word *words = ledger->words.items + account->first_word;
    uint32_t count = account->translation->word_count;
    account->runs++;
    for (uint32_t i = 0; i < count; i++)
        words[i].cycles += times[i + 1] - times[i];

    struct profile *profile = ledger->profile;
    if (!profile->window.active)
        return;
    add_samples(profile, (struct sample){.thread = task->thread, .stack = words[0].stack}, times[0], times[count],
                BLOCK_CYCLES, BLOCKS);
    for (uint32_t i = 0; i < count && times[count] > profile->window.start && times[0] < profile->window.end; i++)
        add_samples(profile, (struct sample){.thread = task->thread, .stack = words[i].stack}, times[i], times[i + 1],
                    CYCLES, INSTRUCTIONS);
}

void ledger_finish(struct ledger *ledger)
{
    vector_for_each (account, &ledger->accounts) {
        const struct ledger_word *words = ledger->words.items + account->first_word;
        uint64_t cycles = 0;
        for (uint32_t i = 0; i < account->translation->word_count; i++) {
            profile_add_cost(ledger->profile,
                             (struct cost){account->thread, words[i].stack, CYCLES, .value = (int64_t)words[i].cycles});
            profile_add_cost(ledger->profile, (struct cost){account->thread, words[i].stack, INSTRUCTIONS,
                                                            .value = (int64_t)account->runs});
            cycles += words[i].cycles;
        }
        profile_add_cost(ledger->profile,
                         (struct cost){account->thread, account->first_stack, BLOCKS, .value = (int64_t)account->runs});
        profile_add_cost(ledger->profile,
                         (struct cost){account->thread, account->first_stack, BLOCK_CYCLES, .value = (int64_t)cycles});
    }
}

void ledger_deinit(struct ledger *ledger)
{
    vector_deinit(&ledger->accounts);
    vector_deinit(&ledger->words);
    hash_index_deinit(&ledger->index);
}
