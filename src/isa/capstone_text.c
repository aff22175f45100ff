/* Only text is taken from Capstone: the rest of what it says differs from version to version. */
#include "base/library.h"
#include "isa/describers.h"

#include <capstone/capstone.h>
#include <pthread.h>

static struct {
    typeof(cs_open) *open;
    typeof(cs_option) *option;
    typeof(cs_disasm) *disassemble;
    typeof(cs_free) *free;
    typeof(cs_close) *close;
} capstone;

static struct error *open_handle(cs_arch architecture, csh *handle)
{
    static const struct library_function functions[] = {
        {"cs_open", &capstone.open}, {"cs_option", &capstone.option}, {"cs_disasm", &capstone.disassemble},
        {"cs_free", &capstone.free}, {"cs_close", &capstone.close},
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    struct error *error =
        capstone.close ? nullptr : library_load(CAPSTONE_SONAME, "libcapstone", functions, ARRAY_COUNT(functions));
    if (!error && capstone.open(architecture, CS_MODE_LITTLE_ENDIAN, handle) != CS_ERR_OK)
        error = error_create("%s was built without ARM; install the distribution's libcapstone", CAPSTONE_SONAME);
    pthread_mutex_unlock(&lock);
    return error;
}

void capstone_close(struct describer *describer)
{
    if (describer->arm)
        capstone.close(&describer->arm);
    if (describer->aarch64)
        capstone.close(&describer->aarch64);
}

/* Takes the text of the last instruction in `code`, which ends at `end_address`. */
static bool disassemble_last(csh handle, struct bytes code, uint64_t end_address, struct instruction *out)
{
    cs_insn *list = nullptr;
    size_t count = capstone.disassemble(handle, code.data, code.size, end_address - code.size, 0, &list);
    bool reached_end = count && list[count - 1].address + list[count - 1].size == end_address;
    if (reached_end)
        instruction_set_text(out, list[count - 1].mnemonic, list[count - 1].op_str);
    if (count)
        capstone.free(list, count);
    return reached_end;
}

/* The code to disassemble for a Thumb instruction: within an IT block, all from the block's start. */
static struct bytes with_it_block(struct it_block *block, const struct instruction_bytes *input)
{
    const uint8_t *code = input->code.data;
    if (input->code.size == 2 && code[1] == 0xbf && (code[0] & 0xf))
        *block = (struct it_block){.remaining = (uint8_t)(5 - __builtin_ctz(code[0]))};
    else if (block->remaining == 0 || block->next_address != input->address)
        *block = (struct it_block){.remaining = 1};
    memcpy(block->code + block->size, code, input->code.size);
    block->size += input->code.size;
    block->remaining--;
    block->next_address = input->address + input->code.size;
    return (struct bytes){block->code, block->size};
}

/* mrs or msr with a register number where only the M profile has one. */
static bool is_cortex_m_only(struct bytes code)
{
    struct cursor cursor = {.input = code};
    uint16_t first = cursor_u16(&cursor), second = cursor_u16(&cursor);
    return (first == 0xf3ef || (first & 0xfff0) == 0xf380) && (second & 0xd000) == 0x8000 && (second & 0x1f);
}

bool capstone_set_text(struct describer *describer, const struct instruction_bytes *input, struct instruction *out)
{
    bool is_aarch64 = input->isa == ISA_AARCH64;
    csh *handle = is_aarch64 ? &describer->aarch64 : &describer->arm;
    if (!*handle && !describer->error)
        describer->error = open_handle(is_aarch64 ? CS_ARCH_ARM64 : CS_ARCH_ARM, handle);
    if (!*handle)
        return false;
    uint64_t end_address = input->address + input->code.size;
    if (is_aarch64)
        return disassemble_last(*handle, input->code, end_address, out);

    struct bytes code = input->code;
    size_t mode = CS_MODE_ARM;
    if (input->isa == ISA_THUMB) {
        code = with_it_block(&describer->it_block, input);
        mode = CS_MODE_THUMB | (is_cortex_m_only(input->code) ? CS_MODE_MCLASS : 0);
    }
    /* Armv8 added instructions and dropped others. */
    const size_t modes[] = {mode | CS_MODE_V8, mode};
    for (size_t i = 0; i < ARRAY_COUNT(modes); i++) {
        capstone.option(*handle, CS_OPT_MODE, modes[i]);
        if (disassemble_last(*handle, code, end_address, out))
            return true;
    }
    return false;
}
