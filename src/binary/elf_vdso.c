/* Many kernels build each function of the vDSO as one jump to a private function, whose name is stripped. */
#include "binary/elf_image.h"
#include "binary/encoding.h"
#include "binary/symbol_table.h"
#include "binary/unwind_ranges.h"

enum { X86_JUMP = 0xe9, X86_JUMP_SIZE = 5, X86_ENDBR_SIZE = 4 };

/* 0 unless the function does nothing but jump. */
static uint64_t target_of_jump(const struct image *image, const struct symbol_entry *function)
{
    if (function->size != X86_JUMP_SIZE && function->size != X86_ENDBR_SIZE + X86_JUMP_SIZE)
        return 0;
    uint64_t end = function->elf_addr + function->size;
    struct cursor code = {.input = image_bytes_at(image, end - X86_JUMP_SIZE)};
    return cursor_u8(&code) == X86_JUMP ? end + extend_sign(cursor_u32(&code), 32) : 0;
}

void elf_name_vdso_bodies(const struct image *image, struct symbol_table *table)
{
    if (image->layout.isa != ISA_X86_64 || table->complete)
        return;
    AUTO_VECTOR struct range_index ranges = {0};
    for (size_t i = 0, count = table->entries.count; i < count; i++) {
        struct symbol_entry stub = table->entries.items[i];
        uint64_t target = strncmp(stub.name, "__vdso_", 7) == 0 ? target_of_jump(image, &stub) : 0;
        if (target && ranges.count == 0)
            unwind_ranges_read(image, &ranges);
        const struct range *body = target ? range_index_find(&ranges, target) : NULL;
        if (body && body->start == target)
            vector_push(&table->entries,
                        (struct symbol_entry){target, body->end - target, stub.name, SYMBOL_CLONE, ROLE_FUNCTION});
    }
}
