"""sonde annotate."""
import csv
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from binaries import build_with_id, profile_of
from perf_file import symbols
from support import PROGRAMS, needs, rows, run, sonde

needs_qemu = needs("qemu-x86_64")


def annotate(function, *flags, path="profile.sonde"):
    return json.loads(sonde("annotate", path, function, "--format", "json", *flags).stdout)


def line_with(lines, mark):
    return next(line for line in lines if mark in line.get("text", ""))


def compile_copy(*flags):
    Path("src").mkdir()
    for name in "inlined.c", "kernel.h":
        shutil.copy(PROGRAMS / "inspect" / name, "src")
    run("gcc", "-O2", *flags, "src/inlined.c", "-o", "inlined")


@pytest.fixture
def emulated():
    compile_copy("-g")
    sonde("emulate", "-q", "./inlined", "80000")


def check_sums(function, *flags):
    result, row = annotate(function, *flags), rows("profile.sonde", *flags)[function]
    for key in "self", "total":
        assert sum(line[key] for line in result["lines"]) == row[key] == result["function"][key]
        assert sum(instruction[key] for instruction in result["instructions"]) == row[key]
    return result


@needs_qemu
def test_lines_and_instructions_add_up(emulated):
    for function in "main", "descend", "churn":
        check_sums(function)
    for flags in ["--no-inline"], ["--no-system"], ["--hide", "descend"], ["--focus", "descend"]:
        check_sums("main", *flags)


@needs_qemu
def test_inlined_cost_shows_at_both_lines(emulated):
    result = annotate("main")
    caller, hot = line_with(result["lines"], "inlining line"), line_with(result["inlined_lines"], "hot line")
    assert caller["target"] == hot["inlined_function"] == "churn" and hot["file"].endswith("kernel.h")
    churn = [line for line in result["inlined_lines"] if line["inlined_function"] == "churn"]
    assert caller["inlined"] == sum(line["total"] for line in churn)
    assert hot["total"] >= 3 * 80000
    call = line_with(result["lines"], "calling line")
    assert call["target"] == "descend" and call["total"] - call["self"] == rows("profile.sonde")["descend"]["total"]


@needs_qemu
def test_assembly_is_objdumps_with_targets_named(emulated):
    result = annotate("main")
    listing = run("objdump", "-d", "--no-show-raw-insn", "--disassemble=main", "inlined").stdout
    expected = re.findall(r"^ +([0-9a-f]+):\t(\S+).*?(?:<(.*)>)?$", listing, re.M)
    assert [row["address"] for row in result["instructions"]] == ["0x" + address for address, _, _ in expected]
    for row, (_, mnemonic, target) in zip(result["instructions"], expected):
        assert not mnemonic.startswith(("j", "call")) or row["target"] == target
    assert (result["function"]["section"], result["function"]["address"]) == (".text", "0x" + expected[0][0])
    assert annotate(result["instructions"][3]["address"], "--no-system")["function"]["name"] == "main"


@needs_qemu
def test_text_folds_what_is_cold_and_fits_the_terminal(emulated):
    text = sonde("annotate", "main", env={"COLUMNS": "72"}).stdout
    assert "cold lines" in text and "cold instructions" in text and "never 8" not in text
    assert max(len(line) for line in text.splitlines() if "/" not in line) <= 72
    assert "never 8" in sonde("annotate", "main", "--all").stdout
    source, assembly = (sonde("annotate", "main", flag).stdout for flag in ("--source", "--asm"))
    assert "hot line" in source and "imul" not in source and "imul" in assembly and "hot line" not in assembly
    table = list(csv.DictReader(sonde("annotate", "main", "--format", "csv").stdout.splitlines()))
    assert {row["kind"] for row in table} == {"line", "inlined_line", "instruction"}


@needs_qemu
def test_moved_and_changed_source(emulated):
    assert annotate("main")["notes"] == []
    Path("elsewhere").mkdir()
    Path("src").rename("elsewhere/src")
    assert any("--source-dir" in note for note in check_sums("main")["notes"])
    Path("elsewhere/kernel.h").write_text("a namesake\n")
    found = annotate("main", "--source-dir", "elsewhere")
    assert found["notes"] == [] and line_with(found["inlined_lines"], "hot line")

    os.utime("elsewhere/src/kernel.h", (time.time() + 5, time.time() + 5))
    assert "kernel.h is newer" in sonde("annotate", "main", "--source-dir", "elsewhere").stdout
    Path("elsewhere/src/inlined.c").write_text("short\n")
    assert "inlined.c has changed" in sonde("annotate", "main", "--source-dir", "elsewhere").stdout


@needs_qemu
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_rebuilt_binary_is_not_shown(build_id):
    compile_copy("-g", f"-Wl,--build-id={build_id}")
    sonde("emulate", "-q", "./inlined")
    whole = annotate("main")["instructions"]
    assert any(row["total"] == 0 for row in whole)
    run("gcc", "-O0", "-g", f"-Wl,--build-id={build_id}", "src/inlined.c", "-o", "inlined")
    after = check_sums("main")["instructions"]
    ran = [(row["address"], row["text"]) for row in whole if row["total"]]
    assert [(row["address"], row["text"]) for row in after] == ran


def test_samples_without_debug_information_give_assembly():
    compile_copy()
    sonde("record", "-q", "./inlined", "50000000")
    check_sums("main")
    text = sonde("annotate", "main").stdout
    assert "imul" in text and "-g" in text
    Path("inlined").unlink()
    check_sums("main")


def test_a_traced_function_is_shown_whole():
    compile_copy("-g", *sonde("trace", "--flags", "gcc").stdout.split())
    sonde("trace", "-q", "./inlined")
    result = annotate("descend")
    assert sum(line["total"] for line in result["lines"]) == rows("profile.sonde")["descend"]["total"]
    assert "as a whole" in result["notes"][0]


def graph(source):
    Path("graph").write_text(f"# callgrind format\nevents: Ir\nfl={source}\nfn=parse_all\n2 10\n"
                             "cfn=parse_one\ncalls=3 5\n3 90\nfn=parse_one\n5 90\ncfn=parse_one\ncalls=1 5\n5 40\n")
    return "graph"


def test_a_call_graph_with_lines_and_untidy_source():
    Path("a.c").write_bytes(b"\xef\xbb\xbfone\r\n\ttwo \x1b[2J\xff\r\nthree\r\nfour\r\nfive")
    path = graph(Path("a.c").resolve())
    lines = annotate("_all", path=path)["lines"]
    assert [(line["line"], line["total"]) for line in lines if line["total"]] == [(2, 10), (3, 90)]
    assert line_with(lines, "three")["text"] == "three"
    assert annotate("parse_one", path=path)["function"]["total"] == 90
    assert "        two \\x1b[2J\\xff\n" in sonde("annotate", path, "parse_all").stdout


def test_a_source_path_that_is_a_pipe_is_not_opened():
    os.mkfifo("pipe.c")
    assert "was not found" in sonde("annotate", graph(Path("pipe.c").resolve()), "parse_all", timeout=20).stdout


def test_names():
    result = sonde("annotate", graph("a.c"), "parse", status=1)
    assert "parse_all" in result.stderr and "parse_one" in result.stderr
    assert "absent" in sonde("annotate", "graph", "absent", status=1).stderr
    sonde("annotate", status=2)


def test_long_names_are_chosen_by_number_or_as_tables_show_them():
    arguments = "std::vector<std::__cxx11::list<%s, std::allocator<long> >, std::allocator<long> >"
    names = [f"void (anonymous namespace)::sort<{arguments % kind}>({arguments % kind}&)" for kind in ("int", "char")]
    Path("stacks").write_text(f"{names[0]} 1\n{names[1]} 2\nstd::merge<{arguments}>(int) 4\n")
    message = sonde("annotate", "stacks", "sort", status=1).stderr
    assert "'sort#1' for sort<" in message and "'sort#2'" in message and len(message) < 250
    assert [annotate(f"sort#{n}", path="stacks")["function"]["name"] for n in (2, 1)] == names
    assert "no function like" in sonde("annotate", "stacks", "sort#3", status=1).stderr
    assert annotate("std::merge<std::vector<…>>(…)", path="stacks")["function"]["total"] == 4
    assert annotate("sort<std::vector<std::list<char, …", path="stacks")["function"]["name"] == names[1]


@pytest.mark.parametrize("flags", [(), ("--no-inline",), ("--hide", "^inner$"), ("--fold-recursion",)])
def test_lines_that_are_looked_up_late_are_those_of_a_stored_profile(flags):
    program = build_with_id("names/chain.c", "-O2", "-g")
    start, size = symbols(program)["outer"]
    path = profile_of(program, range(start, start + size))
    sonde("export", path, "--to", "sonde", "-o", "profile.sonde")
    late, stored = annotate("outer", *flags, path=path), annotate("outer", *flags)
    assert late == stored and any(line["total"] for line in late["lines"] if "line" in line)


def test_cost_that_is_spread_thinly_is_not_all_folded():
    costs = "".join(f"{line} {12 if line == 500 else 10}\n" for line in range(1, 1001))
    Path("graph").write_text(f"# callgrind format\nevents: Ir\nfl=a.c\nfn=flat\n{costs}")
    text = sonde("annotate", "graph", "flat").stdout
    assert re.search(r" 12 +500\n", text) and "cold lines" in text
