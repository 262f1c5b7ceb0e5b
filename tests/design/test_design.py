"""Every operation on every storage, against the design written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from separatrix.design import make_design
from separatrix.design.compress import compress
from separatrix.design.points import as_points
from separatrix.objective.kernels import Gaussian


def with_duplicates(X):
    S = sparse.csr_array(X)
    return sparse.csr_array(
        (np.repeat(S.data / 2, 2), np.repeat(S.indices, 2), 2 * S.indptr), S.shape
    )


STORAGES = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    sparse.csr_array,
    with_duplicates,
]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("store", STORAGES)
@given(
    rows=st.integers(1, 300),
    columns=st.sampled_from([1, 2, 7, 8, 15, 16, 17, 33, 140]),
    outputs=st.sampled_from([1, 3, 4]),
    intercept=st.booleans(),
    density=st.sampled_from([0.05, 1]),
)
def test_operations(store, rows, columns, outputs, intercept, density):
    random = np.random.default_rng(rows)
    X = random.integers(-9, 9, (rows, columns)) * (random.random((rows, columns)) < density) / 4
    X[:, 0] += 1000 * intercept
    design = make_design(store(X), intercept, centred=intercept)
    Z = np.c_[X - (0 if design.centre is None else design.centre), np.ones((rows, int(intercept)))]
    coef, h = random.normal(size=(Z.shape[1], outputs)), random.random((rows, outputs))
    some = np.flatnonzero(np.arange(rows) % 3 != 1)

    close(design.multiply(coef), Z @ coef)
    close(design.column_sums(h), Z.T @ h)
    close(design.by_column().toarray(), Z)
    close(design.gram(h[some, 0], some), Z[some].T * h[some, 0] @ Z[some])
    close(design.take_rows(some).multiply(coef), Z[some] @ coef)
    kept = np.r_[0:columns:2, columns : Z.shape[1]]
    close(design.take_features(kept[kept < columns]).multiply(coef[kept]), Z[:, kept] @ coef[kept])
    raw = design.to_raw(coef)
    close(X @ raw[:columns] + intercept * raw[-1], Z @ coef)
    close(design.from_raw(raw), coef)
    bent = h * (Z @ coef)
    if outputs > 1:
        bent -= h * bent.sum(axis=1, keepdims=True) / h.sum(axis=1, keepdims=True)
    close(design.curvature_product(h[some], some, coef), Z[some].T @ bent[some])
    if store is not with_duplicates:  # these two only steer, so duplicates may blur them
        close(design.column_sums(h, squared=True), (Z**2).T @ h)
        close(design.statistics.max_abs, np.abs(Z).max(axis=0))


@pytest.mark.parametrize("intercept", [True, False])
def test_compressing_changes_only_the_storage(intercept):
    random = np.random.default_rng(0)
    X = random.normal(size=(700, 300)) * (random.random((700, 300)) < 0.05)
    X[:, 7] += 2020
    design = make_design(X, intercept, centred=intercept)
    packed, coef = compress(design), random.normal(size=(design.width, 2))
    assert packed.entries < 0.06 * X.size
    close(packed.multiply(coef), design.multiply(coef))
    close(packed.to_raw(coef), design.to_raw(coef))


@pytest.mark.parametrize("columns", [40, 129, 256, 319, 330])
def test_a_gram_matrix_over_many_strips(columns):
    X = np.random.default_rng(0).normal(size=(1111, columns))
    design = make_design(X, False)
    close(design.gram(np.ones(len(X)), design.all_rows), X.T @ X)


@pytest.mark.parametrize("density", [0.1, 1])
def test_a_square_block_is_mirrored_whole(density):
    random = np.random.default_rng(0)
    X = random.normal(size=(1203, 400)) * (random.random((1203, 400)) < density)
    points, rows = as_points(X), random.permutation(len(X))[:1101]
    block = points.block(Gaussian(0.01), rows, points, rows, np.full(2 * 10**6, np.nan))
    close(block[:, : len(rows)], np.exp(-0.01 * cdist(X[rows], X[rows], "sqeuclidean")))
    assert np.isfinite(block).all()


def test_compacting_drops_only_the_empty_columns():
    X = sparse.random_array((50, 30_000), density=1e-3, format="csr", rng=0)
    used, design = make_design(X, False).compact
    np.testing.assert_array_equal(used, np.unique(X.indices))
    close(design.by_column().toarray(), X[:, used].toarray())
