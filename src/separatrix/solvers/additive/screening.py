"""Pairs of columns are screened by the evidence for a surface in what the model has left over.

Each column offers its smoothest few atoms. Two Gram matrices of those give the slope and the
curvature of every product of two, and so a rough evidence for every pair, which takes its products
to be independent. They are far from it if few rows tell them apart. So the best pairs are weighed
again, along the eigenvectors of their own Hessians.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix.runtime.arrays import Array, Floats, Indices, Mask
from separatrix.solvers.additive.evidence import log_evidence

# An atom's variance falls as this power of its frequency: on a smooth surface, and on a rough one.
_SMOOTH, _ROUGH = 2.5, 1.0
_SIZES = 4.0 ** np.arange(-1, 7)  # of the prior, over the variance that all the rows could measure
_LEAST_EVIDENCE, _MOST_CREDIT = 0.5, 3.5
_JOINT_ATOMS, _OWN_ATOMS = 64, 8
_PATIENCE = 12  # Screening ends once so many pairs in a row have failed the second weighing.


class Screened(NamedTuple):
    first: int
    second: int
    scale: float
    is_rough: bool


class Residuals(NamedTuple):
    """These are by row and output, for a loss at a dispersion of 1."""

    slopes: Floats
    curvature: Floats
    variances: Floats  # of the slopes


def least_evidence(n_candidates: int, n_found: int) -> float:
    """Return the log evidence that one more pair needs.

    The first must stand out from the luckiest of many. Each that is found makes others likelier.
    """
    return max(
        _LEAST_EVIDENCE,
        math.log(n_candidates / (1 + n_found)) + 2 - min(2 * math.log1p(n_found), _MOST_CREDIT),
    )


def screen(
    atoms: Array,
    owners: Indices,
    frequencies: Floats,
    residuals: Residuals,
    is_open: Mask,
    n_found: int,
    most: int,
) -> list[Screened]:
    """Return the best pairs among those that are open, of which none merely repeats another.

    `atoms` is by atom and row, in single precision, and sorted by the columns that own them.
    """
    slopes = np.array(residuals.slopes.T, np.float32, order="C")
    freedom, squares = max(len(slopes) - 1, 1) / len(slopes), atoms * atoms
    products = np.array([(atoms * own) @ atoms.T for own in slopes])
    noise = np.sqrt(residuals.variances.T / freedom).astype(np.float32)
    curvatures = np.array([(tile := squares * own) @ tile.T for own in noise])
    scales = _SIZES / (residuals.variances.sum() / len(slopes) + 1e-300)
    spectra = np.array([np.outer(frequencies, frequencies) ** -each for each in (_SMOOTH, _ROUGH)])
    members = np.eye(len(is_open), dtype=np.float32)[owners]

    def by_pair(variances: Floats) -> Array:
        shares = log_evidence(products, curvatures, variances.astype(np.float32)).sum(axis=0)
        return members.T @ shares @ members

    rough: Array = np.array(
        [np.max([by_pair(s * each) for s in scales[::2]], axis=0) for each in spectra]
    )
    cells = np.argwhere(is_open)[np.argsort(-rough.max(axis=0)[is_open], kind="stable")]
    found, failures = list[Screened](), 0
    for first, second in cells.tolist():
        if len(found) == most or failures == _PATIENCE:
            break
        down, across = (slice(*np.searchsorted(owners, [k, k + 1])) for k in (first, second))
        kind = int(rough[:, first, second].argmax())
        spectrum, own = spectra[kind, down, across], curvatures[:, down, across]
        evidence, scale, coef = _weigh(
            atoms[down], atoms[across], slopes, noise, own, spectrum, scales
        )
        failures += 1
        if freedom * evidence > least_evidence(len(cells) + n_found, n_found + len(found)):
            found.append(Screened(first, second, scale, bool(kind)))
            # Taking its fit out of the slopes leaves little for a pair of nearly the same columns.
            change = ((coef.astype(np.float32) @ atoms[across]) * atoms[down]).sum(axis=1)
            pull, penalty = change * residuals.curvature.T, (coef**2 / spectrum).sum() / scale
            slopes -= pull * (slopes * change).sum() / ((pull * change).sum() + penalty)
            failures = 0
    return found


def _weigh(
    down: Array,
    across: Array,
    slopes: Array,
    noise: Array,
    curvatures: Array,
    spectrum: Floats,
    scales: Floats,
) -> tuple[float, float, Floats]:
    """Return a pair's greatest evidence, the scale that has it, and the coefficients there."""
    sizes = np.sqrt(spectrum.ravel())
    pulls = ((down * slopes[:, None]) @ across.T).reshape(len(slopes), -1) * sizes
    strengths = curvatures.reshape(pulls.shape) * sizes**2
    joint = np.argsort(-sizes, kind="stable")[:_JOINT_ATOMS]
    products = down[joint // len(across)] * across[joint % len(across)]
    # If the columns move together, their own terms can do much of what the products can.
    own = np.vstack([down[:_OWN_ATOMS], across[:_OWN_ATOMS], np.ones_like(down[:1])])
    both, n = np.vstack([own, products]), len(own)
    grams = np.array([(tile := both * each) @ tile.T for each in noise], np.float64)
    ridge = (1e-4 * grams[:, :1, :1] + 1 / scales[-1]) * np.eye(n)
    shared = np.linalg.solve(grams[:, :n, :n] + ridge, grams[:, :n, n:])
    grams = grams[:, n:, n:] - grams[:, n:, :n] @ shared
    pulls[:, joint] -= np.vecmat(slopes @ own.T, shared) * sizes[joint]
    values, vectors = np.linalg.eigh(grams * np.outer(sizes[joint], sizes[joint]))
    strengths[:, joint], pulls[:, joint] = values.clip(0), np.vecmat(pulls[:, joint], vectors)
    evidence = log_evidence(pulls, strengths, scales[:, None, None]).sum(axis=(1, 2))
    scale = scales[evidence.argmax()]
    coef = pulls * scale / (1 + scale * strengths)
    coef[:, joint] = np.matvec(vectors, coef[:, joint])
    return float(evidence.max()), float(scale), (coef * sizes).reshape(curvatures.shape)
