#include "base/file.h"
#include "cli/console.h"
#include "cli/reading.h"
#include "render/addr2line.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

enum { INPUT_BLOCK_SIZE = 256 << 10, OUTPUT_BLOCK_SIZE = 64 << 10, LONGEST_LINE = 1 << 20 };

constexpr uint64_t NO_ADDRESS = UINT64_MAX;

static struct addr2line_format format;
static const char *binary_name = "a.out", *section_name;

static const struct option_spec symbolize_options[] = {
    {"exe", 'e', OPTION_STRING, &binary_name, "FILE", "the binary; a.out by default"},
    {"addresses", 'a', OPTION_FLAG, &format.addresses, nullptr, "show each address too"},
    {"functions", 'f', OPTION_FLAG, &format.functions, nullptr, "show function names"},
    {"inlines", 'i', OPTION_FLAG, &format.inlines, nullptr, "also show where the code was inlined"},
    {"demangle", 'C', OPTION_FLAG, &format.demangles, nullptr, "demangle C++, Rust and D names"},
    {"pretty-print", 'p', OPTION_FLAG, &format.pretty, nullptr, "put each frame on one line"},
    {"basenames", 's', OPTION_FLAG, &format.base_names, nullptr, "show files without their directories"},
    {"section", 'j', OPTION_STRING, &section_name, "NAME", "addresses are offsets in this section"},
    {"sysroot", 0, OPTION_STRING, &reading_search.sysroot, "DIR", "also find debug files under this root"},
    {"symbols", 0, OPTION_STRINGS, &reading_search.directories, "DIR", "also find debug files here"},
    {"debuginfod", 0, OPTION_FLAG, &reading_search.debuginfod, nullptr, "fetch debug files from DEBUGINFOD_URLS"},
    {},
};

struct symbolizer {
    struct binary_finder *finder;
    struct binary *binary;
    uint64_t section_addr;
    struct addr2line_writer writer;
    VECTOR(uint64_t) elf_addrs; /* NO_ADDRESS for a line that is none. */
    struct symbolization names;
    struct buffer output;
};

static void symbolizer_deinit(struct symbolizer *symbolizer)
{
    addr2line_writer_deinit(&symbolizer->writer);
    vector_deinit(&symbolizer->elf_addrs);
    symbolization_deinit(&symbolizer->names);
    vector_deinit(&symbolizer->output);
    binary_finder_destroy(symbolizer->finder);
}

/* Reads a hexadecimal address, or SYMBOL+OFFSET. */
static bool parse_address(struct symbolizer *symbolizer, const char *text, uint64_t *address)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    text += strspn(text, " \t");
    char *end;
    *address = strtoull(text, &end, 16);
    if (end > text && (isdigit((unsigned char)*text) || !*end || isspace((unsigned char)*end)))
        return true;
    size_t length = strcspn(text, "+ \t\r");
    AUTO_FREE char *name = memory_require(strndup(text, length));
    struct symbol symbol;
    bool found = length > 1 && binary_symbol_named(symbolizer->binary, name, &symbol);
    const char *offset = strchr(text, '+');
    *address = found ? symbol.elf_addr - symbolizer->section_addr + (offset ? strtoull(offset + 1, nullptr, 0) : 0) : 0;
    return found;
}

/* What is no address gets an answer too: programs that drive addr2line send such a line to mark the end. */
static void add_request(struct symbolizer *symbolizer, const char *text)
{
    uint64_t address;
    bool is_valid = parse_address(symbolizer, text, &address);
    vector_push(&symbolizer->elf_addrs, is_valid ? address + symbolizer->section_addr : NO_ADDRESS);
}

static struct error *answer_requests(struct symbolizer *symbolizer)
{
    struct buffer *output = &symbolizer->output;
    size_t count = symbolizer->elf_addrs.count;
    binary_symbolize(symbolizer->binary, symbolizer->elf_addrs.items, count, &symbolizer->names);
    for (size_t i = 0; i < count; i++) {
        uint64_t elf_addr = symbolizer->elf_addrs.items[i];
        addr2line_append(&symbolizer->writer, elf_addr == NO_ADDRESS ? 0 : elf_addr - symbolizer->section_addr,
                         &symbolizer->names.addresses.items[i], &symbolizer->names, output);
        if (output->count < OUTPUT_BLOCK_SIZE && i + 1 < count)
            continue;
        if (!file_write_all(STDOUT_FILENO, buffer_bytes(output)))
            return error_errno("standard output: cannot write");
        output->count = 0;
    }
    symbolizer->elf_addrs.count = 0;
    return nullptr;
}

/* Answers all the lines that have arrived before it waits for more, so it serves a file and a conversation alike. */
static struct error *answer_input(struct symbolizer *symbolizer)
{
    AUTO_VECTOR struct buffer input = {};
    for (ssize_t size = 1; size > 0;) {
        vector_reserve(&input, INPUT_BLOCK_SIZE);
        size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, input.items + input.count, INPUT_BLOCK_SIZE));
        if (size < 0)
            return error_errno("standard input: cannot read");
        input.count += (size_t)size;
        if (size == 0 && input.count)
            buffer_append_string(&input, "\n");
        uint8_t *line = input.items, *end = input.items + input.count;
        for (uint8_t *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
            *newline = '\0';
            add_request(symbolizer, (const char *)line);
        }
        input.count = (size_t)(end - line);
        memmove(input.items, line, input.count);
        TRY(answer_requests(symbolizer));
        if (input.count > LONGEST_LINE)
            return error_create("standard input: a line is over 1 MB long; give one address on each line");
    }
    return nullptr;
}

static struct error *open_binary(struct symbolizer *symbolizer)
{
    TRY(error_wrap(binary_open(symbolizer->finder, binary_name, &symbolizer->binary), "%s", binary_name));
    struct bytes build_id = binary_build_id(symbolizer->binary);
    struct error *error = reading_search.debuginfod && build_id.size
                              ? binary_download(symbolizer->finder, build_id, &symbolizer->binary)
                              : nullptr;
    console_clear_progress();
    if (error)
        console_message("debuginfod gave nothing for %s: %s", binary_name, error->message);
    error_destroy(error);
    const struct binary_section *section =
        section_name ? binary_section_named(symbolizer->binary, section_name) : nullptr;
    if (section_name && !section)
        return error_create("%s: it has no section %s; `readelf -S` lists them", binary_name, section_name);
    symbolizer->section_addr = section ? section->elf_addr : 0;
    symbolizer->writer = (struct addr2line_writer){format, binary_layout(symbolizer->binary)->address_size};
    return nullptr;
}

static struct error *run_symbolize(struct invocation *invocation)
{
    TRY(reading_check_search());
    CLEANUP(symbolizer_deinit) struct symbolizer symbolizer = {binary_finder_create(&reading_search)};
    TRY(open_binary(&symbolizer));
    for (int i = 0; i < invocation->operand_count; i++)
        add_request(&symbolizer, invocation->operands[i]);
    TRY(invocation->operand_count ? answer_requests(&symbolizer) : answer_input(&symbolizer));
    AUTO_FREE char *problems = binary_describe_problems(symbolizer.binary);
    if (problems)
        console_message("%s: %s", binary_name, problems);
    return nullptr;
}

const struct command symbolize_command = {
    .name = "symbolize",
    .summary = "turn addresses into functions, files and lines, as addr2line does",
    .operands = "[ADDRESS...]",
    .example = "sonde symbolize -fiC -e ./app 0x1139\nsonde symbolize -afip -e libfoo.so < addresses.txt",
    .options = {symbolize_options},
    .run = run_symbolize,
};
