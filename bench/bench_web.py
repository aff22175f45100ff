"""The HTML report: how soon a large flame graph is drawn, against speedscope, and how large a page is."""
import base64
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

from harness import ROOT, SONDE, WORK, check, compare, run, skip

SAMPLES, STACKS, DEEPEST = 1_000_000, 100_000, 10_000
SPEEDSCOPE = ROOT / "node_modules" / "speedscope" / "dist" / "release" / "index.html"

PYTHON_WORK = """
import json, re, time, zlib
rows = [{"id": i, "name": f"row {i}", "tags": list(range(i % 20))} for i in range(20000)]
while time.process_time() < 3:
    text = json.dumps(json.loads(json.dumps(rows)))
    sorted(re.findall(r'"(\\w+)"', text))
    zlib.compress(text.encode(), 1)
"""


def write_large_profile(path: Path) -> None:
    """Each stack branches off an earlier one, as a program's do. Folded input spares speedscope the single samples."""
    chance = random.Random(1)
    names = [f"{verb}_{i}" for verb in ("parse", "check", "lower", "emit", "free") for i in range(1000)]
    stacks: list[tuple[str, ...]] = [("main", name) for name in names[::500]]
    known = set(stacks)
    while len(stacks) < STACKS - 1:
        base = chance.choice(stacks)
        stack = base[:max(2, len(base) - chance.randrange(4))] + tuple(chance.choices(names, k=chance.randint(1, 6)))
        if stack not in known:
            known.add(stack)
            stacks.append(stack)
    stacks.append(("main",) + ("descend", "visit") * (DEEPEST // 2 - 1) + ("bottom",))
    weights = [1] * STACKS
    weights[-1] += SAMPLES // 100
    for index in chance.choices(range(STACKS), [1 / (rank + 100) for rank in range(STACKS)], k=SAMPLES - sum(weights)):
        weights[index] += 1
    path.write_text("".join(f"{';'.join(stack)} {weight}\n" for stack, weight in zip(stacks, weights)))


def compare_with_speedscope() -> None:
    job = "flame graph of a million samples"
    if not SPEEDSCOPE.exists() and shutil.which("npm"):
        subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=ROOT, stdout=subprocess.DEVNULL)
    if not SPEEDSCOPE.exists() or not shutil.which("chromium"):
        skip(job, "needs chromium and `npm ci`")
        return
    folded, page, loader = WORK / "web-large.folded", WORK / "web-large.html", WORK / "web-large.js"
    if not folded.exists():
        write_large_profile(folded)
    export_seconds = run([SONDE, "export", folded, "--to", "html", "-o", page])
    run([SONDE, "export", folded, "--to", "speedscope", "-o", "web-large.json"])
    # This is how speedscope's own command hands a file to its page.
    encoded = base64.b64encode((WORK / "web-large.json").read_bytes()).decode()
    loader.write_text(f'speedscope.loadFileFromBase64("large.speedscope.json", "{encoded}")')
    seconds = json.loads(subprocess.check_output([
        "node", ROOT / "bench" / "page_timing.js", f"{page.as_uri()}#view=flame",
        f"{SPEEDSCOPE.as_uri()}#localProfilePath={loader}"]))
    compare(f"{job} ({page.stat().st_size / 1e6:.1f} MB page, written in {export_seconds:.2f} s)", "speedscope",
            seconds["speedscope"], seconds["load"], 2)
    for action in ("zoom", "search"):
        share = seconds[action] / seconds["load"]
        check(f"redraw after a {action}",
              f"{seconds[action]:.3f} s, {share:.3f} of the page's own first drawing (target: a tenth)", share <= 0.1)


def measure_python_page() -> None:
    run([SONDE, "record", "-q", "-o", "web-python.sonde", "--", sys.executable, "-c", PYTHON_WORK])
    run([SONDE, "export", "web-python.sonde", "--to", "html", "--source", "-o", "web-python.html"])
    size = (WORK / "web-python.html").stat().st_size
    check("page for 3 s of CPython", f"{size / 1e6:.2f} MB (target under 1 MB)", size < 1e6)


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    compare_with_speedscope()
    measure_python_page()
