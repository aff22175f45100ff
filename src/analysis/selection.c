#include "analysis/selection.h"

#include "analysis/stack_rewrite.h"
#include "base/buffer.h"
#include "base/pattern.h"
#include "profile/naming.h"

#include <stdio.h>

/* "cycles" also finds "cycles:u" and "cpu_core/cycles/", and "wall" finds "wall-time". */
static bool names_event(const char *typed, const char *name)
{
    const char *found = strstr(name, typed);
    return found && (found == name || found[-1] == '/') &&
           (strchr(":/", found[strlen(typed)]) || strcmp(found + strlen(typed), "-time") == 0);
}

struct error *selection_find_metric(const struct selection *selection, const struct profile *profile, uint16_t *out)
{
    *out = 0;
    if (!selection->metric)
        return nullptr;
    AUTO_VECTOR struct buffer known = {};
    size_t near_matches = 0;
    for (size_t i = 0; i < profile->metrics.count; i++) {
        const char *name = profile_text(profile, profile->metrics.items[i].name);
        buffer_printf(&known, "%s%s", i ? ", " : "", name);
        if (!names_event(selection->metric, name))
            continue;
        *out = (uint16_t)i;
        if (strcmp(name, selection->metric) == 0)
            return nullptr;
        near_matches++;
    }
    if (near_matches == 1)
        return nullptr;
    return error_create("%s metric is called '%s'; choose from %s", near_matches ? "more than one" : "no",
                        selection->metric, buffer_string(&known));
}

static bool hides_functions(const struct selection *selection)
{
    return selection->hide.count || selection->no_system || selection->native_only;
}

static bool filters_stacks(const struct selection *selection)
{
    return selection->focus.count || selection->ignore.count;
}

bool selection_changes_cost(const struct selection *selection)
{
    return selection->time || selection->pids.count || selection->threads.count || filters_stacks(selection) ||
           hides_functions(selection) || selection->no_inline || selection->fold_recursion || selection->lump.count;
}

/* Each of `wanted` is a name, or numbers with commas between. */
static bool is_listed(const string_vector *wanted, int32_t number, const char *name)
{
    char item[16];
    snprintf(item, sizeof item, ",%d,", number);
    vector_for_each (text, wanted) {
        AUTO_FREE char *list = memory_printf(",%s,", *text);
        if (strcmp(*text, name) == 0 || strstr(list, item))
            return true;
    }
    return wanted->count == 0;
}

static bool process_is_selected(const struct selection *selection, const struct profile *profile, uint32_t id)
{
    const struct process *process = &profile->processes.items[id];
    return is_listed(&selection->pids, process->pid, profile_text(profile, process->name));
}

static void select_threads(const struct selection *selection, struct profile *profile)
{
    AUTO_FREE bool *kept = memory_zeroed(profile->threads.count, sizeof *kept);
    bool any_kept = false;
    for (size_t id = 0; id < profile->threads.count; id++) {
        const struct thread *thread = &profile->threads.items[id];
        kept[id] = process_is_selected(selection, profile, thread->process) &&
                   is_listed(&selection->threads, thread->tid, profile_text(profile, thread->name));
        any_kept |= kept[id];
        if (thread->stands_for_all && selection->threads.count)
            profile_add_note(profile, true,
                             "This file does not say which thread ran each function, so --thread leaves none.");
    }
    if (!any_kept)
        profile_add_note(profile, true, "No thread matches --pid and --thread; `sonde report --by thread` lists them.");
    vector_keep_if(row, &profile->costs, kept[row->thread]);
    vector_keep_if(row, &profile->samples, kept[row->thread]);
    vector_keep_if(row, &profile->spans, kept[row->thread]);
    vector_keep_if(row, &profile->call_counts, kept[row->thread]);
    vector_keep_if(row, &profile->edges, kept[row->thread]);
    vector_keep_if(row, &profile->totals, kept[row->thread]);
    vector_keep_if(row, &profile->marks, row->thread == NO_ID || kept[row->thread]);
    vector_keep_if(row, &profile->figures, row->owner_kind != OWNER_THREAD || kept[row->owner]);
    vector_keep_if(row, &profile->figures,
                   row->owner_kind != OWNER_PROCESS || process_is_selected(selection, profile, row->owner));
    profile_forget_indexes(profile);
}

/* A program's own name is left out: it is too often also the name of one of its functions. */
static bool matches_library(const struct pattern *pattern, const struct profile *profile, uint32_t module)
{
    const char *name = profile_module_name(profile, module);
    bool is_library = profile->modules.items[module].kind != MODULE_PROGRAM || strstr(name, ".so");
    return is_library && *name && pattern_matches_start(pattern, name);
}

/* Sets `matched` for each function that any of the patterns picks. */
static struct error *match_functions(struct profile *profile, const char *option, const string_vector *patterns,
                                     bool *matched)
{
    AUTO_FREE bool *module_matched = memory_zeroed(profile->modules.count, sizeof *module_matched);
    vector_for_each (text, patterns) {
        struct pattern pattern;
        TRY(pattern_init(&pattern, option, *text));
        for (uint32_t id = 0; id < profile->modules.count; id++)
            module_matched[id] = matches_library(&pattern, profile, id);
        bool any = false;
        for (uint32_t id = 0; id < profile->functions.count; id++)
            if (module_matched[profile->functions.items[id].module] ||
                pattern_matches_name(&pattern, profile_function_name(profile, id)))
                any = matched[id] = true;
        pattern_deinit(&pattern);
        if (!any)
            profile_add_note(profile, true, "%s '%s' matches no function or library.", option, *text);
    }
    return nullptr;
}

enum { HAS_FOCUS = 1, HAS_IGNORED = 2 };

/* The shortest and longest calls of a context say nothing of what is left once one of its callees is ignored. */
static void void_partial_extremes(struct profile *profile, const uint8_t *in_stack)
{
    AUTO_FREE bool *is_partial = memory_zeroed(profile->stacks.count, sizeof *is_partial);
    for (size_t id = profile->stacks.count; id-- > STACK_ROOT_COUNT;)
        is_partial[profile->stacks.items[id].parent] |= is_partial[id] || in_stack[id] & HAS_IGNORED;
    vector_for_each (row, &profile->call_counts)
        if (is_partial[row->stack])
            row->extremes = (struct call_extremes){.total_min = UINT64_MAX, .self_min = UINT64_MAX};
}

static struct error *select_stacks(const struct selection *selection, struct profile *profile)
{
    AUTO_FREE bool *focused = memory_zeroed(profile->functions.count, sizeof *focused);
    AUTO_FREE bool *ignored = memory_zeroed(profile->functions.count, sizeof *ignored);
    TRY(match_functions(profile, "--focus", &selection->focus, focused));
    TRY(match_functions(profile, "--ignore", &selection->ignore, ignored));

    AUTO_FREE uint8_t *in_location = memory_zeroed(profile->locations.count, 1);
    for (size_t id = 0; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        for (uint32_t i = 0; i < location->frame_count; i++) {
            uint32_t function = profile_frames_of(profile, location)[i].function;
            in_location[id] |= (focused[function] ? HAS_FOCUS : 0) | (ignored[function] ? HAS_IGNORED : 0);
        }
    }
    AUTO_FREE uint8_t *in_stack = memory_zeroed(profile->stacks.count, 1);
    for (size_t id = STACK_ROOT_COUNT; id < profile->stacks.count; id++)
        in_stack[id] = in_stack[profile->stacks.items[id].parent] | in_location[profile->stacks.items[id].location];

    uint8_t wanted = selection->focus.count ? HAS_FOCUS : 0;
    vector_keep_if(row, &profile->costs, in_stack[row->stack] == wanted);
    vector_keep_if(row, &profile->samples, in_stack[row->stack] == wanted);
    vector_keep_if(row, &profile->spans, in_stack[row->stack] == wanted);
    vector_keep_if(row, &profile->call_counts, in_stack[row->stack] == wanted);
    vector_keep_if(row, &profile->edges, (in_location[row->caller] | in_location[row->callee]) == wanted);
    vector_keep_if(row, &profile->totals, in_location[row->location] == wanted);
    if (selection->ignore.count && profile->run.has_call_extremes)
        void_partial_extremes(profile, in_stack);
    if (selection->focus.count && profile->call_counts.count)
        profile_add_note(profile, false, "With --focus, calls are counted from the matching functions down.");
    profile_forget_indexes(profile);
    return nullptr;
}

static struct error *hide_frames(const struct selection *selection, struct profile *profile)
{
    AUTO_FREE bool *hidden = memory_zeroed(profile->functions.count, sizeof *hidden);
    TRY(match_functions(profile, "--hide", &selection->hide, hidden));
    for (size_t id = 0; id < profile->functions.count; id++) {
        enum module_kind kind = profile->modules.items[profile->functions.items[id].module].kind;
        hidden[id] |= selection->no_system && (kind == MODULE_SYSTEM || kind == MODULE_KERNEL);
        hidden[id] |= selection->native_only && kind == MODULE_INTERPRETED;
    }
    bool only_system = selection->no_system && !selection->hide.count;
    stacks_hide_frames(profile, hidden, selection->no_inline, only_system ? "[system]" : "[hidden]");
    return nullptr;
}

static struct error *lump_modules(const char *what, struct profile *profile)
{
    bool is_kernel = strcmp(what, "kernel") == 0;
    if (!is_kernel && strcmp(what, "libraries") != 0)
        return error_usage("--lump takes kernel or libraries, not '%s'", what);
    uint32_t lump =
        profile_named_location(profile, is_kernel ? "[kernel]" : "[libraries]",
                               is_kernel ? MODULE_KERNEL : MODULE_SYSTEM, is_kernel ? "[kernel]" : "[libraries]");
    AUTO_FREE bool *lumped = memory_zeroed(profile->modules.count, sizeof *lumped);
    for (uint32_t id = 0; id < profile->modules.count; id++) {
        enum module_kind kind = profile->modules.items[id].kind;
        bool is_library = kind == MODULE_SYSTEM || strstr(profile_module_name(profile, id), ".so");
        lumped[id] = is_kernel ? kind == MODULE_KERNEL : is_library;
    }
    stacks_lump_modules(profile, lumped, lump);
    return nullptr;
}

/* Stated edges and totals describe the whole run, so they give way to the stacks once those are changed. */
static void drop_stated_figures(const struct selection *selection, struct profile *profile)
{
    bool reshapes = filters_stacks(selection) || hides_functions(selection) || selection->lump.count;
    if (profile->window.active)
        profile->call_counts.count = profile->run.has_calls = profile->run.has_call_extremes = 0;
    if (profile->window.active || ((reshapes || selection->fold_recursion) && profile_has_callers(profile)))
        profile->edges.count = profile->totals.count = 0;
    else if (reshapes && !selection->native_only && !profile_has_callers(profile) && profile->costs.count)
        profile_add_note(profile, false,
                         "This profile has no call stacks, so the selection sees each function alone, and totals are "
                         "those of the whole run.");
}

struct error *selection_apply(const struct selection *selection, struct profile *profile)
{
    profile_prepare_names(profile, !selection->no_demangle);
    drop_stated_figures(selection, profile);
    if (selection->pids.count || selection->threads.count)
        select_threads(selection, profile);
    if (filters_stacks(selection))
        TRY(select_stacks(selection, profile));
    if (hides_functions(selection) || selection->no_inline)
        TRY(hide_frames(selection, profile));
    vector_for_each (what, &selection->lump)
        TRY(lump_modules(*what, profile));
    if (selection->fold_recursion)
        stacks_fold_recursion(profile);
    return nullptr;
}
