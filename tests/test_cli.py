"""The command line itself: help, mistakes, exit statuses and bad input."""
import gzip
import os
import re
from pathlib import Path

import pytest
from support import SONDE, needs, report, run, sonde

STACKS = "main;parse 30\nmain;emit 10\n"


def commands():
    return re.findall(r"^  (\w+)  +\S", sonde("--help").stdout, re.M)


def one_line(result):
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_each_help_fits_a_screen_and_has_an_example():
    assert len(commands()) >= 13
    for command in commands():
        text = sonde(command, "--help").stdout
        assert f"\n  sonde {command}" in text.split("Example:")[1]
        assert len(text.splitlines()) <= 40, command
        assert [line for line in text.splitlines() if len(line) > 100] == []
        assert sonde("help", command).stdout == text


def test_mistyped_words_get_suggestions():
    assert "`sonde report`" in one_line(sonde("reprot", status=2))
    assert "`sonde record`" in one_line(sonde("/bin/true", status=2))
    assert "--no-system" in one_line(sonde("report", "--no-sytem", status=2))
    assert "--output" in one_line(sonde("record", "--otuput", "x", "true", status=125))
    assert "function|module" in one_line(sonde("report", "--by", "colour", status=2))
    assert "whole number" in one_line(sonde("report", "-n", "-3", status=2))
    assert "needs a value" in one_line(sonde("report", "--focus", status=2))
    assert "gcc|clang" in one_line(sonde("trace", "--flags", status=125))
    assert "ROWS" in one_line(sonde("report", "-n", status=2))
    assert "--focus" in one_line(sonde("report", "in.folded", "--callers", "parse", status=2))
    assert "folded" in one_line(sonde("export", "--to", "jpeg", status=2))


def test_an_extension_can_name_the_format():
    Path("in.folded").write_text(STACKS)
    sonde("export", "in.folded", "-o", "out.svg")
    assert "<svg" in Path("out.svg").read_text()
    assert "--to html|svg" in one_line(sonde("export", "in.folded", "-o", "out.json", status=2))


@pytest.mark.parametrize("command", ["record", "trace"])
def test_a_program_for_another_cpu_is_not_run_as_a_script(command):
    image = bytearray(Path("/bin/true").read_bytes())
    image[18:20] = (0x7777).to_bytes(2, "little")  # A machine that no emulator claims.
    Path("foreign").write_bytes(image)
    Path("script").write_text("exit 7\n")
    for name in "foreign", "script":
        Path(name).chmod(0o755)
    assert "sonde emulate" in sonde(command, "./foreign", status=126).stderr
    assert not Path("profile.sonde").exists()
    sonde(command, "./script", status=7)


@pytest.mark.parametrize("command", [["report"], ["info"], ["dump"], ["export", "--to", "folded"]])
def test_bad_input_gets_one_line_with_the_file_and_the_cause(command):
    Path("empty").touch()
    Path("folder").mkdir()
    Path("foreign").write_bytes(bytes(range(256)) * 4)
    Path("cut.gz").write_bytes(gzip.compress(STACKS.encode())[:12])
    for name, cause in [("missing", "No such file"), ("empty", "is empty"), ("folder", "directory"),
                        ("foreign", "not a profile"), ("cut.gz", "cut short"), ("/dev/zero", "device")]:
        message = one_line(sonde(*command, name, status=1))
        assert message.startswith(f"sonde: {name}: ") and cause in message and ";" in message
    assert "sonde record" in one_line(sonde(*command, status=1))


def test_a_function_typed_in_place_of_the_file_points_to_focus():
    Path("stacks").write_text(STACKS)
    assert "--focus" in one_line(sonde("report", "--callers", "parse", status=1))
    assert "--focus" in one_line(sonde("report", "stacks", "--callers", "parse", status=2))
    assert "check the path" in one_line(sonde("report", "--callers", "lost.sonde", status=1))


@needs("zstd")
def test_compressed_files_and_pipes_read_like_plain_ones():
    Path("plain").write_text(STACKS)
    Path("two.gz").write_bytes(b"".join(gzip.compress(line.encode()) for line in STACKS.splitlines(keepends=True)))
    run("zstd", "-q", "plain", "-o", "packed")
    assert report("plain")["total"] == 40
    assert report("two.gz") == report("packed") == report("plain")
    assert sonde("export", "-", "--to", "folded", input=STACKS).stdout == "main;emit 10\nmain;parse 30\n"


def test_a_full_disk_is_an_error():
    Path("in").write_text(STACKS)
    for form in ("folded", "sonde"):
        message = one_line(sonde("export", "in", "--to", form, "-o", "/dev/full", status=1))
        assert "/dev/full" in message and "No space" in message
    assert "No space" in run("sh", "-c", f"{SONDE} report in > /dev/full", status=1).stderr


def test_a_failed_export_leaves_the_earlier_file_and_nothing_else():
    Path("in").write_text("".join(f"main;f{i} 1\n" for i in range(5000)))
    Path("out").write_text("earlier")
    result = run("sh", "-c", f"ulimit -f 4; exec {SONDE} export in --to folded -o out", status=None)
    assert result.returncode != 0
    assert Path("out").read_text() == "earlier"
    assert sorted(os.listdir()) == ["in", "out"]


def test_output_names_are_filled_in():
    sonde("record", "-q", "-o", "a-%q{RANK}-%h-%p-%t-%%", "true", env={"RANK": "7"})
    [name] = [name for name in os.listdir() if name.startswith("a-")]
    assert re.fullmatch(rf"a-7-{re.escape(os.uname().nodename)}-\d+-\d{{8}}T\d{{6}}Z-%", name)
    assert "NO_RANK" in one_line(sonde("record", "-o", "%q{NO_RANK}", "true", status=125))
    assert "after %" in one_line(sonde("record", "-o", "50%", "true", status=125))
