/* A program or a library, with its symbols, debug information and unwind tables. A second part of the input is
 * the file beside it that serves as its split DWARF or as what dwz moved out. */
#include "binary/cfi.h"
#include "binary/demangle.h"
#include "binary/finder.h"
#include "fuzz.h"

enum { MOST_SYMBOLS = 100, ADDRESSES_PER_SYMBOL = 6 };

static void name_addresses(struct binary *binary)
{
    AUTO_VECTOR VECTOR(uint64_t) elf_addrs = {};
    vector_push(&elf_addrs, binary_layout(binary)->entry);
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < MIN(count, MOST_SYMBOLS); i++) {
        free(demangle(symbols[i].name));
        symbol_base_name(symbols[i].name);
        binary_isa_at(binary, symbols[i].elf_addr);
        for (size_t step = 0; step < ADDRESSES_PER_SYMBOL; step++)
            vector_push(&elf_addrs, symbols[i].elf_addr + symbols[i].size / (ADDRESSES_PER_SYMBOL - 1) * step);
    }
    CLEANUP(symbolization_deinit) struct symbolization names = {};
    binary_symbolize(binary, elf_addrs.items, elf_addrs.count, &names);
    binary_symbol_named(binary, "sink", &(struct symbol){});
    vector_for_each (frame, &names.frames)
        free(demangle(frame->function ? frame->function : ""));
    free(binary_describe_sources(binary));
}

static void read_unwind_tables(struct binary *binary)
{
    struct binary_cfi *cfi = binary_cfi_create(binary);
    free(binary_cfi_row(cfi, binary_layout(binary)->entry));
    binary_cfi_destroy(cfi);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct binary_search search = {};
    struct binary_finder *finder = binary_finder_create(&search);
    struct binary *binary = nullptr;
    struct bytes rest = {data, size}, image = fuzz_take_part(&rest);
    fuzz_write_file("fuzzed.dwp", rest);
    AUTO_FREE char *path = memory_printf("%s/fuzzed", fuzz_folder());
    error_destroy(binary_open_memory(finder, image, path, &binary));
    if (binary) {
        name_addresses(binary);
        read_unwind_tables(binary);
    }
    binary_finder_destroy(finder);
    return 0;
}
