#include "process/jit_code.h"

enum { SMALLEST_BUCKET_BITS = 8, SHORTEST_EPOCH_BITS = 22 };

/* One location. An address that is used again for other code has several. */
struct jit_site {
    uint64_t runtime_addr;
    uint64_t identity; /* Of the function, or of the stretch of time whose function is not yet certain. */
    uint64_t time;     /* When it was first met. */
    uint32_t location;
    bool is_settled;
};

struct jit_match {
    const struct jit_code *owner;
    const struct jit_function *function; /* Null when there is none. */
    unsigned generation;
};

struct jit_code *jit_code_create()
{
    struct jit_code *jit = memory_zeroed(1, sizeof *jit);
    jit->parent = NO_ID;
    jit->users = 1;
    jit->settled_time = UINT64_MAX;
    return jit;
}

struct jit_code *jit_code_fork(struct jit_code *original, uint32_t parent, uint64_t time)
{
    struct jit_code *jit = jit_code_create();
    jit->parent = parent;
    jit->parent_code = original;
    jit->fork_time = time;
    original->users++;
    return jit;
}

static void free_code(struct jit_code *jit)
{
    for (size_t i = 0; i < JIT_SOURCE_COUNT; i++) {
        vector_for_each (bucket, &jit->indexes[i].buckets)
            vector_deinit(bucket);
        vector_deinit(&jit->indexes[i].buckets);
        id_map_deinit(&jit->indexes[i].buckets_by_key);
    }
    vector_deinit(&jit->functions);
    vector_deinit(&jit->lines);
    vector_deinit(&jit->sites);
    hash_index_deinit(&jit->site_index);
    string_table_deinit(&jit->strings);
    arena_deinit(&jit->arena);
    free(jit->dump_path);
    free(jit);
}

void jit_code_destroy(struct jit_code *jit)
{
    while (jit && --jit->users == 0) {
        struct jit_code *parent_code = jit->parent_code;
        free_code(jit);
        jit = parent_code;
    }
}

static uint64_t bucket_key(uint64_t runtime_addr, unsigned bits)
{
    return runtime_addr >> bits << SMALLEST_BUCKET_BITS | bits;
}

static void add_to_bucket(struct jit_index *index, uint64_t key, uint32_t function)
{
    uint32_t bucket = id_map_intern(&index->buckets_by_key, key, (uint32_t)index->buckets.count);
    if (bucket == index->buckets.count)
        vector_extend(&index->buckets, 1);
    vector_push(&index->buckets.items[bucket], function);
}

uint32_t jit_code_add(struct jit_code *jit, enum jit_source source, struct jit_function function)
{
    struct jit_index *index = &jit->indexes[source];
    function.time = index->latest_time = MAX(index->latest_time, function.time);
    function.size = MIN(MIN(function.size, (uint64_t)INT64_MAX), UINT64_MAX - function.runtime_addr);
    uint32_t id = (uint32_t)jit->functions.count;
    vector_push(&jit->functions, function);
    if (function.size == 0)
        return id;

    unsigned bits = MAX(SMALLEST_BUCKET_BITS, 64 - (unsigned)__builtin_clzll(function.size));
    index->sizes_in_use |= 1ULL << bits;
    uint64_t first = bucket_key(function.runtime_addr, bits);
    uint64_t last = bucket_key(function.runtime_addr + function.size - 1, bits);
    add_to_bucket(index, first, id);
    if (last != first)
        add_to_bucket(index, last, id);
    return id;
}

static bool covers(const struct jit_function *function, uint64_t runtime_addr)
{
    return runtime_addr - function->runtime_addr < function->size;
}

static size_t count_made_by(const struct jit_code *jit, const id_vector *bucket, uint64_t time)
{
    size_t low = 0, high = bucket->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (jit->functions.items[bucket->items[middle]].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The newest function made by `time`. Failing that, `next_time` is when the address next gets one. */
static const struct jit_function *search_index(const struct jit_code *jit, enum jit_source source,
                                               uint64_t runtime_addr, uint64_t time, uint64_t *next_time)
{
    const struct jit_index *index = &jit->indexes[source];
    const struct jit_function *newest = nullptr;
    for (uint64_t sizes = index->sizes_in_use; sizes; sizes &= sizes - 1) {
        uint32_t id = id_map_find(&index->buckets_by_key, bucket_key(runtime_addr, (unsigned)__builtin_ctzll(sizes)));
        if (id == NO_ID)
            continue;
        const id_vector *bucket = &index->buckets.items[id];
        size_t made = count_made_by(jit, bucket, time), i = made;
        while (i > 0 && !covers(&jit->functions.items[bucket->items[i - 1]], runtime_addr))
            i--;
        if (i > 0 && (!newest || &jit->functions.items[bucket->items[i - 1]] > newest))
            newest = &jit->functions.items[bucket->items[i - 1]];
        for (i = made; next_time && !newest && i < bucket->count; i++) {
            const struct jit_function *later = &jit->functions.items[bucket->items[i]];
            if (covers(later, runtime_addr)) {
                *next_time = MIN(*next_time, later->time);
                break;
            }
        }
    }
    return newest;
}

static struct jit_match match(const struct jit_code *jit, uint64_t runtime_addr, uint64_t time)
{
    for (unsigned generation = 0; jit && generation < JIT_MAX_GENERATIONS; generation++) {
        uint64_t next_time = UINT64_MAX;
        const struct jit_function *function = search_index(jit, JIT_FROM_DUMP, runtime_addr, time, nullptr);
        if (!function)
            function = search_index(jit, JIT_FROM_MAP, runtime_addr, time, &next_time);
        if (!function && next_time != UINT64_MAX)
            function = search_index(jit, JIT_FROM_MAP, runtime_addr, next_time, nullptr);
        if (function)
            return (struct jit_match){jit, function, generation};
        time = MIN(time, jit->fork_time);
        jit = jit->parent_code;
    }
    return (struct jit_match){};
}

const struct jit_function *jit_code_find(const struct jit_code *jit, uint64_t runtime_addr, uint64_t time)
{
    return match(jit, runtime_addr, time).function;
}

static const struct jit_line *find_line(struct jit_match found, uint64_t runtime_addr)
{
    const struct jit_function *function = found.function;
    const struct jit_line *line = nullptr;
    for (uint32_t i = 0; i < function->line_count; i++) {
        const struct jit_line *next = &found.owner->lines.items[function->first_line + i];
        if (next->offset > runtime_addr - function->runtime_addr)
            break;
        line = next;
    }
    return line;
}

static uint64_t instruction_addr(uint64_t runtime_addr, enum location_kind kind)
{
    return runtime_addr - (kind == LOCATION_RETURN);
}

static void name_location(struct profile *profile, uint32_t id, struct jit_match found)
{
    struct location *location = &profile->locations.items[id];
    struct function function = {.module = location->module};
    struct frame frame = {};
    if (found.function) {
        const struct string_table *strings = &found.owner->strings;
        function.name = profile_intern_bytes(profile, string_table_bytes(strings, found.function->name));
        const struct jit_line *line = find_line(found, instruction_addr(location->offset, location->kind));
        if (line) {
            frame.file = profile_intern_bytes(profile, string_table_bytes(strings, line->file));
            frame.line = line->line;
        }
    } else {
        function.name = profile_intern(profile, "[unnamed JIT code]");
        function.flags = FUNCTION_UNNAMED;
    }
    frame.function = profile_function(profile, function);
    profile_set_frames(profile, id, &frame, 1);
}

/* Unsettled samples share a location only within a short stretch of time, since the address may have been used again.
 * The stretches lengthen as the dump stays silent, which bounds their number. */
static uint64_t epoch_of(const struct jit_code *jit, uint64_t time)
{
    unsigned silence_bits = 64 - (unsigned)__builtin_clzll(time - jit->settled_time);
    unsigned bits = MAX(silence_bits, SHORTEST_EPOCH_BITS + 5) - 5;
    return time >> bits << bits;
}

uint32_t jit_code_locate(struct jit_code *jit, struct profile *profile, uint32_t module, uint64_t runtime_addr,
                         enum location_kind kind, uint64_t time)
{
    struct jit_match found = match(jit, instruction_addr(runtime_addr, kind), time);
    struct jit_site site = {.runtime_addr = runtime_addr, .time = time};
    if (time > jit->settled_time) {
        site.identity = epoch_of(jit, time) + 1;
    } else if (found.function) {
        site.identity = id_pair(found.generation, (uint32_t)(found.function - found.owner->functions.items));
        site.is_settled = true;
    }

    struct hash_probe probe = hash_probe_start(&jit->site_index, hash_pair(runtime_addr, site.identity));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        const struct jit_site *known = &jit->sites.items[id];
        if (known->runtime_addr == runtime_addr && known->identity == site.identity &&
            known->is_settled == site.is_settled && profile->locations.items[known->location].kind == kind)
            return known->location;
    }
    hash_probe_insert(&probe, (uint32_t)jit->sites.count);
    site.location = profile_add_location(
        profile, (struct location){.offset = runtime_addr, .address = runtime_addr, .module = module, .kind = kind});
    name_location(profile, site.location, found);
    vector_push(&jit->sites, site);
    return site.location;
}

void jit_code_settle(struct jit_code *jit, struct profile *profile)
{
    vector_for_each (site, &jit->sites) {
        if (site->is_settled)
            continue;
        enum location_kind kind = profile->locations.items[site->location].kind;
        struct jit_match found = match(jit, instruction_addr(site->runtime_addr, kind), site->time);
        if (found.function)
            name_location(profile, site->location, found);
    }
}
