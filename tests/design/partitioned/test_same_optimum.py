"""Rows in partitions or on a device give the fit of the same rows in memory."""

import dask
import dask.array as da
import numpy as np
import pytest
from devices import on_device, on_host
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import separatrix as sx
from separatrix.design import device, partitioned

CHUNKS = (700, 0, 1, 299, 1000)

MODELS = [
    sx.LogisticRegression(),
    sx.LogisticRegression(C=1e4, class_weight="balanced"),
    sx.LogisticRegression(penalty=None),
    sx.LogisticRegression(l1_ratio=1, C=0.02),
    sx.LogisticRegression(fit_intercept=False, multi_class="ovr"),
    sx.LogisticRegression(bounds={0: (0, 0.01)}, penalty_weights={1: 0}),
    sx.LinearSVC(),
    sx.LinearSVC(penalty="l1", C=0.02, class_weight={0: 3}),
    sx.LinearSVC(intercept_scaling=1.0),
    sx.RidgeClassifier(),
    sx.LinearRegression(),
    sx.LinearRegression(positive=True),
    sx.Ridge(30, fit_intercept=False),
    sx.Lasso(0.1),
    sx.ElasticNet(0.1),
    sx.ElasticNet(0.1, l1_ratio=0),
]


@pytest.fixture(autouse=True)
def _small_parts_in_this_thread(monkeypatch):
    for module in (device, partitioned):
        monkeypatch.setattr(module, "TILE_ENTRIES", 6000)
    with dask.config.set(scheduler="sync"):
        yield


def in_partitions(array, chunks=CHUNKS):
    return da.from_array(array, (chunks, *array.shape[1:]), asarray=False)


def in_sparse_partitions(array):
    return in_partitions(array).map_blocks(sparse.csr_array) if array.ndim == 2 else array


def here(array):
    return array.compute() if hasattr(array, "dask") else on_host(array)


def rows_for(model, n_classes=2, width=6):
    """Sorted by the target, in raw units, with a rare flag and some rows of no weight."""
    random = np.random.default_rng(0)
    X = random.normal(size=(sum(CHUNKS), width))
    X[:, 3] = random.random(len(X)) < 0.03
    scores = X[:, :5] @ random.normal(size=(5, n_classes)) + random.gumbel(size=(len(X), n_classes))
    y = scores.argmax(axis=1) if is_classifier(model) else scores[:, 0] + 1000
    X[:, 1] = 100 * X[:, 1] + 5000 * model.fit_intercept
    order = np.argsort(y, kind="stable")
    return X[order], y[order], random.integers(4, size=len(X)) / 2


def assert_same_fit(model, X, y, place, weights=None, atol=1e-4):
    placed = [each if each is None else place(each) for each in (y, weights)]
    there, expected = clone(model).fit(place(X), *placed), clone(model).fit(X, y, weights)
    assert there.certificate_.converged
    scale = X.std(axis=0)
    np.testing.assert_allclose(there.coef_ * scale, expected.coef_ * scale, atol=atol)
    np.testing.assert_allclose(there._scores(X), expected._scores(X), atol=10 * atol)
    np.testing.assert_allclose(there.feature_means_, expected.feature_means_, atol=1e-9)
    return there


@pytest.mark.parametrize("place", [in_partitions, in_sparse_partitions, on_device])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_fit_is_the_one_in_memory(model, n_classes, place):
    X, y, weights = rows_for(model, n_classes)
    assert_same_fit(model, X, y, place, weights if n_classes == 3 else None, atol=1e-3)


@pytest.mark.parametrize("place", [in_partitions, on_device])
@pytest.mark.parametrize("model", [MODELS[k] for k in (0, 3, 6, 12, 13)], ids=str)
def test_too_many_coefficients_to_factorise(model, place, monkeypatch):
    for module in ("solvers.dispatch.costs", "estimators.base.partitioned"):
        monkeypatch.setattr(f"separatrix.{module}.LARGEST_FACTOR", 20)
    monkeypatch.setattr("separatrix.solvers.dispatch.rules.FIRST_WORKING_SET", 8)
    assert_same_fit(model, *rows_for(model, 3, width=30)[:2], place, atol=3e-3)


@pytest.mark.parametrize("place", [in_partitions, on_device])
@pytest.mark.parametrize("settings", [{"loss": "hinge"}, {"multi_class": "crammer_singer"}])
def test_a_hinge_reaches_the_same_objective(settings, place):
    model = sx.LinearSVC(C=0.1, **settings)
    X, y, _ = rows_for(model, 2 if "loss" in settings else 3)

    def objective(fit):
        scores = fit._scores(X) * ([-0.5, 0.5] if "loss" in settings else 1)
        slack = scores + (y[:, None] != range(scores.shape[1])) - scores[range(len(y)), y, None]
        return 0.1 * slack.max(axis=1).sum() + (fit.coef_**2).sum() / 2

    there = clone(model).fit(place(X), place(y))
    assert objective(there) == pytest.approx(objective(clone(model).fit(X, y)), rel=1e-4)


@pytest.mark.parametrize("place", [in_partitions, in_sparse_partitions, on_device])
@pytest.mark.parametrize("model", [sx.LinearRegression(), sx.LogisticRegression(penalty=None)])
def test_timestamps_and_redundant_columns(model, place):
    X, y, _ = rows_for(model)
    X = np.column_stack(
        [X, 1 - X[:, 3], 1.7e9 + 1e3 * X[:, 0] + X[:, 5] ** 2, np.full(len(X), 7.0)]
    )
    assert_same_fit(model, X, y, place, atol=2e-3)


@pytest.mark.parametrize("place", [in_partitions, on_device])
@pytest.mark.parametrize("model", [sx.Ridge([1, 100]), sx.Lasso(0.1), sx.LinearRegression()])
def test_several_targets_in_float32(model, place):
    X, y, _ = rows_for(model)
    assert_same_fit(model, X.astype(np.float32), np.c_[y, X[:, 0] ** 2], place)


@pytest.mark.parametrize("place", [in_partitions, on_device])
@pytest.mark.parametrize("is_complete", [True, False])
def test_separation_is_named(is_complete, place):
    model = sx.LogisticRegression(penalty=None)
    X, y, _ = rows_for(model)
    X[:, 3] = y if is_complete else X[:, 3] * y
    with pytest.warns(ConvergenceWarning, match="separation.* from column 3,"):
        model.fit(place(X), place(y))


@pytest.mark.parametrize("place", [in_partitions, on_device])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [MODELS[k] for k in (0, 4, 6, 10)], ids=str)
def test_predictions_stay_where_the_rows_are(model, n_classes, place):
    X, y, weights = rows_for(model, n_classes)
    model, rows = clone(model).fit(X, y), place(X)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if hasattr(model, name):
            found, expected = getattr(model, name)(rows), getattr(model, name)(X)
            assert (type(found), found.shape) == (type(rows), expected.shape)
            assert getattr(found, "device", None) == getattr(rows, "device", None)
            np.testing.assert_allclose(here(found), expected, atol=1e-10, strict=True)
    assert model.score(rows, place(y), weights) == pytest.approx(model.score(X, y, weights))


@pytest.mark.parametrize("place", [in_partitions, in_sparse_partitions, on_device])
@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.LinearRegression()])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_gives_the_usual_error(value, model, place):
    X, y, _ = rows_for(model)
    X[1500, 2] = value
    with pytest.raises(ValueError, match="row 1500") as usual:
        model.fit(X, y)
    with pytest.raises(ValueError, match="row 1500") as found:
        model.fit(place(X), place(y))
    assert str(found.value) == str(usual.value)


@pytest.mark.parametrize("place", [in_partitions, on_device])
def test_bad_labels_and_weights_are_refused(place):
    X, y, weights = rows_for(model := sx.LogisticRegression())
    for message, labels, given in [
        ("only one class", 0 * y, None),
        ("is zero", y, place(0 * weights)),
        ("Negative", y, place(-weights)),
        ("inconsistent numbers", y[1:], None),
        ("NaN", np.where(y, np.nan, 0), None),
        ("requires y", None, None),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(place(X), labels, given)


def test_a_device_takes_words_for_labels():
    X, y, _ = rows_for(model := sx.LogisticRegression())
    words = np.array(["no", "yes"])[y]
    assert (model.fit(on_device(X), words).predict(on_device(X)) == model.predict(X)).all()


@pytest.mark.parametrize("dtype", [np.uint16, np.uint64])
def test_unsigned_labels_need_no_unsigned_gather_on_the_device(dtype, monkeypatch):
    """PyTorch has no such gather."""
    X, y, _ = rows_for(model := sx.LogisticRegression())
    y, rows = np.array([3, np.iinfo(dtype).max], dtype)[y], on_device(X)
    xp = rows.__array_namespace__()
    take = xp.take

    def signed_take(source, indices, **options):
        assert not xp.isdtype(source.dtype, "unsigned integer")
        return take(source, indices, **options)

    monkeypatch.setattr(xp, "take", signed_take)
    predicted = here(model.fit(rows, on_device(y)).predict(rows))
    np.testing.assert_array_equal(predicted, model.predict(X), strict=True)


def passes_of(model, X, y):
    reads = []

    def read(block):
        reads.append(1)
        return block

    clone(model).fit(da.from_array(X, (len(X) // 4, -1)).map_blocks(read, meta=X[:0]), y)
    return len(reads) / 4


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("model", "most"),
    [(MODELS[k], most) for k, most in {0: 8, 2: 8, 3: 8, 10: 1, 12: 1, 13: 1, 14: 1}.items()],
    ids=str,
)
def test_passes_are_few(model, most, n_classes):
    X, y, _ = rows_for(model, n_classes)
    assert 1 <= passes_of(model, np.tile(X, (5, 1)), np.tile(y, 5)) <= most
