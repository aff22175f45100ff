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
    struct profile *profile = request->profile;
    struct sonde_writer *writer = sonde_writer_create(profile, fileno(out), request->output_name);
    vector_for_each (sample, &profile->samples)
        profile->listener.sample(writer, sample);
    vector_for_each (span, &profile->spans)
        profile->listener.span(writer, span);
    struct error *error = sonde_writer_finish(writer);
    sonde_writer_destroy(writer);
    return error;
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
