/* Turns a trace's events into the profile's costs. A block is looked up once each time that it runs, and its words
 * only the first time in each context. */
#pragma once
#include "formats/qtools/tasks.h"

struct ledger {
    struct profile *profile;
    VECTOR(struct ledger_account) accounts;
    VECTOR(struct ledger_word) words;
    struct hash_index index;
};

/* Adds the metrics. */
void ledger_init(struct ledger *ledger, struct profile *profile);
/* Charges the code that last arrived on the task. `times` has the start of each word, and the end of the last. */
void ledger_add(struct ledger *ledger, const struct task *task, const uint64_t *times);
void ledger_finish(struct ledger *ledger);
void ledger_deinit(struct ledger *ledger);
