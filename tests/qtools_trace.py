"""Writes an Android emulator trace of hand-picked blocks, in which every word takes two cycles."""
import struct
from pathlib import Path

from support import run


def number(value, signed=False):
    for extra in range(4):
        bits = 7 * (extra + 1)
        if (-2**(bits - 1) <= value < 2**(bits - 1)) if signed else value < 2**bits:
            return (value % 2**bits | (0xff00 >> extra & 0xff) << 8 * extra).to_bytes(extra + 1, "big")
    return b"\xf0" + struct.pack(">I", value % 2**32)


class Trace:
    def __init__(self, *binaries):
        self.symbols, self.images = {}, {}
        for binary in binaries:
            lines = [line.split() for line in run("arm-linux-gnueabihf-nm", binary).stdout.splitlines()]
            self.symbols |= {name: int(address, 16) for address, kind, name in lines if kind in "tTr"}
            image = Path(binary).read_bytes()
            self.images[struct.unpack_from("<I", image, 24)[0] & ~0xfff] = image
        self.files = dict.fromkeys(["bb", "insn", "exc", "pid", "method"], b"")
        self.files["static"] = struct.pack("<16xi68x16x", 2)
        self.time, self.blocks, self.events = 1, 0, 0
        self.last = dict.fromkeys(["bb", "insn", "exc", "pid", "method", "ordinal", "address", "method pid"], 0)

    def change(self, key, value, signed=False):
        step, self.last[key] = value - self.last[key], value
        return number(step, signed)

    def address(self, place):
        """Labels that start with `k_` are the kernel's, and those that start with `thumb` are in Thumb code."""
        return self.symbols[place] & ~1 if isinstance(place, str) else place

    def task(self, kind, *fields):
        self.files["pid"] += self.change("pid", self.time) + number(kind)
        for field in fields:
            self.files["pid"] += number(len(field)) + field.encode() if isinstance(field, str) else number(field)

    def method(self, address, pid, kind):
        self.files["method"] += (self.change("method", self.time - 1) + self.change("address", address, True)
                                 + self.change("method pid", pid, True) + number(kind))

    def run(self, start, end, skip_words=0, extra_words=0, **options):
        thumb = start.startswith("thumb")
        size = 2 if thumb else 4
        first, last = self.address(start) + skip_words * size, self.address(end) + extra_words * size
        words = struct.unpack_from(
            f"<{(last - first) // size}{'H' if thumb else 'I'}", self.images[first & ~0xFFF], first & 0xFFF
        )
        self.run_words(
            first | thumb, [0xF7F000F0 | (w & 0xFFF0) << 4 | w & 0xF if thumb else w for w in words], **options
        )

    def run_words(self, address, words, times=1, resume=None):
        self.blocks += 1
        self.events += times
        self.files["static"] += struct.pack(f"<QII{len(words)}I", self.blocks, address, len(words), *words)
        self.files["bb"] += (
            b"\1" + self.change("bb", self.time) + number(times - 1) + number(2 * len(words)) * (times > 1)
        )
        self.files["insn"] += self.change("insn", self.time) + b"\0"
        if len(words) * times > 1:
            self.files["insn"] += b"\2" + number(len(words) * times - 2)
        if resume:
            self.files["exc"] += (self.change("exc", self.time) + number(address) + self.change("ordinal", self.events)
                                  + b"".join(map(number, (self.address(resume), self.blocks, self.time, len(words)))))
        self.time += 2 * len(words) * times
        self.last["insn"] = self.time - 2

    def save(self):
        self.files["bb"] += number(-self.blocks, True) + self.change("bb", self.time) + b"\0"
        Path("trace").mkdir()
        for name, data in self.files.items():
            Path(f"trace/qtrace.{name}").write_bytes(
                data + bytes({"bb": 3, "exc": 7, "pid": 2, "method": 2}.get(name, 0))
            )
