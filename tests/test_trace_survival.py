"""`sonde trace` on programs that upset tracers: the calls in each context are exact, and the program is undisturbed."""
import platform
from collections import Counter

import pytest

from support import build, folded, report, rows, run, sonde

# Compiler, optimisation, and the hooks: those that `--flags` gives, or -finstrument-functions.
BUILDS = ["gcc -O0 plain", "gcc -O2 plain", "gcc -O0 flags", "gcc -O2 flags", "clang -O0 plain", "clang -O2 plain",
          "clang -O2 flags", "gcc -O2 flags -static", "clang -O0 flags -static", "gcc -O2 flags -flto"]


def archive(flags):
    """Naming the runtime's file makes a test's static binary depend on it."""
    return next(f"{flag[2:]}/libsonde-hooks.a" for flag in flags if flag.startswith("-L"))


def build_traced(source, recipe, *extra, name=None):
    compiler, level, hooks, *more = recipe.split()
    flags = sonde("trace", "--flags", compiler).stdout.split() if hooks == "flags" else ["-finstrument-functions"]
    if source.endswith(".cpp"):
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    more += [archive(flags)] if "-static" in more else []
    return build(f"trace/{source}", level, "-w", *flags, *more, *extra, compiler=compiler, name=name)


def contexts(path):
    return {" ".join(stack): calls for stack, calls in folded(path).items()}


def calls_by_function(path):
    totals = Counter()
    for row in report(path)["rows"]:
        totals[row["name"]] += row["calls"]
    return +totals


def under(scenario, expected):
    """Names that start with a slash are outermost; the rest are under main and the scenario."""
    return {"main": 1, f"main {scenario}": 1,
            **{name[1:] if name[0] == "/" else f"main {scenario} {name}": calls for name, calls in expected.items()}}


def check(tmp_path, command, expected, status=0):
    plain = run(*command, status=None, cwd=tmp_path)
    counted = sonde("trace", "-q", "--counts", "-o", "counts", "--", *command, status=status, cwd=tmp_path)
    assert (counted.stdout, counted.stderr) == (plain.stdout, plain.stderr)
    assert contexts(tmp_path / "counts") == expected
    timed = sonde("trace", "-q", "--timeline", "-o", "times", "--", *command, status=status, cwd=tmp_path)
    assert (timed.stdout, timed.stderr) == (plain.stdout, plain.stderr)
    assert calls_by_function(tmp_path / "times") == calls_by_function(tmp_path / "counts")
    assert not (tmp_path / "gmon.out").exists()


RECURSION = "recurse_and_land"
SCENARIOS = {
    "jumps": {"middle": 9, "middle thrower": 9, "with_buffer": 3, "with_buffer leaf": 3, "leaf": 3, "after": 1,
              **{" ".join([RECURSION] * depth): 1 for depth in range(1, 6)}, f"{RECURSION} " * 5 + "thrower": 1},
    "fibers": {"/fiber": 12, "/fiber yield": 36, "/fiber with_buffer": 36, "/fiber with_buffer leaf": 36,
               "/fiber leaf": 36, "leaf": 40, "after": 1},
    "signal_stacks": {"raiser": 6, "raiser handler": 6, "raiser handler in_handler": 6, "raiser leaf": 3, "after": 6},
    "shapes": {"allocates": 7, "allocates leaf": 7, "compare": 1, "many_arguments": 1, "many_arguments leaf": 1,
               "aligned": 1, "aligned leaf": 1, "after": 1},
    "threads": {"/worker": 40, "/worker leaf": 4000, "/worker quitter": 20, "/destructor": 40, "/destructor leaf": 40,
                "after": 1},
    "forks": {"forker": 4, "in_child": 4, "in_child leaf": 4, "leaf": 3, "after": 1},
    "raw_fork": {"/[truncated] in_child": 1, "/[truncated] in_child leaf": 1, "after": 1},
    "vforks": {"run_again": 1, "/main": 2, "/main in_child": 1, "/main in_child leaf": 1, "with_buffer": 1,
               "with_buffer leaf": 1, "after": 1},
    "execs": {"leaf": 1, "run_again": 1, "/main": 2, "/main in_child": 1, "/main in_child leaf": 1},
    "tail_chains": {"ends_in_jump": 6, "ends_in_jump thrower": 3, "ends_in_jump ends_in_leaf": 3, "leaf": 6, "after": 1,
                    "ends_in_jump ends_in_leaf ends_in_library": 3, "ends_in_jump ends_in_leaf leaf": 3},
    "descriptors": {"leaf": 1, "after": 1},
}
if platform.machine() == "x86_64":
    SCENARIOS["own_fibers"] = {"/own_fiber": 50, "/own_fiber with_buffer": 150, "/own_fiber with_buffer leaf": 150,
                               "leaf": 150}


@pytest.fixture(params=BUILDS)
def recipe(request):
    return request.param


@pytest.fixture
def survive(recipe):
    return build_traced("survive.c", recipe)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_contexts_are_exact(tmp_path, survive, scenario):
    check(tmp_path, [survive, scenario], under(scenario, SCENARIOS[scenario]))


@pytest.mark.parametrize("ending, status", [("_exit", 7), ("kill", 137), ("crash", 139)])
def test_a_sudden_end_loses_nothing(tmp_path, survive, ending, status):
    check(tmp_path, [survive, "ends", ending], under("ends", {"end_badly": 1, "end_badly leaf": 1}), status)


def test_a_daemon_is_followed_to_its_end(tmp_path):
    sonde("trace", "--counts", "--", build_traced("survive.c", "gcc -O2 flags"), "daemonizes", cwd=tmp_path)
    assert contexts(tmp_path / "profile.sonde") == under("daemonizes", {"in_child": 1, "in_child leaf": 1, "after": 1})


@pytest.mark.parametrize("stack", [[], ["alternate"]])
@pytest.mark.parametrize("scenario", ["storm", "storm_of_jumps"])
def test_signals_that_interrupt_hooks(tmp_path, survive, scenario, stack):
    for mode in "--timeline", "--counts":
        leaves, handled = map(int, sonde("trace", mode, "--", survive, scenario, *stack, cwd=tmp_path).stdout.split())
        calls = calls_by_function(tmp_path / "profile.sonde")
        assert calls["handler"] == calls["in_handler"] == handled
        # A jump may come between a call's hook and its body.
        assert leaves <= calls["leaf"] <= leaves + (handled if scenario == "storm_of_jumps" else 0)
    found = contexts(tmp_path / "profile.sonde")
    assert found[f"main {scenario} after"] == 1 and found[f"main {scenario} leaf"] == calls["leaf"]
    assert all(name.startswith(f"main {scenario}") for name in found if "handler" in name)


def test_tail_calls(tmp_path, survive):
    assert sonde("trace", "--counts", "--", survive, "tail_calls", cwd=tmp_path).stdout == "1\n"
    calls = calls_by_function(tmp_path / "profile.sonde")
    assert (calls["is_even"], calls["is_odd"]) == (501, 500)
    assert contexts(tmp_path / "profile.sonde")["main tail_calls after"] == 1


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now"], ["-fno-plt"], ["-fcf-protection", "-Wl,-z,ibtplt"],
                                   ["-fno-pie", "-no-pie"]])
def test_a_tail_call_is_under_its_caller(tmp_path, flags):
    library = build_traced("tail_calls.c", "gcc -O2 flags", "-DLIBRARY", "-shared", "-fPIC", name="library.so")
    expected = {"main": 1, "main leaf": 4, "main to_no_hooks": 4, "main to_fork": 1, "main after": 2,
                "main by_linker": 4, "main by_linker elsewhere": 4}
    for form, calls in ("register", 2), ("late_register", 4), ("pointer", 4), ("table", 2), ("method", 4):
        expected |= {f"main by_{form}": 4, f"main by_{form} callee": calls}
    check(tmp_path, [build_traced("tail_calls.c", "gcc -O2 flags", *flags, library)], expected)


@pytest.mark.parametrize("recipe", ["gcc -O0 flags", "gcc -O2 flags", "gcc -O2 flags -fcf-protection", "gcc -O2 plain"])
def test_nested_functions_keep_their_outer_frame(tmp_path, recipe):
    expected = {"main": 1, "main after": 1, "main add_twice": 5, "main apply": 5}
    for caller in "main", "main add_twice", "main apply":
        expected |= {f"{caller} add": 5, f"{caller} add leaf": 5}
    check(tmp_path, [build_traced("nested.c", recipe)], expected)


@pytest.mark.parametrize("recipe", ["gcc -O2 flags", "clang -O0 plain"])
def test_deep_recursion(tmp_path, survive):
    sonde("trace", "-q", "--", survive, "deep", cwd=tmp_path)
    path = tmp_path / "profile.sonde"
    found = rows(path)
    assert (found["descend"]["calls"], found["deep"]["calls_made"]) == (100000, 2)
    assert found["descend"]["total"] <= found["deep"]["total"]
    thread, = report(path, "--by", "thread")["rows"]
    assert (thread["deepest_stack_frames"], thread["overflows"]) == (100002, 0)
    assert thread["deepest_stack_bytes"] >= 100000 * 16


def test_values_and_errno_survive(tmp_path, survive):
    assert sonde("trace", "--timeline", "--", survive, "values", cwd=tmp_path).stdout == run(survive, "values").stdout
    assert rows(tmp_path / "profile.sonde")["values"]["calls_made"] == 11


@pytest.mark.skipif(platform.machine() != "x86_64", reason="gcc's own hooks are for x86-64")
def test_gcc_hooks_keep_every_register(tmp_path):
    program = build_traced("registers.c", "gcc -O2 flags")
    assert sonde("trace", "--timeline", "--only", ".", "--", program, cwd=tmp_path).stdout == "0 changed\n"
    assert rows(tmp_path / "profile.sonde")["probe"]["calls"] == 20000


def test_exceptions(tmp_path, recipe):
    expected = {"main": 1, "main rethrower": 5, "main rethrower leaf": 5, "main rethrower middle": 5,
                "main rethrower middle cleanup": 5, "main rethrower middle thrower": 5,
                "main rethrower middle thrower cleanup": 5, "main with_buffer": 5, "main after": 1}
    check(tmp_path, [build_traced("exceptions.cpp", recipe)], expected)


@pytest.mark.parametrize("recipe", ["gcc -O2 plain", "clang -O2 plain"])
def test_leaving_inlined_calls(tmp_path, recipe):
    expected = {"main": 1, "main catcher": 1, "main catcher left": 1, "main catcher left thrower": 1,
                "main catcher leaf": 1, "main left": 1, "main left thrower": 1, "main after": 1}
    check(tmp_path, [build_traced("inlined.cpp", recipe, "-g")], expected)


@pytest.mark.parametrize("recipe", ["gcc -O0 plain", "gcc -O2 flags", "clang -O2 flags -static"])
def test_a_malloc_with_hooks(tmp_path, recipe):
    program = build_traced("own_malloc.c", recipe)
    output = sonde("trace", "--", program, cwd=tmp_path).stdout
    assert output == run(program).stdout
    assert rows(tmp_path / "profile.sonde")["carve"]["calls"] == int(output.split()[1])


@pytest.mark.parametrize("recipe", ["gcc -O2 flags", "clang -O2 flags", "gcc -O0 plain"])
def test_plugins_at_one_address(tmp_path, recipe):
    plugins = [build_traced("plugin.c", recipe, "-shared", "-fPIC", f"-DNAME={name}", name=f"{name}.so")
               for name in ("first", "other")]
    check(tmp_path, [build("trace/host.c"), *plugins], {"run": 6, "run first": 3, "run other": 3})
