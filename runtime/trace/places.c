/* Turns addresses into places, which mean the same in every process, and has the launcher describe them. */
#include "runtime.h"

#define SONDE_DISABLE
#include "sonde.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_MAPPINGS = 8192, LONGEST_HOOK_PROLOGUE = 16 };

/* Only `loaded` ever changes, so readers take no lock. */
struct mapping {
    uint64_t start, end, bias;
    uint32_t module;
    bool loaded;
};

static struct mapping mappings[MOST_MAPPINGS];
static uint32_t mapping_count;

/* Finding a module. All of this runs guarded, and under the process's lock. */

struct image {
    const Elf64_Phdr *headers;
    size_t header_count;
    uint64_t bias;
    const char *name; /* As the loader knows it; "" for the program. */
};

static const Elf64_Phdr *headers_of(const Elf64_Ehdr *header)
{
    return (const Elf64_Phdr *)((const char *)header + header->e_phoff);
}

/* In a static binary, the program's own malloc runs before the loader's tables exist. */
static bool find_in_own_program(uint64_t address, struct image *image)
{
    extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));
    *image = (struct image){headers_of(&own_header), own_header.e_phnum, .name = ""};
    bool is_inside = false;
    for (const Elf64_Phdr *header = image->headers; header < image->headers + image->header_count; header++) {
        if (header->p_type == PT_LOAD && header->p_offset == 0)
            image->bias = (uint64_t)&own_header - header->p_vaddr;
        is_inside |= header->p_type == PT_LOAD && address - image->bias - header->p_vaddr < header->p_memsz;
    }
    return is_inside && (uint64_t)image->headers == getauxval(AT_PHDR);
}

static bool find_image(uint64_t address, struct image *image)
{
    struct dl_find_object found;
    if (find_in_own_program(address, image))
        return true;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    const struct link_map *map = found.dlfo_link_map;
    *image = (struct image){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM), map->l_addr, map->l_name};
    if (!*image->name)
        return true;
    const Elf64_Ehdr *header = found.dlfo_map_start;
    image->headers = headers_of(header);
    image->header_count = header->e_phnum;
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0;
}

static void read_build_id(const Elf64_Phdr *notes, uint64_t bias, struct trace_module *module)
{
    const char *next = (const char *)(bias + notes->p_vaddr), *end = next + notes->p_filesz;
    size_t alignment = notes->p_align == 8 ? 8 : 4;
    while (end - next >= (ptrdiff_t)sizeof(Elf64_Nhdr)) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)next;
        const char *body = next + roundup(sizeof *note + note->n_namesz, alignment);
        next = body + roundup(note->n_descsz, alignment);
        if (next <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
            strcmp((const char *)(note + 1), ELF_NOTE_GNU) == 0 && note->n_descsz <= TRACE_MAX_BUILD_ID) {
            memcpy(module->build_id, body, note->n_descsz);
            module->build_id_size = note->n_descsz;
        }
    }
}

static char *append_hex(char *out, uint64_t value)
{
    for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[value >> shift & 15];
    return out;
}

/* Asks the kernel first, since the loader's name may be relative to a directory that the program has since left. */
static void identify_file(const struct image *image, const Elf64_Phdr *code, struct trace_module *module)
{
    char link[64], pid[16] = "", *path = module->path;
    uint64_t page = getauxval(AT_PAGESZ), start = image->bias + code->p_vaddr;
    module->code_start = start & -page;
    module->code_end = (start + code->p_filesz + page - 1) & -page;
    char *end = append_hex(stpcpy(link, "/proc/self/map_files/"), module->code_start);
    *append_hex(stpcpy(end, "-"), module->code_end) = 0;
    /* As /proc knows it, which may be outside this process's namespace. */
    module->pid = readlink("/proc/self", pid, sizeof pid - 1) > 0 ? (int32_t)strtol(pid, nullptr, 10) : 0;

    ssize_t length = readlink(link, path, TRACE_MAX_PATH - 1);
    /* Anyone may open this link. It leads to the loader instead if that was run as the command. */
    if (!*image->name && (length <= 0 || getauxval(AT_BASE) != 0)) {
        module->code_start = module->code_end = 0;
        stpcpy(link, "/proc/self/exe");
        length = length > 0 ? length : readlink(link, path, TRACE_MAX_PATH - 1);
    }
    if (length <= 0) {
        end = *image->name != '/' && getcwd(path, TRACE_MAX_PATH - 1) ? stpcpy(path + strlen(path), "/") : path;
        memcpy(end, image->name, strnlen(image->name, (size_t)(path + TRACE_MAX_PATH - 1 - end)));
    }
    struct stat status;
    if (stat(link, &status) == 0 || stat(path, &status) == 0) {
        module->inode = status.st_ino;
        module->modified_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
    }
}

static struct trace_module *intern_module(const struct trace_module *wanted)
{
    uint32_t *newest = &runtime.state->newest_module;
    size_t size = sizeof *wanted + strlen(wanted->path) + 1, key = offsetof(struct trace_module, inode);
    for (uint32_t id = __atomic_load_n(newest, __ATOMIC_ACQUIRE); id;) {
        struct trace_module *known = shared_at(id);
        if (known->inode == wanted->inode && memcmp((char *)known + key, (const char *)wanted + key, size - key) == 0)
            return known;
        id = known->next;
    }
    /* Two processes may both add a module. That only costs a little memory. */
    struct trace_module *module = shared_allocate(size);
    if (!module)
        return nullptr;
    memcpy(module, wanted, size);
    while (!__atomic_compare_exchange_n(newest, &module->next, shared_id(module), true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return module;
}

static bool describe_image(const struct image *image, struct mapping *mapping)
{
    static union {
        struct trace_module module;
        char room[sizeof(struct trace_module) + TRACE_MAX_PATH];
    } wanted; /* Too large for a small stack. */
    memset(&wanted, 0, sizeof wanted);
    *mapping = (struct mapping){.start = UINT64_MAX, .bias = image->bias};
    for (const Elf64_Phdr *header = image->headers; header < image->headers + image->header_count; header++) {
        if (header->p_type == PT_NOTE)
            read_build_id(header, image->bias, &wanted.module);
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
            continue;
        if (!mapping->end)
            identify_file(image, header, &wanted.module);
        mapping->start = MIN(mapping->start, image->bias + header->p_vaddr);
        mapping->end = MAX(mapping->end, image->bias + header->p_vaddr + header->p_memsz);
    }
    struct trace_module *module = mapping->end ? intern_module(&wanted.module) : nullptr;
    if (module && !module->opened)
        channel_ask(ASK_OPEN_MODULE, module, 0);
    mapping->module = module ? shared_id(module) : TRACE_NO_MODULE;
    return module;
}

static void add_mapping(const struct mapping *mapping)
{
    uint32_t row = 0;
    while (row < mapping_count && (mappings[row].module != mapping->module || mappings[row].bias != mapping->bias))
        row++;
    if (row == mapping_count) {
        struct trace_mapping *record = row < MOST_MAPPINGS ? shared_allocate(sizeof *record) : nullptr;
        if (!record)
            return;
        *record = (struct trace_mapping){{}, shared_id(process_page.record), mapping->module, mapping->bias};
        channel_publish(&record->record, RECORD_MAPPING);
        mappings[row] = *mapping;
        __atomic_store_n(&mapping_count, row + 1, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&mappings[row].loaded, true, __ATOMIC_RELEASE);
}

static void discover_mapping(void *address)
{
    process_lock();
    struct image image;
    struct mapping mapping;
    if (find_image((uint64_t)address, &image) && describe_image(&image, &mapping))
        add_mapping(&mapping);
    process_unlock();
}

void places_forget_mappings(bool is_new_process)
{
    for (uint32_t row = 0; row < mapping_count; row++)
        __atomic_store_n(&mappings[row].loaded, false, __ATOMIC_RELAXED);
    if (is_new_process)
        mapping_count = 0;
}

/* Looking up. */

static bool mapping_holds(const struct mapping *mapping, uint64_t address)
{
    return __atomic_load_n(&mapping->loaded, __ATOMIC_ACQUIRE) && address >= mapping->start && address < mapping->end;
}

static const struct mapping *known_mapping(struct trace_lane *lane, uint64_t address)
{
    if (mapping_holds(&mappings[lane->last_mapping], address))
        return &mappings[lane->last_mapping];
    for (uint32_t row = __atomic_load_n(&mapping_count, __ATOMIC_ACQUIRE); row--;)
        if (mapping_holds(&mappings[row], address))
            return &mappings[lane->last_mapping = row];
    return nullptr;
}

static const struct mapping *find_mapping(struct trace_lane *lane, uint64_t address)
{
    const struct mapping *mapping = known_mapping(lane, address);
    if (mapping)
        return mapping;
    run_guarded(discover_mapping, (void *)address);
    return known_mapping(lane, address);
}

struct place_key {
    uint32_t module;
    uint64_t elf_addr;
    const char *name;
    size_t name_length;
};

static uint32_t *chain_of(const struct place_key *key)
{
    uint64_t hash = (key->elf_addr + ((uint64_t)key->module << 24)) * 0x9e3779b97f4a7c15;
    return &runtime.state->places[hash >> (64 - TRACE_PLACE_BITS)];
}

static struct trace_place *search_chain(uint32_t id, const struct place_key *key)
{
    for (struct trace_place *place; id; id = place->next) {
        place = shared_at(id);
        if (place->elf_addr != key->elf_addr || place->module != key->module)
            continue;
        size_t same = 0;
        while (same < key->name_length && place->name[same] == key->name[same])
            same++;
        if (same == key->name_length && !place->name[same])
            return place;
    }
    return nullptr;
}

static struct trace_place *intern_place(const struct place_key *key)
{
    uint32_t *chain = chain_of(key), head = __atomic_load_n(chain, __ATOMIC_ACQUIRE);
    struct trace_place *known = search_chain(head, key);
    size_t size = offsetof(struct trace_place, name) + key->name_length + 1;
    struct trace_place *place = known ? nullptr : shared_allocate(size);
    if (!place)
        return known;
    place->module = key->module;
    place->elf_addr = key->elf_addr;
    for (size_t i = 0; i < key->name_length; i++)
        place->name[i] = key->name[i];
    do {
        place->next = head;
        if (__atomic_compare_exchange_n(chain, &head, shared_id(place), true, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE))
            return place;
    } while (!(known = search_chain(head, key)));
    shared_free(place, size);
    return known;
}

uint32_t place_of_function(struct trace_lane *lane, uint64_t runtime_addr)
{
    const struct mapping *mapping = find_mapping(lane, runtime_addr);
    struct trace_place *place = intern_place(
        &(struct place_key){mapping ? mapping->module : TRACE_NO_MODULE, runtime_addr - (mapping ? mapping->bias : 0)});
    if (place && mapping && !place->is_entry)
        place->is_entry = ((struct trace_module *)shared_at(mapping->module))->has_hooks = true;
    return place ? shared_id(place) : 0;
}

uint32_t place_of_zone(const char *name)
{
    struct place_key key = {TRACE_ZONES, 0, name, text_length(name, SONDE_MAX_TEXT)};
    for (size_t i = 0; i < key.name_length; i++)
        key.elf_addr = key.elf_addr * 131 + (uint8_t)name[i];
    struct trace_place *place = intern_place(&key);
    return place ? shared_id(place) : 0;
}

const struct trace_place *place_with_fact(uint32_t id, enum trace_fact fact)
{
    const struct trace_place *place = shared_at(id);
    if (!(__atomic_load_n(&place->known, __ATOMIC_ACQUIRE) & fact))
        channel_ask(ASK_ABOUT_PLACE, place, fact);
    return place;
}

const struct trace_place *place_of_call(struct trace_lane *lane, uint64_t return_addr, enum trace_fact fact)
{
    const struct mapping *mapping = find_mapping(lane, return_addr - 1);
    struct trace_place *place =
        mapping ? intern_place(&(struct place_key){mapping->module, return_addr - 1 - mapping->bias}) : nullptr;
    return place ? place_with_fact(shared_id(place), fact) : nullptr;
}

bool calls_share_function(struct trace_lane *lane, uint64_t hook_site, uint64_t return_addr)
{
    const struct mapping *mapping = hook_site ? find_mapping(lane, hook_site - 1) : nullptr;
    if (!mapping || !mapping_holds(mapping, return_addr - 1))
        return false;
    const struct trace_place *hook = place_of_call(lane, hook_site, FACT_FUNCTION);
    const struct trace_place *call = place_of_call(lane, return_addr, FACT_FUNCTION);
    return hook && call && hook->function_start && hook->function_start == call->function_start;
}

bool call_is_from_traced_function(struct trace_lane *lane, uint64_t return_addr)
{
    const struct mapping *mapping = known_mapping(lane, return_addr - 1);
    if (!mapping || !((const struct trace_module *)shared_at(mapping->module))->has_hooks)
        return false;
    const struct trace_place *call = place_of_call(lane, return_addr, FACT_FUNCTION);
    /* gcc's own hook names a function by an address in its first instructions. */
    for (uint64_t offset = 0; call && call->function_start && offset < LONGEST_HOOK_PROLOGUE; offset++) {
        struct place_key key = {call->module, call->function_start + offset};
        const struct trace_place *entry = search_chain(__atomic_load_n(chain_of(&key), __ATOMIC_ACQUIRE), &key);
        if (entry && entry->is_entry)
            return entry->elf_addr <= call->elf_addr;
    }
    return false;
}
