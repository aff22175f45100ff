"""Reading other profilers' files of 100 MB, against the tools that people read them with."""
import gzip
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import SONDE, WORK, Command, check, compare, conda_tool, peak_memory_mb, run, skip, time_in_turn

MB = 1_000_000
FUNCTIONS = 20_000
MODULES = 12
SITES = 8  # Places in each function that call or are sampled.

Site = tuple[int, int]


def name_of(function: int) -> str:
    return f"engine::part{function % 97}::handle_request_{function}" if function % 3 else f"do_work_{function}"


def module_of(function: int) -> str:
    return f"/opt/service/lib/libpart{function % MODULES}.so"


def stacks() -> Iterator[list[Site]]:
    """A program that wanders through its call graph: it returns a few levels, then calls on. Outermost first."""
    generator = random.Random(1)
    callees = [[generator.randrange(FUNCTIONS) for _ in range(SITES)] for _ in range(FUNCTIONS)]
    stack = [(0, 0)]
    while True:
        del stack[max(1, len(stack) - int(generator.expovariate(1 / 6))):]
        for _ in range(generator.randrange(10, 40) - len(stack)):
            function, site = stack[-1]
            stack.append((callees[function][site], min(int(generator.expovariate(1)), SITES - 1)))
        yield stack


def perf_script_text(size: int) -> Iterator[bytes]:
    frames = {(function, site): f"\t{0x7f3a00000000 + function * 512 + site * 24:16x} {name_of(function)}"
                                f"+{site * 24:#x} ({module_of(function)})\n"
              for function in range(FUNCTIONS) for site in range(SITES)}
    for number, stack in enumerate(stacks()):
        cpu = number % 4
        header = f"service  4100/{4100 + cpu:<5} [00{cpu}] {900 + number / 4000:12.6f}:    1000000 cycles: \n"
        sample = "".join([header, *(frames[site] for site in reversed(stack)), "\n"]).encode()
        yield sample
        size -= len(sample)
        if size <= 0:
            return


def callgrind_text(size: int) -> Iterator[bytes]:
    """As from --dump-instr=yes --cache-sim=yes: every line is about another instruction."""
    generator = random.Random(1)
    costs = [" ".join([str(runs), *[str(runs * generator.randrange(2)) for _ in range(generator.randrange(5))]])
             for runs in (generator.randrange(1, 10 ** generator.randrange(1, 7)) for _ in range(1000))]
    lines = [f"+{generator.randrange(1, 8)} {generator.choice(['*', '*', '+1'])} {cost}\n" for cost in costs]
    yield b"# callgrind format\nversion: 1\npositions: instr line\nevents: Ir Dr Dw I1mr D1mr\n\n"
    function = 0
    while size > 0:
        function += 1
        text = [f"\nob=({function % MODULES + 1}) {module_of(function)}\n"
                f"fl=({function % 900 + 1}) src/f{function % 900}.cc\n"
                f"fn=({function}) {name_of(function)}\n{function * 4096:#x} 10 1\n"]
        for _ in range(SITES):
            callee = generator.randrange(1, function + 1)
            text += generator.choices(lines, k=12)
            text.append(f"cob=({callee % MODULES + 1})\ncfi=({callee % 900 + 1})\ncfn=({callee})\n"
                        f"calls={callee % 50 + 1} {callee * 4096:#x} 10\n* * {generator.choice(costs)}\n")
        yield "".join(text).encode()
        size -= sum(map(len, text))


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def pprof_message(size: int) -> Iterator[bytes]:
    strings = ["", "samples", "count", "cpu", "nanoseconds", "service", "main.cc", *map(name_of, range(FUNCTIONS))]
    yield field(1, field(1, 1) + field(2, 2)) + field(1, field(1, 3) + field(2, 4))
    yield field(3, field(1, 1) + field(3, 1 << 32) + field(5, 5) + field(7, 1))
    ids = {(function, site): varint(function * SITES + site + 1)
           for function in range(FUNCTIONS) for site in range(SITES)}
    for function, site in ids:
        yield field(4, field(1, function * SITES + site + 1) + field(2, 1) + field(3, 4096 + function * 512 + site * 24)
                    + field(4, field(1, function + 1) + field(2, 10 + site)))
    for function in range(FUNCTIONS):
        yield field(5, field(1, function + 1) + field(2, function + 7) + field(4, 6))
    yield b"".join(field(6, text.encode()) for text in strings)
    values = field(2, varint(1) + varint(10_000_000))
    for stack in stacks():
        sample = field(2, field(1, b"".join([ids[site] for site in reversed(stack)])) + values)
        yield sample
        size -= len(sample)
        if size <= 0:
            return


def make(name: str, megabytes: int, pieces: Callable[[int], Iterator[bytes]]) -> Path:
    path = WORK / f"{megabytes}mb.{name}"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        data = b"".join(pieces(megabytes * MB))
        path.write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
    return path


def time_sonde(job: str, name: str, pieces: Callable[[int], Iterator[bytes]]) -> tuple[Path, float]:
    """Also checks that four times the input takes about four times the time and memory."""
    path = make(name, 100, pieces)
    small: Command = [SONDE, "report", make(name, 25, pieces)]
    large: Command = [SONDE, "report", path]
    small_seconds, seconds = time_in_turn(small, large, rounds=3)
    small_mb, large_mb = peak_memory_mb(small), peak_memory_mb(large)
    check(f"{job}, 25 MB then 100 MB",
          f"{small_seconds:.2f} s then {seconds:.2f} s, {small_mb:.0f} MB then {large_mb:.0f} MB",
          seconds < 6 * small_seconds and large_mb < 5 * small_mb)
    return path, seconds


def main() -> None:
    job = "report on perf script text"
    path, _ = time_sonde(job, "perf-script", perf_script_text)
    rival, seconds = time_in_turn(["wc", "-w", path], [SONDE, "report", path], env={"LC_ALL": "C"})
    compare(job, "wc -w", rival, seconds, 2)

    job = "report on a callgrind file"
    path, seconds = time_sonde(job, "callgrind", callgrind_text)
    if shutil.which("callgrind_annotate"):
        compare(job, "callgrind_annotate", run(["callgrind_annotate", path]), seconds, 20)
    else:
        skip(job, "valgrind is not installed")

    job = "report on a pprof file"
    path, seconds = time_sonde(job, "pb.gz", pprof_message)
    go = conda_tool("go")
    if go:
        plain_go = {"CGO_ENABLED": "0"}
        run([go, "tool", "-n", "pprof"], env=plain_go)  # The first use compiles it.
        compare(job, "go tool pprof -top", run([go, "tool", "pprof", "-top", path], env=plain_go), seconds, 3)
    else:
        skip(job, "Go is not installed")
