#include "analysis/diff_matching.h"

#include "base/buffer.h"
#include "base/file.h"

/* Which of an entry's names a round compares. The line always counts. */
enum key_part { KEY = 1, LOOSE_KEY = 2, MODULE = 4, PATH = 8, FILE_NAME = 16 };

struct matcher {
    diff_entry_vector *entries;
    uint32_t *leader; /* For each entry, the one whose row it shares; itself if it leads. */
    bool *paired;     /* For each leader: its row has both sides. */
    struct buffer key;
};

static uint32_t key_id(struct matcher *matcher, struct string_table *keys, const struct diff_entry *entry,
                       unsigned parts)
{
    const char *file = entry->row.file ? entry->row.file : "";
    const char *texts[] = {
        parts & LOOSE_KEY ? entry->loose_key : entry->key,
        parts & MODULE && entry->row.module ? entry->row.module : "",
        parts & PATH        ? file
        : parts & FILE_NAME ? path_base_name(file)
                            : "",
    };
    matcher->key.count = 0;
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        buffer_append(&matcher->key, texts[i], strlen(texts[i]) + 1);
    buffer_append_varint(&matcher->key, entry->row.line);
    return string_table_intern(keys, buffer_bytes(&matcher->key));
}

static void join(struct matcher *matcher, uint32_t leader, uint32_t follower)
{
    matcher->leader[follower] = leader;
    matcher->paired[leader] |= matcher->entries->items[leader].side != matcher->entries->items[follower].side;
}

static void join_equals(struct matcher *matcher)
{
    CLEANUP(string_table_deinit) struct string_table keys = {};
    AUTO_FREE uint32_t *first = memory_no_ids(matcher->entries->count + 1);
    for (uint32_t id = 0; id < matcher->entries->count; id++) {
        uint32_t key = key_id(matcher, &keys, &matcher->entries->items[id], KEY | MODULE | PATH);
        first[key] = MIN(first[key], id);
        join(matcher, first[key], id);
    }
}

static bool is_left_over(const struct matcher *matcher, uint32_t id)
{
    return matcher->leader[id] == id && !matcher->paired[id];
}

/* Entries of the earlier profile come first, and wait in a queue for each key. */
static void pair_left_overs(struct matcher *matcher, unsigned parts)
{
    size_t count = matcher->entries->count;
    CLEANUP(string_table_deinit) struct string_table keys = {};
    AUTO_FREE uint32_t *head = memory_no_ids(count + 1);
    AUTO_FREE uint32_t *tail = memory_no_ids(count + 1);
    AUTO_FREE uint32_t *next = memory_no_ids(count);
    for (uint32_t id = 0; id < count; id++) {
        if (!is_left_over(matcher, id))
            continue;
        uint32_t key = key_id(matcher, &keys, &matcher->entries->items[id], parts);
        if (matcher->entries->items[id].side == DIFF_BEFORE) {
            *(head[key] == NO_ID ? &head[key] : &next[tail[key]]) = id;
            tail[key] = id;
        } else if (head[key] != NO_ID) {
            join(matcher, head[key], id);
            head[key] = next[head[key]];
        }
    }
}

static void pair_renamed(struct matcher *matcher)
{
    uint32_t last[DIFF_SIDES] = {}, count[DIFF_SIDES] = {};
    for (uint32_t id = 0; id < matcher->entries->count; id++) {
        const struct diff_entry *entry = &matcher->entries->items[id];
        if (is_left_over(matcher, id) && entry->may_be_renamed) {
            last[entry->side] = id;
            count[entry->side]++;
        }
    }
    if (count[DIFF_BEFORE] == 1 && count[DIFF_AFTER] == 1)
        join(matcher, last[DIFF_BEFORE], last[DIFF_AFTER]);
}

void diff_figures_add(struct diff_figures *sum, const struct diff_figures *part)
{
    sum->self = cost_add(sum->self, part->self);
    sum->total = cost_add(sum->total, part->total);
    sum->samples += part->samples;
    sum->calls += part->calls;
    sum->present |= part->present;
}

/* A row takes its names from the later profile. */
static void fill_rows(struct diff *diff, const struct matcher *matcher)
{
    for (uint32_t id = 0; id < matcher->entries->count; id++) {
        struct diff_entry *entry = &matcher->entries->items[id];
        if (matcher->leader[id] == id) {
            entry->matched_row = (uint32_t)diff->rows.count;
            vector_push(&diff->rows, entry->row);
            continue;
        }
        entry->matched_row = matcher->entries->items[matcher->leader[id]].matched_row;
        struct diff_row *row = &diff->rows.items[entry->matched_row];
        diff_figures_add(&row->sides[entry->side], &entry->row.sides[entry->side]);
        row->name = entry->row.name;
        row->module = entry->row.module;
        row->file = entry->row.file;
        row->has_total &= entry->row.has_total;
        row->has_calls |= entry->row.has_calls;
    }
}

void diff_match(struct diff *diff, diff_entry_vector *entries)
{
    static const unsigned rounds[] = {
        KEY | MODULE | FILE_NAME, KEY | FILE_NAME, LOOSE_KEY | FILE_NAME, KEY | MODULE, KEY, LOOSE_KEY,
    };
    AUTO_FREE uint32_t *leader = memory_no_ids(entries->count);
    AUTO_FREE bool *paired = memory_zeroed(entries->count, sizeof *paired);
    struct matcher matcher = {entries, leader, paired};
    join_equals(&matcher);
    bool needs_file = diff->grouping == DIFF_BY_FILE || diff->grouping == DIFF_BY_LINE;
    for (size_t i = 0; i < ARRAY_COUNT(rounds); i++)
        if (!needs_file || (rounds[i] & FILE_NAME))
            pair_left_overs(&matcher, rounds[i]);
    pair_renamed(&matcher);
    fill_rows(diff, &matcher);
    vector_deinit(&matcher.key);
}
