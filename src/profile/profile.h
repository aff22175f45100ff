/* The one model that every source fills and every view reads: tables that refer to each other by index.
 * A field marked `string` is an id in `strings`, where 0 is "". Enum values are stored in .sonde files, so add
 * only at the end. Zero-initialise a profile through profile_init. One thread at a time may use it. */
#pragma once
#include "base/machine.h"
#include "base/rights.h"
#include "base/string_table.h"

struct binary;
struct binary_finder;

/* What is measured. Metrics never mix; the first is the default. */
struct metric {
    uint32_t name;    /* string: "cpu-time", "instructions", "page-faults" */
    uint32_t unit;    /* string: "ns", "count", "ticks", "bytes" */
    uint8_t decimals; /* Values are stored times 10^decimals, for sources with fractional weights. */
    bool exact;       /* Counted, not sampled. */
};

/* One life of a pid. A reused pid is a new process; exec starts a new one too, under the same pid. */
struct process {
    int32_t pid;
    uint32_t name;   /* string */
    uint32_t origin; /* string: the input that it came from, in a merged profile */
};

struct thread {
    uint32_t process;
    int32_t tid;
    uint32_t name;                 /* string: the last that it had */
    uint64_t start_time, end_time; /* Both 0 when unknown. */
    bool stands_for_all; /* No real thread: it holds the cost of a source that knows each thread only by its figures. */
};

enum module_kind : uint8_t {
    MODULE_PROGRAM, /* The user's own code. */
    MODULE_SYSTEM,  /* A system library, or the vDSO. */
    MODULE_KERNEL,
    MODULE_JIT,
    MODULE_INTERPRETED, /* Zones and interpreted methods, which --native-only hides. */
    MODULE_UNKNOWN,     /* Addresses outside every mapping, and frames that Sonde makes up, such as [hidden]. */
    MODULE_KIND_COUNT,
};

/* How naming a module's locations went. */
enum module_status : uint8_t {
    MODULE_NOT_SEARCHED, /* Also when the source brought its own names. */
    MODULE_HAS_DEBUG_INFO,
    MODULE_HAS_SYMBOLS,
    MODULE_STRIPPED,
    MODULE_NOT_FOUND,
    MODULE_MISMATCHED, /* A file was there, but its build id differs. */
    MODULE_UNVERIFIED, /* A file was there, but nothing shows it to be the one that ran. */
    MODULE_STATUS_COUNT,
};

/* One binary, however many processes map it. */
struct module {
    uint32_t name;     /* string: short, as shown */
    uint32_t path;     /* string: as recorded */
    uint32_t build_id; /* string: raw bytes */
    uint32_t detail;   /* string: the file that gave the names, or the places tried and why each failed */
    enum module_kind kind;
    enum module_status status;
    enum isa isa;
    bool offsets_are_addresses; /* Its locations' offsets are addresses in the image, not offsets in the file. */
    struct rights rights;       /* With which root reads it, and the files that it names. */

    /* Not stored. A source that has the binary open sets it; otherwise see profile/naming.h. */
    struct binary *binary;
    bool searched;
    bool trust_path; /* With no build id, the file at `path` is known to be the one that ran. */
};

/* Where a part of a module lay in memory. */
struct segment {
    uint32_t module;
    uint32_t process; /* or NO_ID */
    uint32_t name;    /* string */
    uint64_t runtime_addr, size;
    uint64_t offset; /* Of its first byte, in the terms of the module's locations. */
};

enum function_flag {
    FUNCTION_UNNAMED = 1,   /* Its name is made up from its module and address. */
    FUNCTION_NEVER_RAN = 2, /* An exact source lists it only to say so. */
};

/* Inlined copies and the out-of-line one are the same function. */
struct function {
    uint32_t name; /* string: as linked */
    uint32_t module;
    uint32_t file; /* string: where it is declared */
    uint32_t line;
    uint64_t address, size; /* Of its out-of-line copy in the image; size is 0 when unknown. */
    uint8_t flags;          /* enum function_flag */

    uint32_t shown_name; /* string, not stored: set by profile_prepare_names */
};

/* One function at one source position. */
struct frame {
    uint32_t function;
    uint32_t file; /* string */
    uint32_t line;
    bool inlined;
    bool line_deferred; /* Not stored: `file` and `line` have not been looked up. See profile/naming.h. */
};

enum location_kind : uint8_t {
    LOCATION_EXECUTING, /* The instruction at this offset. */
    LOCATION_RETURN,    /* The call that ends at this offset. */
    LOCATION_FUNCTION,  /* The function that starts here, as a whole: one frame, no instruction. */
    LOCATION_RUN,       /* Several instructions that ran equally often: see profile_add_run. */
    LOCATION_SOURCE,    /* Names with no address, from a source that has only names. */
    LOCATION_KIND_COUNT,
};

/* A place in the code. Its frames come later, once, from profile/naming.h or from the source. */
struct location {
    uint64_t offset;
    uint64_t address; /* In the image. Equal to `offset` while the binary is unknown. */
    uint32_t module;
    uint32_t first_frame, frame_count; /* Outermost first. None until it is named, then at least one. */
    uint32_t code;                     /* string: the instruction's bytes, if known */
    uint32_t disassembly;              /* string: only for instructions that Sonde cannot decode itself */
    uint32_t first_part, part_count;   /* A run's instructions, in `run_parts`. */
    enum location_kind kind;
    enum isa isa; /* Unknown means the module's. */
};

/* Why a stack's walk ended. These are the ids of the root stacks, which have no location. */
enum stack_end : uint8_t {
    STACK_WHOLE,           /* It starts where its thread or fiber began. */
    STACK_NOT_RECORDED,    /* The source holds no callers at all. */
    STACK_COPY_EXHAUSTED,  /* The copy of the stack ran out. */
    STACK_NO_UNWIND_INFO,  /* The outermost frame's code has neither unwind tables nor a frame pointer. */
    STACK_MISSING_BINARY,  /* The outermost frame's binary was not available. */
    STACK_BAD_FRAME,       /* The next caller would lie outside executable memory, or the stack is corrupt. */
    STACK_CHAIN_ENDED,     /* A frame-pointer chain stopped short of the thread's entry. */
    STACK_DEPTH_LIMIT,     /* Deeper than the recorder keeps. */
    STACK_BEGAN_EARLIER,   /* The trace starts in mid-run, below these callers. */
    STACK_CONTEXTS_MERGED, /* The budget for calling contexts ran out. */
    STACK_NO_USER_STATE,   /* The thread had no user registers or stack to read. */
    STACK_CUT_BY_SOURCE,   /* The file says that it is truncated, and not why. */
    STACK_BETWEEN_STACKS,  /* A runtime was moving the thread from one stack to another. */
    STACK_UNKNOWN_CPU,     /* Sonde cannot unwind this CPU's stacks. */
    STACK_ROOT_COUNT = 16,
};

/* A call stack is its innermost location on top of its parent. A parent's id is below its children's. */
struct stack {
    uint32_t parent, location; /* Both NO_ID in a root. */
};

/* Self cost. Several rows may have the same thread, stack and metric: they add up. The stack is not a root. */
struct cost {
    uint32_t thread, stack;
    uint16_t metric;
    bool from_samples; /* The sum of timed samples, which a .sonde file stores instead of this row. */
    int64_t value;
    uint64_t samples; /* 0 for an exact metric, or when unknown. */
};

/* Times count from the start of the profile, in its `time_unit`. One moment may give a sample for each metric. */
struct sample {
    uint64_t time;
    int64_t weight;
    uint32_t thread, stack;
    uint16_t metric;
};

/* One call on a timeline. A thread's spans arrive as the calls end. Its stack holds only LOCATION_FUNCTION and
 * LOCATION_SOURCE locations, and its duration is in the unit of the first metric. */
struct span {
    uint64_t end_time, duration;
    uint32_t thread, stack;
};

struct mark {
    uint64_t time;
    uint32_t thread; /* or NO_ID */
    uint32_t text;   /* string */
};

/* The shortest and longest single call, in the first metric: on the stack, and on top of it. */
struct call_extremes {
    uint64_t total_min, total_max, self_min, self_max;
};

/* Calls to the function at the top of `stack` from that context. Rows with one key add up. Sums of time, and the
 * calls that a function makes, follow from the costs and from the rows of deeper stacks. */
struct call_count {
    uint32_t thread, stack;
    uint64_t calls;
    struct call_extremes extremes; /* If the profile `has_call_extremes`. */
};

/* Edges and totals stand in where stacks cannot give them: the source has only a graph or a table, or contexts
 * were merged. If a profile has any, they are complete and views prefer them. Rows with one key add up. */
struct call_edge {
    uint32_t thread;
    uint32_t caller, callee; /* Locations: the call site, and the function called. */
    uint16_t metric;
    uint64_t calls; /* Repeated for each metric. */
    int64_t total;  /* Inclusive cost of these calls. */
};

struct function_total {
    uint32_t thread;
    uint32_t location; /* Stands for its outermost function. */
    uint16_t metric;
    int64_t total;
    uint64_t calls, calls_made;    /* If the profile `has_calls`. Repeated for each metric. */
    struct call_extremes extremes; /* If the profile `has_call_extremes`. */
};

enum figure_owner : uint8_t {
    OWNER_PROFILE,
    OWNER_PROCESS,
    OWNER_THREAD,
    OWNER_MODULE,
    OWNER_SEGMENT,
    OWNER_KIND_COUNT
};

/* Any other number that a source knows. Views show it as a column of its owner's table, under its name. */
struct figure {
    enum figure_owner owner_kind;
    uint32_t owner;  /* 0 for the profile. */
    uint32_t name;   /* string: a JSON key, such as "deepest_stack_frames" */
    uint32_t unit;   /* string */
    bool is_maximum; /* Rows with one owner and name combine to their maximum, not their sum. */
    int64_t value;
};

#define FIGURE_PROFILED_TIME "profiled_time" /* A thread's cost in the first metric. */

/* A fact about the run that `info` shows: "host", "sampler", "qemu_version". The last of one name wins. */
struct property {
    uint32_t name, value; /* strings */
};

/* Something that the reader of a report should know: a whole sentence, with the cure if there is one. */
struct note {
    uint32_t text; /* string */
    bool is_loss;  /* Data is missing or damaged, so even output for scripts warns of it. */
};

struct run_facts {
    uint32_t source;    /* string: "record", "trace", "emulate", or the format that it was converted from */
    uint32_t command;   /* string */
    uint32_t time_unit; /* string: "ns" unless the source says otherwise */
    uint64_t start_unix_ns, duration; /* 0 when unknown. */
    uint64_t lost_samples, throttled_samples;
    bool has_calls, has_call_extremes;
    bool self_extremes_void; /* Hidden frames' cost has moved to their callers since the extremes were taken. */
};

/* Hears each sample and span as it is added. Either function may be null. */
struct event_listener {
    void (*sample)(void *context, const struct sample *sample);
    void (*span)(void *context, const struct span *span);
    void *context;
};

/* With a window, only what is timed and inside it is counted. */
struct time_window {
    bool active;
    uint64_t start, end; /* The end is outside. */
};

/* How finely a view tells places apart. A source with many may merge those that would look alike. */
enum place_detail { DETAIL_ADDRESSES, DETAIL_LINES, DETAIL_FUNCTIONS };

struct profile {
    struct run_facts run;
    struct string_table strings;
    VECTOR(struct metric) metrics;
    VECTOR(struct process) processes;
    VECTOR(struct thread) threads;
    VECTOR(struct module) modules;
    VECTOR(struct segment) segments;
    VECTOR(struct function) functions;
    VECTOR(struct frame) frames;
    VECTOR(struct location) locations;
    id_vector run_parts;
    VECTOR(struct stack) stacks;
    VECTOR(struct cost) costs;
    VECTOR(struct call_count) call_counts;
    VECTOR(struct call_edge) edges;
    VECTOR(struct function_total) totals;
    VECTOR(struct mark) marks;
    VECTOR(struct figure) figures;
    VECTOR(struct property) properties;
    VECTOR(struct note) notes;
    /* Empty unless `keep_events` is set, so that only views that need each event pay for each. */
    VECTOR(struct sample) samples;
    VECTOR(struct span) spans;

    /* Set before filling. */
    struct binary_finder *finder; /* Borrowed. */
    bool keep_events;
    bool keep_code;    /* Naming also copies the bytes of the instructions that were hit. */
    bool defers_lines; /* Naming leaves out the line that each location is executing, which is much of its work. */
    enum place_detail detail;
    /* Borrowed, or null. For code that no symbol or unwind range covers: from hash_pair(module, elf_addr) to the low 32
     * bits of the address where a source saw its function begin. */
    const struct id_map *inferred_entries;
    struct time_window window;
    struct event_listener listener;

    const char *format;                /* Of the file that it was read from. */
    uint64_t samples_seen, spans_seen; /* Inside the window or not. */

    /* Each index covers a prefix of its table and catches up when next used, so rows may be pushed directly. */
    struct profile_indexes {
        struct hash_index modules, functions, locations, costs;
        id_vector first_children; /* By stack. */
        struct id_map stacks;     /* The other children. */
        size_t module_rows, function_rows, location_rows, cost_rows;
    } indexes;
};

void profile_init(struct profile *profile, struct binary_finder *finder);
void profile_deinit(struct profile *profile);
/* Call after changing the keys of existing rows. */
void profile_forget_indexes(struct profile *profile);

/* Leaves only the roots, and hands the old table to the caller, who frees it and mends what refers to it. */
struct stack *profile_take_stacks(struct profile *profile);

/* Strings. */
static inline uint32_t profile_intern_bytes(struct profile *profile, struct bytes text)
{
    return string_table_intern(&profile->strings, text);
}

static inline uint32_t profile_intern(struct profile *profile, const char *text) /* Accepts null. */
{
    return text ? profile_intern_bytes(profile, bytes_of_string(text)) : 0;
}

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return string_table_text(&profile->strings, string);
}

static inline struct bytes profile_bytes(const struct profile *profile, uint32_t string)
{
    return string_table_bytes(&profile->strings, string);
}

/* These find the row with the same key, or else add it. */

constexpr int PROFILE_MAX_METRICS = 4096; /* A reader refuses more. */
uint16_t profile_metric(struct profile *profile, const char *name, const char *unit, bool exact);
/* Keyed by path and build id. A new module's name and kind follow from its path. */
uint32_t profile_module(struct profile *profile, const char *path, struct bytes build_id);
/* Keyed by module, name and the last part of the file's path. Fills in what the existing row lacks. */
uint32_t profile_function(struct profile *profile, struct function function);
uint32_t profile_location(struct profile *profile, uint32_t module, uint64_t offset, enum location_kind kind);
/* A named location with no address: a line of a function, or with line 0 the function. */
uint32_t profile_source_location(struct profile *profile, uint32_t function, uint32_t file, uint32_t line);
/* The location of a function that has only a name, such as a zone or "[unknown]". `module_path` may be "". */
uint32_t profile_named_location(struct profile *profile, const char *module_path, enum module_kind kind,
                                const char *name);
uint32_t profile_stack(struct profile *profile, uint32_t parent, uint32_t location);

/* These always add a row. */

uint32_t profile_add_process(struct profile *profile, int32_t pid, const char *name);
uint32_t profile_add_thread(struct profile *profile, uint32_t process, int32_t tid, const char *name);
uint32_t profile_add_location(struct profile *profile, struct location location);
/* One location for named instructions that share a chain of functions and ran equally often. Its costs are
 * multiples of `count`. Views by function need not care; views by line or address share a run's cost among its parts.
 */
uint32_t profile_add_run(struct profile *profile, const uint32_t *instructions, size_t count);
/* For a source that knows its stacks to be distinct, and has too many to hash. */
uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t location);
/* Likewise, but profile_stack never finds it, and so never hashes it either. */
uint32_t profile_add_private_stack(struct profile *profile, uint32_t parent, uint32_t location);
void profile_add_figure(struct profile *profile, enum figure_owner owner_kind, uint32_t owner, const char *name,
                        const char *unit, int64_t value, bool is_maximum);
void profile_add_property(struct profile *profile, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* A note that is already there is not repeated. */
void profile_add_note(struct profile *profile, bool is_loss, const char *format, ...) PRINTF_LIKE(3, 4);

/* Names a location, outermost frame first. `frames` must not point into the profile. */
void profile_set_frames(struct profile *profile, uint32_t location, const struct frame *frames, size_t count);

/* Cost. Timed cost goes through samples; the other two are for cost that has no time. */

void profile_add_sample(struct profile *profile, const struct sample *sample);
void profile_add_cost(struct profile *profile, struct cost cost); /* Adds a row. */
void profile_sum_cost(struct profile *profile, struct cost cost); /* Adds to the row with the same key. */
void profile_add_span(struct profile *profile, const struct span *span);

/* Replaces each cost on a run by equal costs on its instructions. */
void profile_expand_runs(struct profile *profile);

/* Reading. */

static inline const struct frame *profile_frames_of(const struct profile *profile, const struct location *location)
{
    return profile->frames.items + location->first_frame;
}

static inline const struct frame *profile_innermost_frame(const struct profile *profile, uint32_t location)
{
    const struct location *row = &profile->locations.items[location];
    return &profile->frames.items[row->first_frame + row->frame_count - 1];
}

static inline const struct frame *profile_outermost_frame(const struct profile *profile, uint32_t location)
{
    return profile_frames_of(profile, &profile->locations.items[location]);
}

static inline enum isa profile_location_isa(const struct profile *profile, const struct location *location)
{
    return location->isa ? location->isa : profile->modules.items[location->module].isa;
}

/* The name that views show. */
static inline const char *profile_function_name(const struct profile *profile, uint32_t function)
{
    const struct function *row = &profile->functions.items[function];
    return profile_text(profile, row->shown_name ? row->shown_name : row->name);
}

static inline const char *profile_module_name(const struct profile *profile, uint32_t module)
{
    return profile_text(profile, profile->modules.items[module].name);
}

static inline bool stack_is_root(uint32_t stack)
{
    return stack < STACK_ROOT_COUNT;
}

/* Fills `locations`, innermost first, and returns why the stack ends. */
enum stack_end profile_stack_locations(const struct profile *profile, uint32_t stack, id_vector *locations);
/* False when the source recorded no callers at all. */
bool profile_has_callers(const struct profile *profile);
/* Null when there is none. */
const char *profile_property(const struct profile *profile, const char *name);

/* Hostile files can hold any value, and a wrapped sum is better than undefined behaviour. */
static inline int64_t cost_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

/* Widens `into`, which so far covers `calls_so_far` calls, by `other`. */
static inline void call_extremes_merge(struct call_extremes *into, uint64_t calls_so_far,
                                       const struct call_extremes *other)
{
    if (calls_so_far == 0) {
        *into = *other;
        return;
    }
    into->total_min = MIN(into->total_min, other->total_min);
    into->total_max = MAX(into->total_max, other->total_max);
    into->self_min = MIN(into->self_min, other->self_min);
    into->self_max = MAX(into->self_max, other->self_max);
}
