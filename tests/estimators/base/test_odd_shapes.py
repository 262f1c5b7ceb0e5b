"""Shapes and layouts that have a quick path of their own."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import separatrix as sx

LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    sparse.csr_array,
    lambda X: X.astype(np.float32),
    lambda X: pd.DataFrame(X).add_prefix("x"),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(30_001, 1), (9001, 3), (5003, 7), (13, 4001)])
def test_many_scores_and_slim_fits(shape, layout):
    random = np.random.default_rng(0)
    X = random.normal(3, 1, shape).astype(np.float32).astype(float)
    y, weights = X[:, 0] + random.normal(size=len(X)), random.random(len(X))
    model = sx.Ridge(1e-3).fit(layout(X), y, weights)
    errors = X @ model.coef_ + model.intercept_ - y
    np.testing.assert_allclose(model.predict(layout(X)) - y, errors, atol=1e-9)
    np.testing.assert_allclose((weights * errors) @ X, -1e-3 * model.coef_, atol=1e-7)
    model.coef_[-1], X[-1, -1] = 0, np.inf
    with pytest.raises(ValueError, match=f"infinity.*row {len(X) - 1}"):
        model.predict(layout(X))


def test_a_frame_in_another_order_is_refused():
    frame = pd.DataFrame(np.eye(3)).add_prefix("x")
    with pytest.raises(ValueError, match="same order"):
        sx.Ridge().fit(frame, [1, 2, 3]).predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "model",
    [
        sx.LogisticRegression(tol=1e-10, warm_start=True),
        sx.LogisticRegression(l1_ratio=1, C=10, tol=1e-10),
        sx.LinearSVC(tol=1e-10),
        sx.LinearSVR(tol=1e-8),
        sx.Ridge(),
    ],
    ids=str,
)
def test_empty_columns_change_nothing(model):
    random = np.random.default_rng(0)
    X, y = sparse.random_array((1200, 200), density=0.05, rng=random).tocsr(), np.arange(1200) % 3
    places = np.sort(random.choice(40_000, 200, replace=False))
    hashed = sparse.csr_array((X.data, places[X.indices], X.indptr), (1200, 40_000))
    wide, plain = clone(model).fit(hashed, y).fit(hashed, y), clone(model).fit(X, y)
    np.testing.assert_allclose(wide.coef_[..., places], plain.coef_, atol=2e-3)
    assert not np.delete(wide.coef_, places, axis=-1).any()
    np.testing.assert_allclose(wide.feature_means_[places], X.mean(axis=0))


@pytest.mark.parametrize(
    ("model", "rows", "classes", "limit"),
    [
        (sx.LogisticRegression(), 30_000, 10_001, "10,000"),
        (sx.SGDClassifier(), 30_000, 10_001, "10,000"),
        (sx.SVC(), 6000, 2001, "2,000"),
        (sx.SVR(), 2_000_001, 2, "2,000,000"),
    ],
)
def test_past_a_limit(model, rows, classes, limit):
    with pytest.raises(ValueError, match=f"the limit is {limit}"):
        model.fit(np.ones((rows, 1)), np.arange(rows) % classes)
