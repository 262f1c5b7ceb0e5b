"""Whole commands, start-up included, against a script that does the same."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import best_time


def loans(rows):
    """Eight numbers, one with gaps, and six categories of 2 to 50 levels."""
    random = np.random.default_rng(0)
    columns = {f"amount{k}": random.lognormal(k, 0.6, rows).round(2) for k in range(8)}
    pull = sum(np.log(each) * random.normal(0, 0.5) for each in columns.values())
    for count in (2, 3, 5, 8, 15, 50):
        codes = random.choice(count, rows, p=random.dirichlet(np.ones(count)))
        columns[f"kind{count}"] = np.array([f"level {k}" for k in range(count)])[codes]
        pull += random.normal(0, 0.4, count)[codes]
    columns["amount3"][random.random(rows) < 0.05] = np.nan
    is_late = pull - pull.mean() + random.logistic(size=rows) > 1.5
    return pd.DataFrame(columns | {"late": np.where(is_late, "yes", "no")})


def _seconds(*arguments, least, limit=None):
    def run():
        command = [sys.executable, "-m", *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0) as process:
            try:
                assert process.wait(limit) == 0
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise

    return best_time(run, 0, least)


def _against_script(title, file, target, scratch, least):
    ours = _seconds("separatrix", "fit", file, "--target", target, "--out", scratch / "m", least=3)
    try:
        limit = max(10 * ours, 120)
        theirs = _seconds(
            "benchmarks.script", file, target, scratch / "s", least=least, limit=limit
        )
        measured = f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.1f}x"
    except subprocess.TimeoutExpired:
        measured = (
            f"{ours:.1f} s; the script was stopped at {limit:.0f} s: over {limit / ours:.0f}x"
        )
    return f"`separatrix fit`, {title}", measured, "3x"


def commands(folder):
    yield "`separatrix --help`", f"{_seconds('separatrix', '--help', least=5):.2f} s", "0.3 s"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if folder:
            yield _against_script("Adult", folder / "tables/adult-train.csv.gz", 15, scratch, 2)
        loans(10**6).to_csv(file := scratch / "loans.csv", index=False)
        yield _against_script("a million rows", file, "late", scratch, 1)
        seconds = _seconds("separatrix", "predict", scratch / "m", file, least=2)
        yield "`separatrix predict`, a million rows", f"{seconds:.1f} s", ""
