"""`sonde record --every` and `--push`."""
import os
import signal
import subprocess
from pathlib import Path

import pytest
from pyroscope_stand_in import StandIn
from support import SONDE, build, info, needs, report, run, sonde, wait_until


@pytest.fixture
def busy():
    """Spins for its argument's milliseconds of CPU time, and prints the nanoseconds that it used."""
    return build("continuous/busy.c", "-O1", "-g")


def intervals():
    return sorted(Path().glob("profile-*.sonde"))


@pytest.mark.parametrize("flags", [[], ["--sampler", "ptrace"], ["--wall"]])
def test_intervals_are_complete_and_leave_no_gap(busy, flags):
    used = int(sonde("record", "--every", "0.2", *flags, "--", busy, 700).stdout)
    facts = [info(path, "--metric", "cpu-time") for path in intervals()]
    assert len(facts) >= 3 and all(fact["duration"] == 200_000_000 for fact in facts[:-1])
    assert not any("incomplete" in note for fact in facts for note in fact["notes"])
    sonde("merge", "-o", "all.sonde", *intervals())
    whole = report("all.sonde", "--metric", "cpu-time", "--no-system")
    assert whole["total"] == pytest.approx(used, rel=0.1)
    assert whole["rows"][0]["name"] == "spin" and whole["quality"]["complete_stacks"] > 0.97


def test_a_killed_recorder_leaves_the_open_interval(busy):
    with subprocess.Popen([SONDE, "record", "--every", "100", "--", busy, "60000"], start_new_session=True) as recorder:
        try:
            wait_until(lambda: any(report(path)["samples"] > 20 for path in Path().glob("*.part")))
        finally:
            os.killpg(recorder.pid, signal.SIGKILL)
    [partial] = Path().glob("profile-*-000001.sonde.part")
    assert report(partial, "--no-system")["rows"][0]["name"] == "spin"


def test_a_closed_interval_replaces_its_partial_file(busy):
    used = int(sonde("record", "--every", "1.01", "--", "sh", "-c", f"sleep 0.9; {busy} 600").stdout)
    assert sum(report(path)["total"] for path in intervals()) == pytest.approx(used, rel=0.1)
    assert not list(Path().glob("*.part"))


def test_keep_deletes_only_its_own_files():
    strangers = ["profile-19990101T000000Z-000001.sonde", "profile.sonde"]
    for name in strangers:
        Path(name).write_text("mine")
    with subprocess.Popen(
        [SONDE, "record", "-q", "--every", "0.1", "--keep", "2", "--", "cat"], stdin=subprocess.PIPE
    ) as recorder:
        wait_until(lambda: intervals()[-1].stem[-6:] >= "000005")
    assert recorder.returncode == 0
    assert len(intervals()) == 3 and all(Path(name).read_text() == "mine" for name in strangers)


@pytest.mark.threaded
def test_each_interval_is_pushed_and_the_program_sees_no_credentials(busy):
    with StandIn() as server:
        result = sonde("record", "--every", "0.2", "--push", server.url, "--service", "api", "--", "sh", "-c",
                       f"{busy} 500; echo $SONDE_PUSH_CREDENTIALS", env={"SONDE_PUSH_CREDENTIALS": "secret"})
    assert "secret" not in result.stdout + result.stderr and f"{len(server.pushes)} sent" in result.stderr
    assert sum(sent.total for sent in server.pushes) == sum(report(path)["total"] for path in intervals()) > 0
    for sent in server.pushes:
        assert sent.labels == {"__name__": "process_cpu", "service_name": "api"} and sent.types == [
            ("cpu", "nanoseconds")
        ]
        assert (sent.start_ns - server.pushes[0].start_ns) % 200_000_000 == 0
    assert any("spin" in sent.functions for sent in server.pushes)


def test_a_hung_server_stalls_nothing_and_gets_its_backlog(busy):
    with StandIn() as server:
        server.awake.clear()
        command = [SONDE, "record", "--every", "0.1", "--push", server.url, "--outbox", "box", "--", busy, "60000"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
            wait_until(lambda: len(list(Path().glob("box/*"))) >= 4)
            assert server.pushes == []
            server.awake.set()
            wait_until(lambda: len(server.pushes) >= 4)
            recorder.send_signal(signal.SIGTERM)
            assert "dropped" not in recorder.communicate()[1]
    assert sum(sent.total for sent in server.pushes) == sum(report(path)["total"] for path in intervals())
    assert os.listdir("box") == []


def test_what_cannot_be_sent_is_bounded_counted_and_sent_later(busy):
    Path("box").mkdir()
    Path("box/notes.push").write_text("mine")
    with StandIn() as server:
        flags = ["-q", "--push", server.url, "--outbox", "box", "--outbox-mb", "0.002"]
        server.usual_status = 503
        told = sonde("record", *flags, "--every", "0.1", "--keep", "0", "--", busy, 1200).stderr
        waiting = len(os.listdir("box")) - 1
        assert f"{waiting} waiting in box" in told and "dropped (0 refused" in told and "503" in told
        sizes = sorted(path.stat().st_size for path in Path("box").glob("*-*"))
        assert sizes and sum(sizes[:-2]) <= 2000 and intervals() == []  # The newest and the one being sent stay.
        server.usual_status = 200
        sonde("record", *flags[:-2], "--", busy, 50)
        assert len(server.pushes) == waiting + 1 and os.listdir("box") == ["notes.push"]
        server.usual_status = 400
        assert "1 dropped (1 refused" in sonde("record", *flags, "--", busy, 50).stderr


@needs("mpirun")
def test_each_mpi_rank_writes_its_own_file(busy):
    run("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3",
        SONDE, "record", "-q", "-o", "rank%q{OMPI_COMM_WORLD_RANK}.sonde", "--", busy, 100)
    sonde("merge", "-o", "all.sonde", "rank0.sonde", "rank1.sonde", "rank2.sonde")
    ranks = [row for row in report("all.sonde", "--by", "process")["rows"] if row["name"] == "busy"]
    assert sorted(row["origin"] for row in ranks) == ["rank0.sonde", "rank1.sonde", "rank2.sonde"]
