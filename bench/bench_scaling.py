"""Every reading command on every format, small, large and ten times larger: nothing grows faster than the job.

Times are CPU times. Every figure is left in scaling.csv, beside the inputs."""
import csv
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import SONDE, check, skip
from scaling_inputs import FOLDER, SOURCES, Source

SIZES = (1, 10, 100)
# Ten times the data also outgrows the CPU's caches, and a table that doubles may be nearly half empty.
MOST_TIME_GROWTH, MOST_MEMORY_GROWTH = 20, 15

COMMANDS = [
    "report FILE",
    *(f"report FILE --by {by}" for by in "module thread process file line address segment".split()),
    "report FILE --tree", "report FILE --tree --format json",
    # With every level, this one writes each stack out again for each of its frames: gigabytes.
    "report FILE --callers", "report FILE --callers --format json --max-depth 5",
    *(f"report FILE {flags}" for flags in (
        "--format json", "--format csv", "--sort name", "--function HOT", "--metric METRIC", "--pid PID",
        "--thread TID", "--time 1:", "--focus 1", "--ignore 11", "--hide 1", "--no-system", "--no-inline",
        "--native-only", "--lump libraries", "--fold-recursion", "--no-demangle")),
    "info FILE", "dump FILE", "dump FILE --calls", "mix FILE", "mix FILE --per function", "annotate FILE HOT",
    "diff FILE FILE", "diff FILE FILE --tree", "diff FILE FILE --by line", "diff FILE FILE --format html",
    "merge -o - FILE FILE",
    *(f"export FILE --to {form}"
      for form in "html svg folded pprof callgrind speedscope firefox chrome dmtrace sonde".split()),
]


@dataclass
class Usage:
    seconds: float
    memory_mb: float
    output_mb: float


def measure(arguments: list[str]) -> Usage | None:
    """None if the profile lacks what the command needs, such as times."""
    peak, output = FOLDER / "peak", FOLDER / "output"
    with output.open("wb") as out:
        # A child of Python would start with Python's own peak.
        process = subprocess.Popen(["time", "-f", "%M", "-o", peak, SONDE, *arguments], stdout=out,
                                   stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    size = output.stat().st_size
    output.unlink()
    if process.returncode not in (0, 1):
        raise RuntimeError(f"sonde {' '.join(arguments)} failed with {process.returncode}")
    if process.returncode == 1:
        return None
    return Usage(usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1024, size / 1e6)


def placeholders(path: Path) -> dict[str, str]:
    functions, threads = (
        json.loads(subprocess.run([SONDE, "report", path, "--by", by, "-n", "1", "--format", "json"],
                                  capture_output=True, check=True).stdout) for by in ("function", "thread"))
    hot, thread = functions["rows"][0], threads["rows"][0]
    return {"FILE": str(path), "HOT": f"{hot['name']}@{hot['module']}", "METRIC": functions["metric"],
            "PID": str(thread.get("pid", 0)), "TID": str(thread["tid"])}


@dataclass
class Result:
    source: str
    command: str
    small: Usage
    large: Usage
    larger: Usage
    report_seconds: float  # Of a plain report on the largest input, for each time that the command names it.

    def __str__(self) -> str:
        return f"`{self.command.replace(' FILE', '')}`"

    def allowance(self) -> float:
        """Output may itself grow more than ten times, as when stacks get deeper."""
        return max(1, self.larger.output_mb / max(self.large.output_mb, 0.01) / 10)

    def time_growth(self) -> float:
        return self.larger.seconds / self.large.seconds / self.allowance()

    def memory_growth(self) -> float:
        return self.larger.memory_mb / self.large.memory_mb / self.allowance()

    def slowness(self) -> float:
        return self.larger.seconds / self.report_seconds


def measure_source(source: Source) -> list[Result]:
    inputs = [placeholders(source.path(size)) for size in SIZES]
    results: list[Result] = []
    for command in COMMANDS:
        usages = [measure([values.get(word, word) for word in command.split()]) for values in inputs]
        small, large, larger = usages
        if small and large and larger:
            report_seconds = (results[0].larger if results else larger).seconds * command.count("FILE")
            results.append(Result(source.name, command, small, large, larger, report_seconds))
        elif any(usages):
            raise RuntimeError(f"`{command}` works on only some sizes of {source.name}")
    return results


def save(results: list[Result]) -> None:
    with (FOLDER / "scaling.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["source", "command", *(f"{key}_{size}" for size in SIZES for key in Usage.__annotations__)])
        for result in results:
            usages = result.small, result.large, result.larger
            table.writerow([result.source, result.command,
                            *(f"{value:.4f}" for usage in usages for value in vars(usage).values())])


def main() -> None:
    everything: list[Result] = []
    for source in SOURCES:
        job = f"{source.name}, ten times larger"
        if not source.is_possible():
            skip(job, "the tool that makes it is not installed, or may not run")
            continue
        results = measure_source(source)
        by_time, by_memory = max(results, key=Result.time_growth), max(results, key=Result.memory_growth)
        check(job, f"of {len(results)} commands, at most {by_time.time_growth():.0f}x the time ({by_time}) and "
              f"{by_memory.memory_growth():.0f}x the memory ({by_memory}); a report takes "
              f"{results[0].larger.seconds:.3f} s and {results[0].larger.memory_mb:.0f} MB",
              by_time.time_growth() <= MOST_TIME_GROWTH and by_memory.memory_growth() <= MOST_MEMORY_GROWTH)
        everything += results
    save(everything)
    worst = {result.command: result for result in sorted(everything, key=Result.slowness)}
    for result in sorted(worst.values(), key=Result.slowness, reverse=True)[:5]:
        print(f"       {result} on {result.source}: {result.slowness():.0f}x a report "
              f"({result.larger.seconds:.2f} s for {result.larger.output_mb:.0f} MB of output)")
    slowest = max(everything, key=lambda result: result.small.seconds)
    print(f"       The slowest on a small input is {slowest} on {slowest.source}: {slowest.small.seconds:.3f} s")
