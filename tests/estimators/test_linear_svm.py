import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from svm_oracles import conic_linear, linear_objective, table_of

from separatrix import LinearSVC, LinearSVR
from separatrix.solvers.dispatch import costs

MODELS = {
    "squared": lambda **more: LinearSVC(**more),
    "hinge": lambda **more: LinearSVC(loss="hinge", **more),
    "squared-l1": lambda **more: LinearSVC("l1", **more),
    "hinge-l1": lambda **more: LinearSVC("l1", "hinge", **more),
    "joint": lambda **more: LinearSVC(multi_class="crammer_singer", **more),
    "tube": lambda **more: LinearSVR(epsilon=0.3, **more),
    "absolute": lambda **more: LinearSVR(**more),
    "squared-tube": lambda **more: LinearSVR(
        epsilon=0.3, loss="squared_epsilon_insensitive", **more
    ),
}
each_model = pytest.mark.parametrize("name", MODELS)


def data_for(name, rows=150, columns=6, seed=0):
    X, y = dense_data(rows, columns, 3 if name == "joint" else 2, seed)
    if isinstance(MODELS[name](), LinearSVR):
        y = 5 + X[:, :3].sum(axis=1) + np.random.default_rng(seed).standard_t(3, rows)
    return X, y


def assert_optimal(model, X, y, weights=1.0, within=1e-6):
    settings = model.get_params()
    X = X.toarray() if sparse.issparse(X) else X
    best = linear_objective(X, y, conic_linear(X, y, settings, weights), settings, weights)
    found = linear_objective(X, y, table_of(model), settings, weights)
    assert found <= best * (1 + within)
    assert model.certificate_.converged
    if model.certificate_.proven:
        assert found * (1 - model.certificate_.gap) <= best * (1 + 1e-9)


@each_model
@pytest.mark.parametrize("seed", range(6))
def test_random_problems_match_the_conic_solver(name, seed):
    random = np.random.default_rng(seed)
    X, y = data_for(name, *[(150, 6), (30, 70), (12, 1)][seed % 3], seed)
    X = X * 10 ** random.uniform(-2, 2, X.shape[1]) * (random.random(X.shape) < 0.7)
    weights = random.choice([0.1, 1, 7], len(y))
    model = MODELS[name](
        C=10 ** random.uniform(-2, 2),
        fit_intercept=seed != 3,
        intercept_scaling=2.0 if seed == 4 else None,
    )
    assert_optimal(model.fit(sparse.csr_array(X) if seed % 2 else X, y, weights), X, y, weights)


@each_model
def test_tall_problems_match_the_conic_solver(name):
    X, y = data_for(name, 2500, 4)
    assert_optimal(MODELS[name]().fit(X, y), X, y)


@each_model
def test_problems_too_large_to_factorise(name, monkeypatch):
    monkeypatch.setattr(costs, "LARGEST_FACTOR", 0)
    X, y = data_for(name, 300, 12)
    X = X * np.geomspace(0.3, 30, 12)
    assert_optimal(MODELS[name]().fit(X, y), X, y, within=1e-6 if "squared" in name else 1e-4)


@pytest.mark.parametrize("name", ["squared", "hinge", "joint", "tube"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_text_is_solved_in_the_dual(name, fit_intercept):
    X, y = text_data(classes=3 if name == "joint" else 2)
    model, tight = (MODELS[name](fit_intercept=fit_intercept, tol=tol) for tol in ("auto", 1e-9))
    certificate = model.fit(X, y).certificate_
    assert (certificate.solver, certificate.proven) == ("dual-ascent", True)
    scores = "predict" if name == "tube" else "decision_function"
    np.testing.assert_allclose(
        getattr(model, scores)(X), getattr(tight.fit(X, y), scores)(X), atol=2e-2
    )


@pytest.mark.parametrize("name", ["squared", "hinge"])
def test_texts_repeated_with_opposite_labels_take_few_rounds_at_any_c(name):
    X, y = text_data()
    X, y = sparse.vstack([X, X[:30]], format="csr"), np.r_[y, 1 - y[:30]]
    model = MODELS[name](C=1000).fit(X, y)
    assert model.certificate_.proven
    assert model.n_iter_ < 100
    assert set(range(30)) <= set(model.support_)


@pytest.mark.parametrize("name", ["squared", "hinge", "hinge-l1"])
@pytest.mark.parametrize("C", [1, 1e4, 1e9])
def test_raw_units_and_large_c(name, C):
    X, y = load_breast_cancer(return_X_y=True)
    model = MODELS[name](C=C).fit(X, y)
    assert model.certificate_.gap <= 1e-6
    assert model.score(X, y) >= (1 if C == 1e9 else 0.95)  # the classes are separable


@each_model
def test_a_huge_offset_changes_only_the_intercept(name):
    X, y = data_for(name)
    X = np.round(X * 64) / 64  # so that the offset rounds nothing away
    # An intercept near 1e9 is rounded to 1e-7, which alone costs a kinked loss about 1e-8.
    tol = 1e-10 if "squared" in name else 1e-7
    near, far = (MODELS[name](tol=tol).fit(X + shift, y) for shift in (0, [2**30] + [0] * 5))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_two_points_have_the_closed_form(loss):
    model = LinearSVC(loss=loss, C=1e9).fit([[0, 0], [3, 4], [30, 40]], [0, 1, 1])
    np.testing.assert_allclose(table_of(model), [[6 / 25, 8 / 25, -1]], rtol=1e-6)
    np.testing.assert_allclose(model.margin_width_, [5], rtol=1e-6)
    assert model.support_.tolist() == [0, 1]


def test_support_vectors_are_the_rows_on_or_outside_the_tube():
    X, y = data_for("tube")
    weights = np.arange(len(y)) % 3
    model = LinearSVR(epsilon=1.0).fit(X, y, weights)
    is_outside = (np.abs(model.predict(X) - y) > 1 - 1e-8) & (weights > 0)
    np.testing.assert_array_equal(model.support_, np.flatnonzero(is_outside))
    assert model.margin_width_ == pytest.approx(2 / np.linalg.norm(model.coef_))


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_regression_follows_the_targets_unit(unit):
    X, y = data_for("tube")
    plain = LinearSVR(epsilon=0.3).fit(X, y)
    scaled = LinearSVR(epsilon=0.3 * unit, C=unit).fit(X, y * unit)
    np.testing.assert_allclose(table_of(scaled), table_of(plain) * unit, rtol=1e-6)


def test_targets_that_fit_in_the_tube_give_a_constant():
    model = LinearSVR(epsilon=2).fit([[0], [1], [2]], [1, 1, 4])
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([0], [2.5])
    assert not len(model.support_)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_l1_zeros_are_exact(loss):
    X, y = dense_data(columns=30)
    model = LinearSVC("l1", loss, C=0.05).fit(X, y)
    is_zero = np.abs(conic_linear(X, y, model.get_params())[0, :-1]) < 1e-7
    assert is_zero.any()
    np.testing.assert_array_equal(model.coef_[0] == 0, is_zero)


def test_one_vs_rest_is_one_model_a_class():
    X, y = dense_data(classes=4)
    apart = [LinearSVC(loss="hinge").fit(X, y == k) for k in range(4)]
    model = LinearSVC(loss="hinge").fit(X, y)
    np.testing.assert_allclose(table_of(model), np.vstack([table_of(each) for each in apart]))
    assert set(model.support_) == set(np.concatenate([each.support_ for each in apart]))


def test_two_joint_classes_give_the_difference_of_their_planes():
    X, y = dense_data()
    model = MODELS["joint"](C=0.05).fit(X, y)
    first, second = conic_linear(X, y, model.get_params())
    np.testing.assert_allclose(table_of(model)[0], second - first, atol=1e-6)


@each_model
@pytest.mark.parametrize("max_iter", [0, 1])
def test_stopping_short_warns(name, max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        model = MODELS[name](max_iter=max_iter).fit(*data_for(name))
    assert not model.certificate_.converged


def test_the_joint_model_refuses_l1_by_name():
    with pytest.raises(ValueError, match="penalty='l1'"):
        LinearSVC("l1", multi_class="crammer_singer").fit(*dense_data())


def test_a_class_weight_counts_in_its_own_model_as_in_scikit_learn():
    X, y = dense_data(classes=3)
    settings = {"class_weight": {1: 5, 2: 10}, "intercept_scaling": 1, "tol": 1e-9}
    ours, theirs = (kind(**settings).fit(X, y) for kind in (LinearSVC, svm.LinearSVC))
    np.testing.assert_allclose(table_of(ours), table_of(theirs), atol=1e-5)


@pytest.mark.parametrize("name", ["hinge", "hinge-l1", "joint", "tube"])
def test_one_huge_weight_takes_few_steps(name):
    X, y = data_for(name, 1100, 20)
    model = MODELS[name]().fit(X, y, np.r_[1e8, np.ones(1099)])
    assert model.certificate_.gap < 1e-6
    assert model.n_iter_ < 100


@pytest.mark.parametrize("name", ["hinge", "absolute"])
def test_a_raw_column_among_too_many_to_factorise(name, monkeypatch):
    X, y = text_data(600, 500)
    X = sparse.hstack([X, np.random.default_rng(0).normal(5e4, 2e4, (600, 1))], format="csr")
    settings, exact = MODELS[name]().get_params(), MODELS[name]().fit(X, y)
    monkeypatch.setattr(costs, "LARGEST_FACTOR", 0)
    found, best = (
        linear_objective(X.toarray(), y, table_of(model), settings)
        for model in (MODELS[name]().fit(X, y), exact)
    )
    assert found <= best * (1 + 1e-4)
