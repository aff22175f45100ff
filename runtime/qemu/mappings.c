/* The guest's memory, and which file lies behind its code. The guest's mappings are QEMU's own. */
#include "plugin.h"

#include "process/address_space.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum { SMALLEST_PAGE = 4096, MAX_VDSO_SIZE = 4 * SMALLEST_PAGE };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* By host address; a `module` is a file's record, or 0. It has the mappings in which code has run, and the anonymous
 * ones that the guest made, since reading the kernel's list for each piece of a JIT's code would be quadratic. */
static struct address_space known;

static void take_lock()
{
    pthread_mutex_lock(&lock);
}

static void release_lock()
{
    pthread_mutex_unlock(&lock);
}

void mappings_init()
{
    pthread_atfork(take_lock, release_lock, release_lock);
}

/* The kernel reads the new signal mask before it finds that the request is meaningless. */
static bool page_is_readable(uintptr_t host_address)
{
    uintptr_t page = host_address / SMALLEST_PAGE * SMALLEST_PAGE;
    return page && syscall(SYS_rt_sigprocmask, -1, page, nullptr, sizeof(uint64_t)) < 0 && errno == EINVAL;
}

const void *guest_memory(uint64_t address, size_t size)
{
    uintptr_t start = plugin.guest_base + address;
    for (size_t offset = 0; offset < size; offset += SMALLEST_PAGE - (start + offset) % SMALLEST_PAGE)
        if (!page_is_readable(start + offset))
            return nullptr;
    return (const void *)start;
}

const char *guest_string(uint64_t address)
{
    for (uint64_t at = address;;) {
        size_t size = SMALLEST_PAGE - (plugin.guest_base + at) % SMALLEST_PAGE;
        const char *part = guest_memory(at, size);
        if (!part || memchr(part, 0, size))
            return part ? part - (at - address) : nullptr;
        at += size;
    }
}

bool guest_word(uint64_t address, uint64_t *word)
{
    size_t size = plugin.is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
    const void *memory = guest_memory(address, size);
    *word = 0;
    if (memory)
        memcpy(word, memory, size);
    return memory != nullptr;
}

static uint32_t announce_file(const char *path, uint64_t inode, struct bytes contents)
{
    struct stat status = {};
    stat(path, &status);
    struct file_record header = {inode, clock_ns_of(status.st_mtim)};
    AUTO_VECTOR struct buffer record = {};
    buffer_append(&record, &header, sizeof header);
    buffer_append(&record, path, strlen(path) + 1);
    buffer_append(&record, contents.data, contents.size);
    bool is_new = false;
    uint32_t id = record_intern(buffer_bytes(&record), &is_new);
    if (is_new) {
        stream_write(EVENT_FILE, id);
        stream_drain();
    }
    return id;
}

/* Since version 8.2, QEMU gives the guest a vDSO: a small ELF image in anonymous memory. */
static void recognize_vdso(struct mapping *mapping)
{
    size_t size = mapping->end - mapping->start;
    const uint8_t *image = size <= MAX_VDSO_SIZE ? guest_memory(mapping->start - plugin.guest_base, size) : nullptr;
    if (image && memcmp(image, ELFMAG, SELFMAG) == 0) {
        mapping->module = announce_file("[vdso]", 0, (struct bytes){image, size});
        mapping->offset = 0;
    }
}

static struct mapping read_mapping(uintptr_t host_address)
{
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    AUTO_FREE char *line = nullptr;
    struct mapping mapping = {};
    for (size_t size = 0; maps && mapping.end <= host_address && getline(&line, &size, maps) > 0;) {
        char *dash;
        mapping.start = strtoull(line, &dash, 16);
        mapping.end = strtoull(dash + 1, nullptr, 16);
    }
    if (maps)
        fclose(maps);
    uint64_t inode;
    int path_start = 0;
    if (host_address < mapping.start || host_address >= mapping.end ||
        sscanf(line, "%*s %*s %" SCNx64 " %*s %" SCNu64 " %n", &mapping.offset, &inode, &path_start) != 2)
        return (struct mapping){.start = host_address, .end = host_address + 1};
    line[strcspn(line, "\n")] = 0;
    if (inode)
        mapping.module = announce_file(line + path_start, inode, (struct bytes){});
    else
        recognize_vdso(&mapping);
    return mapping;
}

struct code_place mappings_find(uint64_t guest_address)
{
    uintptr_t host_address = plugin.guest_base + guest_address;
    take_lock();
    const struct mapping *found = address_space_find(&known, host_address);
    struct mapping mapping = found ? *found : read_mapping(host_address);
    if (!found)
        address_space_map(&known, mapping);
    release_lock();
    return (struct code_place){mapping.module ? mapping_offset_of(&mapping, host_address) : guest_address,
                               mapping.module};
}

void mappings_replace(uint64_t guest_address, uint64_t size, bool is_anonymous)
{
    uintptr_t start = plugin.guest_base + guest_address, end = start + roundup(size, SMALLEST_PAGE);
    take_lock();
    if (is_anonymous)
        address_space_map(&known, (struct mapping){.start = start, .end = end});
    else
        address_space_unmap(&known, start, end);
    release_lock();
}
