"""sonde symbolize, against known inline chains and against other tools."""
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from binaries import address_of, line_of, own_copy
from perf_file import build_id, symbols
from support import PROGRAMS, SONDE, build, needs, run, sonde

CHAIN = [("inner", "inner.h", line_of("names/inner.h", "line of inner")),
         ("middle", "chain.c", line_of("names/chain.c", "line of middle")),
         ("outer", "chain.c", line_of("names/chain.c", "line of outer"))]
COLLECTED = ("-ffunction-sections", "-Wl,--gc-sections")
ARM, AARCH64, RISCV, I386 = (f"{target}-gcc" for target in (
    "arm-linux-gnueabihf", "aarch64-linux-gnu", "riscv64-linux-gnu", "i686-linux-gnu"))


def chain_at(path, address, *flags):
    lines = sonde("symbolize", "-fis", "-e", path, hex(address), *flags).stdout.splitlines()
    places = (re.match(r"(.*):(\d+|\?)", line).groups() for line in lines[1::2])
    return [(name, file, int(line.replace("?", "0"))) for name, (file, line) in zip(lines[::2], places)]


def compile_here(compiler, *flags):
    run(compiler, "-O2", "-g", *flags, "-c", PROGRAMS / "names/parts.c", "-Dmain=other", "-Dsink=sink2")
    run(compiler, "-O2", "-g", *flags, "-c", PROGRAMS / "names/chain.c")
    run(compiler, "parts.o", "chain.o", "-o", "app")
    return address_of("app", "spot")


@pytest.mark.parametrize("compiler, flags", [
    *((compiler, (f"-gdwarf-{version}",)) for compiler in ("gcc", "clang") for version in (2, 3, 4, 5)),
    *((compiler, ("-O0",)) for compiler in ("gcc", "clang")),
    *(("gcc", (f"-fuse-ld={linker}", *COLLECTED, f"-gdwarf-{version}"))
      for linker in ("bfd", "gold", "lld", "mold") for version in (4, 5)),
    ("clang", ("-fuse-ld=lld", *COLLECTED)), ("clang", ("-gline-tables-only",)), ("gcc", ("-g1",)),
    ("gcc", ("-flto",)), ("clang", ("-flto", "-fuse-ld=lld")), ("gcc", ("-gdwarf64",)), ("gcc", ("-g3",)),
    ("gcc", ("-gz=zlib",)), ("gcc", ("-gz=zlib-gnu",)), ("gcc", ("-Wl,--compress-debug-sections=zstd",)),
    ("gcc", ("-static",)), ("gcc", ("-no-pie",)),
    (I386, ()), (ARM, ("-marm",)), (ARM, ("-mthumb",)), (AARCH64, ()), (RISCV, ()),
    (AARCH64, ("-mbig-endian", "-nostdlib", "-shared", "-D_STDIO_H", "-D_STDLIB_H", "-D_STRING_H", "-w", "-std=gnu89")),
], ids=str)
def test_inline_chain(compiler, flags):
    program = build("names/chain.c", "-O2", "-g", *flags, compiler=compiler)
    assert chain_at(program, address_of(program, "spot")) == CHAIN
    assert chain_at(program, symbols(program)["main"][0] + 4)[-1][0] == "main"


def test_a_nested_function_is_found_among_its_hosts_entries():
    program = build("names/nested.c", "-O2", "-g")
    start, size = next(place for name, place in symbols(program).items() if name.startswith("nested"))
    chains = [[frame[0] for frame in chain_at(program, start + i)] for i in range(0, size, 3)]
    assert ["inlined", "nested"] in chains and all(chain[-1] == "nested" for chain in chains)


def test_data_is_found_by_name_too():
    program = build("names/nested.c", "-O2", "-g")
    answer = sonde("symbolize", "-a", "-e", program, "sink+1").stdout
    assert int(answer.split()[0], 16) == address_of(program, "sink") + 1


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_discarded_code_names_nothing(linker):
    program = build("names/chain.c", "-O2", "-g", f"-fuse-ld={linker}", *COLLECTED, "-gdwarf-5")
    answers = sonde("symbolize", "-fi", "-e", program, input="".join(f"{a:x}\n" for a in range(0x2100))).stdout
    assert "discarded" not in answers and "outer" in answers


def test_firmware_has_real_code_at_address_zero():
    Path("memory.ld").write_text("SECTIONS { .text 0 : { *(.text.outer) *(.text*) } }")
    run("gcc", "-O2", "-g", *COLLECTED, "-nostdlib", "-static", "-Tmemory.ld", "-Wl,-e,main,--build-id=none",
        "-Wl,--unresolved-symbols=ignore-all", PROGRAMS / "names/chain.c")
    assert address_of("a.out", "outer") == 0
    assert chain_at("a.out", address_of("a.out", "spot")) == CHAIN
    assert chain_at("a.out", address_of("a.out", "main"))[-1][0] == "main"


@pytest.mark.parametrize("compiler, version, packer", [
    ("gcc", 4, "dwp"), ("gcc", 5, None), ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")])
def test_split_dwarf(compiler, version, packer):
    spot = compile_here(compiler, "-gsplit-dwarf", f"-gdwarf-{version}")
    assert chain_at("app", spot) == CHAIN
    if packer and shutil.which(packer):
        run(packer, "-o", "app.dwp", "parts.dwo", "chain.dwo")
        Path("chain.dwo").rename("kept")
        assert chain_at("app", spot) == CHAIN
        Path("app.dwp").unlink()
    shutil.copy("parts.dwo", "chain.dwo")
    result = sonde("symbolize", "-fis", "-e", "app", hex(spot))
    assert result.stdout.startswith(f"outer\ninner.h:{CHAIN[0][2]}")
    assert "chain.dwo is missing or from another build" in result.stderr


@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf_with_type_units(version):
    run("g++", "-O2", "-gsplit-dwarf", f"-gdwarf-{version}", "-fdebug-types-section", PROGRAMS / "names/private.cpp")
    assert [frame[0] for frame in chain_at("a.out", address_of("a.out", "in_method"))] == ["only_inlined", "main"]


@needs("dwz")
@pytest.mark.parametrize("flags", [(), ("--dwarf-5",)])
def test_dwz(flags):
    app, twin = (own_copy("names/chain.c", "-O2", "-g", name=name) for name in ("app", "twin"))
    run("dwz", *flags, "-m", "common.debug", app, twin)
    assert chain_at(app, address_of(app, "spot")) == CHAIN
    Path("common.debug").unlink()
    assert "common.debug is missing" in sonde("symbolize", "-e", app, "0").stderr


def split_off_debug_file(*flags):
    app = own_copy("names/chain.c", "-O2", "-g", *flags)
    spot = address_of(app, "spot")
    run("objcopy", "--only-keep-debug", app, "symbols.dbg")
    run("strip", app)
    return app, spot


@pytest.mark.parametrize("identity", ["sha1", "none"])
@pytest.mark.parametrize("folder", [".", ".debug"])
def test_debug_link(identity, folder):
    app, spot = split_off_debug_file(f"-Wl,--build-id={identity}")
    run("objcopy", "--add-gnu-debuglink=symbols.dbg", app)
    Path(folder).mkdir(exist_ok=True)
    debug_file = Path("symbols.dbg").rename(f"{folder}/symbols.dbg")
    assert chain_at(app, spot) == CHAIN
    shutil.copy(build("names/chain.c", "-O0", "-g", f"-Wl,--build-id={identity}"), debug_file)
    assert chain_at(app, spot) == [("??", "??", 0)]


@pytest.mark.parametrize("place, flag", [
    ("root/.build-id/{}/{}.debug", "--symbols"), ("root/any/where", "--symbols"),
    ("root/usr/lib/debug/.build-id/{}/{}.debug", "--sysroot")])
def test_debug_file_by_build_id(place, flag):
    app, spot = split_off_debug_file()
    identity = build_id(app).hex()
    path = Path(place.format(identity[:2], identity[2:]))
    path.parent.mkdir(parents=True)
    Path("symbols.dbg").rename(path)
    assert chain_at(app, spot) == [("??", "??", 0)]
    assert chain_at(app, spot, flag, "root") == CHAIN


@needs("xz")
def test_mini_debug_info():
    app, spot = split_off_debug_file()
    run("objcopy", "--strip-all", "--keep-symbol=outer", "symbols.dbg", "mini")
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", app)
    assert chain_at(app, spot) == [("outer", "??", 0)]


@pytest.mark.parametrize("compiler, flags", [
    *(("gcc", (f"-fuse-ld={linker}",)) for linker in ("bfd", "gold", "lld", "mold")),
    ("gcc", ("-fcf-protection", "-Wl,-z,ibtplt")), ("gcc", ("-Wl,-z,now",)),
    (I386, ()), (I386, ("-no-pie", "-fno-pie")), (ARM, ()), (AARCH64, ()), (RISCV, ()),
    (AARCH64, ("-no-pie", "-mbranch-protection=standard", "-Wl,-z,force-bti")),
], ids=str)
def test_plt_stubs_are_named_after_what_the_source_calls(compiler, flags):
    program = build("names/chain.c", "-O0", *flags, compiler=compiler)
    listing = run(compiler.replace("gcc", "objdump"), "--disassemble=main", program).stdout
    targets = re.findall(r"\t(?:call|blx?|jalr?)\s+(?:ra,)?([0-9a-f]+) <(?!__x86)", listing)
    assert sonde("symbolize", "-f", "-e", program, *targets).stdout.split()[::2] == ["outer", "atoi@plt", "strlen@plt"]


def test_static_programs_name_stubs_and_aliases_as_the_source_does():
    program = build("names/chain.c", "-O0", "-static")
    targets = re.findall(r"\tcall\s+([0-9a-f]+)", run("objdump", "--disassemble=main", program).stdout)
    assert sonde("symbolize", "-f", "-e", program, *targets).stdout.split()[::2] == ["outer", "atoi", "strlen@plt"]


@pytest.mark.parametrize("flags", ["", "-a", "-f", "-fi", "-afip", "-ap", "-fps", "-isa"])
def test_format_is_that_of_addr2line(flags):
    program = build("names/chain.c", "-O2", "-g")
    addresses = [f"{address_of(program, 'spot'):#x}", f"{address_of(program, 'main'):x}", "0xffffff", "0"]
    arguments = [*flags.split(), "-e", program, *addresses]
    assert sonde("symbolize", *arguments).stdout == run("addr2line", *arguments).stdout


@needs("llvm-addr2line")
@pytest.mark.parametrize("source", ["names/parts.c", "names/private.cpp"])
def test_every_answer_is_that_of_gnu_or_llvm(source):
    program = build(source, "-O2", "-g")
    addresses = "".join(f"{start + i:#x}\n" for start, size in symbols(program).values() for i in range(size))
    answers = [run(*tool, "-afiCs", "-e", program, input=addresses).stdout.replace(":?", ":0").split("\n0x")
               for tool in ([SONDE, "symbolize"], ["addr2line"], ["llvm-addr2line"])]
    assert len(answers[0]) > 100
    for ours, *theirs in zip(*answers, strict=True):
        for line, *their_lines in zip(*(answer.split("\n")[1:] for answer in (ours, *theirs)), strict=True):
            assert line in their_lines or line == "main"  # Both can be misled by the labels inside it.


def test_it_answers_each_line_before_reading_the_next():
    program = build("names/chain.c", "-O2", "-g")
    with subprocess.Popen([SONDE, "symbolize", "-f", "-e", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        for line, name in ((f"{address_of(program, 'spot'):x}\r", "inner"), (",", "??"), (" main+1", "main")):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == name + "\n"
            process.stdout.readline()
    assert process.returncode == 0


def test_bad_binaries_get_one_line():
    Path("text").write_text("hello")
    Path("empty").touch()
    Path("cut").write_bytes(build("names/chain.c", "-O2", "-g").read_bytes()[:40])
    shutil.copy(build("names/chain.c", "-c"), "object")
    for name, cause in (("absent", "No such file"), (".", "directory"), ("text", "not a binary"), ("empty", "empty"),
                        ("cut", "cut short"), ("object", "linked program")):
        message = sonde("symbolize", "-e", name, "0", status=1).stderr
        assert name in message and cause in message and message.count("\n") == 1


@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5", "-gz"])
def test_damaged_binaries_do_no_harm(flag):
    program = build("names/private.cpp", "-O2", "-g", flag)
    addresses = [f"{start + i:x}" for start, size in symbols(program).values() for i in range(0, size, 4)]
    contents, chance = program.read_bytes(), random.Random(1)
    for _ in range(60):
        damaged = bytearray(contents)
        for _ in range(chance.choice((2, 10, 50))):
            place = chance.choice((chance.randrange(0x400), -chance.randrange(1, 7000)))  # Headers, or DWARF.
            damaged[place] = chance.choice(b"\0\1\x80\xff")
        Path("damaged").write_bytes(damaged)
        result = sonde("symbolize", "-fiC", "-e", "damaged", *addresses, status=None)
        assert result.returncode in (0, 1) and "Sanitizer" not in result.stderr and "runtime error" not in result.stderr


@pytest.mark.threaded
def test_the_cache_changes_no_answer():
    libc = Path(run("gcc", "-print-file-name=libc.so.6").stdout.strip())
    arguments = ("symbolize", "-fi", "-e", libc, *(f"{start:x}" for start, _ in list(symbols(libc).values())[::20]))
    expected = sonde(*arguments, env={"XDG_CACHE_HOME": "/dev/null"}).stdout
    if ".c:" not in expected:
        pytest.skip("the C library has no debug file")
    assert sonde(*arguments).stdout == sonde(*arguments).stdout == expected
    for i, path in enumerate(Path(".cache/sonde/names").glob("*")):
        contents = path.read_bytes()
        path.write_bytes(contents[:i] if i % 2 else bytes(len(contents) - 8) + contents[-8:])
    assert sonde(*arguments).stdout == expected


def test_entries_that_share_one_long_list_are_given_up_on():
    Path("bomb.s").write_text("""
        .text; .globl work; .type work, %function; work: .skip 64; .size work, 64
        .section .debug_abbrev; .byte 1, 0x11, 1, 0x11, 1, 0x12, 0x0b, 0, 0,  2, 0x2e, 0, 0x55, 0x17, 0, 0,  0
        .section .debug_ranges; .rept 20000; .quad 0, 1; .endr; .quad 0, 0
        .section .debug_info; .long 2f - 1f
        1: .short 4; .long 0; .byte 8, 1; .quad work; .byte 64
        .rept 100000; .byte 2; .long 0; .endr; .byte 0
        2:""")
    run("gcc", "-nostdlib", "-static", "-Wl,-e,work", "bomb.s", "-o", "bomb")
    result = sonde("symbolize", "-f", "-e", "bomb", "work+8")
    assert result.stdout.startswith("work\n") and "repeats its tables" in result.stderr
