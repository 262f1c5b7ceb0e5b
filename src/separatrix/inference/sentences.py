"""An effect in plain words."""

import math

import numpy as np
from scipy import sparse

from separatrix.inference.dependence import are_derived
from separatrix.inference.subject import Subject
from separatrix.io.spelling import amount
from separatrix.runtime.arrays import Array, Floats

_MOST_FACTORS, _SAMPLE = 1000, 2000  # the columns and rows in which to look for products


def enters_once(subject: Subject) -> Array:
    """Return whether each term can change while all the others stay equal.

    It cannot if a pipeline gave its column to other terms too, or if the rows show that it is a
    factor of another term, a product of others, or a curve of one, as a square or a logarithm is.
    """
    is_alone = ~np.broadcast_to(subject.terms.is_entangled, len(subject.terms.names))
    own = np.flatnonzero((subject.terms.kinds == "number") & (subject.spreads > 0))
    if len(own) > _MOST_FACTORS:
        return is_alone
    terms, random = subject.terms, np.random.default_rng(0)
    X = subject.X[:: 1 + subject.X.shape[0] // _SAMPLE][:, own]
    X = ((X.toarray() if sparse.issparse(X) else X) - terms.shifts[own]) / terms.slopes[own]
    is_alone[own] &= ~are_derived(X)
    # Exact products show even in a few rows.
    # Equal columns have equal sums under random weights, which leaves few triples to compare.
    weighted = X.T * random.random(len(X))
    sums, products = weighted.sum(axis=1), weighted @ X
    order, slack = np.argsort(sums), 1e-6 * np.abs(weighted) @ np.abs(X)
    first, last = (np.searchsorted(sums[order], products + side * slack) for side in (-1, 1))
    for i, j in np.argwhere(np.triu(first < last)):
        product = X[:, i] * X[:, j]
        for k in order[first[i, j] : last[i, j]]:
            is_equal = np.allclose(X[:, k], product, 1e-6, 1e-9 * np.abs(product).max())
            if is_equal and k not in (i, j) and product.any():
                is_alone[own[[i, j, k]]] = False
    return is_alone


def _rival_level(subject: Subject, term: int, effects: Floats) -> tuple[str, float]:
    """What a level is compared with, and the effect of that."""
    terms = subject.terms
    prefix = terms.names[term].partition(" = ")[0]
    levels = np.flatnonzero((terms.columns == terms.columns[term]) & (terms.kinds == "level"))
    levels = levels[[name.startswith(f"{prefix} = ") for name in terms.names[levels]]]
    shares = (subject.moments[0][levels] - terms.shifts[levels]) / terms.slopes[levels]
    if shares.sum() < 1 - 1e-9:
        return terms.references.get(prefix, "the reference level"), 0.0
    shares[levels == term] = 0
    return "the average other level", float(shares @ effects[levels] / (shares.sum() or 1))


def sentence(
    subject: Subject, term: int, output: str, effects: Floats, ends: list[float], has_odds: bool
) -> str:
    """`effects` are those of one unit of each term; `ends`, of any interval of this one's."""
    values = [effects[term], *ends]
    name = subject.terms.names[term]
    kind = subject.terms.kinds[term]
    slope = subject.terms.slopes[term]
    # A step of one would be far too large or small to picture, for a share or a sum of money.
    spread = subject.spreads[term] / slope
    step = (
        1.0 if 0.2 <= spread <= 50 or kind != "number" else 10.0 ** math.floor(math.log10(spread))
    )
    if kind == "word":
        cells = subject.column(term)
        step, change = float(cells[cells != 0].mean()), f"When {name}"
    elif kind == "level":
        rival, theirs = _rival_level(subject, term, effects)
        change, values = f"When {name} rather than {rival}", [each - theirs for each in values]
    elif kind == "number":
        change = f"{'One' if step == 1 else amount(step)} more in {name}"
    else:
        change = (
            f"A year later in {subject.terms.columns[term]}" if kind == "date" else f"When {name}"
        )
    change += ", all else equal," + " that" * change.startswith("When")
    effect, *interval = [step * value for value in values if not math.isnan(value)]
    if has_odds:
        factor, *interval = (math.exp(min(value, 700)) for value in (effect, *interval))
        what = f"multiplies the odds of {output} by {factor:.{4 if abs(factor - 1) < 0.01 else 3}g}"
    else:
        output = f"the score for {output}" if subject.classes else output
        what = (
            f"adds {amount(effect)} to {output}"
            if effect > 0
            else f"takes {amount(-effect)} from {output}"
        )
        interval = sorted(math.copysign(1, effect) * each for each in interval)
    return f"{change} {what}" + f" ({' to '.join(map(amount, interval))})" * bool(interval) + "."
