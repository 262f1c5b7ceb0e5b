"""Each term of an additive model is put in a few words, in the user's units.

A description covers the bulk of the rows, because a curve's ends and the rarest levels rest on few.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix.io.spelling import amount, factor
from separatrix.runtime.arrays import Floats, Indices
from separatrix.tabular.shapes import Shape
from separatrix.terms.curves import CurveTerm
from separatrix.terms.levels import LevelTerm
from separatrix.terms.pairs import PairTerm
from separatrix.terms.words import WordTerm

_TAIL = 0.025  # This share of the rows at each end of a curve is outside the bulk.
_RARE = 0.01  # A level with less than this share is outside it, unless most levels have.
_TURN = 0.25  # A curve has turned once it goes back by this share of its range.
_MOSTLY, _NARROW = 0.75, 0.3  # So much of a change in so little of its span is worth naming.
_NEGLIGIBLE = 1e-3  # of the largest importance
_SHOWN_WORDS = 3

type Spelling = Callable[[float], str]


class Description(NamedTuple):
    """A description tells of a shape's effect on one of the outputs."""

    text: str
    ends: tuple[int, ...] = ()  # These are the flat positions of the bulk's lowest and highest.
    places: tuple[str, ...] = ()  # These are their names.


def change(value: float, link: str) -> str:
    """Format a change in the score, which under a log link is a factor on the prediction."""
    return f"\N{MULTIPLICATION SIGN}{factor(value)}" if link == "log" else amount(value, "+")


def main_output(shape: Shape) -> int:
    """Return the output whose score the term moves most."""
    heights = shape.heights.reshape(len(shape.heights), -1)
    return int(np.argmax(heights**2 @ shape.shares.ravel()))


def describe(shape: Shape, output: int, link: str, largest: float) -> Description:
    """Describe a shape, in a model whose `largest` importance is given."""
    term, heights = shape.term, shape.heights[output]

    def size(value: float) -> str:
        return change(value, link)

    if isinstance(term, CurveTerm):
        found = _of_curve(term, heights, shape.shares, size)
    elif isinstance(term, LevelTerm):
        found = _of_levels(term, heights, shape.shares, size)
    elif isinstance(term, PairTerm):
        found = _of_pair(term, heights, shape.shares, size)
    else:
        assert isinstance(term, WordTerm)
        found = _of_words(term, heights * np.sqrt(shape.shares))
    is_flat = shape.importance <= _NEGLIGIBLE * largest
    return found._replace(text="has hardly any effect") if is_flat else found


def _ends(heights: Floats, among: Indices) -> tuple[int, int]:
    return int(among[heights[among].argmin()]), int(among[heights[among].argmax()])


def _extremes(heights: Floats, ends: tuple[int, int], names: list[str], size: Spelling) -> str:
    low, high = (f"{name} ({size(heights[k])})" for k, name in zip(ends, names, strict=True))
    return f"is highest {high}, lowest {low}"


def _bulk(shares: Floats) -> Indices:
    """Return the knots between the tails. The commonest counts for no more than all the others."""
    sizes = np.minimum(shares, shares.sum() - shares)
    first, last = np.searchsorted(sizes.cumsum(), sizes.sum() * np.array([_TAIL, 1 - _TAIL]))
    return np.arange(first, last + 1)


def _knot_name(term: CurveTerm, shares: Floats, k: int) -> str:
    """Format a knot with enough digits to tell it from others across the bulk."""
    if k == len(term.knots):
        return "(missing)"
    value, span = term.knots[k], np.ptp(term.knots[_bulk(shares[: len(term.knots)])])
    if term.line.is_date:
        return term.position_names()[k][: 10 if span > 20 else None]
    scale, sign = (100, "%") if term.line.is_percentage else (1, "")
    finest = scale * min(abs(value) or np.inf, span or 1)
    decimals = int(np.clip(2 - math.floor(math.log10(finest)), 0, 300))
    return f"{round(scale * value, decimals) + 0.0:.15g}{sign}"


def _turns(heights: Floats) -> list[int]:
    """Return the peaks and troughs in order, leaving out those of small wiggles."""
    least = _TURN * np.ptp(heights)
    turns = sorted({int(heights.argmin()), int(heights.argmax())})

    def beyond(start: int, step: int) -> list[int]:
        rest = heights[start::step]
        far = int(np.abs(rest - rest[0]).argmax())
        is_turn = abs(rest[far] - rest[0]) > least
        return [start + step * far, *beyond(start + step * far, step)] if is_turn else []

    between = heights[turns[0] : turns[-1] + 1] * np.sign(heights[turns[-1]] - heights[turns[0]])
    setbacks = np.maximum.accumulate(between) - between
    if setbacks.max() > least:
        trough = int(setbacks.argmax())
        turns += [turns[0] + int(between[:trough].argmax()), turns[0] + trough]
    return sorted([*beyond(turns[0], -1), *turns, *beyond(max(turns), 1)])


def _steepest(knots: Floats, heights: Floats) -> tuple[int, int] | None:
    """Return any narrow stretch that has most of the change from the first knot to the last."""
    gains = (heights - heights[:, None]) / (heights[-1] - heights[0])
    widths = (knots - knots[:, None]) / (knots[-1] - knots[0])
    widths[(gains < _MOSTLY) | (widths <= 0)] = np.inf
    return divmod(int(widths.argmin()), len(knots)) if widths.min() <= _NARROW else None


def _of_curve(term: CurveTerm, heights: Floats, shares: Floats, size: Spelling) -> Description:
    def name(k: int) -> str:
        return _knot_name(term, shares, k)

    bulk = _bulk(shares[: len(term.knots)])
    ends = _ends(heights, bulk)
    match bulk[_turns(heights[bulk])].tolist():
        case [_]:
            text = "is flat"
        case [start, end]:
            rise = heights[end] - heights[start]
            text = f"{'rises' if rise > 0 else 'falls'} from {name(start)} to {name(end)}"
            text += f": {size(rise)}"
            if steep := _steepest(term.knots[start : end + 1], heights[start : end + 1]):
                text += f", mostly from {name(start + steep[0])} to {name(start + steep[1])}"
        case [start, turn, end]:
            before, after = np.diff(heights[[start, turn, end]])
            text = f"{'peaks' if before > 0 else 'dips'} near {name(turn)}: "
            text += f"{size(before)} from {name(start)}, then {size(after)} by {name(end)}"
        case _:
            text = _extremes(heights, ends, [f"near {name(k)}" for k in ends], size)
    # Missing values are named if they have a twentieth of the term's variance.
    if term.line.has_flag and 20 * shares[-1] * heights[-1] ** 2 > shares @ heights**2:
        text += f"; {size(heights[-1])} if missing"
        ends = _ends(heights, np.append(bulk, len(term.knots)))
    return Description(text, ends, tuple(map(name, ends)))


def _of_levels(term: LevelTerm, heights: Floats, shares: Floats, size: Spelling) -> Description:
    seen = np.flatnonzero(shares > 0)
    common = seen[shares[seen] >= min(_RARE, np.median(shares[seen]))]
    ends, names = _ends(heights, common if len(common) > 1 else seen), term.position_names()
    if len(seen) == 2:
        usual, other = seen[np.argsort(-shares[seen], kind="stable")]
        text = f"is {size(heights[other] - heights[usual])} for {names[other]}"
        text += f" against {names[usual]}"
    else:
        text = _extremes(heights, ends, [f"for {names[k]}" for k in ends], size)
    return Description(text, ends, tuple(names[k] for k in ends))


def _of_pair(term: PairTerm, heights: Floats, shares: Floats, size: Spelling) -> Description:
    def name(cell: int) -> str:
        parts = []
        for axis, place in zip((term.first, term.second), divmod(cell, term.shape[1]), strict=True):
            line, position = axis.term, int(np.searchsorted(axis.places, place))
            if isinstance(line, LevelTerm):
                parts.append(f"{line.title} = {axis.names()[place]}")
            elif position == len(line.knots):
                parts.append(f"{line.title} missing")
            else:
                parts.append(f"{line.title} at {_knot_name(line, np.ones(line.width), position)}")
        return " and ".join(parts)

    # A corner that few rows reach may be far higher, but it plays little part.
    heights, parts = heights.ravel(), (shares * heights * np.abs(heights)).ravel()
    ends, main = _ends(parts, np.arange(len(parts))), int(np.abs(parts).argmax())
    text = f"matters most with {name(main)}: {size(heights[main])}"
    return Description(text, ends, tuple(map(name, ends)))


def _of_words(term: WordTerm, sizes: Floats) -> Description:
    parts = []
    for verb, signed in (("raised", sizes), ("lowered", -sizes)):
        top = np.argsort(-signed, kind="stable")[:_SHOWN_WORDS]
        if words := [f"'{term.vocabulary[k]}'" for k in top if signed[k] > 0]:
            parts.append(f"{verb} most by {', '.join(words)}")
    return Description(f"is {'; '.join(parts)}")
