"""Writes perf.data files record by record, for tests that need to know exactly what a file holds."""
import re
import shutil
import struct
from pathlib import Path

import pytest
from support import run, sonde

IP, TID, TIME, READ, CALLCHAIN, PERIOD = 1, 2, 4, 16, 32, 256
REGS_USER, STACK_USER, IDENTIFIER = 1 << 12, 1 << 13, 1 << 16
KERNEL_MODE, USER_MODE = 1, 2
KERNEL_CONTEXT, USER_CONTEXT = 2**64 - 128, 2**64 - 512
SAMPLE_ID_ALL, USE_CLOCKID = 18, 25
CPU_CLOCK, PAGE_FAULTS, DUMMY = (1, 0), (1, 2), (1, 9)


def build_id(path):
    return bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1])


def symbols(path):
    """{name: (address, size)} of the functions."""
    lines = (line.split() for line in run("readelf", "-sW", path).stdout.splitlines())
    return {f[7]: (int(f[1], 16), int(f[2], 0)) for f in lines if len(f) > 7 and f[3] == "FUNC" and f[6] != "UND"}


def padded(text):
    data = text.encode()
    return data + bytes(8 - len(data) % 8)


class PerfFile:
    """Event N has the id N + 1. Unless told otherwise, each record is 1 µs after the one before."""

    def __init__(self, events=(CPU_CLOCK,), fields=CALLCHAIN, order="<", attr_size=128, arch="x86_64", registers=0):
        self.events, self.order, self.attr_size, self.registers = events, order, attr_size, registers
        self.fields = fields | IDENTIFIER | IP | TID | TIME | PERIOD
        self.records = []
        self.features = {3: self.string("elsewhere"), 6: self.string(arch)}
        self.time = 10**9

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, values):
        return self.pack(f"{len(values)}Q", *values)

    def string(self, text):
        return self.pack("I", len(padded(text))) + padded(text)

    def record(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body=b"", misc=0):
        self.records.append(self.record(kind, body, misc))

    def tick(self, time):
        self.time = self.time + 1000 if time is None else time
        return self.time

    def add_with_trailer(self, kind, body, pid, time=None, misc=USER_MODE):
        self.add(kind, body + self.pack("iiQQ", pid, pid, self.tick(time), 1), misc)

    def comm(self, pid, name, tid=None, is_exec=False):
        self.add_with_trailer(3, self.pack("ii", pid, tid or pid) + padded(name), pid, misc=is_exec << 13)

    def fork(self, parent, pid, tid=None):
        self.add_with_trailer(7, self.pack("iiiiQ", pid, parent, tid or pid, parent, self.time + 1000), pid, misc=0)

    def mmap(self, pid, address, size, path, offset=0, identity=b"", time=None, protection=5):
        body = self.pack("iiQQQ", pid, pid, address, size, offset) + self.pack("B3x20s", len(identity), identity)
        body += self.pack("II", protection, 2) + padded(str(path))
        self.add_with_trailer(10, body, pid, time, USER_MODE | bool(identity) << 14)

    def sample(self, pid, chain, period=1, event=0, tid=None, time=None, kernel=(), counters=(), registers=(),
               stack=b""):
        """`chain` and `kernel` are innermost first."""
        body = self.pack("QQiiQQ", event + 1, [*kernel, *chain][0], pid, tid or pid, self.tick(time), period)
        if self.fields & READ:
            body += self.words([len(counters), *(word for i, value in enumerate(counters) for word in (value, i + 1))])
        if self.fields & CALLCHAIN:
            entries = ([KERNEL_CONTEXT, *kernel] if kernel else []) + ([USER_CONTEXT, *chain] if chain else [])
            body += self.words([len(entries), *entries])
        if self.fields & REGS_USER:
            copy = stack + bytes(-len(stack) % 8)
            body += self.words([*registers, len(copy)]) + copy + self.pack("Q", len(stack))
        self.add(9, body, KERNEL_MODE if kernel else USER_MODE)

    def attr(self, event):
        flags = sum(1 << (bit if self.order == "<" else 63 - bit) for bit in (SAMPLE_ID_ALL, USE_CLOCKID))
        attr = self.pack("IIQQQQQ32xQIi", event[0], self.attr_size, event[1], 1000, self.fields, 12, flags,
                         self.registers, 8192, 1)
        return attr.ljust(self.attr_size, b"\0")[:self.attr_size]

    def magic(self):
        return b"PERFILE2" if self.order == "<" else b"2ELIFREP"

    def pipe_bytes(self):
        head = [self.record(64, self.attr(event) + self.pack("Q", i + 1)) for i, event in enumerate(self.events)]
        head += [self.record(80, self.pack("Q", bit) + data) for bit, data in self.features.items()]
        return self.magic() + self.pack("Q", 16) + b"".join(head + self.records)

    def file_bytes(self):
        count = len(self.events)
        attrs = b"".join(self.attr(event) + self.pack("QQ", 104 + 8 * i, 8) for i, event in enumerate(self.events))
        data, data_offset = b"".join(self.records), 104 + 8 * count + len(attrs)
        bits = sum(1 << bit for bit in self.features)
        header = self.magic() + self.words([104, self.attr_size + 16, 104 + 8 * count, len(attrs), data_offset,
                                            len(data), 0, 0, *(bits >> 64 * i & 2**64 - 1 for i in range(4))])
        table, sections = b"", b""
        for _, section in sorted(self.features.items()):
            table += self.words([data_offset + len(data) + 16 * len(self.features) + len(sections), len(section)])
            sections += section
        return header + self.words(range(1, count + 1)) + attrs + data + table + sections

    def compress(self, kind, piece_size):
        """Replaces the records by one zstd stream, cut into pieces."""
        packed = run("zstd", "-c", input=b"".join(self.records), text=False).stdout
        pieces = [packed[i:i + piece_size] for i in range(0, len(packed), piece_size)]
        self.records = [self.record(kind, piece if kind == 81 else self.pack("Q", len(piece)) + piece + bytes(3))
                        for piece in pieces]

    def write(self, path="perf.data", pipe=False):
        Path(path).write_bytes(self.pipe_bytes() if pipe else self.file_bytes())
        return path


def perf_record(*arguments, path="perf.data"):
    """Runs the real perf, and skips the test where that is absent or not allowed. Returns the program's output."""
    if not shutil.which("perf"):
        pytest.skip("not installed: perf")
    # The buffer holds a whole run, so that a busy machine loses no record.
    result = run("perf", "record", "-q", "-N", "-m", "8M", "-e", "cpu-clock:u", "-c", "1000000", "-o", path, *arguments,
                 status=None)
    if result.returncode != 0:
        pytest.skip(f"perf cannot record here: {result.stderr}")
    return result.stdout


def record_with(recorder, *command):
    """Records whole stacks into "out" with "perf" or "sonde". Returns the program's output."""
    if recorder == "perf":
        return perf_record("--call-graph", "dwarf,16384", "--", *command, path="out")
    return sonde("record", "-q", "-o", "out", "--", *command).stdout
