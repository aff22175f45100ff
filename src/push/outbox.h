/* A bounded folder of requests, and a thread that sends them, oldest first, so that a slow or absent server holds up
 * nothing else. Several Sondes may share a folder, and one takes over what another left. Only files that Sonde wrote
 * for this very server and tenant are ever sent or deleted. */
#pragma once
#include "push/server.h"

struct outbox;

struct outbox_tally {
    uint64_t sent, refused, overflowed, expired, waiting;
};

/* Borrows the server. `destination` is anything that tells it from other servers and tenants. */
struct error *outbox_create(struct server *server, const char *destination, const char *folder, uint64_t size_limit,
                            struct outbox **out);
/* Never waits for the server. Drops the oldest requests to make room. */
struct error *outbox_add(struct outbox *outbox, struct bytes request, size_t plain_size);
/* Goes on sending for at most `grace_ns`, then stops the thread. */
void outbox_close(struct outbox *outbox, uint64_t grace_ns);
/* Also appends why the latest attempt failed, if it did. */
struct outbox_tally outbox_tally(struct outbox *outbox, struct buffer *reason);
void outbox_destroy(struct outbox *outbox); /* Accepts null. */
