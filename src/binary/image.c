#include "binary/image.h"

#include "binary/dos_image.h"

static const struct image_format *const formats[] = {&elf_image_format, &pe_image_format, &dos_image_format};

static struct image *image_create(const char *path)
{
    struct image *image = memory_zeroed(1, sizeof *image);
    image->path = arena_copy(&image->arena, bytes_of_string(path));
    return image;
}

void image_destroy(struct image *image)
{
    if (!image)
        return;
    vector_deinit(&image->layout.segments);
    vector_deinit(&image->layout.sections);
    arena_deinit(&image->arena);
    mapped_file_deinit(&image->file);
    free(image->copy);
    free(image);
}

static struct error *read_layout(struct image *image)
{
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++) {
        if (formats[i]->recognize(image->contents)) {
            image->format = formats[i];
            return formats[i]->read_layout(image);
        }
    }
    return error_create("%s; name a program or a library", image->contents.size ? "not a binary" : "empty file");
}

static void copy_build_id(struct image *image)
{
    image->build_id_in_file = image->layout.build_id;
    image->layout.build_id.data = (const uint8_t *)arena_copy(&image->arena, image->build_id_in_file);
}

bool image_keeps_build_id(const struct image *image)
{
    return image->layout.build_id.size && bytes_equal(image->layout.build_id, image->build_id_in_file);
}

static struct error *finish_opening(struct image *image, struct error *error, struct image **out)
{
    if (!error)
        error = read_layout(image);
    if (error)
        image_destroy(image);
    else
        copy_build_id(image);
    *out = error ? nullptr : image;
    return error;
}

struct error *image_open(const char *path, struct image **out)
{
    *out = nullptr;
    AUTO_CLOSE int fd = file_open_regular(path);
    return fd < 0 ? error_errno("cannot open") : image_open_fd(fd, path, false, out);
}

struct error *image_open_fd(int fd, const char *path, bool copy, struct image **out)
{
    struct image *image = image_create(path);
    struct error *error = mapped_file_init_fd(&image->file, fd);
    image->contents = image->file.bytes;
    if (copy && image->contents.size) {
        image->copy = memory_resize(nullptr, 1, image->contents.size);
        image->contents.data = memcpy(image->copy, image->contents.data, image->contents.size);
        mapped_file_deinit(&image->file);
    }
    return finish_opening(image, error, out);
}

struct error *image_open_memory(void *contents, size_t size, const char *name, struct image **out)
{
    struct image *image = image_create(name);
    image->copy = contents;
    image->contents = (struct bytes){contents, size};
    return finish_opening(image, nullptr, out);
}

struct image *image_create_empty(const char *name, enum isa isa)
{
    struct image *image = image_create(name);
    image->layout.isa = isa;
    image->lacks_code = true;
    vector_push(&image->layout.segments,
                (struct binary_segment){.memory_size = UINT64_MAX, .file_size = UINT64_MAX, .executable = true});
    return image;
}

const struct binary_section *image_section(const struct image *image, const char *name)
{
    vector_for_each (section, &image->layout.sections) {
        if (section->contents.size == 0)
            continue;
        if (section->compression == SECTION_GNU_COMPRESSED ? strcmp(section->name + 2, name + 1) == 0
                                                           : strcmp(section->name, name) == 0)
            return section;
    }
    return nullptr;
}

struct bytes image_bytes_at(const struct image *image, uint64_t elf_addr)
{
    vector_for_each (segment, &image->layout.segments) {
        uint64_t skipped = elf_addr - segment->elf_addr;
        if (skipped < segment->file_size && !image->lacks_code)
            return bytes_slice(image->contents, segment->file_offset + skipped, segment->file_size - skipped);
    }
    return (struct bytes){};
}
