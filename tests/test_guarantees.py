"""What holds for every profile: totals are conserved, a cut file is harmless, and so are the paths and names in it."""
import json
import os
import platform
import random
import re
import shutil
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from perf_file import PerfFile
from support import (NOBODY, PROGRAMS, ROOT, build, folded, info, needs, needs_root, report, run, sonde,
                     wait_until)

PROFILE = "profile.sonde"
FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("*.sonde"))
fixtures = pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
LEVELS = "function module thread process file line address segment".split()
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="generates x86-64 code")


def random_selection(choose):
    names = ["main", "heavy", "light", "leaf", "zone", "libc", "_dl_", "."]
    options = [["--focus", choose.choice(["main", "leaf", "light"])], ["--ignore", "heavy"],
               ["--hide", choose.choice(names)], ["--no-system"], ["--no-inline"], ["--native-only"],
               ["--lump", choose.choice(["kernel", "libraries"])], ["--fold-recursion"], ["--no-demangle"],
               ["--time", choose.choice([":warm", "warm:"])]]
    return [word for option in choose.sample(options, 3) for word in option]


@fixtures
@pytest.mark.parametrize("seed", range(4))
def test_every_view_and_round_trip_of_a_selection_has_one_total(path, seed):
    flags = random_selection(random.Random(f"{path.name} {seed}"))
    stacks = folded(path, *flags)
    total = sum(stacks.values())
    for view in [["--by", level] for level in LEVELS] + [["--tree"], ["--callers"]]:
        table = report(path, *view, *flags)
        assert sum(row.get("self", 0) for row in table["rows"]) == table["total"] == total, (view, flags)
    mix = json.loads(sonde("mix", path, "--format", "json", *flags).stdout)
    assert sum(row["self"] for row in mix["rows"]) == total, flags
    for form in ("sonde", "folded", "pprof", "callgrind"):
        sonde("export", path, "--to", form, "-o", form, *flags)
        assert report(form)["total"] == total, (form, flags)
        assert form == "callgrind" or folded(form) == stacks, (form, flags)
    sonde("merge", "-o", "twice", path, path, *flags)
    assert folded("twice") == {stack: 2 * weight for stack, weight in stacks.items()}, flags


@fixtures
def test_selections_that_divide_a_profile_add_up_to_it(path):
    whole = report(path)["total"]
    for parts in ([["--focus", "heavy"], ["--ignore", "heavy"]], [["--hide", "leaf"]], [["--hide", "."]],
                  [["--no-system", "--no-inline", "--native-only", "--fold-recursion"]],
                  [["--time", ":warm"], ["--time", "warm:done"], ["--time", "done:"]]):
        # A trace's timeline is on the real clock, which includes the hooks.
        slack = 0.01 * whole if parts[0][0] == "--time" and info(path)["source"] == "trace" else 0
        assert abs(sum(report(path, *flags)["total"] for flags in parts) - whole) <= slack, parts


def chunk_ends(data):
    ends = [12]
    while ends[-1] < len(data):
        ends.append(ends[-1] + 4 + struct.unpack_from("<I", data, ends[-1])[0])
    return ends


@fixtures
def test_a_prefix_opens_with_a_warning_or_is_refused_in_one_line(path):
    data, whole = path.read_bytes(), report(path)["total"]
    choose = random.Random(path.name)
    sizes = {end + step for end in chunk_ends(data) for step in (-1, 0, 3)} | {*choose.sample(range(len(data)), 10), 7}
    for size in sorted(size for size in sizes if size < len(data)):
        Path("cut").write_bytes(data[:size])
        result = sonde("report", "cut", "--format", "json", status=None)
        assert result.returncode in (0, 1) and result.stderr.startswith("sonde: "), size
        if result.returncode == 1:
            assert result.stdout == "" and result.stderr.count("\n") == 1
            continue
        assert json.loads(result.stdout)["total"] <= whole
        for command in (["dump"], ["info"], ["mix"], ["export", "--to", "html"], ["export", "--to", "pprof"]):
            assert sonde(*command, "cut", status=None).returncode in (0, 1), (command, size)


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + varint(value >> 7)


def chunk(table, first, count, *values):
    """A chunk of one block, whose rows all have these coded values."""
    columns = [varint(value) * count for value in values]
    block = b"".join([*map(varint, (table, first, count, len(columns))), *(varint(len(c)) + c for c in columns)])
    packed = run("zstd", "-c", f"--stream-size={len(block)}", input=block, text=False).stdout
    return struct.pack("<I", len(packed)) + packed


@needs("zstd")
def test_a_timeline_is_not_refused_for_compressing_well():
    spans = chunk(17, 0, 250_000, 2, 1, 0, 32)
    Path("loop").write_bytes((ROOT / "tests" / "fixtures" / "v1-trace.sonde").read_bytes() + spans * 100)
    assert info("loop")["timeline_calls"] > 25_000_000
    assert sonde("dump", "loop", "--calls", "--time", "10ns:11ns").stdout.count(" 1 ns ") >= 100


@needs("zstd")
def test_a_long_chain_of_frames_that_many_rows_share_is_refused():
    tables = [chunk(3, 0, 1, 0), chunk(6, 0, 1, 0), chunk(8, 0, 1, 0, 0), chunk(9, 0, 100_000, 0),
              chunk(10, 0, 100_000, 0, 0, 0, 0, 100_000), chunk(0, 0, 0)]
    Path("bomb").write_bytes(b"SONDE\r\n\x1a\1\0\0\0" + b"".join(tables))
    assert "expands to more" in sonde("report", "bomb", status=1).stderr


def compile_named(*flags):
    shutil.copy(PROGRAMS / "faults" / "named.c", "named.c")
    run("gcc", "-O1", "-g", "named.c", "-o", "app", *flags)


def split_off_debug_file():
    run("objcopy", "--only-keep-debug", "app", "app.dbg")
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=app.dbg", "app")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        process.stdout.readline()
        yield process


def record_a_while(target, *flags):
    def has_samples():
        sonde("record", "-q", "-d", "0.1", "-p", target.pid, *flags, timeout=30)
        return report(PROFILE)["samples"] > 10
    wait_until(has_samples)


def everything_shown(path, *flags):
    """The output of each command that looks for binaries or source."""
    commands = [["report", path], ["report", path, "--by", "line"], ["info", path], ["mix", path],
                ["dump", path, "--as-read"], ["annotate", path, "main"], ["export", path, "--to", "html", "--source"]]
    results = [sonde(*command, *flags, status=None, timeout=30) for command in commands]
    assert {result.returncode for result in results} <= {0, 1}
    return "".join(result.stdout for result in results)


def make_special(kind, *paths):
    for path in paths:
        Path(path).unlink(missing_ok=True)
        os.mkfifo(path) if kind == "pipe" else os.symlink("/dev/zero", path)


@pytest.mark.parametrize("kind", ["pipe", "device"])
def test_a_special_file_in_place_of_a_binary_or_what_it_names(kind):
    compile_named("-gsplit-dwarf")
    split_off_debug_file()
    with running("./app") as target:
        for special in (["app-named.dwo", "app.dwp", "named.c"], ["app.dbg", "app.debug"]):
            make_special(kind, *special)
            record_a_while(target)
            assert "main" in everything_shown(PROFILE)
    make_special(kind, "app")
    assert "main" in everything_shown(PROFILE) and "main" in everything_shown(PROFILE, "--symbols", ".")


@pytest.mark.parametrize("kind", ["pipe", "device"])
def test_special_files_that_a_perf_recording_names(kind):
    make_special(kind, "app", "perf-7.map", "jit-7.dump")
    file = PerfFile()
    file.comm(7, "runtime", is_exec=True)
    for address, path in [(0x10000, "//anon"), (0x20000, "app"), (0x30000, "jit-7.dump"), (0x40000, "/dev/stdin")]:
        file.mmap(7, address, 0x1000, path if path[0] == "/" else str(Path.cwd() / path))
        file.sample(7, [address + 1])
    path = file.write()
    assert report(path)["total"] == 4 and "app" in everything_shown(path, "--symbols", ".", "--sysroot", "/")


HOSTILE = "\x1b[2J\x07\x9b\r\x08\x7f"


def check_harmless(*command, status=0):
    result = sonde(*command, text=False, status=status)
    output = result.stdout + result.stderr
    assert not re.search(rb"[\0-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]", output), command
    return output


@pytest.mark.parametrize("mode", [["record"], ["trace", "--timeline"],
                                  pytest.param(["emulate", "--timeline"], marks=needs(f"qemu-{platform.machine()}"))],
                         ids=lambda mode: mode[0])
def test_control_characters_never_reach_the_terminal(mode):
    """They are in the names of a function, file, module, thread, mark and zone, in source text and in arguments."""
    octal = "".join(f"\\{byte:03o}" for byte in HOSTILE.encode())
    source, program, path = f"s{HOSTILE}.c", f"./p{HOSTILE}", f"o{HOSTILE}"
    text = f"""#include <sonde.h>
        #include <sys/prctl.h>
        #include <time.h>
        #line 5 "s{octal}.c"
        void hot(void) __asm__("hot_and_hostile");
        void hot(void) {{ /* {HOSTILE.replace(chr(13), "")} */
            for (clock_t end = clock() + 150000; clock() < end;) for (volatile int i = 0; i < 1000000; i++); }}
        int main(void) {{
            prctl(PR_SET_NAME, "t{octal}"); sonde_mark("m{octal}"); sonde_zone_begin("z{octal}"); hot();
        }}
        """
    Path("in.c").write_text(text)
    Path(source).write_text(text)
    run("gcc", "-g1", "-finstrument-functions", f"-I{ROOT / 'include'}", "in.c", "-o", "plain")
    Path(program).write_bytes(Path("plain").read_bytes().replace(b"_and_hostile", HOSTILE.encode().ljust(12, b"x")))
    os.chmod(program, 0o755)
    assert re.search(rb"hot\S+2J", check_harmless(*mode, "-o", path, program, HOSTILE))

    tables = [["report", path, "--by", level] for level in LEVELS]
    tables += [["report", path, "--tree"], ["report", path, "--callers"], ["report", path, "--function", "hot"],
               ["annotate", path, "hot"], ["mix", path, "--per", "function"], ["info", path], ["diff", path, path],
               ["diff", path, path, "--tree"]]
    for command in tables:
        for form in ["text", "json"] + ["csv"] * (command[0] != "info") + ["markdown"] * (command[0] == "diff"):
            check_harmless(*command, "--focus", "hot", "--format", form)
    for form in ("html", "svg", "folded", "callgrind", "speedscope", "firefox", "chrome"):
        check_harmless("export", path, "--to", form, "--focus", "hot")
    address = re.search(r"^(\w+) T hot", run("nm", "plain").stdout, re.M)[1]
    for command in (["dump", path], ["symbolize", "-fie", program, address], ["view", path],
                    ["merge", "-o", f"m{HOSTILE}", path, path]):
        check_harmless(*command)
    check_harmless("dump", path, "--calls", status=int(mode[0] == "record"))
    for status, command in [(1, ["report", path, "--time", f"x{HOSTILE}:"]), (1, ["report", f"absent{HOSTILE}"]),
                            (127, [*mode, f"absent{HOSTILE}"]), (2, [HOSTILE]), (2, ["report", f"--{HOSTILE}"])]:
        check_harmless(*command, status=status)


def test_control_characters_in_a_perf_recording():
    file = PerfFile()
    file.comm(7, f"c{HOSTILE}", is_exec=True)
    file.mmap(7, 0x10000, 0x1000, f"/m{HOSTILE}")
    file.sample(7, [0x10001])
    path = file.write()
    for command in (["dump"], ["info"], ["report"], ["report", "--by", "thread"], ["export", "--to", "folded"]):
        check_harmless(*command, path)


def give_to_nobody(*paths):
    for path in paths:
        os.chown(path, NOBODY["user"], NOBODY["group"])


@needs_root
@pytest.mark.parametrize("sampler, identity", [("perf", "sha1"), ("perf", "none"), ("ptrace", "sha1")])
@pytest.mark.parametrize("private, flags, secret", [("app.dbg", [], "secret_function"),
                                                    ("app-named.dwo", ["-gsplit-dwarf"], "secret_function"),
                                                    ("named.c", [], "secret text")])
def test_root_reads_for_a_binary_only_what_its_user_could(public, sampler, identity, private, flags, secret):
    compile_named(f"-Wl,--build-id={identity}", *flags)
    split_off_debug_file()
    give_to_nobody("app")
    with running("./app", **NOBODY) as target:
        # Root's group does not count either.
        for mode, is_shown in [(0o644, True), (0o640, False)]:
            os.chmod(private, mode)
            record_a_while(target, "--sampler", sampler)
            sonde("merge", "-o", "merged", PROFILE)
            for path in (PROFILE, "merged"):
                shown = sonde("annotate", path, "main", "--asm" if private != "named.c" else "--source").stdout
                assert (secret in shown + sonde("report", path).stdout) == is_shown
        # Root's own word is good.
        record_a_while(target, "--sampler", sampler, "--symbols", public)
        assert secret in sonde("annotate", "main", "--source-dir", public).stdout + sonde("report").stdout


@needs_root
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_root_does_not_read_a_program_that_its_user_may_only_run(public, sampler):
    compile_named()
    os.chmod("app", 0o711)
    with running("./app", **NOBODY) as target:
        record_a_while(target, "--sampler", sampler)
    shown = everything_shown(PROFILE)
    assert "secret" not in shown and "Permission denied" in shown


def jitdump(name):
    load = struct.pack("<8xQQQQ", 0x10000000, 0x10000000, 16, 1) + name + b"\0" + bytes(16)
    return struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, 0, 7, 1, 0) + struct.pack("<IIQ", 0, 16 + len(load), 1) + load


@needs_root
@on_x86
@pytest.mark.parametrize("kind", ["map", "dump"])
def test_root_reads_only_a_users_own_jit_files(public, kind):
    program = shutil.copy(build("faults/named.c", "-O1"), "app")
    Path("jit-1.dump").write_bytes(jitdump(b"secret_code"))
    with running(f"./{program}", "jit", *["jit-1.dump"] * (kind == "dump"), **NOBODY) as target:
        path = Path(f"/tmp/perf-{target.pid}.map" if kind == "map" else "jit-1.dump")
        try:
            if kind == "map":
                path.write_text("10000000 10 secret_code\n")
            path.chmod(0o600)
            record_a_while(target)
            assert "secret" not in sonde("report").stdout
            give_to_nobody(path)
            record_a_while(target)
            assert "secret_code" in sonde("report").stdout
        finally:
            path.unlink()
