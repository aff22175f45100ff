/* Finds the entries that -gsplit-dwarf left in a .dwo file, or that were gathered into a .dwp package. */
#include "binary/dwarf/entry.h"
#include "binary/internals.h"
#include "binary/places.h"

/* The columns of a package's index. The last has this number only from version 5 on. */
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8, MOST_COLUMNS = 16 };

struct package_index {
    uint32_t version, column_count;
    uint32_t columns[MOST_COLUMNS];
    struct cursor offsets;
};

/* A unit's offsets into the other sections count from the start of its own share of each. */
static void place_packed_unit(struct dwarf_file *package, const struct package_index *index, uint64_t id, uint64_t row)
{
    uint32_t shares[MOST_COLUMNS] = {};
    struct cursor offsets = index->offsets;
    cursor_take(&offsets, row * index->column_count * sizeof(uint32_t));
    for (size_t i = 0; i < index->column_count; i++)
        shares[index->columns[i] < MOST_COLUMNS ? index->columns[i] : 0] = cursor_u32(&offsets);
    struct dwarf_unit *unit = offsets.failed ? nullptr : dwarf_file_unit_at(package, shares[COLUMN_INFO]);
    if (!unit)
        return;
    unit->abbrev_offset += shares[COLUMN_ABBREV];
    unit->root.str_offsets_base = shares[COLUMN_STR_OFFSETS];
    unit->root.rnglists_base = index->version >= 5 ? shares[COLUMN_RNGLISTS] : 0;
    id_map_set(&package->split_units, id, (uint32_t)(unit - package->units.items));
}

static void read_package_index(struct dwarf_file *package, struct bytes contents)
{
    struct cursor cursor = image_cursor(package->image, contents);
    /* Version 5 has two bytes and padding where version 2 has four. */
    struct package_index index = {.version = cursor_u16(&cursor)};
    cursor_u16(&cursor);
    index.column_count = cursor_u32(&cursor);
    cursor_u32(&cursor); /* The number of units. */
    uint64_t slot_count = cursor_u32(&cursor);
    struct cursor ids = cursor_split(&cursor, slot_count * sizeof(uint64_t));
    struct cursor rows = cursor_split(&cursor, slot_count * sizeof(uint32_t));
    if (index.column_count > MOST_COLUMNS)
        return;
    for (size_t i = 0; i < index.column_count; i++)
        index.columns[i] = cursor_u32(&cursor);
    index.offsets = cursor;
    while (cursor_remaining(&rows)) {
        uint64_t id = cursor_u64(&ids), row = cursor_u32(&rows);
        if (row)
            place_packed_unit(package, &index, id, row - 1);
    }
}

static struct dwarf_file *open_split_file(struct dwarf *dwarf, const char *path)
{
    struct image *image;
    error_destroy(binary_open_named(dwarf->binary, path, &image));
    if (!image)
        return nullptr;
    struct dwarf_file *file = dwarf_file_create(dwarf, image, true);
    struct held_bytes index;
    if (image_read_section(image, image_section(image, ".debug_cu_index"), &index) && index.bytes.size) {
        read_package_index(file, index.bytes);
    } else {
        vector_for_each (unit, &file->units)
            if (unit_root(unit))
                id_map_set(&file->split_units, unit->split_id, (uint32_t)(unit - file->units.items));
    }
    held_bytes_deinit(&index);
    return file;
}

static struct dwarf_unit *find_split_unit(const struct dwarf_file *file, uint64_t id)
{
    uint32_t unit = file ? id_map_find(&file->split_units, id) : NO_ID;
    return unit == NO_ID ? nullptr : &file->units.items[unit];
}

static const struct dwarf_file *package_of(struct dwarf *dwarf)
{
    if (!once_begin(&dwarf->package_once))
        return dwarf->package;
    CLEANUP(places_deinit) struct places places = {};
    const char *path = binary_path(dwarf->binary);
    AUTO_FREE char *beside = memory_printf("%s.dwp", path), *real = realpath(path, nullptr);
    places_add_chosen(&places, dwarf->binary->finder, beside);
    places_add(&places, "%s", beside);
    places_add(&places, "%s.dwp", real ? real : path);
    places_add(&places, "%s.dwp", dwarf->main->image->path);
    for (size_t i = 0; i < places.paths.count && !dwarf->package; i++)
        dwarf->package = open_split_file(dwarf, places.paths.items[i]);
    once_end(&dwarf->package_once);
    return dwarf->package;
}

static struct dwarf_unit *open_own_split_file(struct dwarf_unit *unit)
{
    struct dwarf *dwarf = unit->file->dwarf;
    const char *name = unit->root.split_name;
    bool is_relative = name[0] != '/' && unit->root.directory;
    AUTO_FREE char *stated =
        memory_printf("%s%s%s", is_relative ? unit->root.directory : "", is_relative ? "/" : "", name);
    AUTO_FREE char *directory = path_directory(binary_path(dwarf->binary));
    CLEANUP(places_deinit) struct places places = {};
    places_add(&places, "%s", stated);
    places_add(&places, "%s/%s", directory, name);
    places_add(&places, "%s/%s", directory, path_base_name(name));
    places_add_chosen(&places, dwarf->binary->finder, name);
    places_add_chosen(&places, dwarf->binary->finder, stated);
    vector_for_each (path, &places.paths) {
        struct dwarf_file *file = open_split_file(dwarf, *path);
        struct dwarf_unit *split = find_split_unit(file, unit->split_id);
        if (split) {
            unit->split_file = file;
            return split;
        }
        dwarf_file_destroy(file);
    }
    dwarf_add_problem(dwarf, "%s is missing or from another build, so inlined frames are lost", stated);
    return nullptr;
}

struct dwarf_unit *unit_with_entries(struct dwarf_unit *unit)
{
    if (!unit_root(unit)->split_name)
        return unit;
    if (once_begin(&unit->split_once)) {
        struct dwarf_unit *split = find_split_unit(package_of(unit->file->dwarf), unit->split_id), *none = nullptr;
        split = split ? split : open_own_split_file(unit);
        if (split && atomic_compare_exchange_strong(&split->skeleton, &none, unit))
            unit->split = split;
        once_end(&unit->split_once);
    }
    return unit->split ? unit->split : unit;
}
