"""What sampling costs a program, and whether it keeps up."""
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from harness import ROOT, SONDE, WORK, Command, check, conda_tool, run, skip, time_in_turn

SAMPLERS = ("perf", "ptrace")


def record(sampler: str, *arguments: str) -> Command:
    return [SONDE, "record", "--sampler", sampler, "-o", "sorting.sonde", *arguments]


def rivals(program: list[str]) -> dict[str, Command]:
    found: dict[str, Command] = {}
    if shutil.which("perf"):
        found["perf record, with no report"] = ["perf", "record", "-F", "1000", "--call-graph", "dwarf", "-o",
                                                "sorting.data", *program]
    else:
        skip("perf", "not installed")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        skip("samply", "it refuses to record unless kernel.perf_event_paranoid is 1 or lower")
    elif samply := conda_tool("samply"):
        found["samply"] = [samply, "record", "--save-only", "-o", "sorting.json.gz", *program]
    else:
        skip("samply", "not installed")
    return found


def overhead(rounds_a_second: int) -> None:
    program = ["./sorting", str(3 * rounds_a_second)]
    others = rivals(program)
    alone, *times = time_in_turn(program, *(record(sampler, *program) for sampler in SAMPLERS), *others.values())
    for name, seconds in zip((*SAMPLERS, *others), times):
        figures = f"{seconds / alone - 1:+.1%} ({seconds:.3f} s against {alone:.3f} s)"
        if name in SAMPLERS:
            check(f"1 kHz with the {name} sampler, to the summary", f"{figures}; target at most 5%",
                  seconds <= 1.05 * alone)
        else:
            print(f"       {name}: {figures}", flush=True)


def losses(rounds_a_second: int) -> None:
    cores = len(os.sched_getaffinity(0))
    run(record("perf", "-F", "10000", "./sorting", str(3 * rounds_a_second), str(cores)))
    info = json.loads(subprocess.check_output([SONDE, "info", "--format", "json", WORK / "sorting.sonde"]))
    lost = info["quality"]["lost_samples"]
    check(f"10 kHz on {cores} busy cores", f"{lost} lost of {info['metrics'][0]['samples'] + lost} samples", lost == 0)


def allocated_mb(pid: int) -> float:
    fields = Path(f"/proc/{pid}/status").read_text().split()
    return int(fields[fields.index("RssAnon:") + 1]) / 1024


def memory() -> None:
    """The program has few stacks, and mapped debug files are left out, so that any growth is due to time alone."""
    run(["cc", "-O1", "-g", ROOT / "tests" / "programs" / "continuous" / "busy.c", "-o", "busy"])
    for sampler in SAMPLERS:
        command = record(sampler, "-q", "./busy", "21000")
        with subprocess.Popen(command, cwd=WORK, stdout=subprocess.DEVNULL) as recorder:
            time.sleep(2)
            short = allocated_mb(recorder.pid)
            time.sleep(18)
            long = allocated_mb(recorder.pid)
        check(f"ten times the duration with the {sampler} sampler",
              f"{long:.1f} MB allocated against {short:.1f} MB; target under 1 MB more", long < short + 1)


def main() -> None:
    run(["cc", "-O2", "-g", "-pthread", ROOT / "bench" / "programs" / "sorting.c", "-o", "sorting"])
    rounds_a_second = int(500 / time_in_turn(["./sorting", "500"], rounds=3)[0])
    overhead(rounds_a_second)
    losses(rounds_a_second)
    memory()
