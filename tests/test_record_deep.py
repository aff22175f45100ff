"""Stacks that are deeper than the kernel will copy."""
import sys

import pytest

from sampling import assert_shares, ways, whole_share
from support import SANITIZED, info, needs, share

recorder = ways("perf", "perf user", "ptrace user")
either = ways("perf", "ptrace")
user = ways("user")


def assert_true_callers(stacks, depth):
    for stack in stacks:
        for caller in {"left", "right"}:
            if f"{caller}_leaf" in stack and stack[0] != "[truncated]":
                assert caller in stack and stack.count("recurse") == depth


@pytest.mark.parametrize("depth, where", [(400, []), (4000, ["thread"])])
def test_deep_stacks_are_whole_and_weighed(recorder, depth, where):
    result = recorder.record(recorder.program("deep"), depth, 1200, *where)
    stacks = recorder.stacks()
    assert whole_share(stacks) >= 0.97
    assert_true_callers(stacks, depth)
    # Left and right take turns faster than samples come, so only their sum is free of chance.
    both = {tuple("deep" if name in ("left", "right") else name for name in stack) + stack: weight
            for stack, weight in stacks.items()}
    assert_shares(both, result.stdout.replace("left", "deep").replace("right", "deep"))


@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer needs ptrace")
def test_truncated_where_stopping_is_denied(user):
    user.record(user.program("deep"), 400, 300, prefix=[user.program("deny"), "ptrace"])
    stacks = user.stacks()
    assert share(stacks, lambda stack: "recurse" in stack) > 0.6
    assert all(stack[0] == "[truncated]" for stack in stacks if "left_leaf" in stack)
    assert any("could not be stopped" in note for note in info(user.profile)["notes"])


def test_cpython(either):
    script = """if True:
        import json, time
        def down(n): return sum(map(down, [n - 1])) if n else len(json.dumps(list(range(20000))))
        while time.process_time() < 1: down(250)"""
    either.record(sys.executable, "-c", script)
    assert whole_share(either.stacks()) >= 0.97


@needs("g++")
def test_compiler(either):
    (either.folder / "a.cpp").write_text("#include <map>\n#include <string>\nstd::map<std::string, int> m{{}};\n")
    either.record("g++", "-O2", "-c", "a.cpp")
    assert whole_share(either.stacks()) >= 0.97
