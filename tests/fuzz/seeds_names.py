"""Small binaries and perf.data files in every layout, so that most mutations land in something that is parsed."""
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from perf_file import CALLCHAIN, CPU_CLOCK, PAGE_FAULTS, READ, REGS_USER, STACK_USER, PerfFile, build_id
from support import PROGRAMS
from windows_images import pe_file

COMPACT = ["-O2", "-g", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,max-page-size=16,-z,noseparate-code,-z,norelro"]
BUILDS = [("gcc", "chain.c", flag) for flag in ("-gdwarf-2", "-gdwarf64", "-gz", "-gz=zlib-gnu", "-flto", "-s")]
BUILDS += [(compiler, "private.cpp", f"-gdwarf-{version}") for compiler in ("g++", "clang++") for version in (4, 5)]
BUILDS += [("gcc", "nested.c", "-gsplit-dwarf"), ("gcc", "vdso.c", "-s")]
BUILDS += [(f"{cpu}-gcc", "parts.c", "-fno-asynchronous-unwind-tables")
           for cpu in ("arm-linux-gnueabihf", "aarch64-linux-gnu", "riscv64-linux-gnu", "i686-linux-gnu")]


def made_binaries():
    with tempfile.TemporaryDirectory() as folder:
        for compiler, source, flag in (build for build in BUILDS if shutil.which(build[0])):
            subprocess.run([compiler, *COMPACT, flag, PROGRAMS / "names" / source], cwd=folder, check=True)
            image = Path(folder, "a.out").read_bytes()
            yield image
            if flag == "-s":
                yield image[:0x28] + bytes(8) + image[0x30:0x3c] + bytes(4) + image[0x40:]  # No section table.
    yield pe_file(bytes(64), exports=[("exported", 0)], coff=[("_short", 16), ("a_long_function_name", 32)])


def made_pairs():
    """Binaries, each with the file that holds the rest of its DWARF."""
    build = f"g++ {' '.join(COMPACT)} {PROGRAMS / 'names' / 'private.cpp'} -o a"
    scripts = [f"{build} -gsplit-dwarf && mv a-private.dwo other",
               f"{build} && cp a b && dwz -m other -M fuzzed.dwp a b",
               f"{build} -gsplit-dwarf -gdwarf-4 && dwp -e a -o other"]
    for script in scripts:
        with tempfile.TemporaryDirectory() as folder:
            if subprocess.run(["sh", "-c", script], cwd=folder).returncode == 0:
                yield Path(folder, "a").read_bytes(), Path(folder, "other").read_bytes()


def add_records(file):
    program = Path(shutil.which("true"))
    file.comm(7, "app", is_exec=True)
    file.mmap(7, 0x10000, 0x10000, program, identity=build_id(program))
    file.mmap(7, 0x20000, 0x1000, "//anon")
    file.mmap(7, 0x30000, 0x1000, "/lib/stored.so")
    file.fork(7, 8)
    for pid, address in (7, 0x12400), (8, 0x20010), (8, 0x30010):
        file.sample(pid, [address, 0x12500], kernel=[2**64 - 4096] * (pid == 7), counters=[pid, address],
                    registers=[2, 0x7010, 0x7000, address], stack=file.words([0x12500, 0x7020, 0x12600]))
        file.add(68)
    file.add(2, file.words([1, 5]))
    return file


def simpleperf_features(file):
    plain = b"/lib/stored.so\0" + struct.pack("<IQIQI", 2, 0, 1, 0, 64) + b"stored\0" + bytes(8)
    message = b"\x0a\x0e/lib/stored.so\x10\x02\x22\x07\x08\x00\x10\x40\x1a\x01f\x32\x02\x08\x00"
    return [{number: file.pack("I", len(entry)) + entry, 129: b"event_type_info\0cpu-clock,1,0\0"}
            for number, entry in ((128, plain), (132, message))]


def made_perf_data():
    for order in "<>":
        for fields in CALLCHAIN, CALLCHAIN | READ, REGS_USER | STACK_USER:
            file = add_records(PerfFile((CPU_CLOCK, PAGE_FAULTS), fields, order, registers=0x1c0))
            yield from (file.file_bytes(), file.pipe_bytes())
    for kind in 81, 83:
        file = add_records(PerfFile())
        file.compress(kind, 100)
        yield file.file_bytes()
    file = add_records(PerfFile())
    for features in simpleperf_features(file):
        file.features = features
        yield file.file_bytes()
