/* What the formats that Sonde exchanges with other tools have in common. */
#pragma once
#include "formats/format.h"

/* The outermost frame of a stack that is not whole, in formats that have no other way to say so. */
#define TRUNCATED_NAME "[truncated]"

enum { MOST_DECIMALS = 9 }; /* Of a metric's values. */

/* Formats disagree on whether the innermost frame comes first. */
#define vector_reverse(v) \
    for (size_t low = 0, high = (v)->count; low + 1 < high; low++, high--) { \
        typeof(*(v)->items) moved = (v)->items[low]; \
        (v)->items[low] = (v)->items[high - 1]; \
        (v)->items[high - 1] = moved; \
    }

/* A C string that lasts as long as the profile. */
static inline const char *interned_text(struct profile *profile, struct bytes text)
{
    return profile_text(profile, profile_intern_bytes(profile, text));
}

/* Like profile_module, for a path that may be from Windows. */
uint32_t interchange_module(struct profile *profile, const char *path, struct bytes build_id);

static inline void costs_add(int64_t *sums, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = cost_add(sums[i], values[i]);
}

struct built_frame {
    uint32_t location, stack;
};

/* Interns stacks one after another. Neighbours mostly share their outer frames, which then cost no look-up. */
struct stack_builder {
    id_vector locations;                 /* The caller fills this for each stack, innermost first. */
    VECTOR(struct built_frame) previous; /* Outermost first. */
    enum stack_end previous_end;
};

/* Empties `locations`, which must hold at least one. */
uint32_t stack_builder_finish(struct stack_builder *builder, struct profile *profile, enum stack_end end);
void stack_builder_deinit(struct stack_builder *builder);

/* Numbers keys from 0 in order of first use, for a table that holds only what is referred to. Zero-initialise it. */
struct numbering {
    struct id_map ids;
    VECTOR(uint64_t) keys;
};

static inline uint32_t numbering_index(struct numbering *numbering, uint64_t key)
{
    uint32_t index = id_map_intern(&numbering->ids, key, (uint32_t)numbering->keys.count);
    if (index == numbering->keys.count)
        vector_push(&numbering->keys, key);
    return index;
}

void numbering_deinit(struct numbering *numbering);

static inline int compare_u64(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A metric's unit in formats that hold only whole numbers: "0.01 ns" if it has two decimals. The caller frees it. */
char *scaled_unit_format(const char *unit, unsigned decimals);
/* Removes such a factor from `unit`, and returns the number of decimals. */
uint8_t scaled_unit_take_decimals(struct bytes *unit);

enum spelling { SPELL_EACH_STACK, SPELL_EACH_SAMPLE, SPELL_EACH_INSTRUCTION };

/* For formats that spell out stacks in full, and so grow with the square of a recursion's depth: refuses a profile
 * that would take too many frames. */
struct error *check_spelled_out_size(const struct profile *profile, const char *format_name, enum spelling spelling);

/* Fills `metrics` with those to write to a format that holds up to `limit`, the default first. Returns each
 * metric's place among them, or NO_ID, which the caller frees. */
uint32_t *export_list_metrics(const struct export_request *request, size_t limit, id_vector *metrics);
/* What a viewer calls the whole profile: its command, or else its first process. */
const char *export_title(const struct profile *profile);
