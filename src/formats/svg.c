#include "render/svg.h"
#include "formats/format.h"

static struct error *write_svg(const struct export_request *request, FILE *out)
{
    svg_write_flame_graph(request->profile, request->metric, out);
    return nullptr;
}

const struct format svg_format = {.name = "svg", .write = write_svg, .detail = DETAIL_FUNCTIONS};
