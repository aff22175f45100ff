"""Traces of the Android emulator."""
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from qtools_trace import Trace
from support import CORPUS, build, folded, info, needs_corpus, report, rows, sonde

TRUTH = ("--native-only", "--no-inline", "--no-demangle")
VECTOR = 0xffff0000


@pytest.fixture
def trace():
    """Task 7 has just started tests/programs/qtools/guest.S."""
    def link(name, *flags):
        return build("qtools/guest.S", "-nostdlib", "-static", "-zmax-page-size=4096", *flags,
                     compiler="arm-linux-gnueabihf-gcc", name=name)
    Path("root/bin").mkdir(parents=True)
    shutil.copy(link("app", "-Wl,-Ttext-segment=0x8000"), "root/bin/app")
    shutil.copy(link("vmlinux", "-DKERNEL", "-Wl,-Ttext-segment=0xc0008000,-ek_entry"), "vmlinux")
    trace = Trace("root/bin/app", "vmlinux")
    trace.task(1, 7, 7)
    trace.task(3, 7)
    trace.task(4, 1, "/bin/app")
    trace.task(5, 0x8000, 0x9000, 0, "/bin/app")
    return trace


def stacks(*flags):
    return {
        ";".join(stack): weight
        for stack, weight in folded("trace", "--sysroot", "root", "--kernel", "vmlinux", *flags).items()
    }


def enter_kernel(trace, offset):
    trace.run_words(VECTOR + offset, [0xe1b0f00e])  # movs pc, lr
    trace.run("k_entry", "k_leave")


def test_calls_by_mov_lr_and_thumb_2(trace):
    trace.run("_start", "after_call")
    trace.run("thumb", "thumb_split", extra_words=1)  # The first half of a bl.
    trace.run("thumb_split", "thumb_back", skip_words=1)
    trace.run("thumb_leaf", "thumb_end")
    trace.run("thumb_back", "thumb_leaf")
    trace.run("after_call", "after_svc")
    trace.save()
    assert stacks() == {"_start": 6, "_start;thumb": 12, "_start;thumb;thumb_leaf": 2}
    assert rows("trace", "--sysroot", "root")["thumb_leaf"]["calls"] == 1
    assert stacks("--time", "15:16") == {"_start;thumb;thumb_leaf": 1}
    listing = sonde("dump", "trace", "--sysroot", "root").stdout
    assert re.findall(r"^(push|pop) time=(\d+) pid=7 depth=\d+ thumb_leaf", listing, re.M) == [
        ("push", "15"),
        ("pop", "17"),
    ]
    assert re.search(r"^instruction time=15 .* bx lr$", listing, re.M)


def test_a_signal_handler_sits_on_what_it_interrupted(trace):
    trace.run("_start", "after_call", resume="thumb")
    enter_kernel(trace, 0x18)
    trace.run("k_leave", "k_end")
    trace.run("handler", "thumb")
    trace.run_words(VECTOR + 0x500, [0xef000000], resume=VECTOR + 0x504)
    enter_kernel(trace, 0x08)
    trace.run("k_leave", "k_end")
    trace.run("thumb", "thumb_split")
    trace.save()
    assert set(stacks("--no-system")) == {"_start", "_start;thumb", "_start;thumb;handler"}
    assert stacks()["_start;thumb;k_entry"] == stacks()["_start;thumb;k_leave"] == 2
    assert stacks("--lump", "kernel")["_start;thumb;[kernel]"] > 6


def test_java_methods_sit_between_native_frames(trace):
    trace.task(5, 0x40000000, 0x40001000, 0, "/data/dalvik-cache/system@app@Demo.apk@classes.dex")
    trace.run("_start", "after_call")
    trace.run("thumb", "thumb_split")
    trace.method(0x40000100, 7, 0)
    trace.run("thumb_split", "thumb_back")
    trace.run("thumb_leaf", "thumb_end")
    trace.save()
    Path("trace/qtrace.dexlist").write_bytes(b"#out/system/app/Demo.apk\r\n0x00000100 8 a.Main run ()V Main.java 3\r\n")
    assert stacks()["_start;a.Main.run()V;thumb;thumb_leaf"] == 2
    assert stacks("--native-only")["_start;thumb;thumb_leaf"] == 2


def test_a_long_loop_takes_a_few_bytes(trace):
    trace.run("spin", "handler", times=100_000)
    trace.save()
    assert stacks() == {"[truncated];spin": 200_000}
    assert report("trace", "--metric", "blocks", "--by", "address")["rows"][0]["self"] == 100_000
    [mapping] = report("trace", "--by", "segment")["rows"]
    assert (mapping["name"], mapping["pid"], mapping["address"], mapping["self"]) == ("/bin/app", 7, "0x8000", 200_000)


@pytest.mark.parametrize("name", ["static", "bb", "exc", "pid", "insn"])
def test_a_missing_or_cut_file_names_itself(trace, name):
    trace.run("_start", "after_call")
    trace.run("thumb", "thumb_split")
    trace.save()
    path = Path(f"trace/qtrace.{name}")
    path.write_bytes(path.read_bytes()[:-3])
    assert path.name in sonde("report", "trace", "--format", "json", status=None).stderr
    path.unlink()
    assert path.name in sonde("report", "trace", "--format", "json", status=0 if name == "insn" else 1).stderr


def test_an_impossible_number_of_repeats_is_refused(trace):
    trace.save()
    Path("trace/qtrace.bb").write_bytes(b"\1\1\xfc" + struct.pack(">Q", 2**60) + b"\1\0\0\0")
    assert "qtrace.bb" in sonde("report", "trace", status=1).stderr


def sample(name, folder="trace"):
    root = CORPUS / "qtools"
    return (
        root / name / folder,
        "--kernel",
        root / "vmlinux",
        "--sysroot",
        root / {"window": "arm", "edge": "arm"}.get(name, name) / "root",
    )


def expected(name, file):
    return (CORPUS / "qtools" / name / "expected" / file).read_text().splitlines()


def truth(name):
    result = Counter()
    for stack, cycles in (line.rsplit(" ", 1) for line in expected(name, "truth.folded")):
        result[tuple(stack.split(";")[1:])] += int(cycles)
    return result


@needs_corpus
@pytest.mark.parametrize(
    "name, folder", [("arm", "trace"), ("arm", "trace-raw"), ("thumb", "trace"), ("system", "trace")]
)
def test_corpus_stacks_are_the_true_ones(name, folder):
    assert folded(*sample(name, folder), *TRUTH) == truth(name)
    by_task = Counter()
    for line in expected(name, "truth.folded"):
        by_task[int(line.split(";")[0])] += int(line.split()[-1])
    assert {row["tid"]: row["self"] for row in report(*sample(name, folder), "--by", "thread")["rows"]} == by_task


@needs_corpus
def test_corpus_window_is_truncated_and_right_as_far_as_it_goes():
    actual, true = folded(*sample("window"), *TRUTH), truth("window")
    for stack in actual:
        assert stack[0] == "[truncated]" and any(whole[1 - len(stack):] == stack[1:] for whole in true)
    for leaf in {stack[-1] for stack in true}:
        assert len({sum(cycles for stack, cycles in each.items() if stack[-1] == leaf) for each in (actual, true)}) == 1
    assert info(*sample("window"))["quality"]["complete_stacks"] == 0


@needs_corpus
@pytest.mark.parametrize("name", ["arm", "thumb", "window", "system", "edge"])
def test_corpus_listings_decode_as_the_original(name):
    listing = sonde("dump", *sample(name)).stdout
    blocks = re.findall(r"^block time=(\d+) number=(\d+) pid=(\d+) words=(\d+) address=(\w+)", listing, re.M)
    assert blocks == [tuple(line.split()[:5]) for line in expected(name, "bb_dump.txt")[1:-1]]
    instructions = set(re.findall(r"^instruction time=(\d+) pid=(\d+) address=0x(\w+)", listing, re.M))
    assert instructions >= {
        (time, pid[1:], address) for time, pid, address, *_ in map(str.split, expected(name, "read_trace.txt"))
    }
    assert len(re.findall("^exception", listing, re.M)) == len(expected(name, "exc_dump.txt"))
    assert len(re.findall("^task", listing, re.M)) == sum(
        line.startswith("t") for line in expected(name, "read_pid.txt")
    )


@needs_corpus
def test_corpus_java_stacks():
    methods, true = [], set()
    for line in expected("system", "read_method.txt"):
        if not line.startswith(" "):
            methods = []
        elif "(" in line:
            methods.append(line.split()[-1].replace(";", ":"))
            true.add(tuple(methods))
    java = {tuple(name for name in stack if name.startswith(("com.", "java."))) for stack in folded(*sample("system"))}
    assert java - {()} == true
