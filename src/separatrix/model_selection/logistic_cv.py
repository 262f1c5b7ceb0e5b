"""Logistic regression that picks its own penalty."""

import copy
import inspect
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import process_routing

from separatrix._compat.sklearn import (
    Hidden,
    StrOptions,
    check_method_params,
    raise_for_params,
    routing_enabled,
)
from separatrix.design import make_design
from separatrix.estimators.base.labels import check_labels, check_target, check_weights
from separatrix.estimators.base.monitor import warn_overridden
from separatrix.estimators.base.path import PathFitter
from separatrix.estimators.base.validation import (
    AT_LEAST_ONE,
    check_features,
    check_parameters,
    check_values,
    keeping_last_fit,
)
from separatrix.estimators.base.weightless import for_every_class
from separatrix.estimators.logistic.regression import LogisticRegression, LogisticScores
from separatrix.model_selection.cross_validation import Fold, cross_validate
from separatrix.model_selection.folds import FoldRows, fresh
from separatrix.model_selection.scores import HeldOut, reads_only_predictions
from separatrix.model_selection.tuned import Tuned, as_grid, best_of
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.progress import Tally
from separatrix.runtime.threads import own_threads
from separatrix.solvers.problem import Certificate, worst


class _Result(NamedTuple):
    score: float
    coef: Floats  # by class and column, with the intercept last
    certificate: Certificate


@dataclass
class _Fold(Fold[LogisticRegression, _Result]):
    paths: list[list[LogisticRegression]]
    rows: FoldRows
    classes: Array
    scorer: Any
    metadata: dict[str, Any]
    train: Indices
    test: Indices

    def __post_init__(self) -> None:
        self.is_thread_safe = reads_only_predictions(self.scorer)
        X, y, _ = self.rows.take(self.test)
        own = self.metadata and check_method_params(self.rows.X, self.metadata, self.test)
        self._held_out, self.scorer = HeldOut(X, y, own), _for_classes(self.scorer, self.classes, y)

    def fitter(self, first: LogisticRegression) -> AbstractContextManager[PathFitter]:
        return self.rows.fitter(self.train)

    def evaluate(self, fitter: PathFitter, candidate: LogisticRegression) -> _Result:
        model = fitter.step(fresh(candidate))
        coef = _for_every_class(model, self.classes)
        _set_plane(model, coef)
        model.classes_ = self.classes
        return _Result(self._held_out.score(model, self.scorer), coef, model.certificate_)


class LogisticRegressionCV(Tuned, LogisticScores):
    """`LogisticRegression`, with C and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array, default=10
        The values, or how many from 1e-4 to 1e4 on a log scale.
    l1_ratios : array, default=None
        None follows `penalty`, and is the L2 penalty by default.
    cv : int, splitter or iterable, default=None
        None is five stratified folds.
    scoring : str or callable, default=None
        None is accuracy. ``score`` uses it too.
    refit : bool, default=True
        Whether to fit all the rows at the best values, or else average each fold's best model.
    use_legacy_attributes : bool, default=True
        Whether the attributes have scikit-learn 1.9's shapes, or the simpler ones given below.
    class_weight : dict or "balanced", default=None
        "balanced" counts each fold's training rows alone.
    fit_intercept, dual, penalty, solver, tol, max_iter, n_jobs, verbose, intercept_scaling, \
random_state, multi_class, penalty_weights, bounds, offset
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_rows_of_coef, n_coefficients)
        With any intercept last.
    edges_ : dict
        ``{"C": "least"}`` or ``"greatest"`` if the best C ends the grid.
    classes_, coef_, intercept_, certificate_, n_features_in_, feature_names_in_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from separatrix import LogisticRegressionCV
    >>> model = LogisticRegressionCV([0.01, 10, 1e4], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_, model.scores_.shape
    (10.0, (5, 1, 3))
    """

    _parameter_constraints: ClassVar = {
        name: rules
        for name, rules in LogisticRegression._parameter_constraints.items()
        if name not in ("C", "l1_ratio", "warm_start")
    } | {
        "Cs": [AT_LEAST_ONE, "array-like"],
        "l1_ratios": ["array-like", None],
        "penalty": [
            StrOptions({"auto", "l1", "l2", "elasticnet"}),
            Hidden(StrOptions({"deprecated"})),
        ],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean"],
    }

    def __init__(
        self,
        Cs: Any = 10,
        *,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float | None = None,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        multi_class: str = "auto",
        penalty_weights: Any = None,
        bounds: Any = None,
        offset: int | str | None = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.multi_class = multi_class
        self.penalty_weights = penalty_weights
        self.bounds = bounds
        self.offset = offset

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and fit. The parameters are those of `LogisticRegression.fit`."""
        check_parameters(self)
        is_count = isinstance(self.Cs, Integral)
        Cs = np.logspace(-4, 4, self.Cs) if is_count else as_grid(self.Cs, "Cs", False, np.inf)
        ratios = self._ratios()
        with own_threads(self.n_jobs), keeping_last_fit(self):
            X = check_features(self, X, fitting=True)
            check_values(self, X)
            y = check_target(y, X.shape[0])
            classes = check_labels(y, len(y), sample_weight, self.class_weight).classes
            weights = None if sample_weight is None else check_weights(sample_weight, len(y))
            for_splitter, for_scorer = self._route(weights, params)
            splits = self._splits(X, y, for_splitter)
            if any((y[train] == y[train[0]]).all() for train, _ in splits):
                raise ValueError(
                    "A fold's training rows have only one class: the others are too rare."
                )
            base = self._plain(LogisticRegression, penalty="auto", verbose=0)
            tally = Tally(type(self).__name__, len(Cs) * len(ratios) * len(splits), self.verbose)
            order, rows = np.argsort(Cs), FoldRows(X, y, weights)
            paths = [[fresh(base, C=C, l1_ratio=ratio) for C in Cs[order]] for ratio in ratios]
            shared = paths, rows, classes, self._scorer(), for_scorer
            folds = cross_validate((_Fold(*shared, *split) for split in splits), self.n_jobs, tally)
            results = [path[k] for fold in folds for path in fold for k in np.argsort(order)]
            shape = len(splits), len(ratios), len(Cs)
            scores = np.reshape([each.score for each in results], shape)
            coefs = np.reshape([each.coef for each in results], (*shape, *results[0].coef.shape))
            iterations = np.array(
                [each.certificate.iterations for each in results], np.int32
            ).reshape(shape)
            means = scores.mean(axis=0)
            place, k = np.unravel_index(best_of(means.T), means.T.shape)
            if self.refit:
                model = fresh(base, C=Cs[place], l1_ratio=ratios[k], warm_start=True)
                _set_plane(model, coefs[:, k, place].mean(axis=0))
                model.fit(X, y, weights)
            else:
                places, ks = np.unravel_index([best_of(each.T) for each in scores], means.T.shape)
                model = fresh(base, C=Cs[places].mean(), l1_ratio=ratios[ks].mean())
                _set_plane(model, coefs[np.arange(len(folds)), ks, places].mean(axis=0))
                model.certificate_ = worst([each.certificate for each in results])
                model.feature_means_ = make_design(X, False).means(check_weights(weights, len(y)))()
        self._adopt(model, "coef_", "intercept_", "certificate_", "feature_means_")
        self.classes_, self.Cs_, self.l1_ratios_ = classes, Cs, ratios
        self._store_paths(
            model, scores, coefs if self.fit_intercept else coefs[..., :-1], iterations
        )
        self._note_edges("C", Cs, means[k])
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """By `scoring`."""
        raise_for_params(score_params, self, "score")
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        if routing_enabled() and self.scoring is not None:
            metadata = process_routing(self, "score", **metadata, **score_params).scorer.score
        return self._scorer()(self, X, y, **metadata)

    def _scorer(self) -> Any:
        return get_scorer(self.scoring or "accuracy")

    def _ratios(self) -> Floats:
        if self.penalty in ("l1", "l2"):
            if self.l1_ratios is not None:
                warn_overridden(f"penalty={self.penalty!r}", "l1_ratios")
            return np.array([float(self.penalty == "l1")])
        if self.l1_ratios is None and self.penalty == "elasticnet":
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        return as_grid(0 if self.l1_ratios is None else self.l1_ratios, "l1_ratios", True, 1)

    def _store_paths(self, best: Any, scores: Floats, coefs: Floats, iterations: Array) -> None:
        found: list[Any] = [float(best.C), float(best.l1_ratio), scores, coefs, iterations]
        if self.use_legacy_attributes:
            labels = self.classes_[len(self.classes_) == 2 :]

            def by_strength(array: Array) -> Array:
                return array[:, 0] if self.l1_ratios is None else array.swapaxes(1, 2)

            found = [np.full(len(labels), each) for each in found[:2]]
            found.append({label: by_strength(scores) for label in labels})
            found.append({label: by_strength(coefs[..., k, :]) for k, label in enumerate(labels)})
            found.append(by_strength(iterations)[None])
        self.C_, self.l1_ratio_, self.scores_, self.coefs_paths_, self.n_iter_ = found


def _for_classes(scorer: Any, classes: Array, held_out: Array) -> Any:
    """The second of two classes is the positive one, and held-out rows may lack a class."""
    takes, extra = inspect.signature(getattr(scorer, "_score_func", id)).parameters, {}
    if "pos_label" in takes and len(classes) == 2:
        extra["pos_label"] = classes[1]
    if "labels" in takes and len(set(held_out.tolist())) < len(classes):
        extra["labels"] = classes
    if extra:
        scorer = copy.copy(scorer)
        scorer._kwargs = extra | scorer._kwargs
    return scorer


def _set_plane(model: Any, rows: Floats) -> None:
    model.coef_, model.intercept_ = rows[:, :-1].copy(), rows[:, -1].copy()


def _for_every_class(model: LogisticRegression, classes: Array) -> Floats:
    """Coefficients and intercepts, though the model's rows may have lacked a rare class."""
    is_seen, is_joint = np.isin(classes, model.classes_), model.multi_class != "ovr"
    return np.column_stack(for_every_class(model.coef_, model.intercept_, is_seen, is_joint))
