/* Parses the two files in which runtimes describe their generated code. Either may still be growing, so a parser
 * takes whole entries and returns how many bytes it used. */
#pragma once
#include "process/jit_code.h"

/* Lines of "START SIZE name". With `is_final`, a last line needs no newline. */
size_t jit_map_parse(struct jit_code *jit, struct bytes text, uint64_t time, bool is_final);

/* Zero-initialise it, then set the clock. */
struct jit_dump_parser {
    /* The dump's time `clock_origin` is the profile's `profile_origin`. Without `knows_clock`, that is taken to be
     * the time in the dump's header. */
    uint64_t clock_origin, profile_origin;
    bool knows_clock;

    bool has_header, big_endian;
    bool is_untimed; /* Its times are counts of a CPU's counter. */
    bool is_damaged;
    uint64_t latest_time;
    struct id_map functions_by_index;
    VECTOR(struct jit_line) waiting_lines; /* They come before their function. */
    uint64_t waiting_addr;
};

size_t jit_dump_parse(struct jit_dump_parser *parser, struct jit_code *jit, struct bytes bytes);
void jit_dump_parser_deinit(struct jit_dump_parser *parser);
