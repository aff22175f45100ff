"""What the benchmarks share: timing commands in turn, and printing ratios against their targets."""
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SONDE = Path(os.environ.get("SONDE", ROOT / "build" / "sonde"))
WORK = ROOT / "build" / "bench"  # Commands run here, and inputs are kept here between runs.

Command = Sequence[str | Path]
NO_CACHE = {"XDG_CACHE_HOME": os.devnull}
missed: list[str] = []


def run(command: Command, stdin: Path | None = None, env: dict[str, str] | None = None) -> float:
    """Runs a command with its output thrown away, and returns the seconds that it took."""
    WORK.mkdir(parents=True, exist_ok=True)
    with open(stdin or os.devnull, "rb") as source:
        start = time.perf_counter()
        result = subprocess.run(command, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd=WORK,
                                env={**os.environ, **(env or {})})
        seconds = time.perf_counter() - start
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed: {result.stderr.decode(errors='replace')[-2000:]}")
    return seconds


def time_in_turn(*commands: Command, rounds: int = 5, stdin: Path | None = None,
                 env: dict[str, str] | None = None) -> list[float]:
    """The median seconds of each command. They take turns, so that a drift in the machine affects all alike."""
    times = [[run(command, stdin, env) for command in commands] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def peak_memory_mb(command: Command) -> float:
    """The largest resident size of the command or any process that it waited for."""
    # A child of Python would start with Python's own peak.
    run(["time", "-f", "%M", "-o", WORK / "peak", *command])
    return int((WORK / "peak").read_text().split()[-1]) / 1024


def check(job: str, figures: str, holds: bool) -> None:
    print(f"{'ok    ' if holds else 'MISSED'} {job}: {figures}", flush=True)
    if not holds:
        missed.append(job)


def compare(job: str, rival: str, rival_seconds: float, sonde_seconds: float, target: float) -> None:
    """Sonde should be `target` times as fast as the rival."""
    ratio = rival_seconds / sonde_seconds
    check(job, f"{ratio:.1f}x {rival} ({sonde_seconds:.3f} s against {rival_seconds:.3f} s; target {target:g}x)",
          ratio >= target)


def skip(job: str, reason: str) -> None:
    print(f"skip   {job}: {reason}", flush=True)


def conda_tool(program: str, package: str | None = None) -> Path | None:
    """A rival from conda-forge: the one on PATH, or else installed under build/ if micromamba is there."""
    found = shutil.which(program)
    if found:
        return Path(found)
    prefix = WORK / "conda" / (package or program)
    if not (prefix / "bin" / program).exists() and shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", package or program])
    return prefix / "bin" / program if (prefix / "bin" / program).exists() else None
