#include "render/html.h"
#include "formats/format.h"

static struct error *write_html(const struct export_request *request, FILE *out)
{
    const char *directory = request->source_directory;
    struct annotator_options options = {
        .without_source = !request->with_source,
        .source_directories = {.items = &directory, .count = directory != NULL},
    };
    html_write(request->profile, request->metric, &options, out);
    return NULL;
}

const struct format html_format = {.name = "html", .write = write_html, .writes_events = true, .writes_code = true};
