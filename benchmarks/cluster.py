"""On a Dask cluster of two worker processes: against dask-ml, and past the workers' memory."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import inputs, logistic, timing

_WORKER_BYTES = 700 * 10**6


@contextmanager
def _cluster(**settings):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, **settings) as client:
        yield client


@contextmanager
def _passes():
    """The bytes of each pass's sum."""
    from separatrix.design.cluster import Partitions

    sizes, plain = [], Partitions.total

    def counted(*arguments):
        sizes.append(len(pickle.dumps(result := plain(*arguments))))
        return result

    with patch.object(Partitions, "total", counted):
        yield sizes


def _dask_ml(solver, X, y, referee):
    """Its time at the loosest tolerance that counts."""
    from dask_ml.linear_model import LogisticRegression

    for tol in (1e-2, 1e-4, 1e-6, 1e-8):
        start = time.perf_counter()
        model = LogisticRegression(solver=solver, tol=tol, max_iter=300).fit(X, y)
        seconds = time.perf_counter() - start
        if referee(model):
            return seconds
    return None


def race(folder):
    import dask.array as da

    import separatrix

    X, y = inputs.tall()
    best = logistic.objective(X, y, logistic.separatrix(X, y)(logistic.TIGHT))

    def counts(model):
        return logistic.objective(X, y, logistic.weights_of(model)) <= best * (1 + 1e-6)

    with _cluster() as client, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        there = client.persist([da.from_array(X, (62_500, -1)), da.from_array(y, 62_500)])
        for name in ("LogisticRegression", "LinearSVC", "LinearRegression", "Lasso"):
            model = getattr(separatrix, name)(**{"alpha": 0.001} if name == "Lasso" else {})
            with _passes() as sizes:
                model.fit(*there)
            seconds = timing.best_time(lambda model=model: model.fit(*there))
            moved = (
                f"{sizes[0] / 1e3:,.0f} kB in all"
                + f", then {max(sizes[1:] or [0]) / 1e3:,.0f} kB a partition" * (len(sizes) > 1)
            )
            yield f"`{name}` on a cluster", f"{seconds:.2f} s, {len(sizes)} passes; {moved}", ""
            if name == "LogisticRegression":
                assert counts(model)
                ours = seconds
        for solver in ("newton", "lbfgs"):
            theirs = _dask_ml(solver, *there, counts)
            measured = f"{theirs:.1f} s: {theirs / ours:.0f}x" if theirs else "misses the optimum"
            yield f"dask-ml, {solver}", measured, "10x"


def _write_parquet(folder, size):
    random, slopes = np.random.default_rng(0), np.random.default_rng(1).normal(0, 0.3, 40)
    for k in range(count := -(-size // (250_000 * 40 * 8))):
        X = random.standard_normal((250_000, 40))
        frame = pd.DataFrame(X).add_prefix("x").assign(region=random.choice(list("NESW"), len(X)))
        frame["late"] = X @ slopes + random.logistic(size=len(X)) > 1
        frame.to_parquet(folder / f"{k}.parquet", use_dictionary=["region"])
    return count * 250_000


def _peak_bytes():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def past_memory(folder):
    with tempfile.TemporaryDirectory() as name, _cluster(memory_limit=_WORKER_BYTES) as client:
        rows = _write_parquet(Path(name), 4 * 2 * _WORKER_BYTES)
        size = sum(each.stat().st_size for each in Path(name).iterdir())
        before, start = list(client.run(_peak_bytes)), time.perf_counter()
        command = f"fit {name}/*.parquet --target late --json --out {name}/m --scheduler"
        arguments = [sys.executable, "-m", "separatrix", *command.split(), client.scheduler.address]
        found = json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout)
        seconds, peaks = time.perf_counter() - start, client.run(_peak_bytes)
        assert (found["saved_rows"], list(peaks)) == (rows, before)  # no worker was restarted
        yield (
            f"`separatrix fit`, {rows:,} x 42 in {size / 1e9:.1f} GB of Parquet",
            f"{seconds:.0f} s; the larger worker peaks at {max(peaks.values()) / 1e6:.0f} MB",
            f"{_WORKER_BYTES / 1e6:.0f} MB",
        )
