#include "push/outbox.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/output_file.h"
#include "base/parallel.h"
#include "push/requests.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The destination's hash, when it was made, by whom, and its size before compression. */
#define NAME_FORMAT "%016" PRIx64 "-%020" PRIu64 "-%d-%zu.push"

constexpr uint64_t IDLE_NS = 60 * NS_PER_SECOND;

struct outbox {
    struct server *server;
    char *folder;
    uint64_t destination, size_limit;
    struct background_task sender;
    atomic_bool cancelled;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    uint64_t additions;
    bool closing, finished;
    struct outbox_tally tally;
    struct buffer reason;
};

struct letter {
    char *path;
    uint64_t made_unix_ns, size;
    size_t plain_size;
};

typedef VECTOR(struct letter) letter_vector;

static void letters_deinit(letter_vector *letters)
{
    vector_for_each (letter, letters)
        free(letter->path);
    vector_deinit(letters);
}

/* Oldest first. */
static void list_letters(const struct outbox *outbox, letter_vector *letters)
{
    struct dirent **entries = nullptr;
    int count = scandir(outbox->folder, &entries, nullptr, alphasort);
    for (int i = 0; i < count; i++) {
        struct letter letter = {memory_printf("%s/%s", outbox->folder, entries[i]->d_name)};
        uint64_t destination;
        int end = 0;
        struct stat status;
        sscanf(entries[i]->d_name, "%16" SCNx64 "-%20" SCNu64 "-%*10d-%10zu.push%n", &destination, &letter.made_unix_ns,
               &letter.plain_size, &end);
        if (end && !entries[i]->d_name[end] && destination == outbox->destination && lstat(letter.path, &status) == 0 &&
            S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
            letter.size = (uint64_t)status.st_size;
            vector_push(letters, letter);
        } else {
            free(letter.path);
        }
        free(entries[i]);
    }
    free(entries);
}

/* A descriptor that keeps everyone else off the letter, or -1 if another has it or it is gone. */
static int claim(const struct letter *letter)
{
    int fd = file_open_regular(letter->path);
    struct stat status;
    if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) != 0 || fstat(fd, &status) != 0 || status.st_nlink == 0))
        file_close_variable(&fd);
    return fd;
}

static void discard(struct outbox *outbox, const struct letter *letter, uint64_t *counter)
{
    unlink(letter->path);
    pthread_mutex_lock(&outbox->lock);
    ++*counter;
    pthread_mutex_unlock(&outbox->lock);
}

static enum post_outcome send_letter(struct outbox *outbox, const struct letter *letter, int fd)
{
    CLEANUP(mapped_file_deinit) struct mapped_file file = {};
    error_destroy(mapped_file_init_fd(&file, fd));
    struct buffer reason = {};
    enum post_outcome outcome = server_post(outbox->server, file.bytes, &outbox->cancelled, &reason);
    pthread_mutex_lock(&outbox->lock);
    vector_deinit(&outbox->reason);
    outbox->reason = reason;
    pthread_mutex_unlock(&outbox->lock);
    if (outcome != POST_DEFERRED)
        discard(outbox, letter, outcome == POST_ACCEPTED ? &outbox->tally.sent : &outbox->tally.refused);
    return outcome;
}

static bool wait_until(struct outbox *outbox, uint64_t deadline_ns)
{
    struct timespec deadline = clock_timespec_of(deadline_ns);
    return pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* Closing ends a long pause, so that what waits gets a last chance. */
static void pause_sending(struct outbox *outbox, uint64_t pause_ns)
{
    uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + pause_ns;
    pthread_mutex_lock(&outbox->lock);
    bool may_end_early = !outbox->closing && pause_ns > NS_PER_SECOND;
    while (!outbox->cancelled && !(may_end_early && outbox->closing) && wait_until(outbox, deadline_ns))
        continue;
    pthread_mutex_unlock(&outbox->lock);
}

/* False as soon as one must be tried again later. */
static bool send_all(struct outbox *outbox)
{
    CLEANUP(letters_deinit) letter_vector letters = {};
    list_letters(outbox, &letters);
    vector_for_each (letter, &letters) {
        AUTO_CLOSE int fd = claim(letter);
        if (fd < 0)
            continue;
        if (letter->made_unix_ns + PUSH_OLDEST_NS < clock_now_ns(CLOCK_REALTIME))
            discard(outbox, letter, &outbox->tally.expired);
        else if (outbox->cancelled || send_letter(outbox, letter, fd) == POST_DEFERRED)
            return false;
        else if (letter != vector_last(&letters))
            pause_sending(outbox, server_pause_ns(0, letter->plain_size));
    }
    return true;
}

static void *run_sender(void *context)
{
    struct outbox *outbox = context;
    pthread_mutex_lock(&outbox->lock);
    for (unsigned failures = 0; !outbox->finished;) {
        uint64_t additions = outbox->additions;
        pthread_mutex_unlock(&outbox->lock);
        failures = send_all(outbox) ? 0 : failures + 1;
        if (failures)
            pause_sending(outbox, server_pause_ns(failures, 0));
        pthread_mutex_lock(&outbox->lock);
        if (!failures && !outbox->closing && additions == outbox->additions)
            wait_until(outbox, clock_now_ns(CLOCK_MONOTONIC) + IDLE_NS);
        outbox->finished = outbox->cancelled || (outbox->closing && !failures && additions == outbox->additions);
    }
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    return nullptr;
}

struct error *outbox_create(struct server *server, const char *destination, const char *folder, uint64_t size_limit,
                            struct outbox **out)
{
    if (!directory_create(folder) || access(folder, W_OK | X_OK) != 0)
        return error_errno("cannot keep unsent profiles in %s", folder);
    struct outbox *outbox = *out = memory_zeroed(1, sizeof *outbox);
    *outbox = (struct outbox){server,     memory_printf("%s", folder),       hash_bytes(bytes_of_string(destination)),
                              size_limit, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return nullptr;
}

static void make_room(struct outbox *outbox, size_t needed)
{
    CLEANUP(letters_deinit) letter_vector letters = {};
    list_letters(outbox, &letters);
    uint64_t size = needed;
    vector_for_each (letter, &letters)
        size += letter->size;
    for (size_t i = 0; i < letters.count && size > outbox->size_limit; i++) {
        AUTO_CLOSE int fd = claim(&letters.items[i]);
        if (fd < 0)
            continue;
        discard(outbox, &letters.items[i], &outbox->tally.overflowed);
        size -= letters.items[i].size;
    }
}

struct error *outbox_add(struct outbox *outbox, struct bytes request, size_t plain_size)
{
    make_room(outbox, request.size);
    AUTO_FREE char *path = memory_printf("%s/" NAME_FORMAT, outbox->folder, outbox->destination,
                                         clock_now_ns(CLOCK_REALTIME), getpid(), plain_size);
    CLEANUP(output_file_deinit) struct output_file file = {};
    TRY(output_file_init(&file, path, 0600));
    if (!file_write_all(file.fd, request))
        return error_errno("%s: cannot write", path);
    TRY(output_file_publish(&file, false));

    pthread_mutex_lock(&outbox->lock);
    outbox->additions++;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    /* Started only now, so that the program is forked from a Sonde with no socket open. */
    bool is_sending = outbox->sender.running || background_task_start(&outbox->sender, run_sender, outbox);
    return is_sending ? nullptr : error_create("cannot start a thread; raise `ulimit -u`");
}

void outbox_close(struct outbox *outbox, uint64_t grace_ns)
{
    uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + grace_ns;
    pthread_mutex_lock(&outbox->lock);
    outbox->closing = true;
    pthread_cond_broadcast(&outbox->changed);
    while (outbox->sender.running && !outbox->finished && wait_until(outbox, deadline_ns))
        continue;
    outbox->cancelled = true;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    background_task_wait(&outbox->sender);
}

struct outbox_tally outbox_tally(struct outbox *outbox, struct buffer *reason)
{
    CLEANUP(letters_deinit) letter_vector letters = {};
    list_letters(outbox, &letters);
    pthread_mutex_lock(&outbox->lock);
    struct outbox_tally tally = outbox->tally;
    buffer_append(reason, outbox->reason.items, outbox->reason.count);
    pthread_mutex_unlock(&outbox->lock);
    tally.waiting = letters.count;
    return tally;
}

void outbox_destroy(struct outbox *outbox)
{
    if (!outbox)
        return;
    outbox_close(outbox, 0);
    vector_deinit(&outbox->reason);
    free(outbox->folder);
    free(outbox);
}
