"""`sonde emulate` against callgrind, with threads, and on a compiler."""
import os
import random
import shutil

from harness import ROOT, SONDE, WORK, Command, check, compare, peak_memory_mb, run, skip, time_in_turn

EMULATE: Command = [SONDE, "emulate", "-o", "emulate.sonde", "--"]
CALLGRIND: Command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out"]

PYTHON_WORK = """
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
counts = {}
for i in range(800000):
    word = str(i % 5000)
    counts[word] = counts.get(word, 0) + i * i
print(fib(29), sorted(counts.items(), key=lambda item: -item[1])[0])
"""

CPP_SOURCE = """
#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>
int main()
{
    std::map<std::string, std::vector<int>> places;
    int place = 0;
    for (std::string word; std::cin >> word;)
        places[word].push_back(place++);
    for (auto &[word, list] : places) {
        std::sort(list.rbegin(), list.rend());
        std::cout << word << ' ' << list[0] << '\\n';
    }
}
"""


def make_inputs() -> None:
    run(["gcc", "-O2", "-g", ROOT / "tests/programs/emulate/busy.c", "-o", "emulate-busy"])
    (WORK / "emulate-work.py").write_text(PYTHON_WORK)
    (WORK / "emulate-index.cpp").write_text(CPP_SOURCE)
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(5000)]
    (WORK / "emulate-text").write_text(" ".join(chance.choices(words, k=300000)))


def main() -> None:
    qemu = shutil.which(f"qemu-{os.uname().machine}")
    if not qemu or not shutil.which("valgrind"):
        skip("emulate", "it needs qemu-user and valgrind")
        return
    make_inputs()
    jobs: dict[str, Command] = {
        "CPython": ["/usr/bin/python3", "emulate-work.py"],
        "xz": ["xz", "-T1", "-6", "-c", "emulate-text"],
        "a call-heavy program": ["./emulate-busy", "1", "24"],
    }
    for name, command in jobs.items():
        bare: Command = [qemu, shutil.which(command[0]) or command[0], *command[1:]]
        ours, rival, floor = time_in_turn([*EMULATE, *command], [*CALLGRIND, *command], bare, rounds=3)
        compare(f"emulate {name}", "callgrind", rival, ours, 4)
        print(f"       QEMU alone, which counts nothing: {floor:.3f} s", flush=True)

    # Each thread keeps a second one busy with its replay, so on few cores two threads are held to two processes.
    one: Command = [*EMULATE[:2], "-q", "-o", "/dev/null", "./emulate-busy", "1", "23"]
    two_threads, two_processes = time_in_turn([*one[:-2], "2", "23"], ["sh", "-c", '"$@" & "$@"; wait', "sh", *one],
                                              rounds=3)
    check("emulate two threads", f"{two_threads:.2f} s, against {two_processes:.2f} s for two separate runs at once",
          two_threads < 1.15 * two_processes)

    peak_mb = peak_memory_mb([*EMULATE, "g++", "-O2", "-c", "emulate-index.cpp"])
    check("emulate g++ -O2", f"{peak_mb:.0f} MB (target 2048)", peak_mb < 2048)
