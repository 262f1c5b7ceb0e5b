import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import estimator_checks
from svm_oracles import conic_one_class, kernel_of, multipliers_of

from separatrix import GridSearchCV, OneClassSVM, load, save


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks([OneClassSVM(tol=1e-12)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_has_scikit_learns_parameters_and_attributes():
    X = dense_data(20)[0]
    ours, theirs = OneClassSVM().fit(X), svm.OneClassSVM().fit(X)
    assert ours.get_params() == theirs.get_params() | {"n_jobs": None}
    wanted = {each for each in dir(theirs) if each[0] != "_"} - set(vars(theirs))
    wanted |= {each for each in vars(theirs) if each[0] != "_" and each[-1] == "_"}
    assert wanted - {"unused_param", "probA_", "probB_"} <= set(dir(ours))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("nu", [1e-9, 0.1, 0.5, 0.999])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_dual_is_the_conic_solvers(kernel, nu, unit):
    X = dense_data(60, 3)[0] + 3
    weights = np.random.default_rng(0).integers(4, size=60) / 2
    model = OneClassSVM(kernel=kernel, nu=nu, gamma=0.3).fit(X, sample_weight=weights * unit)
    K, total = kernel_of(model, X), nu * weights.sum()
    ours = multipliers_of(model, 60) / (unit * total)
    best = conic_one_class(K, weights / total)
    assert ours.sum() == pytest.approx(1, rel=1e-11)
    assert ((ours >= 0) & (ours <= weights / total * (1 + 1e-12))).all()
    assert model.certificate_.converged
    assert model.certificate_.proven
    assert (ours @ K @ ours) / (best @ K @ best) - 1 <= model.certificate_.gap + 1e-8 <= 1.1e-5
    np.testing.assert_allclose(model.score_samples(X), K @ ours * unit * total, rtol=1e-9)


@pytest.mark.parametrize("nu", [0.02, 0.6])
@pytest.mark.parametrize(
    "X", [dense_data(1500, 4)[0], text_data(300, 400)[0]], ids=["tall", "text"]
)
def test_scores_are_scikit_learns_and_nu_bounds_the_shares(X, nu):
    rows = X.toarray() if sparse.issparse(X) else X
    ours, theirs = OneClassSVM(nu=nu), svm.OneClassSVM(nu=nu, tol=1e-7).fit(rows)
    outliers = ours.fit_predict(X) == -1
    assert outliers.mean() <= nu <= len(ours.support_) / X.shape[0]
    assert (multipliers_of(ours, X.shape[0])[outliers] == 1).all()
    np.testing.assert_allclose(ours.offset_, theirs.offset_, atol=2e-3)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(rows), atol=5e-3)


def test_a_nu_of_one_gives_the_kernel_density():
    X, weights = dense_data(50, 2)[0], np.linspace(0.1, 2, 50)
    model = OneClassSVM(nu=1, gamma=0.5).fit(X, sample_weight=weights)
    density = rbf_kernel(X, gamma=0.5) @ weights
    np.testing.assert_allclose(model.score_samples(X), density)
    assert model.offset_ == pytest.approx(density.max())
    assert model.certificate_.converged


@pytest.mark.parametrize("X", [[[3.0]], np.ones((7, 2))])
def test_a_lone_point_is_no_outlier(X):
    assert (OneClassSVM().fit_predict(X) == 1).all()


def test_given_kernels_and_sparse_rows_give_the_same_scores():
    X = np.abs(dense_data(200, 4)[0])
    wanted = OneClassSVM(kernel="linear", tol=1e-8).fit(X)
    np.testing.assert_allclose(wanted.coef_, wanted.dual_coef_ @ wanted.support_vectors_)
    forms = ("precomputed", X @ X.T), (lambda a, b: a @ b.T, X), ("linear", sparse.csr_array(X))
    for kernel, rows in forms:
        model = OneClassSVM(kernel=kernel, tol=1e-8).fit(rows)
        np.testing.assert_allclose(model.score_samples(rows), wanted.score_samples(X), rtol=1e-7)
        np.testing.assert_array_equal(model.predict(rows), wanted.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_timestamps_need_no_scaling(kernel):
    X = dense_data(300, 3)[0] * [1e6, 1, 1] + [1.7e9, 0, 0]
    model = OneClassSVM(kernel=kernel, nu=0.1)
    assert 0.05 < (model.fit_predict(X) == -1).mean() <= 0.1
    assert model.certificate_.proven


def test_a_nearly_constant_kernel_finds_the_same_outliers_as_a_tight_fit():
    X = dense_data(300, 3)[0]
    loose, tight = (OneClassSVM(gamma=1e-7, nu=0.105, tol=tol) for tol in (1e-3, 1e-8))
    np.testing.assert_array_equal(loose.fit_predict(X), tight.fit_predict(X))
    # As gamma falls, the boundary becomes the sphere that leaves out this share of the rows.
    distances = np.linalg.norm(X - multipliers_of(loose, 300) @ X / 31.5, axis=1)
    is_outlier = loose.predict(X) == -1
    assert is_outlier.sum() > 25
    assert distances[is_outlier].min() > distances[~is_outlier].max()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kernel": "linear"}, "surround the origin"),
        ({"kernel": "sigmoid", "gamma": 1}, "indefinite"),
        ({"max_iter": 2}, "max_iter=2"),
    ],
)
def test_a_shortfall_is_named(settings, words):
    X = dense_data(200, 3)[0]
    with pytest.warns(ConvergenceWarning, match=words):
        assert not OneClassSVM(**settings).fit(X - X.mean(axis=0)).certificate_.converged


def test_a_search_scores_as_lone_fits_do():
    X, y = dense_data(90, 3)
    grid, split = {"gamma": [0.1, 1], "nu": [0.2, 0.5]}, (np.arange(60), np.arange(60, 90))

    def mean_score(model, X, y):
        return model.score_samples(X).mean()

    search = GridSearchCV(OneClassSVM(), grid, scoring=mean_score, cv=[split]).fit(X, y)
    lone = (OneClassSVM(**each).fit(X[:60]) for each in search.cv_results_["params"])
    wanted = [mean_score(each, X[60:], None) for each in lone]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], wanted, rtol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_it_is_saved_and_loaded(kernel, store, tmp_path):
    X = store(dense_data(30, 3)[0] + 3)
    save(model := OneClassSVM(kernel=kernel).fit(X), tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").score_samples(X), model.score_samples(X))
    model.offset_ = model.offset_ + 1
    save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="offset_"):
        load(tmp_path / "model")
