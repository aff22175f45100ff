"""Stacks that are deeper than the kernel will copy."""
import sys

import pytest

from sampling import ways, whole_share
from support import SANITIZED, info, needs, share

recorder = ways("perf", "perf user", "ptrace user")
either = ways("perf", "ptrace")
user = ways("user")


@pytest.mark.parametrize("depth, where", [(400, []), (4000, ["thread"]), (400, ["fiber"])])
def test_deep_stacks_are_whole_and_weighed(recorder, depth, where):
    recorder.record_accurately(recorder.program("deep"), depth, 800, *where)
    stacks = recorder.stacks()
    assert whole_share(stacks) >= 0.97
    for caller in ("left", "right"):
        whole = [stack for stack in stacks if f"{caller}_leaf" in stack and stack[0] != "[truncated]"]
        assert whole and all(caller in stack and stack.count("recurse") == depth for stack in whole)


@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer needs ptrace")
def test_truncated_where_stopping_is_denied(user):
    user.record(user.program("deep"), 400, 300, prefix=[user.program("deny"), "ptrace"])
    stacks = user.stacks()
    assert share(stacks, lambda stack: "recurse" in stack) > 0.6
    assert all(stack[0] == "[truncated]" for stack in stacks if "left_leaf" in stack)
    assert any("could not be stopped" in note for note in info(user.profile)["notes"])


def test_a_program_that_could_use_ptrace_is_stopped_too(either):
    either.record(either.program("deep", "-Wl,--undefined=ptrace"), 400, 200)
    assert whole_share(either.stacks()) > 0.8


def assert_whole(recorder, *command):
    recorder.record(*command)
    assert whole_share(recorder.stacks()) >= 0.99


def test_cpython(either):
    """With perf events, stacks are cut until Sonde sees the first deep one, which a busy machine may delay."""
    script = """if True:
        import json, time
        def down(n): return sum(map(down, [n - 1])) if n else len(json.dumps(list(range(20000))))
        while time.process_time() < 4: down(250)"""
    assert_whole(either, sys.executable, "-c", script)


@needs("g++")
def test_compiler(either):
    (either.folder / "a.cpp").write_text("#include <map>\n#include <string>\nstd::map<std::string, int> m{{}};\n")
    assert_whole(either, "g++", "-O2", "-c", *["a.cpp"] * 3)
