#include "formats/perf/early_names.h"

#include "binary/binary.h"

enum { FEWEST_NEW_LOCATIONS = 256 };

struct early_batch {
    struct binary *binary;
    VECTOR(uint64_t) elf_addrs;
};

static int compare_by_falling_size(const void *a, const void *b)
{
    return COMPARE(((const struct early_batch *)b)->elf_addrs.count, ((const struct early_batch *)a)->elf_addrs.count);
}

static void *look_up(void *context)
{
    struct early_names *names = context;
    CLEANUP(symbolization_deinit) struct symbolization answers = {.without_lines = names->without_lines};
    vector_keep_if(batch, &names->batches, batch->binary);
    vector_sort(&names->batches, compare_by_falling_size);
    vector_for_each (batch, &names->batches) {
        binary_symbolize(batch->binary, batch->elf_addrs.items, batch->elf_addrs.count, &answers);
        vector_deinit(&batch->elf_addrs);
    }
    names->batches.count = 0;
    names->is_busy = false;
    return nullptr;
}

void early_names_offer(struct early_names *names, const struct profile *profile)
{
    size_t new_count = profile->locations.count - names->locations_taken;
    if (new_count < FEWEST_NEW_LOCATIONS + names->locations_taken / 4 || names->is_busy || parallel_worker_count() == 1)
        return;
    background_task_wait(&names->task);
    vector_extend(&names->batches, profile->modules.count);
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
