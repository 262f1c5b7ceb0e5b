import tracemalloc

import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from svm_oracles import conic_dual, dual_objective, kernel_of, multipliers_of

from separatrix import SVC, SVR, LinearSVC

KERNELS = ["rbf", "poly", "linear"]
TIGHT = {"tol": 1e-8, "gamma": 0.3, "coef0": 1.0}


def curved_target(X, seed=0):
    return np.sin(2 * X[:, 0]) + 0.3 * np.random.default_rng(seed).normal(size=len(X))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize("seed", range(5))
def test_the_dual_matches_the_conic_solver(kernel, kind, seed):
    random = np.random.default_rng(seed)
    X, y = dense_data(80, [1, 4, 30][seed % 3], seed=seed)
    X *= random.random(X.shape) < (0.2 if seed == 2 else 1)
    weights = random.choice([0.2, 1, 5], len(y))
    model = kind(kernel=kernel, gamma=0.5 / X.shape[1], coef0=1, C=10.0 ** (seed - 2))
    y, bounds = (y if kind is SVC else curved_target(X)), model.C * weights
    model.fit(sparse.csr_array(X) if seed % 2 == 0 else X, y, weights)
    stated = (
        (y, -bounds, bounds, 0.1) if kind is SVR else (2 * y - 1, bounds * (y - 1), bounds * y, 0)
    )
    (targets, low, high, epsilon), K = stated, kernel_of(model, X)
    found = multipliers_of(model, len(y))
    best = dual_objective(K, targets, conic_dual(K, *stated), epsilon)
    assert dual_objective(K, targets, found, epsilon) == pytest.approx(best, rel=1e-5)
    assert abs(found.sum()) < 1e-8 * np.abs(found).sum()
    assert np.clip(found, low, high) == pytest.approx(found, rel=1e-12)
    scores = model.decision_function(X) if kind is SVC else model.predict(X)
    np.testing.assert_allclose(scores, K @ found + model.intercept_, atol=1e-6)


@pytest.mark.parametrize("cache_size", [1, 200])
def test_working_sets_meet_the_optimality_conditions(cache_size):
    X, y = dense_data(2500, 4)
    model = SVC(C=10, gamma=1.0, cache_size=cache_size).fit(X, y)
    alphas, margins = (
        np.abs(multipliers_of(model, len(y))),
        (2 * y - 1) * model.decision_function(X),
    )
    assert margins[alphas < 10].min() >= 1 - 1e-3
    assert margins[alphas > 0].max() <= 1 + 1e-3
    assert model.certificate_.proven
    assert model.certificate_.gap <= 1e-5


def test_memory_stays_within_the_cache():
    X, y = dense_data(6000, 10)
    SVC().fit(X[:700], y[:700]).predict(X)  # compiles
    tracemalloc.start()
    SVC(cache_size=4, gamma=1.0).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20 + 6 * X.nbytes


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
def test_the_layout_is_scikit_learns(kernel, classes, store):
    X, y = dense_data(120, 8, classes, signal=3)
    settings = TIGHT | {
        "kernel": kernel,
        "class_weight": {1: 2.0},
        "decision_function_shape": "ovo",
    }
    ours, theirs = (kind(**settings).fit(store(X), y) for kind in (SVC, svm.SVC))
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ class_weight_ shape_fit_"
    for name in names.split() + ["coef_"] * (kernel == "linear"):
        found, wanted = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(found) == sparse.issparse(wanted), name
        found, wanted = (
            each.toarray() if sparse.issparse(each) else each for each in (found, wanted)
        )
        np.testing.assert_allclose(found, wanted, atol=2e-3, err_msg=name)
    for shape in ("ovo", "ovr"):
        found, wanted = (
            model.set_params(decision_function_shape=shape).decision_function(store(X + 0.1))
            for model in (ours, theirs)
        )
        np.testing.assert_allclose(found, wanted, atol=1e-3)


MACHINES = [SVC(kernel=kernel, C=3, **TIGHT) for kernel in KERNELS]
MACHINES += [LinearSVC(loss=loss, tol=1e-12) for loss in ("hinge", "squared_hinge")]


@pytest.mark.parametrize("model", MACHINES, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_only_the_support_vectors_matter(model, seed):
    X, y = dense_data(seed=seed, signal=5)
    model.set_params(class_weight={0: 1, 1: 2.5})
    scores, support = model.fit(X, y).decision_function(X), model.support_
    assert len(support) < 0.8 * len(y)
    np.testing.assert_allclose(
        model.fit(X[support], y[support]).decision_function(X), scores, atol=1e-5
    )
    # The farthest row of a class moves to near the next farthest.
    *_, next_farthest, farthest = np.argsort(scores * y)
    moved = X.copy()
    moved[farthest] = X[next_farthest] + 0.01
    np.testing.assert_allclose(model.fit(moved, y).decision_function(X), scores, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_the_linear_kernel_is_the_hinge_however_it_is_solved(seed, C):
    X, y = dense_data(seed=seed)
    linear = LinearSVC(loss="hinge", C=C).fit(X, y)
    by_name = SVC(kernel="linear", C=C).fit(X, y)
    by_matrix = SVC(kernel="precomputed", C=C, tol=1e-9).fit(X @ X.T, y)
    np.testing.assert_allclose(by_name.coef_, linear.coef_, atol=1e-7)
    for model in (by_name, by_matrix):
        np.testing.assert_allclose(model.dual_coef_ @ X[model.support_], linear.coef_, atol=1e-6)
        assert sorted(model.support_) == linear.support_.tolist()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cache_size", [0.1, 200])
def test_given_kernels_equal_the_named_one(classes, cache_size):
    X, y = dense_data(150, 3, classes)
    weights, new = np.arange(150) % 3, X[:40] + 0.5
    wanted = SVC(**TIGHT).fit(X, y, weights).decision_function(new)

    def kernel(left, right):
        return rbf_kernel(left, right, gamma=0.3)

    called = SVC(kernel=kernel, tol=1e-8, cache_size=cache_size).fit(X, y, weights)
    stored = SVC(kernel="precomputed", tol=1e-8).fit(kernel(X, X), y, weights)
    np.testing.assert_allclose(called.decision_function(new), wanted, atol=1e-6)
    np.testing.assert_allclose(stored.decision_function(kernel(new, X)), wanted, atol=1e-6)


def test_a_kernel_function_may_take_texts():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["ab", "zy"]).tolist() == [0, 1]


@pytest.mark.parametrize("kernel", KERNELS)
def test_text_equals_its_dense_copy(kernel):
    X, y = text_data(300, 900, classes=3)
    by_storage = [SVC(kernel=kernel, tol=1e-7).fit(each, y) for each in (X, X.toarray())]
    wanted = svm.SVC(kernel=kernel, tol=1e-7).fit(X.toarray(), y)
    wanted = wanted.decision_function(X.toarray() * 0.9)
    for model in by_storage:
        for new in (X * 0.9, (X * 0.9).toarray()):
            np.testing.assert_allclose(model.decision_function(new), wanted, atol=1e-4)
            np.testing.assert_allclose(model.decision_function(new[:1]), wanted[:1], atol=1e-4)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_far_apart_clusters_lose_no_digits(store):
    X, y = dense_data(100, 2)
    X = np.c_[np.round(X * 64) / 64, np.zeros((100, 60))]
    shifts = np.zeros(X.shape)
    shifts[50:, 0] = 1
    near, far = (store(X + size * shifts) for size in (100, 2**36))
    wanted = SVC(**TIGHT).fit(near, y).decision_function(near)
    np.testing.assert_allclose(SVC(**TIGHT).fit(far, y).decision_function(far), wanted, atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_gamma_scale_counts_rows_by_weight(store):
    X, y = dense_data()
    X, counts = np.maximum(X, 0) * [1, 2, 3, 4, 5] + [0, 0, 0, 0, 100], np.arange(200) % 4
    gamma = 1 / (5 * np.repeat(X, counts, axis=0).var())
    found, wanted = (
        SVC(gamma=each, class_weight={0: 3}, tol=1e-9).fit(store(X), y, counts).decision_function(X)
        for each in ("scale", gamma)
    )
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [1, 1e6])
def test_duplicates_with_opposite_labels_cancel(kernel, C):
    X = dense_data(30, 2)[0]
    model = SVC(kernel=kernel, C=C).fit(np.r_[X, X], np.repeat([0, 1], 30))
    np.testing.assert_allclose(np.abs(model.dual_coef_), C, rtol=1e-5)
    assert np.abs(model.decision_function(X)).max() <= 1 + 1e-3


def test_a_large_c_on_a_smooth_kernel_takes_newton_steps():
    X, y = dense_data(300, 2)
    model = SVC(C=1e7, gamma=0.05).fit(X, y)
    assert model.certificate_.gap <= 1e-5
    assert model.n_iter_[0] < 10**6


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_infinite_c_is_a_hard_margin_or_a_warning(kernel):
    X, y = load_breast_cancer(return_X_y=True)  # separable, but only just
    y = y > 0
    margins = (2 * y - 1) * SVC(kernel=kernel, C=np.inf).fit(X, y).decision_function(X)
    assert margins.min() == pytest.approx(1, abs=1e-3)
    with pytest.warns(ConvergenceWarning, match="C=inf"):
        SVC(kernel=kernel, C=np.inf).fit(np.r_[X, X[:1]], np.r_[y, ~y[:1]], 1e-4)


def test_an_indefinite_kernel_is_named():
    X, y = dense_data()
    noise = np.random.default_rng(0).normal(size=(200, 200))
    for kernel, given in (("sigmoid", X), ("precomputed", noise + noise.T), ("precomputed", noise)):
        with pytest.warns(ConvergenceWarning, match="indefinite"):
            model = SVC(kernel=kernel, gamma=0.5).fit(given, y)
        assert not model.certificate_.proven
        assert np.isfinite(model.decision_function(given)).all()


def test_kernels_too_large_for_float64_are_named():
    X, y = dense_data()
    with pytest.warns(ConvergenceWarning, match="Centre and scale X"):
        SVC(kernel="poly").fit(X + 1e4, y)
    with pytest.raises(ValueError, match="kernel has values beyond"):
        SVC(kernel="poly", degree=400, gamma=10.0).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_max_iter_warns(kernel):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = SVC(kernel=kernel, max_iter=2).fit(*dense_data())
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [2])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_regression_with_no_support_vectors(kernel):
    model = SVR(kernel=kernel, epsilon=5).fit([[0], [1], [2]], [1e9, 1e9, 1e9 + 4])
    assert (model.predict([[7]]).tolist(), model.n_support_.tolist()) == ([1e9 + 2], [0])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_calibrated_and_every_method_agrees(kernel, classes):
    X, y = dense_data(2600, 3, classes, signal=4)
    y[(X[:, 0] > -0.3) & (np.arange(2600) % 2 == 0)] = 0  # uneven, so that the offset matters
    model = SVC(kernel=kernel, probability=True).fit(X[:600], y[:600])
    with pytest.warns(FutureWarning):
        theirs = svm.SVC(kernel=kernel, probability=True, random_state=0).fit(X[:600], y[:600])
    (X, y), plain = (X[600:], y[600:]), SVC(kernel=kernel).fit(X[:600], y[:600])
    p, scores = model.predict_proba(X), model.decision_function(X)
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert log_loss(y, p) <= 1.02 * log_loss(y, theirs.predict_proba(X))
    np.testing.assert_allclose(np.log(p), model.predict_log_proba(X))
    assert log_loss(y, p) < 0.98 * log_loss(y, np.tile(p.mean(axis=0), (len(y), 1)))
    np.testing.assert_array_equal(model.predict(X), p.argmax(axis=1))
    np.testing.assert_array_equal(
        model.predict(X), scores > 0 if classes == 2 else scores.argmax(1)
    )
    np.testing.assert_array_equal(model.dual_coef_, plain.dual_coef_)
    assert not hasattr(plain, "predict_proba")


def test_a_memorised_noise_is_not_called_certain():
    X, y = dense_data(signal=0)
    p = SVC(C=1e3, gamma=5.0, probability=True).fit(X, y).predict_proba(X + 0.5)
    assert np.abs(p - 0.5).mean() < 0.1


def test_tiny_classes_keep_their_predictions_when_calibrated():
    X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    assert SVC(probability=True).fit(X, y).predict(X).tolist() == y
