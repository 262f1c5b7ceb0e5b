"""Logistic regression that picks its own penalty."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import process_routing

from separatrix._compat.sklearn import check_method_params, raise_for_params, routing_enabled
from separatrix._compat.sklearn_search import Scorer, metric_function, with_defaults
from separatrix.design import make_design
from separatrix.estimators.base import param
from separatrix.estimators.base.labels import check_labels, check_target, check_weights
from separatrix.estimators.base.monitor import warn_overridden
from separatrix.estimators.base.path import PathFitter, Weights
from separatrix.estimators.base.validation import check_values
from separatrix.estimators.base.weightless import for_every_class
from separatrix.estimators.logistic.regression import LogisticRegression, LogisticScores, Penalty
from separatrix.model_selection.cross_validation import Metadata, cross_validate
from separatrix.model_selection.folds import ArrayFold, FoldRows, fresh
from separatrix.model_selection.scores import HeldOut, reads_only_predictions
from separatrix.model_selection.tuned import Scoring, Tuned, as_grid, best_of
from separatrix.runtime.arrays import Array, Floats, Matrix, MatrixLike
from separatrix.runtime.progress import FitCounter
from separatrix.solvers.problem import Certificate, worst


class _Result(NamedTuple):
    score: float
    coef: Floats  # by class and column, with the intercept last
    certificate: Certificate


@dataclass
class _Fold(ArrayFold[LogisticRegression, _Result]):
    classes: Array
    scorer: Scorer
    metadata: Metadata

    def __post_init__(self) -> None:
        self.is_thread_safe = reads_only_predictions(self.scorer)
        X, y, _ = self.rows.take(self.test)
        own = self.metadata and check_method_params(self.rows.X, self.metadata, self.test)
        self._held_out, self.scorer = HeldOut(X, y, own), _for_classes(self.scorer, self.classes, y)

    def evaluate(self, fitter: PathFitter, candidate: LogisticRegression) -> _Result:
        model = fitter.step(fresh(candidate))
        # The training rows may have lacked a rare class.
        is_seen, is_joint = np.isin(self.classes, model.classes_), model.multi_class != "ovr"
        coef = np.column_stack(for_every_class(model.coef_, model.intercept_, is_seen, is_joint))
        _set_coefficients(model, coef)
        model.classes_ = self.classes
        return _Result(self._held_out.score(model, self.scorer), coef, model.certificate_)


@param.define
class LogisticRegressionCV(Tuned, LogisticScores):
    """`LogisticRegression`, with C and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array, default=10
        The values, or how many from 1e-4 to 1e4 on a log scale.
    alphas : int or array, default=None
        The strengths themselves, ``1 / Cs``, or how many. Set one or the other.
    l1_ratios : array, default=None
        None follows `penalty`, and is the L2 penalty by default.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" and "elasticnet" follow `l1_ratios`.
    scoring : str or callable, default=None
        None is accuracy. ``score`` uses it too.
    refit : bool, default=True
        Whether to fit all the rows at the best values, or else average each fold's best model.
    use_legacy_attributes : bool, default=True
        Whether the attributes have scikit-learn's legacy shapes, or the simpler ones given below.
    cv : int, splitter or iterable, default=None
        None is five stratified folds.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    tol : float, default=1e-06
        The largest gap to the optimum, as a fraction of the objective.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is not penalised.
    intercept_scaling : float, default=None
        A number selects LIBLINEAR's objective, which penalises ``intercept / intercept_scaling``.
    class_weight : dict or "balanced", default=None
        A factor for each class's rows. "balanced" gives the classes equal total weight, counting
        each fold's training rows alone.
    max_iter : int, default=1000
        The most Newton steps, or rounds over the rows.
    multi_class : {"auto", "multinomial", "ovr"}, default="auto"
        For three or more classes: one softmax model, or with "ovr" one binary model a class.
    verbose : int, default=0
        Whether to show a progress bar on stderr.
    dual : bool, default=False
        Checked and accepted. It never changes the answer.
    solver : str, default="auto"
        Checked and accepted. It never changes the answer: the algorithm follows from the data.
    random_state : int or RandomState, default=None
        Checked and accepted. It never changes the answer.
    penalty_weights : array of shape (n_features,) or dict, default=None
        A factor on each column's penalty; 0 leaves it free. A dict goes by position or name.
    bounds : array of shape (n_features, 2), pair or dict, default=None
        The least and greatest value of each coefficient; None is no limit. A dict goes by position
        or name, as in ``{"debt": (0, None)}``.
    offset : int or str, default=None
        A column whose coefficient is fixed at 1, and not penalised.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
    Cs_, alphas_, l1_ratios_ : ndarray
    solver_ : str
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_rows_of_coef, n_coefficients)
        With any intercept last.
    edges_ : dict
        ``{"C": "least"}`` or ``"greatest"`` if the best C ends the grid.
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    certificate_ : Certificate
        The evidence of an optimum: ``converged``, ``gap``, ``proven``, ``solver``, ``iterations``.
    feature_means_ : ndarray of shape (n_features,)
        The training rows' weighted means, which `explain` measures from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from separatrix import LogisticRegressionCV
    >>> model = LogisticRegressionCV([0.01, 10, 1e4], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_, model.scores_.shape
    (10.0, (5, 1, 3))
    """

    Cs: param.AtLeastOne | param.Array = param.field(default=10, kw_only=False)
    alphas: param.AtLeastOne | param.Array | None = None
    l1_ratios: param.Array | None = None
    penalty: Penalty | param.Deprecated = "auto"
    scoring: Scoring = None
    refit: bool = True
    use_legacy_attributes: bool = True

    @property
    def alphas_(self) -> Floats:
        return 1 / self.Cs_

    @property
    def alpha_(self) -> float | Floats:
        return 1 / self.C_

    def _grid(self) -> Floats:
        """Return the values of C."""
        if self.alphas is not None and not np.array_equal(self.Cs, 10):
            raise ValueError("Set either Cs or alphas, which are 1 / Cs, but not both.")
        asked = self.Cs if self.alphas is None else self.alphas
        if isinstance(asked, Integral):
            return np.logspace(-4, 4, int(asked))
        if self.alphas is None:
            return as_grid(asked, "Cs", takes_zero=False, most=np.inf)
        with np.errstate(divide="ignore"):
            return 1 / as_grid(asked, "alphas", takes_zero=True)

    def _tune(self, X: Matrix, y: ArrayLike, sample_weight: Weights, params: Metadata) -> None:
        Cs = self._grid()
        ratios = self._ratios()
        check_values(self, X)
        y = check_target(y, X.shape[0])
        classes = check_labels(y, len(y), sample_weight, self.class_weight).classes
        weights = None if sample_weight is None else check_weights(sample_weight, len(y))
        for_splitter, for_scorer = self._route(weights, params)
        splits = self._splits(X, y, for_splitter)
        if any((y[train] == y[train[0]]).all() for train, _ in splits):
            raise ValueError("A fold's training rows have only one class: the others are too rare.")
        base = self._plain(LogisticRegression, penalty="auto", verbose=0)
        counter = FitCounter(type(self).__name__, len(Cs) * len(ratios) * len(splits), self.verbose)
        order, rows = np.argsort(Cs), FoldRows(X, y, weights)
        paths = [[fresh(base, C=C, l1_ratio=ratio) for C in Cs[order]] for ratio in ratios]
        scorer = self._scorer()
        waiting = (_Fold(paths, rows, *split, classes, scorer, for_scorer) for split in splits)
        folds = cross_validate(waiting, counter=counter)
        results = [path[k] for fold in folds for path in fold for k in np.argsort(order)]
        shape = len(splits), len(ratios), len(Cs)
        scores = np.reshape([each.score for each in results], shape)
        coefs = np.reshape([each.coef for each in results], (*shape, *results[0].coef.shape))
        iterations = np.array([each.certificate.iterations for each in results], np.int32)
        means = scores.mean(axis=0)
        j, k = np.unravel_index(best_of(means.T), means.T.shape)
        if self.refit:
            model = fresh(base, C=Cs[j], l1_ratio=ratios[k], warm_start=True)
            _set_coefficients(model, coefs[:, k, j].mean(axis=0))
            model.fit(X, y, weights)
        else:
            js, ks = np.unravel_index([best_of(each.T) for each in scores], means.T.shape)
            model = fresh(base, C=Cs[js].mean(), l1_ratio=ratios[ks].mean())
            _set_coefficients(model, coefs[np.arange(len(folds)), ks, js].mean(axis=0))
            model.certificate_ = worst([each.certificate for each in results])
            model.feature_means_ = make_design(X, False).means(check_weights(weights, len(y)))()
        self._adopt(model)
        self.classes_, self.Cs_, self.l1_ratios_ = classes, Cs, ratios
        coefs = coefs if self.fit_intercept else coefs[..., :-1]
        self._store_paths(model, scores, coefs, iterations.reshape(shape))
        self._note_edges("C", Cs, means[k])

    def score(
        self, X: MatrixLike, y: ArrayLike, sample_weight: Weights = None, **score_params: object
    ) -> float:
        """Return the score on these rows, by `scoring`."""
        raise_for_params(score_params, self, "score")
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        if routing_enabled() and self.scoring is not None:
            metadata = process_routing(self, "score", **metadata, **score_params).scorer.score
        return self._scorer()(self, X, y, **metadata)

    def _scorer(self) -> Scorer:
        return get_scorer(self.scoring or "accuracy")

    def _ratios(self) -> Floats:
        if self.penalty in ("l1", "l2"):
            if self.l1_ratios is not None:
                warn_overridden(f"penalty={self.penalty!r}", "l1_ratios")
            return np.array([float(self.penalty == "l1")])
        if self.l1_ratios is None and self.penalty == "elasticnet":
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        return as_grid(0 if self.l1_ratios is None else self.l1_ratios, "l1_ratios", True, 1)

    def _store_paths(
        self, best: BaseEstimator, scores: Floats, coefs: Floats, iterations: Array
    ) -> None:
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


def _for_classes(scorer: Scorer, classes: Array, held_out: Array) -> Scorer:
    """Return a scorer that knows the positive class, and any classes that these rows lack."""
    takes, extra = inspect.signature(metric_function(scorer) or id).parameters, {}
    if "pos_label" in takes and len(classes) == 2:
        extra["pos_label"] = classes[1]
    if "labels" in takes and len(set(held_out.tolist())) < len(classes):
        extra["labels"] = classes
    return with_defaults(scorer, extra) if extra else scorer


def _set_coefficients(model: LogisticRegression, rows: Floats) -> None:
    model.coef_, model.intercept_ = rows[:, :-1].copy(), rows[:, -1].copy()
