"""Version 1 files, which every later Sonde must open whole, with no binary at hand."""
import json

import pytest
from support import ROOT, folded, info, report, rows, sonde

FIXTURES = ROOT / "tests" / "fixtures"
# The metric, its total, the cost of `leaf`, and the total between the two marks.
FIGURES = {
    "record": ("cpu-time", 9_750_000, 9_250_000, 7_750_000),
    "trace": ("time", 12_657_472, 12_654_845, 11_301_684),
    "emulate": ("instructions", 168_085_242, 168_000_040, 144_000_081),
}


def fixture(source):
    return FIXTURES / f"v1-{source}.sonde"


def view(command, source, *arguments):
    return json.loads(sonde(command, fixture(source), *arguments, "--format", "json").stdout)


@pytest.mark.parametrize("source", FIGURES)
def test_each_view_has_the_known_figures(source):
    path = fixture(source)
    metric, total, leaf, between_marks = FIGURES[source]
    assert path.read_bytes()[:12] == b"SONDE\r\n\x1a\1\0\0\0"
    facts = info(path)
    assert (facts["source"], facts["host"]) == (source, "example")
    assert [(row["name"], row["total"]) for row in facts["metrics"]] == [(metric, total)]
    assert [mark["name"] for mark in facts["marks"]] == ["warm", "done"]
    assert (facts["quality"]["complete_stacks"], facts["quality"]["named"]) == (1, 1)
    assert [note for note in facts["notes"] if "overhead" not in note] == []

    top = report(path)["rows"][0]
    assert (top["name"], top["self"], top["file"], top["line"]) == ("leaf", leaf, "/tmp/example/example.c", 6)
    assert sum(row["self"] for row in report(path, "--tree")["rows"] if row["name"] == "leaf") == leaf
    assert report(path, "--time", "warm:done")["total"] == between_marks
    assert sum(line["self"] for line in view("annotate", source, "leaf")["lines"]) == leaf
    assert sum(row["self"] for row in view("mix", source)["rows"]) == total
    assert sum(folded(path).values()) == total
    assert sum(line.startswith("mark ") for line in sonde("dump", path).stdout.splitlines()) == 2
    for form in ("html", "svg", "callgrind", "speedscope", "firefox", "chrome"):
        assert sonde("export", path, "--to", form).stdout.count("leaf" if form != "html" else "<script") > 0


@pytest.mark.parametrize("source", ["trace", "emulate"])
def test_calls_zones_and_the_timeline_are_there(source):
    calls = {name: row.get("calls") for name, row in rows(fixture(source), "--focus", "^main$").items()}
    assert [calls[name] for name in ("main", "light", "zone", "heavy", "leaf")] == [1, 2, 1, 2, 8]
    assert sonde("dump", fixture(source), "--calls").stdout.count("leaf") == 8


def test_a_call_that_loses_a_callee_has_no_length():
    functions = rows(fixture("trace"), "--ignore", "heavy")
    assert "total_min" not in functions["main"] and functions["main"]["calls"] == 1
    assert functions["light"] == rows(fixture("trace"))["light"]


@pytest.mark.parametrize("source, cost", [("record", 8_250_000), ("emulate", 28_000_000)])
def test_the_instructions_are_there(source, cost):
    costs = {row["text"]: row["self"] for row in view("annotate", source, "leaf")["instructions"]}
    assert costs["add rdx, rax"] == cost
