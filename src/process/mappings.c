/* The part of process_table.h that follows what is mapped, and finds the location of an address. */
#include "base/file.h"
#include "base/words.h"
#include "binary/binary.h"
#include "process/jit_code.h"
#include "process/process_table.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

static uint64_t end_of_range(uint64_t start, uint64_t size)
{
    return start + MIN(size, UINT64_MAX - start);
}

static struct address_space *space_of(struct process_table *table, uint32_t process)
{
    return process == NO_ID ? &table->kernel : &table->states.items[process].space;
}

static void note_change(struct process_table *table, uint32_t process, bool changed)
{
    if (changed && process != NO_ID)
        table->states.items[process].layout = ++table->last_layout;
}

void process_table_map_module(struct process_table *table, uint32_t process, struct mapping mapping)
{
    note_change(table, process, address_space_map(space_of(table, process), mapping));
}

void process_table_unmap(struct process_table *table, uint32_t process, uint64_t runtime_addr, uint64_t size)
{
    uint64_t end = end_of_range(runtime_addr, size);
    note_change(table, process, address_space_unmap(space_of(table, process), runtime_addr, end));
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                           "[heap]", "[stack",    "[anon"};
    for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return !*path;
}

struct bytes mapping_path_unmarked(const char *path)
{
    static const char mark[] = " (deleted)";
    struct bytes text = bytes_of_string(path);
    if (bytes_end_with(text, mark))
        text.size -= strlen(mark);
    return text;
}

/* A module that needs no search, since it has no file. */
static uint32_t made_up_module(struct process_table *table, uint32_t *module, const char *path, enum module_kind kind)
{
    if (*module == NO_ID) {
        *module = profile_module(table->profile, path, (struct bytes){});
        struct module *row = &table->profile->modules.items[*module];
        row->kind = kind;
        row->searched = row->offsets_are_addresses = true;
    }
    return *module;
}

static void limit_rights(struct profile *profile, struct module *module, int32_t pid)
{
    struct rights rights = rights_of_process(pid, profile_text(profile, module->path));
    module->rights = module->binary ? binary_limit_rights(module->binary, rights) : rights;
}

/* NO_ID for generated code. */
static uint32_t module_of_event(struct process_table *table, uint32_t process, const struct mapping_event *event)
{
    if (is_anonymous(event->path))
        return NO_ID;
    struct profile *profile = table->profile;
    int32_t pid = profile->processes.items[process].pid;
    size_t known_count = profile->modules.count;
    uint32_t module = table->choose_module ? table->choose_module(table->choose_module_context, pid, event) : NO_ID;
    if (module == NO_ID) {
        struct bytes text = mapping_path_unmarked(event->path);
        AUTO_FREE char *path = memory_require(strndup(event->path, text.size));
        module = profile_module(profile, path, event->build_id);
    }
    if (table->is_live && module >= known_count)
        limit_rights(profile, &profile->modules.items[module], pid);
    /* Some runtimes map their code twice, through a file in memory. Only a program there has a build id or opens. */
    const struct module *row = &profile->modules.items[module];
    return strncmp(event->path, "/memfd:", 7) == 0 && !row->binary && !row->build_id ? NO_ID : module;
}

static struct jit_code *jit_of(struct process_table *table, uint32_t process)
{
    struct process_state *state = &table->states.items[process];
    if (!state->jit)
        state->jit = jit_code_create();
    return state->jit;
}

static void update_jit(struct process_table *table, uint32_t process, uint64_t time)
{
    for (unsigned generation = 0; table->update_jit && process != NO_ID && generation < JIT_MAX_GENERATIONS;
         generation++) {
        const struct jit_code *jit = table->states.items[process].jit;
        if (!jit)
            break;
        table->update_jit(table->update_jit_context, process, time);
        process = jit->parent;
    }
}

/* A runtime maps its jitdump only to show a profiler where it is. */
static bool notice_jitdump(struct process_table *table, uint32_t process, const struct mapping_event *event)
{
    if (fnmatch("jit-[0-9]*.dump", path_base_name(event->path), 0) != 0)
        return false;
    struct jit_code *jit = jit_of(table, process);
    if (!jit->dump_path || strcmp(jit->dump_path, event->path) != 0) {
        free(jit->dump_path);
        jit->dump_path = memory_require(strdup(event->path));
        jit->dump_mapped_time = event->time;
        update_jit(table, process, event->time);
    }
    return true;
}

static uint32_t file_key_of(const struct mapping_event *event)
{
    return (uint32_t)hash_pair(event->device, event->inode);
}

void process_table_map(struct process_table *table, uint32_t process, const struct mapping_event *event)
{
    if (notice_jitdump(table, process, event) || !event->executable) {
        process_table_unmap(table, process, event->runtime_addr, event->size);
        return;
    }
    struct mapping mapping = {event->runtime_addr, end_of_range(event->runtime_addr, event->size), event->file_offset,
                              module_of_event(table, process, event), file_key_of(event)};
    if (mapping.module == NO_ID) {
        mapping.module = made_up_module(table, &table->jit_module, JIT_MODULE_PATH, MODULE_JIT);
        mapping.offset = mapping.start;
        jit_of(table, process);
        update_jit(table, process, event->time);
    } else if (strncmp(event->path, "[vdso", 5) == 0) {
        mapping.offset = 0; /* Old kernels give its address instead. */
    }
    process_table_map_module(table, process, mapping);
}

static bool is_already_mapped(const struct process_table *table, uint32_t process, const struct mapping_event *event)
{
    const struct mapping *known = address_space_find(&table->states.items[process].space, event->runtime_addr);
    if (!known || known->end - event->runtime_addr < event->size)
        return false;
    if (known->module == table->jit_module && is_anonymous(event->path))
        return true;
    return known->file_key == file_key_of(event) && known->module != table->jit_module &&
           known->offset - known->start == event->file_offset - event->runtime_addr;
}

static bool parse_maps_line(const char *line, struct mapping_event *event)
{
    uint64_t end;
    char permissions[5];
    unsigned major, minor;
    int path_start = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &event->runtime_addr, &end,
               permissions, &event->file_offset, &major, &minor, &event->inode, &path_start) != 7 ||
        end <= event->runtime_addr)
        return false;
    event->size = end - event->runtime_addr;
    event->device = makedev(major, minor);
    event->executable = strchr(permissions, 'x') != nullptr;
    event->path = line + path_start;
    return true;
}

void process_table_read_maps(struct process_table *table, uint32_t process, struct bytes maps, uint64_t time)
{
    AUTO_VECTOR struct buffer copy = {};
    buffer_append(&copy, maps.data, maps.size);
    uint64_t covered = 0;
    for (char *rest = buffer_string(&copy), *line; (line = strsep(&rest, "\n"));) {
        struct mapping_event event = {.time = time};
        if (!parse_maps_line(line, &event) || !event.executable || event.runtime_addr < covered)
            continue;
        process_table_unmap(table, process, covered, event.runtime_addr - covered);
        if (!is_already_mapped(table, process, &event))
            process_table_map(table, process, &event);
        covered = event.runtime_addr + event.size;
    }
    process_table_unmap(table, process, covered, UINT64_MAX);
}

const struct mapping *process_table_find(const struct process_table *table, uint32_t process, uint64_t runtime_addr)
{
    const struct mapping *mapping =
        process == NO_ID ? nullptr : address_space_find(&table->states.items[process].space, runtime_addr);
    return mapping ? mapping : address_space_find(&table->kernel, runtime_addr);
}

uint32_t process_table_locate(struct process_table *table, uint32_t process, uint64_t runtime_addr,
                              enum location_kind kind, uint64_t time)
{
    /* A call that never returns may be the last instruction of its mapping. */
    const struct mapping *mapping =
        kind == LOCATION_RETURN ? process_table_find(table, process, runtime_addr - 1) : nullptr;
    if (!mapping)
        mapping = process_table_find(table, process, runtime_addr);
    if (!mapping) {
        uint32_t module = made_up_module(table, &table->unknown_module, "[unknown]", MODULE_UNKNOWN);
        return profile_location(table->profile, module, runtime_addr, kind);
    }
    if (mapping->module == table->jit_module) {
        update_jit(table, process, time);
        return jit_code_locate(jit_of(table, process), table->profile, table->jit_module, runtime_addr, kind, time);
    }
    return profile_location(table->profile, mapping->module, mapping_offset_of(mapping, runtime_addr), kind);
}
