"""Stacks of real runs, through perf.data and through a live recording."""
import platform

import pytest
from perf_file import perf_record, record_with
from sampling import go_program
from support import build, folded, needs, report, run, share, sonde

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


def callers(stacks, function):
    """The paths to the function. A few stacks may be truncated: those taken while the kernel grows the stack."""
    found = {stack: weight for stack, weight in stacks.items() if function in stack}
    assert found and share(found, lambda stack: stack[0] == "[truncated]") < 0.2, function
    return {stack[:stack.index(function)] for stack in found if stack[0] != "[truncated]"}


def check_places(stacks):
    main, = callers(stacks, "main")
    assert main[0] == "_start"
    assert callers(stacks, "in_child") == callers(stacks, "in_vdso") == {(*main, "main")}
    assert all(path[1:] == ("fiber_main",) for path in callers(stacks, "in_fiber"))
    assert all(len(path) == 2 for path in callers(stacks, "in_thread"))


@pytest.mark.parametrize("recorder", ["perf", "sonde"])
def test_forks_fibers_threads_signals_and_plugins(recorder):
    plugins = [build("unwind/plugin.c", "-O2", "-shared", "-fPIC", f"-DNAME={name}", name=f"{name}.so")
               for name in ("in_first", "in_other")]
    record_with(recorder, build("unwind/places.c", "-O2"), plugins[0], "in_first", plugins[1], "in_other")
    stacks = folded("out", "--no-inline")
    check_places(stacks)
    assert callers(stacks, "in_first") == callers(stacks, "in_other") == callers(stacks, "in_vdso")
    assert all(path[0] == "_start" and "interrupted" in path for path in callers(stacks, "in_handler"))
    modules = {row["name"]: row for row in report("out", "--by", "module")["rows"]}
    assert modules["[vdso]"]["self"] > 0
    assert any("renamed" in row["name"] for row in report("out", "--by", "thread")["rows"])
    if platform.machine() == "x86_64":
        bare = {stack: weight for stack, weight in stacks.items() if "in_bare_assembly" in stack}
        assert share(bare, lambda stack: stack[:2] == ("[truncated]", "in_bare_assembly")) > 0.8
        assert all(stack[0] == "[truncated]" or stack[stack.index("in_bare_assembly") - 1] == "main" for stack in bare)


@on_x86
@pytest.mark.parametrize("recorder, compiler", [("perf", "gcc"), ("sonde", "i686-linux-gnu-gcc")])
def test_static_programs(recorder, compiler):
    program = build("unwind/places.c", "-O2", "-static", "-DSTATIC", compiler=compiler)
    if run(program, status=None).returncode != 0:
        pytest.skip("this kernel does not run such programs")
    record_with(recorder, program)
    check_places(folded("out", "--no-inline"))


def chains_to_leaf(*flags):
    perf_record("-g", build("unwind/chain.c", *flags))
    stacks = {stack: weight for stack, weight in folded("perf.data", "--no-inline").items() if stack[-1] == "leaf"}
    assert stacks
    return stacks


@on_x86
def test_frame_pointer_chains():
    stacks = chains_to_leaf("-O0")
    assert share(stacks, lambda stack: stack[-4:] == ("main", "outer", "middle", "leaf")) > 0.9


@on_x86
def test_a_chain_says_where_it_skipped_a_caller():
    stacks = chains_to_leaf("-O2", "-fno-omit-frame-pointer", "-momit-leaf-frame-pointer")
    assert {(stack[0], *stack[-4:]) for stack in stacks} == {
        ("[truncated]", "main", "outer", "[missing frames]", "leaf")}


@on_x86
def test_a_chain_without_frame_pointers_invents_no_caller():
    assert set(chains_to_leaf("-O2", "-fomit-frame-pointer")) == {("[truncated]", "leaf")}


@needs("rustc")
def test_rust(tmp_path):
    (tmp_path / "app.rs").write_text("""
        #[inline(never)] fn spin() { for i in 0..100_000_000u64 { std::hint::black_box(i); } }
        fn main() { std::thread::spawn(spin).join().unwrap(); }""")
    if run("rustc", "-O", "app.rs", status=None).returncode != 0:
        pytest.skip("rustc is too old")
    record_with("sonde", "./app")
    assert all(len(path) > 2 for path in callers(folded("out"), "app::spin"))


@needs("go")
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_go(sampler):
    """It reads the clock on another stack."""
    sonde("record", "--sampler", sampler, go_program("unwind/clock.go"))
    stacks = folded("profile.sonde")
    assert {tuple(name.removesuffix(".abi0") for name in path) for path in callers(stacks, "main.poll")} == {
        ("runtime.goexit", "runtime.main", "main.main")}
    in_clock = {stack: weight for stack, weight in stacks.items() if "time.now" in stack}
    assert share(in_clock, lambda stack: "main.poll" in stack) > 0.8
    assert "-fasynchronous-unwind-tables" not in sonde("info").stdout
