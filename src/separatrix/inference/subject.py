"""Any fitted model with some rows, in one form: features, their names, and any plane."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from separatrix.design import make_design
from separatrix.estimators.base.labels import check_numbers, check_target, check_weights, encode
from separatrix.estimators.base.validation import as_floats, check_features, check_values
from separatrix.inference.features import FeatureTable, sees_target
from separatrix.io.frames import as_column, as_table
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.runtime.lazy import lazy
from separatrix.tabular import effects
from separatrix.tabular.examples import Examples, read_weights
from separatrix.tabular.links import Calibration, decide, raw_scores
from separatrix.tabular.model import TableModel
from separatrix.tabular.targets import class_names, read_known_target
from separatrix.terms.names import spoken, visible


@dataclass(frozen=True)
class Subject:
    model: Any  # as the user gave it, less any search or earlier steps
    estimator: Any  # which takes the features
    terms: FeatureTable
    # A row for each class or target; or one, for the positive of two classes. None if not linear.
    coef: Any
    intercept: Any
    classes: list[str]
    positive: int
    is_selected: bool  # whether the target had a say in which model or features these are
    X: Any = None
    y: Any = None  # numbers, or places among the classes
    weights: Any = None
    target: str = "y"
    lines: Indices | None = None  # of the file, where each row came from one
    is_sample: bool = False  # of the rows that it was fitted on
    steps: tuple[Any, ...] = ()  # of a pipeline
    given: Any = None  # all of X, before those steps
    has_counts: bool = False  # whether the weights count repeated rows

    @property
    def outputs(self) -> list[str]:
        """What each row of `coef` is for."""
        if not self.classes:
            return (
                [self.target]
                if len(self.coef) == 1
                else [f"target {k}" for k in range(len(self.coef))]
            )
        return self.classes if len(self.coef) > 1 else [self.classes[self.positive]]

    @property
    def means(self) -> Floats | None:
        """Of the training rows' features."""
        return getattr(self.model, "means_" if self.is_table else "feature_means_", None)

    @property
    def is_table(self) -> bool:
        return isinstance(self.model, TableModel)

    @lazy
    def moments(self) -> tuple[Floats, Floats]:
        """Each feature's mean and standard deviation in these rows."""
        design, shares = make_design(self.X, True, True), self.weights[:, None] / self.weights.sum()
        means, squares = (
            design.column_sums(shares, squared=each)[:-1, 0] for each in (False, True)
        )
        centre = 0.0 if design.centre is None else design.centre
        return means + centre, np.sqrt((squares - means**2).clip(0))

    @property
    def spreads(self) -> Floats:
        return self.moments[1]

    def scores(self) -> Floats:
        return self.X @ self.coef.T + self.intercept

    def raw_scores(self) -> Floats:
        """A column for each class; or one, for the second of two or for a number."""
        if self.coef is not None:
            return self.scores() * (-1 if self.positive == 0 else 1)
        if self.is_table:
            return self.model.link_.apply(raw_scores(self.estimator, self.X, len(self.classes)))
        return raw_scores(self._unnamed, self.X, len(self.classes))

    @property
    def has_chances(self) -> bool:
        return bool(self.classes) and hasattr(self.model, "predict_proba")

    def chances(self) -> Floats:
        if self.is_table:
            return Calibration.identity().chances(self.raw_scores())
        return self._unnamed.predict_proba(self.X)

    def predicted(self) -> Array:
        """Numbers, or places among the classes."""
        if self.is_table and self.classes:
            return decide(self.chances(), self.positive, self.model.threshold_)
        scores = self.raw_scores()
        if scores.shape[1] > 1:
            return scores.argmax(axis=1)
        return (scores[:, 0] > 0).astype(np.intp) if self.classes else scores[:, 0]

    def own_targets(self) -> Array:
        """As the estimator takes them."""
        if self.is_table and not self.classes:
            return (self.y - self.model.link_.offsets) / self.model.link_.slope
        return self.y if self.is_table or not self.classes else self.estimator.classes_[self.y]

    @lazy
    def _unnamed(self) -> Any:
        estimator = copy.copy(self.estimator)
        vars(estimator).pop("feature_names_in_", None)
        return estimator

    def column(self, position: int) -> Floats:
        cells = self.X[:, [position]]
        return (cells.toarray() if sparse.issparse(cells) else cells).ravel().astype(np.float64)

    def on(self, X: Any) -> "Subject":
        return replace(self, X=X)

    def take(self, rows: Indices) -> "Subject":
        return replace(
            self,
            X=self.X[rows],
            y=None if self.y is None else self.y[rows],
            weights=self.weights[rows],
        )

    def with_weights_as(self, meaning: str) -> "Subject":
        if not (isinstance(meaning, str) and meaning in ("relative", "counts")):
            raise ValueError(
                f"weights must be 'relative' or 'counts'; got {meaning!r:.40}. "
                "The values go in sample_weight."
            )
        if meaning == "counts" and (self.weights % 1).any():
            raise ValueError("weights='counts' needs whole numbers in sample_weight.")
        return replace(self, has_counts=meaning == "counts")

    def require_linear(self, what: str) -> None:
        if self.coef is None:
            raise TypeError(f"{what} needs a linear model, and {self.estimator!r} is not one.")


def subject_of(model: Any, X: Any = None, y: Any = None, weights: Any = None) -> Subject:
    check_is_fitted(model)
    is_selected, steps, given = False, list[Any](), X
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        if isinstance(model, Pipeline):
            steps, model = steps + [step for _, step in model.steps[:-1]], model[-1]
        else:
            is_selected, model = True, model.best_estimator_
    steps = [step for step in steps if step not in (None, "passthrough")]
    for step in steps:
        is_selected |= sees_target(step)
        X = None if X is None else step.transform(X)
    if isinstance(getattr(model, "classes_", None), list):
        raise TypeError("A model of several labels a row is not supported here.")
    if isinstance(model, TableModel):
        return _of_table(model, X, y, weights, is_selected)
    theirs = X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", None)
    names = getattr(model, "_coef_names", None) or getattr(model, "feature_names_in_", theirs)
    count = model.n_features_in_
    if steps:
        terms = FeatureTable.after(steps, count)
    else:
        terms = FeatureTable.plain([f"x{j}" for j in range(count)] if names is None else names)
    classes = list(map(visible, class_names(model.classes_))) if is_classifier(model) else []
    subject = Subject(model, model, terms, *_plane(model), classes, 1, is_selected)
    if getattr(model, "_tie_is_second", False):  # a hyperplane's own second class is the positive
        subject = replace(subject, coef=-subject.coef, intercept=-subject.intercept, positive=0)
    if X is None:
        return subject
    X = model._by_position(X) if hasattr(model, "_by_position") else X
    X = check_features(
        model, X if hasattr(model, "feature_names_in_") else as_floats(X), fitting=False
    )
    check_values(model, X)
    target = getattr(y, "name", None)
    subject = replace(
        subject, target=visible(target) if isinstance(target, str) and target else "y"
    )
    y = (
        None
        if y is None
        else _codes(model, y, X.shape[0])
        if classes
        else check_numbers(y, X.shape[0])
    )
    weights = check_weights(weights, X.shape[0])
    return replace(subject, X=X, y=y, weights=weights, steps=tuple(steps), given=given)


def subject_of_study(model: TableModel, examples: Examples) -> Subject:
    subject = subject_of(model, examples.table, examples.target.name, examples.weights)
    return replace(subject, is_sample=len(examples.rows) < model.study_["saved_rows"])


def _plane(model: Any) -> tuple[Floats | None, Floats | None]:
    has_pairs = hasattr(model, "support_vectors_") and len(getattr(model, "classes_", ())) > 2
    if has_pairs or not hasattr(model, "coef_"):
        return None, None
    coef = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    intercept = np.broadcast_to(model.intercept_, len(coef))
    if len(getattr(model, "probA_", ())):
        return -model.probA_ * coef, model.probB_ - model.probA_ * intercept
    return coef, intercept


def _codes(model: Any, y: Any, n_rows: int) -> Indices:
    seen, codes = encode(check_target(y, n_rows), warns=False)
    places = {label: place for place, label in enumerate(model.classes_.tolist())}
    if strangers := [label for label in seen.tolist() if label not in places]:
        raise ValueError(f"y has the label {strangers[0]!r}, but the classes are {list(places)}.")
    return np.array([places[label] for label in seen.tolist()])[codes]


def _of_table(model: TableModel, X: Any, y: Any, weights: Any, is_selected: bool) -> Subject:
    coef, intercept = effects.on_features(model) if effects.is_linear(model) else (None, None)
    if coef is not None and intercept is not None and model.positive_ == 0:
        coef, intercept = -coef, -intercept
    classes = list(map(visible, class_names(model.classes_))) if model.n_classes_ else []
    subject = Subject(
        model,
        model.estimator_,
        FeatureTable.of_terms(model.encoders_),
        coef,
        intercept,
        classes,
        model.positive_,
        is_selected,
        target=spoken(model.target_),
    )
    if X is None:
        return subject
    table = as_table(X)
    if y is not None:
        column = table.find(y) if isinstance(y, str) else as_column("y", y)
        if len(column.cells) != len(table):
            raise ValueError(f"X has {len(table):,} rows, but y has {len(column.cells):,}.")
        y = read_known_target(table, column, model)
    weights = read_weights(table, table.find(weights)) if isinstance(weights, str) else weights
    return replace(
        subject,
        X=model.features(table),
        y=y,
        lines=table.lines,
        weights=check_weights(weights, len(table)),
    )
