/* For each location, a compact rule that leads from its frame to its caller's. A rule is worked out once, by
 * unwind_site.h, and kept by location and, in front of that, by runtime address. */
#pragma once
#include "binary/cfi.h"
#include "stacks/unwind_cpu.h"

enum rule_kind : uint8_t {
    RULE_UNRESOLVED,
    RULE_FROM_SP, /* The frame address is sp + cfa_offset. */
    RULE_FROM_FP,
    RULE_DWARF,          /* Too much for a compact rule: interpret the tables. */
    RULE_SIGNAL_CONTEXT, /* A signal trampoline, with the interrupted registers at sp + cfa_offset. */
    RULE_FRAMED_IF_AT,   /* An ordinary frame-pointer frame, if fp is sp + cfa_offset. */
    RULE_UNSURE_LEAF,    /* The code did not show whether its frame is set up, so the stack must. */
    RULE_STOP,
};

enum rule_flag {
    RULE_NO_TABLES = 1,        /* It comes from the code, or from convention. */
    RULE_NOT_AFTER_CALL = 2,   /* No call leaves this return address. */
    RULE_PLANTED = 4,          /* Nor this one, but it starts a function, as the end of a fiber does. */
    RULE_INTERRUPTS = 8,       /* Its caller was interrupted, and did not call it. */
    RULE_LOOSE_SP = 16,        /* The frame address is only a lower bound on the caller's sp. */
    RULE_OFF_FP_CHAIN = 32,    /* A frame-pointer chain that passes here skips the caller. */
    RULE_LIKELY_FRAMELESS = 64 /* For RULE_UNSURE_LEAF: a return address at sp + cfa_offset is to be believed. */
};

struct unwind_rule {
    int32_t cfa_offset;
    int16_t return_offset; /* From the frame address; 0 when it is still in the link register. */
    int16_t fp_offset;     /* From the frame address; 0 when fp is unchanged. */
    uint32_t location;     /* To show: a return address that no call left is shown as an executing one. */
    enum rule_kind kind;
    uint8_t flags;      /* enum rule_flag */
    enum stack_end end; /* For RULE_STOP. */
};

struct unwind_rule unwind_rule_stop(enum stack_end end);
/* The two conventions for code with no tables: a frame record at fp, or no frame at all. */
struct unwind_rule unwind_rule_framed(const struct unwind_cpu *cpu);
struct unwind_rule unwind_rule_frameless(const struct unwind_cpu *cpu, int32_t return_offset_from_sp);

enum { RULE_CACHE_BITS = 14 };

struct rule_cache_entry {
    alignas(32) uint64_t runtime_addr;
    uint32_t tag; /* The process's layout, and whether the address is a return address. */
    struct unwind_rule rule;
};

struct unwind_rules {
    struct process_table *processes;
    struct rule_cache_entry *cache;
    void *cache_storage;
    VECTOR(struct unwind_rule) by_location;
    VECTOR(struct unwind_module) modules;
    struct id_map rows_by_location, frame_sizes;
    VECTOR(Dwarf_Frame *) rows;
};

/* Where addresses are looked up. */
struct rule_context {
    const struct unwind_cpu *cpu; /* May be null. */
    uint32_t process, layout;
    uint64_t time;
};

void unwind_rules_init(struct unwind_rules *rules, struct process_table *processes);
void unwind_rules_deinit(struct unwind_rules *rules);

const struct unwind_rule *unwind_rules_miss(struct unwind_rules *rules, const struct rule_context *context,
                                            uint64_t runtime_addr, bool is_return, struct rule_cache_entry *entry);

/* Null outside the process's executable memory. Valid until the next call. */
static inline const struct unwind_rule *
unwind_rules_find(struct unwind_rules *rules, const struct rule_context *context, uint64_t runtime_addr, bool is_return)
{
    struct rule_cache_entry *entry = &rules->cache[runtime_addr * 0x9e3779b97f4a7c15 >> (64 - RULE_CACHE_BITS)];
    if (LIKELY(entry->runtime_addr == runtime_addr && entry->tag == (context->layout << 1 | is_return)))
        return &entry->rule;
    return unwind_rules_miss(rules, context, runtime_addr, is_return, entry);
}

/* The whole row of the unwind tables for a rule's location, owned by `rules`; null if it has none. */
Dwarf_Frame *unwind_rules_row(struct unwind_rules *rules, const struct unwind_rule *rule);
/* What fp - sp is at the location, if its function's code shows that. */
bool unwind_rules_frame_size(struct unwind_rules *rules, uint32_t location, int32_t *size);
