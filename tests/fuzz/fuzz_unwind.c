/* Any registers and stack, over this process's own binaries and over generated code of any bytes. */
#include "base/file.h"
#include "binary/finder.h"
#include "fuzz.h"
#include "process/jit_code.h"
#include "stacks/unwind.h"

#include <assert.h>

enum { STACK_ADDR = 0x7000, CODE_ADDR = 0x100000, CODE_SIZE = 256, STACK_WORDS = 512 };

/* Random words would seldom be addresses, so each of these says what kind of thing to point at. */
static uint64_t take_word(struct cursor *input, const struct mapping_list *list)
{
    uint8_t kind = cursor_u8(input);
    uint32_t amount = cursor_u32(input);
    if (kind < 64)
        return STACK_ADDR + amount % (STACK_WORDS * 4) * 4;
    if (kind < 80)
        return (uint64_t)(int32_t)amount;
    const struct mapping *mapping = &list->mappings.items[kind % list->mappings.count];
    return mapping->start + amount % (mapping->end - mapping->start);
}

static void map_code(struct process_table *table, uint32_t process, struct bytes code)
{
    static struct buffer maps;
    if (!maps.count)
        error_destroy(file_read("/proc/self/maps", &maps));
    process_table_read_maps(table, process, buffer_bytes(&maps), 0);
    vector_for_each (module, &table->profile->modules)
        module->trust_path = true;
    struct mapping_event anonymous = {.runtime_addr = CODE_ADDR, .size = CODE_SIZE, .path = "", .executable = true};
    process_table_map(table, process, &anonymous);
    jit_code_add(table->states.items[process].jit, JIT_FROM_DUMP,
                 (struct jit_function){CODE_ADDR, code.size, .code = code});
}

static void unwind(struct unwinder *unwinder, const struct profile *profile, struct cursor *input,
                   const struct mapping_list *list, const uint64_t *words)
{
    struct unwind_registers registers = {.isa = cursor_u8(input) % ISA_COUNT};
    registers.known = ~cursor_u32(input);
    registers.pc = take_word(input, list);
    for (size_t i = 0; i < UNWIND_REGISTER_COUNT; i++)
        registers.values[i] = take_word(input, list);
    struct unwind_memory copy = {STACK_ADDR, {(const uint8_t *)words, STACK_WORDS * sizeof *words}};
    struct call_chain chain = {registers.isa,    words, STACK_WORDS, registers.pc, cursor_u8(input) % 2,
                               STACK_CHAIN_ENDED};
    struct unwound_stack results[] = {unwinder_walk(unwinder, (struct unwind_moment){0}, &registers, &copy),
                                      unwinder_check_chain(unwinder, (struct unwind_moment){0}, &chain)};
    AUTO_VECTOR id_vector locations = {0};
    for (size_t i = 0; i < ARRAY_COUNT(results); i++)
        assert(profile_stack_locations(profile, results[i].stack, &locations) == results[i].end && locations.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct binary_search search;
    static struct binary_finder *finder; /* Kept, so that each binary is read once. */
    if (!finder)
        finder = binary_finder_create(&search);
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(process_table_deinit) struct process_table table;
    profile_init(&profile, finder);
    process_table_init(&table, &profile);
    process_table_thread(&table, 1, 1);
    struct cursor input = {.input = {data, size}};
    map_code(&table, 0, cursor_take(&input, cursor_u8(&input)));

    const struct mapping_list *list = table.states.items[0].space.list;
    uint64_t words[STACK_WORDS] = {0};
    for (size_t i = 0, count = cursor_u8(&input); i < count; i++)
        words[i] = take_word(&input, list);
    struct unwinder *unwinder = unwinder_create(&table);
    while (cursor_remaining(&input))
        unwind(unwinder, &profile, &input, list, words);
    unwinder_destroy(unwinder);
    return 0;
}
