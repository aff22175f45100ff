#include "formats/perf/early_names.h"

#include "binary/binary.h"

enum { FEWEST_NEW_LOCATIONS = 256 };

struct early_batch {
    struct binary *binary;
    VECTOR(uint64_t) elf_addrs;
};

static void *look_up(void *context)
{
    struct early_names *names = context;
    CLEANUP(symbolization_deinit) struct symbolization answers = {.without_lines = names->without_lines};
    vector_for_each (batch, &names->batches) {
        if (batch->elf_addrs.count)
            binary_symbolize(batch->binary, batch->elf_addrs.items, batch->elf_addrs.count, &answers);
        batch->elf_addrs.count = 0;
    }
    names->is_busy = false;
    return NULL;
}

void early_names_offer(struct early_names *names, const struct profile *profile)
{
    size_t new_count = profile->locations.count - names->locations_taken;
    if (new_count < FEWEST_NEW_LOCATIONS + names->locations_taken / 4 || names->is_busy || parallel_worker_count() == 1)
        return;
    background_task_wait(&names->task);
    size_t new_modules = profile->modules.count - names->batches.count;
    vector_extend(&names->batches, new_modules);
    while (names->locations_taken < profile->locations.count) {
        const struct location *location = &profile->locations.items[names->locations_taken++];
        const struct module *module = &profile->modules.items[location->module];
        uint64_t elf_addr;
        if (!module->binary || module->kind == MODULE_KERNEL || module->offsets_are_addresses ||
            !binary_address_of_offset(module->binary, location->offset, &elf_addr))
            continue;
        struct early_batch *batch = &names->batches.items[location->module];
        batch->binary = module->binary;
        vector_push(&batch->elf_addrs, elf_addr);
    }
    names->without_lines = profile->defers_lines;
    names->is_busy = true;
    background_task_start(&names->task, look_up, names);
}

void early_names_deinit(struct early_names *names)
{
    background_task_wait(&names->task);
    vector_for_each (batch, &names->batches)
        vector_deinit(&batch->elf_addrs);
    vector_deinit(&names->batches);
}
