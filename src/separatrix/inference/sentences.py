"""Put a term's effect in plain words, if it can change while all else stays equal."""

import math

import numpy as np

from separatrix.inference.dependence import are_derived
from separatrix.inference.model_fit import ModelFit, dense
from separatrix.io.spelling import amount, factor
from separatrix.runtime.arrays import Floats, Indices, Mask

_MOST_FACTORS, _SAMPLE = 1000, 2000  # the columns and rows in which to look for products


def enters_once(fit: ModelFit) -> Mask:
    """Return whether each term can change while all the others stay equal.

    It cannot if a pipeline gave its column to other terms too, or if the rows show that it is a
    factor of another term, a product of others, or a curve of one, as a square or a logarithm is.
    """
    is_alone = ~np.broadcast_to(fit.terms.is_entangled, len(fit.terms.names))
    own = np.flatnonzero((fit.terms.kinds == "number") & (fit.spreads > 0))
    if len(own) > _MOST_FACTORS:
        return is_alone
    X = fit.terms.to_user(dense(fit.X[:: 1 + fit.X.shape[0] // _SAMPLE][:, own]), own)
    is_alone[own] &= ~are_derived(X)
    # Exact products show even in a few rows.
    # Equal columns have equal sums under random weights, which leaves few triples to compare.
    weighted = X.T * np.random.default_rng(0).random(len(X))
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


def sibling_levels(fit: ModelFit, term: int) -> Indices:
    """Return the terms that are levels of the same column as this one, which is among them."""
    terms = fit.terms
    prefix = terms.names[term].partition(" = ")[0]
    levels = np.flatnonzero((terms.columns == terms.columns[term]) & (terms.kinds == "level"))
    return levels[[name.startswith(f"{prefix} = ") for name in terms.names[levels]]]


def _rival_level(fit: ModelFit, term: int, effects: Floats) -> tuple[str, float]:
    """Return what a level is compared with, and the effect of that."""
    terms, levels = fit.terms, sibling_levels(fit, term)
    prefix = terms.names[term].partition(" = ")[0]
    shares = terms.to_user(fit.moments[0][levels], levels)
    if shares.sum() < 1 - 1e-9:
        return terms.references.get(prefix, "the reference level"), 0.0
    shares[levels == term] = 0
    return "the average other level", float(shares @ effects[levels] / (shares.sum() or 1))


def sentence(fit: ModelFit, term: int, output: str, effects: Floats, ends: list[float]) -> str:
    """Describe a term, given the effect of one unit of each, and the ends of any interval."""
    name, kind = fit.terms.names[term], fit.terms.kinds[term]
    change, step, baseline = f"When {name}", 1.0, 0.0
    if kind == "word":
        cells = fit.column(term)
        step = float(cells[cells != 0].mean())
    elif kind == "level":
        rival, baseline = _rival_level(fit, term, effects)
        change += f" rather than {rival}"
    elif kind == "number":
        # A step of one would be far too large or small to picture, for a share or a sum of money.
        spread = fit.spreads[term] / fit.terms.slopes[term]
        step = 1.0 if 0.2 <= spread <= 50 else 10.0 ** math.floor(math.log10(spread))
        change = f"{'One' if step == 1 else amount(step)} more in {name}"
    elif kind == "date":
        change = f"A year later in {fit.terms.columns[term]}"
    change += ", all else equal," + " that" * change.startswith("When")
    effect, *interval = [step * (v - baseline) for v in (effects[term], *ends) if not math.isnan(v)]
    if fit.link.name in ("log", "logit"):
        limits = [*map(factor, interval)]
        output = f"the odds of {output}" if fit.link.name == "logit" else output
        what = f"multiplies {output} by {factor(effect)}"
    else:
        output = f"the score for {output}" if fit.classes or fit.link.name != "identity" else output
        what = f"adds {amount(effect)} to" if effect > 0 else f"takes {amount(-effect)} from"
        what += f" {output}"
        limits = [*map(amount, sorted(math.copysign(1, effect) * each for each in interval))]
    return f"{change} {what}" + f" ({' to '.join(limits)})" * bool(limits) + "."
