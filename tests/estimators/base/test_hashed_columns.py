"""Very wide sparse X, most of whose columns are empty, as after hashing."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import separatrix as sx

MODELS = [
    sx.LogisticRegression(tol=1e-12),
    sx.LogisticRegression(l1_ratio=1, C=10, tol=1e-12),
    sx.LinearSVC(tol=1e-12),
    sx.LinearSVC(loss="hinge", tol=1e-9),
    sx.LinearSVR(tol=1e-9),
    sx.Ridge(),
    sx.ElasticNet(0.01, tol=1e-12),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [60, 1200])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_unsorted_and_repeated_entries_fit_alike_and_stay_as_they_were(model, rows, dtype):
    random = np.random.default_rng(rows)
    columns = (random.integers(0, 900, rows * 20) * 97).astype(np.int32)
    values, starts = random.integers(1, 5, len(columns)) / 4, np.arange(rows + 1) * 20
    X = sparse.csr_array((values.astype(dtype), columns.copy(), starts.copy()), (rows, 100_000))
    y = random.integers(0, 2, rows)
    found = clone(model).fit(X, y)
    for now, before in ((X.data, values), (X.indices, columns), (X.indptr, starts)):
        np.testing.assert_array_equal(now, before)
    dense = X[:, np.arange(900) * 97].toarray().astype(float)
    expected = clone(model).fit(dense, y)
    np.testing.assert_allclose(found.coef_[..., : 900 * 97 : 97], expected.coef_, atol=1e-3)
    np.testing.assert_allclose(found.feature_means_[: 900 * 97 : 97], dense.mean(axis=0))
