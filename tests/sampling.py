"""What the tests of the samplers share: recording as root, as an ordinary user and under seccomp."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import GO_CACHE, NOBODY, PROGRAMS, SONDE, build, folded, report, run, share, sonde, wait_until


def program(name, *flags, **options):
    return build(f"sampler/{name}.c", "-O1", "-g", "-pthread", *flags, **options)


def go_program(source):
    run("go", "build", "-o", "app", PROGRAMS / source, timeout=600, env={"GOCACHE": GO_CACHE, "CGO_ENABLED": "0"})
    return Path("app").resolve()


class Recorder:
    """Records in a folder that any user may use. `way` has the words perf or ptrace, and perhaps user."""

    def __init__(self, way):
        self.way = way
        self.folder = Path(tempfile.mkdtemp())
        self.folder.chmod(0o777)
        self.profile = self.folder / "profile.sonde"
        self.options = {"cwd": self.folder}
        self.sonde = SONDE
        if "user" in way and os.geteuid() == 0:
            self.options.update(NOBODY)
            self.sonde = self.share(SONDE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder)

    def share(self, path):
        return Path(shutil.copy(path, self.folder))

    def program(self, name, *flags, **options):
        return self.share(program(name, *flags, **options))

    def command(self, *arguments):
        return [self.sonde, "record", *(f"--sampler={word}" for word in self.way.split() if word != "user"), *arguments]

    def record(self, *arguments, prefix=(), **options):
        return run(*prefix, *self.command(*arguments), **self.options, **options)

    def record_accurately(self, *arguments, **options):
        """A virtual machine that stalls misses timer ticks. A run in which Sonde says so is made once more."""
        result = self.record(*arguments, **options)
        if "unaccounted" in result.stderr and miss_in_points(self.stacks(), result.stdout) >= 3:
            result = self.record(*arguments, **options)
        assert miss_in_points(self.stacks(), result.stdout) < 3, result.stdout + result.stderr
        return result

    def start(self, *command, **options):
        return subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                text=True, env={**os.environ, "XDG_CACHE_HOME": str(self.folder)},
                                **self.options, **options)

    def stacks(self):
        return folded(self.profile)


def ways(*names):
    """A fixture that gives a Recorder for each way."""
    @pytest.fixture(params=names)
    def fixture(request):
        with Recorder(request.param) as recorder:
            if "perf" in request.param and "denied" in recorder.record("true", status=None).stderr:
                pytest.skip("perf events are denied")
            yield recorder
    return fixture


def wait_for_samples(profile, count):
    wait_until(lambda: sonde("info", profile, status=None).returncode == 0 and report(profile)["samples"] >= count)


def whole_share(stacks):
    return share(stacks, lambda stack: stack[0] != "[truncated]")


def miss_in_points(stacks, output):
    """The most by which the share of a function that the program timed is off. An error in their sum counts a third."""
    truth = {}
    for name, ms in map(str.split, output.splitlines()):
        truth[name] = truth.get(name, 0) + float(ms) * 1e6
    seen = {name: sum(weight for stack, weight in stacks.items() if name in stack) for name in truth}
    assert sum(seen.values()) > 0
    misses = [seen[name] / sum(seen.values()) - truth[name] / sum(truth.values()) for name in truth]
    return 100 * max(*map(abs, misses), abs(sum(seen.values()) / sum(truth.values()) - 1) / 3)
