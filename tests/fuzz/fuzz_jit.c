/* A perf map and a jitdump that arrive in pieces, and lookups of what they describe. */
#include "formats/perf/jit_doubts.h"
#include "formats/perf/jit_formats.h"
#include "fuzz.h"

static void look_up_functions(struct jit_code *jit, struct profile *profile)
{
    uint32_t module = profile_module(profile, JIT_MODULE_PATH, (struct bytes){});
    for (size_t i = 0; i < MIN(jit->functions.count, 64); i++) {
        struct jit_function function = jit->functions.items[i];
        jit_code_locate(jit, profile, module, function.runtime_addr, LOCATION_EXECUTING, function.time - 1);
        jit_code_locate(jit, profile, module, function.runtime_addr + function.size, LOCATION_RETURN, function.time);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(profile_deinit) struct profile profile;
    profile_init(&profile, nullptr);
    struct jit_code *jit = jit_code_create();
    CLEANUP(jit_dump_parser_deinit) struct jit_dump_parser parser = {.knows_clock = size % 2};
    size_t map_used = 0, dump_used = 0;
    for (size_t part = 1; part <= 3; part++) {
        struct bytes so_far = {data, size * part / 3};
        map_used += jit_map_parse(jit, bytes_slice(so_far, map_used, SIZE_MAX), part, part == 3);
        dump_used += jit_dump_parse(&parser, jit, bytes_slice(so_far, dump_used, SIZE_MAX));
        jit->settled_time = part == 1 ? parser.latest_time / 2 : UINT64_MAX;
        look_up_functions(jit, &profile);
    }
    jit_code_settle(jit, &profile);
    CLEANUP(jit_doubts_deinit) struct jit_doubts doubts = {};
    jit_doubts_add_map(&doubts, 0, jit, false);
    jit_doubts_tell(&doubts, &profile, 0);
    jit_code_destroy(jit);
    return 0;
}
