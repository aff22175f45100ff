#include "analysis/source_files.h"

#include <sys/stat.h>

enum { LARGEST_SOURCE = 256 << 20 };

uint64_t file_modified_unix_ns(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || status.st_mtim.tv_sec < 0)
        return 0;
    return (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
}

static void split_lines(struct source_file *file)
{
    struct bytes rest = file->mapping.bytes;
    if (bytes_start_with(rest, "\xef\xbb\xbf"))
        rest = bytes_slice(rest, 3, SIZE_MAX);
    while (rest.size) {
        size_t size = 0;
        while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r')
            size++;
        vector_push(&file->lines, (struct bytes){rest.data, size});
        rest = bytes_slice(rest, size, SIZE_MAX);
        rest = bytes_slice(rest, bytes_start_with(rest, "\r\n") ? 2 : 1, SIZE_MAX);
    }
}

/* Leaves what was read before if this path cannot be read. */
static bool try_path(struct source_file *file, const char *path, struct rights rights, uint64_t built_unix_ns)
{
    AUTO_CLOSE int fd = rights_open(rights, path);
    if (fd < 0)
        return false;
    struct mapped_file mapping = {};
    struct error *error = mapped_file_init_fd(&mapping, fd);
    bool usable = !error && mapping.bytes.size <= LARGEST_SOURCE;
    error_destroy(error);
    if (!usable) {
        mapped_file_deinit(&mapping);
        return false;
    }
    mapped_file_deinit(&file->mapping);
    free(file->found_path);
    file->mapping = mapping;
    file->found_path = memory_printf("%s", path);
    file->state = built_unix_ns && file_modified_unix_ns(path) > built_unix_ns ? SOURCE_NEWER : SOURCE_FOUND;
    return true;
}

/* The longest end of the recorded path that exists in any directory wins, since many files share a last part. */
static void search_directories(struct source_file *file, const string_vector *directories, struct rights rights,
                               uint64_t built_unix_ns)
{
    for (const char *end = file->path; end; end = strchr(end, '/')) {
        end += strspn(end, "/");
        vector_for_each (directory, directories) {
            AUTO_FREE char *path = memory_printf("%s/%s", *directory, end);
            if (try_path(file, path, path_climbs(end) ? rights : (struct rights){}, built_unix_ns))
                return;
        }
    }
}

const struct source_file *source_files_get(struct source_files *files, const char *path, struct rights rights,
                                           uint64_t built_unix_ns)
{
    uint32_t id = string_table_intern(&files->paths, bytes_of_string(path));
    while (files->files.count <= id)
        vector_push(&files->files, nullptr);
    if (files->files.items[id])
        return files->files.items[id];
    struct source_file *file = files->files.items[id] = memory_zeroed(1, sizeof *file);
    file->path = string_table_text(&files->paths, id);
    if (files->names_only || !*path)
        return file;

    file->state = SOURCE_MISSING;
    try_path(file, path, rights, built_unix_ns);
    /* A relative path says nothing of where it starts, so the user's directories come before the current one. */
    if (file->state != SOURCE_FOUND || path[0] != '/')
        search_directories(file, &files->directories, rights, built_unix_ns);
    split_lines(file);
    return file;
}

void source_files_deinit(struct source_files *files)
{
    vector_for_each (file, &files->files) {
        if (!*file)
            continue;
        mapped_file_deinit(&(*file)->mapping);
        vector_deinit(&(*file)->lines);
        free((*file)->found_path);
        free(*file);
    }
    vector_deinit(&files->files);
    string_table_deinit(&files->paths);
}

struct bytes source_file_line(const struct source_file *file, uint32_t number)
{
    return number && number <= file->lines.count ? file->lines.items[number - 1] : (struct bytes){};
}
