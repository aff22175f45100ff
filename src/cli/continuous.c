#include "cli/continuous.h"

#include "base/file.h"
#include "base/output_file.h"
#include "cli/console.h"
#include "cli/output_name.h"
#include "cli/pushing.h"
#include "profile/naming.h"
#include "profile/sonde_file.h"
#include "push/outbox.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr uint64_t SHORTEST_INTERVAL_NS = 100 * NS_PER_MS;
constexpr uint64_t GRACE_NS = 5 * NS_PER_SECOND;
constexpr uint64_t NOT_GIVEN = UINT64_MAX;

static struct {
    uint64_t interval_ns, keep;
    const char *outbox;
    double outbox_mb;
} options = {UINT64_MAX, UINT64_MAX, .outbox_mb = 100};

const struct option_spec continuous_options[] = {
    {"every", 0, OPTION_DURATION, &options.interval_ns, "SECONDS", "close a complete profile at each interval"},
    {"keep", 0, OPTION_COUNT, &options.keep, "N", "delete all but this run's last N files"},
    {"push", 0, OPTION_STRING, &pushing_settings.url, "URL", "send each profile to a Pyroscope server"},
    {"outbox", 0, OPTION_STRING, &options.outbox, "DIR", "where unsent profiles wait"},
    {"outbox-mb", 0, OPTION_REAL, &options.outbox_mb, "MB", "how much may wait there (100)"},
    {},
};

struct written_file {
    char *path;
    struct stat identity;
};

/* What the open interval has so far. */
struct partial_file {
    struct output_file file;
    struct sonde_writer *writer; /* Null until the interval is first saved. */
};

struct continuous {
    struct partial_file partial;
    const char *output_pattern;
    uint64_t closed, unsaved, unqueued;
    VECTOR(struct written_file) files; /* Oldest first; only the last unless --keep is given. */
    struct server *server;
    struct outbox *outbox;
    char *outbox_folder;
    uint64_t told_losses;
    bool told_trouble;
};

/* Each name has the time, so that a restart overwrites nothing, and a number, so that none is used twice. */
static struct error *open_next_file(const struct continuous *continuous, const char *suffix, struct output_file *file)
{
    const char *pattern = continuous->output_pattern, *name = path_base_name(pattern), *dot = strrchr(name, '.');
    const char *extension = dot && dot != name && !strpbrk(dot, "%}") ? dot : name + strlen(name);
    AUTO_FREE char *numbered =
        memory_printf("%.*s%s-%06" PRIu64 "%s%s", (int)(extension - pattern), pattern,
                      strstr(pattern, "%t") ? "" : "-%t", continuous->closed + 1, extension, suffix);
    AUTO_VECTOR struct buffer path = {};
    TRY(output_name_expand(numbered, &path));
    return output_file_init(file, buffer_string(&path), 0666);
}

static struct error *open_outbox(struct continuous *continuous)
{
    TRY(pushing_open_server(&continuous->server));
    AUTO_FREE char *cache = path_of_cache();
    if (!options.outbox && !cache)
        return error_usage("there is no home folder for unsent profiles; name one with --outbox");
    continuous->outbox_folder =
        options.outbox ? memory_printf("%s", options.outbox) : memory_printf("%s/outbox", cache);
    AUTO_FREE char *destination =
        memory_printf("%s %s", pushing_settings.url, pushing_settings.tenant ? pushing_settings.tenant : "");
    return outbox_create(continuous->server, destination, continuous->outbox_folder,
                         (uint64_t)MIN(options.outbox_mb * 1e6, 1e18), &continuous->outbox);
}

struct error *continuous_create(const char *output_pattern, struct continuous **out)
{
    bool has_intervals = options.interval_ns != NOT_GIVEN;
    if (options.interval_ns < SHORTEST_INTERVAL_NS)
        return error_usage("--every takes at least 0.1 seconds");
    if (options.keep != NOT_GIVEN && !has_intervals)
        return error_usage("--keep goes with --every");
    if (!pushing_settings.url &&
        (pushing_labels.service || pushing_labels.others.count || pushing_settings.tenant || options.outbox))
        return error_usage("--service, --label, --tenant and --outbox go with --push");
    if (options.keep == 0 && !pushing_settings.url)
        return error_usage("--keep 0 would keep nothing; it goes with --push");
    if (!has_intervals && !pushing_settings.url)
        return nullptr;
    struct continuous *continuous = *out = memory_zeroed(1, sizeof *continuous);
    continuous->output_pattern = output_pattern;
    if (has_intervals && options.keep) {
        CLEANUP(output_file_deinit) struct output_file trial = {};
        TRY(open_next_file(continuous, "", &trial));
    }
    return pushing_settings.url ? open_outbox(continuous) : nullptr;
}

uint64_t continuous_interval_ns(const struct continuous *continuous)
{
    return continuous && options.interval_ns != NOT_GIVEN ? options.interval_ns : 0;
}

/* A file that has been replaced or changed since is no longer this run's. */
static void forget_oldest_file(struct continuous *continuous)
{
    struct written_file *oldest = continuous->files.items;
    struct stat now;
    if (options.keep != NOT_GIVEN && lstat(oldest->path, &now) == 0 && now.st_dev == oldest->identity.st_dev &&
        now.st_ino == oldest->identity.st_ino && now.st_size == oldest->identity.st_size)
        unlink(oldest->path);
    free(oldest->path);
    memmove(oldest, oldest + 1, --continuous->files.count * sizeof *oldest);
}

static struct error *save_interval(struct continuous *continuous, struct profile *interval)
{
    CLEANUP(output_file_deinit) struct output_file file = {};
    TRY(open_next_file(continuous, "", &file));
    TRY(sonde_file_write(interval, file.fd, file.path));
    while (continuous->files.count >= (options.keep == NOT_GIVEN ? 1 : options.keep))
        forget_oldest_file(continuous);
    TRY(output_file_publish(&file, true));
    struct written_file written = {memory_printf("%s", file.path)};
    fstat(file.fd, &written.identity);
    vector_push(&continuous->files, written);
    return nullptr;
}

static struct error *begin_partial_file(struct continuous *continuous, struct profile *live)
{
    struct partial_file *partial = &continuous->partial;
    output_file_deinit(&partial->file); /* An earlier attempt may have failed. */
    TRY(open_next_file(continuous, ".part", &partial->file));
    partial->writer = sonde_writer_create(live, partial->file.fd, partial->file.path);
    vector_for_each (sample, &live->samples)
        live->listener.sample(live->listener.context, sample);
    TRY(sonde_writer_flush(partial->writer));
    return output_file_publish(&partial->file, true);
}

static void remove_partial_file(struct partial_file *partial)
{
    sonde_writer_destroy(partial->writer);
    if (partial->file.published)
        unlink(partial->file.path);
    output_file_deinit(&partial->file);
    *partial = (struct partial_file){};
}

void continuous_save_open_interval(void *context, struct profile *live)
{
    struct continuous *continuous = context;
    /* Whatever is wrong with the disk is told when the interval closes. */
    if (continuous->partial.writer)
        error_destroy(sonde_writer_flush(continuous->partial.writer));
    else if (options.keep && options.interval_ns > NS_PER_SECOND)
        error_destroy(begin_partial_file(continuous, live));
}

static void tell_failure(struct error *error, uint64_t *counter)
{
    if (error) {
        console_message("%s", error->message);
        ++*counter;
    }
    error_destroy(error);
}

static uint64_t losses_in(struct outbox_tally tally)
{
    return tally.refused + tally.overflowed + tally.expired;
}

static void tell_tally(const struct continuous *continuous, struct outbox_tally tally, struct buffer *reason)
{
    AUTO_VECTOR struct buffer text = {};
    buffer_printf(&text, "%" PRIu64 " sent to %s", tally.sent, pushing_settings.url);
    if (tally.waiting)
        buffer_printf(&text, ", %" PRIu64 " waiting in %s", tally.waiting, continuous->outbox_folder);
    if (losses_in(tally) + continuous->unqueued)
        buffer_printf(&text,
                      ", %" PRIu64 " dropped (%" PRIu64 " refused, %" PRIu64 " for lack of room, %" PRIu64 " too old)",
                      losses_in(tally) + continuous->unqueued, tally.refused, tally.overflowed + continuous->unqueued,
                      tally.expired);
    console_message("requests: %s%s%s", buffer_string(&text), reason->count ? "; " : "", buffer_string(reason));
}

static struct error *queue_request(void *outbox, struct bytes request, size_t plain_size)
{
    return outbox_add(outbox, request, plain_size);
}

void continuous_push(struct continuous *continuous, struct profile *profile)
{
    if (!continuous || !continuous->outbox)
        return;
    /* Trouble is told when it starts or ends, and losses each time that they double, so that a log stays short. */
    AUTO_VECTOR struct buffer reason = {};
    struct outbox_tally tally = outbox_tally(continuous->outbox, &reason);
    if (continuous->told_trouble != (reason.count > 0) || losses_in(tally) > 2 * continuous->told_losses) {
        tell_tally(continuous, tally, &reason);
        continuous->told_trouble = reason.count > 0;
        continuous->told_losses = losses_in(tally);
    }
    profile_prepare_names(profile, true);
    tell_failure(push_requests_make(profile, NO_ID, &pushing_labels, queue_request, continuous->outbox),
                 &continuous->unqueued);
}

void continuous_keep_interval(void *context, struct profile *interval)
{
    struct continuous *continuous = context;
    if (options.keep)
        tell_failure(save_interval(continuous, interval), &continuous->unsaved);
    remove_partial_file(&continuous->partial);
    continuous->closed++;
    continuous_push(continuous, interval);
}

struct error *continuous_finish(struct continuous *continuous, bool quiet)
{
    if (!continuous)
        return nullptr;
    remove_partial_file(&continuous->partial);
    if (continuous->files.count && !quiet)
        console_message("closed %" PRIu64 " profile%s; the last is %s", continuous->closed,
                        continuous->closed == 1 ? "" : "s", vector_last(&continuous->files)->path);
    if (continuous->outbox) {
        outbox_close(continuous->outbox, GRACE_NS);
        AUTO_VECTOR struct buffer reason = {};
        struct outbox_tally tally = outbox_tally(continuous->outbox, &reason);
        if (!quiet || tally.waiting || losses_in(tally) || continuous->unqueued)
            tell_tally(continuous, tally, &reason);
    }
    if (continuous->unsaved)
        return error_create("%" PRIu64 " of %" PRIu64 " profiles could not be saved", continuous->unsaved,
                            continuous->closed);
    return nullptr;
}

void continuous_destroy(struct continuous *continuous)
{
    if (!continuous)
        return;
    outbox_destroy(continuous->outbox);
    server_destroy(continuous->server);
    vector_for_each (file, &continuous->files)
        free(file->path);
    vector_deinit(&continuous->files);
    free(continuous->outbox_folder);
    free(continuous);
}
