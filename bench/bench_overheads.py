"""What Sonde costs when there is little to do: starting up, and recording without end."""
import os
import re
import resource
import shutil
import statistics
import subprocess

from harness import ROOT, SONDE, WORK, Command, check, run, time_in_turn


def cpu_seconds(command: Command) -> float:
    """Of the command and everything that it waited for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_up() -> None:
    run(["cc", "-O2", "-g", f"-I{ROOT / 'include'}", ROOT / "examples" / "demo.c", "-o", "demo"])
    run([SONDE, "record", "-o", "demo.sonde", "--", "./demo"])
    rival, *own = time_in_turn([shutil.which("addr2line") or "addr2line", "--version"], [SONDE, "--version"],
                               [SONDE, "report", "demo.sonde"], rounds=200)
    for job, seconds in zip(("sonde --version", "report on a small file"), own):
        check(job, f"{seconds / rival:.1f}x the time of addr2line --version ({seconds * 1e3:.1f} ms against "
              f"{rival * 1e3:.1f} ms; target at most 3x)", seconds <= 3 * rival)


def continuous() -> None:
    """The program spins for a fixed CPU time, so the cost is Sonde's own CPU time plus the work that interrupts take
    from the program. The second is lost in the noise of a run, and is worked out from a far higher frequency."""
    seconds = 30
    run(["cc", "-O1", "-g", ROOT / "tests" / "programs" / "continuous" / "busy.c", "-o", "busy"])
    (WORK / "intervals").mkdir(exist_ok=True)
    own = cpu_seconds([SONDE, "record", "-F", "99", "--every", "10", "--keep", "1", "-o", "intervals/profile.sonde",
                       "--", "./busy", str(seconds * 1000)]) / seconds - 1
    shutil.rmtree(WORK / "intervals")

    def program_cpu(prefix: Command) -> float:
        output = subprocess.run([*prefix, "bash", "-c", "./demo; times"], cwd=WORK, capture_output=True, text=True,
                                env={**os.environ, "LC_ALL": "C"}).stdout
        return sum(map(float, re.findall(r"m([\d.]+)s", output.splitlines()[-1])))

    fast: Command = [SONDE, "record", "-q", "-F", "4950", "-o", os.devnull, "--"]
    interrupts = max(statistics.median(program_cpu(fast) / program_cpu([]) for _ in range(7)) - 1, 0) / 50
    check("continuous recording at 99 Hz", f"{own + interrupts:.2%} of the program's CPU time ({own:.2%} in Sonde, "
          f"{interrupts:.2%} in interrupts; target under 1%)", own + interrupts < 0.01)


def main() -> None:
    start_up()
    continuous()
