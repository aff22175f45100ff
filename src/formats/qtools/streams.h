/* The files of an Android emulator trace, each read from its start as a stream of records. A stream that ends
 * without its terminator is `cut`. Times are cycles, and a pid is a kernel task: a thread. */
#pragma once
#include "base/file.h"

enum qtrace_file {
    QTRACE_STATIC,
    QTRACE_BLOCKS,
    QTRACE_EXCEPTIONS,
    QTRACE_TASKS,
    QTRACE_FIRST_OPTIONAL,
    QTRACE_INSTRUCTIONS = QTRACE_FIRST_OPTIONAL,
    QTRACE_METHODS,
    QTRACE_LOADS,
    QTRACE_STORES,
    QTRACE_DEXLIST,
    QTRACE_FILE_COUNT,
};

extern const char *const qtrace_file_names[QTRACE_FILE_COUNT];

struct qtrace_stream {
    struct mapped_file file;
    struct cursor cursor;
    bool present, ended, cut;
};

enum { QTRACE_MOST_WORDS = 512 };

/* A unit of translated code. In Thumb code each word stands for a halfword. */
struct qtrace_code {
    uint32_t address, word_count;
    bool is_thumb;
    const uint8_t *words;
};

struct qtrace_event {
    uint64_t time, block; /* Block 0 marks the end. */
    uint64_t repeats, period;
};

struct qtrace_exception {
    uint64_t time, ordinal;
    uint32_t resume_addr; /* 0 when tracing stopped. */
    uint64_t word_count;  /* How much of the event's block was begun. */
};

enum qtrace_task_kind {
    TASK_END,
    TASK_FORK,
    TASK_CLONE,
    TASK_SWITCH,
    TASK_EXEC,
    TASK_MAP,
    TASK_EXIT,
    TASK_NAME,
    TASK_ADD_SYMBOL,
    TASK_REMOVE_SYMBOL,
    TASK_UNMAP,
    TASK_RENAME = 12,
    TASK_KIND_COUNT,
};

struct qtrace_task_record {
    uint64_t time;
    enum qtrace_task_kind kind;
    uint32_t tgid, pid, start, end, offset, status;
    struct bytes text; /* A name, a path, or an exec's first argument. */
    uint64_t argument_count;
    struct cursor arguments; /* For qtrace_read_text. */
};

enum qtrace_method_kind { METHOD_ENTER, METHOD_RETURN, METHOD_UNWIND, METHOD_FIRST_NATIVE = 4 };

struct qtrace_method_record {
    uint64_t time, kind;
    uint32_t address, pid;
};

struct qtrace_access {
    uint64_t time;
    uint32_t address;
};

struct qtrace {
    struct qtrace_stream streams[QTRACE_FILE_COUNT];
    uint32_t version;
    uint64_t start_unix_ns;
    VECTOR(struct qtrace_code) code; /* By block number. */

    struct qtrace_event upcoming;          /* The next record of the block stream. */
    VECTOR(struct qtrace_event) repeating; /* A heap, by time. */
    uint64_t instruction_time, instruction_step, instruction_repeats;
};

bool qtrace_is_trace(const char *directory);
/* Fills a zeroed one. An error names the file at fault. */
struct error *qtrace_init(struct qtrace *trace, const char *directory);
void qtrace_deinit(struct qtrace *trace);

/* A word of ARM code, or a halfword of Thumb code. */
uint32_t qtrace_code_word(const struct qtrace_code *code, uint32_t index);
struct bytes qtrace_read_text(struct cursor *cursor);

/* Each of these is false at the end of its stream. Records are coded as changes, so `record` must be the last one
 * that was read, or zeroed. */
bool qtrace_next_event(struct qtrace *trace, struct qtrace_event *event); /* In time order, one at a time. */
bool qtrace_next_exception(struct qtrace *trace, struct qtrace_exception *record);
bool qtrace_next_task_record(struct qtrace *trace, struct qtrace_task_record *record);
bool qtrace_next_method_record(struct qtrace *trace, struct qtrace_method_record *record);
bool qtrace_next_access(struct qtrace *trace, enum qtrace_file file, struct qtrace_access *record);
/* Moves `instruction_time` to the first instruction that starts after `time`. */
bool qtrace_next_instruction(struct qtrace *trace, uint64_t time);
