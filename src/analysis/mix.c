#include "analysis/mix.h"

#include "isa/describe.h"

/* The cost at one location within one part. */
struct tally {
    uint32_t owner, location;
    int64_t value;
    uint64_t samples;
};

/* What an instruction counts as. */
struct verdict {
    uint32_t name; /* In the mix's names. */
    uint8_t gap;
    bool is_arithmetic, is_vector, is_float;
};

struct mixer {
    struct mix *mix;
    const struct profile *profile;
    enum mix_grouping grouping;
    enum mix_split split;
    VECTOR(struct tally) tallies;
    struct verdict *verdicts; /* For each location. */
    struct describer describer;
};

static uint32_t owner_of(const struct mixer *mixer, uint32_t thread, uint32_t location)
{
    const struct profile *profile = mixer->profile;
    switch (mixer->split) {
    case MIX_PER_MODULE:
        return profile->locations.items[location].module;
    case MIX_PER_PROCESS:
        return profile->threads.items[thread].process;
    case MIX_PER_THREAD:
        return thread;
    case MIX_PER_FUNCTION:
        return profile_innermost_frame(profile, location)->function;
    default:
        return 0;
    }
}

/* A zone is the leaf of its stack, and sits on the instruction that ran in it. */
static uint32_t location_beneath_zones(const struct profile *profile, uint32_t stack)
{
    for (uint32_t id = stack; !stack_is_root(id); id = profile->stacks.items[id].parent) {
        uint32_t location = profile->stacks.items[id].location;
        enum location_kind kind = profile->locations.items[location].kind;
        if (kind == LOCATION_EXECUTING || kind == LOCATION_RUN)
            return location;
        if (profile->modules.items[profile->locations.items[location].module].kind != MODULE_INTERPRETED)
            break;
    }
    return profile->stacks.items[stack].location;
}

static void tally_costs(struct mixer *mixer, uint16_t metric)
{
    const struct profile *profile = mixer->profile;
    struct id_map ids = {};
    vector_for_each (cost, &profile->costs) {
        if (cost->metric != metric)
            continue;
        uint32_t location = location_beneath_zones(profile, cost->stack);
        uint32_t owner = owner_of(mixer, cost->thread, location);
        uint32_t id = id_map_intern(&ids, id_pair(owner, location), (uint32_t)mixer->tallies.count);
        if (id == mixer->tallies.count)
            vector_push(&mixer->tallies, (struct tally){owner, location});
        mixer->tallies.items[id].value = cost_add(mixer->tallies.items[id].value, cost->value);
        mixer->tallies.items[id].samples += cost->samples;
    }
    id_map_deinit(&ids);
}

static void spread_runs(struct mixer *mixer)
{
    const struct profile *profile = mixer->profile;
    for (size_t i = 0, count = mixer->tallies.count; i < count; i++) {
        struct tally whole = mixer->tallies.items[i];
        const struct location *run = &profile->locations.items[whole.location];
        if (run->kind != LOCATION_RUN || run->part_count == 0)
            continue;
        const uint32_t *parts = profile->run_parts.items + run->first_part;
        int64_t each = whole.value / run->part_count;
        mixer->tallies.items[i].location = parts[0];
        mixer->tallies.items[i].value = each + whole.value % run->part_count;
        for (uint32_t part = 1; part < run->part_count; part++)
            vector_push(&mixer->tallies, (struct tally){whole.owner, parts[part], each});
    }
}

static uint32_t intern_name(struct mixer *mixer, const char *name)
{
    return string_table_intern(&mixer->mix->names, bytes_of_string(name));
}

static struct verdict gap_verdict(struct mixer *mixer, enum mix_gap gap)
{
    static const char *const names[MIX_GAP_COUNT] = {
        [MIX_GAP_NO_ADDRESS] = "[no address]",
        [MIX_GAP_NO_BYTES] = "[unknown bytes]",
        [MIX_GAP_UNDECODED] = "[not decoded]",
        [MIX_GAP_HIDDEN] = "[hidden code]",
    };
    return (struct verdict){intern_name(mixer, names[gap]), gap};
}

static enum mix_gap gap_of(const struct profile *profile, const struct location *location)
{
    if (location->kind == LOCATION_RETURN)
        return MIX_GAP_HIDDEN;
    if (location->kind == LOCATION_EXECUTING)
        return location->code ? MIX_GAP_NONE : MIX_GAP_NO_BYTES;
    const char *name =
        profile_text(profile, profile->functions.items[profile_frames_of(profile, location)->function].name);
    bool stands_for_hidden = strcmp(name, "[system]") == 0 || strcmp(name, "[hidden]") == 0;
    return stands_for_hidden ? MIX_GAP_HIDDEN : MIX_GAP_NO_ADDRESS;
}

/* Sets `*reusable` if the same bytes count the same anywhere. */
static struct verdict judge_instruction(struct mixer *mixer, const struct location *location, bool *reusable)
{
    const struct profile *profile = mixer->profile;
    struct instruction_bytes input = {profile_location_isa(profile, location), profile_bytes(profile, location->code),
                                      location->address, profile_text(profile, location->disassembly)};
    struct instruction instruction;
    bool known = isa_describe(&mixer->describer, &input, &instruction);
    *reusable = input.isa != ISA_THUMB && !(mixer->grouping == MIX_BY_INSTRUCTION && instruction.flow.direct);
    if (!known)
        return gap_verdict(mixer, MIX_GAP_UNDECODED);
    const char *names[] = {
        [MIX_BY_MNEMONIC] = instruction.mnemonic,
        [MIX_BY_CLASS] = instruction_class_name(&instruction),
        [MIX_BY_EXTENSION] = instruction.extension,
        [MIX_BY_INSTRUCTION] = instruction.text,
    };
    AUTO_FREE char *all =
        mixer->grouping == MIX_BY_ALL_KINDS ? memory_printf("%s\t%s\t%s", names[0], names[1], names[2]) : nullptr;
    const char *name = all ? all : names[mixer->grouping];
    struct verdict verdict = *name ? (struct verdict){intern_name(mixer, name)} : gap_verdict(mixer, MIX_GAP_UNDECODED);
    verdict.is_arithmetic = instruction.is_arithmetic;
    verdict.is_vector = instruction.class == CLASS_VECTOR;
    verdict.is_float = instruction.is_float;
    return verdict;
}

static int compare_addresses(const void *a, const void *b, void *context)
{
    const struct location *locations = context;
    const struct location *left = &locations[*(const uint32_t *)a], *right = &locations[*(const uint32_t *)b];
    return left->module != right->module ? COMPARE(left->module, right->module)
                                         : COMPARE(left->address, right->address);
}

static void list_locations(const struct mixer *mixer, id_vector *out)
{
    const struct profile *profile = mixer->profile;
    AUTO_FREE bool *listed = memory_zeroed(profile->locations.count, sizeof *listed);
    bool has_thumb = false;
    vector_for_each (tally, &mixer->tallies) {
        if (listed[tally->location])
            continue;
        listed[tally->location] = true;
        has_thumb |= profile_location_isa(profile, &profile->locations.items[tally->location]) == ISA_THUMB;
        vector_push(out, tally->location);
    }
    if (has_thumb) /* An IT instruction changes the meaning of those after it. */
        qsort_r(out->items, out->count, sizeof *out->items, compare_addresses, profile->locations.items);
}

static void judge_locations(struct mixer *mixer)
{
    const struct profile *profile = mixer->profile;
    AUTO_VECTOR id_vector locations = {};
    list_locations(mixer, &locations);
    struct id_map judged = {}; /* From bytes and CPU to a location that has them. */
    vector_for_each (id, &locations) {
        const struct location *location = &profile->locations.items[*id];
        enum mix_gap gap = gap_of(profile, location);
        uint64_t key = id_pair(location->code, profile_location_isa(profile, location));
        uint32_t twin = id_map_find(&judged, key);
        bool reusable = false;
        mixer->verdicts[*id] = gap != MIX_GAP_NONE ? gap_verdict(mixer, gap)
                               : twin != NO_ID     ? mixer->verdicts[twin]
                                                   : judge_instruction(mixer, location, &reusable);
        if (reusable)
            id_map_set(&judged, key, *id);
    }
    id_map_deinit(&judged);
}

static void count_vector_use(struct vector_use *use, const struct verdict *verdict, int64_t value)
{
    if (!verdict->is_arithmetic)
        return;
    use->arithmetic = cost_add(use->arithmetic, value);
    use->vector = cost_add(use->vector, verdict->is_vector ? value : 0);
    use->float_arithmetic = cost_add(use->float_arithmetic, verdict->is_float ? value : 0);
    use->float_vector = cost_add(use->float_vector, verdict->is_float && verdict->is_vector ? value : 0);
}

static void sum_rows(struct mixer *mixer)
{
    struct mix *mix = mixer->mix;
    struct id_map part_ids = {}, row_ids = {};
    vector_for_each (tally, &mixer->tallies) {
        if (tally->value == 0 && tally->samples == 0)
            continue;
        const struct verdict *verdict = &mixer->verdicts[tally->location];
        uint32_t part_id = id_map_intern(&part_ids, tally->owner, (uint32_t)mix->parts.count);
        if (part_id == mix->parts.count)
            vector_push(&mix->parts, (struct mix_part){.owner = tally->owner, .first_row = part_id});
        struct mix_part *part = &mix->parts.items[part_id];
        uint32_t row_id = id_map_intern(&row_ids, id_pair(part_id, verdict->name), (uint32_t)mix->rows.count);
        if (row_id == mix->rows.count) {
            const char *name = string_table_text(&mix->names, verdict->name);
            vector_push(&mix->rows, (struct mix_row){.name = name, .part = part_id, .gap = verdict->gap});
            part->row_count++;
        }
        struct mix_row *row = &mix->rows.items[row_id];
        row->self = cost_add(row->self, tally->value);
        row->samples += tally->samples;
        part->total = cost_add(part->total, tally->value);
        mix->total = cost_add(mix->total, tally->value);
        mix->samples += tally->samples;
        mix->gaps[verdict->gap] = cost_add(mix->gaps[verdict->gap], tally->value);
        count_vector_use(&part->vector_use, verdict, tally->value);
        count_vector_use(&mix->vector_use, verdict, tally->value);
    }
    id_map_deinit(&part_ids);
    id_map_deinit(&row_ids);
}

static int compare_parts(const void *a, const void *b)
{
    const struct mix_part *left = a, *right = b;
    return left->total != right->total ? COMPARE(right->total, left->total) : COMPARE(left->owner, right->owner);
}

static int compare_rows(const void *a, const void *b)
{
    const struct mix_row *left = a, *right = b;
    if (left->part != right->part)
        return COMPARE(left->part, right->part);
    return left->self != right->self ? COMPARE(right->self, left->self) : strcmp(left->name, right->name);
}

/* Until now, a part's `first_row` has held its place before sorting. */
static void order_rows(struct mix *mix)
{
    vector_sort(&mix->parts, compare_parts);
    AUTO_FREE uint32_t *new_place = memory_no_ids(mix->parts.count);
    size_t rows_so_far = 0;
    vector_for_each (part, &mix->parts) {
        new_place[part->first_row] = (uint32_t)(part - mix->parts.items);
        part->first_row = rows_so_far;
        rows_so_far += part->row_count;
    }
    vector_for_each (row, &mix->rows)
        row->part = new_place[row->part];
    vector_sort(&mix->rows, compare_rows);
}

void mix_init(struct mix *mix, struct profile *profile, uint16_t metric, enum mix_grouping grouping,
              enum mix_split split)
{
    *mix = (struct mix){};
    AUTO_FREE struct verdict *verdicts = memory_zeroed(profile->locations.count, sizeof *verdicts);
    struct mixer mixer = {mix, profile, grouping, split, .verdicts = verdicts};
    tally_costs(&mixer, metric);
    spread_runs(&mixer);
    judge_locations(&mixer);
    sum_rows(&mixer);
    order_rows(mix);
    if (mixer.describer.error)
        mix->decoder_problem = string_table_text(&mix->names, intern_name(&mixer, mixer.describer.error->message));
    describer_deinit(&mixer.describer);
    vector_deinit(&mixer.tallies);
}

void mix_deinit(struct mix *mix)
{
    vector_deinit(&mix->parts);
    vector_deinit(&mix->rows);
    string_table_deinit(&mix->names);
}
