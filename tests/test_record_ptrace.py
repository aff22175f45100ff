"""Sampling without privileges: accurate shares, and a program that behaves as it does unmeasured."""
import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest

from sampling import Recorder, go_program, miss_in_points, wait_for_samples, ways, whole_share
from support import SANITIZED, info, needs, needs_root, run, share, wait_until

recorder = ways("perf", "perf user", "ptrace user")
stopper = ways("perf user", "ptrace user")
tracer = ways("ptrace user")
user = ways("user")
DEEP = 200


def test_falls_back_in_one_line_and_is_fair_to_threads(user):
    result = user.record_accurately(user.program("shares"), "threads", 400, prefix=[user.program("deny"), "perf"])
    assert "through ptrace" in result.stderr.splitlines()[0]


@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer needs ptrace")
def test_names_what_to_change_when_both_are_denied(user):
    result = user.record("touch", "ran", prefix=[user.program("deny"), "perf,ptrace"], status=125)
    assert len(result.stderr.splitlines()) == 1
    assert "SYS_PTRACE" in result.stderr and "perf_event_open" in result.stderr
    assert not (user.folder / "ran").exists()


def test_forced_perf_does_not_fall_back(user):
    result = user.record("--sampler", "perf", "true", prefix=[user.program("deny"), "perf"], status=125)
    assert "perf_event_open" in result.stderr


@pytest.mark.parametrize("mode", ["reads", "transfers", "waits"])
def test_calls_behave_under_the_programs_own_seccomp_filter(tracer, mode):
    result = tracer.record(tracer.program("deny"), "timers", tracer.program("calls"), mode, 200, status=None)
    assert result.stdout == "ready\nok\n"


def test_threads_are_sampled_under_their_own_seccomp_filter(tracer):
    tracer.record_accurately(tracer.program("deny"), "timers", tracer.program("shares"), "threads", 400)


def test_little_locked_memory(user):
    user.record_accurately(user.program("shares"), "phases", 500,
                           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536)))


@pytest.mark.parametrize("compiler", ["gcc", "i686-linux-gnu-gcc"])
def test_static_and_32_bit_programs(tracer, compiler):
    tracer.record_accurately(tracer.program("shares", "-static", compiler=compiler), "phases", 500)
    assert whole_share(tracer.stacks()) > 0.97


def test_follows_fork_vfork_and_exec_from_a_thread(recorder):
    recorder.record_accurately(recorder.program("shares"), "family", 400)


@pytest.mark.parametrize("read_size", [1, 1 << 20])
def test_time_in_system_calls(recorder, read_size):
    """With perf events for user code, the 30 ms or so until Sonde notices the system calls are unaccounted for."""
    ms = 2000 if recorder.way == "perf user" else 800
    recorder.record_accurately(recorder.program("shares"), "kernel", ms, read_size)


def test_idle_threads(tracer):
    tracer.record_accurately(tracer.program("shares"), "threads", 400, 500)


def test_brief_children(tracer):
    """On a busy CPU a child starts just after a tick, so the last few may have no sampled one to stand for them."""
    output = tracer.record(tracer.program("shares"), "brief", 4, 200).stdout
    stacks, unaccounted = tracer.stacks(), info(tracer.profile)["unaccounted_cpu_time"]
    assert unaccounted < sum(stacks.values()) / 5
    assert miss_in_points({**stacks, ("run_brief_children",): unaccounted}, output) < 3


def test_grandchild_outlives_the_command(tracer):
    calls = tracer.program("calls")
    assert tracer.record("sh", "-c", f"{calls} churn 500 & sleep 0.1").stdout == "ready\nok\n"


@pytest.mark.parametrize("mode",
                         ["reads", "transfers", "restarts", "waits", "timeouts", "signals", "jobs", "bystander"])
def test_calls_and_signals_behave(stopper, mode):
    result = stopper.record(stopper.program("calls"), mode, 300, DEEP, status=None)
    assert result.stdout == "ready\nok\n"


def test_transfers_of_a_32_bit_program_are_whole(tracer):
    calls = tracer.program("calls", "-static", compiler="i686-linux-gnu-gcc")
    assert tracer.record(calls, "transfers", 1, status=None).stdout == "ready\nok\n"


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -SEGV $$", 139), ("kill -KILL $$", 137)])
def test_exit_status(tracer, script, status):
    tracer.record("sh", "-c", script, status=status)
    assert info(tracer.profile)["metrics"][0]["name"] == "cpu-time"


def notes(recorder):
    return " ".join(info(recorder.profile)["notes"])


def test_leak_sanitizer_still_finds_leaks(stopper):
    result = stopper.record(stopper.program("leak", "-fsanitize=address"), status=1)
    assert "detected memory leaks" in result.stderr
    assert share(stopper.stacks(), lambda stack: "main" in stack or stack[0] == "[truncated]") > 0.5
    assert "LeakSanitizer" in notes(stopper)


@needs("strace")
def test_strace(tracer):
    assert 'write(1, "hello' in tracer.record("strace", "-f", "sh", "-c", "/bin/echo hello; true").stderr
    assert "let go" in notes(tracer)


@needs("gdb")
def test_gdb(tracer):
    result = tracer.record("gdb", "-nx", "-batch", "-ex", "break second", "-ex", "run", "-ex", "continue", "--args",
                           tracer.program("shares"), "phases", 1)
    assert "Breakpoint 1, second" in result.stdout and "exited normally" in result.stdout
    assert "let go" in notes(tracer)


@needs_root
@pytest.mark.parametrize("script", ["exec ./id -u", "./id -u; true"])
def test_setuid_program_has_its_privileges(tracer, script):
    tracer.share("/usr/bin/id").chmod(0o4755)
    assert tracer.record("sh", "-c", script).stdout == run("sh", "-c", script, **tracer.options).stdout
    assert "let go" in notes(tracer)


@needs("go")
def test_go_program():
    with Recorder("ptrace") as recorder:
        assert recorder.record(go_program("sampler/busy.go")).stdout == "ok\n"
        assert share(recorder.stacks(), lambda stack: "main.spin" in stack) > 0.8


def test_running_process_includes_the_children_that_it_has(recorder):
    script = f"sh -c '{recorder.program('calls')} churn 0; true'; true"
    with recorder.start("sh", "-c", script) as target:
        assert target.stdout.readline() == "ready\n"
        recorder.record("-p", target.pid, "-d", 1)
        assert target.communicate()[0] == "ok\n"
    assert share(recorder.stacks(), lambda stack: "churn" in stack or "brief" in stack) > 0.5


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


def test_the_job_can_be_suspended_and_continued(stopper):
    command = stopper.command("-q", "sh", "-c", f"echo $$; exec {stopper.program('calls')} compute 0 {DEEP}")
    with stopper.start(*command, preexec_fn=os.setpgrp) as sonde:
        pid = int(sonde.stdout.readline())
        assert sonde.stdout.readline() == "ready\n"
        time.sleep(0.05)
        os.killpg(sonde.pid, signal.SIGTSTP)
        wait_until(lambda: state(sonde.pid) == "T" and state(pid) in "Tt")
        os.killpg(sonde.pid, signal.SIGCONT)
        assert sonde.communicate()[0] == "ok\n" and sonde.returncode == 0


def is_traced(pid):
    return "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_running_process_outlives_its_recorders(stopper, ending):
    with stopper.start(stopper.program("calls"), "churn", 0, DEEP) as target:
        assert target.stdout.readline() == "ready\n"
        for _ in range(4):
            stopper.profile.unlink(missing_ok=True)
            with stopper.start(*stopper.command("-q", "-p", target.pid)) as sonde:
                while sonde.poll() is None and target.poll() is None and not is_traced(target.pid):
                    time.sleep(0.001)
                if ending == signal.SIGKILL:  # Nobody could hide the interrupt that starts a running thread's timer.
                    wait_for_samples(stopper.profile, 10)
                time.sleep(random.uniform(0, 0.03))
                sonde.send_signal(ending)
        assert target.communicate()[0] == "ok\n"


def test_no_wait_ends_early_as_sonde_lets_go_among_signals(tracer):
    with tracer.start(tracer.program("calls"), "woken", 0) as target:
        assert target.stdout.readline() == "ready\n"
        for _ in range(8):
            tracer.record("-q", "-p", target.pid, "-d", 0.02)
        assert target.communicate()[0] == "ok\n"


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's library must be loaded first")
def test_ctrl_c_before_sonde_has_attached(recorder):
    env = {"LD_PRELOAD": str(recorder.program("early_ctrl_c", "-shared", "-fPIC"))}
    recorder.record("-q", "touch", "ran", status=128 + signal.SIGINT, env=env, start_new_session=True,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert not (recorder.folder / "ran").exists()


def test_program_outlives_a_killed_recorder(stopper):
    for _ in range(5):
        with stopper.start(*stopper.command(stopper.program("calls"), "churn", 0, DEEP)) as sonde:
            assert sonde.stdout.readline() == "ready\n"
            time.sleep(random.uniform(0, 0.05))
            sonde.kill()
            time.sleep(0.02)
            assert sonde.communicate()[0] == "ok\n"
