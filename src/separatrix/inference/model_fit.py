"""Put any fitted model and its rows in one form: features, their names, and any coefficients."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

from separatrix.design import make_design
from separatrix.estimators.additive.cells import column_names
from separatrix.estimators.base.labels import check_numbers, check_target, check_weights, encode
from separatrix.estimators.base.validation import as_floats, check_features, check_values
from separatrix.inference.features import FeatureTable
from separatrix.inference.unwrapping import unwrap
from separatrix.io.frames import as_column, as_table
from separatrix.objective.family import GAUSSIAN, IDENTITY, Family, Link, categorical
from separatrix.objective.tweedie import tweedie
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix, MatrixLike
from separatrix.tabular import effects
from separatrix.tabular.estimands import Estimand, estimand_of
from separatrix.tabular.examples import Examples, read_weights
from separatrix.tabular.links import decide, offset_of, raw_scores
from separatrix.tabular.metrics import Predictions
from separatrix.tabular.model import TableModel
from separatrix.tabular.shapes import Shape, is_additive, shapes_of
from separatrix.tabular.targets import class_names, read_known_target
from separatrix.terms.base import Term
from separatrix.terms.names import spoken, visible

type Values = ArrayLike | None  # one for each row or, with a table, a column's name


@dataclass(eq=False)
class ModelFit:
    """A fitted model, and rows as the features that reach it. Arrays not given are empty."""

    model: BaseEstimator  # as the user gave it, less any search or earlier steps
    terms: FeatureTable
    # A row for each class or target; one, for the positive of two classes; or none, if not linear.
    coef: Floats
    intercept: Floats
    classes: list[str]
    positive: int = 1
    target: str = "y"
    X: Matrix = field(default_factory=lambda: np.empty((0, 0)))
    y: Array = field(default_factory=lambda: np.empty(0))  # numbers, or indices of the classes
    weights: Floats = field(default_factory=lambda: np.empty(0))
    lines: Indices | None = None  # of the file, where each row came from one
    steps: tuple[BaseEstimator, ...] = ()  # of a pipeline
    given: MatrixLike | None = None  # all of X, before those steps
    is_selected: bool = False  # whether the target had a say in which model or features these are
    is_sample: bool = False  # of the rows that it was fitted on
    has_counts: bool = False  # whether the weights count repeated rows
    groups: Indices | None = None  # a code for each row, shared by rows that are not independent
    is_overdispersed: bool = False  # whether to estimate a dispersion that the family fixes
    encoders: list[Term] = field(default_factory=list)  # any terms, in the user's names and units

    @property
    def is_table(self) -> bool:
        return isinstance(self.model, TableModel)

    @property
    def is_additive(self) -> bool:
        return is_additive(self.model)

    @property
    def shapes(self) -> list[Shape]:
        return shapes_of(self.model, self.encoders)

    @property
    def estimand(self) -> Estimand:
        return estimand_of(self.estimator)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest score that a prediction is made from."""
        return effects.calibration_of(self.model)[2:] if self.encoders else (-np.inf, np.inf)

    @property
    def is_linear(self) -> bool:
        return len(self.coef) > 0

    @property
    def estimator(self) -> BaseEstimator:
        """The estimator that takes the features."""
        return self.model.estimator_ if self.encoders else self.model

    @property
    def family(self) -> Family:
        """The estimator's family or, if it names none, the usual one to judge its residuals by."""
        usual = categorical(len(self.classes)) if self.classes else GAUSSIAN
        family = _family_of(self.estimator) or usual
        return family._replace(dispersion=None) if self.is_overdispersed else family

    @property
    def link(self) -> Link:
        """The link that gives the scores their meaning. A `TableModel` calibrates them to one."""
        return self.family.link if self.encoders or _family_of(self.model) else IDENTITY

    @property
    def is_resistant(self) -> bool:
        """Whether the loss is Huber's or a quantile's, which limits any one residual's pull."""
        if self.is_additive:
            return self.estimand.is_robust or self.estimand.quantile is not None
        return _is_named(self.estimator, "HuberRegressor", "QuantileRegressor")

    @property
    def has_own_loss(self) -> bool:
        """Whether the user wrote the loss, so that nothing is known of what it assumes."""
        return _is_named(self.estimator, "LinearModel", package="separatrix")

    @cached_property
    def offset(self) -> int | None:
        """The position of the feature whose coefficient is fixed at 1."""
        return offset_of(self.estimator)

    @property
    def offsets(self) -> Floats:
        """What any offset adds to each row's score."""
        if self.offset is None:
            return np.zeros(self.X.shape[0])
        return self.column(self.offset) * self.coef[0, self.offset]

    @property
    def coded_targets(self) -> Floats:
        """The targets as the family's loss takes them."""
        return 2.0 * (self.y == self.positive) - 1 if len(self.classes) == 2 else 1.0 * self.y

    @property
    def n_groups(self) -> int:
        return 0 if self.groups is None else len(np.unique(self.groups))

    @property
    def outputs(self) -> list[str]:
        """The name of what each row of `coef` scores."""
        if len(self.coef) > 1:
            return self.classes or [f"target {k}" for k in range(len(self.coef))]
        return [self.classes[self.positive] if self.classes else self.target]

    @property
    def training_means(self) -> Floats | None:
        return (
            self.model.means_ if self.is_table else getattr(self.estimator, "feature_means_", None)
        )

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """Each feature's mean and standard deviation in these rows."""
        design = make_design(self.X, True, True)
        shares = self.weights[:, None] / self.weights.sum()
        means = design.column_sums(shares)[:-1, 0]
        squares = design.column_sums(shares, squared=True)[:-1, 0]
        centre = 0.0 if design.centre is None else design.centre
        return means + centre, np.sqrt((squares - means**2).clip(0))

    @property
    def spreads(self) -> Floats:
        return self.moments[1]

    @property
    def has_probabilities(self) -> bool:
        return bool(self.classes) and hasattr(self.model, "predict_proba")

    @property
    def has_intercept(self) -> bool:
        return bool(getattr(self.estimator, "fit_intercept", True) or self.intercept.any())

    @property
    def counts(self) -> Floats:
        """The number of observations that each row stands for, which share its weight."""
        return self.weights if self.has_counts else np.ones(len(self.weights))

    def in_users_units(self, raw: Floats) -> Floats:
        """Convert the features' coefficients, any intercept last, to the user's, with it first."""
        slopes, shifts = self.terms.slopes[:, None], self.terms.shifts
        if not self.has_intercept:
            return raw[: len(slopes)] * slopes
        return np.vstack([raw[-1] + shifts @ raw[:-1], raw[:-1] * slopes])

    def scores(self) -> Floats:
        return self.X @ self.coef.T + self.intercept

    def raw_scores(self) -> Floats:
        """Return a column for each class; or one, for the second of two or for a number."""
        if self.is_linear:
            return self.scores().clip(*self.limits) * (-1 if self.positive == 0 else 1)
        scores = raw_scores(self._unnamed(), self.X, len(self.classes))
        return self.model.link_.apply(scores) if self.is_table else scores

    def probabilities(self) -> Floats:
        if self.encoders:
            return self.link.inverse(np.ascontiguousarray(self.raw_scores(), np.float64))
        return self._unnamed().predict_proba(self.X)

    def predicted(self) -> Array:
        """Return the predicted means, or the indices of the predicted classes."""
        if self.is_table and self.classes:
            return decide(self.probabilities(), self.positive, self.model.threshold_)
        scores = self.raw_scores()
        if scores.shape[1] > 1:
            return scores.argmax(axis=1)
        return (scores[:, 0] > 0) * 1 if self.classes else self.link.inverse(scores)[:, 0]

    def predictions(self) -> Predictions:
        probabilities = self.probabilities() if self.has_probabilities else None
        arrays = self.y, self.predicted(), self.weights, probabilities
        return Predictions(*arrays, len(self.classes), self.positive)

    def five_folds(self) -> KFold | StratifiedKFold:
        return (StratifiedKFold if self.classes else KFold)(5, shuffle=True, random_state=0)

    def _unnamed(self) -> BaseEstimator:
        """Return a copy of the estimator that takes features without their names."""
        estimator = copy.copy(self.estimator)
        vars(estimator).pop("feature_names_in_", None)
        return estimator

    def column(self, position: int) -> Floats:
        return dense(self.X[:, [position]]).ravel().astype(np.float64)

    def take(self, rows: Indices) -> Self:
        y = self.y[rows] if len(self.y) else self.y
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, X=self.X[rows], y=y, weights=self.weights[rows], groups=groups)

    def with_groups(self, groups: Values, X: MatrixLike) -> Self:
        """Return the fit with a group for each row, given as labels or as a column of X."""
        if groups is None:
            return self
        if getattr(groups, "ndim", 1) != 1:
            raise ValueError("groups must have one label for each row, in one dimension.")
        column = (
            as_table(X).find(groups) if isinstance(groups, str) else as_column("groups", groups)
        )
        labels, codes = column.distinct
        if len(codes) != len(self.weights):
            raise ValueError(f"X has {len(self.weights):,} rows, but groups has {len(codes):,}.")
        is_missing = np.array([not label for label in labels.to_pylist()])[codes]
        if len(rows := np.flatnonzero(is_missing & (self.weights > 0))):
            raise ValueError(f"groups has no label for the row at position {rows[0]}.")
        return replace(self, groups=codes.astype(np.intp))

    def spelled(self, estimator: str, table_name: str) -> str:
        """Return how this user would ask for another model. An additive one changes its family."""
        if self.is_additive:
            return f"the setting family={table_name!r}"
        return f"model={table_name!r}" if self.is_table else estimator

    def with_weights_as(self, meaning: str) -> Self:
        if not (isinstance(meaning, str) and meaning in ("relative", "counts")):
            raise ValueError(
                f"weights must be 'relative' or 'counts'; got {meaning!r:.40}. "
                "The values go in sample_weight."
            )
        if meaning == "counts" and (self.weights % 1).any():
            raise ValueError("weights='counts' needs whole numbers in sample_weight.")
        return replace(self, has_counts=meaning == "counts")

    def require_linear(self, what: str) -> None:
        if not self.is_linear:
            raise TypeError(f"{what} needs a linear model, and {self.estimator!r} is not one.")


def _is_named(model: BaseEstimator, *names: str, package: str = "") -> bool:
    kinds = type(model).__mro__
    return any(kind.__name__ in names and kind.__module__.startswith(package) for kind in kinds)


def _family_of(model: BaseEstimator) -> Family | None:
    """Return the family that a model names, or that one of scikit-learn's GLMs implies."""
    if _is_named(model, "PoissonRegressor", "GammaRegressor", package="sklearn"):
        return tweedie(1 if _is_named(model, "PoissonRegressor") else 2)
    if _is_named(model, "TweedieRegressor", package="sklearn"):
        usual = "log" if model.power > 0 else "identity"
        return tweedie(model.power, usual if model.link == "auto" else model.link)
    return getattr(model, "_family", None)


def dense(X: Matrix) -> Array:
    return X.toarray() if hasattr(X, "toarray") else X


def model_fit(
    model: BaseEstimator, X: MatrixLike | None = None, y: Values = None, weights: Values = None
) -> ModelFit:
    """Look inside any pipeline or search, and pass the rows through the steps before the model."""
    given = X
    model, X, steps, is_selected = unwrap(model, X)
    if isinstance(model, TableModel):
        return replace(_of_table(model, X, y, weights), is_selected=is_selected)
    theirs = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", None)
    names = getattr(model, "_coef_names", None) or getattr(model, "feature_names_in_", theirs)
    count = model.n_features_in_
    terms = FeatureTable.after(steps, count) if steps else FeatureTable.plain(names, count)
    if is_additive(model):
        encoders = [terms.restated(term, column_names(model)) for term in model.terms_]
        fit = _of_estimator(model, FeatureTable.of_terms(encoders), X, y, weights)
        fit.encoders = encoders
    else:
        fit = _of_estimator(model, terms, X, y, weights)
    return replace(fit, steps=tuple(steps), given=given, is_selected=is_selected)


def fit_of_study(model: TableModel, examples: Examples) -> ModelFit:
    fit = model_fit(model, examples.table, examples.target.name, examples.weights)
    return replace(fit, is_sample=len(examples.rows) < model.study_["saved_rows"])


def _of_estimator(
    model: BaseEstimator, terms: FeatureTable, X: MatrixLike | None, y: Values, weights: Values
) -> ModelFit:
    classes = list(map(visible, class_names(model.classes_))) if is_classifier(model) else []
    fit = ModelFit(model, terms, *_coefficients(model), classes)
    if getattr(model, "_tie_is_second", False):  # A hyperplane's own second class is the positive.
        fit = replace(fit, coef=-fit.coef, intercept=-fit.intercept, positive=0)
    if X is None:
        return fit
    if is_additive(model):
        fit.X = model.features(X)
    else:
        X = model._by_position(X) if hasattr(model, "_by_position") else X
        X = X if hasattr(model, "feature_names_in_") else as_floats(X)
        fit.X = check_features(model, X, fitting=False)
        check_values(model, fit.X)
    if isinstance(target := getattr(y, "name", None), str) and target:
        fit.target = visible(target)
    n_rows = fit.X.shape[0]
    if y is not None:
        fit.y = _class_indices(model, y, n_rows) if classes else check_numbers(y, n_rows)
    return replace(fit, weights=check_weights(weights, n_rows))


def _coefficients(model: BaseEstimator) -> tuple[Floats, Floats]:
    if is_additive(model):
        return effects.on_features(model)
    has_pairs = hasattr(model, "support_vectors_") and len(getattr(model, "classes_", ())) > 2
    if has_pairs or not hasattr(model, "coef_"):
        return np.empty((0, 0)), np.empty(0)
    coef = np.atleast_2d(dense(model.coef_))
    intercept = np.broadcast_to(model.intercept_, len(coef))
    if len(getattr(model, "probA_", ())):
        return -model.probA_ * coef, model.probB_ - model.probA_ * intercept
    return coef, intercept


def _class_indices(model: BaseEstimator, y: ArrayLike, n_rows: int) -> Indices:
    seen, codes = encode(check_target(y, n_rows), warns=False)
    classes = {label: index for index, label in enumerate(model.classes_.tolist())}
    if unknown := [label for label in seen.tolist() if label not in classes]:
        raise ValueError(f"y has the label {unknown[0]!r}, but the classes are {list(classes)}.")
    return np.array([classes[label] for label in seen.tolist()])[codes]


def _of_table(model: TableModel, X: MatrixLike | None, y: Values, weights: Values) -> ModelFit:
    is_linear = effects.is_linear(model)
    coef, intercept = effects.on_features(model) if is_linear else (np.empty((0, 0)), np.empty(0))
    if model.positive_ == 0:
        coef, intercept = -coef, -intercept
    classes = list(map(visible, class_names(model.classes_))) if model.n_classes_ else []
    terms = FeatureTable.of_terms(model.encoders_)
    fit = ModelFit(model, terms, coef, intercept, classes, model.positive_, spoken(model.target_))
    fit.encoders = model.encoders_
    if X is None:
        return fit
    table = as_table(X)
    if y is not None:
        column = table.find(y) if isinstance(y, str) else as_column("y", y)
        if len(column.cells) != len(table):
            raise ValueError(f"X has {len(table):,} rows, but y has {len(column.cells):,}.")
        fit.y = read_known_target(table, column, model)
    weights = read_weights(table, table.find(weights)) if isinstance(weights, str) else weights
    fit.X = model.features(table)
    return replace(fit, lines=table.lines, weights=check_weights(weights, len(table)))
