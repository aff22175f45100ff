#include "collect/sampling/mailbox.h"

#include "base/clock.h"
#include "base/file.h"

#include <sys/eventfd.h>

enum { MAX_BACKLOG_SIZE = 192 << 20 };

static size_t stored_size(const struct message *message)
{
    return sizeof *message + roundup((size_t)message->size + 1, sizeof(uint64_t));
}

static void swap_buffers(struct buffer *a, struct buffer *b)
{
    struct buffer first = *a;
    *a = *b;
    *b = first;
}

void mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .has_mail = PTHREAD_COND_INITIALIZER};
}

void mailbox_deinit(struct mailbox *mailbox)
{
    vector_deinit(&mailbox->filling);
    vector_deinit(&mailbox->ready);
    vector_deinit(&mailbox->requests);
    file_close_variable(&mailbox->wake_fd);
}

void mailbox_begin(struct mailbox *mailbox, struct message message)
{
    mailbox->open_message = mailbox->filling.count;
    buffer_append(&mailbox->filling, &message, sizeof message);
}

void mailbox_end(struct mailbox *mailbox)
{
    struct message *message = (struct message *)(mailbox->filling.items + mailbox->open_message);
    size_t size = mailbox->filling.count - mailbox->open_message;
    message->size = (uint32_t)(size - sizeof *message);
    size_t padding = stored_size(message) - size;
    vector_extend(&mailbox->filling, padding);
}

void mailbox_cancel(struct mailbox *mailbox)
{
    mailbox->filling.count = mailbox->open_message;
}

void mailbox_post(struct mailbox *mailbox, struct message message, struct bytes payload)
{
    mailbox_begin(mailbox, message);
    buffer_append(&mailbox->filling, payload.data, payload.size);
    mailbox_end(mailbox);
}

void mailbox_post_note(struct mailbox *mailbox, const char *format, ...)
{
    FORMATTED_TEXT(text, format);
    mailbox_post(mailbox, (struct message){MESSAGE_NOTE}, bytes_of_string(text));
}

void mailbox_post_refused_child(struct mailbox *mailbox, pid_t pid, const char *reason)
{
    mailbox_post_note(mailbox, "Child process %d is not in the profile: %s.", pid, reason);
}

bool mailbox_is_full(const struct mailbox *mailbox)
{
    return mailbox->filling.count > MAX_BACKLOG_SIZE;
}

void mailbox_send(struct mailbox *mailbox)
{
    /* A builder that lost its CPU while it held the lock must not hold up the collector. */
    if (!mailbox->filling.count || pthread_mutex_trylock(&mailbox->lock) != 0)
        return;
    if (!mailbox->ready.count)
        swap_buffers(&mailbox->ready, &mailbox->filling);
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_signal(&mailbox->has_mail);
}

void mailbox_close(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->ready.count)
        buffer_append(&mailbox->ready, mailbox->filling.items, mailbox->filling.count);
    else
        swap_buffers(&mailbox->ready, &mailbox->filling);
    mailbox->filling.count = 0;
    mailbox->is_closed = true;
    pthread_mutex_unlock(&mailbox->lock);
    pthread_cond_signal(&mailbox->has_mail);
}

bool mailbox_take_requests(struct mailbox *mailbox, request_list *out)
{
    eventfd_read(mailbox->wake_fd, &(eventfd_t){});
    pthread_mutex_lock(&mailbox->lock);
    request_list taken = mailbox->requests;
    mailbox->requests = *out;
    mailbox->requests.count = 0;
    *out = taken;
    bool wants_end = mailbox->wants_end;
    pthread_mutex_unlock(&mailbox->lock);
    return wants_end;
}

bool mailbox_receive(struct mailbox *mailbox, struct buffer *batch, uint64_t deadline_ns)
{
    struct timespec deadline = clock_timespec_of(deadline_ns);
    batch->count = 0;
    pthread_mutex_lock(&mailbox->lock);
    while (!mailbox->ready.count && !mailbox->is_closed &&
           pthread_cond_clockwait(&mailbox->has_mail, &mailbox->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    swap_buffers(batch, &mailbox->ready);
    bool has_more = batch->count || !mailbox->is_closed;
    pthread_mutex_unlock(&mailbox->lock);
    return has_more;
}

const struct message *mailbox_next(const struct buffer *batch, size_t *offset)
{
    if (*offset == batch->count)
        return nullptr;
    const struct message *message = (const struct message *)(batch->items + *offset);
    *offset += stored_size(message);
    return message;
}

void mailbox_request(struct mailbox *mailbox, struct request request)
{
    pthread_mutex_lock(&mailbox->lock);
    vector_push(&mailbox->requests, request);
    pthread_mutex_unlock(&mailbox->lock);
    eventfd_write(mailbox->wake_fd, 1);
}

void mailbox_request_end(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    mailbox->wants_end = true;
    pthread_mutex_unlock(&mailbox->lock);
    eventfd_write(mailbox->wake_fd, 1);
}
