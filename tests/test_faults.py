"""When things go wrong around Sonde, nothing hangs, no target is left stopped, no earlier profile is lost and no
temporary file stays."""
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import (NOBODY, PUBLIC_ENV, SANITIZED, SONDE, build, folded, info, needs_emulator, needs_root,
                     report, rows, run, sonde, wait_until)

PROFILE = "profile.sonde"
MODES = {"perf": ["record", "-F", "4000"], "ptrace": ["record", "--sampler", "ptrace"], "trace": ["trace"],
         "emulate": ["emulate"]}
modes = pytest.mark.parametrize("mode", ["perf", "ptrace", "trace", pytest.param("emulate", marks=needs_emulator)])
READERS = [["report", "-n", "0"], ["report", "--tree", "--format", "json"], ["dump"], ["export", "--to", "html"],
           ["export", "--to", "sonde"], ["merge", "-o", "-"]]


def crowd(*flags):
    return build("faults/crowd.c", "-O1", "-g", "-pthread", "-finstrument-functions", *flags)


def files(folder="."):
    return sorted(set(os.listdir(folder)) - {".cache"})


def write_many_stacks():
    Path("in").write_text("".join(f"main;f{i * 7919 % 10007};g{i * i} {i + 1}\n" for i in range(20_000)))


def states_in_session(session):
    """Of the processes that are still alive, among those that a test started in a session of their own."""
    states = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.getsid(int(pid)) == session:
                states.append(Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0])
    return [state for state in states if state != "Z"]


@contextmanager
def started(*command, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    # A shell ignores Ctrl-C in its background jobs, and the tests may be one.
    with subprocess.Popen([str(word) for word in command], text=True, start_new_session=True, **options,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def on_small_disk(script):
    """Runs a script in a folder that holds 64 KB and an earlier profile. What is left there is copied to `left`."""
    if run("unshare", "-rm", "true", status=None).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    os.mkdir("disk")
    return run("unshare", "-rm", "sh", "-c", f"""mount -t tmpfs -o size=64k none disk && cd disk || exit 99
               printf earlier > {PROFILE}; ({script}); status=$?; cp -a . ../left; exit $status""", status=None)


FILL = "cat /dev/zero > filler 2>/dev/null"


@modes
def test_a_full_disk_stops_sonde_before_the_program(mode):
    result = on_small_disk(f"{FILL}; {SONDE} {' '.join(MODES[mode])} {crowd()} threads 1")
    assert (result.returncode, result.stdout) == (125, "") and "No space" in result.stderr
    assert files("left") == ["filler", PROFILE] and Path("left", PROFILE).read_text() == "earlier"


@modes
def test_a_disk_that_fills_in_mid_run_costs_neither_the_program_nor_the_earlier_profile(mode):
    result = on_small_disk(f"{SONDE} {' '.join(MODES[mode])} sh -c '{FILL}; {crowd()} processes 100'")
    assert result.stdout == "started\ndone\n"
    if result.returncode == 0:  # All of it fitted in the page that it had.
        assert "incomplete" not in sonde("info", f"left/{PROFILE}").stdout
    else:
        assert result.returncode == 125 and "No space" in result.stderr
    assert set(files("left")) <= {"filler", PROFILE, PROFILE + ".old"}
    assert b"earlier" in [path.read_bytes() for path in Path("left").iterdir()]


@pytest.mark.parametrize("command", ["export --to html", "export --to pprof", "export --to callgrind", "merge"])
def test_a_full_disk_leaves_what_an_export_would_have_replaced(command):
    write_many_stacks()
    result = on_small_disk(f"{SONDE} {command} ../in -o {PROFILE}")
    assert result.returncode == 1 and "No space" in result.stderr and result.stderr.count("\n") == 1
    assert files("left") == [PROFILE] and Path("left", PROFILE).read_text() == "earlier"


def test_a_full_cache_changes_no_answer():
    command = f"{SONDE} record -q -o ../{PROFILE} {crowd()} once -"
    assert on_small_disk(f"{FILL}; XDG_CACHE_HOME=$PWD TMPDIR=$PWD {command}").returncode == 0
    assert "work" in rows(PROFILE)
    assert sorted(path.name for path in Path("left").rglob("*") if path.is_file()) == ["filler", PROFILE]


@contextmanager
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("command", READERS, ids=" ".join)
def test_a_closed_pipe_ends_a_reader_in_silence(command):
    write_many_stacks()
    with closed_pipe() as pipe, started(SONDE, *command, "in", stdout=pipe) as reader:
        assert (reader.communicate(timeout=60)[1], reader.returncode) == ("", -signal.SIGPIPE)
    assert files() == ["in"]


@modes
def test_a_closed_pipe_for_the_summary_costs_no_profile(mode):
    with closed_pipe() as pipe, started(SONDE, *MODES[mode], crowd(), "threads", 50, stderr=pipe) as recorder:
        assert (recorder.communicate(timeout=60)[0], recorder.returncode) == ("started\ndone\n", 0)
    assert "incomplete" not in sonde("info").stdout


@modes
def test_a_closed_pipe_for_the_profile_lets_the_program_finish(mode):
    os.mkfifo("pipe")
    Path("go").touch()
    with started(SONDE, *MODES[mode], "-o", "pipe", crowd(), "while", "go") as recorder:
        with open("pipe", "rb"):
            recorder.stdout.readline()
        os.unlink("go")
        output, errors = recorder.communicate(timeout=60)
    assert (output, recorder.returncode) == ("done\n", 125) and "Broken pipe" in errors


@modes
@pytest.mark.parametrize("closing", ["2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_stay_closed_and_put_nothing_into_the_profile(mode, closing):
    script = f"{crowd()} threads 50 >/dev/null; test ! -e /dev/fd/2"
    run("sh", "-c", f"{SONDE} {' '.join(MODES[mode])} sh -c '{script}' {closing}")
    assert "incomplete" not in sonde("info").stdout and b"Verdict" not in Path(PROFILE).read_bytes()


@needs_root
@modes
def test_a_read_only_folder(mode, public):
    program = shutil.copy(crowd(), public)
    Path(PROFILE).write_text("earlier")
    before = files()
    result = run(public / "sonde", *MODES[mode], program, "threads", 1, status=125, env=PUBLIC_ENV, **NOBODY)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert f"{PROFILE}: cannot write: Permission denied" in result.stderr
    assert files() == before and Path(PROFILE).read_text() == "earlier"

    # With somewhere else for the profile, it needs no home, cache or folder for temporary files.
    os.mkdir("out")
    os.chmod("out", 0o777)
    run(public / "sonde", *MODES[mode], "-o", "out/p", program, "once", "-", env=PUBLIC_ENV, **NOBODY)
    assert "work" in run(public / "sonde", "report", "out/p", env=PUBLIC_ENV, **NOBODY).stdout
    assert files("out") == ["p"]


@modes
def test_ctrl_c_at_any_moment(mode):
    """From before Sonde has started to while it writes, with a second press soon after the first."""
    program = crowd()
    for delay_ms in (0, 1, 2, 4, 8, 16, 32, 64, 128):
        Path(PROFILE).write_text("earlier")
        with started(SONDE, *MODES[mode], program, "while", ".") as recorder:
            time.sleep(delay_ms / 1000)
            for _ in range(2):
                os.killpg(recorder.pid, signal.SIGINT)
                time.sleep(0.002)
            recorder.communicate(timeout=30)
            wait_until(lambda: states_in_session(recorder.pid) == [])
        assert recorder.returncode in (-signal.SIGINT, 128 + signal.SIGINT), delay_ms
        if Path(PROFILE).read_bytes() != b"earlier":
            assert recorder.returncode == 128 + signal.SIGINT, delay_ms
            assert "incomplete" not in sonde("info").stdout, delay_ms
            assert Path(PROFILE + ".old").read_text() == "earlier"
            os.unlink(PROFILE + ".old")
        assert files() == [PROFILE]


@pytest.mark.parametrize("mode", ["perf", "ptrace"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_running_process_outlives_a_recorder_that_ends_at_any_moment(mode, number):
    Path("go").touch()
    with started(crowd(), "while", "go") as target:
        target.stdout.readline()
        for delay_ms in (1, 2, 4, 8, 16, 32, 64):
            with started(SONDE, *MODES[mode], "--wall", "-p", target.pid) as recorder:
                time.sleep(delay_ms / 1000)
                recorder.send_signal(number)
                recorder.communicate(timeout=30)
        os.unlink("go")
        assert (target.communicate(timeout=30)[0], target.returncode) == ("done\n", 0)


@modes
def test_the_program_outlives_a_killed_sonde(mode):
    Path("go").touch()
    with started(SONDE, *MODES[mode], crowd(), "while", "go") as recorder:
        recorder.stdout.readline()
        recorder.kill()
        recorder.wait()
        os.unlink("go")
        assert recorder.communicate(timeout=30)[0] == "done\n"
    assert files() in ([], [PROFILE])


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's library must be loaded first")
def test_a_disk_with_no_unnamed_files():
    env = {"LD_PRELOAD": str(build("faults/network_disk.c", "-shared", "-fPIC"))}
    Path(PROFILE).write_text("earlier")
    sonde("record", "true", env=env)
    assert files() == [PROFILE, PROFILE + ".old"] and Path(PROFILE + ".old").read_text() == "earlier"
    whole = Path(PROFILE).read_bytes()
    for command in (["export", "--to", "html"], ["merge", PROFILE], ["record", "true"]):
        with started(SONDE, command[0], "-o", PROFILE, *command[1:], env={**os.environ, **env, "INTERRUPT": ""}) as cut:
            assert cut.wait(60) == -signal.SIGINT
        assert files() == [PROFILE, PROFILE + ".old"] and Path(PROFILE).read_bytes() == whole


@modes
@pytest.mark.threaded
def test_sondes_that_share_an_output_each_keep_their_profile(mode):
    Path(PROFILE).write_text("earlier")
    Path("go").touch()
    with started(SONDE, "trace", "-q", crowd(), "while", "go") as first:
        wait_until(lambda: files() == ["go", PROFILE, PROFILE + ".old"])
        with started(SONDE, *MODES[mode], "-q", crowd(), "threads", 2) as second, \
                started(SONDE, *MODES[mode], "-q", crowd(), "threads", 3) as third:
            for other in (second, third):
                message = other.communicate(timeout=60)[1].splitlines()[-1]
                assert other.returncode == 0 and "another Sonde" in message
                assert info(message.split()[-1])["command"].endswith(" ".join(other.args[-2:]))
        os.unlink("go")
        assert first.wait(60) == 0
    assert info(PROFILE)["command"].endswith("while go") and Path(PROFILE + ".old").read_text() == "earlier"
    assert files() == [PROFILE, PROFILE + ".2", PROFILE + ".3", PROFILE + ".old"]


def test_sondes_that_share_a_cache_give_the_same_answers():
    Path("many.c").write_text("".join(f"struct s{i} {{ int a{i}; long b{i}; }} v{i};\n" for i in range(8_000)) +
                              "int main(void) { return 0; }\n")
    run("gcc", "-g", "-gz", "many.c", "-o", "many")
    address = next(line.split()[0] for line in run("nm", "many").stdout.splitlines() if line.endswith(" main"))
    command = f"{SONDE} symbolize -fs -e many {address}"
    answers = run("sh", "-c", f"for i in 1 2 3 4 5 6; do ({command}; {command}) > answer$i & done; wait; cat answer*")
    assert (answers.stdout, answers.stderr) == ("main\nmany.c:8001\n" * 12, "")
    names = os.listdir(".cache/sonde/names")
    assert names and not [name for name in names if name.startswith(".")]


@modes
@pytest.mark.parametrize("kind, count", [("threads", 2000), ("processes", 300)])
def test_crowds_need_few_descriptors(mode, kind, count):
    count = count // 10 if mode == "emulate" else count
    result = run("sh", "-c", f"ulimit -n 128; exec {SONDE} {' '.join(MODES[mode])} {crowd()} {kind} {count}")
    assert result.stdout == "started\ndone\n" and files() == [PROFILE]
    if mode in ("trace", "emulate"):
        assert rows(PROFILE)["work"]["calls"] == count and info(PROFILE)[kind] == count + 1
    else:
        assert report(PROFILE)["samples"] > 0


@modes
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
@pytest.mark.threaded
def test_a_binary_that_is_replaced_in_mid_run_gets_no_other_names(mode, flags):
    shutil.copy(crowd("-DWORK=before", *flags), "app")
    shutil.copy(crowd("-DWORK=after", *flags), "next")
    sonde(*MODES[mode], "./app", "becoming", "next")
    names = {name for stack in folded(PROFILE) for name in stack}
    # Perf events do not hold the program back, so on a busy machine its file can be gone before Sonde looks.
    assert "after" not in names and ("before" in names or (mode == "perf" and "app" in sonde("info").stdout))
