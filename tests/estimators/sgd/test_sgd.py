import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import separatrix
from separatrix import LogisticRegression, Perceptron, Ridge, SGDClassifier, SGDRegressor

OPTIMIZERS = ["sgd", "adagrad", "rmsprop", "adam"]
IN_ORDER = {"shuffle": False, "max_iter": 4, "tol": None}
any_outcome = pytest.mark.filterwarnings("ignore:.* ended worse than a constant")


def regression(rows=200):
    X = dense_data(rows)[0]
    return X, 1 + X @ [2, -1, 0, 0, 0.5] + 0.3 * np.random.default_rng(1).normal(size=rows)


@any_outcome
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(
            ("SGDClassifier", {"loss": loss, "alpha": 0.1, "class_weight": {1: 2}})
            for loss in ("hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron")
        ),
        *(
            ("SGDRegressor", {"loss": loss})
            for loss in (
                "squared_error",
                "huber",
                "epsilon_insensitive",
                "squared_epsilon_insensitive",
            )
        ),
        *(("SGDRegressor", {"penalty": each, "alpha": 0.1}) for each in ("l1", "elasticnet", None)),
        *(
            ("SGDClassifier", {"learning_rate": each, "eta0": 0.1, "penalty": None})
            for each in ("constant", "invscaling", "pa1", "pa2")
        ),
        ("SGDRegressor", {"learning_rate": "optimal", "alpha": 30}),
        ("SGDRegressor", {"learning_rate": "pa1", "loss": "epsilon_insensitive", "penalty": None}),
        ("SGDRegressor", {"average": True, "alpha": 5}),
        ("SGDClassifier", {"average": 300, "fit_intercept": False}),
        ("Perceptron", {}),
    ],
    ids=str,
)
def test_in_a_fixed_order_the_steps_are_scikit_learns(name, settings):
    X, y = regression() if "Regressor" in name else dense_data(classes=3)
    weights = 0.5 + np.arange(200) % 3 / 2
    ours, theirs = (
        getattr(home, name)(**IN_ORDER, **settings).fit(X, y, sample_weight=weights)
        for home in (separatrix, linear_model)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-6, atol=1e-9)
    assert (ours.t_, ours.n_iter_, len(ours.loss_curve_)) == (theirs.t_, 4, 4)


@any_outcome
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("batch_size", [1, 64, None])
def test_each_optimiser_takes_its_textbook_steps(optimizer, batch_size):
    X, y = regression()
    Z, w, mean, square, steps = np.c_[X, np.ones(200)], np.zeros(6), 0, 0, 0
    for at in list(range(0, 200, batch_size or 200)) * 4:
        rows, steps = slice(at, at + (batch_size or 200)), steps + 1
        g = Z[rows].T @ (Z[rows] @ w - y[rows]) / len(y[rows]) + 0.1 * np.r_[w[:-1], 0]
        memory = {"rmsprop": 0.99, "adam": 0.999}.get(optimizer)
        mean, square = (
            0.9 * mean + 0.1 * g,
            memory * square + (1 - memory) * g**2 if memory else square + g**2,
        )
        if optimizer == "adam":
            g = mean / (1 - 0.9**steps) / (np.sqrt(square / (1 - 0.999**steps)) + 1e-8)
        elif optimizer != "sgd":
            g = g / (np.sqrt(square) + 1e-8)
        w = w - 0.02 * g
    settings = {"optimizer": optimizer, "batch_size": batch_size, "alpha": 0.1, "eta0": 0.02}
    model = SGDRegressor(learning_rate="constant", **settings, **IN_ORDER).fit(X, y)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], w, rtol=1e-7)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("batch_size", [1, 32, None])
def test_the_defaults_come_near_the_optimum(optimizer, batch_size):
    X, y = regression(500)
    model = SGDRegressor(optimizer=optimizer, batch_size=batch_size).fit(X, y)
    assert model.score(X, y) > Ridge(0.05).fit(X, y).score(X, y) - 0.02
    assert model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_rare_columns_pay_their_whole_penalty(optimizer):
    X, y = text_data(500, 2000)
    model = SGDClassifier(
        "log_loss", alpha=0.01, optimizer=optimizer, average=5000, tol=None, max_iter=100
    )
    best = LogisticRegression(C=1 / (0.01 * 500)).fit(X, y)
    assert np.linalg.norm(model.fit(X, y).coef_) == pytest.approx(
        np.linalg.norm(best.coef_), rel=0.3
    )


@any_outcome
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize("batch_size", [1, 7])
def test_sparse_equals_dense(optimizer, penalty, batch_size):
    X, y = text_data(100, 300, classes=3)
    model = SGDClassifier("log_loss", penalty=penalty, optimizer=optimizer, batch_size=batch_size)
    model.set_params(average=50, max_iter=5, tol=None)
    np.testing.assert_allclose(model.fit(X, y).coef_, model.fit(X.toarray(), y).coef_, atol=1e-8)


@pytest.mark.parametrize("optimizer", OPTIMIZERS[1:])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_adaptive_steps_leave_absent_columns_alone(optimizer, store):
    X, y = regression()
    model = SGDRegressor(optimizer=optimizer, batch_size=10).partial_fit(store(X), y)
    before = model.coef_
    moved = model.partial_fit(store(X * [1, 0, 1, 0, 1]), y).coef_ != before
    assert moved.tolist() == [True, False, True, False, True]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_partial_fits_continue_one_run(optimizer):
    X, y = dense_data(classes=3, signal=4)
    settings = {"optimizer": optimizer, "penalty": "elasticnet", "average": True, "alpha": 0.01}
    whole, parts = (SGDClassifier(**settings, **IN_ORDER) for _ in range(2))
    for rows in [slice(0, 1), slice(1, 200)] * 4:
        parts.partial_fit(X[rows], y[rows], classes=[2, 1, 0])
    np.testing.assert_allclose(parts.coef_, whole.fit(X, y).coef_)
    assert (parts.t_, len(parts.loss_curve_)) == (whole.t_, 8)


def test_partial_fit_checks_its_classes():
    X, y = dense_data()
    with pytest.raises(ValueError, match="classes must be passed"):
        Perceptron().partial_fit(X, y)
    with pytest.raises(ValueError, match=r"y has labels \[1\]"):
        Perceptron().partial_fit(X, y, classes=[0, 2])
    with pytest.raises(ValueError, match="balanced"):
        Perceptron(class_weight="balanced").partial_fit(X, y, classes=[0, 1])


def test_early_stopping_never_trains_on_its_validation_rows():
    X, y = dense_data(1000, signal=5)
    model = SGDClassifier(early_stopping=True, validation_fraction=0.2, alpha=0.01).fit(X, y)
    assert model.t_ == 1 + 800 * model.n_iter_ < 800 * 50


def test_a_start_is_used():
    X, y = regression()
    model = SGDRegressor(eta0=1e-12, max_iter=1, tol=None, warm_start=True)
    model.fit(X, y, coef_init=[2, -1, 0, 0, 0], intercept_init=1).fit(X, y)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], [2, -1, 0, 0, 0, 1], atol=1e-8)


def test_failed_runs_say_so_and_name_the_remedy():
    X, y = regression()
    model = SGDRegressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=r"diverged.*Standardise X"):
        model.partial_fit(X * 1e99, y)
    np.testing.assert_array_equal(model.predict(X), before)
    with pytest.warns(ConvergenceWarning, match="worse than a constant.*Standardise X"):
        model.fit(X * 1e3, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SGDRegressor(max_iter=2).fit(X, y)


@any_outcome
@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_valid_and_agree_with_predict(loss, classes):
    X, y = dense_data(classes=classes)
    model, far = SGDClassifier(loss).fit(X, y), np.r_[X, 1e4 * X]
    np.testing.assert_allclose(model.predict_proba(far).sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict_proba(far).argmax(axis=1), model.predict(far))


@any_outcome
@pytest.mark.parametrize(
    "settings",
    [{"alpha": 1}, {"learning_rate": "pa1", "loss": "epsilon_insensitive", "alpha": 0.1}],
)
def test_weighted_rows_with_repeated_entries_step_as_in_scikit_learn(settings):
    X, y = regression()
    S, weights = sparse.csr_array(X / 2), np.arange(200) % 2 * 1.0
    S = sparse.csr_array((np.repeat(S.data, 2), np.repeat(S.indices, 2), 2 * S.indptr), X.shape)
    ours = SGDRegressor(**IN_ORDER, **settings).fit(S, y, sample_weight=weights)
    theirs = linear_model.SGDRegressor(**IN_ORDER, **settings).fit(X[1::2], y[1::2])
    np.testing.assert_allclose(ours.coef_, theirs.coef_)


def test_a_settled_model_can_still_follow_a_stream():
    X, y = regression()
    model = SGDRegressor(optimizer="adam").fit(X, y)
    for _ in range(20):
        model.partial_fit(X, -y)
    assert model.score(X, -y) > 0.9


def test_partial_fit_takes_up_edits_and_keeps_its_clock():
    X, y = dense_data(classes=3)
    model = SGDClassifier(alpha=1).partial_fit(X, y, [0, 1, 2])
    model.intercept_[2], model.coef_[1] = 100, 50
    model.partial_fit(X[:1], y[:1])
    assert (model.intercept_[2] > 99, model.coef_[1].min() > 49, model.t_) == (True, True, 202)


def test_one_odd_first_batch_does_not_set_the_pace_for_good():
    X, y = dense_data()
    X[0], y[0] = 0, 0
    ours, theirs = (
        home.SGDClassifier(alpha=0.01, shuffle=False) for home in (separatrix, linear_model)
    )
    for rows in [slice(0, 1), *[slice(1, None)] * 20]:
        for model in (ours, theirs):
            model.partial_fit(X[rows], 1 * (X[rows, 0] > 1), [0, 1])
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=0.05)


def test_a_batch_may_have_no_weight():
    X = dense_data()[0]
    model = SGDClassifier(class_weight={0: 0, 1: 1}).partial_fit(X[:1], [0], [0, 1])
    assert not model.coef_.any()


def test_default_batches_are_stable_on_many_columns():
    X = dense_data(1500, 700)[0]
    assert SGDRegressor(batch_size=32).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99


def test_a_run_that_misses_a_constant_target_says_so():
    with pytest.warns(ConvergenceWarning, match="worse than a constant"):
        SGDRegressor().fit(100 * dense_data()[0], np.ones(200))
