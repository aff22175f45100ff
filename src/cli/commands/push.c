#include "base/clock.h"
#include "cli/console.h"
#include "cli/pushing.h"
#include "cli/reading.h"

constexpr uint64_t FURTHEST_AHEAD_NS = 5 * 60 * NS_PER_SECOND;
static uint64_t patience_ns = 15 * NS_PER_SECOND;

static const struct option_spec push_options[] = {
    {"url", 0, OPTION_STRING, &pushing_settings.url, "URL", "the Pyroscope server"},
    {"retry-for", 0, OPTION_DURATION, &patience_ns, "SECONDS", "how long to try a busy or absent server (15)"},
    {},
};

struct delivery {
    struct server *server;
    size_t sent;
    uint64_t pause_ns; /* Owed before the next attempt. */
};

static struct error *deliver(void *context, struct bytes request, size_t plain_size)
{
    struct delivery *delivery = context;
    AUTO_VECTOR struct buffer reason = {};
    uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + patience_ns;
    for (unsigned failures = 0;;) {
        struct timespec pause = clock_timespec_of(delivery->pause_ns);
        nanosleep(&pause, nullptr);
        enum post_outcome outcome = server_post(delivery->server, request, nullptr, &reason);
        failures = outcome == POST_ACCEPTED ? 0 : failures + 1;
        delivery->pause_ns = server_pause_ns(failures, plain_size);
        if (outcome == POST_ACCEPTED) {
            delivery->sent++;
            return nullptr;
        }
        if (outcome == POST_REFUSED || clock_now_ns(CLOCK_MONOTONIC) + delivery->pause_ns > deadline_ns)
            return error_create("%s: %s (%s)", pushing_settings.url, buffer_string(&reason),
                                delivery->sent ? "part of the profile was sent" : "nothing was sent");
    }
}

static void keep_time_acceptable(struct run_facts *run)
{
    uint64_t now_ns = clock_now_ns(CLOCK_REALTIME);
    if (run->start_unix_ns + PUSH_OLDEST_NS >= now_ns && run->start_unix_ns <= now_ns + FURTHEST_AHEAD_NS)
        return;
    if (run->start_unix_ns)
        console_message(
            "the server takes only profiles from the last hour, so this one is filed under the present time");
    run->start_unix_ns = now_ns;
}

static struct error *push_file(const char *path, struct delivery *delivery)
{
    CLEANUP(loaded_profile_deinit) struct loaded_profile loaded = {};
    TRY(loaded_profile_read(&loaded, path));
    keep_time_acceptable(&loaded.profile.run);
    TRY(push_requests_make(&loaded.profile, reading_selection.metric ? loaded.metric : NO_ID, &pushing_labels, deliver,
                           delivery));
    console_message("sent %zu request%s to %s", delivery->sent, delivery->sent == 1 ? "" : "s", pushing_settings.url);
    return nullptr;
}

static struct error *run_push(struct invocation *invocation)
{
    const char *path;
    if (!pushing_settings.url)
        return error_usage("say where to send it, as in `sonde push --url http://localhost:4040`");
    TRY(reading_path(invocation, &path));
    struct delivery delivery = {};
    TRY(pushing_open_server(&delivery.server));
    struct error *error = push_file(path, &delivery);
    server_destroy(delivery.server);
    return error;
}

const struct command push_command = {
    .name = "push",
    .summary = "send a profile to a Pyroscope server",
    .operands = "[FILE] --url URL",
    .example = "sonde push --url http://localhost:4040 --service api --label region=eu",
    .options = {push_options, pushing_options, reading_options},
    .run = run_push,
};
