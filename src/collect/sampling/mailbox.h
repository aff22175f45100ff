/* Carries what the collector sees to the builder, in time order, and the builder's requests back. The collector
 * never waits for it. Each function says which of the two threads may call it. */
#pragma once
#include "base/buffer.h"
#include "stacks/unwind.h"

#include <pthread.h>

enum message_kind {
    MESSAGE_STARTED,     /* The program is running. */
    MESSAGE_PERF_RECORD, /* The payload is the record. */
    MESSAGE_CYCLE_TIME,  /* `value` is how many femtoseconds a cycle has lately taken. */
    MESSAGE_LOST,        /* There was no room for `value` samples. */
    MESSAGE_NOTE,        /* The payload is a sentence for the user. */

    /* What perf records would say, where there are none. */
    MESSAGE_FORK, /* `value` is the parent's pid; for a thread, its own. */
    MESSAGE_EXEC, /* The payload is the new name. */
    MESSAGE_NAME, /* Likewise. */
    MESSAGE_EXIT,
    MESSAGE_MAPS, /* The payload is the text of /proc/PID/maps. */

    MESSAGE_STOPS_BEGIN, /* From now on stops, not perf samples, account for the thread's CPU time. */
    MESSAGE_STOPS_END,
    MESSAGE_CPU_SAMPLE, /* The payload is a snapshot, and `value` the CPU time that it stands for. */
    MESSAGE_CPU_TAIL,   /* The thread used `value` nanoseconds after its last sample. */
    MESSAGE_CPU_MISSED, /* All threads together used `value` nanoseconds that no stop stands for. */
    MESSAGE_BLOCKED,    /* The payload is a snapshot of where the thread now waits. */
    MESSAGE_RUNNING,    /* It runs, or is ready to. */

    MESSAGE_END, /* `value` is the CPU time that the kernel counted, or 0. */
};

struct message {
    enum message_kind kind;
    pid_t pid, tid;
    uint32_t size;    /* Of the payload, which follows it and is followed by a NUL. */
    uint64_t time_ns; /* On CLOCK_MONOTONIC. */
    uint64_t value;
};

/* A thread's registers and stack at one moment. The bytes of the regions follow it. */
struct snapshot {
    struct unwind_registers registers;
    /* The second is the stack that the thread came from, if a signal handler or a runtime has moved it to another. */
    struct snapshot_region {
        uint64_t runtime_addr, size;
        bool is_top_known;
    } regions[2];
};

enum { REACH_GROWTH = 8 }; /* How much longer the next copy is, when one was too short. */

enum request_kind {
    REQUEST_WHOLE_STACKS, /* The kernel's copy is too short: stop the thread until `value` ns pass with no need. */
    REQUEST_KERNEL_TIME,  /* It spends much time where perf events cannot see it: stop it by its CPU clock. */
    REQUEST_LONGER_COPY,  /* A snapshot of `value` bytes was too short. */
    REQUEST_OTHER_STACK,  /* Its frame pointers led to another stack than the one that was copied. */
    REQUEST_REGISTERS,    /* Where it waits cannot be unwound from the stack pointer and the pc alone. */
};

struct request {
    enum request_kind kind;
    pid_t tid;
    uint64_t value;
};

typedef VECTOR(struct request) request_list;

struct mailbox {
    struct buffer filling; /* The collector's. A payload is appended to it directly. */
    size_t open_message;
    int wake_fd; /* Readable when there are requests. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t has_mail;
    struct buffer ready;
    request_list requests;
    bool is_closed, wants_end;
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_deinit(struct mailbox *mailbox);

/* The collector's side. */

void mailbox_post(struct mailbox *mailbox, struct message message, struct bytes payload);
void mailbox_post_note(struct mailbox *mailbox, const char *format, ...) PRINTF_LIKE(2, 3);
/* The note for a descendant of a running process that cannot be sampled. */
void mailbox_post_refused_child(struct mailbox *mailbox, pid_t pid, const char *reason);
/* Posts in steps: begin, append the payload to `filling`, then either end or cancel. */
void mailbox_begin(struct mailbox *mailbox, struct message message);
void mailbox_end(struct mailbox *mailbox);
void mailbox_cancel(struct mailbox *mailbox);
/* Whether the builder is so far behind that no more stacks should be posted. */
bool mailbox_is_full(const struct mailbox *mailbox);
/* Hands over what was posted, unless the builder has yet to take the last batch. */
void mailbox_send(struct mailbox *mailbox);
/* Hands over the rest. The builder does not wait for what is posted afterwards. */
void mailbox_close(struct mailbox *mailbox);
/* Replaces the contents of `out`. Returns whether the builder wants the recording to end. */
bool mailbox_take_requests(struct mailbox *mailbox, request_list *out);

/* The builder's side. */

/* Waits for a batch or the deadline, and replaces the contents of `batch`. False when no more will come. */
bool mailbox_receive(struct mailbox *mailbox, struct buffer *batch, uint64_t deadline_ns);
/* Steps through a batch, starting with an offset of 0; null at its end. */
const struct message *mailbox_next(const struct buffer *batch, size_t *offset);
void mailbox_request(struct mailbox *mailbox, struct request request);
void mailbox_request_end(struct mailbox *mailbox);

static inline struct bytes message_payload(const struct message *message)
{
    return (struct bytes){(const uint8_t *)(message + 1), message->size};
}
