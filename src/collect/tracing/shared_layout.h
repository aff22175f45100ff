/* The memory that `sonde trace` shares with the processes that it traces. All results live here, so none depends on
 * how a process ends. Things refer to each other by id, as in stacks/context_tree.h; a pointer is the traced
 * process's own. The launcher trusts nothing past the settings, since a faulty program can overwrite anything. */
#pragma once
#include "stacks/context_tree.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Holds the path by which a process opens the memory. */
#define TRACE_MEMORY_VARIABLE "SONDE_TRACE_MEMORY"
#define TRACE_MEMORY_NAME "sonde-trace"
/* The last byte is the layout's version: a static binary carries a runtime of its own. */
constexpr uint64_t TRACE_MAGIC = 0x534f4e4445545202;

/* Time is in ticks of the clock, shifted left so that a hook's cost can be a fraction of one. It may wrap. */
constexpr int TRACE_TIME_SHIFT = 8;

/* Read-only to the traced processes. */
struct trace_settings {
    uint64_t magic, size;
    bool timed, timeline, start_paused;
    bool has_only, has_filter; /* --only; that or --skip. */
    bool use_counter;          /* The CPU's counter is the clock, and not CLOCK_MONOTONIC. */
    bool has_xsave;
    uint32_t max_depth;
    uint64_t min_span;
    pthread_mutex_t launcher_alive; /* Robust, and held by the launcher while it listens. */
};

enum { TRACE_SETTINGS_SIZE = 1 << 16, TRACE_SIZE_CLASSES = 32, TRACE_PLACE_BITS = 16 };

enum trace_hook_kind { HOOK_CYG, HOOK_FENTRY, HOOK_KIND_COUNT };

/* What the two hooks add to a call: between their clock readings, and in all. */
struct trace_hook_cost {
    uint32_t inner, whole;
};

/* Follows the settings. */
struct trace_state {
    uint64_t used;                           /* In bytes. */
    uint64_t free_lists[TRACE_SIZE_CLASSES]; /* An id, and above it a count that keeps a stale swap from passing. */
    int64_t context_budget;
    uint64_t lost_calls, lost_spans;
    uint32_t newest_record;
    uint32_t doorbell;      /* A futex that the launcher sleeps on. */
    uint32_t waiting_spans; /* Chunks that the launcher has yet to read; a futex. */
    uint32_t newest_module;
    uint32_t unborn_children; /* Forks whose child has not yet announced itself, or that failed. */
    struct trace_hook_cost hook_costs[HOOK_KIND_COUNT]; /* The latest estimates. */
    uint32_t places[1 << TRACE_PLACE_BITS];             /* Hash chains. */
};

/* Code. */

enum { TRACE_MAX_BUILD_ID = 64, TRACE_MAX_PATH = 4096 };

/* One for each file, however many processes load it. */
struct trace_module {
    uint32_t next;
    bool opened;                   /* The launcher has the file, which may now be deleted. */
    bool has_hooks;                /* One of its functions has been entered. */
    int32_t pid;                   /* Of the first process to load it, */
    uint64_t code_start, code_end; /* and its mapping there; 0 for the program itself. */
    uint64_t inode, modified_ns;
    uint32_t build_id_size;
    uint8_t build_id[TRACE_MAX_BUILD_ID];
    char path[];
};

/* In place of a module's id. */
enum { TRACE_NO_MODULE = 0, TRACE_ZONES = 1 };

/* What only the launcher can find out about a place. */
enum trace_fact {
    FACT_FILTER = 1,   /* `matches_only`, `matches_skip` */
    FACT_FUNCTION = 2, /* `function_start` */
    FACT_FRAME = 4,    /* `frame_rule`, `frame_offset` */
    FACT_INLINING = 8, /* `inline_depth` */
};

enum trace_frame_rule { FRAME_RULE_UNKNOWN, FRAME_RULE_SP, FRAME_RULE_FP };

/* An address in a module, or a zone's name. The id of a place in a function stands for it in contexts. */
struct trace_place {
    uint32_t next;
    uint32_t module;
    uint64_t elf_addr; /* Of a zone, its name's hash. */
    uint64_t function_start;
    int32_t frame_offset;  /* The function's CFA is a register plus this, during the call that ends here. */
    uint16_t inline_depth; /* How many functions make that call: 0 if unknown, 1 if none is inlined. */
    uint8_t frame_rule;
    uint8_t known; /* enum trace_fact */
    bool matches_only, matches_skip;
    bool is_entry; /* A hook has named it as a function. */
    char name[];
};

/* Calls. */

/* Signed, since taking the hooks' cost out of one call can leave less than nothing; only sums are exact. */
struct trace_times {
    int64_t self;
    int64_t total_max, self_max;
    int64_t total_min, self_min; /* TRACE_LONGEST until a call has ended. */
};

constexpr int64_t TRACE_LONGEST = (int64_t)1 << 62;

struct trace_node {
    struct context_node context;
    struct trace_times times; /* Absent unless the run is timed. */
};

static inline uint32_t trace_node_size(const struct trace_settings *settings)
{
    return settings->timed ? sizeof(struct trace_node) : sizeof(struct context_node);
}

/* In place of a node's id, besides the roots: calls that --only has not reached, and those that are left out. */
enum { NODE_OUTSIDE = CONTEXT_ROOT_COUNT - 2, NODE_LEFT_OUT };
/* The roots: STACK_WHOLE, STACK_BEGAN_EARLIER and STACK_CONTEXTS_MERGED. */
enum { NODE_ROOT = 0, NODE_BEGAN_EARLIER = 8, NODE_MERGED = 9 };

enum trace_frame_flag {
    FRAME_UNTRACED = 1,  /* It has no node. */
    FRAME_MERGED = 2,    /* Its node is a merged context. */
    FRAME_UNCOUNTED = 4, /* It began during a pause, or before a fork. */
    FRAME_ZONE = 8,
    FRAME_ZONE_ENDED = 16, /* It closes when the calls above it have returned. */
    FRAME_ENDS_ZONE = 32,  /* The zone beneath it has ended. */
};

struct trace_context {
    uint32_t node;
    uint32_t flags : 8, depth : 24;
};

/* An open call. Inlined calls and zones lie in the machine's frame of the call beneath them. */
struct trace_frame {
    uint64_t sp;        /* When it called the hook. */
    uint64_t cfa;       /* The stack pointer of its caller. */
    uint64_t site;      /* Where it called the hook. */
    uint64_t function;  /* As the hook was told, or 0. Of a zone, the complement of its place's id. */
    uint64_t call_site; /* Its return address. */
    struct trace_context context;
    uint64_t start;      /* On the lane's clock. */
    int64_t children;    /* Time in the calls that it made. */
    uint64_t wall_start; /* For the timeline. */
};

enum trace_stack_kind { STACK_OF_THREAD, STACK_OF_MAKECONTEXT, STACK_OF_SIGNALS, STACK_OF_UNKNOWN_ORIGIN };

/* The open calls on one machine stack. The first frame is no call: it holds the base and the root. */
struct trace_stack {
    uint64_t base;
    uint64_t stopped_at; /* Its clock, while another stack runs. */
    uint32_t frames, capacity;
    uint32_t top; /* An index, while another stack runs. */
    uint32_t kind;
    uint32_t lower, higher; /* In the lane's treap, by base. */
    uint32_t interrupted;   /* The stack that a signal came from. */
};

/* Messages to the launcher, which are chained from the newest. */

enum trace_record_kind {
    RECORD_PROCESS = 1,
    RECORD_THREAD,
    RECORD_LANE,
    RECORD_MAPPING,
    RECORD_MARK,
    RECORD_SPANS,
    RECORD_QUESTION,
};

struct trace_record {
    uint32_t next, kind;
};

enum { TRACE_NAME_SIZE = 16 };

struct trace_process {
    struct trace_record record;
    int32_t pid;
    bool has_threads; /* It has called a hook. */
    char name[TRACE_NAME_SIZE];
    uint64_t pid_namespace, program_inode;
    uint64_t base;                 /* Where it has this memory. */
    uint64_t start_time, end_time; /* The end is 0 unless it saw its exit coming. */
    uint64_t pause_state;          /* See trace_time_paused. */
};

struct trace_thread {
    struct trace_record record;
    uint32_t process;
    int32_t tid;
    char name[TRACE_NAME_SIZE];
    uint64_t start_ns, end_ns; /* On CLOCK_MONOTONIC. The end is 0 unless it ended before its process. */
    uint64_t start_cpu_ns, end_cpu_ns;
};

/* The calls of one thread. A signal handler that interrupts a hook gets a second lane, so it waits for nothing. */
struct trace_lane {
    struct trace_record record;
    uint32_t thread;
    uint32_t cache_mask;             /* Gives the offset in bytes of a pair of entries. */
    struct trace_frame *top, *limit; /* Of the current stack. */
    struct cached_call *cache;
    uint64_t deducted; /* The lane's clock is the real one less this. */
    int64_t calls_until_calibration;
    struct trace_hook_cost hook_costs[HOOK_KIND_COUNT];
    struct trace_spans *spans;

    uint64_t paused, shifted, stolen; /* The parts of `deducted` that are not overhead. The inner lane steals. */
    uint64_t interrupted_at;          /* When the inner lane's open calls began, or 0. */
    uint64_t merged_calls;            /* The clock of a run that is not timed. */
    struct context_tree tree;
    uint32_t stack, thread_stack, other_stacks;
    uint32_t deepest_frames;
    uint64_t deepest_bytes, unwinds, overflows, stack_switches;

    /* The rest is of no use to the launcher. */
    struct trace_lane *outer, *inner;
    uint64_t gate;                                          /* Of an inner lane. */
    uint64_t overflow_sp;                                   /* Calls from here down found no room. */
    struct trace_hook_cost measured_costs[HOOK_KIND_COUNT]; /* `hook_costs` while the thread has a CPU. */
    struct trace_usage {
        uint64_t wall_ns, cpu_ns, sleeps;
    } usage; /* At the last calibration. */
    struct unbound_tail_call {
        uint64_t slot, sp, wall, on_lane;
    } unbound; /* See tail_calls.h. The slot is 0 if there is none. */
    uint32_t cache_fills, unloads_seen, last_mapping;
};

struct trace_mapping {
    struct trace_record record;
    uint32_t process, module;
    uint64_t bias;
};

struct trace_mark {
    struct trace_record record;
    uint32_t thread;
    uint64_t time;
    char text[];
};

struct trace_span {
    uint64_t start, end;
    uint32_t node;
};

/* With more chunks than this waiting, a process waits until half of them have been read. */
enum { TRACE_MOST_WAITING_SPANS = 256 };
enum { TRACE_SPANS_SIZE = 1 << 17, TRACE_SPANS_CAPACITY = TRACE_SPANS_SIZE / sizeof(struct trace_span) - 1 };

/* The launcher frees it. */
struct trace_spans {
    struct trace_record record;
    uint32_t thread, count;
    struct trace_span spans[TRACE_SPANS_CAPACITY];
};

enum trace_topic {
    ASK_OPEN_MODULE,
    ASK_ABOUT_PLACE,
    ASK_WATCH_THREAD,  /* Read the kernel's figures now, since the thread is ending. */
    ASK_WATCH_PROCESS, /* The same for all its threads. */
};

struct trace_question {
    struct trace_record record;
    uint32_t topic, subject;
    uint32_t fact;
    uint32_t answered; /* A futex. */
};

/* What both sides do. */

static inline uint64_t trace_read_counter()
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc() << TRACE_TIME_SHIFT;
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks << TRACE_TIME_SHIFT;
#endif
}

static inline uint64_t trace_read_clock(const struct trace_settings *settings)
{
    if (settings->use_counter)
        return trace_read_counter();
    struct timespec now;
    if (settings->timed)
        clock_gettime(CLOCK_MONOTONIC, &now);
    else /* Only for marks and ends. The vDSO would read the counter, which a program can forbid. */
        syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec) << TRACE_TIME_SHIFT;
}

/* How long a process has been paused by `now`. One word holds the state, so that no thread sees half a change: the
 * answer itself, or during a pause the time less the answer, with the low bit set. */
static inline uint64_t trace_time_paused(uint64_t pause_state, uint64_t now)
{
    return pause_state & 1 ? now - (pause_state - 1) : pause_state;
}

ALWAYS_INLINE void trace_times_add_call(struct trace_times *times, int64_t total, int64_t self)
{
    if (UNLIKELY(total > times->total_max))
        times->total_max = total;
    if (UNLIKELY(self > times->self_max))
        times->self_max = self;
    if (UNLIKELY(total < times->total_min))
        times->total_min = total;
    if (UNLIKELY(self < times->self_min))
        times->self_min = self;
}

/* Books a traced call that ends at `now` on its lane's clock. `caller` is null unless it is a whole context. */
static inline void trace_frame_close(struct trace_frame *frame, struct trace_node *node, struct context_node *caller,
                                     bool timed, uint64_t now)
{
    uint64_t total = now - frame->start, self = total - (uint64_t)frame->children;
    if (frame->context.flags & FRAME_MERGED) {
        node->context.total = (int64_t)((uint64_t)node->context.total + total);
        if (caller)
            caller->total = (int64_t)((uint64_t)caller->total + total);
    }
    if (!timed)
        return;
    frame[-1].children = (int64_t)((uint64_t)frame[-1].children + total);
    node->times.self = (int64_t)((uint64_t)node->times.self + self);
    if (!(frame->context.flags & FRAME_UNCOUNTED))
        trace_times_add_call(&node->times, (int64_t)total, (int64_t)self);
}

/* Blocks come in powers of two. */
static inline unsigned trace_size_class(size_t size)
{
    return 64 - (unsigned)__builtin_clzll(MAX(size, 32) - 1);
}

static inline void trace_free_block(struct trace_state *state, void *block, uint32_t id, size_t size)
{
    uint64_t *list = &state->free_lists[trace_size_class(size)];
    uint64_t head = __atomic_load_n(list, __ATOMIC_RELAXED);
    do
        __atomic_store_n((uint32_t *)block, (uint32_t)head, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(list, &head, ((head >> 32) + 1) << 32 | id, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED));
}
