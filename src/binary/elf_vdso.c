/* Many kernels build each function of the vDSO as one jump to a private function, whose name is stripped. */
#include "binary/elf_image.h"
#include "binary/encoding.h"
#include "binary/symbol_table.h"
#include "binary/unwind_ranges.h"

enum { X86_JUMP = 0xe9, X86_SHORT_JUMP = 0xeb };

/* 0 unless the function does nothing but jump. */
static uint64_t target_of_jump(const struct image *image, const struct symbol_entry *function)
{
    struct cursor code = {.input = bytes_slice(image_bytes_at(image, function->elf_addr), 0, function->size)};
    if (bytes_start_with(code.input, "\xf3\x0f\x1e")) /* endbr64 or endbr32 */
        cursor_u32(&code);
    uint8_t opcode = cursor_u8(&code);
    if (opcode != X86_JUMP && opcode != X86_SHORT_JUMP)
        return 0;
    uint64_t distance = opcode == X86_JUMP ? extend_sign(cursor_u32(&code), 32) : extend_sign(cursor_u8(&code), 8);
    return code.failed ? 0 : function->elf_addr + code.offset + distance;
}

void elf_name_vdso_bodies(const struct image *image, struct symbol_table *table)
{
    if (image->layout.isa != ISA_X86_64 && image->layout.isa != ISA_X86_32)
        return;
    AUTO_VECTOR struct range_index ranges = {};
    for (size_t i = 0, count = table->entries.count; i < count; i++) {
        struct symbol_entry stub = table->entries.items[i];
        uint64_t target = strncmp(stub.name, "__vdso_", 7) == 0 ? target_of_jump(image, &stub) : 0;
        if (target && ranges.count == 0)
            unwind_ranges_read(image, &ranges);
        const struct range *body = target ? range_index_find(&ranges, target) : nullptr;
        if (body && body->start == target)
            vector_push(&table->entries,
                        (struct symbol_entry){target, body->end - target, stub.name, SYMBOL_CLONE, ROLE_FUNCTION});
    }
}
