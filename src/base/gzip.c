#include "base/gzip.h"

#include <libdeflate.h>

void buffer_append_gzip(struct buffer *out, struct bytes plain, int level)
{
    struct libdeflate_compressor *compressor = memory_require(libdeflate_alloc_compressor(level));
    size_t room = libdeflate_gzip_compress_bound(compressor, plain.size);
    vector_reserve(out, room);
    out->count += libdeflate_gzip_compress(compressor, plain.data, plain.size, out->items + out->count, room);
    libdeflate_free_compressor(compressor);
}
