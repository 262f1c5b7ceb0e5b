"""A term's prior is a set of atoms, and some components that share out variance among them.

A curve's main atoms are cosines over the knots' order, so its detail goes where the rows are. The
variance of frequency k is `rough * k**-1.5 + smooth * k**-4`. Other atoms offer shapes that would
take many cosines: a straight line and slow waves in the column's own units, a spike at a value that
many rows share, and a step at each jump. Each atom has a mean of zero in the rows, so the intercept
keeps the level, and a surface adds nothing to either column's own curve.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from separatrix.design.basis import ATOMS
from separatrix.design.grid import SIDE
from separatrix.runtime.arrays import Floats, Indices
from separatrix.terms.calendar import PERIODS, learnable_parts
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.pairs import Axis, Line

PAIR_DECAYS = {"rough pair": 1.0, "smooth pair": 3.0}  # of variance, with each axis's frequency
_MOST_WAVES, _MOST_HARMONICS = 11, 4
_SPIKE_SHARE = 0.1
_TAIL_SHARE = 0.02


class Atoms(NamedTuple):
    heights: sparse.csr_array  # by atom and position, with the spare position last
    spectra: dict[str, Floats]  # Each kind of component has a variance for each atom.


def line_atoms(line: Line, shares: Floats, jumps: Indices) -> Atoms:
    """Return a column's atoms, given each position's share of the rows and those after jumps."""
    if isinstance(line, LevelTerm):
        # One flag for two levels carries the difference between them, which varies twice as much.
        spectrum = np.full(line.width, 2.0 if line.width == 1 else 1.0)
        heights = sparse.eye_array(line.width, line.width + 2, k=1, format="csr")
        return Atoms(heights, {"levels": spectrum})
    blocks = _curve_atoms(line, shares, jumps)
    stacked = np.vstack([block for block, _ in blocks])
    heights = np.pad(stacked - (stacked @ shares)[:, None], ((0, 0), (0, 1)))
    spectra, end = {}, 0
    for block, own in blocks:
        end += len(block)
        for kind, spectrum in own.items():
            spectra[kind] = np.zeros(len(stacked))
            spectra[kind][end - len(block) : end] = spectrum
    return Atoms(sparse.csr_array(heights), spectra)


def _curve_atoms(
    curve: CurveTerm, shares: Floats, jumps: Indices
) -> list[tuple[Floats, dict[str, Floats]]]:
    count, spikes, one = len(curve.knots), np.eye(len(shares)), np.ones(1)
    known = _proportions(shares[:count])
    tamed = _tamed(curve.knots, known)
    straight = _standardised(curve.knots if curve.has_trend else tamed, known)

    def padded(atoms: Floats) -> Floats:
        """Centre the atoms on the known values, so that missing ones stay apart."""
        atoms = atoms - (atoms @ known)[:, None]
        if (
            curve.has_trend
        ):  # Any slope or season must be left to terms that go on beyond the knots.
            lasting, roots = np.vstack([np.ones(count), straight, *_seasons(curve)]), np.sqrt(known)
            atoms = (
                atoms - np.linalg.lstsq((lasting * roots).T, (atoms * roots).T, 1e-3)[0].T @ lasting
            )
        return np.hstack([atoms, np.zeros((len(atoms), len(shares) - count))])

    if count == 2:
        blocks = [(padded(np.eye(2)[1:]), {"levels": 2 * one})]
    else:
        k, slow = np.arange(1.0, count), np.arange(1.0, min(count, _MOST_WAVES + 1))
        blocks = [
            (padded(cosines(count)), {"rough": k**-1.5, "smooth": k**-4}),
            (padded(np.cos(np.pi * np.outer(slow, tamed))), {"waves": slow**-4}),
        ]
        blocks += [(padded(straight[None]), {"straight": one})] * (not curve.has_trend)
    if len(jumps):
        steps = np.triu(np.ones((count, count)))[jumps]
        blocks.append((padded(steps), {"jumps": np.ones(len(jumps))}))
    if count > 5 and known.max() > _SPIKE_SHARE and not curve.has_trend:
        blocks.append((spikes[[known.argmax()]], {"spike": one}))
    return blocks + [(spikes[count:], {"missing": one})] * curve.line.has_flag


def _seasons(curve: CurveTerm) -> Iterator[Floats]:
    """Yield the waves of a date's seasons that its knots are close enough to follow."""
    spacing = np.median(np.diff(curve.knots))
    for part in learnable_parts(curve.knots) if curve.line.is_date else ():
        for period in PERIODS[part] / np.arange(1, _MOST_HARMONICS + 1):
            if period > 2.5 * spacing:
                yield from (wave(2 * np.pi * curve.knots / period) for wave in (np.cos, np.sin))


@cache
def cosines(count: int) -> Floats:
    """Return the discrete cosines of each frequency above zero, with a mean square of 1."""
    angles = np.outer(np.arange(1, count), np.arange(count) + 0.5) * np.pi / count
    return np.sqrt(2) * np.cos(angles)


def _proportions(shares: Floats) -> Floats:
    return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


def _tamed(knots: Floats, shares: Floats) -> Floats:
    """Return the knots from 0 to 1, with wild ones drawn in to the bulk's width beyond it."""
    # The nudge keeps rounding from deciding where a share falls exactly on the limit.
    low, high = knots[
        np.searchsorted(shares.cumsum(), [_TAIL_SHARE + 1e-9, 1 - _TAIL_SHARE + 1e-9])
    ]
    tamed = knots.clip(2 * low - high, 2 * high - low) if low < high else knots
    return (tamed - tamed[0]) / (tamed[-1] - tamed[0])


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = (values - values @ shares) / np.ptp(values)
    return centred / np.sqrt(centred**2 @ shares + 1e-12)


def axis_atoms(axis: Axis, line_shares: Floats) -> tuple[Floats, Floats]:
    """Return an axis's atoms, smoothest first, and their frequencies, infinite for unused ones."""
    below = axis.places.astype(np.intp)
    above = line_shares * (axis.places - below)
    shares = np.bincount(below, line_shares - above, SIDE) + np.bincount(below + 1, above, SIDE)
    shares, spikes = shares[: axis.size], np.eye(axis.size)
    if isinstance(axis.term, LevelTerm):
        order = np.argsort(-shares.round(12), kind="stable")[: np.count_nonzero(shares)]
        atoms = 1.5 * (spikes[order] if len(order) > 2 else np.sqrt(2) * spikes[order[1:]])
        frequencies = np.ones(len(atoms))
    else:
        n_flags = int(axis.term.line.has_flag)
        count = axis.size - n_flags
        waves = cosines(count) - (cosines(count) @ _proportions(shares[:count]))[:, None]
        atoms = np.vstack([2 * spikes[count:], np.pad(waves, ((0, 0), (0, n_flags)))])
        frequencies = np.r_[np.ones(n_flags), 1:count]
    whole, spare = np.zeros((ATOMS, SIDE)), np.full(ATOMS - len(atoms), np.inf)
    whole[: len(atoms), : axis.size] = atoms - (atoms @ shares)[:, None]
    return whole, np.append(frequencies, spare)
