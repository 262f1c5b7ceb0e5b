"""float32's rounding is no signal, and a signal as small as that in float64 is one."""

import os
import platform
import subprocess
import sys

import array_api_strict as strict
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import separatrix as sx

FORMS = {
    "array": lambda X: X,
    "widened": lambda X: X.astype(np.float64),
    "sparse": sparse.csr_array,
    "mixed frame": lambda X: pd.DataFrame(X).astype({X.shape[1] - 1: np.float64}),
    "partitions": lambda X: da.from_array(X, (170, -1)),
    "device": lambda X: strict.asarray(X, device=strict.Device("device1")),
}


def redundant(kind, rows=500):
    """Columns that are dependent in float64, beside one in tiny units; and a target."""
    random = np.random.default_rng(0)
    if kind == "kelvin":
        own = random.normal(15, 0.5, (rows, 1)) + np.array([0, 273.15])
    else:
        own = random.dirichlet(np.full(3 if kind == "shares" else 30, 2), rows)
        own = np.c_[own[:, 1:], 2 * own[:, 1:].sum(axis=1)] if kind == "total" else own
    X = np.c_[own, random.normal(size=rows) * 1e-9]
    return X, 2 * X[:, 0] - X[:, 1] + 1e9 * X[:, -1] + 0.3 * random.normal(size=rows)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["shares", "many shares", "total", "kelvin"])
def test_least_squares_on_float32_has_float64s_rank(kind, form):
    X, y = redundant(kind)
    wanted, found = (sx.LinearRegression().fit(each, y) for each in (X, FORMS[form](np.float32(X))))
    assert found.rank_ == wanted.rank_ == X.shape[1] - 1
    np.testing.assert_allclose(found.coef_, wanted.coef_, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["shares", "many shares", "kelvin"])
def test_other_unpenalised_fits_take_no_rounding_for_signal(kind):
    X, y = redundant(kind)
    labels = y + np.random.default_rng(1).logistic(size=len(y)) > np.median(y)
    wanted, found = (
        sx.LogisticRegression(C=np.inf).fit(each, labels) for each in (X, np.float32(X))
    )
    np.testing.assert_allclose(found.coef_, wanted.coef_, rtol=1e-2, atol=1e-2)
    assert sx.LinearRegression(positive=True).fit(np.float32(X), y).coef_[:-1].max() < 100
    summary = sx.summary(sx.LinearRegression().fit(np.float32(X), y), np.float32(X), y)
    assert np.isnan(summary.std_error[1:-1]).all()
    assert summary.std_error[-1] < 1e8


def test_wide_float32_rows_that_mix_a_few_others():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 4)) @ random.normal(size=(4, 200)), random.normal(size=30)
    wanted, found = (sx.LinearRegression().fit(each, y) for each in (X, np.float32(X)))
    assert found.rank_ == wanted.rank_ == 4
    np.testing.assert_allclose(found.coef_, wanted.coef_, atol=1e-6)


def test_small_true_differences_still_count():
    random = np.random.default_rng(0)
    base, tiny, years = (
        random.normal(size=200),
        random.normal(size=200),
        random.integers(-2, 3, 200),
    )
    ids = random.integers(9e6, 1.6e7, 200)
    for X, y in [
        (np.c_[base, base + 1e-8 * tiny], tiny),
        (np.c_[ids, ids + years], years),
        (np.float32(np.c_[2020 + years, (2020 + years) ** 2]), years**2),
    ]:
        assert sx.LinearRegression().fit(X, y).score(X, y) > 1 - 1e-9


WITHOUT_FMA = """
import numpy as np
from separatrix import LinearRegression
X = np.arange(21.0)[:, None] ** np.arange(1, 9)  # exact, as are its sums
print(np.abs(LinearRegression().fit(X, 1 + X.sum(axis=1)).coef_ - 1).max())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors all have FMA")
def test_twice_the_precision_needs_no_fused_multiply_add():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_FMA], env=environment)
    assert float(printed) < 1e-12
