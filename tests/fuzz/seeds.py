"""Fills a folder with inputs for one fuzz target to start from: seeds.py TARGET FOLDER. Alone, lists the targets.

They come from the test fixtures and, if it is there, the sample corpus. A target with none starts from nothing."""
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from seeds_names import made_binaries, made_pairs, made_perf_data  # noqa: E402
from support import BUILT, CORPUS, ROOT, SONDE  # noqa: E402

SEPARATOR = b"\n@@@@\n"
LARGEST = 64 << 10
TEXT_SEED_SIZE = 4 << 10
FIXTURES = sorted(ROOT.glob("tests/fixtures/*.sonde"))
# For each target formats-FORMAT, its files in the corpus.
FORMATS = {
    "sonde": [],
    "perf_data": ["public/perf-data/*.data"],
    "pprof": ["public/pprof/*.cpu"],
    "callgrind": ["public/callgrind/*"],
    "folded": ["public/folded/*"],
    "perf_script": ["public/perf-script/*"],
    "watcom": ["watcom/*/*.[sS][mM][pP]"],
    "kprofiler": ["kprofiler2/*.kPrf2"],
}


def joined(*paths, size=None):
    return SEPARATOR.join(path.read_bytes()[:size] if path.exists() else b"" for path in paths)


def samples(*forms):
    return [path for form in forms for pattern in FORMATS[form] for path in sorted(CORPUS.glob(pattern))]


def exported(path, form):
    return subprocess.run([SONDE, "export", path, "--to", form], capture_output=True).stdout


def piped(data, *command):
    return subprocess.run(command, input=data, capture_output=True).stdout


def formats(form):
    files = [path.read_bytes() for path in samples(form)] + [exported(path, form) for path in FIXTURES]
    for file in files + (list(made_perf_data()) if form == "perf_data" else []):
        data = piped(file, "gzip", "-dcf")
        if form in ("callgrind", "folded", "perf_script"):
            yield data[:TEXT_SEED_SIZE]
        else:
            yield data if len(data) <= LARGEST else data[:LARGEST // 4]


def compressed():
    for form in "folded", "callgrind", "pprof":
        for tool in "gzip", "zstd":
            packed = piped(next(filter(None, formats(form))), tool)
            yield from (packed, packed + packed)


def sonde_blocks():
    for path in FIXTURES + samples(*FORMATS) + sorted(CORPUS.glob("qtools/*/trace")):
        file, frames, offset = exported(path, "sonde"), b"", 12
        while offset < len(file):
            [size] = struct.unpack_from("<I", file, offset)
            frames, offset = frames + file[offset + 4:offset + 4 + size], offset + 4 + size
        blocks = piped(frames, "zstd", "-dc")
        if len(blocks) < 8000:  # Larger ones add only time.
            yield blocks


def views():
    yield from (random.Random(seed).randbytes(2000) for seed in range(200))


def qtools():
    for trace in CORPUS.glob("qtools/*/trace"):
        names = "static bb exc pid insn method load store dexlist".split()
        yield joined(*(trace / f"qtrace.{name}" for name in names), size=1500)


def watcom():
    runs = [(path, path.with_suffix(".EXE")) for path in CORPUS.glob("watcom/dos/*.SMP")]
    runs += [(path, path.with_suffix(".elf")) for path in CORPUS.glob("watcom/linux/wlinux.smp")]
    runs += [(path, path.with_name(f"demo{path.stem[-2:]}.elf")) for path in CORPUS.glob("kprofiler2/*.kPrf2")]
    for path, program in runs:
        renamed = re.sub(rb"[\\/]\w{4,}\.(EXE|elf)\0", lambda name: b"FUZZ.EXE\0".rjust(len(name[0]), b"/"),
                         path.read_bytes())
        yield renamed + SEPARATOR + joined(program, path.with_suffix(".MAP"), path.with_suffix(".SYM"))


def unwind():
    return (random.Random(number).randbytes(600) for number in range(200))


def trace_memory():
    return (random.Random(number).randbytes(1 + 4 * number) for number in range(60))


def jit():
    yield b"10000 10 first\n0x10008 0x200 second name\n"
    lines = struct.pack("<3Q2I", 0x10000, 2, 0x10000, 3, 0) + b"a.js\0" + struct.pack("<Q2I", 0x10001, 4, 0) + b"\xff\0"
    load = struct.pack("<8x4Q", 0x10000, 0x10000, 2, 1) + b"f\0\x90\xc3"
    move = struct.pack("<8x5Q", 0x20000, 0x10000, 0x20000, 2, 1)
    yield struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 1, 0) + b"".join(
        struct.pack("<IIQ", kind, 16 + len(body), 2) + body for kind, body in ((2, lines), (0, load), (1, move)))


def kernel_symbols():
    yield (b"ffffffff81000000 T _text\nffffffff81000000 t alias\nffffffff81000020 t f.cold\nffffffff81000040 T _etext\n"
           b"ffffffffc0001000 t in_module\t[module]\nffffffffc0009000 t bpf_prog_1\t[bpf]\n")


def instructions():
    yield from (bytes([isa]) + b"\x41\x11\x08\xbf\xc5\xf8\x58\xc1" + SEPARATOR + b"1141 addi sp,sp,-16"
                for isa in range(8))


def binary():
    yield from made_binaries()
    yield from map(SEPARATOR.join, made_pairs())
    for path in [*BUILT.glob("*/*"), *CORPUS.glob("watcom/*/*"), *CORPUS.glob("kprofiler2/*")]:
        if path.is_file() and path.read_bytes().startswith((b"\x7fELF", b"MZ")):
            yield path.read_bytes()


def targets():
    names = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))
    return [f"formats-{form}" for form in FORMATS] + [name for name in names if name != "formats"]


def fill(target, folder):
    name, *form = target.split("-")
    for number, seed in enumerate(globals().get(name, list)(*form)):
        if 0 < len(seed) <= LARGEST:
            Path(folder, f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fill(*sys.argv[1:])
    else:
        print(*targets(), sep="\n")
