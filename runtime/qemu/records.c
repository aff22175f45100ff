/* Interns records in the channel, with no lock, since a process may be killed at any moment. Two that race may each
 * add the same record, which does no harm. */
#include "plugin.h"

static struct record_header *header_of(uint32_t id)
{
    return (struct record_header *)&plugin.channel->pool[plugin.channel->record_starts[id]];
}

uint32_t record_intern(struct bytes bytes, bool *is_new)
{
    struct channel *channel = plugin.channel;
    _Atomic uint32_t *bucket = &channel->buckets[hash_bytes(bytes) % RECORD_BUCKETS];
    for (uint32_t id = *bucket; id; id = header_of(id)->next)
        if (bytes_equal(channel_record(channel, id), bytes))
            return id;

    uint32_t words = 1 + (uint32_t)((bytes.size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
    if (channel->record_count >= MAX_RECORDS - FIRST_RECORD || channel->pool_used >= RECORD_POOL_WORDS)
        return EVENT_LOST;
    uint32_t id = FIRST_RECORD + channel->record_count++, start = 1 + atomic_fetch_add(&channel->pool_used, words);
    if (id >= MAX_RECORDS || start + words > RECORD_POOL_WORDS)
        return EVENT_LOST;
    channel->record_starts[id] = start;
    struct record_header *header = header_of(id);
    header->size = (uint32_t)bytes.size;
    memcpy(header + 1, bytes.data, bytes.size);
    header->next = *bucket;
    while (!atomic_compare_exchange_weak(bucket, &header->next, id))
        continue;
    if (is_new)
        *is_new = true;
    return id;
}

uint32_t record_text(const char *text)
{
    return record_intern((struct bytes){(const uint8_t *)text, strlen(text) + 1}, nullptr);
}
