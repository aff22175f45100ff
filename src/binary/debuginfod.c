/* Fetches files through elfutils' client, which is loaded only when the user asks for that. */
#include "base/clock.h"
#include "base/library.h"
#include "base/progress.h"
#include "binary/internals.h"
#include "binary/places.h"

#include <errno.h>

enum { PATIENCE_SECONDS = 10 };

struct client;
typedef int progress_function(struct client *client, long done, long total);
typedef int fetch_function(struct client *client, const unsigned char *build_id, int size, char **path);

struct client_library {
    struct client *(*begin)();
    void (*end)(struct client *client);
    void (*set_progress)(struct client *client, progress_function *progress);
    fetch_function *fetch_debug_file, *fetch_executable;
};

static thread_local struct transfer {
    long done;
    uint64_t last_change_ns, patience_ns;
    bool stalled;
} transfer;

/* The library's own time-out is 90 seconds, three times over, for each file. */
static int watch_transfer(struct client *, long done, long total)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    /* Until the size is known, `done` only counts the calls. */
    if (total > 0 && done != transfer.done) {
        transfer.done = done;
        transfer.last_change_ns = now_ns;
    }
    progress_report("Downloading debug information", total > 0 ? (uint64_t)done : 0, (uint64_t)MAX(total, 0));
    transfer.stalled = now_ns - transfer.last_change_ns > transfer.patience_ns;
    return transfer.stalled;
}

static struct error *load_client_library(struct client_library *library)
{
    const struct library_function functions[] = {
        {"debuginfod_begin", &library->begin},
        {"debuginfod_end", &library->end},
        {"debuginfod_set_progressfn", &library->set_progress},
        {"debuginfod_find_debuginfo", &library->fetch_debug_file},
        {"debuginfod_find_executable", &library->fetch_executable},
    };
    return library_load("libdebuginfod.so.1", "libdebuginfod1", functions, ARRAY_COUNT(functions));
}

struct error *debuginfod_fetch(struct binary_finder *finder, struct bytes build_id, bool executable, char **path)
{
    const char *servers = getenv("DEBUGINFOD_URLS"), *timeout = getenv("DEBUGINFOD_TIMEOUT");
    if (!servers || !servers[0])
        return error_create("DEBUGINFOD_URLS names no server");
    if (finder->network_failed)
        return error_create("the server did not answer");
    struct client_library library;
    TRY(load_client_library(&library));
    long seconds = timeout ? MIN(strtol(timeout, nullptr, 10), INT32_MAX) : 0;
    transfer = (struct transfer){.last_change_ns = clock_now_ns(CLOCK_MONOTONIC),
                                 .patience_ns = (uint64_t)(seconds > 0 ? seconds : PATIENCE_SECONDS) * NS_PER_SECOND};
    struct client *client = memory_require(library.begin());
    library.set_progress(client, watch_transfer);
    fetch_function *fetch = executable ? library.fetch_executable : library.fetch_debug_file;
    AUTO_CLOSE int fd = fetch(client, build_id.data, (int)build_id.size, path);
    library.end(client);
    if (fd >= 0)
        return nullptr;
    if (fd == -ENOENT && !transfer.stalled)
        return error_create("not on the server");
    finder->network_failed = true;
    return error_create("%s", transfer.stalled || fd == -ETIME ? "the server did not answer" : strerror(-fd));
}

static struct error *download_executable(struct binary_finder *finder, struct bytes build_id, struct binary **out)
{
    AUTO_FREE char *path = nullptr;
    TRY(debuginfod_fetch(finder, build_id, true, &path));
    struct binary *binary;
    TRY(binary_open(finder, path, &binary));
    if (!build_ids_match(binary_build_id(binary), build_id))
        return error_create("the server sent another binary");
    *out = binary;
    return nullptr;
}

static struct error *download_debug_file(struct binary_finder *finder, struct bytes build_id, struct binary **binary)
{
    AUTO_FREE char *path = nullptr;
    TRY(debuginfod_fetch(finder, build_id, false, &path));
    struct image *debug_file;
    TRY(image_open(path, &debug_file));
    if (!build_ids_match(debug_file->layout.build_id, build_id)) {
        image_destroy(debug_file);
        return error_create("the server sent another binary's debug file");
    }
    /* Other threads may be using the old binary, so it stays as it is. */
    struct binary *better = finder_add_binary(finder, *binary ? (*binary)->image : debug_file);
    better->shares_image = *binary != nullptr;
    better->debug_file = *binary ? debug_file : nullptr;
    better->downloaded = true;
    better->rights = *binary ? (*binary)->rights : better->rights;
    *binary = better;
    return nullptr;
}

struct error *binary_download(struct binary_finder *finder, struct bytes build_id, struct binary **binary)
{
    if (!*binary)
        error_destroy(download_executable(finder, build_id, binary));
    if (*binary && binary_knowledge(*binary) == BINARY_HAS_DEBUG_INFO)
        return nullptr;
    return download_debug_file(finder, *binary ? binary_build_id(*binary) : build_id, binary);
}
