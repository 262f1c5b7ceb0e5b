"""The figures that are not races to an optimum. Each returns its rows of the table."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks import cluster, command, inputs, kernel_svm, nist, timing
from benchmarks.races import MAIN

_FIT_IRIS = """
from sklearn.datasets import load_iris
from {} import LogisticRegression
LogisticRegression().fit(*load_iris(return_X_y=True))
"""
_ONE_ROW = """
from benchmarks import inputs, timing
from {} import LogisticRegression
X, y = inputs.breast_cancer()
model, row = LogisticRegression().fit(X, y), X[:1]
print(timing.best_time(lambda: [model.predict_proba(row) for _ in range(100)]) / 100)
"""
_MEMORY = """
import re
from pathlib import Path
from benchmarks import inputs
from separatrix import {} as Model
def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
X, y = inputs.tall(rows=1_000_000)
Path("/proc/self/clear_refs").write_text("5")  # resets the peak
before = kilobytes("VmRSS")
Model().fit(X, y)
print((kilobytes("VmHWM") - before) * 1024 / X.nbytes)
"""
_PACKAGES = ("separatrix", "sklearn.linear_model")


def _unjudged(*_):
    return 0.0


_ANY = timing.Referee(_unjudged, 1.0)


def _python(code, **environment):
    start = time.perf_counter()
    command, environment = [sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, check=True, text=True)
    return time.perf_counter() - start, done.stdout


def one_row(folder):
    ours, theirs = (float(_python(_ONE_ROW.format(package))[1]) for package in _PACKAGES)
    measured = f"{ours * 1e6:.1f} µs, {theirs / ours:.1f}x faster than scikit-learn"
    return [("`predict_proba`, one row", measured, "10x")]


def start_up(folder):
    with tempfile.TemporaryDirectory() as cache:
        first = _python(_FIT_IRIS.format("separatrix"), NUMBA_CACHE_DIR=cache)[0]
        rounds = [
            [_python(_FIT_IRIS.format(package), NUMBA_CACHE_DIR=cache)[0] for package in _PACKAGES]
            for _ in range(7)
        ]
    ours, theirs = map(min, zip(*rounds, strict=True))
    measured = f"{ours:.2f} s, {ours / theirs:.2f}x scikit-learn's time"
    return [
        ("A new process imports and fits iris", measured, "at most 1.5x"),
        ("The same, the first time ever", f"{first:.1f} s", "at most 10 s"),
    ]


def memory(folder):
    if sys.platform != "linux":
        return []
    rows = []
    for name in ("LogisticRegression", "LinearRegression"):
        share = min(float(_python(_MEMORY.format(name))[1]) for _ in range(2))  # one may compile
        rows.append(
            (f"`{name}`: peak memory added, 1,000,000 x 100", f"{share:.2f} of X", "at most 0.25")
        )
    return rows


def intercept(folder):
    (X, y), rows = inputs.newsgroups(folder, halves=True), []
    for name in ("text", "text-l1", "svm-text"):
        family, settings = MAIN[name].family, MAIN[name].settings
        without, with_one = (
            timing.run(family.separatrix, X, y, settings | change, [None], _ANY).seconds
            for change in ({}, {"fit_intercept": True})
        )
        measured = f"{with_one / without:.2f}x the time without"
        rows.append((f"{MAIN[name].title}, with an intercept", measured, "at most 1.5x"))
    return rows


def kernel_predict(folder):
    rows = []
    for name in ("svc", "svc-mnist", "svr"):
        (X, y), settings = MAIN[name].load(folder), MAIN[name].settings
        results = {
            library: timing.run(
                partial(kernel_svm.predictor, package), X, y, settings, [None], _ANY
            )
            for library, package in kernel_svm.PACKAGES.items()
        }
        times = {k: r.seconds for k, r in results.items() if isinstance(r, timing.Result)}
        ours, peer = times.pop("separatrix"), min(times, key=times.get)
        measured = f"{ours * 1e3:.3g} ms, {times[peer] / ours:.1f}x faster than {peer}"
        rows.append((f"{MAIN[name].title}: `predict`, 10,000 rows", measured, "2x"))
    return rows


def explorer(folder):
    """The slowest answer over every model and the sliders' ranges, on two overlapping clouds."""
    from separatrix.views.explorer.engine import LOSSES, answer

    labels = np.arange(1000) % 2
    points = np.random.default_rng(0).normal(labels[:, None], 1, (1000, 2))
    scene = {"points": points.tolist(), "labels": labels.tolist(), "view": [-3, -3, 7], "k": 49}
    for model in LOSSES:
        gammas = (0.01, 0.1, 1, 10, 30) if model == "rbf-svm" else (1,)
        requests = [
            scene | {"model": model, "C": 10.0**power, "gamma": gamma}
            for power in range(-3, 4)
            for gamma in gammas
        ]
        slowest = max(timing.best_time(lambda each=each: answer(each), 0) for each in requests)
        yield f"Explorer, 1,000 points: slowest {model}", f"{slowest * 1e3:.0f} ms", "100 ms"


FIGURES = {
    "one-row": one_row,
    "start-up": start_up,
    "memory": memory,
    "intercept": intercept,
    "kernel-predict": kernel_predict,
    "nist": nist.figure,
    "commands": command.commands,
    "explorer": explorer,
    "cluster": cluster.race,
    "past-memory": cluster.past_memory,
}
