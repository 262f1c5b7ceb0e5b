import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import dense_data, text_data
from scipy import optimize, sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from separatrix import LogisticRegression


def unpenalised(X, y, **settings):
    return LogisticRegression(penalty=None, **settings).fit(X, y)


def test_complete_separation_names_only_the_column_that_causes_it():
    X = pd.DataFrame(dense_data()[0], columns=list("abcde"))
    y = X["c"] > 0.3
    with pytest.warns(ConvergenceWarning, match="of complete separation.* column 'c', so"):
        model = unpenalised(X, y)
    assert model.score(X, y) == 1
    assert not model.certificate_.converged


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [200, 50_000])
def test_quasi_separation_names_the_flags_and_fits_the_rest(rows, store):
    X, y = dense_data(rows)
    flags = np.zeros((rows, 2))
    flags[np.flatnonzero(y == 1)[:3], 0] = flags[np.flatnonzero(y == 0)[:5], 1] = 1
    with pytest.warns(
        ConvergenceWarning, match=r"quasi-complete separation.* columns (5, 6|6, 5), so"
    ):
        model = unpenalised(store(np.c_[X, flags]), y)
    rest = ~flags.any(axis=1)
    np.testing.assert_allclose(model.coef_[:, :5], unpenalised(X[rest], y[rest]).coef_, atol=1e-3)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_only_the_pure_levels_of_a_fully_encoded_category_are_named(store):
    X, y = dense_data(30_000)
    level = np.arange(len(y)) % 57
    level[np.flatnonzero(y == 0)[100::300]], level[np.flatnonzero(y == 1)[7]] = 57, 58
    X = np.c_[X, np.eye(59)[level]]
    with pytest.warns(ConvergenceWarning, match="quasi-complete.* columns 62, 63, so"):
        model = unpenalised(store(X), y)
    rest = unpenalised(X[level < 57], y[level < 57])
    np.testing.assert_allclose(model.coef_[:, :5], rest.coef_[:, :5], atol=1e-4)


def test_one_separable_class_among_three():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="quasi-complete separation"):
        unpenalised(X, y)
    with pytest.warns(ConvergenceWarning, match="for class 0, .*complete separation"):
        unpenalised(X, y, multi_class="ovr")


@pytest.mark.parametrize(
    "data",
    [
        dense_data(30, 200),
        dense_data(30, 200, 3),
        dense_data(190, 384, 3),
        text_data(),
        load_digits(return_X_y=True),
    ],
)
def test_separation_among_many_coefficients(data):
    with pytest.warns(ConvergenceWarning, match="separation"):
        assert unpenalised(*data).score(*data) > 0.999


def is_separable(X, y):
    """By linear programming: can some margin be positive while none is negative?"""
    classes, Z = y.max() + 1, np.c_[X, np.ones(len(X))]
    own = np.eye(classes)
    margins = np.array(
        [
            np.kron(own[k] - own[j], z)
            for z, k in zip(Z, y, strict=True)
            for j in range(classes)
            if j != k
        ]
    )
    return (
        optimize.linprog(-margins.sum(0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun
        < -1e-7
    )


@settings(max_examples=150)
@given(
    st.integers(0, 10**6), st.integers(8, 40), st.integers(1, 4), st.integers(2, 3), st.booleans()
)
def test_the_diagnosis_agrees_with_a_linear_program(seed, rows, columns, classes, with_ties):
    X, y = dense_data(rows, columns, classes, seed, signal=3)
    X = X.round() if with_ties else X
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = unpenalised(X, y)
    said = any("separation" in str(warning.message) for warning in caught)
    assert said == is_separable(X, y) == (not model.certificate_.converged)
