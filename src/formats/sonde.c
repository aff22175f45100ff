#include "formats/format.h"
#include "profile/sonde_file.h"

static bool recognize(const struct input *input)
{
    return sonde_file_recognize(input->bytes);
}

static struct error *read_sonde(struct profile *profile, const struct input *input)
{
    return sonde_file_read(profile, input->bytes);
}

static struct error *write_sonde(const struct export_request *request, FILE *out)
{
    return sonde_file_write(request->profile, fileno(out), request->output_name);
}

const struct format sonde_format = {
    .name = "sonde",
    .recognize = recognize,
    .read = read_sonde,
    .write = write_sonde,
    .writes_events = true,
    .writes_code = true,
    .is_binary = true,
};
