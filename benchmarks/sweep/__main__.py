"""Print a row for each fit and predict, the worst ratio first."""

import argparse
import multiprocessing
import os
import re
import signal
import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np

from benchmarks.__main__ import duration, log, print_table
from benchmarks.sweep import cases, contenders
from benchmarks.timing import best_time

_CAP = 10  # a peer is stopped at so many times our time, and counted as that
_QUERIES = 20_000


def _queries(name, X):
    return X[: 2000 if "Neighbors" in name or name in ("SVC", "SVR") else _QUERIES * 25]


def _seconds(make, name, X, y, weights, is_good, tolerances, tick):
    """To fit at the loosest tolerance that counts, and to predict."""
    metadata = {} if weights is None else {"sample_weight": weights}
    for tol in tolerances:
        model = make()
        if tol and "tol" in model.get_params():
            model.set_params(tol=tol, **{"max_iter": 100_000} if hasattr(model, "max_iter") else {})
        model.fit(X, y, **metadata)
        tick()
        if is_good(model):
            tick("timing")
            queries = _queries(name, X)
            model.predict(queries)
            predict = best_time(partial(model.predict, queries), 0.1, 2)
            return best_time(partial(model.fit, X, y, **metadata), 0.2, 2), predict
    return np.inf, np.inf


def _apart(task, patience):
    """In a child process, which is ended if one fit takes too long."""
    ours, theirs = multiprocessing.Pipe()

    def work():
        os.setpgrp()
        with suppress(ImportError):
            theirs.send(task(lambda news=None: theirs.send(news)))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    theirs.close()
    try:
        while ours.poll(patience):
            if message := ours.recv():
                return ours.recv() if message == "timing" else message
    except EOFError:
        pass
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
    return np.inf, np.inf


def measure(name, settings, shape, seed):
    """For the fit and for predict: our seconds, the fastest peer, and its seconds."""
    X, y, weights = cases.make(shape, cases.has_classes(name, settings), seed)
    make, accuracy = (
        partial(contenders.estimator, "separatrix", name, settings),
        contenders.accuracy(name, settings),
    )
    judge, best = partial(contenders.objective, X=X, y=y, weights=weights), None
    if accuracy:
        best = judge(make().set_params(tol=accuracy / 1000).fit(X, y, weights))

    def is_good(model):
        return not accuracy or judge(model) <= best * (1 + accuracy)

    ours = _seconds(make, name, X, y, weights, is_good, [None], lambda *_: None)
    patience, times = _CAP * ours[0], {}
    tolerances = [10.0**-k for k in range(1, 11)] if accuracy else [None]
    for title, peer in contenders.peers(name, settings, X, shape.classes).items():
        with suppress(ImportError):
            peer()  # imports it here, once
            task = partial(_seconds, peer, name, X, y, weights, is_good, tolerances)
            times[title] = _apart(task, 1.5 + patience if accuracy else 60)
            patience = min(patience, 2 * times[title][0])
    if "Neighbors" in name:  # its fit does nothing that predict could not
        peer = min(times, key=lambda title: sum(times[title]))
        return {"fit and predict": (sum(ours), peer, sum(times[peer]))}
    fastest = [min(times, key=lambda title, k=k: times[title][k]) for k in (0, 1)]
    found = {
        step: (ours[k], fastest[k], times[fastest[k]][k])
        for k, step in enumerate(("fit", "predict"))
    }
    if found["predict"][2] == np.inf or name.endswith("CV"):
        del found["predict"]
    return found


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=cases.__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the cases to run")
    parser.add_argument("--seed", type=int, default=0)
    arguments, rows, started = parser.parse_args(), [], time.monotonic()
    warnings.simplefilter("ignore")
    for name, settings, shape in cases.CASES:
        shown = (
            f"{k}={v}" for k, v in settings.items() if k not in ("fit_intercept", "tol", "max_iter")
        )
        title = f"{name}({', '.join(shown)}), {shape}"
        if re.search(arguments.pattern, title):
            for step, (ours, peer, theirs) in measure(
                name, settings, shape, arguments.seed
            ).items():
                ratio = min(theirs / ours, _CAP) if ours < np.inf else 1 / _CAP
                times = [duration(each) if each < np.inf else "never" for each in (ours, theirs)]
                rows.append((ratio, title, step, times[0], peer, times[1], f"{ratio:.2f}x"))
                log(" | ".join(rows[-1][1:]))
    print_table(
        ("Case", "Step", "separatrix", "Fastest peer", "Its time", "Ratio"),
        [row[1:] for row in sorted(rows)],
    )
    for step in ("fit", "predict"):
        ratios = np.array([row[0] for row in rows if row[2].startswith(step)])
        print(
            f"{step}: {len(ratios)} cases, geometric mean {np.exp(np.log(ratios).mean()):.2f}x, "
            f"{(ratios < 0.9).sum()} below 0.9x"
        )
    log(f"{time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
