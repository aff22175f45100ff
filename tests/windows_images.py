"""Writes small PE files, for the formats that come from Windows."""
import struct

BASE = 0x400000
TEXT = 0x1000


def pe_file(code, exports=(), coff=()):
    """A 32-bit program whose first section holds `code`. Symbols are (name, offset in the code)."""
    names = b"".join(name.encode() + b"\0" for name, _ in exports)
    count, tables = len(exports), 0x2000 + 40
    name_start = tables + 10 * count
    offsets = [name_start + names.index(name.encode() + b"\0") for name, _ in exports]
    export_data = (struct.pack("<20x5I", count, count, tables, tables + 4 * count, tables + 8 * count)
                   + b"".join(struct.pack("<I", TEXT + offset) for _, offset in exports)
                   + struct.pack(f"<{count}I{count}H", *offsets, *range(count)) + names)
    strings, symbols = b"", b""
    for name, offset in coff:
        field = name.encode()
        if len(field) > 8:
            field, strings = struct.pack("<II", 0, 4 + len(strings)), strings + field + b"\0"
        symbols += struct.pack("<8sIhHBB", field, offset, 1, 0x20, 2, 0)
    header = (b"MZ".ljust(0x3c, b"\0") + struct.pack("<I", 0x40) + b"PE\0\0"
              + struct.pack("<HHIIIHH", 0x14c, 2, 0, 0x600 if coff else 0, len(coff), 224, 0x102)
              + struct.pack("<H14xI8xI60xIII120x", 0x10b, TEXT, BASE, 16, 0x2000, len(export_data))
              + struct.pack("<8s4I12xI", b".text", len(code), TEXT, 0x200, 0x200, 0x60000020)
              + struct.pack("<8s4I12xI", b".edata", len(export_data), 0x2000, 0x200, 0x400, 0x40000040))
    return (b"".join(part.ljust(0x200, b"\0") for part in (header, code, export_data))
            + symbols + struct.pack("<I", 4 + len(strings)) + strings)
