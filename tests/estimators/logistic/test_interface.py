import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from oracles import dense_data, text_data
from scipy import sparse
from sklearn import linear_model
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from separatrix import LogisticRegression

NAMES = list("abcde")


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [
        LogisticRegression(tol=1e-12),
        LogisticRegression(tol=1e-12, l1_ratio=0.5),
        LogisticRegression(tol=1e-12, multi_class="ovr", class_weight="balanced"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_param_validation,
        estimator_checks.check_class_weight_balanced_linear_classifier,
    ],
)
def test_scikit_learns_checks_of_its_own_estimators(check):
    check("LogisticRegression", LogisticRegression())


def test_it_has_scikit_learns_parameters_and_attributes():
    theirs, ours = (
        m().fit(*dense_data()) for m in (linear_model.LogisticRegression, LogisticRegression)
    )
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))


def wide_indices(X):
    S = sparse.csr_array(X)
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    return S


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        np.float32,
        np.int16,
        np.ndarray.tolist,
        read_only,
        sparse.csr_matrix,
        sparse.csc_array,
        lambda X: sparse.coo_array(X.astype(np.float32)),
        wide_indices,
        lambda X: pd.DataFrame(X, columns=NAMES),
        lambda X: pl.DataFrame(X, schema=NAMES),
        lambda X: pa.table(dict(zip(NAMES, X.T.copy(), strict=True))),
    ],
)
def test_every_container_gives_the_same_model_and_is_left_alone(store, classes):
    X, y = dense_data(5000, classes=classes)
    X = (3 * X).round() + np.array([0, 0, 0, 0, 2020])
    stored, expected = store(X.copy()), LogisticRegression().fit(X, y)
    before = pickle.dumps(stored) if sparse.issparse(stored) else np.array(stored).tobytes()
    model = LogisticRegression().fit(stored, y)
    np.testing.assert_allclose(model.predict_proba(stored), expected.predict_proba(X), atol=1e-5)
    if sparse.issparse(stored):
        np.testing.assert_array_equal(stored.data, pickle.loads(before).data)
    else:
        assert np.array(stored).tobytes() == before
    assert hasattr(model, "feature_names_in_") == hasattr(stored, "columns")


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 2: 0.5}])
def test_weights_equal_repeated_rows_even_when_they_remove_a_class(class_weight):
    X, y = dense_data(classes=4)
    counts = np.arange(len(y)) % 4 * (y != 1)
    weighted = LogisticRegression(class_weight=class_weight).fit(X, y, counts)
    repeated = LogisticRegression(class_weight=class_weight).fit(
        X.repeat(counts, 0), y.repeat(counts)
    )
    assert weighted.classes_.tolist() == [0, 1, 2, 3]
    wanted = np.insert(repeated.predict_proba(X), 1, 0, axis=1)
    np.testing.assert_allclose(weighted.predict_proba(X), wanted, atol=1e-6)


@pytest.mark.parametrize(
    "labels",
    [
        [3, 7, 900],
        [-1, 0, 1],
        [1, 2],
        [False, True],
        [1.0, 4.0],
        ["b", "c"],
        np.array(["x", "y"], object),
    ],
)
def test_labels_come_back_as_they_went_in(labels):
    X, codes = dense_data(classes=len(labels))
    y = np.asarray(labels)[codes]
    predicted = LogisticRegression().fit(X, y).predict(X)
    assert predicted.dtype == y.dtype
    np.testing.assert_array_equal(
        predicted, np.asarray(labels)[LogisticRegression().fit(X, codes).predict(X)]
    )


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3, "solver": "saga"}, {"l1_ratio": 0.3}),
        ({"penalty": "l2", "dual": True, "random_state": 1, "multi_class": "multinomial"}, {}),
    ],
)
def test_spellings_of_one_model_agree(spelling, plain):
    first, second = (
        LogisticRegression(**each).fit(*dense_data(classes=3)) for each in (spelling, plain)
    )
    np.testing.assert_array_equal(first.coef_, second.coef_)


@pytest.mark.parametrize(
    "settings", [{"penalty": "l2", "l1_ratio": 0.5}, {"penalty": None, "C": 3}]
)
def test_an_overridden_parameter_is_named(settings):
    with pytest.warns(UserWarning, match="overrides") as caught:
        LogisticRegression(**settings).fit(*dense_data())
    assert caught[0].filename == __file__


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"multi_class": "ovr"}])
@pytest.mark.parametrize("data", [dense_data(classes=3), dense_data(30, 600, 3)])
def test_warm_start_resumes_and_survives_a_bad_start(data, settings):
    model = LogisticRegression(warm_start=True, **settings).fit(*data)
    cold = model.predict_proba(data[0])
    assert model.fit(*data).n_iter_.max() <= 2
    model.coef_ = -1e6 * model.coef_
    np.testing.assert_allclose(model.fit(*data).predict_proba(data[0]), cold, atol=1e-4)


def test_a_warm_start_from_an_l1_fit_reaches_the_l2_optimum():
    X, y = dense_data(classes=3)
    model = LogisticRegression(l1_ratio=1, C=0.1, warm_start=True).fit(X, y)
    model.set_params(l1_ratio=0).fit(X, y)
    np.testing.assert_allclose(model.coef_, LogisticRegression(C=0.1).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("max_iter", [0, 1])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("data", [dense_data(), text_data()])
def test_stopping_short_is_reported(data, l1_ratio, max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}") as caught:
        model = LogisticRegression(max_iter=max_iter, l1_ratio=l1_ratio).fit(*data)
    assert not model.certificate_.converged
    assert model.certificate_.gap > 1e-6
    assert model.n_iter_[0] == max_iter
    assert caught[0].filename == __file__


def test_verbose_draws_a_bar_and_quiet_prints_nothing(capsys):
    LogisticRegression().fit(*dense_data())
    assert capsys.readouterr() == ("", "")
    LogisticRegression(verbose=1).fit(*dense_data())
    assert "100%" in capsys.readouterr().err


def test_callbacks_see_a_working_model_at_each_iteration():
    X, y = dense_data(classes=3)
    monitor = ScoringMonitor(scoring_train="neg_log_loss")
    model = LogisticRegression().set_callbacks(monitor).fit(X, y)
    scores = [entry["neg_log_loss"] for entry in monitor.get_logs().train_scores]
    assert len(scores) == model.n_iter_[0] + 1
    assert min(scores) < max(scores) < 0


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_callback_gets_the_weights_that_it_asks_for(is_routed):
    class Listener(FitCallback):
        def on_fit_task_end(self, estimator, context, *, sample_weight=None):
            seen.append(sample_weight)

        def _accept_sample_weight(self, hook_name):
            return hook_name == "on_fit_task_end"

    (X, y), seen, listener = dense_data(), [], Listener()
    with sklearn.config_context(enable_metadata_routing=is_routed):
        if is_routed:
            listener.set_on_fit_task_end_request(sample_weight=True)
        LogisticRegression().set_callbacks(listener).fit(X, y, weights := 1 + y)
    assert seen
    assert all(each is weights for each in seen)


@pytest.mark.parametrize("alpha", [0.0, 0.01, 30])
def test_alpha_is_the_inverse_of_c(alpha):
    X, y = dense_data()
    theirs = linear_model.LogisticRegression(alpha=alpha, solver="newton-cholesky", tol=1e-12)
    ours = LogisticRegression(alpha=alpha, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-6)
    with pytest.raises(ValueError, match="either C or alpha"):
        ours.set_params(C=2).fit(X, y)


def test_weights_are_routed_through_a_search_over_a_pipeline():
    X, y = dense_data()
    weights = 1 + 9 * y
    with sklearn.config_context(enable_metadata_routing=True):
        steps = (
            StandardScaler().set_fit_request(sample_weight=False),
            LogisticRegression()
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True),
        )
        search = GridSearchCV(make_pipeline(*steps), {"logisticregression__C": [1, 10]})
        search.fit(X, y, sample_weight=weights)
    balance = np.average(search.predict_proba(X)[:, 1] - y, weights=weights)
    assert balance == pytest.approx(0, abs=1e-6)


def test_estimators_import_no_table_or_terminal_library():
    program = """
import sys, sklearn.base
theirs = set(sys.modules)
from separatrix import Hyperplane, LogisticRegression
print(*set(sys.modules) - theirs)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"typer", "rich", "charset_normalizer", "matplotlib"} & set(loaded)


class StopAtOnce(FitCallback):
    def on_fit_task_end(self, estimator, context):
        return True


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("data", [dense_data(), dense_data(50, 3000), text_data()])
def test_a_callback_can_stop_any_solver(data, l1_ratio):
    model = LogisticRegression(l1_ratio=l1_ratio).set_callbacks(StopAtOnce())
    with pytest.warns(ConvergenceWarning, match="callback"):
        assert model.fit(*data).n_iter_[0] == 1
