/* Posts to a Pyroscope server's push API, through libcurl, which is loaded on first use. TLS is always verified, and
 * redirects are not followed. One thread at a time may post. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

#include <stdatomic.h>

struct server_settings {
    const char *url;
    const char *tenant;      /* or null */
    const char *credentials; /* "USER:PASSWORD", a bearer token, or null. */
    const char *ca_file;     /* or null */
};

struct server;

/* Checks the settings, and sends nothing. */
struct error *server_create(const struct server_settings *settings, struct server **out);
void server_destroy(struct server *server); /* Accepts null. */

enum post_outcome {
    POST_ACCEPTED,
    POST_DEFERRED, /* The same request may succeed later. */
    POST_REFUSED,
};

/* One attempt, which any thread may cut short by setting `cancelled`. Unless accepted, `reason` is set. */
enum post_outcome server_post(struct server *server, struct bytes request, const atomic_bool *cancelled,
                              struct buffer *reason);

/* How long to leave the server alone after `failures` attempts in a row have failed, or else after it accepted
 * a request of `plain_size`, so as to stay under its rate limit. */
uint64_t server_pause_ns(unsigned failures, size_t plain_size);
