"""annotate against perf annotate; and mix, diff and merge against a plain report of their inputs."""
import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from harness import SONDE, WORK, Command, check, compare, peak_memory_mb, run, skip, time_in_turn

SCRIPT = """
import json, re, sys
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
table = {str(i): [i, str(i) * 3, {"a": i / 3}] for i in range(3000)}
for _ in range(int(sys.argv[1])):
    fib(20)
    re.findall(r"\\d+\\.\\d", json.dumps(table))
    sorted(table, key=lambda key: key[::-1])
"""

PROGRAM = """
#include <algorithm>
#include <cstdio>
#include <vector>
int main() {
    std::vector<unsigned> values(1 << 22);
    unsigned state = 1;
    for (int round = 0; round < 3; round++) {
        for (auto &value : values)
            value = state = state * 1664525 + 1013904223;
        std::sort(values.begin(), values.end());
    }
    std::printf("%u\\n", values[7]);
}
"""

MERGED_FILES = 1000


def python(rounds: int) -> Command:
    (WORK / "inspect_script.py").write_text(SCRIPT)
    return [Path(sys.executable).resolve(), "inspect_script.py", str(rounds)]


def made(name: str, recorder: Command, command: Command) -> Path:
    path = WORK / f"inspect_{name}"
    if not path.exists():
        run([*recorder, "-o", path, "--", *command])
    return path


def hottest_symbol(data: Path) -> str:
    """Of the functions that have a frame of their own and a name, as perf needs."""
    report = subprocess.run([SONDE, "report", data, "--no-inline", "--format", "json"], capture_output=True).stdout
    return str(next(row["name"] for row in json.loads(report)["rows"] if "+0x" not in row["name"]))


def annotate_against_perf() -> None:
    if not shutil.which("perf") or subprocess.run(["perf", "record", "-q", "-N", "-o", "-", "true"],
                                                  capture_output=True).returncode != 0:
        skip("annotate", "perf is not installed, or may not record")
        return
    (WORK / "inspect_sort.cpp").write_text(PROGRAM)
    if not (WORK / "inspect_sort").exists():
        run(["g++", "-O2", "-g", "inspect_sort.cpp", "-o", "inspect_sort"])
    record: Command = ["perf", "record", "-q", "-N", "-F", "4000"]
    inputs = {
        "a small C++ program": made("sort.data", record, ["./inspect_sort"]),
        "CPython": made("python.data", record, python(150)),
        "CPython with DWARF stacks": made("stacks.data", [*record, "--call-graph", "dwarf"], python(150)),
    }
    for name, data in inputs.items():
        symbol = hottest_symbol(data)
        rival: Command = ["perf", "annotate", "--stdio", "-i", data]
        if symbol.isidentifier():
            rival = [*rival, symbol]
        seconds, rival_seconds = time_in_turn([SONDE, "annotate", data, symbol], rival, rounds=3)
        compare(f"annotate, {name}", "perf annotate", rival_seconds, seconds, 5)


def at_most_twice(job: str, seconds: float, report_seconds: float) -> None:
    ratio = seconds / report_seconds
    check(job, f"{ratio:.2f} of the time of reporting ({seconds:.3f} s against {report_seconds:.3f} s; target 2)",
          ratio <= 2)


def against_report(name: str, first: Path, second: Path) -> None:
    report, other_report, mix, diff, merge = time_in_turn(
        [SONDE, "report", first], [SONDE, "report", second], [SONDE, "mix", first], [SONDE, "diff", first, second],
        [SONDE, "merge", "-o", "inspect_merged.sonde", first, second], rounds=7)
    at_most_twice(f"mix, {name}", mix, report)
    at_most_twice(f"diff, {name}", diff, report + other_report)
    at_most_twice(f"merge, {name}", merge, report + other_report)


def merge_many(one: Path) -> None:
    merge: Command = [SONDE, "merge", "-o", "inspect_many.sonde", *[one] * MERGED_FILES]
    merging_mb = peak_memory_mb(merge)
    result_mb = peak_memory_mb([SONDE, "report", "inspect_many.sonde"])
    check(f"merge of {MERGED_FILES} files",
          f"{merging_mb:.0f} MB resident, against {result_mb:.0f} MB to read the result",
          merging_mb <= 1.5 * result_mb)


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    annotate_against_perf()
    sampled = [made(f"sampled{number}.sonde", [SONDE, "record", "-q", "-F", "4000"], python(150)) for number in (1, 2)]
    against_report("sampled CPython", *sampled)
    merge_many(sampled[0])
    if not shutil.which(f"qemu-{platform.machine()}"):
        skip("emulated CPython", "QEMU is not installed")
        return
    emulated = [made(f"emulated{rounds}.sonde", [SONDE, "emulate", "-q"], python(rounds)) for rounds in (2, 3)]
    against_report("emulated CPython", *emulated)
