"""The commands in the README and the manual work. Each page's blocks run in order, among stand-ins for the programs and
files that they name. A command that would reach beyond the test's own folder and processes is only parsed."""
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from perf_file import CPU_CLOCK, PAGE_FAULTS, PerfFile
from support import PROGRAMS, ROOT, SONDE, build, needs, run, sonde

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
# What follows "sonde", up to the end of that command.
ARGUMENTS = re.compile(r"""(?:^|[\s(/])sonde +((?:'[^']*'|"[^"]*"|[^|<>;&#)\n])+)""")
ONLY_PARSED = re.compile(r"""
    :// | --(url|push|debuginfod) | \bsonde\ push | \b(ssh|scp|sudo|docker|kubectl)\b  # Other machines and users
    | \ (-a|--all)\b                                                                  # Other people's processes
    | [\ =]['"]?[/~]                                                                  # Files outside the folder
    | \b[A-Z]{3,}\b(?![^{]*})(?<!SUMMARY) | \$\d                                      # Placeholders
    """, re.X)
STAND_INS = {
    "less": "cat",
    "mpirun": 'shift 2; for rank in 0 1; do OMPI_COMM_WORLD_RANK=$rank "$@" || exit; done',
    "perf": """case $1 in record) cat perf.pipe;; *) printf 'app 7 1.0: 1 cycles:\\n\\t10 main (/app)\\n\\n';; esac""",
}


def block_lines(page):
    for language, text in BLOCK.findall(page.read_text()):
        lines = text.replace("\\\n", " ").splitlines()
        if any(line.startswith("$ ") for line in lines):  # The rest is output.
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        if language in ("", "sh", "console", "ini"):
            yield from (line.split(" # ")[0].strip() for line in lines if ARGUMENTS.search(line))


def parse(arguments):
    """With --help, Sonde checks every option and does nothing else."""
    words = shlex.split(arguments)
    if words[0].startswith("-"):
        return sonde(*words, status=None)
    return sonde(words[0], "--help", *words[1:], status=None)


@pages
def test_every_command_and_option_exists(page):
    for line in block_lines(page):
        for arguments in ARGUMENTS.findall(line):
            assert parse(arguments).stderr == "", line
    for quoted in re.findall(r"`([^`]*)`", BLOCK.sub("", page.read_text())):
        for arguments in ARGUMENTS.findall(quoted.replace("\\|", "|")):
            # Prose may leave a value out, or put a placeholder for it.
            assert "unknown" not in parse(arguments).stderr, quoted


def test_the_examples_in_the_help_parse():
    for command in re.findall(r"^  (\w+)  +\S", sonde("--help").stdout, re.M):
        examples = ARGUMENTS.findall(sonde(command, "--help").stdout.split("Example:")[1])
        assert examples and [parse(arguments).stderr for arguments in examples] == [""] * len(examples)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    for name in ("bin", "build", "symbols"):
        (folder / name).mkdir()
    program = build("docs/stand_in.c", "-O1", "-g")
    for name in "app bench load server solver bin/java bin/make bin/node bin/python3".split():
        shutil.copy(program, folder / name)
    for name, script in STAND_INS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    (folder / "bin" / "sonde").symlink_to(SONDE)
    shutil.copy(PROGRAMS / "docs" / "stand_in.c", folder / "app.c")
    for name in ("examples", "include"):
        shutil.copytree(ROOT / name, folder / name)

    options = {"cwd": folder, "env": {"XDG_CACHE_HOME": str(folder / "cache")}}
    sonde("emulate", "--timeline", "./app", **options)
    for name in "before.sonde after.sonde profile.sonde.old rank0.sonde rank1.sonde".split():
        shutil.copy(folder / "profile.sonde", folder / name)
    for form, name in [("pprof", "cpu.pb.gz"), ("callgrind", "callgrind.out.1"), ("callgrind", "callgrind.out.2")]:
        sonde("export", "--to", form, "-o", name, **options)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    recording = PerfFile(events=(CPU_CLOCK, PAGE_FAULTS))
    recording.mmap(7, 0x10000, 0x1000, "/app")
    for event in (0, 1):
        recording.sample(7, [0x10001], event=event)
    recording.write(folder / "perf.data")
    recording.write(folder / "perf.pipe", pipe=True)
    return folder


def build_firmware():
    """False where the tools for it are absent."""
    if not (shutil.which("arm-linux-gnueabihf-gcc") and shutil.which("qemu-system-arm")):
        return False
    run("make", "-C", "examples/firmware")
    return bool(shutil.copy("examples/firmware/firmware.elf", "."))


@needs(f"qemu-{os.uname().machine}")
@pytest.mark.parametrize("page", [page for page in PAGES if any(block_lines(page))], ids=lambda page: page.name)
def test_the_commands_run(page, stand_ins):
    shutil.copytree(stand_ins, ".", symlinks=True, dirs_exist_ok=True)
    env = {"PATH": f"{Path.cwd() / 'bin'}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary.md"}
    for line in block_lines(page):
        if ONLY_PARSED.search(line) or ("--machine" in line and not build_firmware()):
            continue
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
            # A recording by pid gets a process of the test's own, and a short time.
            line = re.sub(r" (-p|--pid)[ =]?\d[\d,]*( -d \S+)?", f" -p {target.pid} -d 0.1", line)
            run("bash", "-e", "-o", "pipefail", "-c", line, env=env)
