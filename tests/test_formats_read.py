"""Reading folded stacks, perf script text, callgrind and pprof files, and refusing what is none of them."""
import gzip
import re
from collections import Counter
from pathlib import Path

import pytest

from support import CORPUS, build, folded, info, needs, needs_corpus, needs_pprof, pprof, report, rows, run, sonde

FOLDED = "main;parse file;ütf 3\nmain;数据 4\n[truncated];lost;leaf 5\nmain;parse file;ütf 2\n"

PERF_SCRIPT = """\
Web Content 2 100/101 [001] 50.000100:     2000 cycles:u:
\t          401010 helper+0x10 (inlined)
\t          401010 work(int (*)(int))+0x30 (/opt/my (old)/app (deleted))
\t          402000 main+0x8 (/opt/my (old)/app (deleted))

dd 7 [000] 50.002100:      500 cycles:u:
\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])
\t    7f0000001000 [unknown] (/lib/libc.so.6)
\t               0 [unknown] ([unknown])

dd 7 [000] 50.004100:        9 page-faults:
\t          402000 main+0x8 (/bin/dd)
"""

CALLGRIND = """\
# callgrind format
positions: instr line
events: Ir Dr
summary: 999

ob=(1) /opt/app
fl=(1) main.c
fn=(1) main
0x1000 10 20 2
cfi=(2) work.c
cfn=(2) work(int, char)
calls=3 0x2000 5
+4 +1 700 70
fi=(3) inline.h
+2 40 5
jfi=(4) other.c
jump=1 +9 *
* *

fl=(2)
fn=(2)
0x2000 5 600 70
cob=(2) /lib/libc.so.6
cfi=(4)
cfn=(3) (below) memcpy
calls=4 0x90 1
* * 100
cfn=(2)
calls=2 * *
-8 * 450 30

ob=(2)
fl=(4)
fn=(3)
0x90 1 100
totals: 999
"""

SAMPLES = {"folded": FOLDED, "perf script": PERF_SCRIPT, "callgrind": CALLGRIND}


def save(content):
    Path("input").write_bytes(content.encode() if isinstance(content, str) else content)
    return "input"


def refusal(content):
    message = sonde("report", save(content), status=1).stderr
    assert message.count("\n") == 1
    return message


def warnings(path):
    return sonde("report", path, "--format", "json").stderr


def totals(path):
    return {metric["name"]: metric["total"] for metric in info(path)["metrics"]}


def figures(path, *keys):
    return {name: tuple(row[key] for key in keys) for name, row in rows(path).items()}


WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n \n"),
    "comments": lambda text: "# saved in 2024\n" + text.replace("\n", "\n# a;b 7\n"),
    "trailing space": lambda text: text.replace("\n", " \t\n"),
    "no last newline": lambda text: text.rstrip(),
    "spaces for tabs": lambda text: text.expandtabs(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip twice": lambda text: gzip.compress(gzip.compress(text.encode())),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(name, way):
    clean = report(save(SAMPLES[name]))
    assert report(save(WAYS_TO_SAVE[way](SAMPLES[name]))) == clean
    assert info("input")["format"] == name
    assert warnings("input") == ""


@needs("zstd")
def test_zstd_may_start_with_a_frame_to_skip():
    packed = run("zstd", input=FOLDED.encode(), text=False).stdout
    assert folded(save(b"\x50\x2a\x4d\x18\4\0\0\0size" + packed)) == folded(save(FOLDED))


@pytest.mark.parametrize("name", SAMPLES)
def test_unreadable_lines_are_counted_and_reported_once(name):
    clean = rows(save(SAMPLES[name]))
    assert rows(save(SAMPLES[name] + "What is this?\nAnd this?\n")) == clean
    [warning] = warnings("input").splitlines()
    assert "2 lines" in warning and f"line {SAMPLES[name].count(chr(10)) + 1}," in warning


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cut_file_is_read_or_refused_but_never_crashes(name):
    data = SAMPLES[name].encode()
    for size in range(1, len(data), 23):
        assert sonde("report", save(data[:size]), status=None).returncode in (0, 1)


def test_folded_stacks_add_up_and_keep_their_truncation():
    assert folded(save(FOLDED)) == {("main", "parse file", "ütf"): 5, ("main", "数据"): 4,
                                    ("[truncated]", "lost", "leaf"): 5}
    assert info("input")["quality"]["complete_stacks"] == pytest.approx(9 / 14)


def test_folded_lines_that_start_alike():
    lines = ["a;b;c", "a;b;cd", "a;b", "a;b;c;d", "a;[u8;x", "a;[u8; 4];e", "a;;b;", "[truncated];a;b", "[truncated];a"]
    assert folded(save("".join(f"{line} 1\n" for line in lines))) == {
        ("a", "b", "c"): 1, ("a", "b", "cd"): 1, ("a", "b"): 2, ("a", "b", "c", "d"): 1, ("a", "[u8", "x"): 1,
        ("a", "[u8: 4]", "e"): 1, ("[truncated]", "a", "b"): 1, ("[truncated]", "a"): 1}


def test_fractional_weights_add_up_exactly():
    assert sonde("export", save("a;b 0.1\na;b 0.2\nc 1.5e+03\nd 2.50\n"), "--to", "folded").stdout == \
        "a;b 0.3\nc 1500\nd 2.5\n"


@pytest.mark.parametrize("weight", ["1,5", "-3", "1e999", "99999999999999999999", "nan", "0x10"])
def test_a_weight_that_is_not_a_plain_number_is_not_guessed_at(weight):
    assert folded(save(f"a;b 2\na;c {weight}\n")) == {("a", "b"): 2}
    assert "line 2" in warnings("input")


def test_weights_too_large_to_add_are_refused():
    assert "2^63" in refusal("a;b 9000000000000000000\na;c 9000000000000000000\n")


def test_a_semicolon_in_a_rust_type_does_not_split_the_name():
    assert set(rows(save("main; <[u8; 4] as Hash>::hash;worker 7 3\nmain 1\n"))) == \
        {"main", "<[u8; 4] as Hash>::hash", "worker 7"}


def test_two_weights_on_every_line_are_before_and_after():
    assert totals(save("a;b 1 10\na;c 2 20\n")) == {"after": 30, "before": 3}
    assert "two numbers" in warnings("input")


@pytest.mark.parametrize("first", ["[unknown]", "gmon_start", "MZ_open", "{closure}", "<html::Page>::new", "events:"])
def test_folded_stacks_are_not_mistaken_for_another_format(first):
    assert folded(save(f"{first};a 1\n")) == {(first, "a"): 1}


def test_perf_script_gives_stacks_threads_events_and_times():
    assert folded(save(PERF_SCRIPT)) == {("main", "work(int (*)(int))", "helper"): 2000,
                                         ("[truncated]", "[unknown]", "[libc.so.6]", "vfs_read"): 500}
    assert totals("input") == {"cycles:u": 2500, "page-faults": 9}
    assert rows("input")["helper"]["module"] == "app (deleted)"
    assert folded("input", "--no-inline", "--thread", "101") == {("main", "work(int (*)(int))"): 2000}
    assert report("input", "--thread", "Web Content 2")["total"] == 2000
    assert report("input", "--time", "1ms:")["total"] == 500


@pytest.mark.parametrize("header, weight", [
    ("app 12 cpu-clock:", 1),
    ("app 12/13", 1),
    ("app 12     250 cpu-clock:", 250),
    ("app 12 3.000000001:", 1),
    ("app", 1),
    ("  12/13 ", 1),
    ("", 1),
    ("cpu-clock:", 1),
    ("       250", 250),
    ("app        250 cpu-clock:", 250),
    ("app 12 [003] U 3.5: 250 cycles:", 250),
    (":-1 -1 [000] 3.5: sched:sched_switch: prev_comm=a ==> next_pid=0", 1),
])
def test_perf_script_headers_with_any_fields(header, weight):
    sample = f"{header}\n\t  4010 leaf (/app)\n\t  4020 main (/app)\n\n"
    assert folded(save(sample * 2)) == {("main", "leaf"): 2 * weight}


@pytest.mark.parametrize("rest", [
    "          401000 leaf+0x4 (/app)",
    "    7ffd00001234           401000 leaf+0x4 (/app)",
    "          401000 leaf+0x4 (/app) ilen: 3 insn: 48 89 e5",
    "fd=3 size=12           401000 leaf (/app)",
    "    7ffd00001234 table+0x8 (/app)           401000 leaf+0x4 (/app)                0 N/A 4K",
    "    7ffd00001234 table           401000 leaf",
])
def test_perf_script_without_call_chains(rest):
    text = f"   dd 1 1.0: PERF_RECORD_COMM exec: dd:1/1\n   dd 1 1.5:  7 cycles: {rest}\n"
    assert [(row["name"], row["self"]) for row in report(save(text))["rows"]] == [("leaf", 7)]
    assert "total" not in rows("input")["leaf"]


@pytest.mark.parametrize("fields", ["", "             app ", "  12/13    ", "cycles: "])
def test_perf_script_with_one_bare_line_for_each_sample(fields):
    text = "".join(f"{fields}           401000 {name}\n" for name in ("f(int, long)", "g", "f(int, long)"))
    assert figures(save(text), "self") == {"f(int, long)": (2,), "g": (1,)}


@pytest.mark.parametrize("extra", [
    " ilen: 2 insn: 29 c8\n", " ABI:2    AX:0xffda    SP:0x7fff \n", "          7f1000\n", "\n|372      if (n == 0)\n",
    "\nPERF_RECORD_FINISHED_ROUND\n", "\napp 1 1.0: PERF_RECORD_NAMESPACES 1/1\n\t\t[0/net: 7/0xeffffff9, 1/uts: 7]\n"])
def test_what_perf_prints_after_a_call_chain_is_passed_over(extra):
    assert folded(save(f"app 1 1.0: 5 cycles:\n\t 40 a (/app)\n{extra}" * 2)) == {("a",): 10}
    assert list(totals("input")) == ["cycles"] and warnings("input") == ""


@pytest.mark.parametrize("start", ["\t 60 main (/app)\n", "ork+0x4 (/app)\n\t 60 main (/app)\n"])
def test_perf_script_text_that_starts_inside_a_sample(start):
    assert totals(save(start + "\napp 1 1.0: 5 cycles:\n\t 40 a (/app)\n")) == {"cycles": 5}
    assert "line 1," in warnings("input")


@pytest.mark.parametrize("fields", ["", " {id} [001] 2024-05-06 17:13:10.99451{id}"])
def test_perf_script_commands_stay_apart(fields):
    save("".join(f"{name}{fields.format(id=len(name))} 1.0: 5 cycles:\n\t 40 a (/app)\n\n" for name in ("cc", "make")))
    assert [report("input", "--pid", name)["total"] for name in ("cc", "make")] == [5, 5]


def test_a_thread_whose_name_looks_like_a_comment():
    save("".join(f"{name} {len(name)} 1.0: 5 cycles:\n\t 40 a (/app)\n\n" for name in ("app", "#1 worker")))
    assert folded("input", "--thread", "#1 worker") == {("a",): 5}


def test_a_tracepoint_with_no_time_is_not_taken_for_folded_stacks():
    assert totals(save("app 12 [001] raw_syscalls:sys_exit: NR 59 = 7\n" * 3)) == {"raw_syscalls:sys_exit": 3}


@pytest.mark.parametrize("header", ["app 1 1.0: 1 cycles:\n", "app\n", ""])
def test_perf_script_text_of_many_batches(header):
    names = ["f" * 200 + str(number) for number in range(7)]
    text = "".join(f"{header}\t 4010 {names[number % 7]} (/app)\n\t 4020 main (/app)\n\n" for number in range(42_000))
    assert folded(save(text + "What?\n")) == {("main", name): 6000 for name in names}
    assert f"line {text.count(chr(10)) + 1}," in warnings("input")


def test_perf_script_source_lines():
    save("app 1 1.0: 5 cycles:\n\t 4010 inner\n  a.h:3 (inlined)\n\t 4010 main (/app)\n  a.c:9\n")
    assert rows("input", "--by", "line")["a.h:3"]["self"] == 5
    assert folded("input", "--no-inline") == {("main",): 5}


def test_frames_after_a_damaged_header_join_no_other_sample():
    assert folded(save("app 1 1.0: 5 cycles:\n\t 40 a (/app)\n\n%&/(\n\t 50 b (/app)\n")) == {("a",): 5}
    assert "2 lines" in warnings("input")


@pytest.mark.parametrize("damage", ["\t ?? b (/app)\n\t 60 main (/app)\n", "Oh!\n\t 60 main (/app)\n", "\t 60 mai"])
def test_a_perf_script_stack_with_a_damaged_line_is_not_whole(damage):
    assert folded(save("app 1 1.0: 5 cycles:\n\t 40 a (/app)\n" + damage)) == {("[truncated]", "a"): 5}


def test_a_perf_script_stack_at_perfs_depth_limit_is_not_whole():
    assert info(save("app 1 1.0: 5 cycles:\n" + "\t 40 a (/app)\n" * 127))["quality"]["complete_stacks"] == 0


@needs_corpus
@pytest.mark.parametrize("name", ["funcab-cmd-01", "iperf-stacks-pidtid-01", "dd-stacks-01"])
def test_perf_script_agrees_with_stackcollapse(name):
    expected = Counter()
    for line in (CORPUS / f"public/perf-script/flamegraph-{name}.collapsed-pid.txt").read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        expected[tuple(stack.split(";")[1:])] += int(weight)
    text = (CORPUS / f"public/perf-script/flamegraph-{name}.txt").read_text()
    stacks = folded(save(text[:text.rindex("\n\n")]))  # The script drops a last sample with no blank line after it.
    assert {stack[stack[0] == "[truncated]":]: weight for stack, weight in stacks.items()} == expected


def test_callgrind_gives_costs_calls_and_totals_as_stated():
    assert figures(save(CALLGRIND), "self", "total", "calls", "calls_made", "module") == {
        "main": (25, 725, 0, 3, "app"), "work(int, char)": (600, 700, 5, 6, "app"),
        "(below) memcpy": (100, 100, 4, 0, "libc.so.6")}
    assert totals("input") == {"Ir": 725, "Dr": 72}
    assert rows("input", "--by", "line")["inline.h:40"]["self"] == 5
    assert all(len(stack) == 2 and stack[0] == "[truncated]" for stack in folded("input"))


def test_a_cycle_in_callgrind_costs_no_more_than_it_does_as_a_whole():
    save("events: Ir\nfn=main\n1 1\ncfn=a\ncalls=1 1\n1 100\n"
         "fn=a\n1 60\ncfn=b\ncalls=3 1\n1 170\nfn=b\n1 40\ncfn=a\ncalls=2 1\n1 130\n")
    assert figures("input", "total") == {"main": (101,), "a": (100,), "b": (100,)}
    assert "upper bounds" in sonde("report", "input").stdout


def test_callgrind_parts_may_differ_in_thread_and_events():
    save("pid: 5\nthread: 1\nevents: Ir Dr\nfn=(1) a\n1 10 1\nthread: 2\nevents: Dr\nfn=(1)\n1 7\n")
    assert totals("input") == {"Ir": 10, "Dr": 8}
    assert report("input", "--metric", "Dr", "--thread", "2")["total"] == 7


def test_callgrind_blocks_that_repeat_add_up():
    blocks = "fn=a\n1 10 0\ncfn=b\ncalls=1 5\n2 3 1\nfn=b\n5 3 1\nfn=a\n1 0 2\n" * 3
    save(f"events: Ir Dr\n{blocks}events: Ir Dr Dw\n{blocks}")
    assert figures("input", "self", "total", "calls") == {"a": (60, 78, 0), "b": (18, 18, 6)}
    assert totals("input") == {"Ir": 78, "Dr": 18, "Dw": 0}
    assert [(row["total"], row["calls"]) for row in report("input", "--function", "a")["callees"]] == [(18, 6)]


def test_callgrind_names_made_of_names():
    save("events: Ir\nfn=(1) f\nfn=(2) g\nfn=(3) (1)'2'(2)\nrec=1\nbb=0x10 3 1\nln=4 1\n1 5\n"
         "frfn=(4) (below main)\nfn=(4)\n1 7\n")
    assert figures("input", "self") == {"f'2'g": (5,), "(below main)": (7,)}
    assert warnings("input") == ""
    doubling = "".join(f"fn=({number + 1}) ({number})'({number})\n" for number in range(1, 60))
    assert report(save(f"events: Ir\nfn=(1) f\n{doubling}1 5\n"))["total"] == 5


def test_callgrind_destructors_that_are_shown_as_one_count_once():
    save("events: Ir\nob=C:\\\\bin\\app.exe\nfn=_ZN1AD0Ev\n1 1\ncfn=_ZN1AD2Ev\ncalls=1 1\n1 9\nfn=_ZN1AD2Ev\n1 9\n")
    assert figures("input", "total", "module") == {"A::~A()": (10, "app.exe")}


def test_cachegrind_joins_a_function_that_spans_files():
    save("desc: I1 cache: 1\ncmd: ./app\nevents: Ir Dr\nfl=a.c\nfn=f\n1 10 .\nfl=b.h\nfn=f\n2 -3 4\nsummary: 7 4\n")
    assert [(row["name"], row["self"]) for row in report("input")["rows"]] == [("f", 7)]


def test_a_command_of_several_lines_is_no_damage():
    assert totals(save("cmd: python -c import os\nx=1\n1 + 2\nevents: Ir\nfn=f\n1 10\n")) == {"Ir": 10}
    assert warnings("input") == ""


def test_a_callgrind_file_that_lost_its_end_says_so():
    assert "cut short" in warnings(save(CALLGRIND[:CALLGRIND.index("ob=(2)\nfl")]))
    assert "events:" in refusal("# callgrind format\nversion: 1\n")


@needs("valgrind", "callgrind_annotate")
def test_a_real_callgrind_file_agrees_with_callgrind_annotate():
    run("valgrind", "--tool=callgrind", "--separate-recs=1", "--dump-instr=yes", "--collect-jumps=yes",
        "--callgrind-out-file=out", build("formats/calls.c", "-O1", "-gdwarf-4"))
    text = run("callgrind_annotate", "--auto=no", "--threshold=100", "out").stdout.replace(",", "")
    expected = {name: int(cost) for cost, name in re.findall(r"^ *(\d+) .*calls\.c:(\w+) ", text, re.M)}
    found = rows("out")
    assert len(expected) == 5 and expected == {name: found[name]["self"] for name in expected}
    assert report("out")["total"] == int(re.search(r"(\d+) .*PROGRAM TOTALS", text)[1])
    assert [found[name]["calls"] for name in ("descend", "leaf", "ping", "pong")] == [5, 5, 4, 3]
    assert found["descend"]["total"] == expected["descend"] + expected["leaf"]
    assert found["ping"]["total"] == expected["ping"] + expected["pong"]


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + varint(value >> 7)


def message(*fields):
    """Each field is its number and an integer, bytes, or a list of integers to pack."""
    encoded = b""
    for number, value in fields:
        value = b"".join(map(varint, value)) if isinstance(value, list) else value
        encoded += varint(number << 3) + varint(value) if isinstance(value, int) else \
            varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def pprof_file(*samples, extra=()):
    strings = ["", "samples", "count", "cpu", "nanoseconds", "main", "outer", "inner", "a.c", "/opt/app", "tid"]
    return message(
        (1, message((1, 1), (2, 2))), (1, message((1, 3), (2, 4))),
        (3, message((1, 9), (2, 0x400000), (3, 0x500000), (4, 0x1000), (5, 9))),
        (4, message((1, 70), (2, 9), (3, 0x400010), (4, message((1, 5), (2, 10))))),
        (4, message((1, 2**40), (2, 9), (3, 0x400020), (4, message((1, 7), (2, 30))), (4, message((1, 6), (2, 20))))),
        (4, message((1, 3), (2, 9), (3, 0x400030))),
        *[(5, message((1, name), (2, name), (4, 8))) for name in (5, 6, 7)],
        *[(6, text.encode()) for text in strings], *extra, *[(2, message(*sample)) for sample in samples])


PACKED = [(1, [2**40, 70]), (2, [2, 2000])]
UNPACKED = [(1, 70), (2, 1), (2, 500), (3, message((1, 10), (3, 77)))]


def test_pprof_with_sparse_ids_inlining_labels_and_either_packing():
    assert folded(save(pprof_file(PACKED, UNPACKED))) == {("main", "outer", "inner"): 2000, ("main",): 500}
    assert [report("input")[key] for key in ("metric", "unit", "samples")] == ["cpu", "ns", 3]
    assert folded("input", "--no-inline", "--metric", "samples") == {("main", "outer"): 2, ("main",): 1}
    assert folded("input", "--thread", "77") == {("main",): 500}
    assert rows("input", "--by", "line")["a.c:30"]["self"] == 2000


def test_pprof_names_its_default_type():
    assert report(save(pprof_file(PACKED, extra=[(14, 1)])))["metric"] == "samples"


def test_a_pprof_location_without_names_is_shown_as_an_offset():
    assert "app+0x1030" in rows(save(pprof_file([(1, [3, 70]), (2, [1, 1])])))


def test_a_native_function_with_an_entry_for_each_file_is_one():
    other_file = [(6, b"b.h"), (5, message((1, 20), (2, 5), (3, 5), (4, 11))),
                  (4, message((1, 21), (2, 9), (3, 0x400018), (4, message((1, 20), (2, 3)))))]
    save(pprof_file(UNPACKED, [(1, [21]), (2, [1, 100])], extra=other_file))
    assert [(row["name"], row["self"]) for row in report("input")["rows"]] == [("main", 600)]
    assert rows("input", "--by", "line")["b.h:3"]["self"] == 100


@pytest.mark.parametrize("source, depth, whole", [(b"main.go", 64, 0), (b"main.go", 63, 1), (b"main.go", 65, 1),
                                                  (b"main.c", 64, 1)])
def test_a_stack_at_gos_depth_limit_is_not_whole(source, depth, whole):
    save(pprof_file([(1, [70] * depth), (2, [1, 1])], extra=[(6, source)]))
    assert info("input")["quality"]["complete_stacks"] == whole


def test_damaged_pprof_samples_are_counted():
    assert report(save(pprof_file(PACKED, [(1, [404]), (2, [1, 1])], [(1, [70]), (2, [1])])))["total"] == 2000
    assert "2 of 3 samples" in warnings("input")


def test_a_small_pprof_file_cannot_describe_a_vast_tree():
    location = message((1, 1), *[(4, message((1, 5)))] * 5000)
    assert "inlined frames" in refusal(pprof_file([(1, [1] * 5000), (2, [1, 1])], extra=[(4, location)]))


def test_a_cut_pprof_file_gives_what_is_whole():
    data = pprof_file(PACKED, UNPACKED)
    assert report(save(data[:-3]))["total"] == 2000
    assert "cut short" in warnings("input")
    assert "cut short" in refusal(data[:40])


@needs_corpus
@needs_pprof
def test_a_real_pprof_file_agrees_with_go():
    path = CORPUS / "public/pprof/pprof-sample.cpu"
    text = pprof("-top", "-nodefraction=0", "-unit=ns", path).stdout
    expected = {name: (int(flat), int(total))
                for flat, total, name in re.findall(r"^ *(\d+)(?:ns)? +\S+ +\S+ +(\d+)ns +\S+ +(\S+)", text, re.M)}
    assert figures(path, "self", "total") == expected


@pytest.mark.parametrize("content, name", [
    (b"gmon\1\0\0\0" + bytes(12), "gmon.out"),
    (bytes(8) + b"\3" + bytes(15) + b"\x10\x27" + bytes(14), "legacy"),
    ("heap profile: 1: 2 [3: 4] @ heap/1048576\n1: 2 [3: 4] @ 0x1 0x2\n", "legacy"),
    ("--- contentionz 1 ---\ncycles/second = 3201000000\nsampling period = 100\n", "legacy"),
    (b"\x7fELF\2\1\1" + bytes(57), "ELF"),
    ("desc: (none)\ncmd: ./app\ntime_unit: i\n", "Massif"),
    ('[\n {"ph": "B", "name": "a", "ts": 0}]', "Chrome"),
    ('{"rows": []}', "JSON"),
    ("<!DOCTYPE html>\n<title>a 1</title>", "HTML"),
    ("app 1 [000] 1.0: PERF_RECORD_COMM: app:1/1\n", "no samples"),
    ("Dear reader,\nthis is no profile;\nit is from 2024\nand says nothing.\n", "not a profile"),
])
def test_other_formats_are_refused_by_name(content, name):
    assert name in refusal(content)
