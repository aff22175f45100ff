#include "binary/kernel.h"

#include "binary/elf_image.h"
#include "binary/internals.h"
#include "binary/kallsyms.h"
#include "binary/places.h"

struct bytes kernel_running_build_id(uint8_t storage[BUILD_ID_MAX_SIZE])
{
    AUTO_VECTOR struct buffer notes = {};
    error_destroy(file_read("/sys/kernel/notes", &notes));
    struct bytes id = elf_build_id_in_notes((struct cursor){.input = buffer_bytes(&notes)}, 4);
    if (id.size == 0 || id.size > BUILD_ID_MAX_SIZE)
        return (struct bytes){};
    return (struct bytes){memcpy(storage, id.data, id.size), id.size};
}

static const struct kernel_symbols *running_symbols(struct binary_finder *finder, enum kallsyms_part part)
{
    struct kernel_symbols *symbols = part == KALLSYMS_CORE ? &finder->running_kernel : &finder->running_modules;
    if (once_begin(&symbols->once)) {
        struct error *error = part == KALLSYMS_CORE ? kallsyms_read_running_core(finder, &symbols->binary)
                                                    : kallsyms_read(finder, KALLSYMS_PATH, part, &symbols->binary);
        symbols->problem = error ? memory_printf("%s", error->message) : nullptr;
        error_destroy(error);
        once_end(&symbols->once);
    }
    return symbols;
}

struct binary *kernel_running_modules(struct binary_finder *finder)
{
    return running_symbols(finder, KALLSYMS_MODULES)->binary;
}

static bool is_running_build(const struct kernel_request *request)
{
    uint8_t storage[BUILD_ID_MAX_SIZE];
    return request->is_running || build_ids_match(request->build_id, kernel_running_build_id(storage));
}

static void *prefetch_running_kernel(void *finder)
{
    running_symbols(finder, KALLSYMS_CORE);
    return nullptr;
}

void kernel_prefetch(struct binary_finder *finder, const struct kernel_request *request)
{
    if (!finder->search->kernel && !finder->kernel_prefetched && is_running_build(request) &&
        !atomic_exchange(&finder->kernel_prefetched, true))
        finder->kernel_prefetched = background_task_start(&finder->kernel_prefetcher, prefetch_running_kernel, finder);
}

struct kernel_search {
    struct binary_finder *finder;
    struct kernel_request request;
    struct kernel_result result;
    struct buffer tried;
};

static bool refuse(struct kernel_search *search, enum binary_outcome outcome, const char *path, const char *reason)
{
    search->result.found.outcome = outcome;
    tried_add(&search->tried, path, reason);
    return false;
}

/* Accepts the binary if it is known where it lay. With `in_place`, it is believed to be where it says it is. */
static bool place_kernel(struct kernel_search *search, struct binary *binary, bool in_place)
{
    const struct kernel_request *request = &search->request;
    struct symbol anchor;
    bool anchored = request->anchor && binary_symbol_named(binary, request->anchor, &anchor);
    if (!anchored && !in_place)
        return refuse(search, BINARY_UNVERIFIED, binary_path(binary),
                      "the recording does not say where the kernel lay");
    search->result.slide = anchored ? request->anchor_runtime_addr - anchor.elf_addr : 0;
    search->result.found.binary = binary;
    return true;
}

/* A vmlinux is not where it was linked to be, and only the running kernel can say where it is. */
static void anchor_at_running_kernel(struct kernel_search *search)
{
    if (search->request.anchor || !search->request.is_running)
        return;
    struct binary *running = running_symbols(search->finder, KALLSYMS_CORE)->binary;
    struct symbol start;
    if (running && binary_symbol_named(running, "_stext", &start)) {
        search->request.anchor = start.name;
        search->request.anchor_runtime_addr = start.elf_addr;
    }
}

static struct error *open_kernel_file(struct kernel_search *search, const char *path, struct binary **out)
{
    CLEANUP(mapped_file_deinit) struct mapped_file file = {};
    TRY(mapped_file_init(&file, path));
    if (elf_image_format.recognize(file.bytes))
        return binary_open(search->finder, path, out);
    return kallsyms_read(search->finder, path, KALLSYMS_CORE | KALLSYMS_MODULES, out);
}

static bool try_file(struct kernel_search *search, const char *path, bool chosen)
{
    struct binary *binary = nullptr;
    struct error *error = open_kernel_file(search, path, &binary);
    if (error) {
        tried_add_error(&search->tried, path, error);
        return false;
    }
    struct bytes wanted = search->request.build_id, actual = binary_build_id(binary);
    if (wanted.size && actual.size && !build_ids_match(wanted, actual))
        return refuse(search, BINARY_MISMATCHED, path, "build id differs");
    anchor_at_running_kernel(search);
    if (!place_kernel(search, binary, chosen))
        return false;
    /* Modules move from boot to boot, and not along with the kernel. */
    if (search->result.slide && !binary->image->format)
        error_destroy(kallsyms_read(search->finder, path, KALLSYMS_CORE, &search->result.found.binary));
    return true;
}

static bool try_running(struct kernel_search *search)
{
    const char *place = "the running kernel";
    if (!is_running_build(&search->request))
        return search->request.build_id.size
                   ? refuse(search, BINARY_MISMATCHED, place, "build id differs")
                   : refuse(search, BINARY_UNVERIFIED, place, "no build id was recorded to check it by");
    const struct kernel_symbols *running = running_symbols(search->finder, KALLSYMS_CORE);
    if (!running->binary)
        return refuse(search, BINARY_NOT_FOUND, KALLSYMS_PATH, running->problem);
    if (!place_kernel(search, running->binary, search->request.is_running))
        return false;
    search->result.same_boot = search->result.slide == 0;
    return true;
}

static bool try_places(struct kernel_search *search, const struct places *places)
{
    vector_for_each (path, &places->paths)
        if (try_file(search, *path, false))
            return true;
    return false;
}

static bool search_for_kernel(struct kernel_search *search)
{
    if (search->finder->search->kernel)
        return try_file(search, search->finder->search->kernel, true);
    CLEANUP(places_deinit) struct places chosen = {}, stored = {};
    places_add_indexed(&chosen, search->finder, search->request.build_id);
    places_add_stored(&stored, search->finder, search->request.build_id);
    places_add_perf_cache(&stored, search->request.build_id, "kallsyms");
    return try_places(search, &chosen) || try_running(search) || try_places(search, &stored);
}

static struct kernel_result run_search(struct binary_finder *finder, const struct kernel_request *request)
{
    struct kernel_search search = {finder, *request, {{BINARY_NOT_FOUND}}};
    if (search_for_kernel(&search)) {
        search.result.found.outcome = BINARY_FOUND;
        search.result.same_boot |= request->is_running;
        vector_deinit(&search.tried);
    } else {
        search.result.found.tried = buffer_string(&search.tried);
    }
    return search.result;
}

struct kernel_result kernel_find(struct binary_finder *finder, const struct kernel_request *request)
{
    struct known_kernel kernel = {
        hash_pair(hash_bytes(request->build_id) + request->is_running, request->anchor_runtime_addr)};
    bool is_known = false;
    pthread_mutex_lock(&finder->lock);
    for (size_t i = 0; i < finder->kernels.count && !is_known; i++)
        if ((is_known = finder->kernels.items[i].request_hash == kernel.request_hash))
            kernel = finder->kernels.items[i];
    pthread_mutex_unlock(&finder->lock);
    if (is_known)
        return kernel.result;
    kernel.result = run_search(finder, request);
    pthread_mutex_lock(&finder->lock);
    vector_push(&finder->kernels, kernel);
    pthread_mutex_unlock(&finder->lock);
    return kernel.result;
}
