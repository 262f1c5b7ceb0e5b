"""From the names that scikit-learn gives to metrics, to a search."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from separatrix.objective.metrics import Cosine, minkowski
from separatrix.runtime.arrays import Floats
from separatrix.runtime.threads import slices
from separatrix.solvers.neighbors.search import GivenSearch, MetricSearch, Search, SphereSearch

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


def effective_metric(metric: Any, p: float | None, parameters: Any) -> tuple[Any, dict[str, Any]]:
    """Minkowski's special cases get their own names."""
    parameters = dict(parameters or {})
    if metric not in ("minkowski", "p"):
        return metric, parameters
    p, weights = parameters.pop("p", p), parameters.pop("w", None)
    if p is None or not p > 0:
        raise ValueError(f"The Minkowski metric needs p above zero; got {p}.")
    if p in _NAMES and weights is None:
        return _NAMES[p], parameters
    return "minkowski", parameters | {"p": p, "w": weights}


def make_search(X: Any, metric: Any, parameters: dict[str, Any]) -> Search:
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
        _check_distances(X)
        return GivenSearch(X, _as_given)
    return GivenSearch(X, partial(_by_scikit_learn, metric, parameters))


def _check_distances(X: Any) -> None:
    if (X.data if sparse.issparse(X) else X).min(initial=0) < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")


def _as_given(X: Any, _: Any) -> Floats:
    """A sparse graph's missing entries are not neighbours."""
    _check_distances(X)
    if not sparse.issparse(X):
        return X
    block, entries = np.full(X.shape, np.inf), X.tocoo()
    block[entries.row, entries.col] = entries.data
    return block


def _by_scikit_learn(metric: Any, parameters: dict[str, Any], left: Any, right: Any) -> Floats:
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


def _dense(X: Any) -> Floats:
    return X.toarray() if sparse.issparse(X) else X
