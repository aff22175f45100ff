/* A thread that is stopped under ptrace: its registers, and calls that it can be made to run.
 * Whatever is done here leaves the thread able to carry on by itself, since Sonde may be killed at any moment.
 * Only x86 threads are ever changed; on AArch64 they seem never to be in a system call. */
#pragma once
#include "base/machine.h"
#include "collect/sampling/system_calls.h"

#include <sys/user.h>

#define CAN_CHANGE_THREADS (ISA_HOST == ISA_X86_64)

enum stop_kind {
    STOP_SIGNAL, /* It is about to take a signal. */
    STOP_TRAP,   /* It is new, was interrupted or was sent SIGCONT. */
    STOP_GROUP,  /* Job control. */
    STOP_CALL_ENTRY,
    STOP_CALL_EXIT,
    STOP_CLONE,
    STOP_EXEC,
};

struct stop {
    pid_t tid;
    enum stop_kind kind;
    int signal; /* To deliver when it goes on, or 0. */
    struct user_regs_struct registers;
    bool is_changed;
    bool is_rewound; /* It is about to make again a call that was woken, and counts as being in none. */
};

/* `status` is what waitid gave. False if the thread is gone. */
bool stop_init(struct stop *stop, pid_t tid, int status);
/* At STOP_CLONE, the new thread. At STOP_EXEC, the one that this was before. */
pid_t stop_other_thread(const struct stop *stop);
bool stop_read_registers(struct stop *stop);
void stop_write_registers(const struct stop *stop);
struct system_call stop_call(const struct stop *stop);
/* Where the C library's control block for the thread lies; 0 when unknown. */
uint64_t stop_thread_pointer(const struct stop *stop);
void stop_set_result(struct stop *stop, int64_t result);
/* Writes back the registers, then makes a ptrace request such as PTRACE_CONT. */
bool stop_end(struct stop *stop, int request);

enum { RED_ZONE_SIZE = 128, REMOTE_MAX_CALLS = 4, REMOTE_DATA_SIZE = 128, REMOTE_STUB_SIZE = 64 };
/* As an argument: the address of the next call's first argument, for this call to fill in. */
constexpr uint64_t REMOTE_NEXT_ARGUMENT = 0xdeadbeefdeadbeef;

struct remote_calls {
    struct remote_call {
        int64_t number;
        uint64_t arguments[CALL_ARGUMENT_COUNT];
        /* Unless 0: what the call moves is added to the thread's own result, and no other follows if it is less. */
        uint64_t size;
    } list[REMOTE_MAX_CALLS];
    size_t count;
    uint8_t data[REMOTE_DATA_SIZE]; /* Will lie at stop_scratch_addr. */
};

/* REMOTE_DATA_SIZE bytes of the thread's stack that it is not using. */
uint64_t stop_scratch_addr(const struct stop *stop);
/* The stub is a few instructions in the padding at the end of the thread's vDSO. `stub_addr` is where, or 0 until they
 * have been written. */
bool stop_install_stub(const struct stop *stop, uint64_t *stub_addr);
/* Has the thread make the calls in the stub as soon as it goes on, then put itself back as it was. Calls that are
 * queued later run first; at the entry to a call, only one set can be. */
bool stop_queue_calls(struct stop *stop, uint64_t *stub_addr, const struct remote_calls *calls);

/* One of the thread's words, in memory that is laid out for it. */
void remote_word_write(uint8_t *words, size_t index, bool is_32_bit, uint64_t value);
uint64_t remote_word_read(const uint8_t *words, size_t index, bool is_32_bit);
/* A value from its auxiliary vector, or 0. */
uint64_t remote_auxiliary_value(pid_t tid, bool is_32_bit, uint64_t type);
