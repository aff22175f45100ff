#include "binary/unwind_ranges.h"

#include "binary/encoding.h"
#include "binary/frame_entries.h"

static void read_eh_frame(const struct image *image, const struct binary_section *section, struct range_index *out)
{
    const struct frame_table table = {image, section->contents, section->elf_addr};
    struct frame_entry entry = {};
    for (uint64_t offset = 0; frame_table_next(&table, &offset, &entry);)
        if (entry.start != 0 && entry.start < entry.end)
            range_index_add(out, entry.start, entry.end, 0);
}

/* Each entry holds until the next. The linker merges equal neighbours, so a range may hold several functions. */
static void read_arm_index(const struct image *image, const struct binary_section *section, struct range_index *out)
{
    struct cursor cursor = image_cursor(image, section->contents);
    for (uint64_t previous = UINT64_MAX; cursor_remaining(&cursor) >= 8;) {
        uint64_t entry_addr = section->elf_addr + cursor.offset;
        uint64_t start = (uint32_t)(entry_addr + extend_sign(cursor_u32(&cursor), 31)) & ~1U;
        cursor_u32(&cursor);
        if (previous < start)
            range_index_add(out, previous, start, 0);
        previous = start;
    }
}

void unwind_ranges_read(const struct image *image, struct range_index *out)
{
    const struct binary_section *section = image_section(image, ".ARM.exidx");
    if (section)
        read_arm_index(image, section, out);
    if ((section = image_section(image, ".eh_frame")))
        read_eh_frame(image, section, out);
    range_index_finish(out);
}
