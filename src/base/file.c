#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int file_open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : ENXIO;
        return -1;
    }
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

struct error *file_read(const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = file_open_regular(path);
    if (fd < 0)
        return error_errno("cannot open");
    for (;;) {
        vector_reserve(out, 4096);
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, out->items + out->count, out->capacity - out->count));
        if (size <= 0)
            return size < 0 ? error_errno("cannot read") : nullptr;
        out->count += (size_t)size;
    }
}

bool file_write_all(int fd, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.size - done));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}

void file_close_variable(int *fd)
{
    int saved_errno = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

struct error *mapped_file_init(struct mapped_file *file, const char *path)
{
    AUTO_CLOSE int fd = file_open_regular(path);
    return fd < 0 ? error_errno("cannot open") : mapped_file_init_fd(file, fd);
}

struct error *mapped_file_init_fd(struct mapped_file *file, int fd)
{
    *file = (struct mapped_file){};
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_errno("cannot read");
    if (status.st_size == 0)
        return nullptr;
    void *data = mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return error_errno("cannot map");
    file->bytes = (struct bytes){data, (size_t)status.st_size};
    return nullptr;
}

void mapped_file_deinit(struct mapped_file *file)
{
    if (file->bytes.size)
        munmap((void *)file->bytes.data, file->bytes.size);
    *file = (struct mapped_file){};
}

bool directory_create(const char *path)
{
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !strchr(path, '/'))
        return false;
    AUTO_FREE char *parent = path_directory(path);
    return directory_create(parent) && (mkdir(path, 0700) == 0 || errno == EEXIST);
}

char *path_of_cache()
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        return memory_printf("%s/sonde", cache);
    return home && *home == '/' ? memory_printf("%s/.cache/sonde", home) : nullptr;
}

bool path_climbs(const char *path)
{
    return bytes_start_with(bytes_of_string(path), "../") || strstr(path, "/../");
}

const char *path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? memory_printf("%.*s", (int)MAX(slash - path, 1), path) : memory_printf(".");
}
