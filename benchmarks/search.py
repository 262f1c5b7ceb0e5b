"""The tuning races. A contender counts if each mean held-out score is within 0.1% of the truth.

`name` is an estimator that tunes itself, or one to search over a `grid`. Every contender
uses five folds, or leave-one-out for the ridges, and refits.
"""

from functools import partial
from importlib import import_module

import numpy as np
from joblib import cpu_count

from benchmarks import timing

TIGHT, TOLERANCES = 1e-9, timing.TOLERANCES[3::2]
_RIDGES = "RidgeCV", "RidgeClassifierCV"


def accuracy(settings):
    return 1e-3


def objective(X, y, model, **_):
    """The scores and their negatives, so that a contender may stray neither way."""
    if hasattr(model, "best_params_"):
        scores = model.cv_results_["mean_test_score"]
    elif hasattr(model, "mse_path_"):
        scores = model.mse_path_.mean(axis=-1)
    else:
        scores = model.scores_.mean(axis=0) if hasattr(model, "scores_") else model.best_score_
    return np.append(scores, -scores)


def _fitter(package, X, y, name, grid=None, **settings):
    module = "svm" if name == "SVC" else "linear_model"
    is_ours = package == "separatrix"
    make = getattr(import_module(package if is_ours else f"{package}.{module}"), name)
    search = import_module(package if is_ours else "sklearn.model_selection").GridSearchCV
    jobs = {} if is_ours or name in _RIDGES else {"n_jobs": settings.pop("n_jobs", cpu_count())}

    def fit(tol):
        own = settings | ({"tol": tol} if tol and name not in _RIDGES else {})
        return (search(make(**own), grid, **jobs) if grid else make(**own, **jobs)).fit(X, y)

    return fit


separatrix = partial(_fitter, "separatrix")


def peers(settings, X, y):
    name, peer = settings["name"], partial(_fitter, "sklearn")
    if name in _RIDGES:
        return {"scikit-learn": peer}
    if name == "SVC":  # ties in the vote are broken as we break them
        return {"scikit-learn": partial(peer, break_ties=True)}
    options = {"": {}}
    if name.startswith("Logistic"):
        solvers = ["newton-cholesky"] * (X.shape[1] < 1000) + ["newton-cg", "lbfgs"]
        options = {f" {solver}": {"solver": solver} for solver in solvers}
    return {
        f"scikit-learn{label}, {jobs} job{'s' * (jobs > 1)}": partial(
            peer, max_iter=10**5, n_jobs=jobs, **own
        )
        for jobs in (cpu_count(), 1)
        for label, own in options.items()
    }
