"""Each link's inverse is written here in SQL and in ONNX, to take scores to predictions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sklearn.base import BaseEstimator

from separatrix.export.sql_syntax import total
from separatrix.tabular.links import link_of

if TYPE_CHECKING:
    from separatrix.export.onnx_graph import Graph


class InverseLink(NamedTuple):
    """Both forms give the mean, or each class's probability. Of two classes, the first scores 0."""

    sql: Callable[[list[str]], list[str]]
    onnx: Callable[[Graph, str], str]


def _exp(power: str) -> str:
    """Return a bounded exponential, since PostgreSQL makes an error of overflow and underflow."""
    return f"EXP(CASE WHEN {power} > 600 THEN 600 WHEN {power} < -600 THEN -600 ELSE {power} END)"


def _softmax(scores: list[str]) -> list[str]:
    odds = ([_exp(f"{other} - {own}") for other in scores if other != own] for own in scores)
    return [f"1 / ({total(['1', *each])})" for each in odds]


INVERSE_LINKS = {
    "identity": InverseLink(lambda scores: scores, lambda graph, scores: scores),
    "log": InverseLink(lambda scores: [*map(_exp, scores)], lambda graph, x: graph("Exp", x)),
    "logit": InverseLink(_softmax, lambda graph, scores: graph("Softmax", scores)),
}


def inverse_link(model: BaseEstimator, language: str) -> InverseLink:
    if (name := link_of(model).name) not in INVERSE_LINKS:
        raise ValueError(f"Cannot export a model with the link {name!r} to {language}.")
    return INVERSE_LINKS[name]
