"""Decide whether a fit has valid standard errors, and say why if it has not."""

import numpy as np
from sklearn.base import clone

from separatrix.estimators.base.constraints import by_position
from separatrix.estimators.base.convex import ConvexRegressor
from separatrix.estimators.base.path import Given
from separatrix.estimators.least_squares.ridge import LinearRegression, Ridge
from separatrix.estimators.logistic.regression import LogisticRegression
from separatrix.inference.model_fit import ModelFit

_MOST_COEFFICIENTS = 5000


def maximises_likelihood(fit: ModelFit) -> bool:
    """Return whether the estimator minimises its family's loss, with no penalty."""
    model = fit.estimator
    if isinstance(model, ConvexRegressor):
        # Bounds and an offset are kept in the penalty, though they shrink nothing.
        limits = {name: None for name in ("bounds", "offset") if hasattr(model, name)}
        model = clone(model).set_params(**by_position(model) | limits)
        training = model._prepare(Given(fit.X, fit.y, fit.weights))
        loss, own = model._loss(training), fit.family.loss
        return type(loss) is type(own) and loss == own and model._penalty(training).is_absent
    if type(model) is LogisticRegression:
        return model._is_unpenalised
    return type(model) is LinearRegression or (type(model) is Ridge and not np.any(model.alpha))


def _unpenalised(fit: ModelFit) -> str:
    """Return how this user would ask for the family's model with no penalty."""
    name, power = fit.family.name, fit.family.power
    if fit.classes:
        return fit.spelled("LogisticRegression(penalty=None)", "logit")
    if name == "gaussian":
        return fit.spelled("LinearRegression", "ols")
    if fit.is_table or name not in ("poisson", "gamma", "tweedie"):
        return "it with the setting alpha=0,"
    return f"{name.title()}Regressor({f'power={power}, ' * (name == 'tweedie')}alpha=0)"


def why_no_errors(fit: ModelFit) -> str | None:
    """Return the reason why standard errors would not be valid, or None if they would."""
    if fit.is_additive:
        return "the same rows chose each term's smoothness, and the pairs."
    route = f" For valid ones, fit {_unpenalised(fit)} on columns chosen beforehand."
    resample = " For intervals, refit it on bootstrap samples of the rows."
    if fit.is_resistant:
        why = "this loss is not the residuals' likelihood, so the usual formulas do not hold."
        return why + resample
    if fit.has_own_loss:
        return "the loss is your own, and need not be a likelihood." + resample
    if type(fit.estimator).__module__.startswith("sklearn."):
        return "it is scikit-learn's estimator, not separatrix's, and has no certificate." + route
    if not maximises_likelihood(fit):
        return "a penalty, or a loss that is not a likelihood, biases the estimates." + route
    if fit.is_sample:
        return "only a sample of its rows is at hand."
    if fit.is_selected:
        return "the target was used to choose this model or its columns." + route
    has_bounds = getattr(fit.estimator, "bounds", None) is not None
    if has_bounds or getattr(fit.estimator, "positive", False):
        return "its coefficients are constrained." + route
    if getattr(fit.model, "class_weight", None) is not None:
        return "class weights distort the likelihood." + route
    if len(np.unique(fit.y)) < len(fit.classes):
        return "a class has no rows with weight. Fit without that class."
    if len(fit.coef) > fit.family.loss.outputs:
        return "it is several separate models. Fit one target, or a multinomial model."
    if fit.coef.size > _MOST_COEFFICIENTS:
        return f"it has over {_MOST_COEFFICIENTS:,} coefficients, the limit."
    if fit.offset is not None and fit.coef.size == 1 and not fit.has_intercept:
        return "it has only an offset, and nothing to estimate."
    return None
