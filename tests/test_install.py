"""An installed Sonde works by itself, from wherever its prefix is moved."""
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT, SANITIZED, SONDE, needs, run, sonde

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitized build is never installed")

PROGRAM = """
#include <sonde.h>
__attribute__((noinline)) static void work(void) { for (volatile int i = 0; i < 20000000; i++) continue; }
int main(void) { sonde_mark("start"); work(); return 0; }
"""


@pytest.fixture
def prefix():
    run("cmake", "--install", SONDE.parent, "--prefix", "/opt/app", env={"DESTDIR": os.path.abspath("stage")})
    Path("app.c").write_text(PROGRAM)
    return Path(shutil.move("stage/opt/app", "moved")).resolve()


@needs("qemu-x86_64")
def test_all_three_modes_run_from_the_prefix(prefix):
    installed = prefix / "bin" / "sonde"
    include = run("pkg-config", "--cflags", "sonde", env={"PKG_CONFIG_PATH": str(prefix / "share/pkgconfig")}).stdout
    flags = run(installed, "trace", "--flags", "gcc").stdout
    assert str(SONDE.parent) + "/" not in flags.replace(str(prefix), "")
    run("gcc", "-O1", "app.c", "-o", "app", *include.split(), *flags.split())
    for mode in ("record", "trace", "emulate"):
        run(installed, mode, "-q", "--", "./app")
        assert json.loads(run(installed, "report", "--format", "json").stdout)["rows"][0]["name"] == "work"


def test_cmake_finds_the_header(prefix):
    Path("CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.16)\nproject(app C)\n"
                                      "find_package(Sonde 0.1 REQUIRED)\nadd_executable(app app.c)\n"
                                      "target_link_libraries(app Sonde::header)\n")
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    run("out/app")


def test_uninstall_leaves_no_file(prefix):
    assert (prefix / "share/man/man1/sonde.1").is_file()
    run("make", "-C", ROOT, "uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []


@needs("man")
def test_the_manual_page_has_every_option():
    Path("sonde.1").write_text(sonde("--generate", "man").stdout)
    page = run("man", "--warnings", "-l", "sonde.1", env={"MANWIDTH": "200", "LC_ALL": "C.UTF-8"})
    assert page.stderr == ""
    for command in re.findall(r"^  (\w+)  +\S", sonde("--help").stdout, re.M):
        assert f"sonde {command} [OPTION]" in page.stdout
        for option in re.findall(r"^ +(?:-., )?(--[a-z-]+)", sonde(command, "--help").stdout, re.M):
            assert option in page.stdout


@pytest.mark.parametrize("words, expected", [
    ("sonde rec", ["record"]),
    ("sonde report --no-s", ["--no-system"]),
    ("sonde report --by f", ["function", "file"]),
    ("sonde export --to sp", ["speedscope"]),
    ("sonde info comp", ["completion"]),
])
def test_bash_completes(words, expected):
    Path("completion").write_text(sonde("--generate", "bash").stdout)
    script = f'. ./completion; COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}; _sonde; echo "${{COMPREPLY[@]}}"'
    assert run("bash", "-c", script).stdout.split() == expected


@needs("zsh")
def test_zsh_completes():
    Path("_sonde").write_text(sonde("--generate", "zsh").stdout)
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; sonde() { print -r "ran:${*} end" }'
        zpty -w shell $'sonde repo\t--no-sy\t--by=addr\t'
        zpty -w shell exit
        zpty -r shell
    """
    assert "ran:report --no-system --by=address end" in run("zsh", "-c", script, timeout=60).stdout


@needs("dpkg-shlibdeps", "file")
def test_the_package_depends_on_what_sonde_loads():
    loaded = run(ROOT / "scripts" / "loaded-packages").stdout.strip()
    run("cpack", "--config", SONDE.parent / "CPackConfig.cmake", "-B", os.getcwd(),
        "-D", f"CPACK_DEBIAN_PACKAGE_DEPENDS={loaded}")
    [package] = Path().glob("sonde_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(library in depends for library in ("libdw", "libzstd", "libzydis", "libcapstone", "libcurl"))
    contents = run("dpkg-deb", "--contents", package).stdout
    assert all(path in contents for path in ("./usr/bin/sonde", "./usr/lib/sonde/", "vendor-completions/_sonde"))
