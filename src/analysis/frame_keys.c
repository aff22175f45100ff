#include "analysis/frame_keys.h"

/* What two frames must share to have one key. */
static struct frame identity_of(const struct frame_keys *keys, const struct frame *frame)
{
    if (keys->grouping == GROUP_LINE)
        return *frame;
    uint32_t module = keys->profile->functions.items[frame->function].module;
    return (struct frame){.function = module, .file = frame->file};
}

static uint32_t key_of(struct frame_keys *keys, struct hash_index *sites, struct call_site site)
{
    const struct frame *frames = keys->profile->frames.items;
    if (keys->grouping == GROUP_FUNCTION)
        return frames[site.frame].function;
    if (keys->grouping == GROUP_MODULE)
        return keys->profile->functions.items[frames[site.frame].function].module;
    if (keys->grouping == GROUP_FILE || keys->grouping == GROUP_LINE) {
        struct frame wanted = identity_of(keys, &frames[site.frame]);
        struct hash_probe probe =
            hash_probe_start(sites, hash_pair(id_pair(wanted.function, wanted.line), wanted.file));
        for (uint32_t key; (key = hash_probe_next(&probe)) != NO_ID;) {
            struct frame known = identity_of(keys, &frames[keys->sites.items[key].frame]);
            if (known.function == wanted.function && known.file == wanted.file && known.line == wanted.line)
                return key;
        }
        hash_probe_insert(&probe, (uint32_t)keys->sites.count);
    }
    vector_push(&keys->sites, site);
    return (uint32_t)keys->sites.count - 1;
}

void frame_keys_init(struct frame_keys *keys, const struct profile *profile, enum grouping grouping)
{
    *keys = (struct frame_keys){profile, grouping,
                                .first_frames = memory_zeroed(profile->locations.count + 1, sizeof(uint32_t))};
    CLEANUP(hash_index_deinit) struct hash_index sites = {};
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        uint32_t end = location->first_frame + location->frame_count;
        for (uint32_t frame = grouping == GROUP_ADDRESS ? end - 1 : location->first_frame; frame < end; frame++) {
            uint32_t key = key_of(keys, &sites, (struct call_site){id, frame});
            vector_push(&keys->frames, (struct keyed_frame){key, profile->frames.items[frame].inlined});
        }
        keys->first_frames[id + 1] = (uint32_t)keys->frames.count;
    }
    keys->count = grouping == GROUP_FUNCTION ? profile->functions.count
                  : grouping == GROUP_MODULE ? profile->modules.count
                                             : keys->sites.count;
}

void frame_keys_deinit(struct frame_keys *keys)
{
    vector_deinit(&keys->sites);
    vector_deinit(&keys->frames);
    free(keys->first_frames);
    *keys = (struct frame_keys){};
}
