"""`sonde emulate` on programs that upset the stack, for each CPU: every call is counted in its true context."""
import re
import shutil
from collections import Counter

import pytest

from support import build, folded, info, needs, report, rows, run, sonde

# The compiler's prefix, QEMU's name for the CPU, and flags.
TARGETS = {
    "x86-64": ("x86_64-linux-gnu", "x86_64", []),
    "i386": ("i686-linux-gnu", "i386", []),
    "aarch64": ("aarch64-linux-gnu", "aarch64", []),
    "aarch64-newer-qemu": ("aarch64-linux-gnu", "execve-aarch64", []),
    "thumb": ("arm-linux-gnueabihf", "arm", ["-mthumb"]),
    "arm": ("arm-linux-gnueabihf", "arm", ["-marm"]),
    "riscv64": ("riscv64-linux-gnu", "riscv64", []),
}


@pytest.fixture(params=[pytest.param(name, marks=needs(f"qemu-{TARGETS[name][1]}")) for name in TARGETS])
def target(request):
    return request.param


def compile_for(target, source, *extra, name=None):
    prefix, _, flags = TARGETS[target]
    compiler = f"{prefix}-{'g++' if source.endswith('.cpp') else 'gcc'}"
    return build(source, "-O2", "-g", "-w", "-D__int128=long long", *flags, *extra, compiler=compiler, name=name)


def emulate(target, source, *arguments, flags=(), status=0):
    command = ["--qemu", f"qemu-{TARGETS[target][1]}", *flags, "--", compile_for(target, source), *arguments]
    return sonde("emulate", "-q", *command, status=status)


def own_stacks(module):
    """The instructions in each stack that ends in the module, with only that module's functions, from main on."""
    table = report("profile.sonde", "--no-inline")["rows"]
    own = {row["name"] for row in table if row["module"] in (module, "[zones]")}
    stacks = Counter()
    for stack, weight in folded("profile.sonde", "--no-inline").items():
        assert stack[0] != "[truncated]"
        if stack[-1] in own and not stack[-1].startswith("_"):
            names = " ".join(name for name in stack if name in own and not name.startswith("_"))
            stacks[re.sub("^main ", "", names)] += weight
    return stacks


def calls_by_context(module, *functions):
    """For functions that run the same instructions each time, the calls in each context follow from the cost."""
    table, stacks = rows("profile.sonde", "--no-inline"), own_stacks(module)
    return {stack: weight * table[name]["calls"] / table[name]["self"]
            for stack, weight in stacks.items() for name in functions if stack.split()[-1:] == [name]}


SURVIVAL = {
    "jumps": {"jumps with_buffer leaf": 3, "jumps leaf": 3, "jumps after": 1},
    "signal_stacks": {"signal_stacks raiser handler in_handler": 6, "signal_stacks raiser leaf": 3,
                      "signal_stacks after": 6},
    "fibers": {"fiber with_buffer leaf": 24, "fiber leaf": 24, "untraced_entry fiber with_buffer leaf": 12,
               "untraced_entry fiber leaf": 12, "fibers leaf": 40, "fibers after": 1},
    "shapes": {"shapes allocates leaf": 7, "shapes many_arguments leaf": 1, "shapes aligned leaf": 1,
               "shapes after": 1},
    "threads": {"worker leaf": 4000, "destructor leaf": 40, "threads after": 1},
    "forks": {"forks in_child leaf": 4, "forks leaf": 3, "forks after": 1},
    "vforks": {"in_child leaf": 1, "vforks with_buffer leaf": 1, "vforks after": 1},
    "daemonizes": {"daemonizes in_child leaf": 1, "daemonizes after": 1},
}


@pytest.mark.parametrize("scenario", SURVIVAL)
def test_the_tracers_scenarios(target, scenario):
    if target == "arm" and scenario in ("threads", "forks", "vforks", "daemonizes"):
        pytest.skip("the same library code as for Thumb")
    emulate(target, "trace/survive.c", scenario)
    assert calls_by_context("survive", "leaf", "after", "in_handler") == SURVIVAL[scenario]


@pytest.mark.parametrize("arguments", [["storm"], ["storm_of_jumps", "alternate"]])
def test_signals_that_arrive_anywhere(target, arguments):
    leaves, handled = map(int, emulate(target, "trace/survive.c", *arguments).stdout.split())
    scenario, table, stacks = arguments[0], rows("profile.sonde"), own_stacks("survive")
    assert table["handler"]["calls"] == table["in_handler"]["calls"] == handled
    assert leaves <= table["leaf"]["calls"] <= leaves + handled  # A handler may jump out of a call that has begun.
    assert {stack for stack in stacks if stack.endswith(("leaf", "after"))} == {f"{scenario} leaf", f"{scenario} after"}
    for stack in (re.sub(r" \S*[.@]plt\S*", "", stack) for stack in stacks if "in_handler" in stack):
        assert re.fullmatch(f"{scenario}( leaf| tick_every| after)?( handler)+ in_handler", stack)


@pytest.mark.parametrize("ending, status", [("kill", 137), ("crash", 139)])
def test_a_sudden_end_loses_nothing(target, ending, status):
    emulate(target, "trace/survive.c", "ends", ending, status=status)
    assert calls_by_context("survive", "leaf") == {"ends end_badly leaf": 1}


def test_exceptions_land_in_the_right_frame_of_a_recursion(target):
    emulate(target, "emulate/exceptions.cpp")
    assert calls_by_context("exceptions", "clean_up", "caught", "after") == {
        "recurse " * 5 + "clean_up": 5, "recurse recurse caught": 5, "after": 5}


def test_tail_calls_stubs_cold_parts_faults_and_zones(target):
    emulate(target, "emulate/scenarios.c", "tail", "cold", "fault", "fibers", "regions")
    assert calls_by_context("scenarios", "after") == {
        "run_tail after": 1, "run_cold split after": 20, "run_fault after": 1, "run_fibers after": 1,
        "run_regions outer descend after": 1, "run_regions after": 1}
    table, stacks = rows("profile.sonde", "--no-inline"), own_stacks("scenarios")
    assert (table["is_even"]["calls"], table["is_odd"]["calls"]) == (50003, 50002)
    assert "run_tail is_even is_odd is_even is_odd" in stacks and max(map(len, map(str.split, stacks))) < 70
    assert (table["split"]["calls"], table["split"]["calls_made"], table["complain"]["calls"]) == (20, 30, 5)
    assert table["run_cold"]["calls_made"] == 40 + (target == "i386")  # There, a call fetches the program counter.
    assert stacks["first_fiber fiber_loop work"] == stacks["second_fiber fiber_loop work"]
    assert "run_regions outer inner work" in stacks and "worker" not in table
    assert all("@plt" not in " ".join(stack[:-1]) for stack in folded("profile.sonde"))
    # The instruction that faulted ran once, like those around it.
    counts = [row["self"] for row in report("profile.sonde", "--by", "address", "--focus", "^touch$",
                                            "--ignore", "^on_fault_mend$")["rows"] if row["self"]]
    assert set(counts) == {1}


def test_libraries_that_come_and_go_at_one_address(target, tmp_path):
    paths = [shutil.copy(compile_for(target, "emulate/library.c", "-shared", "-fPIC", f"-DINNER={name}"),
                         tmp_path / f"{name}.so") for name in ("first", "second")]
    emulate(target, "emulate/scenarios.c", "dlopen", *paths)
    assert {stack[-4:] for stack in folded("profile.sonde") if stack[-1] == "after"} == {
        ("run_dlopen", "entry", "first", "after"), ("run_dlopen", "entry", "second", "after")}


@pytest.mark.parametrize("target", [pytest.param("x86-64", marks=needs("qemu-x86_64"))])
def test_deep_recursion(target):
    emulate(target, "trace/survive.c", "deep")
    assert rows("profile.sonde")["descend"]["calls"] == 100000
    assert 100002 <= report("profile.sonde", "--by", "thread")["rows"][0]["deepest_stack_frames"] < 100010
    assert info("profile.sonde")["quality"]["complete_stacks"] == 1


@pytest.mark.parametrize("target", [pytest.param("x86-64", marks=needs("qemu-x86_64"))])
def test_a_coroutine_that_begins_with_a_call(target):
    emulate(target, "emulate/scenarios.c", "coroutine")
    assert calls_by_context("scenarios", "after") == {"coroutine descend descend after": 3, "run_coroutine after": 3}


@pytest.mark.parametrize("target", [pytest.param(name, marks=needs(f"qemu-{TARGETS[name][1]}"))
                                    for name in ("x86-64", "thumb", "arm")])
def test_stripped_code_without_unwind_tables_is_grouped_into_its_functions(target):
    whole = compile_for(target, "emulate/scenarios.c", "-fno-asynchronous-unwind-tables")
    run(f"{TARGETS[target][0]}-objcopy", "--strip-all", "-R", ".ARM.exidx", whole, "stripped")
    for program in whole, "./stripped":
        sonde("emulate", "-q", "--", program, "fib", "parts", "fibers")
    named, unnamed = rows("profile.sonde.old", "--no-inline"), rows("profile.sonde")
    for row in named["fib"], named["work"], named["run_parts"], named["run_fibers"], named["second_fiber"]:
        twin = unnamed[f"stripped+{row['address']}"]
        assert [twin[key] for key in ("self", "total", "calls")] == [row[key] for key in ("self", "total", "calls")]
