/* A list of kernel symbols: as a file that the user gives, as the cache keeps it, and as a cache file itself. */
#include "base/file.h"
#include "binary/cache.h"
#include "binary/kallsyms.h"
#include "fuzz.h"

static const uint64_t addresses[] = {0, 0x1010, 0xffffffff81000010, 0xffffffffc0001010, UINT64_MAX};

static void read_as_list(struct bytes input)
{
    const struct binary_search search = {};
    struct binary_finder *finder = binary_finder_create(&search);
    struct binary *binary = nullptr;
    struct symbol symbol;
    error_destroy(kallsyms_read(finder, fuzz_write_file("list", input), KALLSYMS_CORE | KALLSYMS_MODULES, &binary));
    for (size_t i = 0; binary && i < ARRAY_COUNT(addresses); i++)
        binary_find_function(binary, addresses[i], &symbol);
    if (binary)
        binary_symbol_named(binary, "_text", &symbol);
    binary_finder_destroy(finder);
}

static void search_as_listing(struct bytes input)
{
    AUTO_VECTOR struct buffer listing = {};
    buffer_append(&listing, input.data, input.size);
    buffer_append_string(&listing, "\n");
    vector_for_each (byte, &listing)
        *byte = *byte == '\n' ? 0 : *byte;
    struct symbol symbol;
    for (size_t i = 0; i < ARRAY_COUNT(addresses); i++)
        kernel_listing_find(buffer_bytes(&listing), addresses[i], &symbol);
    kernel_listing_find_named(buffer_bytes(&listing), "_text", &symbol);
}

static void read_as_cache_file(struct bytes input)
{
    setenv("XDG_CACHE_HOME", fuzz_folder(), true);
    AUTO_FREE char *folder = memory_printf("%s/sonde/names", fuzz_folder());
    directory_create(folder);
    fuzz_write_file("sonde/names/0000000000000001", input);
    struct held_bytes found;
    cache_find(1, &found);
    held_bytes_deinit(&found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_list((struct bytes){data, size});
    search_as_listing((struct bytes){data, size});
    read_as_cache_file((struct bytes){data, size});
    return 0;
}
