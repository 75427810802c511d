"""The same work through each way in, and what a start, a sweep and a rescan cost."""

import sys
from argparse import Namespace
from pathlib import Path

from jobs.bench.watch import GANSCAN, Figures, listed, scan, watch

API = "import sys; from scanner import api; api.check(open(sys.argv[1]).read().splitlines())"


def run(options: Namespace) -> Figures:
    paths, scratch, cpus = [row["path"] for row in listed(options.pictures)], options.scratch, options.cpus
    (pictures := scratch / "list.txt").write_text("\n".join(map(str, paths)))

    def best(*command: object) -> float:
        return min(watch(command, cpus).seconds for _ in range(3))

    torch = best(sys.executable, "-c", "import torch")
    for name, seconds in (
        ("--help", best(*GANSCAN, "--help")),
        ("check, one picture", best(*GANSCAN, "check", paths[0])),
    ):
        yield name, f"{seconds:.2f} s, {seconds / torch:.2f}x `import torch`"

    def rate(seconds: float) -> str:
        return f"{len(paths) / seconds:.1f} a second"

    command = scan(pictures, scratch / "first", cpus).seconds
    yield f"the command, {cpus} cores", rate(command)
    script = Path(__file__).parents[1] / "scan.py"
    yield (
        f"jobs/scan.py, {cpus} cores",
        rate(watch([sys.executable, script, pictures, "--out", scratch / "job"], cpus).seconds),
    )
    alone = scan(pictures, scratch / "one", 1).seconds
    yield "the command, one core", f"{rate(alone)}; {cpus} cores are {alone / command:.2f}x"
    yield "api.check, one core", rate(watch([sys.executable, "-c", API, pictures], 1).seconds)
    again = scan(pictures, scratch / "again", cpus, "--previous", scratch / "first").seconds
    yield "--previous, nothing changed", f"{rate(again)}, {command / again:.1f}x the first scan"
    (config := scratch / "sweep.yaml").write_text("conditions: {none: [], mirror: [mirror]}")
    swept = scan(pictures, scratch / "sweep", cpus, "--config", config).seconds
    yield "each condition of a sweep of two", f"{swept / 2 / command:.2f}x a scan"
