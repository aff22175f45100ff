"""Reports and selections, on stacks whose every figure can be worked out by hand."""
import csv
import fcntl
import io
import os
import pty
import random
import struct
import subprocess
import termios
from collections import Counter
from pathlib import Path

import pytest
from support import ROOT, SONDE, folded, info, report, rows, sonde

STACKS = {
    ("main", "parse", "lex"): 40,
    ("main", "parse"): 10,
    ("main", "eval", "eval", "eval", "add"): 25,
    ("main", "eval", "call", "eval", "lex"): 15,
    ("[truncated]", "lex"): 10,
}


def write(stacks, name="in.folded"):
    Path(name).write_text("".join(f"{';'.join(stack)} {weight}\n" for stack, weight in stacks.items()))
    return name


def figures(table):
    return [(row["name"], row["self"], row["total"]) for row in table["rows"]]


def test_recursion_counts_once_and_rows_fall():
    table = report(write(STACKS))
    assert table["total"] == 100
    assert figures(table) == [("lex", 65, 65), ("add", 25, 25), ("parse", 10, 50), ("main", 0, 90), ("eval", 0, 40),
                              ("call", 0, 15)]
    assert "calls" not in table["rows"][0]
    assert info("in.folded")["quality"]["complete_stacks"] == 0.9


def test_sort_and_limits():
    path = write(STACKS)
    assert [row["name"] for row in report(path, "--sort", "total", "-n", "2")["rows"]] == ["main", "lex"]
    assert list(reversed(rows(path, "--sort", "name"))) == ["add", "call", "eval", "lex", "main", "parse"]
    assert "choose from name" in sonde("report", path, "--sort", "calls", status=2).stderr
    gathered = report(path, "--min-percent", "20")["rows"]
    assert [(row["name"], row["self"]) for row in gathered] == [("lex", 65), ("add", 25), ("[4 below 20%]", 10)]


def test_only_text_is_cut_by_default():
    path = write({("main", f"f{i}"): i + 1 for i in range(100)})
    assert len(report(path)["rows"]) == 101
    assert len(list(csv.DictReader(io.StringIO(sonde("report", path, "--format", "csv").stdout)))) == 101
    assert "71 more" in sonde("report", path).stdout


def test_tree():
    tree = report(write(STACKS), "--tree")["rows"]
    assert [(row["depth"], row["name"], row["total"]) for row in tree] == [
        (0, "main", 90), (1, "parse", 50), (2, "lex", 40), (1, "eval", 40), (2, "eval", 25), (3, "eval", 25),
        (4, "add", 25), (2, "call", 15), (3, "eval", 15), (4, "lex", 15), (0, "[truncated]", 10), (1, "lex", 10)]
    assert [row["name"] for row in report("in.folded", "--tree", "-n", "3")["rows"]] == ["main", "parse", "lex"]


def test_callers():
    tree = report(write(STACKS), "--callers", "--max-depth", "2")["rows"]
    assert [(row["depth"], row["name"], row["total"]) for row in tree] == [
        (0, "lex", 65), (1, "parse", 40), (1, "eval", 15), (1, "[truncated]", 10), (0, "add", 25), (1, "eval", 25),
        (0, "parse", 10), (1, "main", 10)]


def test_deep_recursion_is_one_row_for_people():
    path = write({("main", *["down"] * 100_000, "leaf"): 1})
    assert "down ×100000" in sonde("report", path, "--tree").stdout
    assert len(sonde("report", path, "--callers").stdout.splitlines()) < 200
    assert folded(path, "--fold-recursion") == {("main", "down", "leaf"): 1}


def test_one_function():
    page = report(write(STACKS), "--function", "eva")
    assert figures(page) == [("eval", 0, 40)]
    assert {row["name"]: row["total"] for row in page["callers"]} == {"main": 40, "eval": 25, "call": 15}
    assert {row["name"]: row["total"] for row in page["callees"]} == {"eval": 25, "add": 25, "call": 15, "lex": 15}
    assert "'eval', 'call'" in sonde("report", "in.folded", "--function", "al", status=1).stderr
    assert "no function like" in sonde("report", "in.folded", "--function", "zzz", status=1).stderr


@pytest.mark.parametrize("by", ["module", "file"])
def test_a_filter_that_leaves_no_row_says_so(by):
    assert f"--by {by} lists" in sonde("report", write(STACKS), f"--{by}", "absent").stdout


def test_a_method_is_found_without_its_package():
    page = report(write({("main.(*T).fill",): 2, ("runtime.refill",): 1}), "--function", "fill")
    assert figures(page) == [("main.(*T).fill", 2, 2)]


@pytest.mark.parametrize("pattern, name", [
    ("^ns::f$", "ns::f(int)"),
    ("^ns::f$", "ns::f(void (*)(int)) const &"),
    ("^ns::f$", "std::pair<int, long> const& ns::f<std::vector<int> >(int)"),
    ("^ns::f<char>$", "decltype ({parm#1}+(1)) ns::f<char>(char)"),
    (r"^ns::f<char>\(char\)$", "unsigned int ns::f<char>(char)"),
    ("::f$", "void (anonymous namespace)::f<int>()"),
    (r"^A::operator\(\)$", "bool A::operator()<int>(int) const"),
    ("^A::operator<=>$", "A::operator<=>(A const&)"),
    ("^operator new$", "operator new(unsigned long)"),
    (r"^A::g.*operator\(\)$", "auto A::g() const::{lambda(auto:1)#1}::operator()<int>(int) const"),
])
def test_anchors_match_around_the_name_as_the_source_has_it(pattern, name):
    path = write({(name,): 1, ("ns::f2(ns::f)",): 2, ("ns::f other<int>()",): 4, ("A::operator->()",): 8})
    assert report(path, "--focus", pattern)["total"] == 1


def naive_selection(stacks, focus, ignore, hide, fold):
    result = Counter()
    for stack, weight in stacks.items():
        if (focus and focus not in stack) or ignore in stack:
            continue
        kept = []
        for name in stack:
            if fold and name in kept:
                del kept[kept.index(name):]
            if name != hide:
                kept.append(name)
        result[tuple(kept or ["[hidden]"])] += weight
    return dict(result)


@pytest.mark.parametrize("seed", range(12))
def test_selections_match_a_naive_model_and_views_conserve_cost(seed):
    choose = random.Random(seed)
    stacks = {tuple(choose.choices("abcdef", k=choose.randint(1, 8))): choose.randint(1, 99) for _ in range(200)}
    focus, ignore, hide = (name if choose.random() < 0.6 else None for name in choose.sample("abcdef", 3))
    flags = ["--fold-recursion"] * (seed % 2)
    for flag, name in (("--focus", focus), ("--ignore", ignore), ("--hide", hide)):
        flags += [flag, f"^{name}$"] if name else []
    expected = naive_selection(stacks, focus, ignore, hide, seed % 2)
    path = write(stacks)
    assert folded(path, *flags) == expected

    sonde("export", path, "--to", "sonde", "-o", "selected.sonde", *flags)
    assert folded("selected.sonde") == expected
    for name, row in rows(path, *flags).items():
        assert row["total"] == sum(weight for stack, weight in expected.items() if name in stack)
    views = [["--by", by] for by in "function module thread process file line address segment".split()]
    for view in views + [["--tree"], ["--callers"]]:
        table = report(path, *view, *flags)
        assert sum(row.get("self", 0) for row in table["rows"]) == table["total"] == sum(expected.values())


def test_selections_that_cannot_work_say_so():
    path = write(STACKS)
    assert "matches no function" in sonde("report", path, "--focus", "zzz", "--format", "json").stderr
    assert "not a regular expression" in sonde("report", path, "--hide", "a(", status=2).stderr
    assert "has no times" in sonde("report", path, "--time", "1:2", status=1).stderr
    assert report(ROOT / "tests" / "fixtures" / "v1-record.sonde", "--metric", "cpu")["metric"] == "cpu-time"
    assert "choose from" in sonde("report", path, "--metric", "joules", status=1).stderr


@pytest.mark.parametrize("flags", ["--by thread --module a", "--by module --file a.c", "--max-depth 2",
                                   "--never-run --by line"])
def test_a_flag_that_would_do_nothing_is_refused(flags):
    sonde("report", write(STACKS), *flags.split(), status=2)


def test_names_stay_text():
    Path("in").write_bytes(b'main;=1+1 5\nmain;a,"b" 4\nmain;\x1b[2Jbell\x07\xc2\x9b 3\nmain;bad\xff 2\n')
    for command in (["report"], ["report", "--tree"], ["dump"], ["report", "--format", "csv"],
                    ["report", "--format", "json"]):
        text = sonde(*command, "in", text=False).stdout.decode()
        assert not set(text) & set("\x1b\x07\x9b")
    names = [row["name"] for row in csv.DictReader(io.StringIO(sonde("report", "in", "--format", "csv").stdout))]
    assert names[:2] == ["'=1+1", 'a,"b"']
    assert "bad\ufffd" in rows("in")


def on_terminal(*arguments, columns, env=None):
    parent, child = pty.openpty()
    fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    subprocess.run([SONDE, *arguments], stdout=child, check=True, env={**os.environ, "TERM": "xterm", **(env or {})})
    os.write(child, b"\0")
    output = b""
    while not output.endswith(b"\0"):
        output += os.read(parent, 65536)
    os.close(child)
    os.close(parent)
    return output[:-1].decode()


def test_text_fits_the_terminal_and_has_colour_only_there():
    string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
    path = write({("main", f"void app::index::Table<{string}, std::vector<{string} > >::insert({string} const&)"): 9})
    assert "\x1b[" not in sonde("report", path).stdout
    assert "\x1b[" in on_terminal("report", path, columns=80)
    for columns, shown in [(130, "Table<std::string, std::vector<std::string > >::insert(std::string const&)"),
                           (64, "app::index::Table<…>::insert(…)"), (44, "…::Table<…>::insert(…)")]:
        text = on_terminal("report", path, columns=columns, env={"NO_COLOR": "1"})
        assert "\x1b" not in text and shown in text
        assert max(map(len, text.splitlines())) <= columns


def test_mutual_recursion_shows_one_round_and_folds():
    path = write({("main", *["a", "b", "c"] * 30_000, "a", "leaf"): 1})
    names = [line.split("  ")[-1].strip() for line in sonde("report", path, "--tree").stdout.splitlines()[3:9]]
    assert names == ["main", "a ×30000", "b ×30000", "c ×30000", "a", "leaf"]
    assert folded(path, "--fold-recursion") == {("main", "a", "leaf"): 1}


def test_the_top_rows_are_the_first_of_all_rows():
    choose = random.Random(1)
    path = write({(f"g{i % 7}", f"f{i}"): choose.randint(1, 50) for i in range(1000)})
    assert report(path, "-n", "25")["rows"] == report(path)["rows"][:25]


@pytest.mark.parametrize("view", ["--tree", "--callers"])
def test_a_streamed_tree_equals_one_that_is_held(view):
    path = write({("[truncated]" if i == 999 else "main", f"g{i % 7}", f"f{i}"): 1000 - i for i in range(1000)})
    for form in "json", "csv":
        command = ["report", path, view, "--format", form]
        assert sonde(*command).stdout == sonde(*command, "-n", "100000").stdout


def test_a_name_of_several_pages_is_shortened_in_piped_text_only():
    name = f"ns::f<{', '.join(['std::vector<int>'] * 300)}>(int)"
    path = write({("main", name): 1})
    assert "ns::f<…>(" in sonde("report", path).stdout and name in rows(path)
    assert name in sonde("report", path, env={"COLUMNS": "10000"}).stdout
