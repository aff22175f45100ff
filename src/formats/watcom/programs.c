#include "formats/watcom/programs.h"

#include "isa/isa.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { DOS_MEMORY_END = 0xa0000, MOST_PROGRAMS = 4096, WIDEST_TIME_ZONE = 14 * 3600, OVERLAY_IN_PROGRAM = 0x8000 };

/* What the file says of one program. */
struct load {
    const char *path;
    uint32_t modified;
    struct smp_address overlay_table;
};

static struct binary *binary_of(const struct programs *programs, const struct program *program)
{
    return programs->profile->modules.items[program->module].binary;
}

static uint64_t overlay_table_addr(const struct program *program, const struct load *load)
{
    return (uint64_t)(uint16_t)(load->overlay_table.segment - program->load_segment) * PARAGRAPH +
           load->overlay_table.offset;
}

static void read_overlay_table(struct program *program, const struct load *load, const struct binary *binary)
{
    struct cursor table = {.input = binary_bytes_at(binary, overlay_table_addr(program, load))};
    if (cursor_u16(&table) != 3)
        return;
    cursor_seek(&table, 10);
    while (cursor_u16(&table) != UINT16_MAX && program->space.overlays.count < MOST_OVERLAYS) {
        cursor_take(&table, 2);
        struct overlay_section section = {.link_segment = cursor_u16(&table)};
        cursor_take(&table, 2);
        section.size = cursor_u16(&table) * PARAGRAPH;
        bool is_in_program = cursor_u16(&table) & OVERLAY_IN_PROGRAM;
        section.file_offset = cursor_u32(&table) * is_in_program;
        if (table.failed)
            return;
        vector_push(&program->space.overlays, section);
    }
}

/* Maps the program's companion, and returns its path; null if there is none. */
static const char *open_companion(struct nearby_files *files, const struct load *load, const char *extension,
                                  struct mapped_file *file)
{
    const char *path = nearby_files_find(files, load->path, extension);
    error_destroy(path ? mapped_file_init(file, path) : nullptr);
    return path;
}

static void read_names(struct programs *programs, struct program *program, const struct load *load,
                       struct nearby_files *files)
{
    struct profile *profile = programs->profile;
    struct binary *binary = binary_of(programs, program);
    CLEANUP(mapped_file_deinit) struct mapped_file map = {};
    CLEANUP(mapped_file_deinit) struct mapped_file symbols = {};
    const char *map_path = open_companion(files, load, ".map", &map);
    const char *dwarf_path = open_companion(files, load, ".sym", &symbols);
    struct map_facts facts = {};
    if (map_path && !watcom_map_read(profile, map.bytes, &program->space, &program->map, &facts))
        profile_add_note(profile, false, "%s was not used: it is not a map from Watcom's linker.", map_path);
    program->end = MAX(program->end, facts.end);
    program->must_note_statics = !facts.has_statics;

    if (dwarf_path && !watcom_dwarf_read(profile, symbols.bytes, &program->space, &program->dwarf)) {
        profile_add_note(profile, false, "%s was not used: it holds no DWARF; link with `debug dwarf`.", dwarf_path);
        dwarf_path = nullptr;
    }
    if (!dwarf_path && binary && watcom_dwarf_read(profile, binary_contents(binary), &program->space, &program->dwarf))
        dwarf_path = binary_path(binary);

    bool uses_map = program->map.functions.count;
    if (!dwarf_path && !uses_map)
        return;
    struct module *module = &profile->modules.items[program->module];
    AUTO_FREE char *detail = memory_printf("%s%s%s", dwarf_path ? dwarf_path : "",
                                           dwarf_path && uses_map ? " and " : "", uses_map ? map_path : "");
    module->detail = profile_intern(profile, detail);
    module->status = dwarf_path ? MODULE_HAS_DEBUG_INFO : MODULE_HAS_SYMBOLS;
}

static void open_program(struct programs *programs, struct program *program, const struct load *load,
                         struct nearby_files *files)
{
    struct profile *profile = programs->profile;
    struct binary *binary = binary_of(programs, program);
    program->space.overlaid = program->space.real_mode && load->overlay_table.segment;
    if (binary) {
        const struct binary_layout *layout = binary_layout(binary);
        vector_for_each (segment, &layout->segments)
            program->end = MAX(program->end, segment->elf_addr + segment->memory_size);
        if (binary_is_pe(binary) && layout->segments.count)
            program->space.flat_base = layout->segments.items[0].elf_addr;
        if (program->space.overlaid)
            read_overlay_table(program, load, binary);
        struct stat status;
        if (load->modified && stat(binary_path(binary), &status) == 0 &&
            status.st_mtime > (time_t)load->modified + WIDEST_TIME_ZONE)
            profile_add_note(profile, false,
                             "%s is newer than the one that ran; if it was rebuilt, its names are wrong.",
                             binary_path(binary));
    }
    read_names(programs, program, load, files);
    if (program->space.overlaid && program->space.overlays.count == 0) {
        /* The table is the last thing in the root. */
        program->end = MAX(overlay_table_addr(program, load), 1);
        profile_add_note(profile, false, "Code in overlays has no names: put %s or its .map file beside the profile.",
                         recorded_base_name(load->path));
    }
}

static void read_address_map(struct programs *programs, struct cursor body)
{
    struct program *program = vector_last(&programs->all);
    uint32_t index = (uint32_t)programs->all.count - 1;
    while (cursor_remaining(&body)) {
        uint16_t link_segment = smp_read_address(&body).segment;
        struct smp_address runtime = smp_read_address(&body);
        if (link_segment == 0) {
            program->space.real_mode = true;
            program->load_segment = runtime.segment;
            programs->real_mode_program = index;
            continue;
        }
        if (link_segment == 1)
            program->first_section_addr = runtime.offset;
        vector_push(&programs->placements,
                    (struct placement){id_pair(runtime.segment, runtime.offset), index, link_segment});
    }
}

static int compare_placements(const void *a, const void *b)
{
    const struct placement *left = a, *right = b;
    return left->runtime_addr != right->runtime_addr ? COMPARE(left->runtime_addr, right->runtime_addr)
                                                     : COMPARE(left->program, right->program);
}

/* The file has no times for loads and no unloads, so it cannot say which of two libraries at one address ran. */
static void forget_shared_placements(struct programs *programs)
{
    vector_sort(&programs->placements, compare_placements);
    for (size_t i = 1; i < programs->placements.count; i++) {
        struct placement *earlier = &programs->placements.items[i - 1], *later = earlier + 1;
        if (earlier->runtime_addr != later->runtime_addr ||
            (earlier->program != NO_ID &&
             programs->all.items[earlier->program].module == programs->all.items[later->program].module))
            continue;
        later->program = NO_ID;
        profile_add_note(programs->profile, false,
                         "Several libraries were loaded at one address in turn, and the file does not say when; their "
                         "samples have no names.");
    }
}

void programs_init(struct programs *programs, struct profile *profile, const struct smp_file *file,
                   const struct input *input)
{
    *programs = (struct programs){profile, .real_mode_program = NO_ID};
    CLEANUP(nearby_files_deinit) struct nearby_files files;
    nearby_files_init(&files, profile, input);
    AUTO_VECTOR VECTOR(struct load) loads = {};
    vector_for_each (block, &file->blocks) {
        struct cursor body = block->body;
        if (block->kind == SMP_ADDRESS_MAP && loads.count)
            read_address_map(programs, body);
        if (block->kind != SMP_MAIN_LOAD && block->kind != SMP_CODE_LOAD)
            continue;
        if (loads.count == MOST_PROGRAMS)
            break;
        struct load load = {.modified = cursor_u32(&body)};
        load.overlay_table = smp_read_address(&body);
        uint32_t path = profile_intern_bytes(profile, smp_read_text(&body));
        load.path = profile_text(profile, path);
        if (block->kind == SMP_MAIN_LOAD)
            profile->run.command = path;
        vector_push(&loads, load);
        vector_push(&programs->all, (struct program){recorded_image_module(profile, &files, load.path)});
    }
    for (size_t i = 0; i < loads.count; i++) {
        struct program *program = &programs->all.items[i];
        open_program(programs, program, &loads.items[i], &files);
        struct module *module = &profile->modules.items[program->module];
        if (!module->isa && file->architecture <= 1 && !file->big_endian)
            module->isa = program->space.real_mode ? ISA_X86_16 : ISA_X86_32;
        for (size_t n = 0; i == programs->real_mode_program && n < program->space.overlays.count; n++)
            programs->overlay_segments[n] = program->load_segment + program->space.overlays.items[n].link_segment;
    }
    forget_shared_placements(programs);
}

void programs_deinit(struct programs *programs)
{
    vector_for_each (program, &programs->all) {
        vector_deinit(&program->space.overlays);
        id_map_deinit(&program->space.overlay_of_source);
        link_names_deinit(&program->dwarf);
        link_names_deinit(&program->map);
    }
    vector_deinit(&programs->all);
    vector_deinit(&programs->placements);
}

void programs_follow_overlays(struct programs *programs, const struct smp_block *block)
{
    struct cursor body = block->body;
    if (block->kind == SMP_OVERLAY_LOAD)
        programs->resident = bytes_slice(body.input, 2 + SMP_ADDRESS_SIZE, SIZE_MAX);
    while (block->kind == SMP_REMAP && cursor_remaining(&body)) {
        uint16_t number = cursor_u16(&body), segment = cursor_u16(&body);
        if (number >= 1 && number <= MOST_OVERLAYS)
            programs->overlay_segments[number - 1] = segment;
    }
}

static struct program *resolve_real_mode(struct programs *programs, uint64_t linear, uint64_t *link_addr)
{
    struct program *program = &programs->all.items[programs->real_mode_program];
    /* A remap also lists sections that have just been evicted, so only the bitmap says which are there. */
    for (uint32_t n = 0; n < MIN(program->space.overlays.count, programs->resident.size * 8); n++) {
        const struct overlay_section *section = &program->space.overlays.items[n];
        uint64_t offset = linear - (uint64_t)programs->overlay_segments[n] * PARAGRAPH;
        if (programs->resident.data[n / 8] >> n % 8 & 1 && offset < section->size) {
            *link_addr = link_address(&program->space, n + 1, section->link_segment, offset);
            return program;
        }
    }
    *link_addr = linear - (uint64_t)program->load_segment * PARAGRAPH;
    return linear < DOS_MEMORY_END && *link_addr < (program->end ? program->end : DOS_MEMORY_END) ? program : nullptr;
}

static bool program_holds(const struct programs *programs, const struct program *program, uint64_t link_addr)
{
    const struct binary *binary = binary_of(programs, program);
    if (!binary)
        return !program->end || link_addr < program->end;
    vector_for_each (segment, &binary_layout(binary)->segments)
        if (link_addr - segment->elf_addr < segment->memory_size)
            return true;
    return false;
}

static struct program *resolve(struct programs *programs, struct smp_address address, uint64_t *link_addr)
{
    if (address.segment == 0 && address.offset == 0)
        return nullptr;
    if (programs->real_mode_program != NO_ID)
        return resolve_real_mode(programs, (uint64_t)address.segment * PARAGRAPH + address.offset, link_addr);
    uint64_t runtime_addr = id_pair(address.segment, address.offset);
    const struct placement *placement = vector_last_at_most(&programs->placements, runtime_addr, runtime_addr);
    if (!placement || placement->runtime_addr >> 32 != address.segment || placement->program == NO_ID)
        return nullptr;
    struct program *program = &programs->all.items[placement->program];
    *link_addr = program->space.flat_base ? program->space.flat_base + (address.offset - program->first_section_addr)
                                          : link_address(&program->space, 0, placement->link_segment,
                                                         runtime_addr - placement->runtime_addr);
    return program_holds(programs, program, *link_addr) ? program : nullptr;
}

/* The program's image has only the root, so naming cannot find these bytes. */
static void copy_overlay_code(struct programs *programs, const struct program *program, struct location *location)
{
    const struct binary *binary = binary_of(programs, program);
    uint32_t overlay = program->space.real_mode ? (uint32_t)(location->offset >> OVERLAY_SHIFT) : 0;
    if (!overlay || !binary || !program->space.overlays.items[overlay - 1].file_offset)
        return;
    const struct overlay_section *section = &program->space.overlays.items[overlay - 1];
    uint64_t offset = location->offset - link_address(&program->space, overlay, section->link_segment, 0);
    struct bytes code = bytes_slice(binary_contents(binary), section->file_offset + offset, ISA_MAX_INSTRUCTION_SIZE);
    struct instruction_flow flow;
    if (isa_decode_flow(ISA_X86_16, code, offset, &flow))
        location->code = profile_intern_bytes(programs->profile, bytes_slice(code, 0, flow.size));
}

/* What neither the DWARF nor the map covers is left for the usual naming, if the binary has a symbol for it. */
static void name_location(struct programs *programs, struct program *program, uint32_t id)
{
    struct profile *profile = programs->profile;
    struct location *location = &profile->locations.items[id];
    uint64_t link_addr = location->offset - (location->kind == LOCATION_RETURN);
    struct binary *binary = binary_of(programs, program);
    if (location->kind == LOCATION_EXECUTING)
        copy_overlay_code(programs, program, location);
    const struct link_names *names = link_names_function(&program->dwarf, link_addr) ? &program->dwarf : &program->map;
    const struct link_function *found = link_names_function(names, link_addr);
    if (!found) {
        if (!binary || (binary_is_pe(binary) && !recorded_image_find_symbol(binary, link_addr, &(struct symbol){})))
            location_set_unnamed(profile, id, "%s+0x%" PRIx64, profile_module_name(profile, program->module),
                                 location->offset);
        return;
    }
    if (names == &program->map && program->must_note_statics) {
        program->must_note_statics = false;
        profile_add_note(
            profile, false,
            "The map of %s lists no static functions, so their samples count for the function before them; "
            "link with `option statics`.",
            profile_module_name(profile, program->module));
    }
    const struct link_line *line = link_names_line(names, found, link_addr),
                           *first = link_names_line(names, found, found->link_addr);
    struct function function = {found->name,
                                program->module,
                                first ? first->file : found->file,
                                first ? first->line : 0,
                                found->link_addr,
                                found->end - found->link_addr};
    struct frame frame = {profile_function(profile, function), line ? line->file : found->file, line ? line->line : 0};
    profile_set_frames(profile, id, &frame, 1);
}

uint32_t programs_locate(struct programs *programs, struct smp_address address, enum location_kind kind)
{
    struct profile *profile = programs->profile;
    uint64_t link_addr = 0;
    struct program *program = resolve(programs, address, &link_addr);
    size_t known = profile->locations.count;
    uint32_t module = program ? program->module : profile_module(profile, "[unknown]", (struct bytes){});
    uint32_t id =
        profile_location(profile, module, program ? link_addr : id_pair(address.segment, address.offset), kind);
    if (id >= known && program)
        name_location(programs, program, id);
    else if (id >= known)
        location_set_unnamed(profile, id, "[unknown]");
    return id;
}

/* The start of the location's function; UINT64_MAX when unknown. */
static uint64_t function_start(const struct profile *profile, const struct location *location)
{
    struct symbol symbol;
    if (location->frame_count) {
        const struct function *function = &profile->functions.items[profile_frames_of(profile, location)->function];
        return function->flags & FUNCTION_UNNAMED ? UINT64_MAX : function->address;
    }
    return binary_find_function(profile->modules.items[location->module].binary, location->offset, &symbol)
               ? symbol.elf_addr
               : UINT64_MAX;
}

bool programs_in_one_function(const struct programs *programs, uint32_t location, uint32_t other)
{
    const struct profile *profile = programs->profile;
    const struct location *a = &profile->locations.items[location], *b = &profile->locations.items[other];
    uint64_t start = function_start(profile, a);
    return a->module == b->module && start != UINT64_MAX && start == function_start(profile, b);
}
