"""Race separatrix against its peers, and print Markdown tables."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks import timing
from benchmarks.figures import FIGURES
from benchmarks.races import GROUPS, MAIN, OTHERS

log = partial(print, file=sys.stderr, flush=True)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def race_row(entry, folder):
    log(entry.title)
    X, y = entry.load(folder)
    times = timing.race(entry, X, y, log)
    ours, peer = times.pop("separatrix", None), min(times, key=times.get, default=None)
    return (
        entry.title,
        f"{X.shape[0]:,} x {X.shape[1]:,}",
        duration(ours) if ours else "missed the optimum",
        peer or "none reached the optimum",
        duration(times[peer]) if peer else "",
        f"{times[peer] / ours:.1f}x" if ours and peer else "",
        f"{entry.target}x",
    )


def print_table(header, rows):
    if rows:
        for row in (header, ["---"] * len(header), *rows):
            print("| " + " | ".join(row) + " |")
        print()


def main():
    races = MAIN | OTHERS
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(GROUPS | races | FIGURES))
    parser.add_argument("--data", type=Path, help="the folder of real data; else it is generated")
    arguments = parser.parse_args()
    names = arguments.names or [*MAIN, *FIGURES]
    names = [each for name in names for each in GROUPS.get(name, [name])]
    for name in names:
        if name not in races | FIGURES:
            parser.error(f"there is no race {name!r}")
        if name in races and races[name].needs_folder and not arguments.data:
            parser.error(f"{name} needs --data")
    if not arguments.data:
        print("Generated data stands in for the real data sets.\n")
    print_table(
        ("Race", "Shape", "separatrix", "Fastest peer", "Its time", "Ratio", "Target"),
        [race_row(races[name], arguments.data) for name in names if name in races],
    )
    print_table(
        ("Figure", "Measured", "Target"),
        [row for name in names if name in FIGURES for row in FIGURES[name](arguments.data)],
    )


if __name__ == "__main__":
    main()
