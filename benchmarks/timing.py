"""Time to the same optimum, each contender in a process of its own."""

import multiprocessing
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from benchmarks import contenders

ACCURACY = 1e-6
TOLERANCES = [m * 10.0**-e for e in range(1, 13) for m in (3, 1)]
_LONGEST_FIT_SECONDS = 120


class Result(NamedTuple):
    seconds: float
    objective: float


def objective(X, y, weights, C=1.0, l1_ratio=0.0, **_):
    """From the returned coefficients alone, so that no contender marks its own work."""
    coef, intercept = weights
    scores = X @ coef.T + intercept
    if scores.shape[1] == 1:
        scores = np.c_[np.zeros(len(y)), scores]
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
    return C * loss + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2


def best_time(action, budget=2.0, least=3):
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < 20_000):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def _compete(pipe, contender, X, y, settings, tolerances, best):
    """Send None after every fit, as a sign of life, and at last a Result or an excuse."""
    warnings.simplefilter("ignore")
    try:
        fit = contender(X, y, **settings)
    except ImportError:
        pipe.send("not installed")
        return
    pipe.send(None)
    for tol in tolerances:
        value = objective(X, y, fit(tol), **settings)
        pipe.send(None)
        if value <= best * (1 + ACCURACY):
            pipe.send("timing")
            pipe.send(Result(best_time(lambda tol=tol: fit(tol)), value))
            return
    pipe.send(f"stops {value / best - 1:.0e} above the optimum")


def run(contender, X, y, settings, tolerances, best, patience=_LONGEST_FIT_SECONDS):
    """The time at the loosest tolerance that counts, or why there is none."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(
        target=_compete, args=(theirs, contender, X, y, settings, tolerances, best)
    )
    process.start()
    theirs.close()
    try:
        # Imports and the first fit, which may compile, get a minute more.
        for wait in (60, 60 + patience, *[patience] * (len(tolerances) + 1)):
            if not ours.poll(wait):
                return f"a fit took over {patience:.1f} s"
            message = ours.recv()
            if message is not None:
                return ours.recv() if message == "timing" else message
    except EOFError:
        return "failed"
    finally:
        process.kill()
        process.join()


def race(entry, X, y, log):
    """Our time, and each peer's that counts."""
    from separatrix import LogisticRegression

    tight = LogisticRegression(**entry.settings, tol=1e-11).fit(X, y)
    best = objective(X, y, (tight.coef_, tight.intercept_), **entry.settings)
    results = {"separatrix": run(contenders.separatrix, X, y, entry.settings, [None], best)}
    log(f"  separatrix: {results['separatrix']}")
    patience = _LONGEST_FIT_SECONDS
    for name, peer in contenders.peers(entry, int(y.max()) + 1, X.shape[1]).items():
        results[name] = result = run(peer, X, y, entry.settings, TOLERANCES, best, patience)
        log(f"  {name}: {result}")
        if isinstance(result, Result):
            # A peer several times slower than the fastest cannot change the ratio.
            patience = min(patience, 2 + 3 * result.seconds)
    timed = {name: result for name, result in results.items() if isinstance(result, Result)}
    best = min([best, *(result.objective for result in timed.values())])
    return {name: r.seconds for name, r in timed.items() if r.objective <= best * (1 + ACCURACY)}
