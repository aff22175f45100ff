#include "base/parallel.h"
#include "binary/dwarf/lines.h"
#include "binary/dwarf/scopes.h"
#include "binary/internals.h"

#include <dwarf.h>
#include <stdio.h>

enum { MOST_PROBLEMS_TOLD = 2, MOST_UNITS_TRIED = 16, FREE_ALLOWANCE = 64 << 20 };
/* Units of this size in all are decoded in less time than it takes to start a thread. */
enum { SMALL_UNITS_SIZE = 64 << 10 };

void dwarf_add_problem(struct dwarf *dwarf, const char *format, ...)
{
    FORMATTED_TEXT(text, format);
    pthread_mutex_lock(&dwarf->problems_lock);
    if (!strstr(buffer_string(&dwarf->problems), text) && dwarf->problem_count++ < MOST_PROBLEMS_TOLD)
        buffer_printf(&dwarf->problems, "%s%s", dwarf->problems.count ? "; " : "", text);
    pthread_mutex_unlock(&dwarf->problems_lock);
}

char *dwarf_describe_problems(struct dwarf *dwarf)
{
    struct buffer text = {};
    pthread_mutex_lock(&dwarf->problems_lock);
    if (dwarf->problem_count)
        buffer_append_string(&text, buffer_string(&dwarf->problems));
    if (dwarf->problem_count > MOST_PROBLEMS_TOLD)
        buffer_printf(&text, "; and %zu more", dwarf->problem_count - MOST_PROBLEMS_TOLD);
    pthread_mutex_unlock(&dwarf->problems_lock);
    return text.count ? buffer_string(&text) : nullptr;
}

bool dwarf_spend(struct dwarf *dwarf, size_t size)
{
    int64_t before = size ? atomic_fetch_sub(&dwarf->allowance, (int64_t)size) : dwarf->allowance;
    if (before >= 0 && before < (int64_t)size)
        dwarf_add_problem(dwarf, "%s repeats its tables more than any compiler does", dwarf->main->image->path);
    return before >= (int64_t)size;
}

static bool starts_in_code(const struct dwarf *dwarf, uint64_t start)
{
    return start >= dwarf->code_start && start < dwarf->code_end;
}

bool dwarf_code_is_kept(const struct dwarf *dwarf, uint64_t start, uint64_t end)
{
    if (start >= end || !starts_in_code(dwarf, start))
        return false;
    if (start != 0 || dwarf->symbols->functions.count == 0)
        return true;
    /* Firmware has real code at 0, where only the symbols can tell it from the rest. */
    const struct symbol *first = symbol_table_find(dwarf->symbols, 0),
                        *last = symbol_table_find(dwarf->symbols, end - 1);
    return first && last && (last->elf_addr + last->size == end || (last->flags & SYMBOL_UNSIZED));
}

static void measure_code(struct dwarf *dwarf, const struct binary_layout *layout)
{
    dwarf->code_start = UINT64_MAX;
    vector_for_each (section, &layout->sections) {
        if (section->executable && section->size) {
            dwarf->code_start = MIN(dwarf->code_start, section->elf_addr);
            dwarf->code_end = MAX(dwarf->code_end, section->elf_addr + section->size);
        }
    }
    if (dwarf->code_end == 0) {
        dwarf->code_start = 0;
        dwarf->code_end = UINT64_MAX;
    }
}

/* Marks each unit that .debug_aranges gives ranges for. */
static void read_aranges(struct dwarf *dwarf, bool *listed)
{
    struct cursor section = dwarf_cursor(dwarf->main, DWARF_ARANGES, 0);
    while (cursor_remaining(&section)) {
        uint8_t offset_size;
        size_t set_start = section.offset;
        struct cursor set = read_length_and_record(&section, &offset_size);
        uint16_t version = cursor_u16(&set);
        struct dwarf_unit *unit = dwarf_file_unit_at(dwarf->main, read_unsigned(&set, offset_size));
        uint8_t address_size = cursor_u8(&set), segment_size = cursor_u8(&set);
        if (set.failed || version != 2 || !unit || address_size != unit->address_size || segment_size != 0)
            continue;
        size_t pair_size = 2 * (size_t)address_size, header_size = section.offset - cursor_remaining(&set) - set_start;
        cursor_take(&set, roundup(header_size, pair_size) - header_size);
        uint32_t id = (uint32_t)(unit - dwarf->main->units.items);
        while (cursor_remaining(&set) >= pair_size) {
            uint64_t start = read_unsigned(&set, address_size), size = read_unsigned(&set, address_size);
            if (start < start + size)
                range_index_add(&dwarf->unit_ranges, start, start + size, id);
        }
        listed[id] = !set.failed;
    }
}

static void add_ranges_of_unit(struct dwarf *dwarf, uint32_t id)
{
    struct dwarf_unit *unit = &dwarf->main->units.items[id];
    struct entry entry;
    if (!unit_read_first_entry(unit, &entry))
        return;
    unit_root(unit);
    if (entry_has(&entry, FIELD_RANGES) || entry_has(&entry, FIELD_HIGH_PC))
        entry_add_ranges(unit, &entry, id, &dwarf->unit_ranges);
    else if (entry.tag != DW_TAG_partial_unit)
        vector_for_each (sequence, unit_line_sequences(unit))
            range_index_add(&dwarf->unit_ranges, sequence->start, sequence->end, id);
}

static void index_units(struct dwarf *dwarf)
{
    struct range_index *ranges = &dwarf->unit_ranges;
    AUTO_FREE bool *listed = memory_zeroed(dwarf->main->units.count, sizeof *listed);
    read_aranges(dwarf, listed);
    for (uint32_t id = 0; id < dwarf->main->units.count; id++)
        if (!listed[id])
            add_ranges_of_unit(dwarf, id);
    vector_sort_by_address(ranges);
    /* Every unit that had a copy of an inline function may claim the one that was kept, which is the first's. */
    size_t kept = 0;
    vector_for_each (range, ranges) {
        const struct range *last = kept ? &ranges->items[kept - 1] : nullptr;
        bool repeats = last && range->start && last->start == range->start && last->end == range->end;
        if (starts_in_code(dwarf, range->start) && !repeats)
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
    range_index_finish(ranges);
}

struct dwarf *dwarf_create(struct binary *binary, const struct image *image)
{
    struct dwarf *dwarf = memory_zeroed(1, sizeof *dwarf);
    dwarf->binary = binary;
    dwarf->allowance = FREE_ALLOWANCE;
    pthread_mutex_init(&dwarf->lookup_lock, nullptr);
    pthread_mutex_init(&dwarf->problems_lock, nullptr);
    dwarf->main = dwarf_file_create(dwarf, image, false);
    dwarf->symbols = binary_symbol_table(binary);
    AUTO_VECTOR struct buffer problem = {};
    struct image *supplement = binary_open_supplement(binary, image, &problem);
    if (supplement)
        dwarf->supplement = dwarf_file_create(dwarf, supplement, false);
    else if (problem.count)
        dwarf_add_problem(dwarf, "%s", buffer_string(&problem));
    measure_code(dwarf, &image->layout);
    index_units(dwarf);
    return dwarf;
}

void dwarf_destroy(struct dwarf *dwarf)
{
    if (!dwarf)
        return;
    dwarf_file_destroy(dwarf->package);
    dwarf_file_destroy(dwarf->supplement);
    dwarf_file_destroy(dwarf->main);
    vector_deinit(&dwarf->unit_ranges);
    vector_deinit(&dwarf->functions);
    vector_deinit(&dwarf->problems);
    id_map_deinit(&dwarf->function_of_origin);
    arena_deinit(&dwarf->names);
    pthread_mutex_destroy(&dwarf->lookup_lock);
    pthread_mutex_destroy(&dwarf->problems_lock);
    free(dwarf);
}

bool dwarf_covers_code(const struct dwarf *dwarf)
{
    return dwarf->unit_ranges.count > 0;
}

/* A unit of which the queries need a part that has not been decoded. */
struct hit_unit {
    struct dwarf_unit *unit;
    bool needs_lines;
    VECTOR(uint64_t) elf_addrs;
};

static int compare_by_falling_size(const void *a, const void *b)
{
    const struct dwarf_unit *first = ((const struct hit_unit *)a)->unit, *second = ((const struct hit_unit *)b)->unit;
    return COMPARE(second->end - second->offset, first->end - first->offset);
}

/* A unit's entries and its lines are two tasks, so that even one large unit keeps two threads busy. */
static void decode_part(void *context, size_t task, unsigned)
{
    const struct hit_unit *hit = (const struct hit_unit *)context + task / 2;
    if (task % 2 == 0)
        vector_for_each (elf_addr, &hit->elf_addrs)
            unit_read_scopes_at(unit_with_entries(hit->unit), *elf_addr);
    else if (hit->needs_lines)
        unit_line_sequences(hit->unit);
}

static void decode_hit_units(struct dwarf *dwarf, const struct query *queries, size_t count, bool with_lines)
{
    AUTO_VECTOR VECTOR(struct hit_unit) hits = {};
    struct id_map hit_of_unit = {};
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct range *range = range_index_find(&dwarf->unit_ranges, queries[i].elf_addr);
        struct dwarf_unit *unit = range ? &dwarf->main->units.items[range->id] : nullptr;
        bool needs_lines = unit && with_lines && !once_is_done(&unit->lines_once);
        if (!unit || (!needs_lines && unit_has_read_scopes_at(unit->split ? unit->split : unit, queries[i].elf_addr)))
            continue;
        uint32_t hit = id_map_intern(&hit_of_unit, range->id, (uint32_t)hits.count);
        if (hit == hits.count) {
            vector_push(&hits, (struct hit_unit){unit, needs_lines});
            size += unit->split_id ? SMALL_UNITS_SIZE : unit->end - unit->offset;
        }
        vector_push(&hits.items[hit].elf_addrs, queries[i].elf_addr);
    }
    vector_sort(&hits, compare_by_falling_size);
    bool has_several_tasks = hits.count > 1 || (hits.count && hits.items[0].needs_lines);
    if (has_several_tasks && (size > SMALL_UNITS_SIZE || hits.count > MOST_UNITS_TRIED))
        parallel_for(hits.count * 2, decode_part, hits.items);
    vector_for_each (hit, &hits)
        vector_deinit(&hit->elf_addrs);
    id_map_deinit(&hit_of_unit);
}

struct position {
    struct dwarf_unit *unit;
    struct scope *scope; /* May be null. */
    bool has_line;
    struct line_position line;
};

/* Units overlap, so one that has a function at the address beats one that only has a line. */
static struct position find_position(struct dwarf *dwarf, uint64_t elf_addr, bool with_line)
{
    struct position best = {};
    const struct range *range = range_index_find(&dwarf->unit_ranges, elf_addr);
    for (size_t tried = 0; range && !best.scope && tried < MOST_UNITS_TRIED; tried++) {
        struct dwarf_unit *unit = unit_with_entries(&dwarf->main->units.items[range->id]);
        struct position position = {unit, unit_find_scope(unit, elf_addr)};
        position.has_line = with_line && unit_find_line(unit, elf_addr, &position.line);
        if (position.scope || (position.has_line && !best.has_line))
            best = position;
        range = range_index_next(&dwarf->unit_ranges, range, elf_addr);
    }
    return best;
}

static void add_frames(struct position position, struct symbolization *out, struct address_info *info)
{
    struct dwarf_unit *unit = position.unit;
    info->first_frame = (uint32_t)out->frames.count;
    info->frame_count = position.scope ? position.scope->depth + 1U : 1;
    struct source_frame *frame = vector_extend(&out->frames, info->frame_count) + info->frame_count - 1;
    if (position.has_line) {
        frame->file = unit_file_path(unit, position.line.file);
        frame->line = position.line.line;
        frame->discriminator = position.line.discriminator;
    }
    for (struct scope *scope = position.scope; scope; frame--) {
        struct dwarf_function function = *scope_function(unit, scope);
        frame->function = function.name;
        frame->stated_name = function.stated_name;
        frame->declaration_file = function.file;
        frame->declaration_line = function.line;
        struct scope *parent = scope_parent(scope);
        if (!parent)
            break;
        frame[-1].file = unit_file_path(unit, scope->call_file);
        frame[-1].line = scope->call_line;
        /* gcc puts the call to a part that it split off at the very place where the function is declared. */
        frame->rejoined = function.column && scope->call_column == function.column &&
                          scope->call_line == function.line &&
                          scope_function(unit, parent)->stated_name == function.stated_name;
        scope = parent;
    }
}

void dwarf_symbolize(struct dwarf *dwarf, const struct query *queries, struct symbolization *out)
{
    size_t count = out->addresses.count;
    pthread_mutex_lock(&dwarf->lookup_lock);
    decode_hit_units(dwarf, queries, count, !out->without_lines);
    for (const struct query *query = queries; query < queries + count; query++) {
        struct position position = find_position(dwarf, query->elf_addr, !out->without_lines);
        if (position.unit)
            add_frames(position, out, &out->addresses.items[query->place]);
    }
    pthread_mutex_unlock(&dwarf->lookup_lock);
}
