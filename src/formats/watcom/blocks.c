#include "formats/watcom/blocks.h"

#include "render/text.h"

#define BANNER "WATCOM Profiler data file V"
enum { BANNER_SIZE = 34, TRAILER_SIZE = 8, HEADER_SIZE = 8, MAJOR_VERSION = 2, NEWEST_MINOR_VERSION = 2 };

/* A block's length is the least, plus any number of steps. */
static const struct {
    const char *name;
    uint16_t least, step;
} shapes[SMP_KIND_COUNT] = {
    [SMP_INFO] = {"info", 12, 1},           [SMP_SAMPLES] = {"samples", 10, SMP_ADDRESS_SIZE},
    [SMP_MARK] = {"mark", 17, 1},           [SMP_OVERLAY_LOAD] = {"overlay-load", 16, 1},
    [SMP_CODE_LOAD] = {"code-load", 19, 1}, [SMP_ADDRESS_MAP] = {"address-map", 20, 2 * SMP_ADDRESS_SIZE},
    [SMP_MAIN_LOAD] = {"main-load", 19, 1}, [SMP_LAST] = {"last", 8, UINT16_MAX},
    [SMP_REMAP] = {"remap", 12, 4},         [SMP_CALL_GRAPH] = {"call-graph", 12, 1},
};

static bool read_trailer(struct bytes bytes, struct smp_file *file, uint8_t *major_version, size_t *first_block)
{
    if (bytes.size < TRAILER_SIZE + 2 * HEADER_SIZE)
        return false;
    struct cursor trailer = {.input = bytes_slice(bytes, bytes.size - TRAILER_SIZE, TRAILER_SIZE)};
    trailer.big_endian = file->big_endian = trailer.input.data[0] == 0xde;
    bool is_signed = cursor_u16(&trailer) == 0xdeed;
    *major_version = cursor_u8(&trailer);
    file->minor_version = cursor_u8(&trailer);
    *first_block = cursor_u32(&trailer);
    return is_signed && *first_block < bytes.size - TRAILER_SIZE;
}

bool smp_file_recognize(struct bytes bytes)
{
    return bytes_start_with(bytes, BANNER) || read_trailer(bytes, &(struct smp_file){}, &(uint8_t){}, &(size_t){});
}

/* False unless a whole block of some kind is there. */
static bool block_at(const struct smp_file *file, struct bytes area, size_t offset, struct smp_block *block)
{
    struct cursor cursor = {.input = area, .offset = offset, .big_endian = file->big_endian};
    *block = (struct smp_block){offset, cursor_u32(&cursor)};
    size_t length = cursor_u16(&cursor);
    block->kind = cursor_u16(&cursor);
    if (cursor.failed || length < HEADER_SIZE)
        return false;
    size_t size = length - HEADER_SIZE, left = cursor_remaining(&cursor);
    if (!file->finished && block->kind == SMP_SAMPLES && size > left && left >= 2)
        size = left - (left - 2) % SMP_ADDRESS_SIZE; /* The samples before a cut are still good. */
    block->body = cursor_split(&cursor, size);
    return !cursor.failed &&
           (block->kind >= SMP_KIND_COUNT || (length >= shapes[block->kind].least &&
                                              (length - shapes[block->kind].least) % shapes[block->kind].step == 0));
}

static size_t end_of(const struct smp_block *block)
{
    return block->file_offset + HEADER_SIZE + block->body.input.size;
}

static bool is_believable(const struct smp_file *file, const struct smp_block *block)
{
    return block->kind != SMP_INFO && block->kind < SMP_KIND_COUNT && (!file->ticks || block->tick <= file->ticks);
}

/* Whether, after at most a few blocks of unknown kinds, there is a believable block or the end. */
static bool chain_goes_on(const struct smp_file *file, struct bytes area, struct smp_block block)
{
    for (int skipped = 0; skipped < 8; skipped++) {
        if (block.kind == SMP_LAST || end_of(&block) == area.size)
            return end_of(&block) == area.size;
        if (!block_at(file, area, end_of(&block), &block))
            return false;
        if (block.kind < SMP_KIND_COUNT)
            return is_believable(file, &block);
    }
    return false;
}

/* After damage only samples are picked up. They are easy to be sure of, and marks and loads are not. */
static size_t find_next_samples(const struct smp_file *file, struct bytes area, size_t offset, uint64_t next_tick)
{
    for (struct smp_block block; offset < area.size; offset++) {
        if (!block_at(file, area, offset, &block) || block.kind != SMP_SAMPLES || !is_believable(file, &block))
            continue;
        bool continues_the_run = block.tick == next_tick && block.body.input.size > 2 && cursor_u16(&block.body) == 1;
        if (continues_the_run || chain_goes_on(file, area, block))
            break;
    }
    return offset;
}

static void read_blocks(struct smp_file *file, struct bytes area, size_t offset)
{
    uint64_t next_tick = 0;
    while (offset < area.size) {
        struct smp_block block;
        bool is_whole = block_at(file, area, offset, &block);
        if (is_whole && block.kind == SMP_LAST && (!file->finished || area.size - end_of(&block) < HEADER_SIZE))
            return;
        if (is_whole && block.kind != SMP_LAST && (block.kind < SMP_KIND_COUNT || chain_goes_on(file, area, block))) {
            vector_push(&file->blocks, block);
            offset = end_of(&block);
            if (block.kind == SMP_SAMPLES)
                next_tick = block.tick + block.body.input.size / SMP_ADDRESS_SIZE;
            continue;
        }
        size_t resumed = find_next_samples(file, area, offset + 1, next_tick);
        file->first_damage = file->first_damage ? file->first_damage : offset;
        file->damaged_size += resumed - offset;
        offset = resumed;
    }
}

struct error *smp_file_init(struct smp_file *file, struct bytes bytes)
{
    uint8_t major_version = 0;
    size_t offset = 0;
    file->finished = read_trailer(bytes, file, &major_version, &offset);
    if (!file->finished) {
        if (bytes.size < BANNER_SIZE + HEADER_SIZE)
            return error_create(
                "this Watcom sample file is cut short before its first block; sample the program again");
        major_version = (uint8_t)(bytes.data[strlen(BANNER)] - '0');
        file->minor_version = (uint8_t)(bytes.data[strlen(BANNER) + 2] - '0');
        offset = BANNER_SIZE;
        file->big_endian = bytes.data[offset + 4] == 0; /* The first block is shorter than 256 bytes. */
    }
    if (major_version != MAJOR_VERSION || file->minor_version > NEWEST_MINOR_VERSION)
        return error_create("this Watcom sample file has version %u.%u; Sonde reads 2.0 to 2.2", major_version,
                            file->minor_version);
    struct bytes area = bytes_slice(bytes, 0, bytes.size - (file->finished ? TRAILER_SIZE : 0));
    struct smp_block info;
    if (!block_at(file, area, offset, &info) || info.kind != SMP_INFO)
        return error_create(
            "this Watcom sample file is damaged or cut short in its first block; sample the program again");
    file->ticks = info.tick;
    file->period_us = cursor_u32(&info.body);
    cursor_take(&info.body, 6);
    file->architecture = file->minor_version >= 2 ? cursor_u16(&info.body) : 0;
    read_blocks(file, area, end_of(&info));
    return nullptr;
}

void smp_file_deinit(struct smp_file *file)
{
    vector_deinit(&file->blocks);
}

static void dump_address(struct cursor *body, const char *before, FILE *out)
{
    struct smp_address address = smp_read_address(body);
    fprintf(out, "%s%04x:%08x", before, address.segment, address.offset);
}

static void dump_stack_changes(struct cursor *body, FILE *out)
{
    for (uint16_t count = cursor_u16(body); count && !body->failed; count--) {
        struct smp_stack_change change = smp_read_stack_change(body);
        fprintf(out, change.has_stack ? "\nstack pop=%u" : "\nstack none", change.pop_count);
        while (cursor_remaining(&change.pushed))
            dump_address(&change.pushed, " push=", out);
    }
}

static void dump_body(enum smp_kind kind, struct cursor *body, FILE *out)
{
    if (kind == SMP_MARK)
        dump_address(body, " address=", out);
    if (kind == SMP_SAMPLES || kind == SMP_MARK || kind == SMP_CALL_GRAPH)
        fprintf(out, " thread=%u", cursor_u16(body));
    if (kind == SMP_CODE_LOAD || kind == SMP_MAIN_LOAD) {
        fprintf(out, " modified=%u", cursor_u32(body));
        dump_address(body, " overlay_table=", out);
    } else if (kind == SMP_OVERLAY_LOAD) {
        uint16_t request = cursor_u16(body);
        fprintf(out, " section=%u by=%s", request & 0x7fff, request >> 15 ? "return" : "call");
        dump_address(body, " from=", out);
        for (fputs(" resident=", out); cursor_remaining(body);)
            fprintf(out, "%02x", cursor_u8(body));
    } else if (kind == SMP_CALL_GRAPH) {
        dump_stack_changes(body, out);
    }
    while (kind == SMP_SAMPLES && cursor_remaining(body))
        dump_address(body, "\nsample address=", out);
    while (kind == SMP_ADDRESS_MAP && cursor_remaining(body)) {
        dump_address(body, " link=", out);
        dump_address(body, " runtime=", out);
    }
    while (kind == SMP_REMAP && cursor_remaining(body)) {
        fprintf(out, " section=%u", cursor_u16(body));
        fprintf(out, " segment=%04x", cursor_u16(body));
    }
    if (kind == SMP_MARK || kind == SMP_CODE_LOAD || kind == SMP_MAIN_LOAD) {
        struct bytes text = smp_read_text(body);
        text_print_line(out, " %s=%.*s", kind == SMP_MARK ? "text" : "path", (int)text.size, (const char *)text.data);
    } else {
        fputc('\n', out);
    }
}

void smp_file_dump(const struct smp_file *file, FILE *out)
{
    fprintf(out, "info version=2.%u byte_order=%s period_us=%u ticks=%u architecture=%u finished=%s\n",
            file->minor_version, file->big_endian ? "big" : "little", file->period_us, file->ticks, file->architecture,
            file->finished ? "yes" : "no");
    vector_for_each (block, &file->blocks) {
        struct cursor body = block->body;
        if (block->kind < SMP_KIND_COUNT)
            fprintf(out, "%s offset=0x%zx tick=%u", shapes[block->kind].name, block->file_offset, block->tick);
        else
            fprintf(out, "unknown offset=0x%zx kind=%u", block->file_offset, block->kind);
        dump_body(block->kind, &body, out);
    }
    if (file->first_damage)
        fprintf(out, "damage offset=0x%zx size=%zu\n", file->first_damage, file->damaged_size);
}
