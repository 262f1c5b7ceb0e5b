"""A monotone column's score must rise, or fall, between each two knots, whatever the other columns.

Both are straight between knots, so that is a finite set of linear constraints. If the column is in
pairs, its own curve's step is shared out among them, and each surface's step at each place of its
other axis must not undo its share. The sum of all is then monotone.
"""

import numpy as np
from scipy import sparse

from separatrix.design.basis import ATOMS
from separatrix.estimators.additive.prior import Prior, Priors
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.additive.fixed import Constraints
from separatrix.terms.curves import CurveTerm

# Constrained atoms are solved for jointly, so each such surface keeps only so many.
_MOST_ATOMS = 100
_FIXED = 1e30  # This precision holds a coefficient at zero.


def constrain(
    priors: Priors, prior: Prior, signs: dict[int, int], precisions: Floats, coef: Floats
) -> Constraints:
    """Return the constraints for these lines' signs, and zero the atoms given up, in place."""
    basis, inside = prior.basis, np.zeros(len(precisions))
    kept: dict[int, Indices] = {}
    for k, pair in enumerate(prior.pairs):
        if any(side.line in signs for side in pair):
            own = basis.plain.stop + k * ATOMS**2 + np.arange(ATOMS**2)
            order = own[np.argsort(precisions[own, 0], kind="stable")]
            kept[k] = np.sort(order[:_MOST_ATOMS])
            precisions[order[_MOST_ATOMS:]] *= _FIXED
            coef[order[_MOST_ATOMS:]] = 0
    blocks = []
    for line, sign in signs.items():
        curve, own = priors.layout.lines[line], np.arange(*priors.first_atoms[line : line + 2])
        assert isinstance(curve, CurveTerm)
        count = len(curve.knots)
        steps = sign * np.diff(priors.atoms[line].heights.toarray()[:, :count]).T
        sizes = precisions[own, 0] ** -0.5
        rising = np.linalg.lstsq(steps * sizes, np.ones(count - 1), rcond=1e-15)[0]
        inside[own] = sizes * rising / max(np.linalg.norm(rising), 2 * count)
        sides = [(k, end) for k in kept for end in (0, 1) if prior.pairs[k][end].line == line]
        shares = np.array([np.linalg.norm(precisions[kept[k], 0] ** -0.5) for k, _ in sides])
        for (k, end), share in zip(sides, shares, strict=True):
            surface = sign * _surface_steps(prior, k, end, kept[k], count)
            shared = np.tile(steps * share / shares.sum(), (len(surface) // len(steps), 1))
            blocks.append((np.r_[own, kept[k]], np.hstack([shared, surface])))
        blocks += [(own, steps)] * (not sides)
    atoms = np.unique(np.concatenate([own for own, _ in blocks]))
    picks = sparse.eye_array(len(atoms), format="csr")
    rows = [sparse.csr_array(block) @ picks[np.searchsorted(atoms, own)] for own, block in blocks]
    return Constraints(atoms, sparse.vstack(rows, format="csr"), inside[atoms])


def _surface_steps(prior: Prior, pair: int, end: int, atoms: Indices, n_knots: int) -> Floats:
    """Return these atoms' steps, with a row for each place across and each two knots along."""
    basis, term = prior.basis, prior.layout.pairs[pair]
    axes, cells = basis.grid.pairs[pair], np.divmod((atoms - basis.plain.stop) % ATOMS**2, ATOMS)
    along = np.diff(basis.on_line(axes[end], basis.axes[axes[end], cells[end]])[:, :n_knots])
    across = basis.axes[axes[1 - end], cells[1 - end], : term.shape[1 - end]]
    return np.einsum("ak,al->lka", along, across).reshape(-1, len(atoms))
