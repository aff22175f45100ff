/* Finds the files that hold what was stripped from a binary, and checks that they belong to it. */
#include "binary/encoding.h"
#include "binary/internals.h"
#include "binary/places.h"

#include <libdeflate.h>

struct debug_link {
    const char *name; /* Null if there is no link. */
    uint32_t checksum;
};

static struct cursor section_cursor(const struct image *image, const char *name)
{
    const struct binary_section *section = image_section(image, name);
    return image_cursor(image, section ? section->contents : (struct bytes){});
}

static struct debug_link read_debug_link(const struct image *image)
{
    struct cursor cursor = section_cursor(image, ".gnu_debuglink");
    const char *name = cursor_string(&cursor);
    cursor_seek(&cursor, roundup(cursor.offset, 4));
    uint32_t checksum = cursor_u32(&cursor);
    return (struct debug_link){cursor.failed ? nullptr : name, checksum};
}

/* The directory that holds the file itself, not a link to it. The caller frees it. */
static char *real_directory(const char *path)
{
    AUTO_FREE char *real = realpath(path, nullptr);
    return path_directory(real ? real : path);
}

static void add_linked_places(struct places *places, const struct binary *binary, const char *name)
{
    AUTO_FREE char *directory = real_directory(binary->image->path);
    AUTO_FREE char *beside = memory_printf("%s/%s", directory, name);
    places_add_chosen(places, binary->finder, beside);
    places_add(places, "%s", beside);
    places_add(places, "%s/.debug/%s", directory, name);
    const char *sysroot = binary->finder->search->sysroot;
    AUTO_FREE char *root = sysroot ? realpath(sysroot, nullptr) : nullptr;
    if (root && bytes_start_with(bytes_of_string(beside), root))
        places_add(places, "%s/usr/lib/debug%s", root, beside + strlen(root));
    places_add(places, "/usr/lib/debug%s", beside);
}

/* Null if it is the binary's, and has something to add. */
static const char *fault_of_debug_file(const struct image *image, const struct image *candidate, struct debug_link link)
{
    if (image->layout.build_id.size && candidate->layout.build_id.size) {
        if (!build_ids_match(image->layout.build_id, candidate->layout.build_id))
            return "build id differs";
    } else if (!link.name || libdeflate_crc32(0, candidate->contents.data, candidate->contents.size) != link.checksum) {
        return "checksum differs";
    }
    bool adds_symbols = image_section(candidate, ".symtab") && !image_section(image, ".symtab");
    return adds_symbols || image_section(candidate, ".debug_info") ? nullptr : "no debug information";
}

static void find_debug_file(struct binary *binary)
{
    const struct image *image = binary->image;
    struct debug_link link = read_debug_link(image);
    CLEANUP(places_deinit) struct places places = {};
    places_add_indexed(&places, binary->finder, image->layout.build_id);
    places_add_stored(&places, binary->finder, image->layout.build_id);
    if (link.name)
        add_linked_places(&places, binary, link.name);
    if (image->layout.build_id.size && binary->status.st_ino)
        places_add(&places, "%s.debug", image->path);
    vector_for_each (path, &places.paths) {
        struct image *candidate;
        struct error *error = binary_open_named(binary, *path, &candidate);
        if (error) {
            tried_add_error(&binary->tried, *path, error);
            continue;
        }
        const char *fault = fault_of_debug_file(image, candidate, link);
        if (fault)
            tried_add(&binary->tried, *path, fault);
        image_destroy(fault ? candidate : binary->debug_file);
        if (!fault)
            binary->debug_file = candidate;
        if (!fault && image_section(candidate, ".debug_info"))
            return;
    }
}

static void open_mini_debug_file(struct binary *binary)
{
    const struct binary_section *section = image_section(binary->image, ".gnu_debugdata");
    struct held_bytes data;
    if (!section)
        return;
    if (image_read_section(binary->image, section, &data) && data.allocated)
        error_destroy(image_open_memory(data.allocated, data.bytes.size, section->name, &binary->mini_debug_file));
    if (!binary->mini_debug_file)
        tried_add(&binary->tried, "its MiniDebugInfo", "damaged");
}

void binary_find_debug_files(struct binary *binary)
{
    if (!once_begin(&binary->debug_files_once))
        return;
    if (binary->image->format && !binary->debug_file && !image_section(binary->image, ".debug_info"))
        find_debug_file(binary);
    if (!binary->debug_file)
        open_mini_debug_file(binary);
    once_end(&binary->debug_files_once);
}

struct supplement_link {
    const char *path; /* Null if there is no link. */
    struct bytes id;
};

/* DWARF 5's form of the link, which the supplement itself has too, with no path. */
static struct supplement_link read_debug_sup(const struct image *image)
{
    struct cursor cursor = section_cursor(image, ".debug_sup");
    cursor_take(&cursor, 3); /* The version, and whether this is the supplement. */
    const char *path = cursor_string(&cursor);
    struct bytes id = cursor_take(&cursor, cursor_varint(&cursor));
    return (struct supplement_link){cursor.failed ? nullptr : path, id};
}

static struct supplement_link read_supplement_link(const struct image *image)
{
    struct cursor cursor = section_cursor(image, ".gnu_debugaltlink");
    const char *path = cursor_string(&cursor);
    return cursor.failed ? read_debug_sup(image)
                         : (struct supplement_link){path, cursor_take(&cursor, cursor_remaining(&cursor))};
}

static struct image *open_if_supplement(const struct binary *binary, const char *path, struct bytes id)
{
    struct image *image;
    error_destroy(binary_open_named(binary, path, &image));
    if (image && (build_ids_match(image->layout.build_id, id) || build_ids_match(read_debug_sup(image).id, id)))
        return image;
    image_destroy(image);
    return nullptr;
}

struct image *binary_open_supplement(struct binary *binary, const struct image *image, struct buffer *problem)
{
    struct supplement_link link = read_supplement_link(image);
    if (!link.path)
        return nullptr;
    CLEANUP(places_deinit) struct places places = {};
    AUTO_FREE char *directory = real_directory(image->path);
    if (link.path[0] == '/')
        places_add(&places, "%s", link.path);
    places_add(&places, "%s/%s", directory, link.path);
    places_add(&places, "%s/%s", directory, path_base_name(link.path));
    places_add_chosen(&places, binary->finder, link.path);
    places_add_stored(&places, binary->finder, link.id);
    places_add_indexed(&places, binary->finder, link.id);
    struct image *supplement = nullptr;
    for (size_t i = 0; i < places.paths.count && !supplement; i++)
        supplement = open_if_supplement(binary, places.paths.items[i], link.id);
    if (!supplement && binary->downloaded) {
        AUTO_FREE char *path = nullptr;
        error_destroy(debuginfod_fetch(binary->finder, link.id, false, &path));
        supplement = path ? open_if_supplement(binary, path, link.id) : nullptr;
    }
    if (!supplement)
        buffer_printf(problem, "its dwz file %s is missing or from another build, so some inlined frames are lost",
                      link.path);
    return supplement;
}
