/* Any registers and stack, over a program and generated code of any bytes, with any unwind tables. */
#include "base/buffer.h"
#include "binary/finder.h"
#include "fuzz.h"
#include "process/jit_code.h"
#include "stacks/unwind_cpu.h"

#include <assert.h>
#include <dwarf.h>
#include <elf.h>

/* The program is loaded at 0, and its functions lie one after another from TEXT_ADDR. */
enum { TEXT_ADDR = 0x100, FUNCTION_SIZE = 32, FUNCTION_COUNT = 6, TEXT_SIZE = FUNCTION_SIZE * FUNCTION_COUNT };
enum { GENERATED_ADDR = 0x10000, STACK_ADDR = 0x70000, STACK_WORDS = 128, MOST_WALKS = 6 };

static const char function_names[] = "\0f\0_start\0runtime.goexit\0time.now\0runtime.asyncPreempt\0f.cold";

static struct bytes take_bytes(struct cursor *input, size_t most)
{
    size_t size = cursor_u8(input) % (most + 1);
    return cursor_take(input, MIN(size, cursor_remaining(input)));
}

/* Random bytes would seldom be code that makes and leaves frames, so most stand for an instruction that does. */
static void take_code(struct cursor *input, const struct unwind_cpu *cpu, uint8_t code[FUNCTION_SIZE])
{
    static const char *const x86[] = {"\x55",     "\x48\x89\xe5",     "\x89\xe5",         "\x5d",     "\xc9",
                                      "\xc3",     "\x48\x83\xec\x10", "\x48\x83\xc4\x10", "\xff\xd0", "\xff\xd0",
                                      "\xff\xd0", "\xff\xe0",         "\x74\x04"};
    static const char *const aarch64[] = {"\xfd\x7b\xbf\xa9", "\xfd\x7b\xc1\xa8", "\xfd\x43\x01\x91",
                                          "\xc0\x03\x5f\xd6", "\x20\x01\x3f\xd6", "\x20\x01\x3f\xd6",
                                          "\x20\x02\x1f\xd6"};
    AUTO_VECTOR struct buffer out = {};
    for (unsigned count = cursor_u8(input) % 12; count > 0; count--) {
        uint8_t choice = cursor_u8(input);
        if (choice < 6) { /* The end of a signal handler. */
            buffer_append(&out,
                          cpu->has_link_register ? "\x68\x11\x80\xd2\x01\0\0\xd4"
                          : cpu->word_size == 8  ? "\xb8\x0f\0\0\0\x0f\x05"
                                                 : "\xb8\x77\0\0\0\xcd\x80",
                          8);
        } else if (choice < 200) {
            buffer_append_string(&out, cpu->has_link_register ? aarch64[choice % ARRAY_COUNT(aarch64)]
                                                              : x86[choice % ARRAY_COUNT(x86)]);
        } else {
            struct bytes raw = take_bytes(input, 12);
            buffer_append(&out, raw.data, raw.size);
        }
    }
    vector_extend(&out, FUNCTION_SIZE);
    memcpy(code, out.items, FUNCTION_SIZE);
}

static void append_word(struct buffer *out, uint64_t value, size_t size)
{
    buffer_append(out, &value, size);
}

static void append_entry(struct buffer *tables, struct buffer *entry)
{
    append_word(tables, entry->count, 4);
    buffer_append(tables, entry->items, entry->count);
    entry->count = 0;
}

/* Random bytes would seldom be rules with expressions, so the first byte may ask for one. */
static void append_rules(struct buffer *entry, struct cursor *input)
{
    static const uint8_t kinds[] = {DW_CFA_nop, DW_CFA_def_cfa_expression, DW_CFA_expression, DW_CFA_val_expression};
    uint8_t choice = cursor_u8(input), kind = kinds[choice % ARRAY_COUNT(kinds)];
    struct bytes rules = take_bytes(input, 15);
    vector_push(entry, kind);
    if (kind == DW_CFA_expression || kind == DW_CFA_val_expression)
        vector_push(entry, choice / ARRAY_COUNT(kinds));
    if (kind != DW_CFA_nop)
        vector_push(entry, (uint8_t)rules.size);
    buffer_append(entry, rules.data, rules.size);
}

/* A CIE with the state at a function's start, and one FDE. */
static void append_tables(struct buffer *tables, const struct unwind_cpu *cpu, uint64_t address, struct cursor *input)
{
    AUTO_VECTOR struct buffer entry = {};
    size_t start = tables->count;
    bool is_signal = cursor_u8(input) > 200, links = cpu->has_link_register;
    buffer_append(&entry, is_signal ? "\0\0\0\0\1zRS" : "\0\0\0\0\1zR", is_signal ? 9 : 8);
    const uint8_t common[] = {1,
                              0x80 - cpu->word_size,
                              cpu->return_column,
                              1,
                              DW_EH_PE_udata4,
                              DW_CFA_def_cfa,
                              cpu->sp,
                              links ? 0 : cpu->word_size,
                              links ? DW_CFA_nop : DW_CFA_offset | cpu->return_column,
                              !links};
    buffer_append(&entry, common, sizeof common);
    append_entry(tables, &entry);
    append_word(&entry, tables->count + 4 - start, 4);
    append_word(&entry, address, 4);
    append_word(&entry, FUNCTION_SIZE, 4);
    vector_push(&entry, 0);
    append_rules(&entry, input);
    append_rules(&entry, input);
    append_entry(tables, &entry);
}

/* For the fields that both classes of ELF have in one order. */
static void append_fields(struct buffer *out, const struct unwind_cpu *cpu, const char *sizes, const uint64_t *values)
{
    for (size_t i = 0; sizes[i]; i++)
        append_word(out, values[i], sizes[i] == 'w' ? cpu->word_size : (size_t)(sizes[i] - '0'));
}

static void append_symbol(struct buffer *out, const struct unwind_cpu *cpu, uint32_t name, uint64_t address)
{
    uint8_t kind = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
    if (cpu->word_size == 8)
        append_fields(out, cpu, "4112ww", (uint64_t[]){name, kind, 0, 1, address, FUNCTION_SIZE});
    else
        append_fields(out, cpu, "4ww112", (uint64_t[]){name, address, FUNCTION_SIZE, kind, 0, 1});
}

static void write_headers(struct buffer *image, const struct unwind_cpu *cpu, uint64_t entry, size_t sections_offset,
                          size_t section_count)
{
    AUTO_VECTOR struct buffer start = {};
    bool is_wide = cpu->word_size == 8;
    uint64_t size = is_wide ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr), flags = PF_R | PF_X;
    uint64_t machine = cpu->isa == ISA_AARCH64 ? EM_AARCH64 : is_wide ? EM_X86_64 : EM_386;
    buffer_append_string(&start, ELFMAG);
    append_fields(&start, cpu, "1128", (uint64_t[]){is_wide ? ELFCLASS64 : ELFCLASS32, ELFDATA2LSB, EV_CURRENT, 0});
    append_fields(&start, cpu, "224www4222222",
                  (uint64_t[]){ET_EXEC, machine, EV_CURRENT, entry, size, sections_offset, 0, size,
                               is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr), 1,
                               is_wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), section_count, 2});
    append_fields(&start, cpu, is_wide ? "44wwwww0w" : "40wwwww4w",
                  (uint64_t[]){PT_LOAD, flags, 0, 0, 0, image->count, image->count, flags, 1});
    memcpy(image->items, start.items, start.count);
}

static void make_program(struct buffer *image, const struct unwind_cpu *cpu, struct cursor *input)
{
    static const char section_names[] = "\0.text\0.shstrtab\0.strtab\0.symtab\0.eh_frame\0.go.buildinfo";
    AUTO_VECTOR struct buffer symbols = {};
    AUTO_VECTOR struct buffer tables = {};
    AUTO_VECTOR struct buffer headers = {};
    uint8_t text[TEXT_SIZE] = {}, traits = cursor_u8(input);
    append_symbol(&symbols, cpu, 0, 0);
    for (size_t offset = 0; offset < TEXT_SIZE; offset += FUNCTION_SIZE) {
        uint8_t choice = cursor_u8(input);
        size_t name = 0;
        for (int skipped = choice / 2 % 7; skipped > 0; skipped--)
            name += strlen(function_names + name) + 1;
        if (name)
            append_symbol(&symbols, cpu, (uint32_t)name, TEXT_ADDR + offset);
        take_code(input, cpu, text + offset);
        if (choice % 2)
            append_tables(&tables, cpu, TEXT_ADDR + offset, input);
    }
    append_word(&tables, 0, 4);
    const struct {
        uint32_t type, flags, link;
        struct bytes contents;
    } sections[] = {{SHT_NULL},
                    {SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 0, {text, sizeof text}},
                    {SHT_STRTAB, 0, 0, {(const uint8_t *)section_names, sizeof section_names}},
                    {SHT_STRTAB, 0, 0, {(const uint8_t *)function_names, sizeof function_names}},
                    {SHT_SYMTAB, 0, 3, buffer_bytes(&symbols)},
                    {SHT_PROGBITS, SHF_ALLOC, 0, buffer_bytes(&tables)},
                    {SHT_PROGBITS}};
    size_t count = ARRAY_COUNT(sections) - traits % 2;
    vector_extend(image, TEXT_ADDR);
    for (size_t i = 0, name = 0; i < count; i++, name += strlen(section_names + name) + 1) {
        size_t symbol_size = cpu->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
        append_fields(&headers, cpu, "44wwww44ww",
                      (uint64_t[]){name, sections[i].type, sections[i].flags, image->count, image->count,
                                   sections[i].contents.size, sections[i].link, 0, 1,
                                   sections[i].link ? symbol_size : 0});
        buffer_append(image, sections[i].contents.data, sections[i].contents.size);
        while (image->count % 8)
            vector_push(image, 0);
    }
    write_headers(image, cpu, TEXT_ADDR + (uint64_t)traits, image->count, count);
    buffer_append(image, headers.items, headers.count);
}

static void map_code(struct process_table *table, const struct unwind_cpu *cpu, struct cursor *input)
{
    AUTO_VECTOR struct buffer image = {};
    make_program(&image, cpu, input);
    struct profile *profile = table->profile;
    process_table_map(table, 0, &(struct mapping_event){.size = image.count, .path = "app", .executable = true});
    struct error *error =
        binary_open_memory(profile->finder, buffer_bytes(&image), "app", &profile->modules.items->binary);
    assert(!error);
    process_table_map(table, 0, &(struct mapping_event){0, GENERATED_ADDR, TEXT_SIZE, .path = "", .executable = true});
    static uint8_t code[FUNCTION_SIZE];
    take_code(input, cpu, code);
    struct jit_code *jit = table->states.items->jit;
    jit_code_add(jit, JIT_FROM_DUMP, (struct jit_function){GENERATED_ADDR, FUNCTION_SIZE, .code = {code, sizeof code}});
    jit_code_add(jit, JIT_FROM_MAP, (struct jit_function){GENERATED_ADDR + FUNCTION_SIZE, cursor_u8(input)});
}

/* Random words would seldom be addresses, so each of these says what kind of thing to point at. */
static uint64_t take_word(struct cursor *input)
{
    uint8_t kind = cursor_u8(input);
    uint64_t amount = cursor_u8(input);
    const uint64_t words[] = {TEXT_ADDR + amount % TEXT_SIZE, STACK_ADDR + amount * 4, GENERATED_ADDR + amount,
                              (uint64_t)(int8_t)amount << kind / 4};
    return words[kind % ARRAY_COUNT(words)];
}

/* Each walk changes a few words of the last one's stack and registers, as in a real run. */
static void walk(struct unwinder *unwinder, const struct profile *profile, struct unwind_registers *registers,
                 uint64_t *words, struct cursor *input)
{
    const struct unwind_cpu *cpu = unwind_cpu_of(registers->isa);
    registers->pc = take_word(input);
    for (unsigned count = cursor_u8(input) % 32, next = 0; count > 0; count--) {
        uint8_t place = cursor_u8(input);
        if (place < 128)
            words[(next += place / 16 + 1) % STACK_WORDS] = take_word(input);
        else if (place < 240)
            unwind_registers_set(registers, place < 192 ? cpu->fp : place % UNWIND_REGISTER_COUNT, take_word(input));
        else
            registers->known &= ~(1u << place % UNWIND_REGISTER_COUNT);
    }
    AUTO_VECTOR struct buffer stack = {};
    for (size_t i = 0; i < STACK_WORDS; i++)
        append_word(&stack, words[i], cpu->word_size);
    size_t split = stack.count - cursor_u8(input) * (size_t)cpu->word_size / 2;
    uint8_t traits = cursor_u8(input);
    struct unwind_memory other = {STACK_ADDR + split, bytes_slice(buffer_bytes(&stack), split, SIZE_MAX)};
    struct unwind_memory memory = {STACK_ADDR, {stack.items, split}, traits & 1 ? &other : nullptr, words, STACK_WORDS};
    struct call_chain chain = {cpu->isa, words, STACK_WORDS, registers->pc, traits & 2, STACK_CHAIN_ENDED};
    struct unwound_stack results[] = {unwinder_walk(unwinder, (struct unwind_moment){}, registers, &memory),
                                      unwinder_check_chain(unwinder, (struct unwind_moment){}, &chain)};
    AUTO_VECTOR id_vector locations = {};
    for (size_t i = 0; i < ARRAY_COUNT(results); i++) {
        assert(profile_stack_locations(profile, results[i].stack, &locations) == results[i].end);
        /* A walk that goes round in circles must be noticed long before the limit on depth. */
        assert(locations.count > 0 && locations.count < 4 * STACK_WORDS);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum isa isas[] = {ISA_X86_64, ISA_X86_32, ISA_AARCH64};
    static const struct binary_search search;
    struct cursor input = {.input = {data, size}};
    const struct unwind_cpu *cpu = unwind_cpu_of(isas[cursor_u8(&input) % ARRAY_COUNT(isas)]);
    struct binary_finder *finder = binary_finder_create(&search);
    struct profile profile;
    struct process_table table;
    profile_init(&profile, finder);
    process_table_init(&table, &profile);
    process_table_thread(&table, 1, 1);
    map_code(&table, cpu, &input);

    struct unwinder *unwinder = unwinder_create(&table);
    struct unwind_registers registers = unwind_registers_at(cpu->isa, 0, STACK_ADDR);
    uint64_t words[STACK_WORDS] = {};
    for (int i = 0; i < MOST_WALKS && (i == 0 || cursor_remaining(&input)); i++)
        walk(unwinder, &profile, &registers, words, &input);
    unwinder_destroy(unwinder);
    process_table_deinit(&table);
    profile_deinit(&profile);
    binary_finder_destroy(finder);
    return 0;
}
