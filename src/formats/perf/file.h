/* The container of a perf.data file: its events, its feature sections and where its records are. In pipe mode the
 * first two arrive as records. It borrows the input's bytes. */
#pragma once
#include "base/file.h"
#include "formats/format.h"
#include "formats/perf/records.h"

/* The records that perf and simpleperf add to the kernel's. */
enum tool_record {
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_SIMPLEPERF_FIRST = 32768,
    RECORD_SPLIT = 32772,
    RECORD_SPLIT_END = 32773,
    RECORD_EVENT_IDS = 32774,
};

enum perf_feature {
    FEATURE_BUILD_IDS = 2,
    FEATURE_HOST = 3,
    FEATURE_RELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCH = 6,
    FEATURE_CPU = 8,
    FEATURE_COMMAND = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_DIRECTORY = 24,
    FEATURE_CLOCK = 29,
    FEATURE_SIMPLEPERF_FILES = 128,
    FEATURE_SIMPLEPERF_INFO = 129,
    FEATURE_SIMPLEPERF_FILES2 = 132,
    FEATURE_COUNT = 256,
};

struct perf_file {
    struct perf_events events;
    VECTOR(const char *) given_names; /* By event; null where no record has named it. */
    struct cursor features[FEATURE_COUNT];
    struct bytes data;
    VECTOR(struct mapped_file) parts; /* The other files of a recording made with --threads. */
    struct mapped_file header_file;   /* When the input is that recording's directory. */
    char *path, *directory;           /* Null for standard input. */
    struct arena arena;
    bool is_mapped; /* Of `data`, as of an input. */
    bool is_pipe;
    bool is_unfinished;      /* perf was killed before it wrote the size of the data. */
    uint64_t missing_data;   /* Bytes of records that the header promises and the file lacks. */
    size_t missing_features; /* Sections that lie outside the file. */
};

bool perf_file_recognize(const struct input *input);
struct error *perf_file_init(struct perf_file *file, const struct input *input);
void perf_file_deinit(struct perf_file *file);

/* Learns what a tool's record says of the events or the features; ignores any other. False if it is damaged. */
bool perf_file_take_record(struct perf_file *file, const struct perf_record *record);

/* A feature that is one string; "" when it is absent. */
const char *perf_file_string(const struct perf_file *file, enum perf_feature feature);
const char *perf_take_string(struct cursor *cursor);
enum isa perf_file_isa(const struct perf_file *file);
bool perf_file_is_simpleperf(const struct perf_file *file);
/* The name that perf shows. It lives as long as the file. */
const char *perf_file_event_name(struct perf_file *file, uint32_t event);

struct perf_build_id {
    const char *path;
    struct bytes id;
    bool is_kernel;
};

/* The entries of the build-id feature are records too. False at its end. */
bool perf_next_build_id(const struct perf_file *file, struct cursor *table, struct perf_record *out);
/* False if it is damaged or belongs to a guest. */
bool perf_parse_build_id(const struct perf_record *record, struct perf_build_id *out);

/* Prints the header, the events, the features and each record. */
struct error *perf_file_dump(const struct input *input, FILE *out);
