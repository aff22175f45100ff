#include "binary/cache.h"

#include "base/hash.h"
#include "base/output_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CACHE_BYTES = 512 << 20, KEY_DIGITS = 16, SECONDS_OF_SAME_USE = 60 };

void held_bytes_deinit(struct held_bytes *held)
{
    free(held->allocated);
    mapped_file_deinit(&held->mapping);
    *held = (struct held_bytes){};
}

/* Null if the user has no cache. The caller frees it. */
static char *path_of_key(uint64_t key)
{
    AUTO_FREE char *directory = path_of_cache();
    return directory ? memory_printf("%s/names/%0*" PRIx64, directory, KEY_DIGITS, key) : nullptr;
}

/* What follows the bytes in their file. */
static uint64_t seal_of(uint64_t key, struct bytes bytes)
{
    return htole64(hash_pair(key, hash_bytes(bytes)));
}

uint64_t cache_key_of_boot()
{
    static _Atomic uint64_t key;
    if (!key) {
        AUTO_VECTOR struct buffer id = {};
        error_destroy(file_read("/proc/sys/kernel/random/boot_id", &id));
        key = hash_bytes(buffer_bytes(&id));
    }
    return key;
}

/* Checking a seal costs more than most uses of the bytes. So a file that has passed gets these nanoseconds in its
 * time of modification, and is believed until a write changes that time or a restart may have lost some of it. */
static long stamp_of(uint64_t key, const struct stat *status)
{
    return (long)(hash_pair(hash_pair(key, (uint64_t)status->st_size), cache_key_of_boot()) % NS_PER_SECOND);
}

bool cache_find(uint64_t key, struct held_bytes *out)
{
    *out = (struct held_bytes){};
    AUTO_FREE char *path = path_of_key(key);
    AUTO_CLOSE int fd = path ? file_open_regular(path) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_uid != geteuid())
        return false;
    error_destroy(mapped_file_init_fd(&out->mapping, fd));
    /* Whatever must be read from the disk then comes in large pages, which later runs map in far less time. */
    madvise((void *)out->mapping.bytes.data, out->mapping.bytes.size, MADV_HUGEPAGE);
    struct cursor cursor = {.input = out->mapping.bytes};
    out->bytes = cursor_take(&cursor, cursor.input.size - sizeof(uint64_t));
    struct timespec now = {time(nullptr), stamp_of(key, &status)};
    bool has_passed = cache_key_of_boot() && status.st_mtim.tv_nsec == now.tv_nsec;
    if (cursor.failed || (!has_passed && cursor_u64(&cursor) != le64toh(seal_of(key, out->bytes)))) {
        held_bytes_deinit(out);
        return false;
    }
    if (!has_passed || now.tv_sec - status.st_mtime > SECONDS_OF_SAME_USE)
        futimens(fd, (struct timespec[]){now, now});
    return true;
}

/* Under sudo the home may be another user's, who should not be left with folders that they cannot write to. */
static bool is_in_own_directory(const char *path)
{
    struct stat status;
    AUTO_FREE char *parent = path_directory(path);
    if (stat(parent, &status) == 0)
        return status.st_uid == geteuid() || (status.st_mode & S_ISVTX);
    return strcmp(parent, path) != 0 && is_in_own_directory(parent);
}

struct cached_file {
    time_t used;
    uint64_t size;
    char name[KEY_DIGITS + 1];
};

static int compare_latest_first(const void *a, const void *b)
{
    return COMPARE(((const struct cached_file *)b)->used, ((const struct cached_file *)a)->used);
}

static void make_room(const char *path, uint64_t size)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    AUTO_VECTOR VECTOR(struct cached_file) files = {};
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (strlen(entry->d_name) != KEY_DIGITS || fstatat(dirfd(directory), entry->d_name, &status, 0) != 0)
            continue;
        vector_push(&files, (struct cached_file){status.st_mtime, (uint64_t)status.st_size});
        memcpy(vector_last(&files)->name, entry->d_name, KEY_DIGITS);
    }
    vector_sort(&files, compare_latest_first);
    vector_for_each (file, &files)
        if ((size += file->size) > MOST_CACHE_BYTES)
            unlinkat(dirfd(directory), file->name, 0);
    closedir(directory);
}

/* Writing past `ulimit -f` would end the process. */
static bool may_write(uint64_t size)
{
    struct rlimit limit;
    return size <= MOST_CACHE_BYTES / 2 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

void cache_store(uint64_t key, struct bytes bytes)
{
    AUTO_FREE char *path = path_of_key(key);
    if (!path || !may_write(bytes.size + sizeof key) || !is_in_own_directory(path))
        return;
    AUTO_FREE char *directory = path_directory(path);
    if (!directory_create(directory))
        return;
    make_room(directory, bytes.size);
    uint64_t seal = seal_of(key, bytes);
    CLEANUP(output_file_deinit) struct output_file file = {};
    struct error *error = output_file_init(&file, path, S_IRUSR | S_IWUSR);
    if (!error && file_write_all(file.fd, bytes) &&
        file_write_all(file.fd, (struct bytes){(const uint8_t *)&seal, sizeof seal}))
        error = output_file_publish(&file, false);
    error_destroy(error);
}
