/* What `sonde push` and `sonde record --push` share: their options, and the server that these describe. */
#pragma once
#include "cli/command.h"
#include "push/requests.h"
#include "push/server.h"

/* All but the URL, whose option differs between the two. */
extern const struct option_spec pushing_options[];
extern struct server_settings pushing_settings;
extern struct push_labels pushing_labels;

/* Checks the options and takes the credentials out of the environment. Sends nothing. */
struct error *pushing_open_server(struct server **out);
