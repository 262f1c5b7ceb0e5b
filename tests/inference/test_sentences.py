"""A column gets a sentence only if it can change while all the others stay equal."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

import separatrix as sx

DERIVED = {
    "rounded square": lambda d: (d.depth**2).round(3),
    "shifted square": lambda d: (d.depth - 50) ** 2,
    "cube": lambda d: d.depth**3,
    "logarithm": lambda d: np.log(d.depth),
    "exponential": lambda d: np.exp(d.depth - 60),
    "product": lambda d: (d.depth - 50) * (d.width + 3),
}


def described(X):
    random = np.random.default_rng(1)
    y = scale(X).sum(axis=1) + random.normal(size=len(X))
    sentences = sx.summary(sx.Ridge().fit(X, y), X, y).sentences
    return {name for name in X for each in sentences if f" in {name}," in each}


def columns(rows):
    cells = np.random.default_rng(0).normal([60, 5, 40], [2, 1, 9], (rows, 3))
    return pd.DataFrame(cells, columns=["depth", "width", "age"])


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("kind", DERIVED)
def test_a_column_and_its_function_get_no_sentence(kind, rows):
    X = columns(rows).assign(derived=DERIVED[kind])
    wanted = {"age"} if kind == "product" else {"age", "width"}
    assert described(X) == wanted
    assert described((X - X.mean()) / X.std()) == wanted


@pytest.mark.parametrize("rows", [12, 60, 3000])
def test_correlation_and_outliers_are_not_functions(rows):
    X = columns(rows)
    assert described(X.assign(width=X.depth + 0.01 * X.width)) == set(X)
    X.iloc[0] = [1e3, 1e5, 40]
    X.iloc[1] = [-1e3, 1e5, 40]
    assert described(X) == set(X)
