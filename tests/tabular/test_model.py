import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import customers
from sklearn import metrics
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score

from separatrix import TableModel
from separatrix.io.frames import as_table
from separatrix.io.kinds import Kind
from separatrix.io.table import TableError
from separatrix.tabular.encoding import encode, learn_terms
from separatrix.tabular.examples import examples_of
from separatrix.tabular.metrics import METRICS, Predictions, cheapest_threshold

X, LEFT, SPEND = customers()
MODEL = TableModel().fit(X, LEFT)


def test_columns_are_typed_and_the_planted_effects_found():
    assert {name: reason or kind for name, kind, reason in MODEL.columns_} == {
        "row": "an identifier",
        "code": "mostly unique codes",
        "age": "number",
        "plan": "category",
        "member": "category",
        "joined": "date",
        "comment": "text",
        "country": "constant",
    }
    top = MODEL.coefficients().set_index("term")[:6]
    assert {"age", "plan = Pro"} < set(top.index)
    assert any("awful" in term for term in top.index)
    assert set(top["class"]) == {"Yes"}
    fresh, truth, _ = customers(seed=1)
    assert MODEL.score(fresh, truth.str.upper()) > 0.75


def test_ols_equals_least_squares_in_the_user_s_units():
    model = TableModel("ols", drop=["joined"]).fit(X, SPEND)
    by_hand = {"age": X["age"].fillna(X["age"].median()), "age is missing": X["age"].isna()}
    for term in model.get_feature_names_out()[2:]:
        name, level = term.split(" = ")
        by_hand[term] = X[name].astype(str).str.lower() == level.lower()
    assert len(by_hand) == 5  # each category has a reference level
    design = pd.DataFrame(by_hand).assign(one=1).to_numpy(float)
    np.testing.assert_allclose([*model.coef_, model.intercept_], np.linalg.lstsq(design, SPEND)[0])


def test_a_date_has_a_trend_by_the_year_and_a_calendar():
    days = pd.Series(pd.date_range("2019-01-01", periods=1100))
    y = (
        np.arange(1100) / 365.25 * 7
        + 3 * (days.dt.day_name() == "Sunday")
        - 2 * (days.dt.month == 2)
    )
    terms = TableModel("ols").fit({"day": days}, y).coefficients().set_index("term")["coefficient"]
    expected = {"day (a year later)": 7, "day weekday = Sunday": 3, "day month = February": -2}
    assert terms[terms.abs() > 1e-6].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda X: X.astype({"plan": "category"})]
)
def test_any_data_frame(convert):
    model = TableModel().fit(convert(X.assign(left=LEFT)), "left")
    np.testing.assert_allclose(model.predict_proba(convert(X)), MODEL.predict_proba(X))


def test_columns_may_be_reordered_extra_or_respelled():
    other = (
        X[X.columns[::-1]]
        .drop(columns=["row", "country"])
        .assign(
            extra=1,
            plan=X["plan"].str.upper() + " ",
            member=X["member"].map({True: "yes", False: "no"}),
            age=[f"{age:.1f}".replace(".", ",") if age == age else "?" for age in X["age"]],
            joined=X["joined"].dt.strftime("%d %b %Y"),
        )
        .rename(columns={"age": "AGE"})
    )
    np.testing.assert_allclose(MODEL.predict_proba(other), MODEL.predict_proba(X))
    assert np.isfinite(
        MODEL.predict_proba(X[:1].assign(plan="New", comment=None, joined=None))
    ).all()
    serials = X.assign(joined=(X["joined"] - pd.Timestamp("1899-12-30")).dt.days)
    np.testing.assert_allclose(MODEL.predict_proba(serials), MODEL.predict_proba(X))
    assert MODEL.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            X.rename(columns={"plan": "plans"}),
            "needs column 'plan', which row 1 and those after it lack. Did you mean 'plans'",
        ),
        (X.assign(age=[30, 40, "old", *X["age"][3:]]), "Column 'age' has 'old' in row 3"),
        (X.assign(age=np.inf), "too large"),
        (X.assign(joined="soon"), "'soon' in row 1, where a date belongs"),
    ],
)
def test_what_cannot_be_predicted_is_named(frame, message):
    with pytest.raises(TableError, match=re.escape(message)):
        MODEL.predict(frame)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, LEFT.where(X["row"] != 4), "missing in row 5"),
        ({}, ["a"] * len(X), "only one class"),
        ({}, X["code"], "too many to be classes"),
        ({}, LEFT[:9], "X has 400 rows"),
        ({"model": "ols"}, LEFT, "does not predict classes"),
        ({"metric": "r2"}, LEFT, "does not suit"),
        ({"settings": {"c": 1}}, LEFT, "no setting 'c'"),
        ({"settings": {"C": -1}}, LEFT, "'C' parameter"),
        ({"positive": "Maybe"}, LEFT, "no class 'Maybe'"),
        ({"cost": 2}, SPEND, "two classes"),
        ({"drop": ["aeg"]}, LEFT, "Did you mean 'age'"),
        ({"types": {"plan": "number"}}, LEFT, "where a number belongs"),
    ],
)
def test_bad_requests(settings, y, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        TableModel(**settings).fit(X, y)


def test_labels_keep_their_type_and_commonest_spelling():
    messy = LEFT.where(X["row"] % 9 > 0, LEFT.str.lower() + ". ")
    for y, expected in [
        (messy, ["No", "Yes"]),
        (LEFT == "Yes", [False, True]),
        (X["row"] % 3, [0, 1, 2]),
    ]:
        found = TableModel("logistic", settings={"C": 1}).fit(X[["age"]], y).classes_.tolist()
        assert repr(found) == repr(expected)


def test_terms_learn_from_their_rows_alone():
    texts = ["red fox", "red hen", "red fox fox", "hen", "blue sky", "blue sky"]
    table = as_table({"x": [1, 3, None, 2, 1000, 1000], "c": list("aabbcc"), "t": texts})
    rows = np.arange(4)
    kinds = [Kind("x", "number"), Kind("c", "category"), Kind("t", "text")]
    number, levels, text = learn_terms(table, kinds, rows, 2, {})
    assert (number.median, number.mean, number.scale) == (2, 2, np.std([1, 2, 3]))
    assert (number.has_flag, number.is_percentage) == (True, False)
    assert levels.keys == ["a", "b"]
    theirs = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2).fit(texts[:4])
    assert text.vocabulary == theirs.get_feature_names_out().tolist()
    np.testing.assert_allclose(
        encode([text], table, np.arange(6)).toarray(), theirs.transform(texts).toarray()
    )


def test_dates_by_the_local_clock_as_digits_and_of_birth():
    hours = pd.Series(pd.date_range("2020-02-01", periods=2000, freq="h", tz="America/New_York"))
    spike = 10.5 * (hours.dt.hour == 9) + hours.index / 1e4
    model = TableModel("ols").fit({"when": hours}, spike)
    np.testing.assert_allclose(model.predict({"when": hours.astype(str)}), spike, atol=1e-3)
    digits = X["joined"].dt.strftime("%Y%m%d").astype(int)
    assert TableModel("ols").fit({"day": digits}, SPEND).columns_[0].kind == "date"
    born = pd.Series(pd.date_range("1940-01-01", periods=200, freq="100D"))
    model = TableModel("ols").fit({"Birth date": born.dt.strftime("%d-%b-%y")}, born.index * 1.5)
    assert model.coef_[0] == pytest.approx(1.5 * 3.6525)


def test_measurements_are_not_taken_for_identifiers():
    random = np.random.default_rng(0)
    frame = {name: random.integers(900, size=400) for name in ("uric_acid", "covid", "NO")}
    assert {each.kind for each in TableModel().fit(frame, SPEND).columns_} == {"number"}
    assert TableModel().fit({"gas": range(400)}, SPEND).columns_[0].kind == "number"


def test_a_percentage_is_not_mistaken_by_a_hundred():
    rates = np.arange(100) * 0.75
    marked, bare = (
        TableModel("ols").fit({"r": r}, rates) for r in ([f"{r}%" for r in rates], rates)
    )
    assert marked.predict({"r": [0.5]}) == pytest.approx(50)
    for model, cell in ((marked, 50), (bare, "50%")):
        with pytest.raises(TableError, match="Write them the same way"):
            model.predict({"r": [cell]})


def test_rare_and_unseen_levels_share_a_flag():
    levels = ["a"] * 40 + ["b"] * 40 + [f"rare{k}" for k in range(8)]
    model = TableModel("ols").fit({"c": levels}, [0.5] * 40 + [1.5] * 40 + [9.5] * 8)
    assert model.predict({"c": ["a", "b", "rare3", "new"]}) == pytest.approx([0.5, 1.5, 9.5, 9.5])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["linear-svm", "rbf-svm", "knn", "sgd", "ridge", "logit"])
@pytest.mark.parametrize("count", [2, 4])
def test_every_classifier_gives_calibrated_probabilities(name, count):
    random = np.random.default_rng(0)
    cells = random.normal(size=(4000, 3))
    y = (cells @ random.normal(size=(3, count)) + random.gumbel(size=(4000, count))).argmax(axis=1)
    model = TableModel(name, settings={"C": 1} if "svm" in name else None).fit(cells[:600], y[:600])
    probabilities = model.predict_proba(cells[600:])
    assert np.array_equal(probabilities.argmax(axis=1), model.predict(cells[600:]))
    assert probabilities.max(axis=1).mean() == pytest.approx(
        model.score(cells[600:], y[600:]), abs=0.05
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["auto", "linear-svm", "rbf-svm", "knn", "sgd"])
def test_every_regressor_works_in_any_units(name):
    model = TableModel(name, drop=["comment", "joined"]).fit(X, 1e6 * SPEND + 1e9)
    fresh, _, truth = customers(seed=1)
    assert model.score(fresh, 1e6 * truth + 1e9) > 0.8
    assert not hasattr(model, "predict_proba")


def test_cost_positive_and_weights():
    plain, wary, balanced = (
        TableModel("logistic", **each).fit(X, LEFT)
        for each in ({}, {"cost": 8}, {"class_weight": {"yes": 8}})
    )
    assert wary.threshold_ < 0.3
    assert (
        min((each.predict(X) == "Yes").mean() for each in (wary, balanced))
        > 0.1 + (plain.predict(X) == "Yes").mean()
    )
    reversed_ = TableModel("logistic", positive="no").fit(X, LEFT).coefficients()
    np.testing.assert_allclose(reversed_["coefficient"], -plain.coefficients()["coefficient"])
    weights = (X["row"] < 300) * 1.0
    weighted = TableModel().fit(X.assign(w=weights), LEFT, sample_weight="w")
    np.testing.assert_allclose(
        weighted.predict_proba(X), TableModel().fit(X[:300], LEFT[:300]).predict_proba(X)
    )


def test_the_threshold_is_the_cheapest():
    random = np.random.default_rng(0)
    probabilities, weights = random.random(200).round(2), random.random(200)
    is_positive = random.random(200) < probabilities

    def cost(cut):
        return weights @ np.where(is_positive, 3 * (probabilities < cut), probabilities >= cut)

    assert cost(cheapest_threshold(probabilities, is_positive, weights, 3)) == min(
        map(cost, probabilities)
    )


def test_a_column_that_gives_the_target_away_is_named():
    refund = np.where(LEFT == "Yes", SPEND, np.nan)
    assert TableModel("logistic").fit(X.assign(refund=refund), LEFT).giveaways_ == ["refund"]
    assert TableModel("ridge").fit(X.assign(log=np.log(SPEND)), SPEND).giveaways_ == ["log"]
    assert not MODEL.giveaways_
    assert (
        "left"
        not in TableModel("logistic")
        .fit(X.assign(left=LEFT), LEFT.rename("left"))
        .feature_names_in_
    )


def splits_of(frame, y, groups=None, times=None):
    examples = examples_of(TableModel(), as_table(frame), y, None, groups, times)
    train, test = examples.splitter.test_split(examples.rows)
    return [(train, test), *examples.splitter.folds(train, 5)]


def test_copies_and_groups_never_straddle_a_split_and_time_runs_forward():
    source = np.random.default_rng(0).integers(400, size=1200)
    frame, y = X.iloc[source].assign(row=np.arange(1200), code="x"), LEFT.iloc[source]
    splits = splits_of(frame, y)
    assert 0.15 < len(splits[0][1]) / 1200 < 0.25
    assert not any(set(source[train]) & set(source[test]) for train, test in splits)
    groups = np.arange(400) % 23
    assert not any(set(groups[a]) & set(groups[b]) for a, b in splits_of(X, LEFT, groups))
    times = X["joined"].to_numpy()
    assert all(times[a].max() < times[b].min() for a, b in splits_of(X, LEFT, times="joined"))


def test_a_class_of_one_row_stays_in_training_and_is_noted():
    y = LEFT.where(X["row"] != 7, "Ye")
    assert all(7 in train for train, _ in splits_of(X, y))
    assert "'Ye' in row 8" in TableModel("linear-svm").fit(X, y).notes_[0]


def test_it_works_with_scikit_learn_s_tools():
    model = clone(TableModel("logistic", task="classification", settings={"C": 3}))
    assert cross_val_score(model, X, LEFT, cv=2, scoring="roc_auc").mean() > 0.8
    assert np.array_equal(pickle.loads(pickle.dumps(MODEL)).predict(X), MODEL.predict(X))
    assert not hasattr(
        model.fit(X, LEFT).set_params(model="ridge", task=None, settings=None).fit(X, SPEND),
        "classes_",
    )


def draw_predictions(random, rows, count):
    weights = random.random(rows) + 0.5
    if not count:
        truth = random.normal(size=rows)
        return Predictions(truth, truth + 0.6 * random.normal(size=rows), weights)
    probabilities = random.dirichlet(np.ones(count), rows)
    truth = (probabilities.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    return Predictions(truth, probabilities.argmax(axis=1), weights, probabilities, count)


@pytest.mark.parametrize(
    ("name", "count", "oracle", "options"),
    [
        ("accuracy", 3, metrics.accuracy_score, {}),
        ("balanced_accuracy", 3, metrics.balanced_accuracy_score, {}),
        ("precision", 2, metrics.precision_score, {}),
        ("recall", 2, metrics.recall_score, {}),
        ("f1", 2, metrics.f1_score, {}),
        ("f1", 3, metrics.f1_score, {"average": "macro"}),
        ("roc_auc", 2, metrics.roc_auc_score, {}),
        ("roc_auc", 3, metrics.roc_auc_score, {"multi_class": "ovr"}),
        ("log_loss", 3, metrics.log_loss, {}),
        ("r2", 0, metrics.r2_score, {}),
        ("rmse", 0, metrics.root_mean_squared_error, {}),
        ("mae", 0, metrics.mean_absolute_error, {}),
    ],
)
def test_metrics_are_right_and_their_intervals_cover(name, count, oracle, options):
    random, metric = np.random.default_rng(0), METRICS[name]
    many = draw_predictions(random, 100_000, count)
    given = (
        many.predicted
        if not metric.needs_probabilities
        else many.probabilities[:, 1 if count == 2 else slice(None)]
    )
    truth = oracle(many.truth, given, sample_weight=many.weights, **options)
    assert metric.shown(metric.estimate(many).value) == pytest.approx(truth)
    units, covered = np.arange(600) % 300, 0
    for _ in range(400):
        few = draw_predictions(random, 300, count)
        twice = Predictions(
            *(each[units] if isinstance(each, np.ndarray) else each for each in few)
        )
        low, high = metric.interval(metric.estimate(twice), units)
        covered += low <= truth <= high
    assert 0.915 < covered / 400 < 0.985
