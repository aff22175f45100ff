/* The field numbers of pprof's profile.proto, and the conventions that the reader and the writer share. */
#pragma once

enum {
    PPROF_SAMPLE_TYPE = 1,
    PPROF_SAMPLE,
    PPROF_MAPPING,
    PPROF_LOCATION,
    PPROF_FUNCTION,
    PPROF_STRING,
    PPROF_DROP_FRAMES,
    PPROF_KEEP_FRAMES,
    PPROF_TIME_NANOS,
    PPROF_DURATION_NANOS,
    PPROF_PERIOD_TYPE,
    PPROF_PERIOD,
    PPROF_COMMENT,
    PPROF_DEFAULT_SAMPLE_TYPE,
    PPROF_DOC_URL,
    PPROF_FIELD_COUNT,
};

enum { PPROF_TYPE_NAME = 1, PPROF_TYPE_UNIT, PPROF_TYPE_FIELD_COUNT };
enum { PPROF_SAMPLE_LOCATION = 1, PPROF_SAMPLE_VALUE, PPROF_SAMPLE_LABEL };
enum { PPROF_LABEL_KEY = 1, PPROF_LABEL_TEXT, PPROF_LABEL_NUMBER, PPROF_LABEL_FIELD_COUNT };
enum { PPROF_LINE_FUNCTION = 1, PPROF_LINE_NUMBER, PPROF_LINE_FIELD_COUNT };

/* Mappings, locations and functions all have their id first. */
enum { PPROF_ID = 1 };
enum { PPROF_LOCATION_MAPPING = 2, PPROF_LOCATION_ADDRESS, PPROF_LOCATION_LINE, PPROF_LOCATION_FIELD_COUNT };

enum {
    PPROF_MAPPING_START = 2,
    PPROF_MAPPING_LIMIT,
    PPROF_MAPPING_FILE_OFFSET,
    PPROF_MAPPING_PATH,
    PPROF_MAPPING_BUILD_ID,
    PPROF_MAPPING_HAS_FUNCTIONS,
    PPROF_MAPPING_HAS_FILES,
    PPROF_MAPPING_HAS_LINES,
    PPROF_MAPPING_HAS_INLINING,
    PPROF_MAPPING_FIELD_COUNT,
};

/* A pprof function has one file. Code of a function in further files is written as further entries that follow its
 * own, with the same name and no system name; the reader joins them again. */
enum {
    PPROF_FUNCTION_NAME = 2,
    PPROF_FUNCTION_SYSTEM_NAME,
    PPROF_FUNCTION_FILE,
    PPROF_FUNCTION_START_LINE,
    PPROF_FUNCTION_FIELD_COUNT,
};

/* Sample types that count something about the default one. */
#define PPROF_SAMPLES_TYPE "samples"
#define PPROF_CALLS_TYPE "calls"

#define PPROF_PID_LABEL "pid"
#define PPROF_TID_LABEL "tid"
#define PPROF_PROCESS_LABEL "comm"
#define PPROF_THREAD_LABEL "thread_comm"

/* Comments that carry what the format has no field for. */
#define PPROF_COMMAND_COMMENT "Command: "
#define PPROF_EXACT_COMMENT "Counted exactly: "
#define PPROF_CREATOR_COMMENT "# Written by Sonde" /* pprof shows no comment that starts so. */
#define PPROF_NO_CALLERS_COMMENT "Callers were not recorded."
