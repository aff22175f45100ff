#include "formats/input.h"

#include "base/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum { PIECE_SIZE = 1 << 18, FREE_EXPANSION = 1 << 30, MOST_EXPANSION = 2000, MOST_LAYERS = 2 };

#define GZIP_MAGIC "\x1f\x8b"

/* Readers want the whole input at once. A temporary file gives them that without holding it in memory. */
struct spool {
    int fd, pipe_fd;
    uint64_t size, size_limit;
    uint8_t *piece;
};

static struct error *spool_write(struct spool *spool, size_t size)
{
    spool->size += size;
    if (spool->size > spool->size_limit)
        return error_create("it expands more than %d times; decompress it first if that is right", MOST_EXPANSION);
    progress_report("Unpacking", spool->size, 0);
    return file_write_all(spool->fd, (struct bytes){spool->piece, size}) ? nullptr
                                                                         : error_errno("cannot write to TMPDIR");
}

static struct error *copy_pipe(struct spool *spool, struct input_file *)
{
    for (;;) {
        ssize_t size = TEMP_FAILURE_RETRY(read(spool->pipe_fd, spool->piece, PIECE_SIZE));
        if (size <= 0)
            return size < 0 ? error_errno("cannot read") : nullptr;
        TRY(spool_write(spool, (size_t)size));
    }
}

static struct error *expand_gzip(struct spool *spool, struct input_file *file)
{
    struct cursor packed = {.input = file->mapping.bytes};
    z_stream stream = {};
    memory_require(inflateInit2(&stream, MAX_WBITS + 16) == Z_OK ? &stream : nullptr);
    struct error *error = nullptr;
    int status = Z_OK;
    while (status == Z_OK && !error) {
        if (stream.avail_in == 0) {
            struct bytes piece = cursor_take(&packed, MIN(cursor_remaining(&packed), PIECE_SIZE));
            stream.next_in = (Bytef *)piece.data;
            stream.avail_in = (uInt)piece.size;
        }
        stream.next_out = spool->piece;
        stream.avail_out = PIECE_SIZE;
        status = inflate(&stream, Z_NO_FLUSH);
        error = spool_write(spool, PIECE_SIZE - stream.avail_out);
        struct bytes rest = bytes_slice(packed.input, packed.offset - stream.avail_in, 2);
        if (status == Z_STREAM_END && bytes_start_with(rest, GZIP_MAGIC))
            status = inflateReset(&stream);
    }
    inflateEnd(&stream);
    file->cut_short |= status != Z_STREAM_END;
    return error;
}

static struct error *expand_zstd(struct spool *spool, struct input_file *file)
{
    ZSTD_DStream *stream = memory_require(ZSTD_createDStream());
    ZSTD_inBuffer in = {file->mapping.bytes.data, file->mapping.bytes.size, 0};
    struct error *error = nullptr;
    size_t status;
    ZSTD_outBuffer out;
    do {
        out = (ZSTD_outBuffer){spool->piece, PIECE_SIZE, 0};
        status = ZSTD_decompressStream(stream, &out, &in);
        error = spool_write(spool, out.pos);
    } while (!error && !ZSTD_isError(status) && (in.pos < in.size || (status != 0 && out.pos == out.size)));
    ZSTD_freeDStream(stream);
    file->cut_short |= status != 0;
    return error;
}

/* Replaces the file's mapping by one of what `fill` writes. */
static struct error *map_spooled(struct input_file *file, struct spool spool,
                                 struct error *(*fill)(struct spool *, struct input_file *))
{
    const char *directory = getenv("TMPDIR");
    AUTO_FREE char *path = memory_printf("%s/sonde-XXXXXX", directory && *directory ? directory : P_tmpdir);
    AUTO_CLOSE int fd = spool.fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_errno("cannot make the temporary file %s", path);
    unlink(path);
    AUTO_FREE uint8_t *piece = memory_resize(nullptr, 1, PIECE_SIZE);
    spool.piece = piece;
    TRY(fill(&spool, file));
    mapped_file_deinit(&file->mapping);
    return mapped_file_init_fd(&file->mapping, fd);
}

/* pzstd starts with a frame that is to be skipped. */
static bool is_zstd(struct bytes bytes)
{
    uint32_t magic = cursor_u32(&(struct cursor){.input = bytes});
    return magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/* A pprof file is compressed by nature, and may have been compressed again to be sent or kept. */
static struct error *expand(struct input_file *file)
{
    struct spool spool = {.size_limit = FREE_EXPANSION + (uint64_t)file->mapping.bytes.size * MOST_EXPANSION};
    for (int layer = 0; layer < MOST_LAYERS; layer++) {
        if (bytes_start_with(file->mapping.bytes, GZIP_MAGIC))
            TRY(map_spooled(file, spool, expand_gzip));
        else if (is_zstd(file->mapping.bytes))
            TRY(map_spooled(file, spool, expand_zstd));
    }
    return nullptr;
}

static struct error *map_input(struct input_file *file, const char *path)
{
    AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno("cannot open");
    if (S_ISDIR(status.st_mode))
        file->input.is_directory = true;
    else if (S_ISREG(status.st_mode))
        TRY(mapped_file_init_fd(&file->mapping, fd));
    else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
        TRY(map_spooled(file, (struct spool){.pipe_fd = fd, .size_limit = UINT64_MAX}, copy_pipe));
    else
        return error_create("is a device, not a profile; name a file");

    TRY(expand(file));
    file->input.bytes = file->mapping.bytes;
    file->input.is_mapped = true;
    struct error *error = format_recognize(&file->input, &file->format);
    if (!error || !file->cut_short)
        return error;
    error_destroy(error);
    return error_create("its compressed data is damaged or cut short; copy it again");
}

struct error *input_file_init(struct input_file *file, const char *path)
{
    *file = (struct input_file){.input.path = path, .shown_path = strcmp(path, "-") == 0 ? "standard input" : path};
    return error_wrap(map_input(file, path), "%s", file->shown_path);
}

struct error *input_file_read(const struct input_file *file, struct profile *profile)
{
    profile->format = file->format->name;
    TRY(error_wrap(file->format->read(profile, &file->input), "%s", file->shown_path));
    if (!profile->run.source)
        profile->run.source = profile_intern(profile, profile->format);
    if (file->cut_short)
        profile_add_note(profile, true, "The compressed file is damaged or cut short; only its first %zu bytes count.",
                         file->input.bytes.size);
    return nullptr;
}

void input_release_pages(const struct input *input, struct bytes part)
{
    size_t page_size = (size_t)getpagesize(), before = -(uintptr_t)part.data % page_size;
    if (input->is_mapped && part.size > before)
        madvise((void *)(part.data + before), (part.size - before) / page_size * page_size, MADV_DONTNEED);
}

void input_file_deinit(struct input_file *file)
{
    mapped_file_deinit(&file->mapping);
}
