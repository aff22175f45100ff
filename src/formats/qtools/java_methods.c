/* The part of guest_code.h that names Java methods, from the trace's dexlist. */
#include "formats/qtools/guest_code.h"
#include "formats/text_lines.h"

void guest_code_read_dexlist(struct guest_code *code, struct bytes dexlist)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init(&lines, dexlist);
    for (struct bytes line; text_lines_next_or_comment(&lines, &line);) {
        line.data = (const uint8_t *)arena_copy(&code->arena, line);
        uint64_t offset;
        if (bytes_take_prefix(&line, "#")) {
            vector_push(&code->dex_sections, line);
        } else if (code->dex_sections.count && bytes_take_prefix(&line, "0x") &&
                   bytes_to_number(bytes_take_word(&line), 16, &offset)) {
            id_map_set(&code->dex_line_ids, id_pair((uint32_t)code->dex_sections.count - 1, (uint32_t)offset),
                       (uint32_t)code->dex_lines.count);
            vector_push(&code->dex_lines, line);
        } else {
            text_lines_reject(&lines);
        }
    }
    text_lines_report(&lines, code->profile, "methods of qtrace.dexlist");
}

/* "/data/dalvik-cache/system@app@Demo.apk@classes.dex" was made from "/system/app/Demo.apk". */
static char *archive_of(const char *mapped_path)
{
    const char *name = path_base_name(mapped_path), *end = strrchr(name, '@');
    char *archive = end ? memory_printf("/%.*s", (int)(end - name), name) : memory_printf("%s", mapped_path);
    for (char *at = archive; end && (at = strchr(at, '@'));)
        *at = '/';
    return archive;
}

static struct bytes find_line(const struct guest_code *code, const char *archive, uint32_t offset)
{
    for (uint32_t section = 0; section < code->dex_sections.count; section++) {
        uint32_t id = id_map_find(&code->dex_line_ids, id_pair(section, offset));
        if (id != NO_ID && bytes_end_with(code->dex_sections.items[section], archive))
            return code->dex_lines.items[id];
    }
    return (struct bytes){};
}

static uint32_t add_method(struct guest_code *code, uint32_t mapped_module, uint32_t offset)
{
    struct profile *profile = code->profile;
    AUTO_FREE char *archive = mapped_module == NO_ID
                                  ? memory_printf("[java]")
                                  : archive_of(profile_text(profile, profile->modules.items[mapped_module].path));
    struct function function = {.module = profile_module(profile, archive, (struct bytes){})};
    profile->modules.items[function.module].kind = MODULE_INTERPRETED;
    profile->modules.items[function.module].searched = true;

    struct bytes line = find_line(code, archive, offset);
    AUTO_VECTOR struct buffer name = {};
    bytes_take_word(&line);                             /* Its length. */
    for (int part = 0; part < 3 && line.size; part++) { /* Class, method and signature. */
        struct bytes word = bytes_take_word(&line);
        buffer_append(&name, word.data, word.size);
        buffer_append_string(&name, part == 0 ? "." : "");
    }
    if (name.count == 0) {
        buffer_printf(&name, "%s+0x%x", path_base_name(archive), offset);
        function.flags = FUNCTION_UNNAMED;
    }
    struct bytes file = bytes_take_word(&line);
    uint64_t first_line = 0;
    bytes_to_number(line, 10, &first_line);
    function.name = profile_intern_bytes(profile, buffer_bytes(&name));
    function.file = bytes_are(file, "(none)") ? 0 : profile_intern_bytes(profile, file);
    function.line = (uint32_t)first_line;
    return profile_source_location(profile, profile_function(profile, function), function.file, function.line);
}

uint32_t guest_code_method(struct guest_code *code, const struct address_space *space, uint32_t address)
{
    const struct mapping *mapping = address_space_find(space, address);
    uint32_t module = mapping ? mapping->module : NO_ID, offset = address - (mapping ? (uint32_t)mapping->start : 0);
    uint32_t location = id_map_find(&code->methods, id_pair(module, offset));
    if (location == NO_ID) {
        location = add_method(code, module, offset);
        id_map_set(&code->methods, id_pair(module, offset), location);
    }
    return location;
}
