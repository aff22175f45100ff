"""Reading perf.data: files whose contents are known, files from this machine's perf, and files from elsewhere."""
import collections
import csv
import os
import platform
import random
import re
import shutil
from pathlib import Path

import pytest
from binaries import build_with_id, profile_of
from perf_file import (CALLCHAIN, CPU_CLOCK, DUMMY, PAGE_FAULTS, READ, REGS_USER, STACK_USER, PerfFile, build_id,
                       perf_record, symbols)
from support import (CORPUS, PROGRAMS, SANITIZED, SONDE, build, folded, info, needs, needs_corpus, report, rows, run,
                     sonde)

PUBLIC = CORPUS / "public"


def metrics(path):
    return [(m["name"], m["unit"], m["total"], m["samples"]) for m in info(path)["metrics"]]


def by_module(path, *flags):
    return {row["name"]: row["self"] for row in report(path, "--by", "module", *flags)["rows"] if row["self"]}


def two_events(**options):
    file = PerfFile((CPU_CLOCK, PAGE_FAULTS), **options)
    file.comm(1, "app", is_exec=True)
    file.mmap(1, 0x1000, 0x1000, "/far/app")
    for i in range(50):
        file.sample(1, [0x1100 + i, 0x1200], period=1000 + i)
    file.sample(1, [0x1300], period=7, event=1)
    return file


TWO_EVENTS = [("cpu-clock:HG", "ns", 51225, 50), ("page-faults:HG", "count", 7, 1)]


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("order, attr_size", [("<", 64), ("<", 136), ("<", 256), (">", 112)])
def test_layouts(order, attr_size, pipe):
    path = two_events(order=order, attr_size=attr_size).write(pipe=pipe)
    assert metrics(path) == TWO_EVENTS
    assert by_module(path) == {"app": 51225}
    assert sonde("dump", path).stdout.count("SAMPLE ") == 51


@needs("zstd")
@pytest.mark.parametrize("kind", [81, 83])
def test_records_straddle_compressed_pieces(kind):
    file = two_events()
    file.compress(kind, piece_size=37)
    assert metrics(file.write()) == TWO_EVENTS


def test_default_metric_has_samples_and_equal_names_stay_apart():
    file = PerfFile((DUMMY, PAGE_FAULTS, CPU_CLOCK, CPU_CLOCK))
    file.sample(1, [1], event=3, period=5)
    file.sample(1, [1], event=2, period=3)
    assert [total for _, _, total, _ in metrics(file.write())] == [3, 0, 5]


def test_group_reads_weigh_by_each_counter():
    file = PerfFile((CPU_CLOCK, PAGE_FAULTS), fields=READ)
    for counters in ((100, 0), (250, 4), (300, 4)):
        file.sample(1, [0x1000], counters=counters)
    assert [(total, samples) for _, _, total, samples in metrics(file.write())] == [(300, 3), (4, 1)]


def test_records_are_applied_in_time_order_across_rounds():
    file = PerfFile()
    file.mmap(1, 0x1000, 0x1000, "/far/first", time=1000)
    file.sample(1, [0x1100], period=10, time=4000)
    file.add(68)
    file.sample(1, [0x1100], period=1, time=2000)
    file.mmap(1, 0x1000, 0x1000, "/far/second", time=3000)
    file.add(68)
    assert by_module(file.write()) == {"first": 1, "second": 10}
    assert by_module("perf.data", "--time", "2us:") == {"second": 10}


def test_processes_of_another_pid_namespace_are_not_taken_for_one():
    file = PerfFile()
    file.comm(0, "one", is_exec=True)
    file.mmap(0, 0x1000, 0x3000, "/far/one")
    file.sample(0, [0x2100], period=7)
    assert by_module(file.write()) == {"[unknown]": 7}
    assert list(rows("perf.data", "--by", "process")) == ["[outside this pid namespace]"]


def test_fork_exec_and_reused_pids():
    file = PerfFile()
    file.comm(1, "shell", is_exec=True)
    file.mmap(1, 0x1000, 0x3000, "/far/shell")
    file.fork(1, 2)
    file.mmap(1, 0x2000, 0x1000, "/far/later")
    file.fork(1, 1, tid=5)
    file.sample(2, [0x2100], period=1)
    file.sample(1, [0x2100], period=10, tid=5)
    file.sample(1, [0x3100], period=100)
    file.comm(2, "child", is_exec=True)
    file.sample(2, [0x2100], period=1000)
    file.fork(1, 2)
    file.sample(2, [0x2100], period=10000)
    assert by_module(file.write()) == {"shell": 101, "later": 10010, "[unknown]": 1000}


def test_chains_stop_at_the_first_address_outside_code():
    file = PerfFile()
    file.mmap(1, 0x1000, 0x1000, "/far/app")
    file.mmap(1, 0x5000, 0x1000, "/far/data", protection=3)
    file.sample(1, [0x1100, 0x1200, 0x5100, 0x1300], kernel=[0xffffffff81000010, 0xffffffff81000020])
    stack, = folded(file.write())
    assert [name.split("+")[0] for name in stack[:3]] == ["[truncated]", "app", "app"]
    assert len(stack) == 5 and all("kernel" in name for name in stack[3:])


def test_binaries_of_another_machine_are_not_taken_from_this_one():
    program = build_with_id("unwind/chain.c", "-O2")
    leaf = symbols(program)["leaf"][0]
    for identity, is_named in ((build_id(program), True), (b"\1" * 20, False), (b"", False)):
        file = PerfFile()
        file.mmap(1, 0x10000, 0x100000, program, identity=identity)
        file.sample(1, [0x10000 + leaf])
        assert ("leaf" in rows(file.write())) == is_named


def test_unknown_records_are_skipped_and_counted():
    file = two_events()
    file.records.insert(3, file.record(55, b"odd size"[:5]))
    file.add(2, file.pack("QQiiQQ", 1, 12, 1, 1, file.time, 1))
    assert metrics(file.write()) == TWO_EVENTS
    assert "unknown types skipped: 1" in sonde("info", "perf.data").stdout
    assert info("perf.data")["quality"]["lost_samples"] == 12


def test_cut_files_give_what_is_readable():
    file = two_events()
    whole = file.file_bytes()
    end = whole.index(file.records[12])
    Path("cut").write_bytes(whole[:end + 20])
    assert "cut short" in sonde("report", "cut", "--format", "json").stderr
    assert report("cut")["samples"] == 10
    Path("killed").write_bytes(whole[:48] + bytes(8) + whole[56:end])
    assert "killed" in sonde("report", "killed", "--format", "json").stderr
    assert report("killed")["samples"] == 10
    Path("tail").write_bytes(whole[:-10])
    assert metrics("tail") == TWO_EVENTS
    for size in (8, 60, 130):
        Path("head").write_bytes(whole[:size])
        assert re.fullmatch(r"sonde: head: .*cut.*; .*\n", sonde("report", "head", status=1).stderr)


@pytest.mark.parametrize("pipe", [False, True])
def test_damage_never_crashes(pipe):
    program = build_with_id("unwind/chain.c", "-O2")
    file = PerfFile((CPU_CLOCK, PAGE_FAULTS), fields=CALLCHAIN | REGS_USER | STACK_USER, registers=0x1c0)
    file.comm(1, "app", is_exec=True)
    file.mmap(1, 0x10000, 0x10000, program, identity=build_id(program))
    file.fork(1, 2)
    for address, _ in symbols(program).values():
        file.sample(2, [0x10000 + address], registers=[2, 0x7008, 0x7000, 0x10000 + address],
                    stack=file.words([0x11100, 0x7008, 0x11080]))
    sound, generator = Path(file.write(pipe=pipe)).read_bytes(), random.Random(1)
    for _ in range(60):
        damaged = bytearray(sound)
        for _ in range(generator.randint(1, 8)):
            damaged[generator.randrange(8, len(sound))] = generator.choice([0, 1, 0x7f, 0xff, generator.randrange(256)])
        Path("damaged").write_bytes(damaged)
        assert sonde(generator.choice(["report", "dump"]), "damaged", status=None).returncode in (0, 1)


@pytest.mark.parametrize("flags", [["-z"], ["-B"], ["--buildid-mmap"], ["--threads"]], ids=" ".join)
@pytest.mark.threaded
def test_this_machines_recordings_have_names(flags):
    perf_record(*flags, "--call-graph", "dwarf", build_with_id("unwind/chain.c", "-O2"))
    stacks = [stack for stack in folded("perf.data") if stack[-1] == "leaf"]
    assert stacks and all(stack[0] == "_start" and stack[-4:-1] == ("main", "outer", "middle") for stack in stacks)


@pytest.mark.parametrize("identity, flags", [("sha1", []), ("sha1", ["-B"]), ("none", [])])
def test_a_program_that_changed_gives_no_names(identity, flags):
    shutil.copy(build("unwind/chain.c", "-O2", f"-Wl,--build-id={identity}"), "app")
    perf_record(*flags, "./app")
    assert "leaf" in rows("perf.data")
    os.utime("perf.data", ns=(0, os.stat("perf.data").st_mtime_ns - 20_000_000))
    Path("app").write_bytes(build("unwind/chain.c", "-O0", f"-Wl,--build-id={identity}").read_bytes())
    assert not {"main", "outer", "middle", "leaf"} & set(rows("perf.data"))


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_a_program_replaced_during_the_run_does_not_lend_its_names(identity):
    first, second = (build("unwind/chain.c", level, f"-Wl,--build-id={identity}") for level in ("-O0", "-O2"))
    perf_record("sh", "-c", f"cp {first} app; ./app; mv app old; cp {second} app; ./app")
    named = rows("perf.data")
    assert 0.2 < named["leaf"]["self"] / report("perf.data")["total"] < 0.7
    assert any(name.startswith("app+0x") for name in named)


def test_periods_match_perfs_own():
    perf_record("-e", "page-faults:u", "-c", "3", build("unwind/chain.c", "-O2"))
    expected = collections.Counter()
    for line in run("perf", "script", "-F", "period,event").stdout.splitlines():
        period, event = line.split()
        expected[event.rstrip(":")] += int(period)
    assert {name: total for name, _, total, _ in metrics("perf.data") if total} == expected


def corpus_files():
    if not CORPUS.is_dir():
        return []
    with open(PUBLIC / "MANIFEST.tsv") as manifest:
        return [(row["file"], row["perf_6.1_samples"]) for row in csv.DictReader(manifest, delimiter="\t")
                if row["file"].startswith("perf-data/") and row["perf_6.1_samples"] != "-"]


@needs_corpus
@pytest.mark.parametrize("name, expected", corpus_files(), ids=[name for name, _ in corpus_files()])
def test_corpus_sample_counts(name, expected):
    counts = {event: samples for event, _, _, samples in metrics(PUBLIC / name) if samples}
    if "; total" in expected:
        pairs = (pair.rsplit("=", 1) for pair in expected.split("; total")[0].split(", "))
        assert {event.split(":")[0]: count for event, count in counts.items()} == {
            event.split(":")[0]: int(count) for event, count in pairs}
    else:
        assert sum(counts.values()) == int(re.search(r"(\d+|no) samples?", expected)[1].replace("no", "0"))


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(name in rest for name in part)


@needs_corpus
def test_simpleperf_symbols_give_its_own_stacks():
    """Its report leaves out the interpreter's frames, and has no names for the kernel's."""
    stacks = folded(PUBLIC / "perf-data/simpleperf-perf_with_jit_symbol.data")
    total = 0
    for line in (PUBLIC / "perf-data/simpleperf-perf_with_jit_symbol.folded").read_text().splitlines():
        frames, weight = line.rsplit(" ", 1)
        names = [name.removesuffix("_[j]") for name in frames.split(";")[1:] if name != "unknown"]
        assert any(stack[0] == names[0] and is_subsequence(names, stack) for stack in stacks), names
        total += int(weight)
    assert sum(stacks.values()) == total


@needs_corpus
def test_simpleperf_bytecode_and_libraries():
    """Demanglers differ in how they spell arguments, and in which names they can read."""
    def plain(names):
        return [re.split("[<(]", name)[0] for name in names if name != "unknown" and not name.startswith("_Z")]

    stacks = [plain(stack) for stack in
              folded(PUBLIC / "perf-data/simpleperf-perf_display_bitmaps.data", "--thread", "31850")]
    text = (PUBLIC / "perf-data/simpleperf-perf_display_bitmaps.UiThread.perf-script").read_text()
    for sample in text.strip().split("\n\n"):
        names = plain(reversed(re.findall(r"^\s+\w+ (.*) \(/\S+\)$", sample, re.MULTILINE)))
        assert any(is_subsequence(names, stack) for stack in stacks), names


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs a 32-bit x86 program")
def test_a_32_bit_stack_passes_through_the_vdso():
    program = build("names/clock32.c", "-m32", "-O2", "-nostdlib", "-static", "-fno-pie")
    if run("env", program, status=None).returncode != 0:
        pytest.skip("this kernel runs no 32-bit programs")
    perf_record("--call-graph", "dwarf", program)
    stacks = [stack for stack in folded("perf.data") if "vdso" in stack[-1] or stack[-1] == "__kernel_vsyscall"]
    assert set(stacks) == {("_start", "run", "ask_kernel", "__kernel_vsyscall")}


@needs("strace")
@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer does not work under ptrace")
def test_many_processes_share_the_work_on_a_binary_and_each_warning():
    program = Path("app").resolve()
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-Wl,--build-id", PROGRAMS / "names/chain.c", "-o", program)
    os.remove("app-chain.dwo")
    start, size = symbols(program)["outer"]

    def report_of(processes):
        file = PerfFile()
        for pid in range(1, processes + 1):
            base = pid << 32
            file.comm(pid, "app", is_exec=True)
            file.mmap(pid, base, 1 << 20, program, identity=build_id_of_program)
            file.mmap(pid, base + (1 << 20), 4096, "/absent/library.so", identity=b"some id")
            file.mmap(pid, base + (2 << 20), 4096, "/absent/jit-7.dump")
            for address in (start + pid % size, 1 << 20):
                file.sample(pid, [base + address])
            file.add(9, b"damaged.")
            file.add(60)
        result = run("strace", "-f", "-o", "calls", "-e", "trace=execve,openat", SONDE, "report", file.write())
        return result.stdout + result.stderr, Path("calls").read_text()

    build_id_of_program = build_id(program)
    (few, calls_for_few), (many, calls) = report_of(2), report_of(500)
    assert calls.count("execve(") == 1
    assert calls.count(f'"{program}"') == calls_for_few.count(f'"{program}"') == 1
    for warning in "no names in library.so", "chain.dwo", "jit-7.dump", "Damaged records", "unknown types":
        assert 0 < many.split("Verdict")[1].count(warning) == few.split("Verdict")[1].count(warning), many


@needs("strace")
@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer does not work under ptrace")
def test_inlined_frames_need_no_other_program():
    program = build_with_id("names/private.cpp", "-O2", "-g")
    path = profile_of(program, [start + i for start, size in symbols(program).values() for i in range(size)] * 3)
    stacks = run(shutil.which("strace"), "-f", "-o", "calls", SONDE, "export", path, "--to", "folded", env={"PATH": ""})
    assert any(line.count(";") > 1 for line in stacks.stdout.splitlines())
    calls = Path("calls").read_text()
    assert calls.count("execve(") == 1 and "fork(" not in calls and "SIGCHLD" not in calls


@needs("zstd")
def test_records_that_expand_without_end_are_given_up_on():
    file = two_events()
    file.compress(81, piece_size=60000)
    kept, file.records = file.records, [file.record(68, b"") * 1_000_000]
    file.compress(81, piece_size=60000)
    file.records = kept + file.records * 1000
    assert "expand more than any recording" in sonde("report", file.write()).stdout.replace("\n", " ")
    assert metrics("perf.data") == TWO_EVENTS
