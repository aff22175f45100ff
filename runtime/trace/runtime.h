/* What the files of the tracing runtime share.
 *
 * Hooks run anywhere: in signal handlers, inside malloc, with live values in every register. So this code is built
 * without vector registers, and calls the C library only under run_guarded. */
#pragma once
#include "collect/tracing/shared_layout.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

/* Keeps writes in order for a signal handler, and for whoever reads the memory after a kill. */
#define KEEP_ORDER() atomic_signal_fence(memory_order_seq_cst)

/* Sets no errno: a failure is the negated code. */
static inline long system_call(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
    return number;
#else
    register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
    return x0;
#endif
}

static inline uint64_t kernel_clock_ns(clockid_t clock)
{
    struct timespec now = {};
    system_call(SYS_clock_gettime, clock, (long)&now, 0, 0);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

enum { SMALLEST_PAGE = 4096 };

/* The kernel reads the mask before it refuses the nonsensical request. It takes address 0 for no mask. */
static inline bool is_readable(uint64_t address)
{
    return address >= SMALLEST_PAGE && system_call(SYS_rt_sigprocmask, -1, (long)(address & -8), 0, 8) != -EFAULT;
}

/* process.c: the process, and its link to the launcher. */

#if defined(__x86_64__)
constexpr int LARGEST_PAGE = 4096;
#else
constexpr int LARGEST_PAGE = 65536;
#endif

/* The kernel zeroes this page in a forked child, however the fork was made. */
struct process_page {
    alignas(
        LARGEST_PAGE) uint64_t epoch; /* It has GATE_OPEN, and changes when every thread must leave the fast path. */
    struct trace_process *record;
    bool locked, calibrating;
    struct trace_lane *calibration_lane;
};

struct runtime {
    bool timed;
    uint64_t gate_bits; /* What an open gate has besides the epoch. */
    struct context_memory memory;
    const struct trace_settings *settings; /* Null unless the process is traced. */
    struct trace_state *state;
    bool has_gcc_hooks;          /* Which, unlike ordinary calls, must keep the vector registers. */
    uint32_t unloads;            /* Counts calls to dlclose. */
    uint64_t makecontext_return; /* Where the function of a new context returns to, disguised. */
};

/* For an address that stacks are searched for. Were it ever in a register, a signal would save it on the stack. */
static inline uint64_t disguise(uint64_t address)
{
    return address * 0x9e3779b97f4a7c15;
}

/* A gate is one of three things, which its low bits tell apart: the epoch, while the fast path is open; the stack
 * pointer of a running hook; or GATE_CLOSED. With GATE_AJAR, it is open only to the portable fast path. */
enum { GATE_CLOSED = 1, GATE_OPEN = 2, GATE_AJAR = 4, GATE_BITS = 7 };

static inline bool gate_is_busy(uint64_t gate)
{
    return !(gate & GATE_BITS);
}

struct this_thread {
    uint64_t gate;
    struct trace_lane *lane;
    struct trace_process *process; /* To which `lane` and `record` belong; after a fork, not this one. */
    struct trace_thread *record;
    uint64_t switched_at; /* When the program asked for a switch of stacks that no hook has seen yet, or 0. */
    struct fork_snapshot *snapshot;
    bool guarded;
};

extern struct process_page process_page;
extern struct runtime runtime;
extern thread_local struct this_thread this_thread;

static inline void *shared_at(uint32_t id)
{
    return context_at(&runtime.memory, id);
}

static inline uint32_t shared_id(const void *pointer)
{
    return (uint32_t)((size_t)((const char *)pointer - runtime.memory.base) / CONTEXT_ID_UNIT);
}

/* Runs `work` with signals blocked and hooks ignored, and afterwards restores errno and the vector registers. */
void run_guarded(void (*work)(void *context), void *context);
/* False if the process is not traced. */
bool process_join();
/* Only under run_guarded. */
void process_lock();
void process_unlock();
void process_advance_epoch();
void process_set_paused(bool paused);
void process_end();

/* channel.c: memory and messages. */

/* These give null when memory has run out. */
void *shared_allocate(size_t size);
void *shared_allocate_unzeroed(size_t size);
void shared_free(void *block, size_t size);
void channel_publish(struct trace_record *record, enum trace_record_kind kind);
/* Waits for the answer, unless the launcher is gone. */
void channel_ask(enum trace_topic topic, const void *subject, enum trace_fact fact);
/* Hands the lane's spans to the launcher, and waits if that has too many already. */
void channel_send_spans(struct trace_lane *lane, bool are_last);
size_t text_length(const char *text, size_t most);

/* places.c: what addresses and names stand for. These give 0 when memory has run out. */

uint32_t place_of_function(struct trace_lane *lane, uint64_t runtime_addr);
uint32_t place_of_zone(const char *name);
const struct trace_place *place_with_fact(uint32_t id, enum trace_fact fact);
/* What is known of the call that returns to this address; null if it lies in no module. */
const struct trace_place *place_of_call(struct trace_lane *lane, uint64_t return_addr, enum trace_fact fact);
bool calls_share_function(struct trace_lane *lane, uint64_t hook_site, uint64_t return_addr);
bool call_is_from_traced_function(struct trace_lane *lane, uint64_t return_addr);
/* After an unload or a fork. */
void places_forget_mappings(bool is_new_process);

/* frames.c: opening and closing calls on a lane's current stack. */

struct moment {
    uint64_t wall, on_lane;
};

/* A chunk of spans was last read on the launcher's CPU, and waiting for its cache lines would double a hook's cost. */
enum { SPANS_FETCHED_AHEAD = 32 };

/* One visit to the slow path. */
struct event {
    uint64_t function, call_site, sp, site, fp; /* As in struct trace_frame. `function` is 0 in gcc's own hooks. */
    struct trace_lane *lane;
    struct moment now;
    struct moment left; /* When control left the calls that turn out to be over, or put aside. */
    bool paused;
};

static inline enum trace_hook_kind event_hook_kind(const struct event *event)
{
    return event->function ? HOOK_CYG : HOOK_FENTRY;
}

static inline struct trace_stack *current_stack(const struct trace_lane *lane)
{
    return shared_at(lane->stack);
}

static inline struct trace_frame *stack_bottom(const struct trace_stack *stack)
{
    return shared_at(stack->frames);
}

static inline struct trace_frame *stack_top(const struct trace_lane *lane, const struct trace_stack *stack)
{
    return stack == current_stack(lane) ? lane->top : stack_bottom(stack) + stack->top;
}

/* What a call to `place` from the top frame would be. A merged context must then be pushed. */
struct trace_context frames_find_context(struct trace_lane *lane, uint32_t place);
/* False if there is no room for one more. */
bool frames_make_room(struct trace_lane *lane);
/* Opens a call with the addresses and context in `model`. */
void frames_push(const struct event *event, const struct trace_frame *model, bool counted);
void frames_pop(const struct event *event, struct moment when);
/* Closes the calls above `survivor`, which never returned. */
void frames_unwind(const struct event *event, const struct trace_frame *survivor);
void frames_add_span(const struct event *event, const struct trace_frame *frame, uint64_t end);

/* stacks.c: a lane's stacks, and moving between them. */

/* Null when memory has run out. A base of 0 is set by the first call. */
struct trace_stack *stack_create(struct trace_lane *lane, enum trace_stack_kind kind, uint64_t base, uint32_t root);
void stack_set_base(struct trace_lane *lane, struct trace_stack *stack, uint64_t base);
/* Of those besides the thread's own, the one with the lowest base from `address` up, or null. */
struct trace_stack *stack_above(const struct trace_lane *lane, uint64_t address);
void stack_switch(struct event *event, struct trace_stack *stack);
/* Points the lane at its current stack, which a hook that was abandoned may have left undone. */
void stack_mend(struct trace_lane *lane);
/* Closes every call, and leaves only the thread's own stack. */
void stacks_close_all(struct event *event);
/* The root of a new thread or fiber. */
uint32_t stack_root(bool began_earlier);

/* locate.c: from a stack pointer to the open call that it belongs to. These switch and unwind stacks to suit. */

/* Makes the caller the top frame, and returns the new call's CFA. */
uint64_t locate_caller(struct event *event);
/* The same for a call to the runtime itself. */
void locate_requester(struct event *event);
/* The frame that is returning, now on the current stack, or null. */
struct trace_frame *locate_returning(struct event *event);
/* After longjmp, or where an exception is caught. */
void locate_landing(struct event *event, bool is_catch);

/* threads.c */

/* The calling thread's first lane, or null. */
struct trace_lane *thread_first_lane();
struct trace_lane *lane_create();
void threads_init();

/* events.c: the slow path. */

void event_enter(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp);
void event_exit(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp);
void event_land(uint64_t sp, uint64_t site, bool is_catch);
/* Settles what would otherwise wait for the thread's next event. */
void event_catch_up();
/* Sets the event's times. */
void event_begin(struct event *event, struct trace_lane *lane);

/* calibration.c */

/* Brings the lane's estimates of the hooks' cost up to date, if they are missing or due. */
void calibration_refresh(struct trace_lane *lane, enum trace_hook_kind kind);
/* The slow path of the lane that calibration runs on. */
void calibration_enter(const struct event *event);

/* fast_path.c, and the assembly files */

void hook_enter_portably(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp);
void hook_exit_portably(uint64_t function, uint64_t call_site, uint64_t sp, uint64_t site, uint64_t fp);
void hook_enter(uint64_t function, uint64_t call_site);
void hook_exit(uint64_t function, uint64_t call_site);
#if defined(__x86_64__)
void hook_fentry();
void hook_return();
void empty_function_with_fentry();
void call_saving_vectors(void (*work)(void *context), void *context, bool has_xsave);
#endif

#pragma GCC visibility pop
