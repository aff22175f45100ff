"""Unwinds at every instruction of a program that is stepped under QEMU, and compares with the calls really made."""
import collections
import dataclasses
import os
import platform
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest
from perf_file import REGS_USER, STACK_USER, PerfFile, build_id, symbols
from support import SONDE, build, folded, needs, run, sonde

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs compilers that make x86-64 code")

GDB_SIGUSR1 = 30
OWN = {"main", "tour", "leaf", "leaf_with_locals", "tail_caller", "many_registers", "variable_frame", "realigned",
       "recursive", "handler", "finish", "ends_with_call"}


@dataclasses.dataclass
class Cpu:
    name: str
    word: str
    sp: int  # These are gdb's register numbers.
    pc: int
    perf_order: tuple
    perf_mask: int
    link: int | None = None


X86_64 = Cpu("x86_64", "Q", 7, 16, (*range(8), 16, *range(8, 16)), 0xff01ff)
I386 = Cpu("i386", "I", 4, 8, (0, 3, 1, 2, 6, 7, 5, 4, 8), 0x1ff)
AARCH64 = Cpu("aarch64", "Q", 31, 32, tuple(range(33)), 2**33 - 1, link=30)


class Debugger:
    """A client of the gdb stub of a QEMU that the test started."""

    def __init__(self, path, qemu):
        self.socket = socket.socket(socket.AF_UNIX)
        while self.socket.connect_ex(path):
            assert qemu.poll() is None
            time.sleep(0.005)

    def ask(self, request):
        self.socket.sendall(b"+$%s#%02x" % (request.encode(), sum(request.encode()) % 256))
        reply = b""
        while reply[-3:-2] != b"#":
            piece = self.socket.recv(1 << 16)
            if not piece:
                return "W"
            reply += piece
        return reply[reply.index(b"$") + 1:-3].decode()

    def read(self, start, end):
        return b"".join(bytes.fromhex(self.ask(f"m{at:x},{min(2000, end - at):x}")) for at in range(start, end, 2000))


def step_through(cpu, debugger):
    """Yields the registers, the stack and the return addresses since main, at each instruction."""
    size, calls, stop = struct.calcsize(cpu.word), [], "T05"
    last = top = delivered = signal_depth = None
    while stop[0] == "T":
        registers = struct.unpack_from(f"<{cpu.pc + 1}{cpu.word}", bytes.fromhex(debugger.ask("g")))
        pc, sp = registers[cpu.pc], registers[cpu.sp]
        top = top or sp + 640
        stack = debugger.read(sp, top)
        link = registers[cpu.link] if cpu.link else struct.unpack_from("<" + cpu.word, stack)[0]
        if signal_depth == len(calls) and sp - last[cpu.sp] > 512:  # The handler's trampoline has returned.
            calls.pop()
            signal_depth = None
        if delivered:
            calls += [last[cpu.pc], link]
            signal_depth = len(calls) - 1
        elif calls and pc == calls[-1] and sp >= last[cpu.sp]:
            calls.pop()
        elif last and pc != link and 0 < link - last[cpu.pc] <= (4 if cpu.link else 8) and (
                cpu.link or sp == last[cpu.sp] - size):
            calls.append(link)
        yield registers, stack, list(calls)
        last, delivered = registers, int(stop[1:3], 16) == GDB_SIGUSR1
        stop = debugger.ask(f"vCont;S{GDB_SIGUSR1:02x}" if delivered else "s")


def take_snapshots(cpu, program, sysroot):
    """Writes perf.data, and returns how often each stack truly occurred. Other functions than the program's are '*'."""
    file = PerfFile(fields=REGS_USER | STACK_USER, arch=cpu.name, registers=cpu.perf_mask)
    file.comm(1, "shapes", is_exec=True)
    command = [f"qemu-{cpu.name}", "-cpu", "max", "-L", sysroot, "-g", "gdb.socket", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as qemu:
        try:
            debugger = Debugger("gdb.socket", qemu)
            debugger.ask("c")
            maps = [line.split() for line in qemu.stdout]
            snapshots = list(step_through(cpu, debugger))
        finally:
            qemu.kill()
    starts = []
    for addresses, _, offset, _, _, *path in maps:
        start, end = (int(address, 16) for address in addresses.split("-"))
        starts += [start] * (path == [os.path.realpath(program)])
        if path and os.path.isfile(path[0]):  # QEMU does not always show which are executable.
            file.mmap(1, start, end - start, path[0], int(offset, 16), build_id(path[0]))
    functions = {name.split(".")[0] + "." * name.count("."): span for name, span in symbols(program).items()}
    bias = starts[0] if functions["main"][0] < starts[0] else 0

    def name_of(address):
        return next((name.rstrip(".") for name, (start, size) in functions.items()
                     if name.rstrip(".") in OWN and 0 <= address - bias - start < size), "*")

    names = {address: name_of(address) for r, _, calls in snapshots for address in (r[cpu.pc], *(c - 1 for c in calls))}
    truth = collections.Counter()
    for registers, stack, calls in snapshots:
        frames = [names[address - 1] for address in calls] + [names[registers[cpu.pc]]]
        if "tour" in frames:
            abi = 1 if cpu is I386 else 2
            file.sample(1, [registers[cpu.pc]], registers=[abi, *(registers[i] for i in cpu.perf_order)], stack=stack)
            truth[tuple(frames[frames.index("tour"):])] += 1
    file.write()
    return truth


def unwound_stacks():
    whole, truncated = collections.Counter(), collections.Counter()
    for stack, count in folded("perf.data", "--no-inline").items():
        frames = tuple(name if name in OWN else "*" for name in stack)
        if stack[0] == "[truncated]":
            truncated[stack[1:]] += count
        else:
            assert stack[0] == "_start" and "main;tour" in ";".join(stack), stack
            whole[frames[frames.index("tour"):]] += count
    return whole, truncated


NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
BUILDS = [
    (X86_64, "gcc", "-O2 -Wl,-z,lazy"),
    (X86_64, "gcc", "-O0 -static"),
    (X86_64, "gcc", "-O2 -fcf-protection -fuse-ld=mold -Wl,-z,lazy"),
    (X86_64, "gcc", f"-O2 -g -no-pie -fuse-ld=gold -Wl,-z,now {NO_TABLES}"),
    (X86_64, "gcc", f"-O2 -fno-omit-frame-pointer -static {NO_TABLES}"),
    (X86_64, "clang", "-O2 -fuse-ld=lld -Wl,-z,lazy"),
    (X86_64, "clang", f"-O0 -Wl,-z,now {NO_TABLES}"),
    (I386, "i686-linux-gnu-gcc", "-O2 -static"),
    (I386, "i686-linux-gnu-gcc", "-O0 -Wl,-z,lazy"),
    (AARCH64, "aarch64-linux-gnu-gcc", "-O2 -Wl,-z,lazy"),
    (AARCH64, "aarch64-linux-gnu-gcc", "-O2 -static -mbranch-protection=pac-ret+leaf -fomit-frame-pointer"),
    (AARCH64, "aarch64-linux-gnu-gcc", f"-O1 -static {NO_TABLES}"),
]


@needs("qemu-x86_64", "qemu-i386", "qemu-aarch64", "readelf", "mold", "ld.lld", "ld.gold")
@pytest.mark.parametrize("cpu, compiler, flags", BUILDS, ids=[f"{compiler} {flags}" for _, compiler, flags in BUILDS])
def test_every_instruction(cpu, compiler, flags):
    program = build("unwind/shapes.c", *flags.split(), "-Wl,--build-id", compiler=compiler)
    truth = take_snapshots(cpu, program, "/usr/" + compiler.removesuffix("-gcc") if "-gnu-" in compiler else "/")
    assert any("handler" in stack for stack in truth) and any("finish" in stack for stack in truth)
    whole, truncated = unwound_stacks()
    assert not whole - truth
    # With no tables, the code leaves a few instructions in doubt; on AArch64, also the size of a handler's frame.
    doubtful = sum(count for stack, count in truncated.items() if cpu is not AARCH64 or "handler" not in stack)
    if cpu.name == "i386" and ("[unknown]",) in truncated:  # Newer QEMUs end a handler in a vDSO, which is no file.
        assert {stack[0] for stack in truncated} == {"[unknown]", "handler"}
    else:
        assert doubtful < truth.total() / 10 if NO_TABLES in flags else not truncated
    assert (truth - whole).total() == truncated.total()


@needs("qemu-x86_64", "readelf")
def test_only_sp_and_pc_are_known():
    """As for a blocked thread. A frame of fixed size shows where its frame pointer must be."""
    program = build("unwind/shapes.c", "-O0", "-static", "-Wl,--build-id", compiler="gcc")
    truth = take_snapshots(dataclasses.replace(X86_64, perf_order=(7, 16), perf_mask=0x180), program, "/")
    whole, truncated = unwound_stacks()
    assert not whole - truth
    assert {stack[0] for stack in truncated} == {"variable_frame", "realigned"}


@needs("readelf")
@pytest.mark.parametrize("directives", [".cfi_offset 120000000, -16", ".cfi_register 16, 6"])
@pytest.mark.parametrize("section", [".eh_frame", ".debug_frame"])
def test_hostile_tables_cost_little_memory(directives, section):
    """One names a register for which libdw would make room, and one a caller that never changes."""
    Path("app.s").write_text(f""".cfi_sections {section}; .globl _start; _start: .skip 4096; f: .cfi_startproc
                                 {directives}; call f; inside: ret; .cfi_endproc\n""")
    run("gcc", "-nostdlib", "-static", "-Wl,--build-id,--eh-frame-hdr,-Ttext=0x401000", "app.s", "-o", "app")
    inside = 0x402005
    file = PerfFile(fields=REGS_USER | STACK_USER, registers=0x1c0)
    file.mmap(1, 0x401000, 0x2000, os.path.abspath("app"), 0x1000, build_id("app"))
    file.sample(1, [inside], registers=[2, inside, 0x7000, inside], stack=bytes(64))
    with subprocess.Popen([SONDE, "export", file.write(), "--to", "folded"], stdout=subprocess.PIPE) as reader:
        assert len(reader.stdout.read()) < 10_000
        _, status, usage = os.wait4(reader.pid, 0)
    assert status == 0 and usage.ru_maxrss < 1_000_000


@needs("readelf")
def test_a_stack_dump_of_another_cpu_says_so():
    program = build("unwind/chain.c", "-static", "-Wl,--build-id", compiler="arm-linux-gnueabihf-gcc")
    leaf = symbols(program)["leaf"][0] & ~1
    file = PerfFile(fields=REGS_USER | STACK_USER, arch="armv7l", registers=0xa000)
    file.mmap(1, 0x10000, 0x100000, str(program), 0, build_id(program))
    file.sample(1, [leaf], registers=[1, 0x7000, leaf], stack=bytes(64))
    assert set(folded(file.write())) == {("[truncated]", "leaf")}
    assert "only for x86 and AArch64" in sonde("report", "perf.data").stdout
