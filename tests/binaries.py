"""What the tests of names share: looking into binaries with other tools, and profiles of chosen addresses."""
import re
import shutil
from pathlib import Path

from perf_file import PerfFile, build_id
from support import PROGRAMS, build, run

LOAD_ADDRESS = 0x7f0000000000


def address_of(path, symbol):
    lines = (line.split() for line in run("readelf", "-sW", path).stdout.splitlines())
    return next(int(fields[1], 16) for fields in lines if fields[7:] == [symbol])


def line_of(source, comment):
    return next(i + 1 for i, line in enumerate((PROGRAMS / source).read_text().splitlines()) if comment in line)


def build_with_id(source, *flags, **options):
    """Whether a program gets a build id by default depends on how its compiler was configured."""
    return build(source, "-Wl,--build-id", *flags, **options)


def own_copy(source, *flags, name="app", **options):
    """A built program in the test's folder, for a test that changes it or moves it."""
    return Path(shutil.copy(build_with_id(source, *flags, **options), name)).resolve()


def profile_of(path, stacks, identity=None, recorded_path=None):
    """A perf.data file with a sample for each stack, which is an address or a list of them, innermost first."""
    pattern = r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) R.E"
    offset, start, size = (int(n, 16) for n in re.search(pattern, run("readelf", "-lW", path).stdout).groups())
    data = PerfFile()
    data.comm(1, "app")
    data.mmap(1, LOAD_ADDRESS + start - start % 4096, size + 4096, recorded_path or path, offset - offset % 4096,
              build_id(path) if identity is None else identity)
    for stack in stacks:
        data.sample(1, [LOAD_ADDRESS + address for address in (stack if isinstance(stack, list) else [stack])])
    return data.write()
