"""sonde merge."""
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from binaries import build_with_id
from support import build, folded, info, needs, report, rows, sonde

GRAPH = """# callgrind format
events: samples
fn=main
1 10
cfn=work
calls=3 5
2 90
fn=work
5 90
"""


def write(name, text):
    Path(name).write_text(text)
    return name


def test_stacks_add_up_and_processes_stay_apart():
    inputs = write("a", "main;f 10\nmain;g 1\n"), write("b", "main;f 5\n[truncated];h 2\n")
    sonde("merge", "-o", "all.sonde", *inputs, inputs[0])
    assert folded("all.sonde") == {("main", "f"): 25, ("main", "g"): 2, ("[truncated]", "h"): 2}
    processes = report("all.sonde", "--by", "process")["rows"]
    assert sorted((row["origin"], row["self"]) for row in processes) == [("a", 11), ("a", 11), ("b", 7)]


def test_a_later_input_with_more_decimals_loses_nothing_even_after_a_pipe():
    sonde("merge", "-o", "all.sonde", "-", write("b", "main;f 0.125\n"), input="main;f 2\n")
    assert folded("all.sonde") == {("main", "f"): 2.125}


def test_different_metrics_stay_apart():
    result = sonde("merge", "-o", "all.sonde", write("a", "main;f 7\n"), write("b", GRAPH.replace("samples", "Ir")))
    assert "--metric" in result.stderr
    assert [metric["total"] for metric in info("all.sonde")["metrics"]] == [7, 100]
    assert rows("all.sonde")["main"]["total"] == 7


@pytest.mark.parametrize("order", [1, -1])
def test_stated_totals_add_to_those_from_stacks(order):
    inputs = [write("graph", GRAPH), write("stacks", "main;work;work 20\nmain 1\n")][::order]
    sonde("merge", "-o", "all.sonde", *inputs)
    sums = Counter()
    for row in report("all.sonde")["rows"]:
        sums[row["name"]] += row["total"]
    assert sums == {"main": 121, "work": 110}


def test_an_input_may_be_the_output():
    sonde("merge", "-o", "all.sonde", write("a", "main;f 10\n"))
    sonde("merge", "-o", "all.sonde", "all.sonde", "a")
    assert folded("all.sonde") == {("main", "f"): 20}
    before = Path("all.sonde").read_bytes()
    for bad in write("bad", "\0\1\2"), "absent":
        assert bad in sonde("merge", "-o", "all.sonde", "all.sonde", bad, status=1).stderr
    assert Path("all.sonde").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["a", "all.sonde", "all.sonde.old", "bad"]
    assert folded("all.sonde.old") == {("main", "f"): 10}


def test_selection_applies_to_each_input():
    sonde("merge", "-o", "all.sonde", "--hide", "^mid$", write("a", "main;mid;f 1\n"), write("b", "main;f 2\n"))
    assert folded("all.sonde") == {("main", "f"): 3}


def test_usage():
    sonde("merge", write("a", "main 1\n"), status=2)
    sonde("merge", "-o", "all.sonde", status=2)


def test_more_files_than_descriptors():
    inputs = [write(f"rank{number}", f"main;f{number % 3} 1\n") for number in range(1500)]
    sonde("merge", "-o", "all.sonde", *inputs)
    assert folded("all.sonde") == {("main", f"f{number}"): 500 for number in range(3)}


@needs("qemu-x86_64")
def test_one_build_is_one_module_wherever_it_lay():
    shutil.copy(build_with_id("inspect/inlined.c", "-O2", "-g"), "one")
    shutil.copy("one", "two")
    for name in "one", "two":
        sonde("emulate", "-q", "-o", f"{name}.sonde", f"./{name}")
        Path(name).unlink()
    sonde("merge", "-o", "all.sonde", "one.sonde", "two.sonde")
    merged = [row for row in report("all.sonde")["rows"] if row["name"] == "descend"]
    single = rows("one.sonde")["descend"]
    assert [(row["total"], row["calls"]) for row in merged] == [(2 * single["total"], 2 * single["calls"])]

    def mix(path):
        result = json.loads(sonde("mix", path, "--format", "json").stdout)
        return Counter({row["name"]: row["self"] for row in result["rows"]})
    assert mix("all.sonde") == mix("one.sonde") + mix("two.sonde")


def test_timelines_and_call_times_survive():
    flags = sonde("trace", "--flags", "gcc").stdout.split()
    program = build("inspect/inlined.c", "-O2", "-g", *flags)
    for name, rounds in ("short", 1000), ("long", 1000000):
        sonde("trace", "-q", "--timeline", "-o", name, program, rounds)
    sonde("merge", "-o", "all.sonde", "short", "long")
    short, long, merged = (rows(path)["descend"] for path in ("short", "long", "all.sonde"))
    assert (merged["calls"], merged["total"]) == (8, short["total"] + long["total"])
    assert merged["total_min"] == min(short["total_min"], long["total_min"])
    assert merged["total_max"] == max(short["total_max"], long["total_max"])

    def events(path):
        trace = json.loads(sonde("export", path, "--to", "chrome").stdout)["traceEvents"]
        return sum(event.get("name") == "descend" for event in trace)
    assert events("all.sonde") == events("short") + events("long") > 0


def test_samples_keep_their_times():
    def script(name, times):
        return write(name, "".join(f"app 7 {time:.6f}: 1000 cpu-clock:\n\t10 f+0x1 (/app)\n\n" for time in times))
    sonde("merge", "-o", "all.sonde", script("a", [5, 6, 7]), script("b", [90, 92]))
    assert (report("all.sonde")["samples"], report("all.sonde", "--time", "1.5:3")["samples"]) == (5, 2)
