"""A profile in each format that Sonde reads, at any size. Size 100 takes a few hundredths of a second to report."""
import platform
import random
import shutil
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import bench_formats
import bench_qtools
from harness import ROOT, SONDE, WORK, Command, run

FOLDER = WORK / "scaling"


@dataclass
class Source:
    name: str
    write: Callable[[Path, int], object]
    is_possible: Callable[[], object] = lambda: True

    def path(self, size: int) -> Path:
        path = FOLDER / f"{size}.{self.name.replace(' ', '')}"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            self.write(FOLDER / "new", size)
            (FOLDER / "new").rename(path)
        return path


def wander(calls: int, spins: int, flag: str = "-fno-omit-frame-pointer") -> Command:
    program = FOLDER / f"wander{flag}"
    if not program.exists():
        run(["gcc", "-O1", "-g", "-pthread", flag, ROOT / "bench" / "programs" / "wander.c", "-o", program])
    return [program, str(calls), str(spins)]


def sampled(*recorder: str | Path) -> Callable[[Path, int], object]:
    return lambda path, size: run([*recorder, "-q", "-F", "10000", "-o", path, "--", *wander(size * 10_000, 5000)])


def traced(*flags: str) -> Callable[[Path, int], object]:
    return lambda path, size: run(
        [SONDE, "trace", *flags, "-q", "-o", path, "--", *wander(size * 2000, 0, "-finstrument-functions")])


def emulated(path: Path, size: int) -> None:
    run([SONDE, "emulate", "-q", "-o", path, "--", *wander(size * 1000, 1)])


def may_use_perf() -> bool:
    trial = ["perf", "record", "-q", "-N", "-o", "-", "true"]
    return bool(shutil.which("perf")) and subprocess.run(trial, capture_output=True).returncode == 0


RECORD = Source("record", sampled(SONDE, "record"))
PERF_DATA = Source("perf.data", sampled("perf", "record", "-N", "-g"), may_use_perf)


def perf_script(path: Path, size: int) -> None:
    path.write_bytes(b"".join(bench_formats.perf_script_text(size * 200_000)))


def exported(form: str) -> Callable[[Path, int], object]:
    return lambda path, size: run([SONDE, "export", RECORD.path(size), "--to", form, "-o", path])


def callgrind(path: Path, size: int) -> None:
    path.write_bytes(b"".join(bench_formats.callgrind_text(size * 20_000)))


def qtools(path: Path, size: int) -> None:
    bench_qtools.write_trace(size * 1000).rename(path)


def watcom(path: Path, size: int) -> None:
    """A DOS program with no map, and a thousand samples in each block."""
    def block(kind: int, body: bytes, tick: int = 0) -> bytes:
        return struct.pack("<IHH", tick, len(body) + 8, kind) + body
    draw = random.Random(1)
    blocks = [block(0, struct.pack("<I8x", 1000)), block(6, bytes(10) + b"APP.EXE\0"),
              block(5, struct.pack("<IHIH", 0, 0, 0, 0x1000))]
    for tick in range(0, size * 1000, 1000):
        addresses = (struct.pack("<IH", draw.randrange(size * 200), 0x1000) for _ in range(1000))
        blocks.append(block(1, struct.pack("<H", 1) + b"".join(addresses), tick))
    path.write_bytes(b"WATCOM Profiler data file V2.2\r\n\x1a\0" + b"".join(blocks) + block(7, b"")
                     + struct.pack("<HBBI", 0xdeed, 2, 2, 34))


def kprofiler(path: Path, size: int) -> None:
    """One thread, and one segment whose binary is absent."""
    draw, count = random.Random(1), size * 200
    index = struct.pack(f"<{count}I", *range(count))
    segment = struct.pack("<3I2H8s", 0x10000, 32 * count - 1, 1, 1, 7, b"APP.EXE")
    thread = struct.pack("<Q32sI76x", 7, b"main", 4)
    functions_at = 96 + len(index)
    segment_at = functions_at + 72 * count
    thread_at = segment_at + len(segment)
    functions = b"".join(struct.pack("<2I8Q", 0x10000 + 32 * number, segment_at, 2, 1, *[cost, cost, 2 * cost] * 2)
                         for number, cost in enumerate(draw.choices(range(1, 10**6), k=count)))
    header = struct.pack("<IIQ20I", 0x19700101, 32, 0, *[thread_at + len(thread)] * 2, count, count, functions_at, 72,
                         len(segment), len(segment), segment_at, 1, 1, thread_at, len(thread), *[0] * 7)
    path.write_bytes(header + index + functions + segment + thread)


def deep_stack(path: Path, size: int) -> None:
    """Distinct functions, and then a mutual recursion."""
    path.write_text("".join(f"f{number};" for number in range(size * 300)) + "a;b;c;" * size * 300 + "leaf 1\n")


def many_threads(path: Path, size: int) -> None:
    path.write_text("".join(f"worker{tid} {tid // 10}/{tid} {tid / 1000:.6f}: 1000 cycles:\n"
                            f"\t20 f{tid % 300} (/app)\n\t10 main (/app)\n\n" for tid in range(10, 10 + size * 300)))


SOURCES = [
    RECORD,
    Source("trace", traced()),
    Source("trace --timeline", traced("--timeline")),
    Source("emulate", emulated, lambda: shutil.which(f"qemu-{platform.machine()}")),
    PERF_DATA,
    Source("perf script", perf_script),
    Source("folded", exported("folded")),
    Source("pprof", exported("pprof")),
    Source("callgrind", callgrind),
    Source("qtools", qtools),
    Source("Watcom", watcom),
    Source("kProfiler", kprofiler),
    Source("one deep stack", deep_stack),
    Source("many threads", many_threads),
]
