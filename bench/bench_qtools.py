"""An Android emulator trace ten times longer takes ten times the time, and no more memory."""
import struct
from pathlib import Path

from harness import SONDE, WORK, check, peak_memory_mb, time_in_turn

NOP, CALL, RETURN, LOOP = 0xe1a00000, 0xeb000001, 0xe12fff1e, 0xeafffffa


def write_trace(rounds: int) -> Path:
    """A loop of three blocks, each with a record of its own every time, as in code too irregular to fold."""
    folder = WORK / f"qtools-{rounds}"
    folder.mkdir(exist_ok=True)
    blocks: list[tuple[int, list[int]]]
    blocks = [(0, []), (0x8000, [NOP, NOP, NOP, CALL]), (0x8018, [NOP, NOP, NOP, RETURN]), (0x8010, [LOOP])]
    code = b"".join(struct.pack(f"<QII{len(words)}I", number, address, len(words), *words)
                    for number, (address, words) in enumerate(blocks))
    (folder / "qtrace.static").write_bytes(struct.pack("<16xi68x", 2) + code)
    rest_of_round = b"\1\4\0" * 2
    (folder / "qtrace.bb").write_bytes(b"\1\1\0" + (rest_of_round + b"\x7e\1\0") * rounds + b"\x7f\4\0\0\0\0")
    (folder / "qtrace.insn").write_bytes(b"\1\x08" * (rounds + 1))
    (folder / "qtrace.exc").write_bytes(bytes(7))
    (folder / "qtrace.pid").write_bytes(bytes(2))
    return folder


def main() -> None:
    traces = [write_trace(rounds) for rounds in (400_000, 4_000_000)]
    short_s, long_s = time_in_turn([SONDE, "report", traces[0]], [SONDE, "report", traces[1]], rounds=3)
    check("qtools trace, ten times longer", f"{long_s / short_s:.1f}x the time ({long_s:.2f} s for 36 million "
          "instructions; target about 10x)", long_s < 12 * short_s)
    short_mb, long_mb = (peak_memory_mb([SONDE, "report", trace])
                         - sum(file.stat().st_size for file in trace.iterdir()) / 2**20
                         for trace in traces)
    check("qtools trace, memory beside the mapped files", f"{long_mb:.0f} MB against {short_mb:.0f} MB",
          long_mb < short_mb + 2)
