"""Rows meet their own labels on a cluster, or the fit is refused."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import separatrix as sx

NAMES = ["a", "b"]
SHUFFLES = {
    "set_index": lambda rows: rows.set_index("key"),
    "shuffle": lambda rows: rows.shuffle("key"),
    "sort": lambda rows: rows.sort_values("key"),
    "merge": lambda rows: rows.merge(
        dd.from_pandas(pd.DataFrame({"key": range(50), "other": 1}), 4), on="key", broadcast=False
    ),
}
APART = {
    "arrays": lambda d: (d[NAMES].values, d.y.values),
    "frame and array": lambda d: (d[NAMES], d.y.values),
    "array and series": lambda d: (d[NAMES].values, d.y),
    "measured arrays": lambda d: (d[NAMES].to_dask_array(True), d.y.to_dask_array(True)),
    "labels in memory": lambda d: (d[NAMES], d.y.compute()),
    "persisted labels": lambda d: (d[NAMES], d.y.persist()),
}
TOGETHER = {
    "columns": lambda d: (d[NAMES], d.y),
    "one array": lambda d: ((cells := d[[*NAMES, "y"]].values)[:, :2], cells[:, 2]),
    "persisted": lambda d: ((d := d.persist())[NAMES].values, d.y.values),
}


@pytest.fixture(params=["threads", "workers"])
def rows(request):
    if request.param == "workers":
        request.getfixturevalue("client")
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(2000, 2)), columns=NAMES).eval("y = 2 * a - b")
    return dd.from_pandas(frame.assign(key=random.integers(0, 50, 2000)), 4)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_separate_runs_of_a_shuffle_are_refused(rows, shuffle):
    fitted = sx.LinearRegression().fit(rows[NAMES].values, rows.y.values)
    for take in APART.values():
        X, y = take(SHUFFLES[shuffle](rows))
        for action in (sx.LinearRegression().fit, sx.GridSearchCV(sx.Ridge(), {"alpha": [0]}).fit):
            with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
                action(X, y)
    with pytest.raises(ValueError, match="cannot be paired"):
        fitted.score(*APART["arrays"](SHUFFLES[shuffle](rows)))


@pytest.mark.parametrize("shuffle", ["set_index", "merge"])
@pytest.mark.parametrize("take", TOGETHER)
def test_one_run_of_a_shuffle_is_paired_rightly(rows, shuffle, take):
    X, y = TOGETHER[take](SHUFFLES[shuffle](rows))
    np.testing.assert_allclose(sx.LinearRegression().fit(X, y).coef_, [2, -1])
    search = sx.GridSearchCV(sx.Ridge(), {"alpha": [0]}, cv=2).fit(X, y)
    np.testing.assert_allclose([search.best_score_, *search.best_estimator_.coef_], [1, 2, -1])


def test_columns_shuffled_separately_are_refused(rows):
    X, y = rows[[*NAMES, "key"]].set_index("key"), rows[["y", "key"]].set_index("key").y
    with pytest.raises(ValueError, match="cannot be paired"):
        sx.LinearRegression().fit(X, y)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_frames_persisted_apart_are_paired_rightly_or_refused(rows, shuffle):
    rows = SHUFFLES[shuffle](rows)
    try:
        found = sx.LinearRegression().fit(rows[NAMES].persist(), rows.y.persist()).coef_
    except ValueError as error:
        found = error
    if isinstance(found, ValueError):
        assert "cannot be paired" in str(found)
    else:
        np.testing.assert_allclose(found, [2, -1])


def test_an_index_tells_whether_frames_persisted_apart_are_paired(rows):
    fit = sx.LinearRegression().fit
    np.testing.assert_allclose(fit(rows[NAMES].persist(), rows.y.persist()).coef_, [2, -1])
    drawn = rows.sample(frac=1.0, random_state=0)
    np.testing.assert_allclose(fit(drawn[NAMES], drawn.y.compute()).coef_, [2, -1])
    mixed = rows.map_partitions(lambda part: part.sample(frac=1.0))
    renumbered = mixed.reset_index(drop=True)
    for X, y in [
        (mixed[NAMES].persist(), mixed.y.persist()),
        (mixed[NAMES], mixed.y.compute()),
        (renumbered[NAMES].persist(), renumbered.y.persist()),
        (dd.from_pandas((frame := rows.compute().sample(frac=1.0))[NAMES], 4), frame.y),
    ]:
        with pytest.raises(ValueError, match="cannot be paired"):
            fit(X, y)


@pytest.mark.parametrize("take", ["columns", "arrays", "frame and array", "measured arrays"])
def test_a_function_that_reorders_rows_runs_once_for_x_and_y(rows, take):
    X, y = (APART | TOGETHER)[take](rows.map_partitions(lambda part: part.sample(frac=1.0)))
    model = sx.LinearRegression().fit(X, y)
    search = sx.GridSearchCV(sx.Ridge(), {"alpha": [0]}, cv=2).fit(X, y)
    np.testing.assert_allclose([model.score(X, y), search.best_score_], 1)
    np.testing.assert_allclose([model.coef_, search.best_estimator_.coef_], [[2, -1]] * 2)


@pytest.fixture
def files(rows, tmp_path):
    rows.assign(**{f"unused{j}": rows.a * j for j in range(9)}).repartition(
        npartitions=12
    ).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


@pytest.mark.parametrize("take", ["columns", "arrays", "frame and array", "labels in memory"])
def test_a_few_columns_of_many_parquet_files(files, take):
    X, y = (APART | TOGETHER)[take](files)
    model = sx.LinearRegression().fit(X, y)
    search = sx.GridSearchCV(sx.Ridge(), {"alpha": [0]}, cv=2).fit(X, y)
    np.testing.assert_allclose([model.score(X, y), search.best_score_, *model.coef_], [1, 1, 2, -1])
    np.testing.assert_allclose(model.predict(X).compute(), files.y.compute(), atol=1e-9)


def test_a_shuffle_by_tasks_of_parquet_files_must_run_once(files):
    rows = files.sort_values("key", shuffle_method="tasks")
    np.testing.assert_allclose(sx.LinearRegression().fit(rows[NAMES], rows.y).coef_, [2, -1])
    with pytest.raises(ValueError, match="cannot be paired"):
        sx.LinearRegression().fit(rows[NAMES], rows.y.values)


def test_rechunking_keeps_the_order(client):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    with dask.config.set({"array.rechunk.method": "p2p"}):
        found = sx.LinearRegression().fit(da.from_array(X, (-1, 1)).rechunk((100, -1)), X @ [2, -1])
    np.testing.assert_allclose(found.coef_, [2, -1])


@pytest.mark.parametrize(
    "name", ["chunks", "nbytes", "partitions", "tocsr", "dask", "deferred", "device"]
)
def test_a_column_may_have_any_name(name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", name])
    y = 2 * frame["a"] - frame[name]
    for X in (frame, dd.from_pandas(frame, 2)):
        model = sx.LinearRegression().fit(X, y)
        np.testing.assert_allclose(np.asarray(model.predict(X)), y)


def test_a_search_outlives_its_workers(client):
    def deadly(model, X, y):
        if os.getpid() in doomed:
            os._exit(1)
        return model.score(X, y)

    client.wait_for_workers(2)
    doomed, iris = set(client.run(os.getpid).values()), load_iris(return_X_y=True)
    there = sx.GridSearchCV(sx.SVC(), {"C": [0.1, 1]}, scoring=deadly).fit(*iris)
    here = sx.GridSearchCV(sx.SVC(), {"C": [0.1, 1]}, n_jobs=1).fit(*iris)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (there, here)))
    client.wait_for_workers(2)
    assert not doomed & set(client.run(os.getpid).values())
