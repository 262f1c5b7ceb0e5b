import tracemalloc

import numpy as np
import pytest
from oracles import dense_data, text_data
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.metrics.pairwise import haversine_distances
from sklearn.utils import estimator_checks

from separatrix import NearestNeighbors, load, save
from separatrix.solvers.neighbors import radius as radius_queries


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [NearestNeighbors(), NearestNeighbors(metric="precomputed")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_has_scikit_learns_parameters_and_attributes():
    X = dense_data(20)[0]
    ours, theirs = NearestNeighbors().fit(X), neighbors.NearestNeighbors().fit(X)
    assert ours.get_params() == theirs.get_params()
    assert {each for each in dir(theirs) if each[0] != "_"} <= set(dir(ours))


def assert_within(found, table, radius):
    for distances, rows, wanted, own in zip(*found, table, table <= radius, strict=True):
        assert rows.tolist() == np.flatnonzero(own).tolist()
        assert np.allclose(distances, wanted[own], rtol=1e-12, atol=1e-14)


def radius_between(table, share):
    """A radius that no distance is within rounding of."""
    return np.quantile(table, share) * (1 + 1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
@pytest.mark.parametrize("shape", [(9, 3), (9000, 2), (700, 40)])
@pytest.mark.parametrize("share", [0.02, 1])
def test_dense_neighbourhoods_are_exact(metric, shape, share):
    X = dense_data(shape[0] + 30, shape[1])[0]
    table = cdist(X[:30], X[30:], metric)
    radius = radius_between(table, share)
    search = NearestNeighbors(metric=metric, radius=radius).fit(X[30:])
    assert_within(search.radius_neighbors(X[:30]), table, radius)


@pytest.mark.parametrize("p", [1, 1.5, np.inf])
def test_a_tree_serves_other_powers(p):
    X = dense_data(400, 3)[0]
    table = cdist(X[:30], X, "minkowski", p=p)
    radius = radius_between(table, 0.05)
    assert_within(NearestNeighbors(p=p).fit(X).radius_neighbors(X[:30], radius), table, radius)


def test_sparse_neighbourhoods_are_exact():
    X = text_data(1500, 400)[0]
    table = cdist(*[X.toarray()] * 2)
    radius = radius_between(table, 0.01)
    assert_within(NearestNeighbors().fit(X).radius_neighbors(X, radius), table, radius)


def test_blocks_of_rows_are_merged_in_order(monkeypatch):
    monkeypatch.setattr(radius_queries, "_MOST_KEYS", 2**13)
    X = dense_data(500, 30)[0]
    table = cdist(X[:200], X)
    radius = radius_between(table, 0.3)
    assert_within(NearestNeighbors().fit(X).radius_neighbors(X[:200], radius), table, radius)


@pytest.mark.parametrize("columns", [2, 30])
@pytest.mark.parametrize("case", ["offset", "tiny", "outlier", "graded"])
def test_raw_units_lose_no_neighbour(case, columns):
    X = dense_data(400, columns)[0]
    if case == "offset":
        X[:, 0] += 1.7e12
    elif case == "outlier":
        X[-1] = 1e60
    else:
        X *= 1e-60 if case == "tiny" else np.logspace(-80, 80, 400)[:, None]
    table, search = cdist(X, X), NearestNeighbors().fit(X)
    radii = np.sort(table)[:, [7]] * (1 + 1e-9)
    assert_within(search.radius_neighbors(X, radii[:, 0]), table, radii)
    np.testing.assert_allclose(search.kneighbors(X)[0], np.sort(table)[:, :5], rtol=1e-12)


@pytest.mark.parametrize("columns", [2, 30])
@pytest.mark.parametrize("radius", [0, 1, 2, np.inf])
def test_the_radius_itself_is_within_and_ties_go_by_row(columns, radius):
    random = np.random.default_rng(0)
    X = random.integers(3, size=(300, columns)) * (random.random((300, columns)) < 2 / columns)
    table = cdist(X, X) + np.diag(np.full(300, np.nan))  # A row is not its own neighbour.
    for store in (np.asarray, sparse.csr_array):
        search = NearestNeighbors(radius=radius).fit(store(X))
        assert_within(search.radius_neighbors(), table, radius)
        found = search.radius_neighbors(return_distance=False, sort_results=True)
        for rows, own in zip(found, table, strict=True):
            assert rows.tolist() == own.argsort(kind="stable")[: (own <= radius).sum()].tolist()


@pytest.mark.parametrize("radius", [0.3, 4])
def test_neighbourhoods_on_a_sphere(radius):
    X = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2)) * [1, 2]
    found = NearestNeighbors(metric="haversine").fit(X[20:]).radius_neighbors(X[:20], radius)
    assert_within(found, haversine_distances(X[:20], X[20:]), radius)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_are_scikit_learns(mode, method):
    X = dense_data(80, 3)[0]
    for queries in (None, X[:9] + 0.1, X[:2] + 99):
        ours, theirs = (
            getattr(kind().fit(X), method)(queries, mode=mode)
            for kind in (NearestNeighbors, neighbors.NearestNeighbors)
        )
        assert type(ours) is type(theirs)
        np.testing.assert_allclose(ours.toarray(), theirs.toarray())


def test_a_graph_serves_as_precomputed_distances():
    X = dense_data(100, 2)[0][np.r_[0:100, 0:10]]  # Duplicates are edges of length zero.
    search = NearestNeighbors(radius=0.6).fit(X)
    graph = search.radius_neighbors_graph(X, mode="distance", sort_results=True)
    before, table = graph.indices.copy(), cdist(X, X)
    clusters = DBSCAN(0.4, metric="precomputed").fit_predict(graph)
    np.testing.assert_array_equal(clusters, DBSCAN(0.4).fit_predict(X))
    given = NearestNeighbors(metric="precomputed").fit(graph)
    assert_within(given.radius_neighbors(graph, 0.4), table, 0.4)
    assert_within(given.radius_neighbors(graph, np.inf), table, 0.6)
    assert_within(given.radius_neighbors(table, 0.9), table, 0.9)
    np.testing.assert_array_equal(graph.indices, before)


@pytest.mark.parametrize("spread", [1e-2, 1e-4, 1e-9])
def test_close_rows_far_from_the_centre_are_told_apart(spread):
    random = np.random.default_rng(0)
    X = np.repeat(random.normal(size=(100, 40)), 8, axis=0)
    X += spread * random.normal(size=X.shape)
    table, search = cdist(X, X), NearestNeighbors().fit(X)
    radii = np.sort(table)[:, [3]] * (1 + 1e-12)
    assert_within(search.radius_neighbors(X, radii[:, 0]), table, radii)
    np.testing.assert_array_equal(search.kneighbors(X)[1], table.argsort()[:, :5])


def test_equally_long_lists_are_still_one_array_each():
    found = NearestNeighbors().fit([[0], [1]]).radius_neighbors([[0.5], [0.5]])
    assert [(each.shape, each.dtype) for each in found] == [((2,), object)] * 2


@pytest.mark.parametrize("columns", [2, 24])
def test_memory_grows_with_the_answer(columns):
    X = dense_data(8000, columns)[0]
    search = NearestNeighbors(radius=0.02, n_jobs=1).fit(X)
    search.radius_neighbors_graph(X[:99])
    tracemalloc.start()
    search.radius_neighbors_graph()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # All the distances would take 512 MB.


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"radius": -1}, ValueError, "zero or more"),
        ({"radius": np.nan}, ValueError, "zero or more"),
        ({"radius": [1, 2]}, ValueError, "3 queries"),
        ({"radius": "wide"}, TypeError, "must be a number"),
        ({"mode": "weights"}, ValueError, "'connectivity' or 'distance'"),
        ({"X": [[np.nan]]}, ValueError, "NaN"),
    ],
)
def test_bad_queries_are_named(settings, error, words):
    with pytest.raises(error, match=words):
        NearestNeighbors().fit([[0], [1], [2]]).radius_neighbors_graph(**settings)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_it_is_saved_and_loaded(store, tmp_path):
    search = NearestNeighbors(radius=2.0).fit(store(dense_data(30, 3)[0]))
    save(search, tmp_path / "model")
    graphs = (
        each.radius_neighbors_graph(mode="distance") for each in (search, load(tmp_path / "model"))
    )
    np.testing.assert_array_equal(*(each.toarray() for each in graphs))
