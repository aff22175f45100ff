"""The verdict under each report says how much is missing, why, and what to do."""
import platform
import re

import pytest
from perf_file import PerfFile
from support import build, folded, info, run, share, sonde

PROFILE = "profile.sonde"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 assembly")
def test_broken_stacks_have_one_root_a_module_and_a_cure():
    summary = sonde("record", build("record/no_tables.c", "-O2")).stderr
    stacks, quality = folded(PROFILE), info(PROFILE)["quality"]
    assert {stack[:2] for stack in stacks if "opaque" in stack} == {("[truncated]", "opaque")}
    assert 1 - quality["complete_stacks"] == pytest.approx(share(stacks, lambda s: s[0] == "[truncated]"), abs=1e-3)
    worst = quality["shortfalls"][0]
    assert worst["share"] > 0.5 and "no_tables" in worst["cause"] and ".cfi" in worst["cure"]
    assert worst["cause"] in " ".join(summary.split())
    assert "some module" in info(PROFILE, "--hide", "opaque")["quality"]["shortfalls"][0]["cause"]


def test_unnamed_modules_are_ranked_with_their_build_ids_and_the_places_tried():
    libraries = [build("record/plugin.c", "-O2", "-shared", "-fPIC", "-s", "-fvisibility=hidden", f"-DNAME={name}",
                       "-Wl,--build-id=0x" + f"{number:02x}" * 20, name=f"lib{name}.so")
                 for number, name in enumerate(["slight", "heavy"], 1)]
    file = PerfFile()
    for number, (library, period) in enumerate(zip(libraries, (1, 99)), 1):
        text = re.search(r"\.text +PROGBITS +\w+ (\w+)", run("readelf", "-SW", library).stdout)[1]
        file.mmap(7, number << 20, 1 << 16, str(library), identity=bytes([number]) * 20)
        file.sample(7, [(number << 20) + int(text, 16)], period=period)
    shortfalls = info(file.write())["quality"]["shortfalls"]
    heavy, slight = (row for row in shortfalls if "no names" in row["cause"])
    assert (heavy["share"], slight["share"]) == (0.99, 0.01) and "libslight.so" in slight["cause"]
    assert f"libheavy.so (build id {'02' * 20})" in heavy["cause"] and ".build-id/02/" in heavy["detail"]


def test_samples_that_a_stalled_recorder_loses_are_counted():
    scenes = build("record/scenes.c", "-O2", "-g", "-pthread")
    script = f"kill -STOP $PPID; {scenes} work 1000; kill -CONT $PPID; {scenes} work 300"
    summary = sonde("record", "--sampler", "perf", "-F", "10000", "sh", "-c", script).stderr
    lost = info(PROFILE)["quality"]["lost_samples"]
    assert lost > 0 and f"{lost:,} samples lost" in summary and "fell behind" in summary
