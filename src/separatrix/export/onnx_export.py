"""Linear, additive and kernel models are written as ONNX graphs, which compute in float64."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from separatrix.estimators.additive.base import AdditiveModel
from separatrix.estimators.additive.cells import column_names
from separatrix.estimators.base.linear_model import BaseLinearModel
from separatrix.estimators.svm.kernel_machine import KernelMachine
from separatrix.export.files import replacing
from separatrix.export.formula import formulas_of, limits_of
from separatrix.export.links import inverse_link
from separatrix.objective.one_vs_one import LEAST_ODDS, class_pairs, exclusions
from separatrix.runtime.arrays import Array, Floats, Matrix
from separatrix.tabular import effects
from separatrix.tabular.model import TableModel
from separatrix.terms.expression import weighted_sum

if TYPE_CHECKING:
    from onnx import ModelProto

    from separatrix.export.onnx_graph import Graph, Translator

MARK = rb"(?s)\A\x08.\x12\x0aseparatrix"
_OF_TERMS = TableModel | AdditiveModel

Operation = Callable[[str], str]  # It adds nodes to a graph, and names their result.


def to_onnx(
    model: BaseEstimator,
    path: str | os.PathLike[str] | None = None,
    *,
    dtype: DTypeLike = np.float64,
    overwrite: bool = False,
) -> ModelProto:
    """Return a linear, additive or kernel model on numeric input as an ``onnx.ModelProto``.

    Its input is ``X``, with a row for each case. A classifier's outputs are ``label``,
    ``probabilities`` if it has them, and ``scores``; a regressor's is ``prediction``.

    Parameters
    ----------
    model : an estimator, a search, or a `TableModel` of numeric columns
        For a `TableModel` or an additive model, NaN is a missing value. The metadata's "columns"
        lists their order.
    path : str or path, default=None
        A file to write it to as well.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        The type of the input.
    overwrite : bool, default=False
        Whether to replace a file that separatrix did not export.

    Examples
    --------
    >>> from separatrix import SVC, to_onnx
    >>> exported = to_onnx(SVC().fit([[0], [1]], ["no", "yes"]))
    >>> [each.name for each in exported.graph.output]
    ['label', 'scores']
    """
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        for name, step in model.steps[:-1]:
            if step not in (None, "passthrough"):
                raise TypeError(f"Cannot export {type(step).__name__} (step {name!r}) to ONNX.")
        model = model[-1]
    inner = getattr(model, "estimator_", model) if isinstance(model, _OF_TERMS) else model
    if not isinstance(inner, BaseLinearModel | KernelMachine | _OF_TERMS):
        kind = type(inner).__name__
        raise TypeError(f"Cannot export {kind} to ONNX: only linear, additive and kernel models.")
    if is_outlier_detector(inner):
        kind = type(inner).__name__
        raise TypeError(f"Cannot export {kind} to ONNX: only classifiers and regressors.")
    check_is_fitted(model)
    is_table = isinstance(model, TableModel)
    names = _columns(model) if is_table else list(getattr(model, "feature_names_in_", []))
    try:
        from separatrix.export.onnx_graph import Graph, Translator
    except ModuleNotFoundError as error:
        message = "Exporting to ONNX needs: pip install 'separatrix[onnx]'"
        raise ModuleNotFoundError(message) from error
    graph = Graph(len(names) or getattr(model, "n_features_in_", 0), dtype)
    X, inverse = graph.as_double("X"), partial(inverse_link(inner, "ONNX").onnx, graph)
    if inner is model:
        scores = _scores(graph, model, X)
    else:
        scores = _term_scores(graph, model, Translator(graph, X, names or column_names(model)))
    if is_classifier(model):
        has_probabilities = hasattr(model, "predict_proba")
        probabilities = _probabilities(graph, model, scores, inverse) if has_probabilities else None
        _finish_classifier(graph, model, scores, probabilities)
    elif isinstance(model, BaseLinearModel) and np.ndim(model.coef_) == 2:
        graph.output("prediction", inverse(scores), np.float64, model.coef_.shape[0])
    else:
        means = inverse(graph.limited(scores, *limits_of(model)))
        graph.output("prediction", graph("Squeeze", means, [1]), np.float64)
    exported = graph.finish({"columns": json.dumps(names)} if names else {})
    if path is not None:
        with replacing(Path(path), MARK, overwrite) as file:
            file.write(exported.SerializeToString())
    return exported


def _dense(array: Matrix) -> Floats:
    dense = array if isinstance(array, np.ndarray) else array.toarray()
    return np.atleast_2d(dense).astype(np.float64)


def _columns(model: TableModel) -> list[str]:
    """Return the names of the columns of X, and raise if any is not numeric."""
    for name, kind, _ in model.columns_:
        if kind in ("category", "date", "text"):
            raise ValueError(
                f"Cannot export column {name!r} to ONNX: it is {kind}, not a number."
                + " SQL can hold it." * (kind != "text" and effects.is_linear(model))
            )
    names: list[str] = []
    for term in model.encoders_:
        features = term.features()
        names += features.names if features.are_columns else term.columns
    return list(dict.fromkeys(names))


def _term_scores(graph: Graph, model: TableModel | AdditiveModel, translate: Translator) -> str:
    """Return the calibrated scores of a model of terms."""
    if isinstance(model.estimator_, BaseLinearModel):
        intercepts, shares = zip(*formulas_of(model, "ONNX"), strict=True)
        sums = [weighted_sum(np.ones(len(each)), each) for each in shares]
        return graph("Add", translate(sums), intercepts)
    if len(getattr(model.estimator_, "classes_", ())) != model.n_classes_:
        raise ValueError("Cannot export to ONNX a kernel model that never saw one of its classes.")
    # A feature is its term's expression for a coefficient of one, with all the others zero.
    terms = model.encoders_
    features = [t.expression(np.eye(1, t.width, k)[0]) for t in terms for k in range(t.width)]
    raw = _scores(graph, model.estimator_, translate(features))
    return graph("Add", graph("Mul", raw, float(model.link_.slope)), model.link_.offsets)


def _scores(graph: Graph, model: BaseEstimator, X: str) -> str:
    """Return a score for each class or target; or just one, for the second of two classes."""
    if isinstance(model, BaseLinearModel):
        return graph.affine(X, _dense(model.coef_).T, model.intercept_)
    raw = _machine_scores(graph, model, X)
    count = len(getattr(model, "classes_", ()))
    if len(getattr(model, "probA_", ())):
        offsets = model.probB_ if count == 2 else -model.probB_
        raw = graph("Add", graph("Mul", raw, -model.probA_), offsets)
        return raw if count == 2 else graph("Log", _coupled(graph, raw, model.n_support_))
    if count < 3:
        return raw
    first, second = (np.eye(count)[each] for each in class_pairs(count))
    wins = graph.affine(graph.as_double(graph("Less", raw, 0.0)), second - first, first.sum(axis=0))
    sums = graph("MatMul", raw, first - second)
    bound = graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0)
    return graph("Add", wins, graph("Div", sums, bound))


def _machine_scores(graph: Graph, model: BaseEstimator, X: str) -> str:
    if model.kernel == "linear":
        return graph.affine(X, _dense(model.coef_).T, model.intercept_)
    if model.kernel not in ("rbf", "poly", "sigmoid"):
        name = getattr(model.kernel, "__name__", model.kernel)
        raise ValueError(f"Cannot export the kernel {name!r} to ONNX: it is not a formula on X.")
    vectors = _dense(model.support_vectors_)
    table = _dense(model.dual_coef_)
    gamma = float(model._gamma)
    if not len(vectors):
        zeros = np.zeros((vectors.shape[1], len(model.intercept_)))
        return graph.affine(X, zeros, model.intercept_)
    if model.kernel == "rbf":
        centre = vectors.mean(axis=0)  # Centring keeps the expanded square from cancelling.
        X, vectors = graph("Sub", X, centre), vectors - centre
        cross = graph.affine(X, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
        own = graph("Mul", graph.row_sums(graph("Mul", X, X)), gamma)
        values = graph("Exp", graph("Min", graph("Sub", cross, own), 0.0))
    else:
        base, is_poly = graph.affine(X, gamma * vectors.T, model.coef0), model.kernel == "poly"
        values = graph("Pow", base, float(model.degree)) if is_poly else graph("Tanh", base)
    codes = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
    pairs = zip(*class_pairs(len(table) + 1), strict=True)
    weights = [table[b - 1] * (codes == a) + table[a] * (codes == b) for a, b in pairs]
    return graph.affine(values, np.transpose(weights), model.intercept_)


def _coupled(graph: Graph, log_odds: str, n_support: Array) -> str:
    """Return the probabilities of `coupled_log_probabilities`, by Gauss-Jordan elimination."""
    count = len(n_support)
    own = np.arange(count)
    first, second = class_pairs(count)
    unit = np.eye(count * (count + 1))
    odds_against = graph("Exp", graph.clip(graph("Neg", log_odds), -700, 700))
    r = graph.clip(graph("Div", 1.0, graph("Add", odds_against, 1.0)), LEAST_ODDS, 1 - LEAST_ODDS)
    rest = graph("Sub", 1.0, r)

    def cells(rows: Array, columns: Array) -> Floats:
        return unit[rows * (count + 1) + columns]

    constants = 1 + exclusions(n_support) @ cells(own, own)
    off_diagonal = cells(first, second) + cells(second, first)
    flat = graph.affine(graph("Mul", r, rest), -off_diagonal, constants)
    for share, own in ((r, second), (rest, first)):
        flat = graph("Add", flat, graph("MatMul", graph("Mul", share, share), cells(own, own)))
    system = graph("Reshape", flat, [-1, count, count + 1])
    for k in range(count):
        row, column = (graph("Gather", system, [k], axis=axis) for axis in (1, 2))
        row = graph("Div", row, graph("Gather", row, [k], axis=2))
        factors = graph("Sub", column, np.eye(count)[:, [k]])
        system = graph("Sub", system, graph("Mul", factors, row))
    return _normalised(graph, graph("Max", graph("Gather", system, count, axis=2), 1e-16))


def _normalised(graph: Graph, x: str) -> str:
    return graph("Div", x, graph.row_sums(x))


def _probabilities(graph: Graph, model: BaseEstimator, scores: str, inverse: Operation) -> str:
    count = len(model.classes_)
    loss = getattr(model, "loss", None)
    if loss == "modified_huber":
        both = graph("MatMul", scores, [[-1.0, 1.0]]) if count == 2 else scores
        return _normalised(graph, graph("Max", graph("Add", graph.clip(both, -1, 1), 1.0), 1e-30))
    if count > 2 and (loss == "log_loss" or getattr(model, "multi_class", None) == "ovr"):
        tail = graph("Log", graph("Add", graph("Exp", graph("Neg", graph("Abs", scores))), 1.0))
        scores = graph("Sub", graph("Min", scores, 0.0), tail)
    return inverse(graph("MatMul", scores, [[0.0, 1.0]]) if count == 2 else scores)


def _finish_classifier(
    graph: Graph, model: BaseEstimator, scores: str, probabilities: str | None
) -> None:
    if getattr(model, "_is_multilabel", False):
        raise ValueError(f"Cannot export a multilabel {type(model).__name__} to ONNX.")
    labels = np.array(model.classes_.tolist())
    count = len(model.classes_)
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
    if count > 2:
        best = graph("ArgMax", scores, axis=1, keepdims=0)
    else:
        test = "GreaterOrEqual" if getattr(model, "_tie_is_second", False) else "Greater"
        is_second = graph(test, graph("Squeeze", scores, [1]), 0.0)
        if probabilities and getattr(model, "threshold_", None) is not None:
            positives = graph("Gather", probabilities, model.positive_, axis=1)
            is_low = graph("Less", positives, model.threshold_)
            is_second = graph("Not", is_low) if model.positive_ else is_low
        best = graph("Cast", is_second, to=7)  # INT64
    graph.output("label", graph("Gather", labels, best), labels.dtype)
    if probabilities is not None:
        graph.output("probabilities", probabilities, np.float64, count)
    graph.output("scores", scores, np.float64, count if count > 2 else 1)
