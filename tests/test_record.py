"""`sonde record`: files and statuses, processes and binaries, marks, waiting time and running processes."""
import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from sampling import program, wait_for_samples
from support import SONDE, build, folded, info, needs, needs_root, report, rows, run, share, sonde

MS = 1_000_000
PROFILE = "profile.sonde"
samplers = pytest.mark.parametrize("sampler", ["perf", "ptrace"])


@pytest.fixture
def scenes():
    return build("record/scenes.c", "-O2", "-g", "-pthread")


def plugin(name, *flags):
    return build("record/plugin.c", "-O2", "-g", "-shared", "-fPIC", f"-DNAME={name}", *flags, name=f"lib{name}.so")


def total(function, *flags):
    return rows(PROFILE, *flags).get(function, {"total": 0})["total"]


def about(ms):
    return pytest.approx(ms * MS, rel=0.15)


@contextmanager
def running(*command, **options):
    """Has printed its first line."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, **options) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


@samplers
def test_the_program_keeps_its_input_output_and_status(sampler):
    script = "cat; echo oops >&2; ls /proc/$$/fd; ulimit -n; grep Sig[BI] /proc/self/status; exit 7"
    plain = run("sh", "-c", script, input="hello\n", status=7)
    measured = sonde("record", "-q", "--sampler", sampler, "sh", "-c", script, input="hello\n", status=7)
    assert measured.stderr == "oops\n"
    # Without perf events, the C library's own private signal is ignored.
    assert measured.stdout.splitlines()[:-1] == plain.stdout.splitlines()[:-1]
    assert sampler == "ptrace" or measured.stdout == plain.stdout


@samplers
def test_the_earlier_profile_is_kept_and_untouched_by_a_failure(sampler):
    Path(PROFILE).write_text("earlier")
    Path("data").write_text("")
    assert "not found" in sonde("record", "--sampler", sampler, "no-such-program", status=127).stderr
    assert "Permission" in sonde("record", "--sampler", sampler, "./data", status=126).stderr
    assert sorted(set(os.listdir()) - {".cache"}) == ["data", PROFILE] and Path(PROFILE).read_text() == "earlier"
    sonde("record", "--sampler", sampler, "true")
    assert Path(PROFILE + ".old").read_text() == "earlier" and info(PROFILE)["sampler"] == sampler


@pytest.mark.parametrize(
    "output, cause", [("/dev/full", "No space"), ("absent/out", "No such file"), (".", "directory")]
)
def test_a_file_that_cannot_be_written_stops_sonde_before_the_program(output, cause):
    result = sonde("record", "-o", output, "echo", "ran", status=125)
    assert result.stdout == "" and output in result.stderr and cause in result.stderr


def test_a_disk_that_fills_lets_the_program_finish(scenes):
    result = run("sh", "-c", f"ulimit -f 1; exec {SONDE} record -- sh -c '{scenes} work 700; echo done'", status=125)
    assert result.stdout.endswith("done\n") and "File too large" in result.stderr


@samplers
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_a_program_that_dies_gets_its_profile(scenes, sampler, number):
    summary = sonde("record", "--sampler", sampler, scenes, "die", 200, int(number), status=128 + number).stderr
    assert "work" in summary and "Verdict: " in summary
    assert total("work") == about(200)


@samplers
def test_a_killed_recorder_leaves_a_named_file(scenes, sampler):
    shutil.copy(scenes, "app")
    with running(SONDE, "record", "--sampler", sampler, "./app", "work", 60_000, start_new_session=True) as recorder:
        wait_for_samples(PROFILE, 20)
        os.killpg(recorder.pid, signal.SIGKILL)
    os.unlink("app")
    assert report(PROFILE, "--no-system")["rows"][0]["name"] == "work"
    assert "incomplete" in sonde("report").stdout


@samplers
def test_children_are_followed_through_fork_vfork_and_exec(scenes, sampler):
    sonde("record", "--sampler", sampler, scenes, "family")
    assert (total("set_up"), total("work")) == (about(100), about(200))
    assert share(folded(PROFILE), lambda stack: stack[0] == "_start" and "main" in stack) > 0.9
    pid = report(PROFILE, "--by", "process")["rows"][0]["pid"]
    assert total("set_up", "--pid", pid) == 0 < total("work", "--pid", pid)


@samplers
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_libraries_that_take_turns_at_one_address(scenes, sampler, flags):
    sonde("record", "--sampler", sampler, scenes, "load", plugin("alpha", *flags), plugin("omega", *flags))
    assert (total("alpha"), total("omega")) == (about(250), about(250))


@samplers
def test_libraries_with_no_file(scenes, sampler):
    sonde("record", "--sampler", sampler, scenes, "memfd", plugin("alpha"))
    assert total("alpha") == about(250)
    shutil.copy(plugin("omega"), "gone.so")
    sonde("record", "--sampler", sampler, scenes, "unlink", "./gone.so")
    assert total("omega") == total("omega", "--focus", "^main$") == about(250)


@samplers
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_binary_that_is_rewritten_in_mid_run(scenes, sampler, flags):
    script = "; ".join(f"cat {plugin(name, *flags)} > lib.so; {scenes} load ./lib.so" for name in ("alpha", "omega"))
    sonde("record", "--sampler", sampler, "sh", "-c", script + "; : > lib.so")
    assert (total("alpha"), total("omega")) == (about(250), about(250))


@samplers
@needs_root
@needs("unshare")
def test_a_binary_in_another_mount_namespace(scenes, sampler):
    shutil.copy(plugin("alpha"), "lib.so")
    script = f"mount --bind {plugin('omega')} lib.so && exec {scenes} load ./lib.so"
    sonde("record", "--sampler", sampler, "unshare", "-m", "sh", "-c", script)
    assert (total("alpha"), total("omega")) == (0, about(250))


def test_events_stay_apart_and_are_weighed_by_period(scenes):
    sonde("record", "--sampler", "perf", "-e", "cpu-clock", "-e", "page-faults", scenes, "faults")
    assert [(metric["name"], metric["unit"]) for metric in info(PROFILE)["metrics"]] == [
        ("cpu-clock", "ns"), ("page-faults", "count")]
    assert total("work") == about(100)
    assert 5_000 < total("touch_pages", "--metric", "page-faults") < 25_000
    assert "unknown event" in sonde("record", "-e", "joules", "true", status=125).stderr


def test_a_hardware_event_works_or_gives_way_to_the_clock(scenes):
    summary = sonde("record", "-e", "instructions", scenes, "work", 100).stderr
    assert report(PROFILE)["metric"] == ("cpu-time" if "sonde emulate" in summary else "instructions")
    assert total("work") > 0


@samplers
def test_marks_select_a_part_of_the_run(scenes, sampler):
    sonde("record", "--sampler", sampler, scenes, "marks")
    assert [mark["name"] for mark in info(PROFILE)["marks"]] == ["begin: <1>", "end"]
    between = ("--time", "begin: <1>:end")
    assert (total("set_up", *between), total("work", *between), total("clean_up", *between)) == (0, about(150), 0)
    assert total("work", "--time", "end:") == 0
    assert "after the end of the run" in sonde("report", "--time", "9999:").stdout
    assert "lists the marks" in sonde("report", "--time", "start:end", status=1).stderr


@samplers
def test_pauses_keep_samples_out(scenes, sampler):
    sonde("record", "--sampler", sampler, "--paused", scenes, "pauses")
    assert (total("set_up"), total("work"), total("clean_up")) == (0, about(150), 0)
    sonde("record", "--sampler", sampler, scenes, "pauses")
    assert (total("set_up"), total("clean_up")) == (about(100), 0)


@samplers
def test_wall_time_is_each_threads_lifetime(scenes, sampler):
    slept_ns = int(sonde("record", "--sampler", sampler, "--wall", scenes, "threads").stdout)
    facts = info(PROFILE)
    assert [metric["name"] for metric in facts["metrics"]] == ["wall-time", "cpu-time"]
    threads = rows(PROFILE, "--by", "thread")
    assert threads["sleeper"]["self"] == pytest.approx(slept_ns, rel=0.15)
    assert facts["duration"] >= threads["scenes"]["self"] >= threads["locker"]["self"] > 0.8 * slept_ns
    for thread, function in [("sleeper", "usleep"), ("locker", "pthread_mutex_lock"), ("computer", "work")]:
        assert share(folded(PROFILE, "--thread", thread), lambda stack: {thread, function} <= set(stack)) > 0.85
    assert total("work", "--metric", "cpu-time") == about(300)


def test_busy_threads_make_a_small_file_and_lose_no_sample():
    """perf keeps over 8 KB for each such sample."""
    sonde("record", program("shares"), "threads", 600)
    facts = report(PROFILE)
    assert facts["quality"]["lost_samples"] == 0 and facts["total"] == about(600)
    assert os.path.getsize(PROFILE) < 20_000 + 20 * facts["samples"]


def test_delay_and_duration_bound_the_samples(scenes):
    sonde("record", "--delay", "0.2", "-d", "0.3", scenes, "work", 800)
    whole = report(PROFILE)["total"]
    assert 0 < whole == report(PROFILE, "--time", "0.2:0.5")["total"] < 500 * MS
    assert info(PROFILE)["duration"] == 500 * MS


@samplers
@pytest.mark.parametrize("end", ["duration", signal.SIGINT, signal.SIGTERM])
def test_a_running_process_is_measured_and_left_running(scenes, sampler, end):
    shutil.copy(scenes, "app")
    with running("./app", "work", 60_000) as target:
        os.unlink("app")
        command = [SONDE, "record", "-q", "--sampler", sampler, "-p", str(target.pid)]
        with subprocess.Popen(command + ["-d", "0.5"] * (end == "duration")) as recorder:
            if end != "duration":
                wait_for_samples(PROFILE, 10)
                recorder.send_signal(end)
        # A starved machine may leave some CPU time unaccounted for.
        assert recorder.returncode == 0 and all("unaccounted" in note for note in info(PROFILE)["notes"])
        assert share(folded(PROFILE), lambda stack: stack[0] == "_start" and "work" in stack) > 0.97
        status = Path(f"/proc/{target.pid}/status").read_text()
        assert "State:\tR" in status and "TracerPid:\t0" in status


def test_recording_ends_with_its_process():
    with running("sh", "-c", "echo; read line", stdin=subprocess.PIPE) as target:
        with subprocess.Popen([SONDE, "record", "-q", "-p", str(target.pid)]) as recorder:
            wait_for_samples(PROFILE, 0)
            target.stdin.close()
        assert recorder.returncode == 0
    assert "no process" in sonde("record", "-p", target.pid, status=125).stderr


@needs_root
@needs("unshare")
def test_the_whole_machine(scenes):
    """In a pid namespace of its own, so that no other process can be told apart or named."""
    script = f"{SONDE} record -q -a -o /dev/fd/3 -- {scenes} work 300 3>&1 >/dev/null"
    script += f" | {SONDE} export - --pid scenes --to folded"
    stacks = run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in stacks if line.startswith("_start;") and ";work" in line) == about(300)


@needs_root
@needs("unshare")
def test_processes_outside_the_pid_namespace_are_not_taken_for_the_idle_task(scenes):
    script = f"{SONDE} record -q -a -d 0.5 -o /dev/fd/3 3>&1 | {SONDE} report - --by process --pid 0 --format json"
    with running(scenes, "work", 60_000):
        outside = json.loads(run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script).stdout)["rows"]
    assert [row["name"] for row in outside] == ["[outside this pid namespace]"]
