#include "binary/internals.h"
#include "binary/own_vdso.h"
#include "binary/places.h"

#include <time.h>

/* A file that is being worked on may be overwritten in place while it is in use, so it is copied, within reason. */
enum { RECENT_SECONDS = 24 * 60 * 60, LARGEST_COPY = 4 << 20, ALL_COPIES = 128 << 20 };

struct binary_finder *binary_finder_create(const struct binary_search *search)
{
    struct binary_finder *finder = memory_zeroed(1, sizeof *finder);
    finder->search = search;
    pthread_mutex_init(&finder->lock, nullptr);
    return finder;
}

void binary_finder_destroy(struct binary_finder *finder)
{
    if (!finder)
        return;
    pthread_mutex_lock(&finder->lock);
    finder->prefetch_next = finder->prefetch_queue.count;
    pthread_mutex_unlock(&finder->lock);
    background_task_wait(&finder->prefetcher);
    background_task_wait(&finder->kernel_prefetcher);
    vector_for_each (binary, &finder->binaries)
        binary_destroy(*binary);
    vector_deinit(&finder->binaries);
    vector_deinit(&finder->prefetch_queue);
    vector_deinit(&finder->indexed_files);
    hash_index_deinit(&finder->by_inode);
    arena_deinit(&finder->index_arena);
    vector_for_each (kernel, &finder->kernels)
        free(kernel->result.found.tried);
    vector_deinit(&finder->kernels);
    free(finder->running_kernel.problem);
    free(finder->running_modules.problem);
    pthread_mutex_destroy(&finder->lock);
    free(finder);
}

const struct binary_search *binary_finder_search(const struct binary_finder *finder)
{
    return finder->search;
}

static struct binary *add_binary_locked(struct binary_finder *finder, struct image *image)
{
    struct binary *binary = memory_zeroed(1, sizeof *binary);
    binary->finder = finder;
    binary->image = image;
    vector_push(&finder->binaries, binary);
    return binary;
}

struct binary *finder_add_binary(struct binary_finder *finder, struct image *image)
{
    pthread_mutex_lock(&finder->lock);
    struct binary *binary = add_binary_locked(finder, image);
    pthread_mutex_unlock(&finder->lock);
    return binary;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool same_version(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool binary_was_overwritten(const struct binary *binary)
{
    struct stat now;
    const struct image *image = binary->image;
    if (!image->file.bytes.size || stat(image->path, &now) != 0 || !same_inode(&now, &binary->status) ||
        same_version(&now, &binary->status))
        return false;
    /* A file that was merely touched still has its size and build id. */
    return now.st_size != binary->status.st_size || !image_keeps_build_id(image);
}

static struct error *open_locked(struct binary_finder *finder, int fd, const char *path, bool is_running,
                                 struct binary **out)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_errno("cannot read");
    struct hash_probe probe = hash_probe_start(&finder->by_inode, hash_pair(status.st_dev, status.st_ino));
    for (uint32_t id; (id = hash_probe_next(&probe)) != NO_ID;) {
        struct binary *known = finder->binaries.items[id];
        if (same_inode(&known->status, &status) && same_version(&known->status, &status)) {
            *out = known;
            return nullptr;
        }
    }
    bool copy = is_running && status.st_mtime > time(nullptr) - RECENT_SECONDS && status.st_size <= LARGEST_COPY &&
                finder->copied_size < ALL_COPIES;
    struct image *image;
    TRY(image_open_fd(fd, path, copy, &image));
    if (image->unlinked) {
        image_destroy(image);
        return error_create("an object file has no addresses yet; name the linked program");
    }
    finder->copied_size += copy ? image->contents.size : 0;
    hash_probe_insert(&probe, (uint32_t)finder->binaries.count);
    *out = add_binary_locked(finder, image);
    (*out)->status = status;
    return nullptr;
}

static struct error *open_descriptor(struct binary_finder *finder, int fd, const char *path, bool is_running,
                                     struct binary **out)
{
    pthread_mutex_lock(&finder->lock);
    struct error *error = open_locked(finder, fd, path, is_running, out);
    pthread_mutex_unlock(&finder->lock);
    return error;
}

struct error *binary_open_fd(struct binary_finder *finder, int fd, const char *path, struct binary **out)
{
    return open_descriptor(finder, fd, path, true, out);
}

static struct error *open_with_rights(struct binary_finder *finder, struct rights rights, const char *path,
                                      struct binary **out)
{
    AUTO_CLOSE int fd = places_open(finder, rights, path);
    return fd < 0 ? error_errno("cannot open") : open_descriptor(finder, fd, path, false, out);
}

struct error *binary_open(struct binary_finder *finder, const char *path, struct binary **out)
{
    return open_with_rights(finder, (struct rights){}, path, out);
}

struct rights binary_limit_rights(struct binary *binary, struct rights rights)
{
    if (!rights.uid || (binary->status.st_uid == 0 && !(binary->status.st_mode & (S_IWGRP | S_IWOTH))))
        return (struct rights){};
    pthread_mutex_lock(&binary->finder->lock);
    rights = binary->rights = rights_shared(binary->rights, rights);
    pthread_mutex_unlock(&binary->finder->lock);
    return rights;
}

struct error *binary_open_named(const struct binary *binary, const char *path, struct image **out)
{
    pthread_mutex_lock(&binary->finder->lock);
    struct rights rights = binary->rights;
    pthread_mutex_unlock(&binary->finder->lock);
    *out = nullptr;
    AUTO_CLOSE int fd = places_open(binary->finder, rights, path);
    return fd < 0 ? error_errno("cannot open") : image_open_fd(fd, path, false, out);
}

struct error *binary_open_memory(struct binary_finder *finder, struct bytes contents, const char *name,
                                 struct binary **out)
{
    struct buffer copy = {};
    buffer_append(&copy, contents.data, contents.size);
    struct image *image;
    TRY(image_open_memory(copy.items, copy.count, name, &image));
    *out = finder_add_binary(finder, image);
    return nullptr;
}

struct binary *binary_from_symbols(struct binary_finder *finder, const char *name, enum isa isa,
                                   const struct symbol *symbols, size_t count)
{
    struct binary *binary = finder_add_binary(finder, image_create_empty(name, isa));
    struct symbol_table *table = &binary->symbols;
    table->complete = true;
    vector_reserve(&table->entries, count);
    for (const struct symbol *symbol = symbols; count-- > 0; symbol++) {
        const char *copy = symbol->name ? arena_copy(&table->arena, bytes_of_string(symbol->name)) : nullptr;
        vector_push(&table->entries, (struct symbol_entry){symbol->elf_addr, symbol->size, copy, symbol->flags,
                                                           copy ? ROLE_FUNCTION : ROLE_DATA});
    }
    return binary;
}

static void *run_prefetches(void *context)
{
    struct binary_finder *finder = context;
    pthread_mutex_lock(&finder->lock);
    while (finder->prefetch_next < finder->prefetch_queue.count) {
        struct binary *binary = finder->prefetch_queue.items[finder->prefetch_next++];
        pthread_mutex_unlock(&finder->lock);
        if (!binary_was_overwritten(binary))
            binary_load(binary);
        pthread_mutex_lock(&finder->lock);
    }
    finder->prefetching = false;
    pthread_mutex_unlock(&finder->lock);
    return nullptr;
}

void binary_prefetch(struct binary *binary)
{
    struct binary_finder *finder = binary->finder;
    if (atomic_exchange(&binary->prefetched, true) || parallel_worker_count() == 1)
        return;
    pthread_mutex_lock(&finder->lock);
    vector_push(&finder->prefetch_queue, binary);
    if (!finder->prefetching) {
        background_task_wait(&finder->prefetcher);
        finder->prefetching = background_task_start(&finder->prefetcher, run_prefetches, finder);
    }
    pthread_mutex_unlock(&finder->lock);
}

bool binary_finder_is_prefetching(struct binary_finder *finder)
{
    pthread_mutex_lock(&finder->lock);
    bool prefetching = finder->prefetching;
    pthread_mutex_unlock(&finder->lock);
    return prefetching || (finder->kernel_prefetched && !once_is_done(&finder->running_kernel.once));
}

struct attempt {
    struct binary_finder *finder;
    const struct binary_request *request;
    struct binary_result result;
    struct buffer tried;
};

/* True once nothing better can turn up. A debug file serves only if the binary itself is nowhere. */
static bool consider(struct attempt *attempt, struct binary *binary, const char *path, bool trusted)
{
    struct bytes wanted = attempt->request->build_id;
    if (wanted.size ? build_ids_match(binary_build_id(binary), wanted) : trusted) {
        if (!attempt->result.binary || !binary->image->lacks_code)
            attempt->result.binary = binary;
        return !binary->image->lacks_code;
    }
    attempt->result.outcome = wanted.size ? BINARY_MISMATCHED : BINARY_UNVERIFIED;
    tried_add(&attempt->tried, path, wanted.size ? "build id differs" : "no build id was recorded to check it by");
    return false;
}

static bool try_path(struct attempt *attempt, const char *path, bool trusted)
{
    struct binary *binary = nullptr;
    struct error *error = open_with_rights(attempt->finder, attempt->request->rights, path, &binary);
    if (error)
        tried_add_error(&attempt->tried, path, error);
    return !error && consider(attempt, binary, path, trusted);
}

static void search_for_binary(struct attempt *attempt)
{
    const struct binary_request *request = attempt->request;
    bool is_vdso = bytes_start_with(bytes_of_string(request->path), "[vdso");
    bool is_file = request->path[0] && request->path[0] != '[';
    CLEANUP(places_deinit) struct places places = {};
    if (is_file && request->trust_path)
        places_add(&places, "%s", request->path);
    if (is_file)
        places_add_chosen(&places, attempt->finder, request->path);
    size_t trusted_count = places.paths.count;
    if (is_file)
        places_add(&places, "%s", request->path);
    places_add_indexed(&places, attempt->finder, request->build_id);
    places_add_perf_cache(&places, request->build_id, is_vdso ? "vdso" : "elf");
    places_add_stored(&places, attempt->finder, request->build_id);

    struct binary *vdso = is_vdso ? own_vdso_open(attempt->finder, request->path) : nullptr;
    if (vdso && consider(attempt, vdso, "this kernel's vDSO", request->trust_path))
        return;
    for (size_t i = 0; i < places.paths.count; i++)
        if (try_path(attempt, places.paths.items[i], i < trusted_count))
            return;
}

struct binary_result binary_find(struct binary_finder *finder, const struct binary_request *request)
{
    struct attempt attempt = {finder, request, {BINARY_NOT_FOUND}};
    search_for_binary(&attempt);
    if (attempt.result.binary) {
        vector_deinit(&attempt.tried);
        binary_limit_rights(attempt.result.binary, request->rights);
        return (struct binary_result){BINARY_FOUND, attempt.result.binary};
    }
    attempt.result.tried = buffer_string(&attempt.tried);
    return attempt.result;
}
