"""A DWARF perf.data to a full report with inlined frames, against samply and perf; and its size and memory."""
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import (NO_CACHE, ROOT, SONDE, WORK, Command, check, compare, conda_tool, peak_memory_mb, run, skip,
                     time_in_turn)

LEAST_SAMPLES = 50_000
PERF_REPORT_LIMIT_SECONDS = 30

SCRIPT = """
import json, re, time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
table = {str(i): [i, str(i) * 3, {"a": i / 3}] for i in range(3000)}
while time.process_time() < 3:
    fib(20)
    text = json.dumps(table)
    json.loads(text)
    re.findall(r"\\d+\\.\\d", text)
    sorted(table, key=lambda key: key[::-1])
"""

TEMPLATES = """
#include <iostream>
#include <map>
#include <regex>
int main(int, char **words) {
    std::map<std::string, int> counts;
    std::cmatch match;
    if (std::regex_search(words[2], match, std::regex(words[1])))
        counts[match[0]]++;
    std::cout << counts.size();
}
"""


def workloads() -> dict[str, Command]:
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "perf_data_script.py").write_text(SCRIPT)
    (WORK / "perf_data_templates.cpp").write_text(TEMPLATES)
    sources = sorted((ROOT / "src" / "base").glob("*.c")) + sorted((ROOT / "src" / "process").glob("*.c"))
    (WORK / "perf_data_sources").write_text("\n".join(map(str, sources * 3)))
    return {
        "CPython": [shutil.which("python3") or sys.executable, "perf_data_script.py"],
        "g++": ["g++", "-O2", "-c", "perf_data_templates.cpp", "-o", os.devnull],
        "build": ["xargs", "-a", "perf_data_sources", "-d", "\n", "-n1", "-P2", "gcc", "-O2", "-D_GNU_SOURCE",
                  f"-I{ROOT / 'src'}", "-o", os.devnull, "-c"],
    }


def count_samples(data: Path) -> int:
    summary = json.loads(subprocess.run([SONDE, "info", data, "--format", "json"], capture_output=True).stdout)
    return int(summary["metrics"][0]["samples"])


def record(data: Path, command: Command) -> int:
    """Repeats the command until there are enough samples, since the kernel may lower the rate."""
    samples, repeats = count_samples(data) if data.exists() else 0, 1
    while samples < LEAST_SAMPLES:
        loop = ["sh", "-c", f'for i in $(seq {repeats}); do "$@"; done', "sh", *command]
        run(["perf", "record", "-q", "-N", "-F", "18000", "--call-graph", "dwarf", "-o", data, "--", *loop])
        samples = count_samples(data)
        repeats = repeats * LEAST_SAMPLES // max(samples, 1000) + 1
    data.with_suffix(".data.old").unlink(missing_ok=True)
    return samples


def time_perf_report(data: Path) -> float:
    """Stops at a limit, so the ratio may be an underestimate."""
    return run(["sh", "-c", f'timeout {PERF_REPORT_LIMIT_SECONDS} "$@" || [ $? = 124 ]', "sh",
                "perf", "report", "--stdio", "-i", data])


def measure(name: str, data: Path, samples: int, samply: Path | None) -> None:
    job = f"perf.data of {name}, {samples:,} samples"
    report: Command = [SONDE, "report", data]
    if samply:
        importing: Command = [samply, "import", "-s", "-o", "perf_data_samply.json.gz", data]
        seconds, rival = time_in_turn(report, importing)
        compare(job, "samply import", rival, seconds, 3)
        compare(f"{job}, with no cache", "samply import", rival, time_in_turn(report, env=NO_CACHE)[0], 1)
    else:
        seconds, = time_in_turn(report)
        skip(job, "samply is not installed")
    compare(job, "perf report", time_perf_report(data), seconds, 50)

    converted = data.with_suffix(".sonde")
    run([SONDE, "export", data, "--to", "sonde", "-o", converted])
    ratio = data.stat().st_size / converted.stat().st_size
    check(job, f"{ratio:.0f}x smaller as .sonde (target 200x)", ratio >= 200)
    memory_mb, size_mb = peak_memory_mb(report), data.stat().st_size / 2**20
    check(job, f"{memory_mb:.0f} MB resident for {size_mb:.0f} MB (target under half)", memory_mb < size_mb / 2)


def main() -> None:
    probe = ["perf", "record", "-q", "-N", "-o", "-", "true"]
    if not shutil.which("perf") or subprocess.run(probe, capture_output=True).returncode != 0:
        skip("perf.data", "perf is not installed, or may not record")
        return
    samply = conda_tool("samply")
    for name, command in workloads().items():
        data = WORK / f"perf_data_{name}.data"
        measure(name, data, record(data, command), samply)
