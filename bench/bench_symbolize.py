"""100,000 addresses with -f -i -C, against the faster of GNU's and LLVM's addr2line."""
import random
import re
import shutil
import subprocess
from pathlib import Path

from harness import NO_CACHE, SONDE, WORK, Command, check, compare, run, skip, time_in_turn

ADDRESS_COUNT = 100_000


def output_of(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True).stdout


def binaries() -> dict[str, Path]:
    templates = WORK / "symbolize_templates"
    if not templates.exists():
        source = WORK / "symbolize_templates.cpp"
        source.write_text('#include <regex>\nint main(int, char **w) { return regex_match(*w, std::regex(w[1])); }\n')
        run(["g++", "-O2", "-g", source, "-o", templates])
    library = "import sysconfig; print(*sysconfig.get_config_vars('LIBDIR', 'INSTSONAME'), sep='/')"
    return {"libpython": Path(output_of("python3", "-c", library).strip()),
            "libc": Path(output_of("gcc", "-print-file-name=libc.so.6").strip()).resolve(),
            "C++ templates": templates,
            "sonde": SONDE}


def choose_addresses(binary: Path) -> str:
    """At random among the bytes of the functions in .text that have unwind tables."""
    section = re.search(r" \.text +\w+ +(\w+) \w+ (\w+)", output_of("readelf", "-SW", binary))
    start, size = (int(number, 16) for number in section.groups()) if section else (0, 0)
    found = re.findall(r"pc=(\w+)\.\.(\w+)", output_of("readelf", "--debug-dump=frames,no-follow-links", binary))
    functions = [range(int(a, 16), int(b, 16)) for a, b in found if start <= int(a, 16) < start + size]
    chance = random.Random(1)
    chosen = chance.choices(functions, [len(code) for code in functions], k=ADDRESS_COUNT) if functions else []
    return "".join(f"{chance.choice(code):#x}\n" for code in chosen)


def check_answers(job: str, commands: list[Command], addresses: str) -> None:
    """The rivals often differ, so Sonde is held to the answers that they share, and could demangle."""
    ours, *theirs = (re.split(r"(?m)^0x\w+\n", output_of(*command, "-a", "-s", text=addresses).replace(":?", ":0"))
                     for command in commands)
    shared = [(mine, other[0]) for mine, *other in zip(ours, *theirs)
              if len(set(other)) == 1 and not re.search(r"(?m)^_Z", other[0])]
    wrong = sum(mine != other for mine, other in shared)
    check(f"{job}, answers", f"{wrong} differ of the {len(shared):,} that the rivals agree on", wrong == 0)


def main() -> None:
    rivals = [name for name in ("addr2line", "llvm-addr2line") if shutil.which(name)]
    for job, binary in binaries().items():
        addresses = choose_addresses(binary)
        if not rivals or not re.search(r":[1-9]", output_of(rivals[0], "-e", binary, text=addresses[:2000])):
            skip(job, "it has no debug information here")
            continue
        listing = WORK / "symbolize_addresses"
        listing.write_text(addresses)
        tools: list[Command] = [[SONDE, "symbolize"], *([name] for name in rivals)]
        commands: list[Command] = [[*tool, "-f", "-i", "-C", "-e", binary] for tool in tools]
        ours, *theirs = time_in_turn(*commands, rounds=3, stdin=listing, env=NO_CACHE)
        seconds, rival = min(zip(theirs, rivals))
        compare(job, rival, seconds, ours, 3)
        check_answers(job, commands, addresses)
