#include "isa/flow.h"
#include "isa/x86.h"

static enum flow_kind kind_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return FLOW_INTERRUPT_RETURN;
    case ZYDIS_MNEMONIC_XEND: /* Zydis files these under branches and interrupts, but they go on. */
    case ZYDIS_MNEMONIC_XABORT:
    case ZYDIS_MNEMONIC_BOUND:
        return FLOW_NEXT;
    default:
        break;
    }
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_UNCOND_BR:
        return FLOW_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_CATEGORY_SYSRET:
        return FLOW_INTERRUPT_RETURN;
    default:
        return FLOW_NEXT;
    }
}

bool flow_decode_x86(enum isa isa, struct bytes code, uint64_t address, struct instruction_flow *out)
{
    ZydisDecoder decoder = x86_decoder(isa);
    ZydisDecodedInstruction instruction;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data, code.size, &instruction)))
        return false;
    out->size = instruction.length;
    out->repeats = x86_repeats(&instruction);

    enum flow_kind kind = kind_of(&instruction);
    bool relative = instruction.raw.imm[0].is_relative;
    uint64_t displacement = instruction.raw.imm[0].value.u;
    if (kind == FLOW_NEXT || (kind == FLOW_CALL && relative && displacement == 0 && isa != ISA_X86_64))
        return true;
    out->kind = kind;
    out->conditional =
        instruction.meta.category == ZYDIS_CATEGORY_COND_BR || instruction.mnemonic == ZYDIS_MNEMONIC_INTO;
    if (relative)
        flow_set_direct(out, kind, address + instruction.length + displacement);
    return true;
}
