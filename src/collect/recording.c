#include "collect/recording.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "profile/interval.h"
#include "profile/naming.h"

#include <sys/utsname.h>

/* Quotes so that the command can be pasted into a shell. */
static void append_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,:/@%";
    if (*word && !word[strspn(word, plain)]) {
        buffer_append_string(out, word);
        return;
    }
    vector_push(out, '\'');
    for (; *word; word++)
        buffer_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    vector_push(out, '\'');
}

struct error *recording_init(struct recording *recording, const char *source, const char *path, char *const *argv,
                             struct binary_finder *finder)
{
    *recording = (struct recording){};
    struct profile *profile = &recording->profile;
    profile_init(profile, finder);
    profile->keep_code = true;
    profile->run.source = profile_intern(profile, source);
    recording->start_ns = clock_now_ns(CLOCK_MONOTONIC);
    profile->run.start_unix_ns = clock_now_ns(CLOCK_REALTIME);

    AUTO_VECTOR struct buffer command = {};
    for (; argv && *argv; argv++) {
        append_shell_word(&command, *argv);
        buffer_append_string(&command, argv[1] ? " " : "");
    }
    profile->run.command = profile_intern_bytes(profile, buffer_bytes(&command));
    struct utsname system;
    if (uname(&system) == 0) {
        profile_add_property(profile, "host", "%s", system.nodename);
        profile_add_property(profile, "kernel", "%s %s", system.release, system.machine);
    }
    profile_add_property(profile, "sonde_version", SONDE_VERSION);

    profile->keep_events = !path;
    if (!path)
        return nullptr;
    TRY(output_file_init(&recording->output, path, 0666));
    recording->writer = sonde_writer_create(profile, recording->output.fd, path);
    /* Finds a full disk while the earlier profile is still in place and the program has not begun. */
    return sonde_writer_flush(recording->writer);
}

struct error *recording_begin(struct recording *recording)
{
    return recording->writer ? output_file_claim(&recording->output) : nullptr;
}

struct error *recording_flush(struct recording *recording)
{
    return recording->writer ? sonde_writer_flush(recording->writer) : nullptr;
}

uint64_t recording_interval_end(const struct recording *recording)
{
    return recording->interval_ns ? recording->interval_start + recording->interval_ns : UINT64_MAX;
}

static void hand_over_interval(struct recording *recording, uint64_t end_time)
{
    profile_name_locations(&recording->profile);
    CLEANUP(profile_deinit) struct profile interval;
    profile_init(&interval, recording->profile.finder);
    profile_copy_interval(&interval, &recording->profile, recording->interval_start,
                          MAX(end_time, recording->interval_start));
    recording->keep_interval(recording->interval_context, &interval);
    recording->interval_start = end_time;
}

void recording_close_interval(struct recording *recording, uint32_t *held, size_t held_count)
{
    hand_over_interval(recording, recording_interval_end(recording));
    profile_drop_interval(&recording->profile, held, held_count);
}

void recording_end(struct recording *recording)
{
    struct profile *profile = &recording->profile;
    if (strcmp(profile_text(profile, profile->run.time_unit), "ns") == 0) {
        uint64_t end_ns = recording->end_ns ? recording->end_ns : clock_now_ns(CLOCK_MONOTONIC);
        profile->run.duration = MAX(profile->run.duration, end_ns - recording->start_ns);
    }
    if (recording->interval_ns) {
        /* The run may end a moment after an interval does, which is worth no file. */
        if (profile->samples.count || profile->marks.count || recording->interval_start == 0)
            hand_over_interval(recording, profile->run.duration);
    } else {
        sonde_writer_begin_finishing(recording->writer);
    }
}

struct error *recording_finish(struct recording *recording)
{
    TRY(recording->writer ? sonde_writer_finish(recording->writer) : nullptr);
    return recording_begin(recording);
}

void recording_deinit(struct recording *recording)
{
    sonde_writer_destroy(recording->writer);
    output_file_deinit(&recording->output);
    profile_deinit(&recording->profile);
}
