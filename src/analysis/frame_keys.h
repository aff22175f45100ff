/* Gives each frame of a named profile a key. Frames with the same key make one row of a table, or one node of a tree;
 * the grouping says what they must share. */
#pragma once
#include "profile/profile.h"

enum grouping {
    GROUP_FUNCTION, /* The key is the function's id. */
    GROUP_MODULE,   /* The key is the module's id. */
    GROUP_FILE,     /* Module and file. From here on, the key is an index in `sites`. */
    GROUP_LINE,     /* Function, file and line. */
    GROUP_ADDRESS,  /* Location, with one key for all of its frames. */
};

/* The first frame that had a key. */
struct call_site {
    uint32_t location, frame;
};

struct keyed_frame {
    uint32_t key : 31;
    bool inlined : 1;
};

struct frame_keys {
    const struct profile *profile;
    enum grouping grouping;
    size_t count; /* Of keys, some of which may have no cost. */
    VECTOR(struct call_site) sites;
    VECTOR(struct keyed_frame) frames; /* Those of each location in turn, outermost first. */
    uint32_t *first_frames;            /* For each location, and one more. */
};

void frame_keys_init(struct frame_keys *keys, const struct profile *profile, enum grouping grouping);
void frame_keys_deinit(struct frame_keys *keys);

/* One location's, of which there is at least one. It suits vector_for_each. */
struct keyed_frames {
    const struct keyed_frame *items;
    size_t count;
};

static inline struct keyed_frames frame_keys_of(const struct frame_keys *keys, uint32_t location)
{
    const uint32_t *first = &keys->first_frames[location];
    return (struct keyed_frames){keys->frames.items + first[0], first[1] - first[0]};
}

static inline uint32_t frame_keys_outermost(const struct frame_keys *keys, uint32_t location)
{
    return keys->frames.items[keys->first_frames[location]].key;
}

static inline uint32_t frame_keys_innermost(const struct frame_keys *keys, uint32_t location)
{
    return keys->frames.items[keys->first_frames[location + 1] - 1].key;
}
