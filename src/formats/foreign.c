/* Files that are easily mistaken for something that Sonde reads. Each is refused by name, with what to do instead. */
#include "formats/format.h"
#include "formats/text_lines.h"

enum { JSON_PROBE_SIZE = 1 << 16, LINES_TO_RECOGNIZE = 40 };

#define RECORD_INSTEAD "profile the program with `sonde record -- COMMAND`"
#define NAME_THE_SOURCE "name the profile that it was made from"
#define LEGACY_PPROF "one of pprof's legacy formats", "convert it with `go tool pprof -proto PROGRAM FILE`"
#define HTML_PAGE "an HTML page", "open it in a browser, or " NAME_THE_SOURCE
#define MAGIC(text) {(const uint8_t *)(text), sizeof(text) - 1}

struct foreign_kind {
    struct bytes mark;
    const char *name, *cure;
};

/* By how the file starts. */
static const struct foreign_kind binary_kinds[] = {
    {MAGIC("gmon"), "gprof's gmon.out", "read it with gprof, or " RECORD_INSTEAD},
    {MAGIC("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"), LEGACY_PPROF},
    {MAGIC("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\3"), LEGACY_PPROF},
    {MAGIC("\0\0\0\0\3\0\0\0\0\0\0\0"), LEGACY_PPROF},
    {MAGIC("\0\0\0\0\0\0\0\3\0\0\0\0"), LEGACY_PPROF},
    {MAGIC("\177ELF"), "an ELF program, library or core file", RECORD_INSTEAD},
    {MAGIC("MZ"), "a DOS or Windows program", "name the file that its profiler wrote"},
    {MAGIC("DTiJ"), "a jitdump of names for compiled code", "name the perf.data that was recorded with it"},
    {MAGIC("SIMPLEPERF"), "simpleperf's report-sample output", "name the perf.data that it was made from"},
    {MAGIC("FLR\0"), "a Java Flight Recorder file", "convert it to folded stacks or pprof with jfrconv"},
    {MAGIC("\x81rforpl\xff"), "LLVM's raw counter profile", "read it with llvm-profdata"},
    {MAGIC("\xfflprofi\x81"), "LLVM's indexed counter profile", "read it with llvm-profdata"},
    {MAGIC("adcg"), "gcov's coverage data", "read it with gcov"},
    {MAGIC("go 1."), "a Go execution trace", "convert it with `go tool trace -pprof=TYPE`"},
    {MAGIC("\x17\x08\x44tracing"), "trace-cmd's trace.dat", "read it with trace-cmd"},
    {MAGIC("Ftrace!"), "part of a uftrace recording", "time the calls with `sonde trace -- COMMAND`"},
    {MAGIC("PK\3\4"), "a zip archive", "unpack it first"},
    {MAGIC("\xfd\x37zXZ\0"), "compressed with xz", "unpack it first, or use gzip or zstd"},
    {MAGIC("BZh91AY&SY"), "compressed with bzip2", "unpack it first, or use gzip or zstd"},
    {MAGIC("\x04\x22\x4d\x18"), "compressed with lz4", "unpack it first, or use gzip or zstd"},
};

/* By how the first line starts. */
static const struct foreign_kind first_line_kinds[] = {
    {MAGIC("heap profile:"), LEGACY_PPROF},
    {MAGIC("goroutine profile:"), LEGACY_PPROF},
    {MAGIC("threadcreate profile:"), LEGACY_PPROF},
    {MAGIC("--- heapz"), LEGACY_PPROF},
    {MAGIC("--- growthz"), LEGACY_PPROF},
    {MAGIC("--- contention"), LEGACY_PPROF},
    {MAGIC("--- mutex"), LEGACY_PPROF},
    {MAGIC("--- threadz"), LEGACY_PPROF},
    {MAGIC("--- symbol"), LEGACY_PPROF},
    {MAGIC("heap_v2/"), "jemalloc's heap profile", "convert it with `jeprof --collapsed PROGRAM FILE`"},
    {MAGIC("*version"), "an Android method trace (dmtrace)", "open it in Android Studio, or " NAME_THE_SOURCE},
    {MAGIC("<!DOCTYPE html"), HTML_PAGE},
    {MAGIC("<!doctype html"), HTML_PAGE},
    {MAGIC("<html>"), HTML_PAGE},
    {MAGIC("<html lang"), HTML_PAGE},
    {MAGIC("<svg "), "an SVG picture", "open it in a browser, or " NAME_THE_SOURCE},
    {MAGIC("<?xml"), "an SVG picture or other XML", NAME_THE_SOURCE},
    {MAGIC("Flat profile:"), "gprof's report", RECORD_INSTEAD},
    {MAGIC("version https://git-lfs"), "a Git LFS pointer", "fetch the file itself with `git lfs pull`"},
};

/* By how any early line starts. */
static const struct foreign_kind early_line_kinds[] = {
    {MAGIC("time_unit: "), "Massif's heap profile", "read it with ms_print"},
    {MAGIC("# Overhead  "), "the output of `perf report`", "name the perf.data that it was made from"},
    {MAGIC("# Children      Self"), "the output of `perf report`", "name the perf.data that it was made from"},
    {MAGIC("Events recorded: "), "the output of callgrind_annotate or cg_annotate", NAME_THE_SOURCE},
};

/* By a key near the start or the end. The last matches anything. */
static const struct foreign_kind json_kinds[] = {
    {MAGIC("speedscope.app/file-format"), "a speedscope profile (JSON)", "open it in speedscope, or " NAME_THE_SOURCE},
    {MAGIC("\"processType\""), "a Firefox Profiler profile (JSON)", "open it there, or " NAME_THE_SOURCE},
    {MAGIC("\"traceEvents\""), "a Chrome trace (JSON)", "open it in Perfetto, or " NAME_THE_SOURCE},
    {MAGIC("\"ph\""), "a Chrome trace (JSON)", "open it in Perfetto, or " NAME_THE_SOURCE},
    {MAGIC("\"callFrame\""), "a V8 CPU profile (JSON)", "open it in Chrome's developer tools or in speedscope"},
    {MAGIC(""), "JSON", NAME_THE_SOURCE},
};

static const struct foreign_kind *match_start(const struct foreign_kind *kinds, size_t count, struct bytes bytes)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(bytes_slice(bytes, 0, kinds[i].mark.size), kinds[i].mark))
            return &kinds[i];
    return nullptr;
}

/* Brackets alone would not do: folded stacks often start with "[unknown]". */
static const struct foreign_kind *match_json(struct bytes text)
{
    bytes_take_prefix(&text, "[");
    if (!bytes_take_prefix(&text, "{") || !bytes_start_with(text, "\""))
        return nullptr;
    struct bytes head = bytes_slice(text, 0, JSON_PROBE_SIZE);
    struct bytes tail = bytes_slice(text, text.size - head.size, JSON_PROBE_SIZE);
    const struct foreign_kind *kind = json_kinds;
    while (!bytes_contain(head, (const char *)kind->mark.data) && !bytes_contain(tail, (const char *)kind->mark.data))
        kind++;
    return kind;
}

static const struct foreign_kind *identify(struct bytes input)
{
    AUTO_TEXT_LINES struct text_lines lines;
    text_lines_init(&lines, input);
    const struct foreign_kind *kind = match_start(binary_kinds, ARRAY_COUNT(binary_kinds), input);
    if (kind && (kind->mark.size > 5 || !text_lines_are_text(&lines))) /* A function's name may start with "gmon". */
        return kind;
    struct bytes line;
    if (!text_lines_next_or_comment(&lines, &line))
        return nullptr;
    struct bytes text = lines.cursor.input;
    kind = match_json(bytes_slice(text, (size_t)(line.data - text.data), SIZE_MAX));
    if (!kind)
        kind = match_start(first_line_kinds, ARRAY_COUNT(first_line_kinds), line);
    while (!kind && lines.number < LINES_TO_RECOGNIZE && text_lines_next_or_comment(&lines, &line))
        kind = match_start(early_line_kinds, ARRAY_COUNT(early_line_kinds), line);
    return kind;
}

static bool foreign_recognize(const struct input *input)
{
    return identify(input->bytes) != nullptr;
}

static struct error *foreign_read(struct profile *, const struct input *input)
{
    const struct foreign_kind *kind = identify(input->bytes);
    return error_create("is %s, which Sonde does not read; %s", kind->name, kind->cure);
}

const struct format foreign_format = {.name = "foreign", .recognize = foreign_recognize, .read = foreign_read};
