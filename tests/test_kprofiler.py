"""kProfiler Mark 2 data sets."""
import struct
from pathlib import Path

import pytest
from support import CORPUS, info, needs_corpus, report, rows, run, sonde
from windows_images import pe_file

FUNCTION_KEYS = "calls calls_made total_min total_max total self_min self_max self".split()
THREAD_KEYS = (
    "state deepest_stack_bytes calls overflows stack_switches unwinds profiled_time overhead asleep_time".split()
)
NEVER = 2**64 - 1


def data_set(functions, segments=(), bits=32, thread_size=None, base=0):
    """Functions are (address, segment index or None, eight counters); segments are (address, size, number, path)."""
    pointer = "I" if bits == 32 else "Q"
    function_size, thread_size = (72, thread_size or 120) if bits == 32 else (80, 128)
    functions_at, segments_at, threads_at, command_at = 0x100, 0x800, 0xa00, 0xe00
    records, offsets = b"", []
    for address, size, number, path in segments:
        offsets.append(segments_at + len(records))
        records += (
            struct.pack(f"<2{pointer}IHH", address - base, size - 1, number, 1, len(path)) + path.encode() + b"\0"
        )
        records += bytes(-len(records) % (bits // 8))
    threads = [(7, b"main", 4, 4, 0x8000, 96, 11, 1, 2, 3, 90, 5, 6), (8, b"", 4, 4, 0x9000, 16, 1, 0, 0, 0, 10, 0, 0)]
    file = bytearray(0x1000)
    for offset, part in {
        0: struct.pack("<IIQ20I", 0x19700101, bits, base, len(file), len(file), 16, len(functions), functions_at,
                       function_size, 0x200, len(records), segments_at, 4, len(threads), threads_at, thread_size,
                       4, 0, 0, 0, 448, command_at, 9) + struct.pack(f"<{len(functions)}I", *range(len(functions))),
        functions_at: b"".join(struct.pack(f"<2{pointer}8Q", address - base, 0 if segment is None else offsets[segment],
                                           *counters) for address, segment, *counters in functions),
        segments_at: records,
        threads_at: b"".join(struct.pack(f"<Q32sII2{pointer}7Q", *row).ljust(thread_size, b"\0") for row in threads),
        command_at: b"'app' '1'",
    }.items():
        file[offset:offset + len(part)] = part
    return file


SEGMENTS = [(0x10001000, 0x200, 1, "C:\\Build\\APP.EXE")]
FUNCTIONS = [(0x10001000, 0, 1, 5, 100, 100, 100, 20, 20, 20),
             (0x10001025, 0, 3, 2, 10, 60, 130, 5, 30, 50),
             (0x10001025, 0, 2, 0, 4, 70, 74, 4, 26, 30),
             (0x10001040, 0, 1, 0, NEVER, 0, 0, NEVER, 0, 0)]
CODE = b"".join(b"\x55\x90\x90\x90\x90\x90\x5d\xc3".ljust(0x20, b"\xcc") for _ in range(3))


@pytest.mark.parametrize("shape", [{}, {"thread_size": 116}, {"bits": 64}, {"base": 0x10000000}])
def test_every_counter_reaches_the_report(shape):
    Path("run.kPrf2").write_bytes(data_set(FUNCTIONS, SEGMENTS, **shape))
    Path("app.exe").write_bytes(pe_file(CODE, coff=[("_main", 0), ("_a_longer_name", 0x20), ("_stuck", 0x40)]))
    table = report("run.kPrf2")
    assert (table["unit"], table["total"]) == ("ticks", 100)
    assert "recursion" in table["notes"][0]
    functions = rows("run.kPrf2")
    assert [functions["a_longer_name"][key] for key in FUNCTION_KEYS] == [5, 2, 4, 70, 204, 4, 30, 80]
    assert functions["stuck"]["calls"] == 1 and "total_min" not in functions["stuck"]
    assert report("run.kPrf2", "--sort", "calls_made")["rows"][0]["name"] == "main"

    threads = report("run.kPrf2", "--by", "thread")["rows"]
    assert [(row["tid"], row["self"]) for row in threads] == [(7, 90), (8, 10)]
    assert [threads[0][key] for key in THREAD_KEYS] == [4, 96, 11, 1, 2, 3, 90, 5, 6]
    [module] = report("run.kPrf2", "--by", "module")["rows"]
    assert (module["name"], module["functions"], module["self"]) == ("APP.EXE", 3, 100) and "total" not in module
    [segment] = report("run.kPrf2", "--by", "segment")["rows"]
    assert (segment["address"], segment["size"], segment["self"]) == ("0x10001000", "0x200", 100)
    assert "app.exe" in info("run.kPrf2")["modules"][0]["detail"]
    assert len(sonde("dump", "run.kPrf2").stdout.splitlines()) == 8


def test_what_is_not_exported_does_not_take_its_neighbours_name():
    Path("run.kPrf2").write_bytes(data_set(FUNCTIONS, SEGMENTS))
    assert set(rows("run.kPrf2")) == {"APP.EXE:1+0x0", "APP.EXE:1+0x25", "APP.EXE:1+0x40"}
    Path("App.exe").write_bytes(pe_file(CODE, exports=[("exported", 0x20)]))
    assert set(rows("run.kPrf2")) == {"APP.EXE:1+0x0", "exported", "APP.EXE:1+0x40"}


def test_a_file_with_no_modules_is_named_from_the_program_given():
    Path("bin").mkdir()
    run("gcc", "-no-pie", "-xc", "-", "-o", "bin/app", input="int main(void) { return 0; }")
    [address] = [
        int(line.split()[0], 16) for line in run("nm", "bin/app").stdout.splitlines() if line.endswith(" main")
    ]
    Path("run.kPrf2").write_bytes(data_set([(address + 1, None, 1, 0, 9, 9, 9, 9, 9, 9)], bits=64))
    assert "--symbols FILE" in sonde("report", "run.kPrf2").stdout
    assert list(rows("run.kPrf2", "--symbols", "bin/app")) == ["main"]


@pytest.mark.parametrize("offset, value, cause", [
    (0x04, 16, "width"), (0x10, 0x1001, "cut short"), (0x24, 76, "wrong size"), (0x40, 112, "wrong size"),
    (0x60, 4, "lookup table"), (0x1c, 17, "capacity"), (0x2c, 0x201, "capacity"), (0x34, 2**31, "past the end"),
    (0x30, 0x200, "overlaps"), (0x3c, 0, "no offset"), (0x58, 0xffc, "command line"), (0x5c, 4, "command line"),
    (0x2c, 20, "module segment"), (0x80c, 0x30001, "path"), (0x104, 0x804, "no module segment"), (0xa28, 5, "state")])
def test_each_rule_of_validity(offset, value, cause):
    file = data_set(FUNCTIONS, SEGMENTS)
    struct.pack_into("<I", file, offset, value)
    Path("bad.kPrf2").write_bytes(file)
    message = sonde("report", "bad.kPrf2", status=1).stderr
    assert "bad.kPrf2" in message and cause in message


@needs_corpus
@pytest.mark.parametrize("name", ["exact64", "overhead64", "tsc64", "bare32", "based32"])
def test_corpus(name):
    path = CORPUS / "kprofiler2" / f"{name}.kPrf2"
    lines = [line.split("\t") for line in path.with_suffix(".expected.tsv").read_text().splitlines()]
    records = {}
    for _, function, _, _, *counters in (line for line in lines if line[0] == "function"):
        records.setdefault(function, []).append(list(map(int, counters)))
    merge = [sum, sum, min, max, sum, min, max, sum]
    actual = {
        "?" if "[unknown]" in name else name: [row[key] for key in FUNCTION_KEYS] for name, row in rows(path).items()
    }
    assert actual == {name: [how(column) for how, column in zip(merge, zip(*each))] for name, each in records.items()}
    threads = {row["tid"]: [row[key] for key in THREAD_KEYS] for row in report(path, "--by", "thread")["rows"]}
    assert threads == {int(line[2]): list(map(int, line[3:])) for line in lines if line[0] == "thread"}
