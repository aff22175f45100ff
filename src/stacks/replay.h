/* Turns a stream of executed basic blocks into call stacks. The rules are the same for every CPU and source.
 *
 * A source describes each piece of code once (replay_block), then tells a replay_thread which blocks ran, and of
 * what blocks cannot show: interrupts, their ends, and interpreted methods. The stack pointer is optional. With it,
 * fibers and non-local jumps into recursion are exact.
 *
 * Each replay_thread belongs to one host thread at a time, and they run in parallel. Whatever else they share,
 * the profile included, is behind the replay's lock, which these functions take when they need it. */
#pragma once
#include "binary/binary.h"
#include "isa/isa.h"
#include "profile/profile.h"

struct replay;
struct replay_thread;
struct replay_function;

/* Code. */

enum replay_role : uint8_t {
    ROLE_FROM_SYMBOL,
    ROLE_FUNCTION,
    ROLE_STUB,  /* A PLT entry, a veneer or a vector: the function that it leads to takes its place. */
    ROLE_LABEL, /* A part of an assembly routine: a jump to it replaces the frame that jumps. */
};

struct replay_code {
    uint32_t module; /* In the profile. */
    uint64_t offset; /* In the terms of the module's locations. */
    enum isa isa;
    struct bytes bytes; /* Empty for a place where nothing has run yet, such as where an interrupt will resume. */

    /* The rest may be left zero. */
    struct bytes sizes;                  /* Of each instruction, if they are not to be found by decoding. */
    const char *disassembly;             /* A line for each instruction, on a CPU that Sonde cannot disassemble. */
    const struct instruction_flow *flow; /* How it ends, if its bytes do not say. A target is an elf_addr. */
    const struct symbol *symbol;         /* Its function, if not the one that the module's binary gives. */
    enum replay_role role;               /* Of its function; the first block of a function decides. */
};

/* Never changes, and lives as long as the replay. An address here is an elf_addr with the module in its top bits. */
struct replay_block {
    /* When one block's `leave_key` is the next one's `enter_key`, the stack stays as it is. */
    uint32_t enter_key, leave_key;
    uint32_t slot; /* Among its function's blocks. */
    uint32_t instruction_count;
    uint64_t address, end, target;
    struct replay_function *function;
    uint32_t callee_key; /* The same for blocks of one function, and finer than `function` in stripped code. */
    uint32_t site;       /* Shared by blocks that end at the same place. */
    enum flow_kind flow;
    bool direct, conditional;
    bool starts_function, starts_program;
    uint32_t id;
    struct replay_code code; /* With `sizes`, and without `flow` and `symbol`. */
};

/* Stacks. */

enum replay_frame_kind : uint8_t {
    FRAME_ROOT,
    FRAME_CALL,
    FRAME_TAIL,      /* Entered by a jump: it returns together with the frame beneath. */
    FRAME_INTERRUPT, /* A signal handler, an interrupt or an entry to the kernel. No return crosses it. */
    FRAME_METHOD,    /* An interpreted method or a zone. It outlives the native frame in which it began. */
};

struct replay_frame {
    uint64_t return_address;          /* 0 if it has none. */
    const struct replay_block *site;  /* The last block that ran in the frame beneath; null in a root or a method. */
    const struct replay_block *entry; /* The first that ran in this one, or in a method's native frame. */
    uint64_t entry_clock;
    uint32_t entry_sp, site_sp;
    uint32_t method; /* The location of a FRAME_METHOD. */
    uint32_t context, edge;
    enum replay_frame_kind kind;
    uint8_t tail_calls;
    bool selected;
    bool resolves_stub; /* It is the dynamic linker, on its way from a stub to the stub's target. */
};

/* Hears of each frame as it comes and goes, fibers' frames at each switch included. A frame that is pushed with no
 * call was there before: it was inherited, resumed or found on the way out. Both hooks run without the lock, with
 * the frame on top, so they may ask for replay_function_stack. Either may be null. */
struct replay_listener {
    void (*push)(void *context, const struct replay_frame *frame, size_t depth, bool is_call);
    void (*pop)(void *context, const struct replay_frame *frame, size_t depth);
    void *context;
};

struct replay_options {
    bool has_stack_pointer; /* Its low 32 bits, at the start of each block. Otherwise pass 0. */
    /* A method goes beneath the native function that runs it (caller;method;interpreter;helper), which so keeps its
     * own cost, and not above it (caller;interpreter;method;helper). */
    bool methods_beneath;
    bool lists_never_ran;
    uint16_t metric;       /* Counts what replay_step counts, and is the unit of the threads' clocks. */
    uint64_t max_contexts; /* 0 for the default. Past it, new contexts merge; functions and edges stay exact. */
    /* If set, only what runs inside a function that it accepts is counted. It runs under the lock. */
    bool (*selects)(void *context, const char *linkage_name);
    void *context;
};

/* Borrows the profile. */
struct replay *replay_create(struct profile *profile, const struct replay_options *options);
/* For a live source with time to spare: names the instructions seen so far, which leaves less for the end. It does so
 * only if none has come since the last call, because threads that meet new code must wait. True if it did. */
bool replay_name_ahead(struct replay *replay);
/* Closes every frame, names the locations, and adds counts, calls and each thread's deepest stack to the profile. */
void replay_finish(struct replay *replay);
void replay_destroy(struct replay *replay); /* Accepts null. Destroys its threads. */
/* For a source that uses the profile while threads are replaying. The lock is recursive. */
void replay_lock(struct replay *replay);
void replay_unlock(struct replay *replay);

/* Copies what it needs. The same code gives the same block, at the price of the lock and a hash. */
const struct replay_block *replay_block(struct replay *replay, const struct replay_code *code);
/* The block of its first `size` bytes, which must be whole instructions. */
const struct replay_block *replay_block_prefix(struct replay *replay, const struct replay_block *block, size_t size);
/* The frame's function as a whole, or its method. */
uint32_t replay_frame_location(struct replay *replay, const struct replay_frame *frame);

/* Threads. */

/* `root` is STACK_WHOLE, or STACK_BEGAN_EARLIER for a thread that is joined in mid-run. */
struct replay_thread *replay_thread_create(struct replay *replay, enum stack_end root);
/* A child that goes on from where its parent is, with its clock, and with its stacks or only the innermost frame. */
struct replay_thread *replay_thread_fork(const struct replay_thread *parent, bool innermost_only);
/* Call before its first block; a thread that is never started leaves nothing. `listener` may be null. */
void replay_thread_start(struct replay_thread *thread, uint32_t profile_thread, const struct replay_listener *listener);
/* Closes every frame, after an exit, an exec or a gap. Any further block starts a stack under `root`. */
void replay_restart(struct replay_thread *thread, enum stack_end root);

/* Control arrives at this block: the stack follows, and nothing is counted. */
void replay_move(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
/* The same, and then its instructions count once and advance the clock. */
void replay_step(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);

struct replay_event {
    uint32_t block, sp;
};

/* replay_step for many events. `blocks` has `mask` + 1 entries, which other threads may set atomically. Stops at an
 * event whose entry is null, and returns how many it took. */
size_t replay_run(struct replay_thread *thread, const struct replay_event *events, size_t count,
                  const struct replay_block *const *blocks, uint32_t mask);
/* Of the block that was last stepped, only this prefix ran. */
void replay_cut_short(struct replay_thread *thread, const struct replay_block *prefix);

/* The last block, or null. After replay_resume, the one that was interrupted. */
const struct replay_block *replay_last_block(const struct replay_thread *thread, uint32_t *sp);
/* Whether the last block's own instructions can have led here. */
bool replay_can_reach(const struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
/* The next block is the first of a handler. A source that knows where the interrupted code was going moves there
 * first, to an empty block; otherwise a call or return that was under way lands after replay_resume. */
void replay_interrupt(struct replay_thread *thread);
/* Whether the last block returned from a handler, by an ordinary return or jump, for this one to follow. */
bool replay_leaves_handler(const struct replay_thread *thread, const struct replay_block *block, uint32_t sp);
/* Ends the innermost handler. False if there is none: the stack is then unknown. */
bool replay_resume(struct replay_thread *thread);
/* After replay_resume, where the handler may have switched stacks: changes to the one that this block continues,
 * or to a new one. */
void replay_switch_task(struct replay_thread *thread, const struct replay_block *block, uint32_t sp);

/* `location` is a LOCATION_SOURCE. Ending closes the innermost method with that location and those inside it, or
 * with NO_ID the innermost; it does nothing if there is none. */
void replay_begin_method(struct replay_thread *thread, uint32_t location);
void replay_end_method(struct replay_thread *thread, uint32_t location);
/* While paused, the stack is followed but nothing is counted and the clock stands still. */
void replay_pause(struct replay_thread *thread, bool paused);

/* A thread's clock starts at 0 and runs only when it is stepped or advanced. */
uint64_t replay_clock(const struct replay_thread *thread);
void replay_advance(struct replay_thread *thread, uint64_t amount);

/* For a source that adds its own costs or samples, after replay_move: the profile's stack for a location in the
 * current block, with its callers and methods. */
uint32_t replay_stack(struct replay_thread *thread, uint32_t location);
/* The current stack as whole functions and methods, for a span. */
uint32_t replay_function_stack(struct replay_thread *thread);
/* The frames, outermost first, valid until the thread next changes. */
const struct replay_frame *replay_frames(const struct replay_thread *thread, size_t *count);
