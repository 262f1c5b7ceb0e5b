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


def close_columns(kind, rows=2000):
    """Columns whose signal is no larger than a few times float32's rounding, and that signal."""
    random = np.random.default_rng(0)
    if kind == "cubic":
        year = 1.0 * random.integers(1990, 2025, rows)
        return np.float32(np.c_[year, year**2, year**3]), ((year - 2007) / 17) ** 3
    if kind == "quarters":
        start, length = random.integers(8e6, 16e6, rows) / 4, random.integers(0, 8, rows) / 4
        return np.c_[start, start + length], length
    if kind == "many":
        X = np.float32(1000 + 0.001 * random.normal(size=(rows, 100)))
        return X, (X - 1000.0) @ random.normal(size=100)
    start, length = 1.7e9 + random.uniform(0, 3e7, rows), random.uniform(0, 600, rows)
    columns = np.c_[start, start + length] if kind == "durations" else 1.7e9 + length[:, None]
    return np.float32(columns), length


def best_score(X, y):
    X = X.astype(np.float64) - X.astype(np.float64).mean(axis=0)
    span = np.linalg.qr(X)[0]
    return ((span.T @ (y - y.mean())) ** 2).sum() / (len(y) * y.var())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["cubic", "quarters", "many", "durations", "minutes"])
def test_a_direction_that_explains_the_target_is_kept(kind, form):
    X, y = close_columns(kind)
    model = sx.LinearRegression().fit(FORMS[form](X), y)
    assert model.rank_ == X.shape[1]
    assert 1 - np.var(X @ model.coef_ - y) / y.var() == pytest.approx(best_score(X, y), abs=1e-5)


def test_every_unpenalised_fit_keeps_such_a_direction():
    X, y = close_columns("durations")
    labels = y + np.random.default_rng(1).normal(0, 100, len(y)) > 300
    assert sx.LogisticRegression(C=np.inf).fit(X, labels).score(X, labels) > 0.8
    assert np.isfinite(sx.summary(sx.LinearRegression().fit(X, y), X, y).std_error).all()
    X, wanted = X * np.float32([-1, 1]), pytest.approx(best_score(X, y), abs=1e-5)
    assert sx.LinearRegression(positive=True).fit(X, y).score(X, y) == wanted
    wide, y = np.pad(X[:100], ((0, 0), (0, 200))), y[:100]
    assert sx.LinearRegression().fit(wide, y).score(wide, y) > 0.85
    both = sx.LinearRegression().fit(X[:100], np.c_[np.cos(np.arange(100)), y])
    assert both.rank_ == 2


def test_independent_float32_columns_keep_their_rank_whatever_the_target():
    X = close_columns("many")[0]
    assert sx.LinearRegression().fit(X, np.cos(np.arange(len(X)))).rank_ == X.shape[1]


@pytest.mark.parametrize("seed", range(5))
def test_uneven_noise_and_weights_do_not_pass_for_signal(seed):
    random = np.random.default_rng(seed)
    parts = random.lognormal(0, 2, (1000, 2))
    X, weights = np.c_[parts, parts.sum(axis=1)], random.lognormal(0, 2, 1000)
    y = X[:, 2] * random.normal(1, 0.3, 1000)
    assert sx.LinearRegression().fit(np.float32(X), y, weights).rank_ == 2


@pytest.mark.parametrize("model", [sx.LogisticRegression, sx.Ridge])
def test_free_columns_beside_penalised_ones_take_no_rounding_for_signal(model):
    X, y = redundant("shares")
    X[:, -1] *= 1e9
    labels = y + np.random.default_rng(1).logistic(size=len(y)) > np.median(y)
    wanted, found = (
        model(penalty_weights=[0, 0, 0, 1]).fit(each, labels) for each in (X, np.float32(X))
    )
    assert np.abs(found.coef_).max() < 10
    np.testing.assert_allclose(found.coef_, wanted.coef_, rtol=1e-2, atol=1e-2)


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
