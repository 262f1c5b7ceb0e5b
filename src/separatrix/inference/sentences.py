"""An effect in plain words."""

import math

import numpy as np

from separatrix.inference.subject import Subject
from separatrix.runtime.arrays import Floats
from separatrix.tables.spelling import amount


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
    name, kind, slope = (
        subject.terms.names[term],
        subject.terms.kinds[term],
        subject.terms.slopes[term],
    )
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
