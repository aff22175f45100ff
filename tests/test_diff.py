"""sonde diff. Samples are drawn from known distributions with fixed seeds, so the truth is known."""
import csv
import json
import random
from pathlib import Path

import pytest
from support import build, needs, sonde


def diff(before, after, *flags, **options):
    return json.loads(sonde("diff", before, after, "--format", "json", *flags, **options).stdout)


def write(name, weights):
    Path(name).write_text("".join(f"{stack} {weight}\n" for stack, weight in weights.items() if weight))
    return name


def sampled(name, means, seed, speed=1.0, period=1):
    """A run whose sample counts scatter around their means as Poisson counts do."""
    draw = random.Random(seed)

    def count(mean):
        if mean > 50:
            return round(draw.gauss(mean, mean ** 0.5))
        arrivals, time = 0, draw.expovariate(1)
        while time < mean:
            arrivals, time = arrivals + 1, time + draw.expovariate(1)
        return arrivals
    return write(name, {stack: count(mean * speed) * period for stack, mean in means.items()})


def changed(result):
    return [row["name"] for row in result["rows"] if row["significant"]]


FEW = {"main;parse": 3000, "main;sort": 2000, "main;emit": 1500, "main;hash": 1000}
MANY = {f"main;group{rank % 7};f{rank}": 4000 / rank for rank in range(1, 400)}


@pytest.mark.parametrize("means", [FEW, MANY], ids=["few", "many"])
@pytest.mark.parametrize("speed, period", [(1, 1), (1.07, 1), (0.75, 1), (1, 1010101)])
def test_two_runs_of_one_program_show_nothing(means, speed, period):
    for seed in range(6):
        result = diff(sampled("a", means, seed, period=period), sampled("b", means, seed + 100, speed, period))
        assert changed(result) == [] and result["significant_rows"] == 0


@pytest.mark.parametrize("means, slower", [(FEW, "main;sort"), (MANY, "main;group2;f2"),
                                           ({"main;only": 9000}, "main;only")])
@pytest.mark.parametrize("speed", [1, 1.04])
def test_a_function_made_a_fifth_slower_heads_the_list(means, slower, speed):
    for seed in range(4):
        after = {**means, slower: means[slower] * 1.2}
        result = diff(sampled("a", means, seed), sampled("b", after, seed + 100, speed))
        first = result["rows"][0]
        assert first["name"] == slower.split(";")[-1] and first["significant"]
        assert set(changed(result)) <= set(slower.split(";"))


def test_a_slower_function_is_found_when_its_cost_is_in_a_shared_helper():
    means = {f"main;task{number};spin": 4000 for number in range(6)}
    result = diff(sampled("a", means, 1), sampled("b", {**means, "main;task3;spin": 4800}, 2))
    assert changed(result) == ["task3"]


def test_a_program_twice_as_slow_is_not_put_down_to_drift():
    assert {"parse", "sort", "emit", "hash"} <= set(changed(diff(sampled("a", FEW, 1), sampled("b", FEW, 2, speed=2))))


def test_a_quiet_machine_may_lower_the_tolerance():
    write("a", {"main;f": 10 ** 6 + 1, "main;g": 10 ** 6, "main;h": 10 ** 6})
    write("b", {"main;f": 1040001, "main;g": 10 ** 6, "main;h": 10 ** 6})
    assert changed(diff("a", "b")) == [] and changed(diff("a", "b", "--tolerance", "2")) == ["f"]


def callgrind(name, module, functions):
    """`functions` maps each name to its cost and the number of calls that main makes to it."""
    text = f"# callgrind format\nevents: Ir\nob=/build/{module}\nfl=/{name}/app.c\n"
    text += "".join(f"fn={function}\n10 {cost}\n" for function, (cost, _) in functions.items())
    text += "fn=main\n1 10\n" + "".join(f"cfn={function}\ncalls={calls} 10\n2 {cost}\n"
                                        for function, (cost, calls) in functions.items())
    Path(name).write_text(text)
    return name


@pytest.fixture
def counted():
    return (callgrind("old", "app-1.0", {"same": (500, 5), "grew": (1000, 7), "gone": (30, 1), "busier": (460, 2)}),
            callgrind("new", "app-1.1", {"same": (500, 5), "grew": (1001, 7), "fresh": (129, 3), "busier": (460, 4)}))


def test_exact_profiles_compare_exactly_across_renamed_binaries(counted):
    result = diff(*counted)
    rows = {row["name"]: row for row in result["rows"]}
    assert (result["method"], result["before"]["total"], result["after"]["total"]) == ("exact", 2000, 2100)
    assert len(rows) == len(result["rows"]) == 6 and changed(result)[:3] == ["fresh", "gone", "grew"]
    assert (rows["grew"]["change"], rows["busier"]["calls_change"], rows["main"]["total_change"]) == (1, 2, 100)
    assert (rows["fresh"]["status"], rows["gone"]["status"]) == ("new", "gone")
    assert rows["busier"]["significant"] and not rows["same"]["significant"]
    assert "same" not in sonde("diff", *counted).stdout


@pytest.mark.parametrize("by", ["function", "module", "thread", "process", "file", "line"])
@pytest.mark.threaded
def test_every_view_adds_up(counted, by):
    rows = diff(*counted, "--by", by)["rows"]
    assert (sum(row["before"] for row in rows), sum(row["after"] for row in rows)) == (2000, 2100)
    assert by in ("function", "line") or len(rows) == 1


def test_the_tree_shows_where_a_shared_function_grew():
    write("a", {"main;left;leaf": 5000, "main;right;leaf": 5000, "main;third": 5000})
    write("b", {"main;left;leaf": 5000, "main;right;leaf": 9000, "main;third": 5000})
    rows = [(row["depth"], row["name"], row["total_change"]) for row in diff("a", "b", "--tree")["rows"]]
    assert rows[:3] == [(0, "main", 4000), (1, "right", 4000), (2, "leaf", 4000)]
    assert sorted(rows[3:]) == [(1, "left", 0), (1, "third", 0), (2, "leaf", 0)]


def test_a_cut_tree_keeps_the_largest_changes_of_every_branch():
    small = {f"main;left;f{number}": 1000 for number in range(20)}
    write("a", {**small, "main;right;leaf": 1000, "main;same": 10 ** 6})
    write("b", {**{stack: 2000 for stack in small}, "main;right;leaf": 9000, "main;same": 10 ** 6})
    assert [row["name"] for row in diff("a", "b", "--tree", "-n", "4")["rows"]] == ["main", "left", "right", "leaf"]


@pytest.mark.parametrize("limit, status", [("4.9", 1), ("5", 0), ("5%", 0), ("0", 1)])
def test_fail_above(counted, limit, status):
    result = sonde("diff", *counted, "--fail-above", limit, status=status)
    assert "fresh" in result.stdout and ("--fail-above" in result.stderr) == bool(status)
    sonde("diff", *reversed(counted), "--fail-above", limit)


def test_unlike_metrics_are_refused(counted):
    result = sonde("diff", counted[0], write("stacks", {"main": 5}), status=1)
    assert "unlike metrics" in result.stderr and result.stdout == ""


def test_weights_with_different_decimals_compare():
    row = diff(write("a", {"f": 2}), write("b", {"f": 2.25}))["rows"][0]
    assert (row["before"], row["after"], row["change"]) == (2, 2.25, 0.25)


def test_selection_applies_to_both():
    result = diff(write("a", {"main;f": 10, "main;g": 20}), write("b", {"main;f": 30, "main;g": 5}), "--ignore", "^g$")
    assert (result["before"]["total"], result["after"]["total"]) == (10, 30)


def test_names_stay_text_in_every_format():
    name = "a|b <img src=x> @someone \x1b[2J"
    files = write("a", {f"main;{name}": 1000}), write("b", {f"main;{name}": 9000})
    markdown = sonde("diff", *files, "--format", "markdown").stdout
    assert "`a\\|b <img src=x> @someone \\x1b[2J`" in markdown
    assert "\x1b" not in sonde("diff", *files).stdout
    assert next(csv.DictReader(sonde("diff", *files, "--format", "csv").stdout.splitlines()))["change"] == "8000"
    page = sonde("diff", *files, "--format", "html").stdout
    assert page.startswith("<!DOCTYPE html>") and "<img src=x" not in page


@needs("qemu-x86_64")
def test_a_rebuild_that_moves_code_lines_up():
    for name, flags, rounds in ("before", [], 8000), ("after", ["-falign-functions=512"], 9600):
        program = build("inspect/inlined.c", "-O2", "-g", "-static", *flags, name=name)
        sonde("emulate", "-q", "-o", f"{name}.sonde", program, rounds)
    rows = diff("before.sonde", "after.sonde")["rows"]
    assert rows[0]["name"] == "churn" and rows[0]["growth"] == pytest.approx(0.2, abs=0.01)
    assert not [row["name"] for row in rows if "status" in row and row["name"] in ("main", "descend", "churn")]
    assert diff("before.sonde", "before.sonde")["significant_rows"] == 0
