/* The launcher of `sonde trace`, reading shared memory that the program has overwritten. */
#include "base/file.h"
#include "binary/finder.h"
#include "collect/tracing/session.h"
#include "fuzz.h"

/* Each byte becomes a word, so that ids which lead somewhere are common. */
static uint32_t word_of(uint8_t byte, uint32_t first_id)
{
    enum { BLOCK_IDS = 8 };
    if (byte < 128)
        return byte;
    return byte < 248 ? first_id + (byte - 128u) * BLOCK_IDS : UINT32_MAX >> (byte - 248) * 4;
}

static void fill(struct shared_memory *memory, const uint8_t *data, size_t size)
{
    uint32_t first_id = (uint32_t)(memory->state->used / CONTEXT_ID_UNIT);
    uint32_t *words = shared_memory_at(memory, first_id, size * sizeof *words);
    for (size_t i = 0; i < size; i++)
        words[i] = word_of(data[i], first_id);
    memory->state->newest_record = first_id;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct trace_options options = {
        .counts_only = data[0] % 3 == 0, .timeline = data[0] % 3 == 1, .system_clock = true};
    struct binary_finder *finder = binary_finder_create(&(struct binary_search){0});
    const char *path = fuzz_write_file("trace.sonde", (struct bytes){0});
    struct recording recording;
    struct session session;
    if (recording_init(&recording, "trace", path, NULL, finder) || session_init(&session, &recording, &options))
        abort();
    fill(&session.memory, data + 1, size - 1);
    messages_read(&session);
    lives_watch_process(&session, 0);
    recording.end_ns = recording.start_ns + NS_PER_SECOND;
    results_collect(&session);
    session_deinit(&session);

    /* Whatever was there, the file must be one that Sonde reads. */
    AUTO_VECTOR struct buffer written = {0};
    struct profile read_back;
    profile_init(&read_back, finder);
    recording.output.published = true;
    AUTO_FREE char *unnamed = memory_printf("/proc/self/fd/%d", recording.output.fd);
    if (recording_finish(&recording) || file_read(unnamed, &written) ||
        sonde_file_read(&read_back, buffer_bytes(&written)))
        abort();
    fuzz_profile((struct input){"-", buffer_bytes(&written)}, size);
    profile_deinit(&read_back);
    recording_deinit(&recording);
    binary_finder_destroy(finder);
    return 0;
}
