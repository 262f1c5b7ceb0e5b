"""Time to the same optimum, each contender in a process of its own.

A family of races is a module with `objective`, `accuracy`, `separatrix`, `peers`, `TIGHT` and
`TOLERANCES`. A contender prepares its data, untimed, and returns a function from a tolerance to
whatever `objective` takes.
"""

import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

TOLERANCES = [m * 10.0**-e for e in range(1, 13) for m in (3, 1)]
_LONGEST_FIT_SECONDS = 120


class Result(NamedTuple):
    seconds: float
    objective: float

    def __str__(self):
        return f"{self.seconds:.4g} s, objective {np.sum(self.objective):.10g}"


class Referee(NamedTuple):
    objective: Callable
    accuracy: float
    best: float = float("inf")

    def counts(self, value):
        """A path has a value for each of its fits."""
        return np.all(value <= self.best + self.accuracy * np.abs(self.best))


def best_time(action, budget=2.0, least=3):
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < 20_000):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def _compete(pipe, contender, X, y, settings, tolerances, referee):
    """Send None after every fit, as a sign of life, and at last a Result or an excuse."""
    os.setpgrp()  # so that any workers of its own end with it
    warnings.simplefilter("ignore")
    try:
        fit = contender(X, y, **settings)
    except ImportError:
        pipe.send("not installed")
        return
    pipe.send(None)
    for tol in tolerances:
        value = referee.objective(X, y, fit(tol))
        pipe.send(None)
        if referee.counts(value):
            pipe.send("timing")
            pipe.send(Result(best_time(lambda tol=tol: fit(tol)), value))
            return
    pipe.send(f"stops {np.abs(value / referee.best - 1).max():.0e} above the optimum")


def run(contender, X, y, settings, tolerances, referee, patience=_LONGEST_FIT_SECONDS):
    """The time at the loosest tolerance that counts, or why there is none."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(
        target=_compete, args=(theirs, contender, X, y, settings, tolerances, referee)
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
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def race(entry, X, y, log):
    """Our time, and each peer's that counts."""
    family, settings = entry.family, entry.settings
    referee = Referee(partial(family.objective, **settings), family.accuracy(settings))
    tight = family.separatrix(X, y, **settings)(family.TIGHT)
    referee = referee._replace(best=referee.objective(X, y, tight))
    results = {"separatrix": run(family.separatrix, X, y, settings, [None], referee)}
    log(f"  separatrix: {results['separatrix']}")
    patience = _LONGEST_FIT_SECONDS
    for name, peer in family.peers(settings, X, y).items():
        results[name] = result = run(peer, X, y, settings, family.TOLERANCES, referee, patience)
        log(f"  {name}: {result}")
        if isinstance(result, Result):
            # A peer several times slower than the fastest cannot change the ratio.
            patience = min(patience, 2 + 3 * result.seconds)
    timed = {name: result for name, result in results.items() if isinstance(result, Result)}
    referee = referee._replace(
        best=np.min([referee.best, *(r.objective for r in timed.values())], axis=0)
    )
    return {name: r.seconds for name, r in timed.items() if referee.counts(r.objective)}
