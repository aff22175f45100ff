"""Runs each bench_NAME.py, or only those named. Each has a main() that prints a line for every target."""
import importlib
import sys
from pathlib import Path

import harness


def main() -> None:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    harness.WORK.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or known:
        if name not in known:
            sys.exit(f"no benchmark called {name}; there are: {' '.join(known)}")
        print(f"\n== {name}", flush=True)
        importlib.import_module(f"bench_{name}").main()
    print(f"\nMissed: {'; '.join(harness.missed)}" if harness.missed else "\nEvery target that was measured holds.")


if __name__ == "__main__":
    main()
