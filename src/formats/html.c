#include "render/html.h"
#include "formats/format.h"

static struct error *write_html(const struct export_request *request, FILE *out)
{
    html_write(request->profile, request->metric, &request->annotation, out);
    return nullptr;
}

const struct format html_format = {.name = "html", .write = write_html, .writes_events = true, .writes_code = true};
