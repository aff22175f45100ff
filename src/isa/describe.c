#include "isa/describers.h"

#include <stdio.h>

bool starts_with_any(const char *text, const char *words)
{
    for (;; words++) {
        for (const char *next = text; *words && *words == *next && *words != ' '; next++)
            words++;
        if (*words == ' ' || *words == '\0')
            return true;
        while (*words != ' ')
            if (*words++ == '\0')
                return false;
    }
}

bool contains_any(const char *text, const char *words)
{
    for (; *text; text++)
        if (starts_with_any(text, words))
            return true;
    return false;
}

void instruction_set_text(struct instruction *out, const char *mnemonic, const char *operands)
{
    snprintf(out->mnemonic, sizeof out->mnemonic, "%s", mnemonic);
    snprintf(out->text, sizeof out->text, "%s%s%s", mnemonic, *operands ? " " : "", operands);
}

bool isa_describe(struct describer *describer, const struct instruction_bytes *input, struct instruction *out)
{
    static const uint8_t class_of_flow[] = {
        [FLOW_JUMP] = CLASS_BRANCH,        [FLOW_CALL] = CLASS_CALL,
        [FLOW_RETURN] = CLASS_RETURN,      [FLOW_INTERRUPT_RETURN] = CLASS_RETURN,
        [FLOW_SYSTEM_CALL] = CLASS_SYSTEM,
    };
    *out = (struct instruction){.extension = BASE_EXTENSION};
    if (!isa_decode_flow(input->isa, input->code, input->address, &out->flow))
        return false;
    struct instruction_bytes exact = *input;
    exact.code.size = out->flow.size;
    if (input->isa == ISA_AARCH64)
        describe_aarch64(describer, &exact, out);
    else if (input->isa == ISA_ARM || input->isa == ISA_THUMB)
        describe_arm(describer, &exact, out);
    else if (input->isa == ISA_RISCV64)
        describe_riscv(&exact, out);
    else
        describe_x86(&exact, out);
    if (out->flow.kind != FLOW_NEXT)
        instruction_set_class(out, class_of_flow[out->flow.kind], false);
    return out->class != CLASS_UNKNOWN;
}

void describer_deinit(struct describer *describer)
{
    capstone_close(describer);
    error_destroy(describer->error);
    *describer = (struct describer){};
}

const char *instruction_class_name(const struct instruction *instruction)
{
    static const char *const names[CLASS_COUNT] = {
        [CLASS_UNKNOWN] = "unknown",
        [CLASS_LOAD] = "load",
        [CLASS_STORE] = "store",
        [CLASS_MOVE] = "move",
        [CLASS_BRANCH] = "branch",
        [CLASS_CALL] = "call",
        [CLASS_RETURN] = "return",
        [CLASS_INTEGER] = "integer",
        [CLASS_SCALAR_FLOAT] = "scalar float",
        [CLASS_VECTOR] = "vector scalable",
        [CLASS_ATOMIC] = "atomic",
        [CLASS_STRING] = "string",
        [CLASS_PREFETCH] = "prefetch",
        [CLASS_SYSTEM] = "system",
        [CLASS_NOP] = "nop",
    };
    switch (instruction->class == CLASS_VECTOR ? instruction->vector_bits : 0) {
    case 64:
        return "vector 64-bit";
    case 128:
        return "vector 128-bit";
    case 256:
        return "vector 256-bit";
    case 512:
        return "vector 512-bit";
    default:
        return names[instruction->class];
    }
}
