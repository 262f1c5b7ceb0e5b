"""`TableModel` types and encodes a table's columns, and chooses and fits a model for them."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from separatrix._compat.sklearn import Interval, StrOptions
from separatrix.estimators.additive.fitted import BasisModel
from separatrix.estimators.base import param, validation
from separatrix.estimators.base.labels import check_weights
from separatrix.io.frames import as_column, as_table
from separatrix.io.kinds import needed_columns
from separatrix.io.spelling import listed
from separatrix.io.table import Table, TableError
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.runtime.threads import own_threads
from separatrix.tabular import effects
from separatrix.tabular.additive import additive_scores
from separatrix.tabular.candidates import NAMES, Candidate
from separatrix.tabular.cells import TableCells
from separatrix.tabular.chosen import fit_chosen, floor_of, paths_of
from separatrix.tabular.encoding import Apart, apart_in, encode, learn_terms
from separatrix.tabular.estimands import Estimand, estimand_of
from separatrix.tabular.examples import ColumnLike, Examples, examples_of
from separatrix.tabular.leaks import giveaways
from separatrix.tabular.letter_case import settle_case
from separatrix.tabular.links import decide, link_of, raw_scores
from separatrix.tabular.metrics import GOALS, METRICS, Predictions, metrics_for
from separatrix.tabular.named import Named
from separatrix.tabular.request import request_of
from separatrix.tabular.targets import (
    TASKS,
    check_range,
    find_class,
    read_known_target,
    usual_positive,
)
from separatrix.tabular.tuning import Comparison
from separatrix.tabular.unpenalised import without_redundant
from separatrix.terms.base import Term

# This is a pandas, Polars or Arrow frame, a dict of columns, or rows.
type Frame = pd.DataFrame | Table | ArrayLike


def _may_classify(model: TableModel) -> bool:
    return getattr(model, "task_", model.task) != "regression"


@param.define
class TableModel(BaseEstimator):
    """Predict a target from a data frame, with no preparation or tuning to write.

    It types and encodes the columns, compares models by cross-validation, and fits the best.

    Parameters
    ----------
    model : str, default="auto"
        "auto" compares "additive", which has curves and pairs, with straight lines: "logistic",
        "logistic-l1" and "linear-svm" for classes, or "ridge" and "lasso" for numbers. There are
        also "rbf-svm", "knn", "sgd", the unpenalised "logit" and "ols", the log-link "poisson",
        "gamma" and "tweedie", and "huber" and "quantile".
    task : {"classification", "regression"}, default=None
        None takes words, or up to 12 whole numbers, for classes; but not counts that are mostly 0.
    metric : str, default=None
        What to tune by. None is "log_loss" for classes; for numbers, "rmse", "deviance", "pinball"
        or "mae", as suits the model. There are also "accuracy", "balanced_accuracy", "f1",
        "roc_auc", "precision", "recall", "r2" and "d2".
    exposure : str, default=None
        A column that the expected target is in proportion to, such as the years insured. It needs
        a log link, and makes the straight lines of "auto" "poisson".
    power : float, default=None
        For "tweedie", "additive" or "auto": the variance goes as this power of the mean. For
        "tweedie", None is 1.5.
    quantile : float, default=None
        For "quantile", "additive" or "auto": the one to predict. For "quantile", None is 0.5.
    increasing, decreasing : list of str, default=()
        Columns of numbers with which the target, or the positive class, may only rise, or fall.
    settings : dict, default=None
        Parameters of the estimator to fix rather than tune, such as ``{"C": 10}``. ``bounds``
        and ``pairs`` go by name, as in ``{"bounds": {"age": (0, None)}}``.
    drop : list of str, default=()
        Columns to leave out.
    types : dict, default=None
        "number", "category", "date" or "text", for columns whose type is not to be inferred.
    class_weight : dict or "balanced", default=None
        How much each class's rows count. "balanced" gives the classes equal totals.
    positive : label, default=None
        Of two classes, the one to detect. None is yes, true or 1; or else the rarer.
    cost : float, default=None
        Of missing a positive row, in false alarms. It sets `threshold_`.
    cv : int, default=5
        The number of folds.
    random_state : int, default=0
        Draws the folds.
    n_jobs : int, default=None
        The most threads to use. None uses every core that the process may.
    verbose : int, default=0
        Whether to show a progress bar on stderr.

    Attributes
    ----------
    task_, target_, model_, settings_, metric_
        The task, the target's name, the chosen model's name and settings, and the metric.
    classes_ : ndarray of shape (n_classes,)
    positive_, threshold_
        Of two classes: the positive one's place, and the probability from which it is predicted,
        or None for whichever is likelier.
    columns_ : list of Kind
        Each column's ``name``, its ``kind``, and any ``reason`` for leaving it out.
    comparison_ : list of dict
        Each candidate's ``model``, ``settings``, mean ``score`` and its standard ``error``.
    giveaways_ : list of str
        Columns that predict the target almost perfectly by themselves.
    notes_ : list of str
    coef_, intercept_
        Of a linear model, in the units of `get_feature_names_out`. See `coefficients`.
    estimator_
        The fitted estimator, which works on encoded features.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import pandas as pd
    >>> from separatrix import TableModel
    >>> flats = pd.DataFrame({"area": [30, 45, 50, 65, 80, 95], "view": ["sea", "road"] * 3})
    >>> price = 2 * flats["area"] + 25 * (flats["view"] == "sea")
    >>> model = TableModel("ols").fit(flats, price)
    >>> model.coefficients().set_index("term")["coefficient"].round(6).to_dict()
    {'area': 2.0, 'view = sea': 25.0}
    """

    model: Annotated[str, StrOptions(set(NAMES))] = param.field(default="auto", kw_only=False)
    task: Annotated[str, StrOptions(set(TASKS))] | None = None
    metric: Annotated[str, StrOptions(GOALS)] | None = None
    exposure: Annotated[str, str] | None = None
    power: Annotated[float, Interval(Real, None, None, closed="neither")] | None = None
    quantile: Annotated[float, Interval(Real, 0, 1, closed="neither")] | None = None
    increasing: Annotated[Sequence[str], "array-like", str] = ()
    decreasing: Annotated[Sequence[str], "array-like", str] = ()
    settings: Annotated[dict[str, Any], dict] | None = None
    drop: Annotated[Sequence[str], "array-like", str] = ()
    types: Annotated[dict[str, str], dict] | None = None
    class_weight: param.ClassWeight = None
    positive: Annotated[object, object] = None
    cost: param.Positive | None = None
    cv: Annotated[int, Interval(Integral, 2, None, closed="left")] = 5
    random_state: param.Count | None = 0
    n_jobs: param.Jobs = None
    verbose: param.Verbose = 0

    def fit(
        self,
        X: Frame,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        groups: ColumnLike = None,
        times: ColumnLike = None,
    ) -> Self:
        """Compare the candidates by cross-validation, and fit the best.

        Parameters
        ----------
        X : pandas, Polars or Arrow data frame
        y, sample_weight, groups, times : a value for each row, or the name of a column of X
            A group's rows stay in one fold. Or, with `times`, each fold is tested on later rows.
        """
        validation.check_parameters(self)
        examples = examples_of(self, as_table(X), y, sample_weight, groups, times)
        trial = type(self)(**self.get_params(deep=False))
        trial.tune(examples, examples.rows)
        self.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")} | vars(trial)
        return self

    def tune(self, examples: Examples, rows: Indices) -> Candidate:
        """Choose and fit a model, from these rows alone."""
        self.target_, y, classes, self.notation_ = examples.target
        self.task_, self.columns_ = TASKS[classes is None], examples.kinds(self, rows)
        self._set_classes(classes, y[rows])
        if self.model == "knn" and examples.weights is not None:
            raise TableError("Model 'knn' cannot weigh rows.")
        request, weights = request_of(self), self._fit_weights(examples, rows)
        with own_threads(self.n_jobs):
            self.columns_, apart = settle_case(examples, self.columns_, rows)
            learn = partial(self._learn_terms, examples.table, apart)
            terms = learn(rows)
            if request.is_unpenalised:
                features = encode(terms, examples.table, rows)
                self.columns_ = without_redundant(self.columns_, terms, features)
                terms = learn(rows)
            named = Named.of(self, examples.table)
            paths = paths_of(self, terms, named, examples, rows)
            estimand = estimand_of(paths[0][0].model)
            check_range(examples.table, examples.target_column, y, estimand)
            self.metric_ = self._metric_for(estimand)
            metric, floor = METRICS[self.metric_], floor_of(self, y[rows])
            comparison = Comparison(
                examples, learn, self.positive_, weights, metric, self.cost, estimand, named, floor
            )
            results = comparison.run(
                paths, examples.splitter.folds(rows, self.cv), bool(self.verbose)
            )
            best, _, self.link_, self.threshold_, _ = comparison.choose(results)
            self.model_, self.settings_ = best.name, best.settings
            best = fit_chosen(self, best, terms, examples, rows, weights)
        self.comparison_ = [each.described(metric) for each in results]
        self.giveaways_ = giveaways(examples, self.columns_, rows)
        self.feature_names_in_ = np.array(examples.feature_names, object)
        self.n_features_in_, self.notes_ = len(examples.feature_names), list(examples.table.notes)
        return best

    def refit(self, candidate: Candidate, examples: Examples, rows: Indices) -> Candidate:
        """Fit to other rows, with the columns, settings, calibration and threshold as tuned."""
        with own_threads(self.n_jobs):
            terms = self._learn_terms(examples.table, apart_in(self.encoders_), rows)
            weights = self._fit_weights(examples, rows)
            return fit_chosen(self, candidate, terms, examples, rows, weights)

    def _metric_for(self, estimand: Estimand) -> str:
        name = self.metric or ("log_loss" if self.n_classes_ else estimand.metric)
        suited = [each for each in metrics_for(self.n_classes_, estimand) if each in GOALS]
        if name not in suited:
            hint = f"These do: {', '.join(suited)}"
            raise TableError(f"Metric {name!r} does not suit this target and model. {hint}.")
        return name

    def _set_classes(self, classes: Array | None, codes: Indices) -> None:
        self.positive_ = 1
        if classes is not None:
            self.classes_ = classes
        if self.n_classes_ == 2 and self.positive is None:
            self.positive_ = usual_positive(self.classes_, codes)
        elif self.n_classes_ == 2:
            self.positive_ = find_class(self.positive, self.classes_)
        elif self.positive is not None or self.cost is not None:
            raise TableError("A positive class or a cost needs a target with two classes.")
        if classes is None and self.class_weight is not None:
            raise TableError("Class weights need classes, but the target is a number.")

    @property
    def n_classes_(self) -> int:
        """Return the number of classes, which is zero for regression."""
        check_is_fitted(self, "task_")
        return len(getattr(self, "classes_", ()))

    def _fit_weights(self, examples: Examples, rows: Indices) -> Floats | None:
        if self.class_weight is None and examples.weights is None:
            return None
        factors, y = self.weight_factors(examples, rows), examples.target.values
        weights = check_weights(examples.weights, len(y))
        return weights * (factors[y] if self.n_classes_ else factors)

    def weight_factors(self, examples: Examples, rows: Indices) -> Floats:
        """Return a factor for each class, or for all rows, that makes the mean weight one."""
        y, weights = examples.target.values, check_weights(examples.weights, len(examples.table))
        factors = np.ones(self.n_classes_ or 1)
        if isinstance(given := self.class_weight, dict):
            for label, value in given.items():
                factors[find_class(label, self.classes_)] = value if isinstance(value, Real) else 0
            if not (0 < factors.min() <= factors.max() < np.inf):
                raise TableError(f"Class weights must be numbers above zero; got {given}.")
        elif self.class_weight is not None:
            totals = np.bincount(y[rows], weights[rows], self.n_classes_)
            factors = 1 / np.where(totals > 0, totals, np.inf)
        weights = weights * factors[y] if self.n_classes_ else weights
        return factors / weights[rows].mean()

    def _learn_terms(self, table: Table, apart: Apart, rows: Indices) -> list[Term]:
        """Return the terms of a fit to these rows. A subclass may give other kinds of term."""
        return learn_terms(table, self.columns_, rows, request_of(self).most_with_reference, apart)

    def _checked(self, X: Frame) -> Table:
        """Return the rows as a table, once it is seen to have the model's columns and units."""
        check_is_fitted(self, "estimator_")
        table = as_table(X)
        wanted = needed_columns(self.columns_)
        if absent := [name for name in wanted if table.get(name) is None]:
            present = tuple(column for name in wanted if (column := table.get(name)))
            names = f"column{'s' * (len(absent) > 1)} {listed([*map(repr, absent)])}"
            where = f"{table.place(0)} and those after it lack" if len(table) else "X lacks"
            hint = table.hint(absent[0], present)
            if len(wanted) == len(table.columns) == 1 and table.lines is not None:
                hint += " If that is the first row, and not a name, pass --no-header."
            raise TableError(f"The model needs {names}, which {where}. {hint}")
        for term in self.encoders_:
            term.check_units(TableCells(table))
        return table

    def features(self, X: Frame) -> Matrix:
        """Return the rows encoded as `estimator_` takes them."""
        table = self._checked(X)
        return encode(self.encoders_, table, np.arange(len(table)))

    def _means(self, X: Frame) -> Floats:
        """Return a column of expected values, or a column of probabilities for each class."""
        table = self._checked(X)
        if not len(rows := np.arange(len(table))):
            return np.empty((0, self.n_classes_ or 1))
        inner, terms = self.estimator_, self.encoders_
        with own_threads(self.n_jobs):
            if isinstance(inner, BasisModel):
                scores = additive_scores(inner, terms, table, rows, self.n_classes_)
            else:
                scores = raw_scores(inner, encode(terms, table, rows), self.n_classes_)
        return link_of(self.estimator_).inverse(self.link_.apply(scores))

    def _decide(self, X: Frame) -> Array:
        means = self._means(X)
        return decide(means, self.positive_, self.threshold_) if self.n_classes_ else means[:, 0]

    def predict(self, X: Frame) -> Array:
        """Return numbers, or classes as the target spelled them. Columns are found by name."""
        decided = self._decide(X)
        return self.classes_[decided] if self.n_classes_ else decided

    @available_if(_may_classify)
    def predict_proba(self, X: Frame) -> Floats:
        """Return the probability of each class, in the order of ``classes_``."""
        return self._means(X)

    def score(self, X: Frame, y: ColumnLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy, or R², on the rows X, whose target y may name a column of X."""
        check_is_fitted(self, "estimator_")
        table = as_table(X)
        column = table.find(y) if isinstance(y, str) else as_column("y", y)
        truth = read_known_target(table, column, self)
        predicted, weights = self._decide(table), check_weights(sample_weight, len(truth))
        metric = METRICS["accuracy" if self.n_classes_ else "r2"]
        return metric.shown(metric.estimate(Predictions(truth, predicted, weights)).value)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the features' names, such as "age", "age is missing" and "plan = Pro"."""
        check_is_fitted(self, "estimator_")
        return effects.feature_names(self.encoders_)

    @property
    def coef_(self) -> Floats:
        coef = effects.in_users_units(self)[0]
        return coef if self.n_classes_ else coef[0]

    @property
    def intercept_(self) -> Floats | float:
        intercept = effects.in_users_units(self)[1]
        return intercept if self.n_classes_ else float(intercept[0])

    def coefficients(self) -> pd.DataFrame:
        """Return a row for each term of a linear model, the most influential first.

        ``coefficient`` is the change in the target, or in the log-odds of ``class``, for one more
        of the column's own units. ``standardised`` is that for one more standard deviation. With a
        log link they are changes in the log of the mean, and ``rate_ratio`` is the factor for one
        more unit, or for a level against its ``reference``.

        An additive model has a row for each height of its curves, levels and pairs instead. Each
        term's heights are centred on the training rows. They come with a ``std_error``, except for
        pairs and words, and with the ``share`` of those rows that lie there.
        """
        return effects.as_frame(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags, task = super().__sklearn_tags__(), getattr(self, "task_", self.task)
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        if task == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif task == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
