import pickle
import tracemalloc

import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

from separatrix import SVC, KNeighborsClassifier, KNeighborsRegressor

METRICS = [
    {"metric": "euclidean"},
    {"metric": "cityblock"},
    {"metric": "chebyshev"},
    {"metric": "cosine"},
    {"metric": "minkowski", "p": 3},
    {"metric": "minkowski", "p": 1.5},
]


def nearest(X, queries, count, **settings):
    model = KNeighborsRegressor(count, **settings).fit(X, np.zeros(X.shape[0]))
    return model.kneighbors(queries)


def assert_exact(X, queries, count, store=np.asarray, **settings):
    distances, rows = nearest(store(X), store(queries), count, **settings)
    table = cdist(queries, X, **settings)
    np.testing.assert_allclose(distances, np.sort(table)[:, :count], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(
        np.take_along_axis(table, rows, 1), distances, rtol=1e-12, atol=1e-14
    )
    assert (np.diff(np.sort(rows)) > 0).all()


@pytest.mark.parametrize("settings", METRICS, ids=str)
@pytest.mark.parametrize(("rows", "columns", "count"), [(9, 3, 9), (9000, 2, 4), (700, 40, 90)])
def test_dense_neighbours_are_exact(settings, rows, columns, count):
    X = dense_data(rows + 50, columns)[0]
    assert_exact(X[50:], X[:50], count, **settings)


@pytest.mark.parametrize("settings", METRICS, ids=str)
@pytest.mark.parametrize("queries", [1, 200])
def test_sparse_neighbours_are_exact(settings, queries):
    X = text_data(500, 400)[0].toarray()
    assert_exact(X[200:], X[199 : 199 + queries], 6, sparse.csr_array, **settings)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_projected_neighbours_are_exact(metric):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 6)) @ random.normal(size=(6, 80))
    X += 0.1 * random.normal(size=X.shape)
    X[::500] += 50 * random.normal(size=(10, 80))  # far off the leading axes
    assert_exact(X[2000:], X[:2000], 5, metric=metric)


@pytest.mark.parametrize("columns", [2, 30])
@pytest.mark.parametrize("case", ["offset", "clusters", "outlier", "tiny", "far query"])
def test_float32_bounds_lose_no_neighbour(case, columns):
    X = dense_data(400, columns)[0]
    if case == "offset":
        X[:, 0] += 1.7e12
    elif case == "clusters":
        X[::2, 0] += 1e9
    elif case == "tiny":
        X *= 1e-60
    else:
        X[-1 if case == "outlier" else 0] = 1e60
    assert_exact(X[40:], X[:40], 5, metric="euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "hamming"])
@pytest.mark.parametrize(("rows", "columns"), [(20_000, 2), (300, 3), (300, 60)])
def test_ties_go_by_row(metric, rows, columns):
    random = np.random.default_rng(0)
    X = random.integers(4, size=(rows, columns)) * (random.random((rows, columns)) < 3 / columns)
    queries = X[:40] + 0.5 * (np.arange(40) % 2)[:, None]
    wanted = np.argsort(cdist(queries, X, metric), kind="stable")[:, :25]
    for store in (np.asarray, sparse.csr_array):
        np.testing.assert_array_equal(
            nearest(store(X), store(queries), 25, metric=metric)[1], wanted
        )


@pytest.mark.parametrize("settings", METRICS, ids=str)
def test_every_storage_gives_the_same_bits(settings):
    random = np.random.default_rng(0)
    X = random.integers(1, 4, (300, 40)) * (random.random((300, 40)) < 0.15) / 10
    X[7] = 0
    found = [nearest(store(X), store(X), 9, **settings) for store in (np.array, sparse.csc_array)]
    np.testing.assert_array_equal(*found)


def test_a_row_is_not_its_own_neighbour():
    model = KNeighborsClassifier(2).fit([[0], [0], [0], [0], [5]], [0, 1, 1, 0, 0])
    assert model.kneighbors()[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert model.predict(None).tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_predictions_are_scikit_learns(weights, outputs, name):
    X, y = dense_data(classes=3)
    y, queries = (y if outputs == 1 else np.c_[y, y[::-1] % 2]), np.r_[X[:5], X[:50] + 0.3]
    ours = globals()[name](4, weights=weights).fit(X, y)
    theirs = getattr(neighbors, name)(4, weights=weights, algorithm="kd_tree").fit(X, y)
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries))
    if hasattr(theirs, "predict_proba"):
        np.testing.assert_allclose(*(np.hstack(m.predict_proba(queries)) for m in (ours, theirs)))
    for mode in ("connectivity", "distance"):
        graphs = (model.kneighbors_graph(queries, mode=mode).toarray() for model in (ours, theirs))
        np.testing.assert_allclose(*graphs)
    assert ours.effective_metric_ == theirs.effective_metric_


def test_given_distances():
    X, _ = dense_data()
    wanted = nearest(X, X[:9] + 1, 3)[1]
    graph = neighbors.NearestNeighbors().fit(X).kneighbors_graph(X[:9] + 1, 3, "distance")
    for queries in (cdist(X[:9] + 1, X), graph):
        np.testing.assert_array_equal(
            nearest(cdist(X, X), queries, 3, metric="precomputed")[1], wanted
        )
    by_function = nearest(X, X[:9] + 1, 3, metric=lambda a, b: np.linalg.norm(a - b))
    np.testing.assert_array_equal(by_function[1], wanted)
    with pytest.raises(ValueError, match="fewer than 4 neighbours"):
        nearest(cdist(X, X), graph, 4, metric="precomputed")


def test_column_weights_are_honoured():
    X, w = dense_data()[0], np.arange(1.0, 6)
    found = nearest(X, X[:9] + 1, 3, metric_params={"w": w})[0]
    np.testing.assert_allclose(found, np.sort(cdist(X[:9] + 1, X, "minkowski", w=w))[:, :3])


def test_the_model_owns_its_rows_and_survives_pickling():
    X, y = dense_data()
    model, queries = KNeighborsClassifier().fit(X, y), X.copy()
    wanted = pickle.loads(pickle.dumps(model)).predict_proba(queries)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(model.predict_proba(queries), wanted)


def test_too_many_neighbours_are_refused():
    model = KNeighborsClassifier(3).fit([[0], [1], [2]], [0, 1, 1])
    with pytest.raises(ValueError, match="n_neighbors = 3 and a query has 2"):
        model.kneighbors()


def test_memory_is_bounded_by_the_block():
    X, y = dense_data(8000, 25)
    model = KNeighborsClassifier(n_jobs=2).fit(X, y)
    model.predict(X[:9])  # compiles
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes


@pytest.mark.parametrize(
    "settings",
    [{"metric": "haversine"}, {"metric": "mahalanobis", "metric_params": {"V": [[2, 1], [1, 3]]}}],
    ids=str,
)
def test_other_metrics_are_scikit_learns(settings):
    X = dense_data(300, 2)[0] / 3
    wanted = (
        neighbors.NearestNeighbors(**settings, algorithm="ball_tree").fit(X).kneighbors(X + 0.1)
    )
    np.testing.assert_allclose(nearest(X, X + 0.1, 5, **settings), wanted)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("model", [KNeighborsClassifier(1), SVC()], ids=repr)
def test_many_classes_and_wide_sparse_queries_take_little_memory(model):
    X, y = (
        dense_data(100, 8000)
        if isinstance(model, SVC)
        else (dense_data(4000, 2)[0], np.arange(4000))
    )
    queries = sparse.eye_array(8000, X.shape[1], format="csr")
    model.set_params(n_jobs=2).fit(X, y).predict(queries[:300])  # compiles
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
