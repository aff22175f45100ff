#include "base/file.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "render/html.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGES_KEPT = 10, PAGE_MODE = 0600, DIRECTORY_MODE = 0700 };

static const char *output_path;
static struct annotator_options annotator_options;

static const struct option_spec view_options[] = {
    {"output", 'o', OPTION_STRING, &output_path, "FILE", "write the page here instead of the cache"},
    {"source-dir", 0, OPTION_STRINGS, &annotator_options.source_directories, "DIR", "find moved source here"},
    {},
};

/* Makes the directory and returns `path`, which it frees unless the directory is the user's own and closed to others.
 */
static char *claim_directory(char *path)
{
    struct stat status;
    if (directory_create(path) && lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        chmod(path, DIRECTORY_MODE) == 0)
        return path;
    free(path);
    return nullptr;
}

/* In the user's cache; or, for an account with no home, among the temporary files. Null if neither will do. */
static char *find_page_directory()
{
    AUTO_FREE char *cache = path_of_cache();
    char *pages = cache ? claim_directory(memory_printf("%s/pages", cache)) : nullptr;
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary == '/' ? temporary : P_tmpdir;
    return pages ? pages : claim_directory(memory_printf("%s/sonde-pages-%u", temporary, geteuid()));
}

struct old_page {
    char *name;
    struct timespec modified;
};

static int compare_newest_first(const void *a, const void *b)
{
    const struct timespec *left = &((const struct old_page *)a)->modified;
    const struct timespec *right = &((const struct old_page *)b)->modified;
    return left->tv_sec != right->tv_sec ? COMPARE(right->tv_sec, left->tv_sec)
                                         : COMPARE(right->tv_nsec, left->tv_nsec);
}

/* Leaves room for one more. */
static void remove_old_pages(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    AUTO_VECTOR VECTOR(struct old_page) pages = {};
    CLEANUP(arena_deinit) struct arena names = {};
    struct stat status;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (fnmatch("*.html", entry->d_name, 0) == 0 && fstatat(dirfd(listing), entry->d_name, &status, 0) == 0)
            vector_push(&pages, (struct old_page){arena_printf(&names, "%s", entry->d_name), status.st_mtim});
    vector_sort(&pages, compare_newest_first);
    for (size_t i = PAGES_KEPT - 1; i < pages.count; i++)
        unlinkat(dirfd(listing), pages.items[i].name, 0);
    closedir(listing);
}

/* A profile always gets the same page, so an open tab only needs reloading. The name is safe to show and to open. */
static struct error *choose_page_path(const char *profile_path, char **out)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    AUTO_FREE char *directory = find_page_directory();
    if (!directory)
        return error_create("there is no private directory to put the page in; name a file with -o");
    remove_old_pages(directory);
    AUTO_FREE char *absolute = realpath(profile_path, nullptr);
    const char *name = absolute ? path_base_name(absolute) : "input";
    *out = memory_printf("%s/%.*s-%08x.html", directory, (int)MIN(strspn(name, plain), 100), name,
                         (uint32_t)hash_bytes(bytes_of_string(absolute ? absolute : profile_path)));
    return nullptr;
}

/* The commands in $BROWSER, which may have arguments; or else the desktop's choice, if there is a desktop. */
static char *find_browser()
{
    const char *browser = getenv("BROWSER"), *x11 = getenv("DISPLAY"), *wayland = getenv("WAYLAND_DISPLAY");
    if (browser && browser[strspn(browser, " :")])
        return memory_printf("%s", browser + strspn(browser, " :"));
    return (x11 && *x11) || (wayland && *wayland) ? memory_printf("xdg-open") : nullptr;
}

/* The browser gets a session of its own, so that it outlives the terminal and does not write to it. */
static void open_in_browser(char *page)
{
    AUTO_FREE char *command = find_browser();
    if (!command)
        return;
    command[strcspn(command, ":")] = '\0';
    AUTO_VECTOR VECTOR(char *) words = {};
    for (char *rest = command, *word; (word = strsep(&rest, " "));)
        if (*word && (words.count == 0 || strcmp(word, "%s") != 0))
            vector_push(&words, word);
    vector_push(&words, page);
    vector_push(&words, nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int failure = posix_spawnp(nullptr, words.items[0], &actions, &attributes, words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure)
        console_message("cannot run %s: %s; open the page yourself, or set BROWSER", words.items[0], strerror(failure));
}

static struct error *write_page(void *context, FILE *out)
{
    struct loaded_profile *loaded = context;
    html_write(&loaded->profile, loaded->metric, &annotator_options, out);
    return nullptr;
}

static struct error *run_view(struct invocation *invocation)
{
    const char *path;
    TRY(reading_path(invocation, &path));
    if (output_path && strcmp(output_path, "-") == 0)
        return error_usage("a browser needs a file; `sonde export --to html` writes to standard output");
    CLEANUP(loaded_profile_deinit) struct loaded_profile loaded = {.keep_events = true, .keep_code = true};
    TRY(loaded_profile_read(&loaded, path));
    annotator_options.without_demangling = reading_selection.no_demangle;
    annotator_options.without_inlining = reading_selection.no_inline;

    AUTO_FREE char *page = nullptr;
    if (!output_path)
        TRY(choose_page_path(path, &page));
    TRY(write_output(output_path ? output_path : page, PAGE_MODE, write_page, &loaded));
    if (output_path && !(page = realpath(output_path, nullptr)))
        return error_errno("%s", output_path);
    console_clear_progress();
    puts(page);
    open_in_browser(page);
    return nullptr;
}

const struct command view_command = {
    .name = "view",
    .summary = "open a profile in the browser: flame graph, tables, timeline and source",
    .operands = "[FILE]",
    .example = "sonde view\nsonde view perf.data --no-system",
    .options = {view_options, reading_options},
    .run = run_view,
};
