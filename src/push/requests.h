/* Turns a profile into requests for Pyroscope's push API, each within the server's default limits. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

/* The server refuses what is over an hour old; this leaves time to send it. */
constexpr int64_t PUSH_OLDEST_NS = 55 * 60 * NS_PER_SECOND;

struct push_labels {
    const char *service;  /* Null takes the name of the first process. */
    string_vector others; /* Each is "NAME=VALUE". */
};

struct error *push_labels_check(const struct push_labels *labels);

/* `plain_size` is what the request counts for against the server's rate limit. */
typedef struct error *push_request_handler(void *context, struct bytes request, size_t plain_size);

/* Hands over the requests for one metric of a named profile, or with NO_ID for each metric, until one fails. */
struct error *push_requests_make(struct profile *profile, uint32_t metric, const struct push_labels *labels,
                                 push_request_handler *handler, void *context);
