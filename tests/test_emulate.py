"""`sonde emulate` as a command: exact and repeatable counts, processes, options, failures and firmware."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support import (NOBODY, ROOT, SONDE, build, folded, info, needs, needs_emulator, needs_root, report, rows, run,
                     sonde)

HOST_QEMU = f"qemu-{os.uname().machine}"
PROFILE = "profile.sonde"
pytestmark = needs(HOST_QEMU)
on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="for x86-64 hosts")


def scenarios(*flags, **options):
    return build("emulate/scenarios.c", "-O2", "-g", *flags, **options)


def emulate(*arguments, **options):
    return sonde("emulate", "-q", *arguments, **options)


def total(path=PROFILE):
    return report(path)["total"]


def script(name, text):
    Path(name).write_text(text)
    os.chmod(name, 0o755)
    return f"./{name}"


def callgrind_costs(program, *arguments):
    """Instructions by address, in the program's own functions."""
    run("valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--skip-plt=no",
        "--compress-strings=no", "--callgrind-out-file=callgrind.out", program, *arguments)
    costs, module, is_call_cost = Counter(), None, False
    for line in Path("callgrind.out").read_text().splitlines():
        if line.startswith("ob="):
            module = line[3:]
        elif line.startswith("0x") and not is_call_cost and module == str(program):
            costs[int(line.split()[0], 16)] += int(line.split()[1])
        is_call_cost = line.startswith("calls=")
    return costs


@on_x86
@needs("valgrind")
def test_counts_equal_callgrinds_at_every_address():
    command = [scenarios("-no-pie"), "fib", "tail", "cold", "fibers", "awkward"]
    emulate("--", *command)
    ours = {int(row["address"], 16) if isinstance(row["address"], str) else row["address"]: row["self"]
            for row in report(PROFILE, "--by", "address")["rows"] if row["module"] == "scenarios" and row["self"]}
    theirs = callgrind_costs(*command)
    assert len(theirs) > 200 and {address: ours.get(address) for address in theirs} == dict(theirs)


def test_a_recursion_with_two_calls_keeps_one_context_for_each_depth():
    emulate("--max-contexts", "20000", "--", scenarios(), "fib")
    assert rows(PROFILE)["fib"]["calls"] == 57313
    assert sorted(stack.count("fib") for stack in folded(PROFILE) if stack[-1] == "fib") == list(range(1, 23))
    assert info(PROFILE)["quality"]["complete_stacks"] == 1


@pytest.mark.parametrize("budget", [1, 1500])
def test_functions_and_edges_stay_exact_past_the_budget(budget):
    command = ["--", scenarios(), "fib", "tail", "fibers", "cold", "fault", "parts"]
    emulate("-o", "whole", *command)
    assert "budget" in sonde("emulate", "-o", "merged", "--max-contexts", budget, *command).stderr
    assert info("merged")["quality"]["complete_stacks"] < 1

    def figures(path):
        return {(row["module"], row["name"]): [row.get(key) for key in ("self", "total", "calls", "calls_made")]
                for row in report(path, "--no-inline")["rows"]}

    assert figures("merged") == figures("whole")
    for function in "fib", "is_even", "split", "whole":
        whole, merged = (report(path, "--no-inline", "--function", function) for path in ("whole", "merged"))
        assert (merged["callers"], merged["callees"]) == (whole["callers"], whole["callees"])


@pytest.mark.parametrize("qemu", [pytest.param(name, marks=needs(name))
                                  for name in ("qemu-aarch64", "qemu-execve-aarch64")])
def test_totals_repeat_and_the_settings_are_recorded(qemu):
    program, totals, addresses = scenarios(compiler="aarch64-linux-gnu-gcc"), set(), set()
    for _ in range(4):
        addresses.add(emulate("--qemu", qemu, build("emulate/addresses.c", compiler="aarch64-linux-gnu-gcc")).stdout)
        emulate("--qemu", qemu, "--", program, "fib", "itself")
        totals.add(total())
    assert len(addresses) == 1
    assert len(totals) == 1 and rows(PROFILE)["split"]["calls"] == 20
    text = sonde("info", PROFILE).stdout
    assert re.search(r"qemu_version +(\S+)", text)[1] in run(qemu, "--version").stdout.split()
    assert all(name in text for name in ("qemu_cpu", "qemu_seed", "address_randomization"))


@pytest.mark.threaded
def test_threads_are_counted_apart_and_named():
    emulate("--", scenarios(), "threads")
    threads = [row for row in report(PROFILE, "--by", "thread", "--focus", "^work$")["rows"] if row["self"]]
    assert len({row["self"] for row in threads}) == 1 and len(threads) == 12
    assert all("busy" in row["name"] for row in threads) and rows(PROFILE)["work"]["calls"] == 12000


def test_only_counts_inside_the_named_functions():
    emulate("-o", "all", "--", scenarios(), "cold", "threads")
    emulate("--only", "^split$", "--only", "^worker$", "--", scenarios(), "cold", "threads")
    assert all("split" in stack or "worker" in stack for stack in folded(PROFILE))
    assert rows(PROFILE)["split"] == rows("all")["split"] and rows(PROFILE)["work"] == rows("all")["work"]
    assert "matches --only" in sonde("emulate", "--only", "absent", "--", scenarios()).stderr
    assert "inlined in run_cold" in sonde("emulate", "--only", "^inlined_", "--", scenarios(), "cold").stderr


def test_functions_that_never_ran():
    emulate("--", scenarios(), "cold")
    names = set(rows(PROFILE, "--never-run"))
    assert {"unused_function", "fib"} <= names
    assert not {"split", "complain", "main", "inlined_function", "printf"} & names


@pytest.mark.threaded
def test_a_timeline_agrees_with_the_counts():
    emulate("--timeline", "--", scenarios(), "regions")
    events = json.loads(sonde("export", PROFILE, "--to", "chrome").stdout)["traceEvents"]
    assert {"resumed", "done", "outer", "inner", "work"} <= {event.get("name") for event in events}
    between = folded(PROFILE, "--time", "resumed:done", "--no-inline")
    assert sum(cost for stack, cost in between.items() if stack[-1] == "work") == rows(PROFILE)["work"]["self"]
    assert not any("outer" in stack for stack in folded(PROFILE, "--native-only"))


def test_the_program_sees_what_it_would_under_plain_qemu():
    command = ["/bin/sh", "-c", 'echo "$0" "$@" /proc/self/fd/*; export -p; read -r line; echo "$line" >&2; exit 3',
               "a,b", "-x", ""]
    plain, measured = run(HOST_QEMU, *command, input="in\n", status=3), emulate("--", *command, input="in\n", status=3)
    assert (measured.stdout, measured.stderr) == (plain.stdout, plain.stderr)


def test_the_programs_own_limit_on_arenas_reaches_it():
    assert "MALLOC_ARENA_MAX=3\n" in emulate("--", "env", "env", env={"MALLOC_ARENA_MAX": "3"}).stdout


@needs("qemu-aarch64")
def test_a_static_qemu_is_passed_over():
    os.mkdir("bin")
    shutil.copy(scenarios("-static"), "bin/qemu-aarch64")
    path = {"PATH": f"{os.path.abspath('bin')}:{os.environ['PATH']}"}
    os.symlink(shutil.which("qemu-aarch64"), "bin/qemu-execve-aarch64")
    emulate("--", scenarios(compiler="aarch64-linux-gnu-gcc"), "cold", env=path)
    assert rows(PROFILE)["split"]["calls"] == 20


@needs_root
@pytest.mark.parametrize("mode, is_shown", [(0o644, True), (0o640, False)])
def test_root_reads_only_what_a_program_that_drops_its_rights_could(public, mode, is_shown):
    shutil.copy(build("emulate/library.c", "-g", "-shared", "-fPIC", "-DINNER=secret"), "library.so")
    run("objcopy", "--only-keep-debug", "library.so", "library.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=library.debug", "library.so")
    os.chown("library.so", NOBODY["user"], NOBODY["group"])
    os.chmod("library.debug", mode)
    emulate("--", build("emulate/drops_rights.c"), "./library.so")
    assert "entry" in rows(PROFILE) and ("secret" in rows(PROFILE)) == is_shown


def test_a_preloaded_library_reaches_the_program_and_not_qemu():
    library = build("emulate/library.c", "-shared", "-fPIC", "-DINNER=inner", name="preloaded.so")
    result = emulate("--", "env", f"LD_PRELOAD={library}", "LD_DEBUG=files", scenarios())
    assert "preloaded.so" in result.stderr and "sonde-qemu.so" not in result.stderr
    assert any(row["module"] == "preloaded.so" for row in report(PROFILE)["rows"])


@needs("qemu-aarch64")
def test_scripts_pipelines_and_other_cpus_are_followed():
    foreign = scenarios(compiler="aarch64-linux-gnu-gcc", name="foreign")
    inner = script("in,ner", f"{foreign} cold\n")
    outer = script("outer", f'#! /bin/sh -e \n./missing 2>/dev/null || echo $?\n{inner} | env -i {scenarios()} cold\n')
    assert emulate("--", outer).stdout == "127\n"
    assert [row["calls"] for row in report(PROFILE)["rows"] if row["name"] == "split"] == [20, 20]
    names = " ".join(row["name"] for row in report(PROFILE, "--by", "process")["rows"])
    assert all(name in names for name in ("outer", "foreign", "env", "scenarios"))
    emulate("--", inner)
    assert rows(PROFILE)["split"]["module"] == "foreign"


@needs_emulator
def test_the_program_outlives_a_killed_sonde():
    os.mkfifo("gate")
    program = script("slow", "#!/bin/sh\necho $$; read x < gate; i=0\n"
                     "while [ $i -lt 3000 ]; do i=$((i+1)); done; echo finished\n")
    with subprocess.Popen([SONDE, "emulate", "--", program], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGKILL)
        process.wait()
        Path("gate").write_text("\n")
        assert process.stdout.read() == "finished\n"


@on_x86
def test_an_instruction_that_qemu_lacks_is_named():
    for command in [scenarios(), "avx512"], ["/bin/sh", "-c", f"{scenarios()} avx512; exit 132"]:
        message = " ".join(sonde("emulate", "--", *command, status=132).stderr.split())
        assert re.search(r"`vpaddd zmm2, zmm1, zmm0` \(AVX.?512.*\) in run_avx512", message)
        assert rows(PROFILE)["after"]["calls"] == 1


@needs_emulator
def test_failures_name_the_cure_and_keep_the_old_profile(tmp_path):
    def refusal(*arguments, status=125, **options):
        Path(PROFILE).write_text("old")
        message = emulate(*arguments, status=status, **options).stderr.splitlines()[-1]
        assert Path(PROFILE).read_text() == "old"
        return message

    program = scenarios()
    assert "not found" in refusal("no-such-program", status=127)
    assert "No such file" in refusal(script("orphan", "#!/no/interpreter\n"), status=127)
    assert "cannot run" in refusal(script("cut", "\x7fELF\0"), status=126)
    assert "package qemu-user" in refusal(program, env={"PATH": str(tmp_path)})
    assert "before running" in refusal("--cpu", "no-such-model", program)
    assert "--machine" in refusal("--max-instructions", "5", program)
    for version in "5.2.0", "11.1.0":
        fake = script("qemu", f"#!/bin/sh\necho {HOST_QEMU} version {version}\n")
        assert f"is QEMU {version}, but" in refusal("--qemu", fake, program)
    assert "without plugins" in refusal("--qemu", script("qemu", "#!/bin/sh\necho unknown option plugin\n"), program)
    homeless = scenarios("-Wl,--dynamic-linker=/lib/ld-absent.so", compiler="aarch64-linux-gnu-gcc")
    assert "libc6-arm64-cross" in refusal(homeless) and "--sysroot" in refusal("--sysroot", ".", homeless)


@pytest.fixture
def firmware(tmp_path):
    for name in "examples/firmware", "include":
        shutil.copytree(ROOT / name, tmp_path / name)
    run("make", "-C", "examples/firmware")
    return ["--machine", "mps2-an385", "examples/firmware/firmware.elf"]


needs_firmware_tools = needs("qemu-system-arm", "arm-linux-gnueabihf-gcc", "make")


@needs_firmware_tools
def test_firmware_with_interrupts_and_tasks(firmware):
    result = emulate(*(f"--qemu-argument={word}" for word in ("-d", "int", "-D", "log")), *firmware)
    assert (result.stdout, result.stderr) == ("done\n", "")
    table, stacks = rows(PROFILE), folded(PROFILE, "--no-inline")
    taken = Counter(re.findall(r"taking pending \w+ exception (\d+)", Path("log").read_text()))
    assert (table["on_switch"]["calls"], table["on_tick"]["calls"]) == (taken["14"], taken["15"]) and taken["15"] > 50
    assert table["on_switch"]["self"] == 7 * taken["14"] and table["on_tick"]["self"] % taken["15"] == 0
    assert {stack[0] for stack in stacks} == {"reset", "checksum_task", "report_task"}
    assert not any("on_tick" in stack[:-1] or stack.count("on_switch") > 1 for stack in stacks)
    # Each task makes 200 calls to one function, whose loop runs four times as long for the first.
    long, short = stacks["checksum_task", "crc32"], stacks["report_task", "short checksums", "crc32"]
    assert (long - short) % (200 * (256 - 64)) == 0 and short % 200 == 0 and 3.8 < long / short < 4
    mnemonics = json.loads(sonde("mix", "--format", "json").stdout)["rows"]
    assert "[no address]" not in {row["name"] for row in mnemonics}, "instructions inside the zone are known"
    first = total()
    emulate(*firmware)
    assert total() == first and "finished" in sonde("dump", PROFILE).stdout


@needs_firmware_tools
def test_stripped_firmware_has_the_same_stacks(firmware):
    run("arm-linux-gnueabihf-strip", "-o", "stripped", firmware[-1])
    emulate("-o", "named", *firmware)
    emulate(*firmware[:-1], "stripped")
    names = {f"stripped+{row.get('address')}": name for name, row in rows("named", "--no-inline").items()}
    stacks = {tuple(names.get(name, name) for name in stack): weight for stack, weight in folded(PROFILE).items()}
    stacks["report_task", "exit_by_semihosting"] = stacks.pop(("exit_by_semihosting",))  # A tail call.
    assert stacks == folded("named", "--no-inline")


@needs_firmware_tools
def test_firmware_stops_at_a_limit(firmware):
    emulate("--max-instructions", "12345", *firmware)
    assert total() == 12345
    start = time.monotonic()
    assert "--duration" in sonde("emulate", "-d", "0.2", "--qemu-argument=-S", *firmware).stderr
    assert time.monotonic() - start >= 0.2
    assert "not Cortex-M firmware" in emulate("--machine", "mps2-an385", scenarios(), status=126).stderr


@needs_firmware_tools
@pytest.mark.parametrize("board, cpu, level", [("mps2-an385", "cortex-m3", "-O2"), ("mps2-an386", "cortex-m0", "-O0")])
def test_nested_interrupts_and_tasks_that_share_their_code(board, cpu, level):
    image = build("emulate/nested.c", f"-mcpu={cpu}", "-mthumb", "-mfloat-abi=soft", level, "-ffreestanding",
                  "-fno-pie", "-nostdlib", "-static", "-Wl,--build-id=none",
                  "-T", ROOT / "examples/firmware/firmware.ld", compiler="arm-linux-gnueabihf-gcc")
    emulate("--machine", board, image, status=7)
    stacks, table = folded(PROFILE), rows(PROFILE)
    tasks = "(first|second)( shared( spin)?)?"
    switch, service, tick = "( on_switch( choose)?)?", "( on_service( serve( spin)?)?)?", "( on_tick( count_tick)?)?"
    assert all(re.fullmatch(f"(reset( prepare)?|{tasks}( leave)?){switch}{service}{tick}", " ".join(stack))
               for stack in stacks)
    assert any("on_service" in stack and "on_tick" in stack for stack in stacks)
    assert stacks["second", "shared", "spin"] == stacks["first", "shared", "spin"]
    assert (table["on_service"]["calls"], table["spin"]["calls"], table["shared"]["calls"]) == (600, 1200, 2)
