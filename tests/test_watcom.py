"""Open Watcom sample files, with names from DWARF and from linker maps."""
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from support import CORPUS, folded, info, needs_corpus, report, rows, sonde
from windows_images import pe_file

PERIOD_NS = 2_000_000
INFO, SAMPLES, MARK, OVERLAY, LIBRARY, ADDRESS_MAP, PROGRAM, LAST, REMAP, CALL_GRAPH = range(10)


class SampleFile:
    def __init__(self, order="<", minor=2):
        self.order, self.minor, self.data = order, minor, b""
        self.add(INFO, 1000, "I" + "8x" * (minor == 2), PERIOD_NS // 1000)

    def add(self, kind, tick, layout="", *values, text=None):
        body = struct.pack(self.order + layout, *values) + (b"" if text is None else text.encode() + b"\0")
        self.data += struct.pack(self.order + "IHH", tick, len(body) + 8, kind) + body

    def load(self, path, link_segment, segment, offset, kind=PROGRAM, overlays=(0, 0)):
        self.add(kind, 0, "IIH", 0, *overlays, text=path)
        self.add(ADDRESS_MAP, 0, "IHIH", 0, link_segment, offset, segment)

    def samples(self, tick, addresses, thread=1):
        self.add(SAMPLES, tick, "H" + "IH" * len(addresses), thread, *(n for s, o in addresses for n in (o, s)))

    def save(self):
        self.add(LAST, 0)
        Path("run.smp").write_bytes(f"WATCOM Profiler data file V2.{self.minor}\r\n\x1a\0".encode() + self.data
                                    + struct.pack(self.order + "HBBI", 0xdeed, 2, self.minor, 34))
        return "run.smp"


MAP = """Open Watcom Linker Version 2.0
creating a DOS overlayed executable
   |   Segments   |
Segment     Class   Group   Address     Size
main_TEXT   CODE    AUTO    0000:0000   00000040
_DATA       DATA            0004:0000   00000010
   |   Memory Map   |
Module: main.o(C:\\src (old)\\main.c)
0001:0010+  int __near A::f( int, char __near * )
0004:0000   _variable
0000:0000*  main_
Line numbers for C:\\src (old)\\main.c
    3 0000h:00000000h     5 0000h:00000008h
Overlay section 1 address 0010:0000
   |   Segments   |
one_TEXT    CODE    AUTO    0010:0000   00000020
   |   Memory Map   |
Module: one.o(one.c)
0010:0000   one_
Overlay section 2 address 0010:0000
   |   Segments   |
two_TEXT    CODE    AUTO    0010:0000   00000020
   |   Memory Map   |
Module: two.o(two.c)
0010:0000   two_
"""
METHOD = "int __near A::f( int, char __near * )"


def counts(path, *flags):
    return {name: row["samples"] for name, row in rows(path, *flags).items() if row["samples"]}


def dos_run(**shape):
    Path("app.map").write_text(MAP)
    file = SampleFile(**shape)
    file.load("C:\\WORK\\APP.EXE", 0, 0x1000, 0, overlays=(0x30, 0x1000))
    return file


@pytest.mark.parametrize("shape", [{}, {"order": ">"}, {"minor": 1}, {"minor": 0}])
def test_overlays_are_resolved_at_each_tick(shape):
    file = dos_run(**shape)
    file.add(OVERLAY, 1, "HIHB", 1, 0, 0, 0b01)
    file.add(OVERLAY, 3, "HIHB", 2, 0, 0, 0b10)
    file.add(MARK, 4, "IHH", 0, 0, 1, text="moved")
    file.add(OVERLAY, 4, "HIHB", 1, 0, 0, 0b01)
    file.add(REMAP, 4, "4H", 2, 0x2000, 1, 0x2000)
    file.add(77, 0, "I", 0)
    file.samples(0, [(0x1000, 9), (0x1010, 4), (0x1000, 0x104), (0x1010, 4), (0x2000, 4), (0x1002, 2), (0xf000, 0)])
    path = file.save()
    assert counts(path) == {"main_": 1, "one_": 3, "two_": 1, METHOD: 1, "[unknown]": 1}
    assert counts(path, "--time", "moved:") == {"one_": 1, METHOD: 1, "[unknown]": 1}
    assert report(path)["total"] == 7 * PERIOD_NS
    assert counts(path, "--by", "line", "--function", "main_") == {"C:\\src (old)\\main.c:5": 1}
    assert counts(path, "--module", "APP.EXE", "--file", "main.c") == {"main_": 1, METHOD: 1}
    assert sonde("dump", path).stdout.count("\nsample address=") == 7


@pytest.mark.parametrize("encoding, line_end", [("utf-8", "\r\n"), ("utf-8-sig", "\n\n"), ("utf-16", "\r\n")])
def test_maps_as_people_save_them(encoding, line_end):
    file = dos_run()
    Path("app.map").write_bytes(MAP.replace("\n", line_end).encode(encoding))
    file.samples(0, [(0x1000, 9), (0x1002, 2)])
    assert counts(file.save()) == {"main_": 1, METHOD: 1}


def test_call_graph_carries_over_and_repeated_blocks_count_once():
    file = dos_run()
    file.samples(0, [(0x1000, 9)])
    file.samples(0, [(0x1000, 9), (0x1002, 2)])
    file.add(CALL_GRAPH, 0, "HH HHIH HH", 1, 2, 0, 1, 2, 0x1000, 0, 0)
    file.samples(2, [(0x1002, 2), (0x1000, 9)])
    file.add(CALL_GRAPH, 2, "HH HHIHIH HH", 1, 2, 0, 2, 1, 0x1002, 0x20, 0x1002, 0xffff, 0xffff)
    assert folded(file.save()) == {("main_",): PERIOD_NS, ("main_", METHOD): PERIOD_NS,
                                   ("main_", METHOD, METHOD): PERIOD_NS, ("[truncated]", "main_"): PERIOD_NS}


def test_speedscope_refuses_to_spell_out_a_deep_stack_for_each_of_many_samples():
    file = dos_run()
    for tick in range(5):
        file.samples(tick, [(0x1000, 9)])
        file.add(CALL_GRAPH, tick, "HH HH" + "IH" * 10_000, 1, 1, 0, 10_000, *[2, 0x1000] * 10_000)
    for tick in range(5, 30_000, 10_000):
        file.samples(tick, [(0x1000, 9)] * 10_000)
        file.add(CALL_GRAPH, tick, "HH 40000x", 1, 10_000)
    assert max(map(len, folded(file.save()))) == 50_000
    assert "billion frames" in sonde("export", "run.smp", "--to", "speedscope", "-o", "out", status=1).stderr


def watcom_dwarf():
    """A .sym file for 16-bit code: `work` at 0002:0010 to 0002:0030, with line 7 from its start and 9 from 0018."""
    def sized(body):
        return struct.pack("<I", len(body)) + body
    sections = {
        ".debug_abbrev": bytes([1, 0x11, 1, 3, 8, 0x10, 0x10, 0, 0,
                                0x84, 1, 0x2e, 0, 0x46, 0x0a, 3, 8, 0x82, 0x41, 0x0b, 0x11, 1, 0x12, 1, 0, 0, 0]),
        ".debug_info": sized(struct.pack("<HIB", 2, 0, 2) + b"\1work.c\0" + bytes(4)
                             + b"\x84\1\3\x0a\2\0work\0\0" + struct.pack("<HHB", 0x10, 0x30, 0)),
        ".debug_line": sized(b"\2\0" + sized(bytes([1, 0, 0xff, 4, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0]))
                             + b"\0\x0b\3work.c\0\0\0\0" + b"\0\3\4\2\0" + b"\0\3\2\x10\0" + b"\3\6\1"
                             + bytes([10 + 8 * 4 + 3]) + b"\0\1\1"),
    }
    sections[".shstrtab"] = names = b"\0" + b"".join(name.encode() + b"\0" for name in [*sections, ".shstrtab"])
    headers, body = bytes(40), b""
    for name, contents in sections.items():
        headers += struct.pack("<10I", names.index(name.encode()), 3 if contents is names else 1, 0, 0,
                               52 + 5 * 40 + len(body), len(contents), 0, 0, 0, 0)
        body += contents
    elf = struct.pack("<4s3B9xHHIIIIIHHHHHH", b"\x7fELF", 1, 1, 1, 2, 3, 1, 0, 0, 52, 0, 52, 0, 0, 40, 5, 4)
    elf += headers + body
    return elf + struct.pack("<4sIII", b"TIS", 0, 0, len(elf) + 16)


@pytest.mark.parametrize("appended", [True, False])
def test_dwarf_and_16_bit_code(appended):
    program = struct.pack("<2s4H22x", b"MZ", 0x70, 1, 0, 2) + b"\x90" * 0x38 + b"\x8b\x46\xfe" + b"\xc3" * 0x15
    Path("app.exe").write_bytes(program + watcom_dwarf() * appended)
    if not appended:
        Path("APP.SYM").write_bytes(watcom_dwarf())
    file = SampleFile()
    file.load("D:APP.EXE", 0, 0x1000, 0)
    file.samples(0, [(0x1002, 0x11), (0x1002, 0x18), (0x1003, 8)])
    assert counts(file.save(), "--by", "line") == {"work.c:7": 1, "work.c:9": 2}
    assert "[bp-" in sonde("annotate", "run.smp", "work").stdout


def test_windows_libraries_and_threads():
    Path("lib.dll").write_bytes(pe_file(b"\x90" * 0x20 + b"\xc3" + b"\x90" * 0x1f, exports=[("exported", 0)]))
    file = SampleFile()
    file.load("C:\\APP.EXE", 1, 0x1b, 0x401000)
    file.load("C:\\LIB.DLL", 1, 0x1b, 0xa31000, kind=LIBRARY)
    file.samples(0, [(0x1b, 0xa31018), (0x1b, 0xa31030), (0x1b, 0xa40000)], thread=5)
    file.samples(0, [(0x1b, 0x401005)], thread=6)
    assert counts(file.save()) == {"exported": 1, "LIB.DLL+0x401030": 1, "[unknown]": 1, "APP.EXE+0x5": 1}
    assert counts("run.smp", "--thread", "6") == {"APP.EXE+0x5": 1}


def test_damaged_and_cut_files_give_what_is_intact():
    file = dos_run()
    file.samples(0, [(0x1000, 9)] * 3)
    file.data += b"\x55" * 21
    file.samples(3, [(0x1002, 2)] * 4)
    whole = Path(file.save()).read_bytes()
    assert counts("run.smp") == {"main_": 3, METHOD: 4}
    assert "21 bytes were skipped" in sonde("report", "run.smp", "--format", "json").stderr
    Path("run.smp").write_bytes(whole[:-24])
    assert counts("run.smp") == {"main_": 3, METHOD: 2}
    assert "unfinished" in sonde("info", "run.smp").stdout
    Path("run.smp").write_bytes(whole[:-5] + b"\3" + whole[-4:])
    assert "version 2.3" in sonde("info", "run.smp", status=1).stderr


@needs_corpus
@pytest.mark.parametrize("expected_path", sorted(CORPUS.glob("watcom/*/*.expected.tsv")), ids=lambda path: path.name)
def test_corpus(expected_path):
    stem = expected_path.name.split(".")[0]
    path = expected_path.with_name(stem + (".SMP" if stem.isupper() else ".smp"))
    expected = {}
    for kind, *fields in (line.split("\t") for line in expected_path.read_text().splitlines()):
        expected.setdefault(kind, []).append(fields)

    def totals(kind):
        return Counter({tuple(fields[:-1]): int(fields[-1]) for fields in expected.get(kind, [])})

    def sampled(by, key):
        table = report(path, "--by", by)["rows"]
        return sum((Counter({key(row): row["samples"]}) for row in table if key(row)), Counter())

    period = int(expected["period_us"][0][0]) * 1000
    facts = info(path)
    assert [facts["version"], str(facts["ticks"]), str(facts["metrics"][0]["samples"])] == [
        expected[kind][0][0] for kind in ("version", "ticks", "samples")]
    assert [[str(mark["time"] // period), mark.get("name", "")] for mark in facts["marks"]] == expected["mark"]
    assert [[module["path"]] for module in facts["modules"] if module["name"] != "[unknown]"] == expected["image"]
    assert sampled("thread", lambda row: (str(row["tid"]),)) == totals("thread")
    assert totals("function") == sampled(
        "function", lambda row: (row["module"], "?" if row["name"].startswith(row["module"]) else row["name"]))
    assert sampled("line", lambda row: "line" in row and (Path(row["file"]).name, str(row["line"]))) == totals("line")
    if "stack" in expected:
        assert {(";".join(stack),): weight // period for stack, weight in folded(path).items()} == totals("stack")


@needs_corpus
def test_corpus_damage_and_maps():
    dos = CORPUS / "watcom" / "dos"
    assert report(dos / "OVLBAD.SMP")["samples"] == 315
    assert "0xd3" in sonde("info", dos / "OVLBAD.SMP").stdout
    assert "unfinished" in sonde("info", dos / "FLATCUT.SMP").stdout
    for name in ("FLAT.SMP", "FLAT.MAP", "WIN.SMP", "WIN.MAP"):
        shutil.copy(dos / name, name)
    assert counts("FLAT.SMP") == {"crunch_": 95 + 16, "scan_": 49, "descend_": 28}
    assert counts("FLAT.SMP", "--by", "line")["/opt/demo/deep.c:14"] == 17
    assert counts("WIN.SMP")["crunch_"] == 180
