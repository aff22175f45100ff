/* One executable image, with whatever debug information belongs to it. Everything beyond the headers is read on
 * first use. Strings and bytes that it hands out live as long as it does, and binary/finder.h opens and owns it.
 * Any number of threads may use one binary at once.
 * An `elf_addr` is an address as the image states it, before any load bias, and never has the Thumb bit set. */
#pragma once
#include "base/cursor.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/rights.h"
#include "base/vector.h"

struct binary;

/* Layout. */

struct binary_segment {
    uint64_t elf_addr, memory_size;
    uint64_t file_offset, file_size;
    uint64_t load_addr; /* Where a loader without an MMU puts its bytes. */
    bool writable, executable;
};

struct binary_section {
    const char *name;
    uint64_t elf_addr, size; /* The size in memory. */
    struct bytes contents;   /* As stored, which may be compressed; empty if the file holds none. */
    uint32_t type, link;     /* As in ELF; 0 in other formats. */
    uint8_t compression;     /* enum section_compression in binary/image.h */
    bool loaded, executable;
};

struct binary_layout {
    enum isa isa; /* ISA_ARM also for Thumb code: see binary_isa_at. */
    uint8_t address_size;
    bool big_endian;
    bool position_independent;
    bool entry_is_thumb;
    uint64_t entry;          /* 0 if there is none. */
    const char *interpreter; /* Null if there is none. */
    struct bytes build_id;
    VECTOR(struct binary_segment) segments; /* Only those that are loaded. */
    VECTOR(struct binary_section) sections;
};

const struct binary_layout *binary_layout(const struct binary *binary);
enum isa binary_isa(const struct binary *binary);
const char *binary_path(const struct binary *binary);
struct bytes binary_build_id(const struct binary *binary);
/* The whole file; empty for a binary that was made from a list of symbols. */
struct bytes binary_contents(const struct binary *binary);

/* Has the files that it names read with these rights, unless only root could have written it. Returns the rights that
 * then hold. Call it before asking anything else of the binary. */
struct rights binary_limit_rights(struct binary *binary, struct rights rights);

/* Whether the file was overwritten in place since it was opened, so that nothing more may be read from it. */
bool binary_was_overwritten(const struct binary *binary);

/* These convert through the program headers, and are false when no segment holds the place. */
bool binary_address_of_offset(const struct binary *binary, uint64_t file_offset, uint64_t *elf_addr);
bool binary_offset_of_address(const struct binary *binary, uint64_t elf_addr, uint64_t *file_offset);
/* The image's bytes from `elf_addr` to the end of their segment; empty when there are none. */
struct bytes binary_bytes_at(const struct binary *binary, uint64_t elf_addr);
/* Null when there is none. */
const struct binary_section *binary_section_at(const struct binary *binary, uint64_t elf_addr);
const struct binary_section *binary_section_named(const struct binary *binary, const char *name);

/* Symbols. */

enum symbol_flag {
    SYMBOL_PLT = 1,       /* A stub that jumps to an imported function; its name ends in "@plt". */
    SYMBOL_VENEER = 2,    /* A linker's thunk for a far branch or a change of mode. */
    SYMBOL_COLD = 4,      /* A part of another function, which jumps to it: "f.cold". */
    SYMBOL_THUMB = 8,     /* It starts in Thumb mode. */
    SYMBOL_UNSIZED = 16,  /* The table gave no size, so it reaches to whatever comes next. */
    SYMBOL_INDIRECT = 32, /* The resolver of an indirect function. */
    SYMBOL_CLONE = 64,    /* A copy or a callable part of another function: "f.isra.0", "f.part.0". */
    SYMBOL_LABEL = 128,   /* A place in code that is not declared to be a function. */
};

struct symbol {
    const char *name; /* As linked: not demangled. */
    uint64_t elf_addr, size;
    uint8_t flags;    /* enum symbol_flag */
    const char *unit; /* The source file that a local symbol is listed under; or null. */
};

/* The function that covers the address, respecting sizes. Of several aliases it has the public name. */
bool binary_find_symbol(struct binary *binary, uint64_t elf_addr, struct symbol *out);
/* The same, but in stripped code it gives the unwind range, with a null name. */
bool binary_find_function(struct binary *binary, uint64_t elf_addr, struct symbol *out);
/* Every function, by rising address, with one name for each address. None for the running kernel. */
const struct symbol *binary_symbols(struct binary *binary, size_t *count);
/* Any defined symbol, aliases and data included. It searches the whole table, so keep the answer. */
bool binary_symbol_named(struct binary *binary, const char *name, struct symbol *out);
/* Tells ARM from Thumb by mapping symbols, else by the function. ISA_UNKNOWN for data in the midst of code. */
enum isa binary_isa_at(struct binary *binary, uint64_t elf_addr);

/* Source positions. */

struct source_frame {
    const char *function; /* Linkage name where there is one, else qualified; null when unknown. */
    const char *file;     /* Where this function is executing, or calls the next one; null when unknown. */
    const char *declaration_file;
    const char *stated_name; /* As addr2line has it: not qualified, and not replaced by a public alias. */
    uint32_t line, declaration_line;
    uint32_t discriminator;
    bool rejoined; /* No call: the compiler split this part off the frame before, then inlined it again. */
};

struct address_info {
    struct symbol symbol;              /* As from binary_find_function; all zero when that finds nothing. */
    uint32_t first_frame, frame_count; /* Outermost first; all after the first are inlined. None without DWARF. */
};

/* Zero-initialise it. */
struct symbolization {
    bool without_lines; /* Set by the caller. Innermost frames then get no file or line, which saves much work. */
    VECTOR(struct address_info) addresses;
    VECTOR(struct source_frame) frames;
};

/* Names many addresses at once, on several threads. It empties `out`, then adds one entry for each, in order. */
void binary_symbolize(struct binary *binary, const uint64_t *elf_addrs, size_t count, struct symbolization *out);
void symbolization_deinit(struct symbolization *symbolization);

enum binary_knowledge { BINARY_STRIPPED, BINARY_HAS_SYMBOLS, BINARY_HAS_DEBUG_INFO };

/* How much is known, after looking for debug files. */
enum binary_knowledge binary_knowledge(struct binary *binary);
/* The file that gives the names, or the places tried and why each failed. The caller frees it. */
char *binary_describe_sources(struct binary *binary);
/* What could not be read of its debug information so far, or null. The caller frees it. */
char *binary_describe_problems(struct binary *binary);

/* Starts reading the symbols and debug information on another thread, and returns at once. Call it when the first
 * sample hits the binary. Calling it again does nothing. */
void binary_prefetch(struct binary *binary);
