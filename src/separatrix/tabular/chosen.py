"""A `TableModel`'s candidates are listed for its rows, and the one that it chooses is fitted."""

import math

import numpy as np
from sklearn.base import BaseEstimator

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.regressor import AdditiveRegressor
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.io.table import TableError
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.tabular.additive import is_worth_trying, training_of
from separatrix.tabular.candidates import ADDITIVE, Candidate, Shape, model_names, paths_for
from separatrix.tabular.encoding import EXPOSURE_FEATURE, encode
from separatrix.tabular.examples import Examples
from separatrix.tabular.links import Calibration, training_rows, with_estimand
from separatrix.tabular.metrics import Predictions, best_constant
from separatrix.tabular.named import Named
from separatrix.tabular.request import request_of
from separatrix.tabular.tuning import weights_at
from separatrix.tabular.unpenalised import naming_terms
from separatrix.terms.base import Term


def paths_of(
    model: BaseEstimator, terms: list[Term], named: Named, examples: Examples, rows: Indices
) -> list[list[Candidate]]:
    """Return the paths to compare, with any additive models last."""
    request, n_classes, y = request_of(model), examples.n_classes, examples.target.values[rows]
    names = model_names(request.name, n_classes > 0)
    may_curve = is_worth_trying(terms, n_classes, request.settings) or "pairs" in request.settings
    names += [ADDITIVE] * (model.model == "auto" and may_curve)
    # Only a kernel's grid needs the features' variance, which takes a copy of the table to find.
    spreads = _moments(encode(terms, examples.table, rows))[1] if "rbf-svm" in names else np.ones(1)
    sizes = spreads @ spreads, y.std(), np.abs(y).mean()
    shape, seed = Shape(len(rows), *(float(each) or 1.0 for each in sizes)), model.random_state or 0
    paths = paths_for(names, n_classes > 0, request.settings, shape, seed, request.has_exposure)
    if not (paths := [path for path in paths if named.suits(path[0].model)]):
        raise TableError(f"Model {request.name!r} cannot hold a column increasing or decreasing.")
    named.check(paths[0][0].model, terms)
    if examples.time_name and y.min() >= 0 and _chooses_link(last := paths[-1][0]):
        # A log link makes a trend exponential. Only later rows can show whether that is right.
        settings = last.settings | {"family": "gaussian"}
        paths.insert(-1, paths_for([ADDITIVE], False, settings, shape, seed)[0])
    return paths


def _chooses_link(candidate: Candidate) -> bool:
    model = candidate.model
    is_regressor = isinstance(model, AdditiveRegressor)
    return is_regressor and model.blank(model.exposure is not None).family == "auto"


def floor_of(model: BaseEstimator, y: Array) -> float:
    """Return the least that straight lines may predict. Under "auto", no price is negative."""
    is_plain = model.model == "auto" and model.exposure is None and model.power is None
    return 0.0 if is_plain and not model.n_classes_ and y.min() >= 0 else -math.inf


def fit_chosen(
    model: BaseEstimator,
    best: Candidate,
    terms: list[Term],
    examples: Examples,
    rows: Indices,
    weights: Floats | None,
) -> Candidate:
    """Set the model's terms and estimator, and return the candidate with any plan that it made."""
    table, y, n_classes = examples.table, examples.target.values[rows], examples.n_classes
    estimator = Named.of(model, table).estimator(best.model, terms)
    if isinstance(estimator, AdditiveModel):
        start = best.plan.smoothness if best.plan else None
        plan = estimator.fit_terms(training_of(terms, examples, rows, weights), start)
        best, terms, inner = best._replace(plan=plan), estimator.terms_, estimator.estimator_
        line = Calibration(1.0, np.zeros(1), *inner.limits_)
        model.means_, model.spreads_ = inner.feature_means_, inner.feature_spreads_
    else:
        given = Given(
            X := encode(terms, table, rows), y, None if weights is None else weights[rows]
        )
        with naming_terms(terms, n_classes > 0):
            given, line = training_rows(best, given, n_classes)
            inner = PathFitter(given).fit(estimator)
        (model.means_, model.spreads_), line = _moments(X), line._replace(low=floor_of(model, y))
    model.encoders_, model.estimator_, model.n_rows_ = terms, inner, len(rows)
    model.link_ = model.link_ if n_classes else line
    own = Predictions(y, y, weights_at(examples.weights, rows), n_classes=n_classes)
    first = terms[: EXPOSURE_FEATURE + 1]
    model.constant_ = best_constant(with_estimand(own, inner, lambda: encode(first, table, rows)))
    return best


def _moments(features: Matrix) -> tuple[Floats, Floats]:
    """Return each feature's mean and standard deviation."""
    means = np.asarray(features.mean(axis=0))
    if isinstance(features, np.ndarray):
        squares = np.einsum("ij,ij->j", features, features)
    else:
        squares = features.power(2).sum(axis=0)
    return means, np.sqrt((squares / features.shape[0] - means**2).clip(0))
