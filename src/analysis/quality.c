#include "analysis/quality.h"

#include "base/buffer.h"

#include <math.h>

/* Where the module of the outermost frame is to blame, its name goes between `cause` and `after_module`. */
static const struct {
    const char *cause, *after_module, *cure;
} stack_ends[STACK_ROOT_COUNT] = {
    [STACK_NOT_RECORDED] = {"no callers were recorded", nullptr, "`sonde record` gets whole stacks"},
    [STACK_COPY_EXHAUSTED] =
        {"stacks are deeper than the part that was copied", nullptr,
         "`sonde record` reads any depth where it may use ptrace, and perf up to 64 KB with --call-graph dwarf,65528"},
    [STACK_NO_UNWIND_INFO] = {"stacks end in code of ", " that has no unwind table or frame pointer",
                              "build it with -fasynchronous-unwind-tables or -fno-omit-frame-pointer, and give "
                              "assembly .cfi directives"},
    [STACK_MISSING_BINARY] = {"stacks end in ", ", whose binary was not available",
                              "say where the same build is with --sysroot or --symbols"},
    [STACK_BAD_FRAME] = {"stacks end in ", " at a frame with no believable caller",
                         "look for wrong .cfi directives, or code that switches stacks"},
    [STACK_CHAIN_ENDED] = {"frame-pointer chains stop in ", "",
                           "build it with -fno-omit-frame-pointer, or use `sonde record`, which needs none"},
    [STACK_DEPTH_LIMIT] = {"stacks are deeper than the recorder's limit", nullptr, nullptr},
    [STACK_BEGAN_EARLIER] = {"the trace starts in mid-run, so outer callers are unknown", nullptr,
                             "trace from the start of the program"},
    [STACK_CONTEXTS_MERGED] = {"calling contexts were merged to stay within the memory budget", nullptr,
                               "figures for each function and each call stay exact; --only narrows the run"},
    [STACK_NO_USER_STATE] = {"the thread was in the kernel with no user stack to read", nullptr, nullptr},
    [STACK_CUT_BY_SOURCE] = {"the file marks these stacks as truncated", nullptr, nullptr},
    [STACK_BETWEEN_STACKS] = {"the runtime was moving from one stack to another", nullptr, nullptr},
    [STACK_UNKNOWN_CPU] = {"Sonde unwinds stack dumps only for x86 and AArch64", nullptr,
                           "build with -fno-omit-frame-pointer and record with `perf record -g`"},
};

static const struct {
    const char *cause, *cure;
} module_states[MODULE_STATUS_COUNT] = {
    [MODULE_NOT_SEARCHED] = {"the file has no names for it", nullptr},
    [MODULE_HAS_DEBUG_INFO] = {"no symbol covers these addresses", nullptr},
    [MODULE_HAS_SYMBOLS] = {"no symbol covers these addresses", "install its debug symbols, or use --symbols DIR"},
    [MODULE_STRIPPED] = {"it is stripped", "install its debug symbols, or use --symbols DIR or --debuginfod"},
    [MODULE_NOT_FOUND] = {"it was not found", "say where it is with --sysroot DIR or --symbols DIR"},
    [MODULE_MISMATCHED] = {"the file there is another build", "say where the recorded build is with --symbols DIR"},
    [MODULE_UNVERIFIED] = {"nothing shows the file there to be the one that ran", "if it is, use --sysroot /"},
};

struct stack_origin {
    uint32_t end;
    uint32_t module; /* To blame, or NO_ID. */
    double weight;
};

static void add_shortfall(struct quality *quality, double share, struct buffer *cause, const char *cure)
{
    vector_push(&quality->shortfalls,
                (struct shortfall){share, arena_copy(&quality->arena, buffer_bytes(cause)), cure});
    cause->count = 0;
}

static bool is_emulated(const struct profile *profile)
{
    return strcmp(profile_text(profile, profile->run.source), "emulate") == 0;
}

static const char *cure_for_stacks(const struct profile *profile, struct stack_origin origin)
{
    if (origin.end == STACK_BAD_FRAME && is_emulated(profile))
        return "`emulate` loses the callers of a fiber that moves, as goroutines do, and `sonde record` keeps them";
    if (origin.module != NO_ID && profile->modules.items[origin.module].kind == MODULE_JIT)
        return "have the runtime write a perf map and keep frame pointers (java -XX:+PreserveFramePointer)";
    return stack_ends[origin.end].cure;
}

static void explain_stacks(struct quality *quality, const struct profile *profile, struct stack_origin origin,
                           double share)
{
    AUTO_VECTOR struct buffer cause = {};
    if (origin.end == STACK_NOT_RECORDED && profile->edges.count) {
        buffer_append_string(&cause, "the file has a call graph but no stacks");
        add_shortfall(quality, share, &cause, "`sonde report --function NAME` shows callers and callees");
        return;
    }
    buffer_append_string(&cause, stack_ends[origin.end].cause ? stack_ends[origin.end].cause : "stacks are truncated");
    const char *module = origin.module == NO_ID ? "" : profile_module_name(profile, origin.module);
    if (stack_ends[origin.end].after_module)
        buffer_printf(&cause, "%s%s", *module ? module : "some module", stack_ends[origin.end].after_module);
    add_shortfall(quality, share, &cause, cure_for_stacks(profile, origin));
}

static void explain_names(struct quality *quality, const struct profile *profile, const struct module *module,
                          double share)
{
    AUTO_VECTOR struct buffer cause = {};
    if (module->kind == MODULE_UNKNOWN || module->kind == MODULE_JIT) {
        buffer_append_string(&cause, "no names for code outside every known binary");
        add_shortfall(
            quality, share, &cause,
            is_emulated(profile)
                ? "`sonde record` names JIT code from a perf map, and `emulate` does not"
                : "if it is JIT code, have the runtime write a perf map or a jitdump (node --perf-basic-prof)");
        return;
    }
    buffer_printf(&cause, "no names in %s", module->name ? profile_text(profile, module->name) : "some code");
    if (module->build_id) {
        buffer_append_string(&cause, " (build id ");
        buffer_append_hex(&cause, profile_bytes(profile, module->build_id));
        buffer_append_string(&cause, ")");
    }
    buffer_printf(&cause, ": %s", module_states[module->status].cause);
    const char *cure = module->kind == MODULE_KERNEL ? "give its vmlinux or a copy of its kallsyms with --kernel FILE"
                                                     : module_states[module->status].cure;
    add_shortfall(quality, share, &cause, cure);
    vector_last(&quality->shortfalls)->detail = module->detail ? profile_text(profile, module->detail) : nullptr;
}

static void judge_names(struct quality *quality, const struct profile *profile, const double *at_location, double all)
{
    AUTO_FREE double *unnamed = memory_zeroed(profile->modules.count, sizeof *unnamed);
    double named = 0, all_unnamed = 0;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const struct function *leaf = &profile->functions.items[profile_innermost_frame(profile, id)->function];
        *(leaf->flags & FUNCTION_UNNAMED ? &unnamed[leaf->module] : &named) += at_location[id];
    }
    for (uint32_t module = 0; module < profile->modules.count; module++) {
        all_unnamed += unnamed[module];
        if (unnamed[module] > 0)
            explain_names(quality, profile, &profile->modules.items[module], unnamed[module] / all);
    }
    quality->named = all > 0 ? named / (named + all_unnamed) : 1;
}

/* For each stack, the outermost stack below its root. */
static uint32_t *find_outermost(const struct profile *profile)
{
    uint32_t *outermost = memory_no_ids(profile->stacks.count);
    for (uint32_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++) {
        uint32_t parent = profile->stacks.items[id].parent;
        outermost[id] = stack_is_root(parent) ? id : outermost[parent];
    }
    return outermost;
}

static int compare_by_falling_share(const void *a, const void *b)
{
    return COMPARE(((const struct shortfall *)b)->share, ((const struct shortfall *)a)->share);
}

struct cut_stacks {
    VECTOR(struct stack_origin) origins;
    struct id_map ids;
    double weight;
};

static void add_cut_stack(struct cut_stacks *cut, const struct profile *profile, struct stack outermost, double weight)
{
    /* Once frames are hidden, the outermost that is left may not be where the walk ended. */
    bool blames = stack_ends[outermost.parent].after_module && !profile->run.self_extremes_void;
    uint32_t module = blames ? profile->locations.items[outermost.location].module : NO_ID;
    uint32_t id = id_map_intern(&cut->ids, id_pair(module, outermost.parent), (uint32_t)cut->origins.count);
    if (id == cut->origins.count)
        vector_push(&cut->origins, (struct stack_origin){outermost.parent, module});
    cut->origins.items[id].weight += weight;
    cut->weight += weight;
}

void quality_init(struct quality *quality, const struct profile *profile, uint16_t metric)
{
    *quality = (struct quality){};
    AUTO_FREE uint32_t *outermost = find_outermost(profile);
    AUTO_FREE double *at_location = memory_zeroed(profile->locations.count, sizeof *at_location);
    struct cut_stacks cut = {};
    double all = 0;
    vector_for_each (cost, &profile->costs) {
        if (cost->metric != metric)
            continue;
        quality->total = cost_add(quality->total, cost->value);
        quality->samples += cost->samples;
        double weight = fabs((double)cost->value);
        all += weight;
        at_location[profile->stacks.items[cost->stack].location] += weight;
        struct stack outer = profile->stacks.items[outermost[cost->stack]];
        if (outer.parent != STACK_WHOLE && cost->value)
            add_cut_stack(&cut, profile, outer, weight);
    }
    quality->complete_stacks = all > 0 ? (all - cut.weight) / all : 1;
    vector_for_each (origin, &cut.origins)
        explain_stacks(quality, profile, *origin, origin->weight / all);
    vector_deinit(&cut.origins);
    id_map_deinit(&cut.ids);
    judge_names(quality, profile, at_location, all);
    vector_sort(&quality->shortfalls, compare_by_falling_share);
}

void quality_deinit(struct quality *quality)
{
    vector_deinit(&quality->shortfalls);
    arena_deinit(&quality->arena);
}
