/* The blocks of a .sonde file, which its checksums would otherwise shield from a fuzzer. */
#include "fuzz.h"
#include "profile/sonde_schema.h"

#include <zstd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t room = ZSTD_compressBound(size);
    AUTO_FREE uint8_t *packed = memory_resize(nullptr, room, 1);
    size_t packed_size = ZSTD_compress(packed, room, data, size, -100);
    AUTO_VECTOR struct buffer file = {};
    buffer_append(&file, SONDE_MAGIC, SONDE_MAGIC_SIZE);
    buffer_append(&file, (uint32_t[]){htole32(SONDE_FORMAT_VERSION), htole32((uint32_t)packed_size)}, 8);
    buffer_append(&file, packed, packed_size);
    fuzz_profile((struct input){"-", buffer_bytes(&file)}, size);
    return 0;
}
