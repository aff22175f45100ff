#include "formats/perf/early_names.h"

#include "binary/binary.h"

struct early_batch {
    struct binary *binary;
    VECTOR(uint64_t) elf_addrs;
};

static void *look_up(void *context)
{
    const struct early_names *names = context;
    CLEANUP(symbolization_deinit) struct symbolization answers = {0};
    vector_for_each (batch, &names->batches)
        if (batch->binary)
            binary_symbolize(batch->binary, batch->elf_addrs.items, batch->elf_addrs.count, &answers);
    return NULL;
}

void early_names_start(struct early_names *names, const struct profile *profile)
{
    if (parallel_worker_count() == 1)
        return;
    vector_extend(&names->batches, profile->modules.count);
    vector_for_each (location, &profile->locations) {
        const struct module *module = &profile->modules.items[location->module];
        uint64_t elf_addr;
        if (!module->binary || module->kind == MODULE_KERNEL || module->offsets_are_addresses ||
            !binary_address_of_offset(module->binary, location->offset, &elf_addr))
            continue;
        struct early_batch *batch = &names->batches.items[location->module];
        batch->binary = module->binary;
        vector_push(&batch->elf_addrs, elf_addr);
    }
    background_task_start(&names->task, look_up, names);
}

void early_names_deinit(struct early_names *names)
{
    background_task_wait(&names->task);
    vector_for_each (batch, &names->batches)
        vector_deinit(&batch->elf_addrs);
    vector_deinit(&names->batches);
}
