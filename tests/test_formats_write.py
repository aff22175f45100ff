"""Each writer's output, read by a tool that is not ours or checked against the format's rules, and read back."""
import gzip
import json
import platform
import re
import struct
from collections import Counter
from pathlib import Path

import pytest

from support import ROOT, build, folded, info, needs, needs_pprof, pprof, report, run, sonde

needs_speedscope = pytest.mark.skipif(not (ROOT / "node_modules/speedscope").is_dir(), reason="run `npm ci` first")

# Threads, two events, a pause, recursion, inlining, a function with lines in two files, and a truncated stack.
STACKS = [["inner@a.h:3!", "work<int>(a, b)@a.c:5", "main@a.c:20"],
          ["work<int>(a, b)@a.c:6", "pong@a.c:9", "work<int>(a, b)@a.c:7", "pong@a.c:9", "main@a.c:21"],
          ['数据 "quoted"@b.c:1', "main@a.c:22"],
          ["lost@b.c:2", "?"]]


def frame_lines(frame):
    if frame == "?":
        return "\t 0 [unknown] ([unknown])\n"
    name, source = frame.rstrip("!").split("@")
    inlined = frame.endswith("!")
    address = int(source.split(":")[1]) if not inlined else 5
    return f"\t {address:x} {name} ({'inlined' if inlined else '/opt/app'})\n  {source}\n"


@pytest.fixture
def sampled():
    text = ""
    for number in range(40):
        time = 7 + number / 1000 + number // 30
        event = "3 page-faults" if number % 5 == 4 else "1000000 cpu-clock"
        frames = "".join(map(frame_lines, STACKS[number // 3 % 4]))
        text += f"worker {number % 2} 10/{10 + number % 2} {time:.6f}: {event}:\n{frames}\n"
    Path("sampled").write_text(text)
    return "sampled"


@pytest.fixture
def untimed():
    Path("untimed").write_text("main;a;a;b 1.25\nmain;b 2\n[truncated];c 0.5\n")
    return "untimed"


@pytest.fixture
def traced():
    flags = sonde("trace", "--flags", "gcc").stdout.split()
    sonde("trace", "-q", "--timeline", "-o", "traced", build("formats/calls.c", "-O1", "-g", *flags), "3")
    return "traced"


@pytest.fixture
def source(request):
    return request.getfixturevalue(request.param)


def sources(*names):
    return pytest.mark.parametrize("source", names, indirect=True)


def export(path, to, *flags):
    sonde("export", path, "--to", to, "-o", f"out.{to}", *flags)
    return Path(f"out.{to}")


def figures(path, *flags, keys=("self", "total", "calls")):
    return sorted((row["name"], *(row.get(key) for key in keys)) for row in report(path, *flags)["rows"])


def self_costs(path, *flags):
    costs = Counter()
    for row in report(path, *flags)["rows"]:
        costs[row["name"]] += row["self"]
    return +costs


def replay(events):
    """The time of each stack, from (thread, time, name, opens), which must nest and come in order."""
    stacks, open_calls, last = Counter(), {}, {}
    for thread, time, name, opens in events:
        stack = open_calls.setdefault(thread, [])
        assert time >= last.get(thread, 0)
        if stack and time > last[thread]:
            stacks[tuple(stack)] += time - last[thread]
        last[thread] = time
        if opens:
            stack.append(name)
        else:
            assert stack.pop() == name
    assert not any(open_calls.values())
    return dict(stacks)


@sources("sampled", "untimed", "traced")
@pytest.mark.parametrize("to", ["folded", "pprof"])
def test_stacks_make_the_round_trip(source, to):
    assert folded(export(source, to)) == folded(source)


@sources("sampled", "untimed", "traced")
@pytest.mark.parametrize("to", ["pprof", "callgrind"])
def test_figures_make_the_round_trip(source, to):
    copy = export(source, to)
    for metric in info(source)["metrics"]:
        choice = ("--metric", metric["name"])
        assert figures(copy, *choice) == figures(source, *choice)
        assert report(copy, *choice)["unit"] == metric["unit"]
    assert report(copy)["metric"] == report(source)["metric"]
    assert self_costs(copy, "--by", "line") == self_costs(source, "--by", "line")


@sources("sampled", "traced")
def test_threads_survive_callgrind(source):
    copy = export(source, "callgrind")
    keys = ("self", "pid", "tid")
    assert figures(copy, "--by", "thread", keys=keys) == figures(source, "--by", "thread", keys=keys)
    for thread in report(source, "--by", "thread")["rows"]:
        assert figures(copy, "--thread", thread["tid"]) == figures(source, "--thread", thread["tid"])


def test_threads_and_sample_counts_survive_pprof(sampled):
    copy = export(sampled, "pprof")
    assert report(copy, "--by", "thread")["rows"] == report(sampled, "--by", "thread")["rows"]
    assert report(copy)["samples"] == 32


def test_a_profile_without_stacks_gets_none_from_pprof(sampled):
    graph = export(sampled, "callgrind")
    expected = sorted((name, cost, None, None) for name, cost in self_costs(graph).items())
    assert figures(export(graph, "pprof")) == expected


def test_a_function_with_lines_in_two_files_stays_one_in_pprof():
    Path("in").write_text("positions: instr line\nevents: Ir\n"
                          "fl=a.c\nfn=f\n1 1 10\nfi=b.h\n2 2 5\nfl=c.c\nfn=f\n3 3 1\n")
    assert figures(export("in", "pprof"), keys=["self"]) == [("f", 1), ("f", 15)]


@needs_pprof
@sources("sampled", "traced")
def test_go_reads_pprof(source):
    text = pprof("-top", "-nodefraction=0", "-unit=ns", "-symbolize=none", export(source, "pprof")).stdout
    found = re.findall(r"^ *(\d+)(?:ns)? +\S+ +\S+ +(\d+)ns +\S+ +(.+?)(?: \(inline\))?$", text, re.M)
    assert sorted((name, int(flat), int(total)) for flat, total, name in found if name != "[truncated]") == \
        figures(source, keys=("self", "total"))


@needs("callgrind_annotate")
@sources("sampled", "traced")
def test_callgrind_annotate_reads_callgrind(source):
    result = run("callgrind_annotate", "--auto=no", "--threshold=100", "--show-percs=no",
                 export(source, "callgrind", "--metric", report(source)["metric"]))
    found = Counter()
    for cost, name in re.findall(r"^ *([\d,]+)  \S*?:(.+?)(?: \[/.*\])?$", result.stdout, re.M):
        found[name] += int(cost.replace(",", ""))
    assert +found == self_costs(source)
    assert f"{report(source)['total']:,}  PROGRAM TOTALS" in result.stdout
    assert result.stderr == ""


@needs("node")
@needs_speedscope
@sources("sampled", "untimed", "traced")
def test_speedscope_reads_its_format(source):
    found = Counter()
    for profile in json.loads(run("node", ROOT / "tests/read_speedscope.mjs", export(source, "speedscope")).stdout):
        assert profile["unit"] == ("none" if source == "untimed" else "nanoseconds")
        found.update({tuple(stack.split(";")): weight for stack, weight in profile["stacks"].items()})
    assert found == folded(source)


@sources("sampled", "untimed", "traced")
def test_firefox_tables_are_consistent_and_add_up(source):
    found = Counter()
    profile = json.loads(export(source, "firefox").read_text())
    for thread in profile["threads"]:
        tables = [table for table in thread.values() if isinstance(table, dict)]
        assert all(len(column) == table["length"] for table in tables for column in table.values()
                   if isinstance(column, list))
        samples, names = thread["samples"], []
        for prefix, frame in zip(thread["stackTable"]["prefix"], thread["stackTable"]["frame"]):
            name = thread["stringArray"][thread["funcTable"]["name"][thread["frameTable"]["func"][frame]]]
            names.append((() if prefix is None else names[prefix]) + (name,))
        assert samples["time"] == sorted(samples["time"])
        assert all(lib < len(profile["libs"]) for lib in thread["resourceTable"]["lib"])
        for stack, weight in zip(samples["stack"], samples["weight"]):
            found[names[stack]] += round(weight * 1e6) if samples["weightType"] == "tracing-ms" else weight
    assert found == folded(source)


def chrome_stacks(path, *flags):
    events = json.loads(export(path, "chrome", *flags).read_text())["traceEvents"]
    assert all({"name", "ph", "pid", "tid", "ts"} <= set(event) for event in events)
    return replay((event["tid"], round(event["ts"] * 1000), event["name"], event["ph"] == "B")
                  for event in events if event["ph"] in "BE")


def test_chrome_events_nest_and_add_up(sampled):
    assert chrome_stacks(sampled) == folded(sampled)


@needs("node")
@needs_speedscope
def test_speedscope_reads_chrome(sampled):
    found = Counter()
    for profile in json.loads(run("node", ROOT / "tests/read_speedscope.mjs", export(sampled, "chrome")).stdout):
        assert profile["unit"] == "microseconds"
        found.update({tuple(stack.split(";")): round(weight * 1000) for stack, weight in profile["stacks"].items()})
    assert found == folded(sampled)


def test_chrome_keeps_the_clock_times_of_traced_calls(traced):
    """A time window is cut from the same calls, so it also has the overhead in it."""
    assert chrome_stacks(traced) == folded(traced, "--time", "0:1000")


def test_chrome_has_every_traced_call(traced):
    events = json.loads(export(traced, "chrome").read_text())["traceEvents"]
    assert Counter(event["name"] for event in events if event["ph"] == "B") == \
        {row["name"]: row["calls"] for row in report(traced)["rows"] if row.get("calls")}


def test_samples_of_other_events_last_until_the_next(sampled):
    assert set(chrome_stacks(sampled, "--metric", "page-faults")) == set(folded(sampled, "--metric", "page-faults"))


@needs("dmtracedump")
@sources("sampled", "traced")
def test_dmtracedump_reads_dmtrace(source):
    text = run("dmtracedump", export(source, "dmtrace")).stdout
    threads = len(report(source, "--by", "thread")["rows"])
    assert int(re.search(r"Total cycles: (\d+)", text)[1]) == pytest.approx(report(source)["total"] / 1000, abs=threads)
    if source == "sampled":
        exclusive = re.findall(r"^ *(\d+) +[\d.]+ +[\d.]+ +\[\d+\] app\.(.*) \(\)$", text.split("Inclusive")[0], re.M)
        assert {name: int(cost) * 1000 for cost, name in exclusive} == self_costs(source)


@needs(f"qemu-{platform.machine()}", "dmtracedump")
def test_counted_instructions_keep_their_lines_and_their_timeline():
    sonde("emulate", "-q", "--timeline", "-o", "counted", build("formats/calls.c", "-O1", "-gdwarf-4"))
    keys = ("self", "total")
    assert folded(export("counted", "pprof")) == folded("counted")
    assert self_costs("out.pprof", "--by", "line") == self_costs("counted", "--by", "line")
    assert figures(export("counted", "callgrind"), keys=keys) == figures("counted", keys=keys)
    assert self_costs("out.callgrind", "--by", "line") == self_costs("counted", "--by", "line")
    assert f"Total cycles: {report('counted')['total']}\n" in run("dmtracedump", export("counted", "dmtrace")).stdout


def test_dmtrace_scales_a_run_too_long_for_its_clock():
    Path("long").write_text("app 1 1.0: 9000000000000 cpu-clock:\n\t 10 main (/app)\n")
    text, records = export("long", "dmtrace").read_bytes().split(b"*end\n")
    assert b"tick=10000\tns" in text
    assert list(struct.iter_unpack("<HII", records[16:])) == [(1, 4, 0), (1, 5, 900_000_000)]


@pytest.mark.parametrize("to", ["chrome", "dmtrace"])
def test_a_timeline_format_says_what_to_record(untimed, to):
    assert "--timeline" in sonde("export", untimed, "--to", to, "-o", "out", status=1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("to", ["folded", "pprof", "callgrind", "speedscope", "firefox", "chrome", "dmtrace"])
def test_what_the_selection_drops_is_not_written(sampled, to):
    data = export(sampled, to, "--ignore", "pong").read_bytes()
    assert b"pong" not in (gzip.decompress(data) if to == "pprof" else data)


@pytest.mark.parametrize("to, name", [("speedscope", "speedscope"), ("firefox", "Firefox"), ("chrome", "Chrome"),
                                      ("dmtrace", "dmtrace")])
def test_formats_that_are_only_written_are_refused_by_name(sampled, to, name):
    assert name in sonde("report", export(sampled, to), status=1).stderr.split(": ", 2)[2]


@pytest.mark.parametrize("to", ["folded", "pprof", "callgrind"])
def test_control_characters_and_invalid_utf8_are_escaped(to):
    Path("odd").write_bytes(b"app 1 1.0: 5 cycles:\n\t 10 a\x1b[1m\xff (/app)\n\t 20 #root (/app)\n")
    assert self_costs(export("odd", to)) == {"a\\x1b[1m\\xff": 5}


@pytest.mark.parametrize("to", ["folded", "pprof", "callgrind", "speedscope", "firefox", "chrome", "dmtrace"])
def test_a_stack_100000_deep(to):
    Path("deep").write_text("app 1 1.0: 5000 cpu-clock:\n" + "\t 10 a (/app)\n\t 20 b (/app)\n" * 50_000)
    copy = export("deep", to)
    if to in ("folded", "pprof", "callgrind"):
        assert figures(copy) == [("a", 5000, 5000, None), ("b", 0, 5000, None)]
    else:
        assert copy.stat().st_size > 200_000
