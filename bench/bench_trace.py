"""`sonde trace` against `uftrace record`, as whole commands."""
import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, SONDE, WORK, Command, check, compare, run, skip, time_in_turn

ENOUGH = Path("/usr/share/doc/zlib1g-dev/examples/enough.c")
CALLS = ROOT / "bench" / "programs" / "calls.c"
CALL_COUNT = 12e6


def build(source: Path, name: str, *flags: str) -> Path:
    program = WORK / name
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        run(["gcc", "-O2", "-w", source, "-o", program, *flags])
    return program


def against_uftrace(job: str, ours: Command, theirs: Command) -> None:
    data, timeline = WORK / "uftrace.data", WORK / "timeline.sonde"
    rival, timed, counted, streamed = time_in_turn(
        ["uftrace", "record", "--no-libcall", "-d", data, *theirs],
        [SONDE, "trace", "-o", "trace.sonde", "--", *ours],
        [SONDE, "trace", "-o", "trace.sonde", "--counts", "--", *ours],
        [SONDE, "trace", "-o", timeline, "--timeline", "--", *ours], rounds=3)
    compare(f"trace, {job}", "uftrace", rival, timed, 3.5)
    compare(f"trace --counts, {job}", "uftrace", rival, counted, 8)
    compare(f"trace --timeline, {job}", "uftrace", rival, streamed, 2)
    size, rival_size = timeline.stat().st_size, sum(file.stat().st_size for file in data.iterdir())
    check(f"timeline size, {job}", f"{size / 1e6:.1f} MB against {rival_size / 1e6:.1f} MB (target: a fifth)",
          size * 5 <= rival_size)
    for folder in WORK.glob("uftrace.data*"):
        shutil.rmtree(folder)


def scaling(calls: Path) -> None:
    """Each shape makes as many calls."""
    added = {}
    for shape in "", "wide", "threads":
        command: Command = [calls, shape] if shape else [calls]
        one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        alone, traced = time_in_turn([*one_cpu, *command], [*one_cpu, SONDE, "trace", "-o", "trace.sonde", *command])
        added[shape] = (traced - alone) * 1e9 / CALL_COUNT
    for shape, job in ("wide", "4096 callees"), ("threads", "64 threads"):
        check(f"trace, {job}", f"{added[shape]:.1f} ns added to a call, against {added['']:.1f} ns with 3 callees on "
              "one thread (target: at most a quarter more)", added[shape] <= 1.25 * added[""])


def main() -> None:
    if not shutil.which("uftrace"):
        skip("trace", "uftrace is not installed")
        return
    flags = subprocess.run([SONDE, "trace", "--flags", "gcc"], capture_output=True, text=True, check=True).stdout
    calls = build(CALLS, "calls-instrumented", "-finstrument-functions")
    against_uftrace("short calls", [calls], [calls])
    against_uftrace("short calls, gcc's own hooks", [build(CALLS, "calls-flags", *flags.split())],
                    [build(CALLS, "calls-pg", "-pg")])
    scaling(calls)
    if ENOUGH.exists():
        enough: Command = [build(ENOUGH, "enough-instrumented", "-finstrument-functions"), "150", "9", "15"]
        against_uftrace("zlib's enough.c", enough, enough)
    else:
        skip("trace, zlib's enough.c", f"{ENOUGH} is absent")
