"""sonde mix, on programs whose instructions are known."""
import csv
import json
import shutil
from pathlib import Path

import pytest
from support import PROGRAMS, build, needs, report, sonde

FUSED = 12345
TARGETS = {
    "x86_64": ("gcc", ["-mfma"], "vfmadd", "FMA"),
    "i386": ("i686-linux-gnu-gcc", ["-mfma", "-mfpmath=sse"], "vfmadd", "FMA"),
    "aarch64": ("aarch64-linux-gnu-gcc", [], "fmadd", "FP"),
    "thumb": ("arm-linux-gnueabihf-gcc", ["-mfpu=neon-vfpv4", "-mthumb"], "vfma.f64", "VFP"),
    "arm": ("arm-linux-gnueabihf-gcc", ["-mfpu=neon-vfpv4", "-marm"], "vfma.f64", "VFP"),
    "riscv64": ("riscv64-linux-gnu-gcc", [], "fmadd.d", "D"),
}
needs_qemu = needs("qemu-x86_64")


def mix(*flags, path="profile.sonde"):
    result = json.loads(sonde("mix", path, "--format", "json", *flags).stdout)
    costs = [row["self"] for row in result["rows"]]
    assert sum(costs) == result["total"] and costs == sorted(costs, reverse=True)
    return result


def costs(*flags):
    return {row["name"]: row["self"] for row in mix(*flags)["rows"]}


def emulate(target, *flags):
    """Runs a copy of the program, which is then gone."""
    compiler, target_flags, _, _ = TARGETS[target]
    shutil.copy(build("inspect/fma.c", "-g", *target_flags, *flags, compiler=compiler), "fma")
    sonde("emulate", "-q", "./fma")
    Path("fma").unlink()


@needs_qemu
@pytest.mark.parametrize("target", TARGETS)
def test_known_instructions_are_counted_exactly(target):
    emulate(target, "-O1", "-static")
    _, _, mnemonic, extension = TARGETS[target]
    for by in "mnemonic", "instruction":
        counts = costs("--focus", "^fuse$", "--by", by)
        assert [cost for name, cost in counts.items() if name.startswith(mnemonic)] == [FUSED]
    assert costs("--focus", "^fuse$", "--by", "class")["scalar float"] == FUSED
    assert costs("--focus", "^fuse$", "--by", "extension")[extension] >= FUSED
    whole = mix()
    assert whole["total"] == report("profile.sonde")["total"]
    assert sum(row["self"] for row in whole["rows"] if row["name"].startswith("[")) < whole["total"] / 200

    line = 1 + (PROGRAMS / "inspect/fma.c").read_text().split("fused line")[0].count("\n")
    listing = json.loads(sonde("annotate", "fuse", "--format", "json").stdout)["instructions"]
    assert [(row["line"], row["total"]) for row in listing if row["text"].startswith(mnemonic)] == [(line, FUSED)]


@needs_qemu
@pytest.mark.parametrize("target, flags, width", [("x86_64", ["-mavx2"], 256), ("aarch64", [], 128)])
def test_it_says_whether_a_loop_vectorised(target, flags, width):
    for optimisation, expected in ("-ftree-vectorize", 1), ("-fno-tree-vectorize", 0):
        emulate(target, "-O3", "-static", optimisation, *flags)
        result = mix("--focus", "^scale$", "--by", "class")
        assert result["float_vector_share"] == expected
        assert (f"vector {width}-bit" in [row["name"] for row in result["rows"]]) == bool(expected)
    assert "0.0% of arithmetic is vector" in sonde("mix", "--focus", "^scale$").stdout


@needs_qemu
def test_parts_agree_with_the_report():
    emulate("x86_64", "-O1")
    for per, key in ("function", "function"), ("module", "module"), ("thread", "tid"), ("process", "pid"):
        result = mix("--per", per)
        expected = [row["self"] for row in report("profile.sonde", "--by", per)["rows"] if row["self"]]
        assert [part["total"] for part in result["parts"]] == expected
        assert all(key in row for row in result["rows"])
    assert "fuse, fma" in sonde("mix", "--per", "function").stdout
    table = csv.DictReader(sonde("mix", "--format", "csv").stdout.splitlines())
    assert sum(int(row["self"]) for row in table) == result["total"]

    own = sum(row["self"] for row in mix("--per", "module")["rows"] if row["module"] == "fma")
    assert costs("--no-system")["[hidden code]"] == result["total"] - own


def test_samples_come_with_a_warning_and_outlive_the_binary():
    shutil.copy(build("inspect/inlined.c", "-O2", "-g"), "inlined")
    sonde("record", "-q", "./inlined", "50000000")
    Path("inlined").unlink()
    result = mix("--by", "class")
    assert result["rows"][0]["name"] in ("integer", "branch", "move") and not result["exact"]
    assert "just after a slow instruction" in sonde("mix").stdout


def test_cost_with_no_instruction_has_its_own_row():
    Path("stacks").write_text("main;f 7\n")
    assert mix(path="stacks")["rows"] == [{"name": "[no address]", "self": 7}]
    Path("script").write_text("app 7 1.0: 1000 cpu-clock:\n\t1040 f+0x1 (/absent/app)\n\n")
    assert mix(path="script")["rows"][0]["name"] in ("[unknown bytes]", "[no address]")
