"""Correct digits on NIST's certified linear regressions: the fewest of any coefficient."""

import re
import warnings
from importlib import import_module

import numpy as np


def _read(path):
    lines = path.read_text().splitlines()
    matches = (re.match(r"\s*B(\d+)\s+(\S+)\s+(\S+)", line) for line in lines[30:60])
    certified, table = (
        {int(m[1]): (float(m[2]), float(m[3])) for m in matches if m},
        np.loadtxt(lines[60:]),
    )
    y, X = table[:, 0], table[:, 1:]
    X = X ** np.arange(1, max(certified) + 1) if X.shape[1] == 1 else X
    return X, y, 0 in certified, *np.transpose(list(certified.values()))


def _like_scikit_learn(package, X, y, intercept):
    model = import_module(package).LinearRegression(fit_intercept=intercept).fit(X, y)
    return np.r_[[model.intercept_] * intercept, model.coef_]


def _statsmodels(X, y, intercept):
    from statsmodels.api import OLS

    with warnings.catch_warnings(action="ignore"):
        return OLS(y, np.c_[np.ones((len(y), int(intercept))), X]).fit().params


def _error_digits(X, y, intercept, certified):
    """An exact fit's errors are zero, so its digits are decimal places."""
    from separatrix import LinearRegression, summary

    found = summary(LinearRegression(fit_intercept=intercept).fit(X, y), X, y).std_error
    error = np.abs((found - certified) / np.where(certified, certified, 1)).max()
    return f"{-np.log10(np.clip(error, 1e-15, 1)):.1f}"


def figure(folder):
    rows = []
    for path in sorted(folder.glob("nist/*.dat")) if folder else []:
        *problem, certified, spreads = _read(path)
        fits = [
            _like_scikit_learn(name, *problem) for name in ("separatrix", "sklearn.linear_model")
        ]
        errors = np.abs(np.array([*fits, _statsmodels(*problem)]) / certified - 1).max(axis=1)
        digits = " / ".join(f"{each:.1f}" for each in -np.log10(errors.clip(1e-15, 1)) + 0.0)
        target = "7" if path.stem == "Filip" else "9"
        rows.append((f"{path.stem}: separatrix / scikit-learn / statsmodels", digits, target))
        rows.append((f"{path.stem}: standard errors", _error_digits(*problem, spreads), "6"))
    return rows
