"""The HTML report, the SVG flame graph and `sonde view`. The checks in the browser are in tests/web."""
import os
import random
import re
import shutil
import stat
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from support import ROOT, SANITIZED, SONDE, build, run, sonde

SMALL = """main;parse;lex 350
main;parse;copy 150
main;parse 100
main;emit;copy 200
main;emit 100
[truncated];copy 100
"""

HOSTILE_NAMES = [b"</script><script>alert(1)</script>", b"<img src=x onerror=alert(1)>", b"\"double\" 'single' &amp",
                 b"bad \xff\xfe bytes", b"<!--", b"]]>", b"\xef\xbf\xbf", b"__proto__", b"</noscript></title>"]

GRAPH = """pid: 7
thread: 1
events: Steps Misses
ob=app
fn=main
1 10 1
cfn=middle
calls=2 5
2 70 9
cfn=leaf
calls=1 9
3 20 4
fn=middle
5 30 2
cfn=leaf
calls=6 9
6 40 7
fn=leaf
9 60 11

part: 2
thread: 2
events: Steps Misses
ob=app
fn=middle
5 8 1
cfn=leaf
calls=3 9
6 5 2
fn=leaf
9 5 2
"""


def export(profile, *flags, to="html", name=None):
    page = Path(name or Path(profile).with_suffix(f".{to}"))
    sonde("export", profile, "--to", to, "-o", page, *flags)
    return page


def write(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def write_hostile():
    return write("hostile.folded", b"".join(b"main;%s 10\n" % name for name in HOSTILE_NAMES))


def write_deep():
    return write("deep.folded", "main;" + "down;again;" * 4999 + "bottom 70\nmain;other 30\n")


def export_made_up_profiles():
    chance = random.Random(1)
    tangled = ([*["[truncated]"] * (index % 9 == 0), *chance.choices("abcdefg", k=chance.randint(1, 9))]
               for index in range(400))
    export(write("tangled.folded", "".join(f"{';'.join(stack)} {chance.randint(1, 99)}\n" for stack in tangled)))
    tail = ";".join("ab" * 1000)
    huge = "".join(f"main;f{index // 50};g{index % 50};{tail} {1 + index % 7 * 100}\n" for index in range(2050))
    export(write("huge.folded", huge))
    export(write("small.folded", SMALL))
    export(write("graph.callgrind", GRAPH))
    halves = {"first": 1125, "second": 3375, "third": 13500}
    export(write("halves.script", "".join(f"app 1 1.0: {ns} cpu-clock:\n\t10 {name} (/app)\n\n"
                                          for name, ns in halves.items())))
    export(write_hostile())
    export(write_hostile(), to="svg")
    export(write_deep())
    write("before.folded", "main;slower 4000\nmain;steady 3000\nmain;faster 2500\nmain;removed 1000\n")
    write("after.folded", "main;slower 6000\nmain;steady 3010\nmain;faster 1000\n")
    write("diff.html", sonde("diff", "before.folded", "after.folded", "--format", "html").stdout)


def export_measured_profiles():
    program = shutil.copy(build("web/sorter.c", "-O2", "-g", "-pthread"), "sorter")
    sonde("record", "-o", "sampled.sonde", "--", f"./{program}", 600000)
    if shutil.which(f"qemu-{os.uname().machine}"):
        sonde("emulate", "-o", "emulated.sonde", "--", f"./{program}", 100)
        export("emulated.sonde")
    os.remove(program)  # A page needs nothing but the profile and, for --source, the source.
    export("sampled.sonde")
    export("sampled.sonde", "--source", name="with-source.html")
    traceable = build("web/sorter.c", "-O2", "-g", "-pthread", *sonde("trace", "--flags", "gcc").stdout.split())
    sonde("trace", "--timeline", "-o", "traced.sonde", "--", traceable, 5000)
    export("traced.sonde")
    export("traced.sonde", "--ignore", "merge", name="ignored.html")


def test_pages_in_a_browser():
    export_made_up_profiles()
    export_measured_profiles()
    if SANITIZED:
        pytest.skip("the pages were written; the browser adds nothing to a sanitized run")
    if not (shutil.which("node") and shutil.which("chromium") and (ROOT / "node_modules/playwright-core").is_dir()):
        pytest.skip("needs node, chromium and `npm ci`")
    result = run("node", "--test-reporter=spec", ROOT / "tests/web/page.test.js", env={"SONDE": str(SONDE)},
                 status=None, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr


def test_page_forbids_everything_but_its_own_code():
    page = export(write_hostile()).read_text()
    policy = re.search(r'Content-Security-Policy" content="([^"]*)"', page)[1]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert "<script>alert" not in page and "<img" not in page


def test_page_holds_sums_and_not_samples():
    few = export(write("few.folded", SMALL)).stat().st_size
    assert export(write("many.folded", SMALL * 20000)).stat().st_size < few + 200


def boxes(picture):
    """{title: (left, top, width)}"""
    groups = ElementTree.parse(picture).iterfind("{*}g")
    return {group.findtext("{*}title"): tuple(float(group.find("{*}rect").get(key)) for key in ("x", "y", "width"))
            for group in groups}


def test_svg_boxes_are_as_wide_as_their_cost_and_stand_on_their_callers():
    drawn = boxes(export(write("small.folded", SMALL), to="svg"))
    whole, parse, emit = drawn["all (1,000, 100.0%)"], drawn["parse (600, 60.0%)"], drawn["emit (300, 30.0%)"]
    assert parse[2] / whole[2] == pytest.approx(0.6, abs=0.002)
    assert emit[0] == pytest.approx(parse[0] + parse[2], abs=1) and emit[1] == parse[1] < whole[1]
    copy, cut = drawn["copy (100, 10.0%)"], drawn["[truncated] (100, 10.0%)"]
    assert copy[0] == cut[0] and copy[1] < cut[1]
    assert len(drawn) == 9


def test_svg_keeps_names_as_text():
    titles = boxes(export(write_hostile(), to="svg"))
    assert "</script><script>alert(1)</script> (10, 11.1%)" in titles
    assert r"bad \xff\xfe bytes (10, 11.1%)" in titles
    assert len(titles) == len(HOSTILE_NAMES) + 2


def test_svg_of_a_deep_stack_is_cut_and_says_so():
    picture = export(write_deep(), to="svg")
    assert "deeper than 119 are not drawn" in picture.read_text() and picture.stat().st_size < 100000


def test_view_prints_a_private_page_when_there_is_no_display():
    write("small.folded", SMALL)
    page = Path(sonde("view", "small.folded", umask=0).stdout.strip())
    assert page.read_text().startswith("<!DOCTYPE html>")
    assert stat.S_IMODE(page.stat().st_mode) == 0o600 and stat.S_IMODE(page.parent.stat().st_mode) == 0o700
    assert sonde("view", "small.folded").stdout.strip() == str(page)


def test_view_keeps_only_recent_pages():
    pages = [Path(sonde("view", write(f"{index}.folded", SMALL)).stdout.strip()) for index in range(13)]
    assert len(list(pages[0].parent.iterdir())) == 10 and pages[-1].exists()


def test_view_with_no_home_refuses_a_planted_link(tmp_path):
    write("small.folded", SMALL)
    homeless = {"HOME": "", "XDG_CACHE_HOME": "", "TMPDIR": str(tmp_path)}
    folder = tmp_path / f"sonde-pages-{os.geteuid()}"
    folder.symlink_to(tmp_path)
    assert "name a file with -o" in sonde("view", "small.folded", env=homeless, status=1).stderr
    folder.unlink()
    assert Path(sonde("view", "small.folded", env=homeless).stdout.strip()).parent == folder


def test_view_hands_the_page_to_the_browser(tmp_path):
    os.mkfifo("opened")
    write("browser.sh", 'echo "$@" > opened')
    result = sonde("view", write("small.folded", SMALL), "-o", "a page.html", env={"BROWSER": "sh browser.sh --new"})
    assert run("cat", "opened").stdout == f"--new {tmp_path.resolve()}/a page.html\n" and not result.stderr
    assert "cannot run no-such-browser" in sonde("view", "small.folded", env={"BROWSER": "no-such-browser"}).stderr
