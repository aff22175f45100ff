"""What `sonde trace` measures, its options, and how programs are built for it."""
import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import (NOBODY, PROGRAMS, PUBLIC_ENV, ROOT, SONDE, build, folded, info, needs, needs_root, report, rows,
                     run, sonde)
from test_trace_survival import archive, build_traced, contexts, under

MS = 1000000


@pytest.fixture(params=["gcc -O2 flags", "clang -O0 plain"])
def figures(request):
    return build_traced("figures.c", request.param)


@pytest.fixture
def trace(tmp_path):
    def run_traced(*arguments, **options):
        sonde("trace", "-q", "-o", tmp_path / "out", *arguments, **options)
        return tmp_path / "out"
    return run_traced


def timeline(path):
    """(depth, function) of each call, in order."""
    lines = (re.match(r"\s*[\d.]+ +[\d.]+(?: \S*s)?  ( *)(\S.*)", line)
             for line in sonde("dump", "--calls", path).stdout.splitlines())
    return [(len(line[1]) // 2, line[2]) for line in lines if line]


@pytest.mark.parametrize("clock", [[], ["--system-clock"]])
def test_times(trace, figures, clock):
    path = trace(*clock, figures, "times")
    found = rows(path)
    nap, recursive = found["nap"], found["naps_recursively"]
    assert (nap["calls"], nap["calls_made"], found["times"]["calls_made"]) == (4, 0, 3)
    assert 4.9 * MS <= nap["total_min"] <= nap["total_mean"] <= nap["total_max"] and nap["total_max"] >= 39.9 * MS
    assert (nap["self_min"], nap["self_max"]) == (nap["total_min"], nap["total_max"])
    assert recursive["calls"] == 4 and 19.9 * MS <= recursive["total"] == recursive["total_max"]
    assert found["main"]["total"] == found["main"]["total_min"] == found["main"]["total_max"]
    assert sum(row["self"] for row in found.values()) == report(path)["total"]
    assert found["main"]["total"] <= info(path)["duration"]

    sleeper = rows(path, "--by", "thread")["sleeper"]
    assert (sleeper["calls"], sleeper["deepest_stack_frames"], sleeper["unwinds"]) == (2, 2, 0)
    assert sleeper["profiled_time"] == found["sleeper"]["total"]
    assert rows(path, "--by", "module")[figures.name]["functions"] == len(found)
    assert report(path, "--sort", "calls_made")["rows"][0]["name"] == "naps_recursively"


def test_a_forked_child_adds_to_totals_but_to_no_single_call(trace, figures):
    forks = rows(trace(figures, "forks"))["forks"]
    assert forks["calls"] == 1 and forks["total"] >= forks["total_max"] + 19 * MS
    assert (forks["total_mean"], forks["self_mean"]) == (forks["total_max"], forks["self_max"])


def test_overhead_is_taken_out_and_stated(tmp_path, figures):
    summary = sonde("trace", figures, "tiny_calls", cwd=tmp_path).stderr
    assert "overhead was taken out" in summary and "1,000,000" in summary
    path = tmp_path / "profile.sonde"
    thread, = report(path, "--by", "thread")["rows"]
    assert thread["overhead"] > MS and thread["overhead"] + thread["profiled_time"] <= info(path)["duration"]
    assert path.stat().st_size < 4096


def test_counts_have_no_times(trace, figures):
    path = trace("--counts", figures, "tiny_calls")
    leaf = rows(path)["leaf"]
    assert (report(path)["metric"], leaf["self"], leaf["calls"]) == ("calls", 1000000, 1000000)
    assert "total_max" not in leaf


def test_counts_read_no_clock(trace):
    program = build_traced("figures.c", "gcc -O2 flags")
    assert rows(trace("--counts", program, "forbids_the_counter"))["leaf"]["calls"] == 2


def test_open_calls_end_when_the_program_is_killed(trace, figures):
    path = trace("--timeline", figures, "is_killed", status=137)
    assert rows(path)["is_killed"]["self_max"] >= 49 * MS
    assert timeline(path) == [(0, "main"), (1, "is_killed"), (2, "nap")]


def test_unwinds_and_switches_are_counted(trace):
    survive = build_traced("survive.c", "gcc -O2 flags")
    thread, = report(trace(survive, "jumps"), "--by", "thread")["rows"]
    assert (thread["unwinds"], thread["stack_switches"]) == (10, 0)
    thread, = report(trace(survive, "fibers"), "--by", "thread")["rows"]
    assert thread["unwinds"] == 0 and thread["stack_switches"] >= 4 * 21


def test_timeline(trace, figures):
    path = trace("--timeline", figures, "nested")
    slow = [(0, "main"), (1, "nested"), (2, "nap"), (2, "naps_recursively"), (3, "naps_recursively"), (4, "nap")]
    assert timeline(path) == [*slow[:3], (2, "leaf"), *slow[3:], (2, "leaf")]
    assert "halfway" in sonde("dump", path).stdout

    path = trace("--timeline", "--min-duration", "1h", figures, "nested")
    assert info(path).get("timeline_calls", 0) == 0 and rows(path)["leaf"]["calls"] == 2
    path = trace("--timeline", "--min-duration", "2ms", figures, "nested")
    assert [call for call in timeline(path) if call[1] != "leaf"] == slow


@pytest.mark.threaded
def test_a_long_timeline_is_whole(trace, figures):
    assert info(trace("--timeline", figures, "tiny_calls"))["timeline_calls"] == 1000002


@pytest.mark.parametrize("options, expected", [
    (["--only", "^naps_"], {"naps_recursively": 1, "naps_recursively naps_recursively": 1,
                            "naps_recursively naps_recursively nap": 1}),
    (["--skip", "^naps_", "--skip", "leaf"], {"main": 1, "main nested": 1, "main nested nap": 1}),
    (["--max-depth", "2"], {"main": 1, "main nested": 1}),
    (["--only", "nested", "--skip", "nap", "--max-depth", "2"], {"nested": 1, "nested leaf": 2}),
])
def test_filters(trace, figures, options, expected):
    assert contexts(trace("--counts", *options, figures, "nested")) == expected


def test_time_that_is_left_out_goes_to_the_caller(trace, figures):
    path = trace("--skip", "nap", "--skip", "absent", figures, "nested")
    assert rows(path)["nested"]["self"] >= 22 * MS
    assert any("'absent' matched no function" in note for note in report(path)["notes"])


def test_zones(trace, figures):
    path = trace("--counts", figures, "zones")
    expected = {"after": 1}
    for method, calls in ("method 0", 2), ("method 1", 1):
        for inner in "", "leaf", "push_method", "wrapped", "wrapped leaf", "wrapped pop_method", \
                "wrapped fails_in_zone", "wrapped fails_in_zone doomed":
            expected[f"{method} {inner}".strip()] = calls
    assert contexts(path) == under("zones", expected)
    native = folded(trace(figures, "zones"), "--native-only")
    assert not {"wrapped", "doomed", "method 0"} & {name for stack in native for name in stack}


def test_zones_need_no_hooks(trace):
    assert rows(trace(build("trace/figures.c", "-O2"), "zones"))["wrapped"]["calls"] == 3


def test_pause(trace, figures):
    path = trace("--counts", figures, "pauses")
    assert contexts(path) == under("pauses", {"leaf": 1, "resumes leaf": 1, "after": 1})
    assert contexts(trace("--counts", "--paused", figures, "pauses")) == {"main pauses resumes leaf": 1,
                                                                          "main pauses after": 1}
    path = trace(figures, "pauses")
    assert report(path)["total"] <= info(path)["duration"] - 299 * MS
    assert MS <= report(path, "--by", "thread")["rows"][0]["asleep_time"] <= info(path)["duration"]


def graph(path):
    def function(name):
        details = json.loads(sonde("report", path, "--function", name, "--format", "json").stdout)
        return sorted((row["name"], row["total"], row["calls"]) for row in details["callees"])
    return {name: (row["self"], row["total"], row["calls"], row["calls_made"], function(name))
            for name, row in rows(path).items()}


@pytest.mark.parametrize("source, scenario", [("figures.c", "bushy"), ("survive.c", "fibers"), ("survive.c", "jumps"),
                                              ("survive.c", "signal_stacks"), ("survive.c", "tail_chains")])
def test_merged_contexts_keep_totals_exact(trace, source, scenario):
    program = build_traced(source, "gcc -O2 flags")
    exact = graph(trace("--counts", program, scenario))
    for budget in 0, 2, 100 if scenario == "bushy" else 3:
        path = trace("--counts", "--max-contexts", budget, program, scenario)
        assert graph(path) == exact
        assert info(path)["quality"]["complete_stacks"] < 1


def test_merged_contexts_keep_times(trace, figures):
    found = rows(trace("--max-contexts", 1, figures, "times"))
    assert found["naps_recursively"]["total"] == found["naps_recursively"]["total_max"] >= 19.9 * MS
    assert found["times"]["total"] >= 94 * MS and found["nap"]["calls"] == 4


def test_running_out_of_memory_is_reported(tmp_path):
    survive = build_traced("survive.c", "gcc -O2 flags")
    result = run("bash", "-c", 'ulimit -f 4000; "$@"', "-", SONDE, "trace", survive, "deep", cwd=tmp_path)
    assert "were not counted" in result.stderr
    assert rows(tmp_path / "profile.sonde")["descend"]["calls"] > 1000


@pytest.mark.parametrize("seed", range(4))
def test_overwritten_memory_is_survived(trace, seed):
    program = build_traced("figures.c", "gcc -O2 flags")
    assert info(trace("--timeline", program, "scribbles", env={"SEED": str(seed)}, status=137))["format"] == "sonde"


def test_the_program_outlives_the_tracer(tmp_path):
    program = build_traced("figures.c", "gcc -O2 flags")
    assert sonde("trace", "--timeline", program, "outlives_tracer", status=-9, cwd=tmp_path).stdout == "done\n"


def test_waiting_for_descendants_can_be_stopped(tmp_path):
    program = build_traced("figures.c", "gcc -O2 flags")
    with subprocess.Popen([SONDE, "trace", program, "lingers"], cwd=tmp_path, stdin=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as tracer:
        assert "still being traced" in tracer.stderr.readline()
        tracer.send_signal(signal.SIGINT)
        assert tracer.wait() == 0
    assert rows(tmp_path / "profile.sonde")["leaf"]["calls"] == 1


def test_a_program_with_no_hooks_leaves_the_earlier_profiles(tmp_path):
    earlier = {"profile.sonde": "last", "profile.sonde.old": "last but one"}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    message, = sonde("trace", "sh", "-c", "exit 3", status=3, cwd=tmp_path).stderr.splitlines()
    assert "-finstrument-functions" in message and "sonde emulate" in message and "no profile" in message
    assert {path.name: path.read_text() for path in tmp_path.glob("*sonde*")} == earlier


def test_marks_are_kept_from_a_program_with_no_hooks(tmp_path):
    assert "no tracing hooks" in sonde("trace", "-q", build("trace/figures.c", "-O2"), "nested", cwd=tmp_path).stderr
    assert "halfway" in sonde("dump", cwd=tmp_path).stdout
    assert "not built for tracing" in sonde("report", cwd=tmp_path).stdout


@pytest.mark.skipif(not Path("/usr/i686-linux-gnu/lib/ld-linux.so.2").exists(), reason="needs a 32-bit loader")
def test_a_32_bit_child_is_left_alone(tmp_path):
    libraries = "/usr/i686-linux-gnu/lib"
    child = [f"{libraries}/ld-linux.so.2", "--library-path", libraries, f"{libraries}/libc.so.6"]
    try:
        plain = run(*child)
    except OSError:
        pytest.skip("this kernel runs no 32-bit x86 program")
    traced = sonde("trace", "-q", "sh", "-c", '"$@" && "$0" nested', build_traced("figures.c", "gcc -O2 flags"), *child,
                   cwd=tmp_path)
    assert (traced.stdout, traced.stderr) == (plain.stdout, "")


@needs_root
@pytest.mark.parametrize("mode, is_named", [(0o644, True), (0o600, False)])
def test_root_reads_for_a_program_only_what_its_user_could(public, mode, is_named):
    shutil.copy(build_traced("plugin.c", "gcc -O2 flags", "-shared", "-fPIC", "-DNAME=secret"), "plugin.so")
    Path("plugin.so").chmod(mode)
    sonde("trace", "--counts", build_traced("drops_rights.c", "gcc -O2 flags"))
    found = rows("profile.sonde")
    assert found["main"]["calls_made"] == 1 and ("secret" in found) == is_named


@pytest.mark.parametrize("user", [{}, pytest.param(NOBODY, marks=needs_root)])
@pytest.mark.parametrize("limit", ["hard", "64"])
def test_locking_all_memory_leaves_out_the_tracers(public, user, limit):
    program = shutil.copy(build_traced("figures.c", "gcc -O2 flags"), public)
    limited = ["bash", "-c", f'ulimit -l {limit}; exec "$@"', "-"]
    tracer = [public / "sonde", "trace", "-o", "/dev/null"]
    traced = run(*limited, *tracer, program, "locks_memory", env=PUBLIC_ENV, **user)
    assert traced.stdout == run(*limited, program, "locks_memory", **user).stdout


@needs_root
def test_root_names_a_private_program_in_a_pid_namespace(tmp_path, trace):
    if run("unshare", "-pf", "true", status=None).returncode != 0:
        pytest.skip("no pid namespaces here")
    shutil.copy(build_traced("figures.c", "gcc -O2 flags"), tmp_path / "app")
    (tmp_path / "app").chmod(0o700)
    assert rows(trace("unshare", "-pf", tmp_path / "app", "nested"))["leaf"]["calls"] == 2


def test_an_untraced_descendant_is_not_waited_for(tmp_path):
    with subprocess.Popen([SONDE, "trace", "-q", "sh", "-c", "exec 3<&0; cat <&3 & exit 0"],
                          cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as tracer:
        assert tracer.wait(timeout=60) == 0


@pytest.mark.parametrize("arguments, status, message", [
    ([], 125, "no command"), (["--counts", "--timeline", "true"], 125, "drop one"),
    (["--min-duration", "1ms", "true"], 125, "add --timeline"), (["--only", "(", "true"], 125, "--only"),
    (["--max-depth", "0", "true"], 125, "depth 1"), (["./absent"], 127, "absent"),
])
def test_refusals(tmp_path, arguments, status, message):
    assert message in sonde("trace", *arguments, status=status, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs("clang"))])
@pytest.mark.parametrize("link", ["-pie", "-no-pie", "-static-pie"])
def test_flags_work_for_separate_steps_in_any_position(tmp_path, trace, compiler, link):
    flags = sonde("trace", "--flags", compiler).stdout.split()
    steps = [["-c", "-Werror", "-fPIE", PROGRAMS / "trace" / "figures.c", f"-I{ROOT / 'include'}"],
             [link, "figures.o", "-o", "app", *flags[:0 if link == "-static-pie" else None]]]
    assert [run(compiler, *flags, *step, cwd=tmp_path).stderr for step in steps] == ["", ""]
    run(tmp_path / "app", "zones", cwd=tmp_path)
    assert not (tmp_path / "gmon.out").exists()
    assert rows(trace("--counts", tmp_path / "app", "zones"))["leaf"]["calls"] == 6


def test_gcc_flags_keep_each_function_whole_and_apart(trace):
    path = trace("--counts", build_traced("reshaped.c", "gcc -O2 flags"))
    assert contexts(path) == {"main": 1, "main split": 10, "main twin": 10, "main other_twin": 10}


def test_the_runtime_alone_serves_a_static_binary(trace):
    flags = sonde("trace", "--flags", "static").stdout.split()
    program = build("trace/figures.c", "-static", "-finstrument-functions", *flags, archive(flags))
    assert rows(trace(program, "zones"))["leaf"]["calls"] == 6


@needs("nm")
def test_the_runtime_shows_only_its_hooks_and_allocates_nothing():
    def symbols(*arguments):
        lines = (line.split() for line in run("nm", *arguments).stdout.splitlines())
        return {words[-1].split("@")[0] for words in lines if len(words) > 1}
    library = Path(archive(sonde("trace", "--flags", "static").stdout.split()))
    assert {name for name in symbols("-g", "--defined-only", library) if not name.startswith("__")} <= {
        "sonde_find_hooks_"}
    assert not symbols("-D", "-u", library.with_name("sonde-trace.so")) & {"malloc", "calloc", "__tls_get_addr"}


def test_a_sanitized_program_runs(trace):
    program = build_traced("survive.c", "gcc -O0 plain", "-fsanitize=address")
    assert rows(trace(program, "jumps"))["thrower"]["calls"] == 10


def test_names_come_from_the_file_that_ran(tmp_path, trace):
    for name in "first", "other":
        shutil.copy(build_traced("plugin.c", "gcc -O2 flags", "-shared", "-fPIC", f"-DNAME={name}",
                                 "-Wl,--build-id=none"), tmp_path / name)
    script = 'for name in first other; do mv $name plugin.so; "$0" ./plugin.so; rm plugin.so; done'
    path = trace("--counts", "sh", "-c", script, build("trace/host.c"), cwd=tmp_path)
    assert contexts(path) == {"run": 6, "run first": 3, "run other": 3}


def test_a_program_that_was_deleted_has_names(tmp_path, trace):
    shutil.copy(build_traced("figures.c", "gcc -O2 flags"), tmp_path / "app")
    path = trace("--counts", "sh", "-c", "exec 3<app; rm app; exec /proc/self/fd/3 zones", cwd=tmp_path)
    assert rows(path)["leaf"]["calls"] == 6


def test_a_killed_tracer_leaves_a_readable_timeline(tmp_path):
    program, path = build_traced("figures.c", "gcc -O2 flags"), tmp_path / "profile.sonde"
    with subprocess.Popen([SONDE, "trace", "--timeline", "sh", "-c", '"$0" tiny_calls; exec cat', program],
                          cwd=tmp_path, stdin=subprocess.PIPE) as tracer:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and "timeline_calls" not in sonde("info", path, status=None).stdout:
            time.sleep(0.1)
        tracer.kill()
    assert info(path)["timeline_calls"] > 0
