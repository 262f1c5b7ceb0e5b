"""The neighbour search that serves each metric, by scikit-learn's names for them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from separatrix._compat.sklearn import StrOptions
from separatrix.objective.metrics import Cosine, minkowski
from separatrix.runtime.arrays import Floats, Matrix
from separatrix.runtime.threads import slices
from separatrix.solvers.neighbors.search import (
    GivenSearch,
    MetricSearch,
    PrecomputedSearch,
    Search,
    SphereSearch,
)

_POWERS = {
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("euclidean", "l2"), 2.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_NAMES = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
METRICS = {
    *_POWERS,
    *("minkowski", "p", "cosine", "precomputed", "braycurtis", "canberra", "correlation", "dice"),
    *("hamming", "haversine", "jaccard", "mahalanobis", "nan_euclidean", "rogerstanimoto"),
    *("russellrao", "seuclidean", "sokalsneath", "sqeuclidean", "yule"),
}
Metric = Annotated[
    str | Callable[..., float] | DistanceMetric, StrOptions(METRICS), callable, DistanceMetric
]


def effective_metric(
    metric: Metric, p: float | None, parameters: dict[str, Any] | None
) -> tuple[Metric, dict[str, Any]]:
    """Return the metric and its arguments, with Minkowski's special cases by their own names."""
    parameters = dict(parameters or {})
    if metric not in ("minkowski", "p"):
        return metric, parameters
    p, weights = parameters.pop("p", p), parameters.pop("w", None)
    if p is None or not p > 0:
        raise ValueError(f"The Minkowski metric needs p above zero; got {p}.")
    if p in _NAMES and weights is None:
        return _NAMES[p], parameters
    return "minkowski", parameters | {"p": p, "w": weights}


def make_search(X: Matrix, metric: Metric, parameters: dict[str, Any]) -> Search:
    if metric == "cosine" and not parameters:
        return MetricSearch(X, Cosine())
    if isinstance(metric, str) and metric in _POWERS and not parameters:
        return MetricSearch(X, minkowski(_POWERS[metric]))
    if metric == "minkowski" and len(parameters) == 2 and parameters["w"] is None:
        return MetricSearch(X, minkowski(parameters["p"]))
    if metric == "haversine" and not parameters:
        return SphereSearch(X)
    if metric == "mahalanobis" and "V" in parameters:
        parameters = {"VI": np.linalg.inv(parameters["V"])}
    if metric == "precomputed":
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed distances must be a square matrix; got shape {X.shape}.")
        return PrecomputedSearch(X)
    return GivenSearch(X, partial(_by_scikit_learn, metric, parameters))


def check_distances(X: Matrix) -> None:
    if (X if isinstance(X, np.ndarray) else X.data).min(initial=0) < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")


def _by_scikit_learn(
    metric: Metric, parameters: dict[str, Any], left: Matrix, right: Matrix
) -> Floats:
    if isinstance(metric, DistanceMetric):
        return metric.pairwise(left, right)
    if metric in PAIRWISE_BOOLEAN_FUNCTIONS:
        left, right = left.astype(bool), right.astype(bool)
    measure = partial(pairwise_distances, metric=metric, **parameters)
    if callable(metric) or not (sparse.issparse(left) or sparse.issparse(right)):
        return measure(left, right)
    # SciPy's metrics need dense rows, so they get a few at a time.
    lefts, rights = (slices(each.shape[0], 2**20 // each.shape[1]) for each in (left, right))
    return np.block([[measure(_dense(left[i]), _dense(right[j])) for j in rights] for i in lefts])


def _dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()
