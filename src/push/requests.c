#include "push/requests.h"

#include "base/gzip.h"
#include "formats/pprof/pprof.h"
#include "formats/protobuf.h"
#include "render/text.h"

#include <ctype.h>
#include <sys/random.h>

enum {
    MOST_SAMPLES = 16000,
    LARGEST_PROFILE = 1000000, /* Half the server's burst, so that two hosts of one tenant fit at once. */
    MOST_LABELS = 28,          /* Of 30, with the two that are always sent. */
    LONGEST_LABEL_NAME = 1024,
    LONGEST_LABEL_VALUE = 2048,
    GZIP_LEVEL = 3,
};

enum { REQUEST_SERIES = 1 };
enum { SERIES_LABEL = 1, SERIES_SAMPLE = 2 };
enum { LABEL_NAME = 1, LABEL_VALUE = 2 };
enum { SAMPLE_PROFILE = 1, SAMPLE_ID = 2 };

static bool is_label_value(const char *text)
{
    uint32_t code_point;
    size_t size = 1;
    for (struct bytes rest = bytes_of_string(text); rest.size && size; rest = bytes_slice(rest, size, SIZE_MAX))
        size = utf8_decode(rest, &code_point);
    return size && *text && strlen(text) <= LONGEST_LABEL_VALUE;
}

static struct error *check_label(const struct push_labels *labels, size_t index)
{
    const char *label = labels->others.items[index];
    size_t length = 0;
    while (isalpha((unsigned char)label[length]) || label[length] == '_' ||
           (length && isdigit((unsigned char)label[length])))
        length++;
    if (length == 0 || length > LONGEST_LABEL_NAME || label[length] != '=' || !is_label_value(label + length + 1))
        return error_usage("--label takes NAME=VALUE, with a name of letters, digits and _, and a value of up to %d "
                           "bytes of UTF-8, not '%s'",
                           LONGEST_LABEL_VALUE, label);
    if (strncmp(label, "__", 2) == 0 || strncmp(label, "service_name=", length + 1) == 0)
        return error_usage("the label %.*s is reserved; --service names the service", (int)length, label);
    for (size_t earlier = 0; earlier < index; earlier++)
        if (strncmp(labels->others.items[earlier], label, length + 1) == 0)
            return error_usage("the label %.*s is given twice", (int)length, label);
    return nullptr;
}

struct error *push_labels_check(const struct push_labels *labels)
{
    if (labels->service && !is_label_value(labels->service))
        return error_usage("--service takes up to %d bytes of UTF-8", LONGEST_LABEL_VALUE);
    if (labels->others.count > MOST_LABELS)
        return error_usage("the server takes at most %d labels", MOST_LABELS);
    for (size_t i = 0; i < labels->others.count; i++)
        TRY(check_label(labels, i));
    return nullptr;
}

static void append_label(struct buffer *series, struct bytes name, const char *value)
{
    AUTO_VECTOR struct buffer label = {};
    protobuf_append_bytes(&label, LABEL_NAME, name);
    protobuf_append_bytes(&label, LABEL_VALUE, bytes_of_string(value));
    protobuf_append_part(series, SERIES_LABEL, &label);
}

/* What the server files the metric under. */
static char *series_name(const char *metric)
{
    if (strcmp(metric, "cpu") == 0 || strncmp(metric, "cpu-time", 8) == 0 || strncmp(metric, "cpu-clock", 9) == 0 ||
        strncmp(metric, "task-clock", 10) == 0)
        return memory_printf("process_cpu");
    char *name = strcmp(metric, "wall-time") == 0 ? memory_printf("wall") : memory_printf("process_%.100s", metric);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '_';
    return name;
}

static const char *default_service(const struct profile *profile)
{
    vector_for_each (process, &profile->processes)
        if (is_label_value(profile_text(profile, process->name)))
            return profile_text(profile, process->name);
    return "unnamed";
}

static void append_labels(struct buffer *series, const struct profile *profile, uint16_t metric,
                          const struct push_labels *labels)
{
    AUTO_FREE char *name = series_name(profile_text(profile, profile->metrics.items[metric].name));
    append_label(series, bytes_of_string("__name__"), name);
    append_label(series, bytes_of_string("service_name"), labels->service ? labels->service : default_service(profile));
    vector_for_each (label, &labels->others) {
        const char *value = strchr(*label, '=') + 1;
        append_label(series, bytes_slice(bytes_of_string(*label), 0, (size_t)(value - 1 - *label)), value);
    }
}

static void append_uuid(struct buffer *out)
{
    uint8_t bits[16] = {};
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        return;
    bits[6] = (bits[6] & 0x0f) | 0x40;
    bits[8] = (bits[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < sizeof bits; i++)
        buffer_printf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bits[i]);
}

/* One profile to a request, since a batch can partly succeed. */
static void build_request(struct buffer *request, struct bytes labels, struct bytes pprof)
{
    AUTO_VECTOR struct buffer part = {};
    AUTO_VECTOR struct buffer sample = {};
    AUTO_VECTOR struct buffer series = {};
    buffer_append_gzip(&part, pprof, GZIP_LEVEL);
    protobuf_append_part(&sample, SAMPLE_PROFILE, &part);
    append_uuid(&part);
    protobuf_append_part(&sample, SAMPLE_ID, &part);
    buffer_append(&series, labels.data, labels.size);
    protobuf_append_part(&series, SERIES_SAMPLE, &sample);
    protobuf_append_part(request, REQUEST_SERIES, &series);
}

static struct error *make_for_metric(const struct pprof_encoder *encoder, struct bytes labels,
                                     push_request_handler *handler, void *context)
{
    AUTO_VECTOR struct buffer pprof = {};
    AUTO_VECTOR struct buffer request = {};
    size_t total = pprof_encoder_sample_count(encoder), count = MOST_SAMPLES;
    for (size_t first = 0; first < total;) {
        pprof.count = request.count = 0;
        count = MIN(count, total - first);
        pprof_encode(encoder, first, count, &pprof);
        if (pprof.count > LARGEST_PROFILE && count > 1) {
            count = MAX(count * LARGEST_PROFILE / pprof.count * 4 / 5, 1);
            continue;
        }
        build_request(&request, labels, buffer_bytes(&pprof));
        TRY(handler(context, buffer_bytes(&request), pprof.count));
        first += count;
        if (pprof.count < LARGEST_PROFILE / 2)
            count = MIN(count * 2, MOST_SAMPLES);
    }
    return nullptr;
}

struct error *push_requests_make(struct profile *profile, uint32_t metric, const struct push_labels *labels,
                                 push_request_handler *handler, void *context)
{
    for (uint32_t id = 0; id < profile->metrics.count; id++) {
        if (metric != NO_ID && metric != id)
            continue;
        AUTO_VECTOR struct buffer encoded_labels = {};
        append_labels(&encoded_labels, profile, id, labels);
        struct pprof_encoder *encoder;
        TRY(pprof_encoder_create(&(struct export_request){profile, id, .metric_chosen = true}, PPROF_FOR_SERVER,
                                 &encoder));
        struct error *error = make_for_metric(encoder, buffer_bytes(&encoded_labels), handler, context);
        pprof_encoder_destroy(encoder);
        TRY(error);
    }
    return nullptr;
}
