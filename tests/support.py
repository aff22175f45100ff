"""What the end-to-end tests share: running sonde, building programs, reading results."""
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
SONDE = Path(os.environ.get("SONDE", ROOT / "build" / "sonde"))
CORPUS = Path(os.environ.get("SONDE_CORPUS", ROOT.parent / "shared" / "corpus"))
BUILT = ROOT / "build" / "test-programs"
SANITIZED = "SONDE_SANITIZED" in os.environ
GO_CACHE = os.environ.get("GOCACHE", str(Path.home() / ".cache" / "go-build"))

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the sample corpus is absent (set SONDE_CORPUS)")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def loads_plugins(qemu):
    return shutil.which(qemu) and b" version " in subprocess.run([qemu, "-plugin", "file=none", "-version"],
                                                                 capture_output=True).stdout


needs_pprof = needs("go")
needs_emulator = pytest.mark.skipif(not loads_plugins(f"qemu-{os.uname().machine}"),
                                    reason="qemu-user is absent, or is static and cannot load plugins")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
# For running an ordinary user's command, with nowhere to write.
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
PUBLIC_ENV = {"HOME": "/nonexistent", "XDG_CACHE_HOME": "/nonexistent", "TMPDIR": "/nonexistent"}


def wait_until(is_ready):
    deadline = time.monotonic() + 60
    while not is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def run(*command, status=0, env=None, timeout=120, **options):
    """Runs a command and checks its exit status, unless `status` is None. `env` adds to the environment."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if options.setdefault("text", True):
        options.setdefault("errors", "replace")
    result = subprocess.run([str(word) for word in command], capture_output=True, timeout=timeout,
                            env={**os.environ, **(env or {})}, **options)
    if status != 125 and "was built without plugins" in str(result.stderr):
        pytest.skip("the installed QEMU is static, and cannot load plugins")
    assert status is None or result.returncode == status, f"{command} gave {result.returncode}:\n{result.stderr}"
    return result


def sonde(*arguments, **options):
    return run(SONDE, *arguments, **options)


def report(path, *flags):
    return json.loads(sonde("report", path, "--format", "json", *flags).stdout)


def rows(path, *flags):
    """The report's rows by name; of several with one name, the first."""
    return {row["name"]: row for row in reversed(report(path, *flags)["rows"])}


def info(path, *flags):
    return json.loads(sonde("info", path, "--format", "json", *flags).stdout)


def folded(path, *flags):
    """{(outer, ..., leaf): weight}"""
    lines = (line.rsplit(" ", 1) for line in sonde("export", path, "--to", "folded", *flags).stdout.splitlines())
    return {tuple(stack.split(";")): float(weight) if "." in weight else int(weight) for stack, weight in lines}


def share(stacks, predicate):
    """The part of the weight whose stack satisfies the predicate."""
    return sum(weight for stack, weight in stacks.items() if predicate(stack)) / sum(stacks.values())


def build(source, *flags, compiler=None, name=None):
    """Compiles a file of tests/programs, once for all tests. Copy the result before changing it."""
    source = PROGRAMS / source
    compiler = compiler or ("g++" if source.suffix == ".cpp" else "gcc")
    if not shutil.which(compiler):
        pytest.skip(f"not installed: {compiler}")
    inputs = [source, *sorted(source.parent.glob("*.h")), ROOT / "include" / "sonde.h"]
    inputs += [Path(flag) for flag in map(str, flags) if os.path.isfile(flag)]
    key = hashlib.sha1(repr((compiler, source, flags, name, [path.read_bytes() for path in inputs])).encode())
    folder = BUILT / key.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / (name or source.stem)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            run(compiler, f"-I{ROOT / 'include'}", source, "-o", program, *flags, cwd=folder)
            (folder / "done").touch()
    return program


def pprof(*arguments, **options):
    """Runs Go's pprof, which compiles itself on first use, into a cache that outlives the test."""
    return run("go", "tool", "pprof", *arguments, timeout=600, env={"GOCACHE": GO_CACHE, "CGO_ENABLED": "0"}, **options)
