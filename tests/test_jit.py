"""Generated code is named from perf maps and jitdumps, by address and time."""
import os
import platform
import shutil
import struct
from pathlib import Path

import pytest
from perf_file import PerfFile, record_with
from support import build, folded, needs, report, rows, run, share, sonde

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="generates x86-64 code")
SECOND = 10**9


def generated_code_file():
    file = PerfFile()
    file.comm(7, "runtime", is_exec=True)
    file.mmap(7, 0x10000, 0x10000, "//anon")
    return file


def dump_record(kind, time, body):
    return struct.pack("<IIQ", kind, 16 + len(body), time) + body


def load(time, address, size, index, name):
    return dump_record(0, time, struct.pack("<8xQQQQ", address, address, size, index) + name + b"\0" + bytes(size))


def write_dump(*records):
    Path("jit-7.dump").write_bytes(struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, 0, 7, SECOND, 0) + b"".join(records))


def test_map_as_people_write_it():
    Path("perf-7.map").write_bytes(b"10000 10 stale\r\n0x10000 0x10 a name with spaces\r\n\nnonsense\n"
                                   b"10020  10\tsecond \n10040 ffffffffffffffffffff huge\n1005")
    file = generated_code_file()
    for address in (0x1000f, 0x10010, 0x10020):
        file.sample(7, [address])
    assert {name: row["self"] for name, row in rows(file.write()).items()} == {
        "a name with spaces": 1, "second": 1, "[unnamed JIT code]": 1}


def test_dump_follows_reuse_moves_and_lines():
    lines = struct.pack("<QQ", 0x10000, 2) + struct.pack("<QII", 0x10000, 3, 0) + b"app.js\0"
    lines += struct.pack("<QII", 0x10008, 4, 0) + b"\xff\0"
    write_dump(dump_record(2, 2 * SECOND, lines), load(2 * SECOND, 0x10000, 16, 1, b"old"),
               dump_record(77, 2 * SECOND, b"unknown"),
               dump_record(1, 4 * SECOND, struct.pack("<8x5Q", 0, 0x10000, 0x11000, 16, 1)),
               load(4 * SECOND, 0x10000, 16, 2, b"new"), load(6 * SECOND, 0x12000, 16, 3, b"torn")[:-20])
    file = generated_code_file()
    file.mmap(7, 0x30000, 0x1000, "/gone/jit-7.dump")
    file.sample(7, [0x10001], period=1, time=SECOND + SECOND // 2)
    file.sample(7, [0x10001], period=10, time=3 * SECOND)
    file.fork(7, 8)
    file.sample(7, [0x10001], period=100, time=5 * SECOND)
    file.sample(7, [0x11009], period=1000, time=5 * SECOND)
    file.sample(8, [0x10001], period=10000, time=5 * SECOND)
    assert {name: row["self"] for name, row in rows(file.write()).items()} == {
        "[unnamed JIT code]": 1, "old": 11010, "new": 100}
    assert {row.get("line"): row["self"] for row in report("perf.data", "--by", "line")["rows"]}[4] == 1000


def test_damaged_dumps_do_no_harm():
    file = generated_code_file()
    file.mmap(7, 0x30000, 0x1000, "/gone/jit-7.dump")
    file.sample(7, [0x10001], time=3 * SECOND)
    file.write()
    write_dump(dump_record(2, SECOND, struct.pack("<QQ", 0x10000, 2**63)), load(SECOND, 0x10000, 16, 1, b"f"))
    sound = Path("jit-7.dump").read_bytes()
    for at in range(0, len(sound), 4):
        Path("jit-7.dump").write_bytes(sound[:at] + b"\xff" * 4 + sound[at + 4:])
        assert report("perf.data")["samples"] == 1


@on_x86
@pytest.mark.parametrize("recorder, mode, idle", [
    ("sonde", "map", 0), ("sonde", "dump", 100000), ("sonde", "buffered-dump", 0), ("perf", "dump", 100000),
    ("perf", "map", 0)])
def test_toy_jit(recorder, mode, idle):
    description = record_with(recorder, build("unwind/toy_jit.c", "-O2"), mode, idle).strip()
    if recorder == "sonde":
        os.remove(description)
    elif mode == "map":
        shutil.move(description, ".")
    stacks = {stack: weight for stack, weight in folded("out", "--no-inline").items()
              if {"first", "second"} & set(stack)}
    for name in ("first", "second"):
        assert 0.3 < share(stacks, lambda stack: name in stack) < 0.7
    whole = [stack for stack in stacks if stack[0] != "[truncated]"]
    assert whole and all(stack[stack.index("caller") - 2:][:2] == ("main", "run_generated") for stack in whole)


@on_x86
@needs("unshare")
def test_map_inside_namespaces():
    enter = ["unshare", "--map-root-user", "--pid", "--fork", "--mount"]
    if run(*enter, "mount", "-t", "tmpfs", "none", "/tmp", status=None).returncode != 0:
        pytest.skip("namespaces are not allowed here")
    with open(build("unwind/toy_jit.c", "-O2"), "rb") as program:
        sonde("record", "-o", "out", "--", *enter, "sh", "-c", "mount -t tmpfs none /tmp && exec /proc/self/fd/0 map",
              stdin=program)
    assert {"first", "second", "caller"} <= set(rows("out"))


@needs("node")
def test_node():
    script = """function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
                function outer() { while (process.cpuUsage().user < 400000) fib(22); }
                outer(); console.log(process.pid);"""
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    os.remove(f"/tmp/perf-{int(record_with('sonde', 'node', *flags, '-e', script))}.map")
    stacks = {stack: weight for stack, weight in folded("out").items() if "fib" in stack[-1]}
    assert share(stacks, lambda stack: stack[0] == "_start" and any("outer" in name for name in stack)) > 0.8


@needs("java", "javac")
def test_java():
    Path("App.java").write_text("""class App {
        static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        public static void main(String[] arguments) { System.out.println(fib(39) * 0 + ProcessHandle.current().pid()); }
    }""")
    run("javac", "-J-XX:TieredStopAtLevel=1", "App.java")
    flags = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
             "-XX:-MethodFlushing"]
    os.remove(f"/tmp/perf-{int(record_with('sonde', 'java', *flags, 'App'))}.map")
    stacks = {stack: weight for stack, weight in folded("out").items() if "App.fib" in stack[-1]}
    assert share(stacks, lambda stack: stack[0] != "[truncated]" and "Interpreter" in stack) > 0.8


@on_x86
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_leaf_with_only_a_name_keeps_its_native_caller(level):
    path = record_with("perf", build("unwind/toy_jit.c", level, "-DUNFRAMED"), "map").strip()
    Path(os.path.basename(path)).write_text(Path(path).read_text().splitlines()[1].split()[0] + " 1000 large\n")
    os.remove(path)
    stacks = [stack for stack in folded("out", "--no-inline") if stack[-1] == "large"]
    assert stacks and all(stack[0] == "_start" and stack[-3:-1] == ("main", "run_generated") for stack in stacks)


def notes(path):
    return " ".join(sonde("report", path).stdout.split())


def test_a_map_says_where_it_cannot_tell_functions_apart():
    Path("perf-7.map").write_text("10000 40 old\n10100 10 same\n10020 40 new\n10100 10 same\n")
    file = generated_code_file()
    for address in (0x10000, 0x10050, 0x10100):
        file.sample(7, [address])
    assert "several functions" not in notes(file.write())
    file.sample(7, [0x10030])
    assert "25.0% of the cost is at addresses that a perf map gives to several functions" in notes(file.write())


def test_javas_map_is_doubted_unless_no_code_was_freed():
    Path("perf-7.map").write_text("0x10000 0x40 Interpreter\n0x10040 0x40 int App.fib(int)\n")
    file = generated_code_file()
    file.sample(7, [0x10050])
    assert "that of its successor" in notes(file.write())
    file.features[11] = file.pack("I", 2) + file.string("java") + file.string("-XX:-MethodFlushing")
    assert "successor" not in notes(file.write())
