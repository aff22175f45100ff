#include "cli/pushing.h"

#include "base/file.h"
#include "formats/text_lines.h"

#define CREDENTIALS_VARIABLE "SONDE_PUSH_CREDENTIALS"

struct server_settings pushing_settings;
struct push_labels pushing_labels;
static const char *credentials_path;

const struct option_spec pushing_options[] = {
    {"service", 0, OPTION_STRING, &pushing_labels.service, "NAME", "the service's name; by default the program's"},
    {"label", 0, OPTION_STRINGS, &pushing_labels.others, "NAME=VALUE", "another label for the server"},
    {"tenant", 0, OPTION_STRING, &pushing_settings.tenant, "ID", "the tenant, on a server that has several"},
    {"credentials", 0, OPTION_STRING, &credentials_path, "FILE",
     "USER:PASSWORD or a token; or set " CREDENTIALS_VARIABLE},
    {"ca-file", 0, OPTION_STRING, &pushing_settings.ca_file, "FILE", "trust this certificate authority"},
    {},
};

static struct error *read_credentials(struct buffer *out)
{
    const char *variable = getenv(CREDENTIALS_VARIABLE);
    AUTO_VECTOR struct buffer text = {};
    /* The path stays out of the message, in case the secret itself was typed there. */
    if (credentials_path)
        TRY(error_wrap(file_read(credentials_path, &text), "the file given to --credentials"));
    else if (variable)
        buffer_append_string(&text, variable);
    unsetenv(CREDENTIALS_VARIABLE); /* A measured program has no business with it. */

    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init(&lines, buffer_bytes(&text));
    struct bytes line;
    if (text_lines_next_or_comment(&lines, &line))
        buffer_append(out, line.data, line.size);
    if ((credentials_path && out->count == 0) || text_lines_next_or_comment(&lines, &line))
        return error_create("the credentials must be one line: USER:PASSWORD, or a token");
    return nullptr;
}

struct error *pushing_open_server(struct server **out)
{
    TRY(push_labels_check(&pushing_labels));
    AUTO_VECTOR struct buffer credentials = {};
    TRY(read_credentials(&credentials));
    struct server_settings settings = pushing_settings;
    settings.credentials = credentials.count ? buffer_string(&credentials) : nullptr;
    return server_create(&settings, out);
}
