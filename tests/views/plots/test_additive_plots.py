"""What a picture of a term shows is read back, and compared with predictions and with the rows."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix import plot

RANDOM, N = np.random.default_rng(0), 400
DAYS = RANDOM.integers(0, 600, N)
X = pd.DataFrame(
    {
        "$x_$": RANDOM.uniform(-3, 3, N),
        "income": np.exp(RANDOM.normal(8, 2.5, N)),
        "plan": RANDOM.choice(["_a", "$b^$", "c"], N, p=[0.5, 0.3, 0.2]),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(DAYS, "D"),
    }
)
SCORE = np.sin(X["$x_$"]) + np.log(X["income"]) / 5 + (X["plan"] == "c") + DAYS / 300
X.loc[:39, "$x_$"], X.loc[40, "$x_$"], X.loc[50:89, "day"] = np.nan, 9999, pd.NaT
NUMBERS = SCORE + 2 * X["$x_$"].isna() - 2 * X["day"].isna() + RANDOM.normal(0, 0.3, N)
PLANE = pd.DataFrame(RANDOM.uniform(-2, 2, (N, 2)), columns=["u", "v"]).query("u + v < 2")
RING = np.where(np.hypot(*PLANE.T.to_numpy()) + RANDOM.normal(0, 0.3, len(PLANE)) < 1, "in", "out")


@pytest.fixture(scope="module")
def model():
    return sx.TableModel("additive", settings={"pairs": 0, "family": "gaussian"}).fit(X, NUMBERS)


def drawn(function, *arguments, **settings):
    ax = Figure(layout="constrained").add_subplot()
    assert function(*arguments, ax=ax, **settings) is ax
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def varied(column, values):
    return X.iloc[[100] * len(values)].assign(**{column: values})


def names(labels):
    return [each.get_text() for each in labels]


def test_a_curve_is_the_model_s_and_a_wild_value_does_not_flatten_it(model):
    ax = drawn(plot.term, model, "$x_$", X, NUMBERS)
    x, heights = ax.lines[0].get_data()
    missing = ax.collections[-1].get_offsets()[0]
    predicted = model.predict(varied("$x_$", [*x, np.nan]))
    centre = model.predict(varied("$x_$", X["$x_$"].to_numpy())).mean()
    np.testing.assert_allclose([*heights, missing[1]], predicted - centre, atol=1e-6)
    assert x.max() < 3 < missing[0] < ax.get_xlim()[1] < 6
    assert names(ax.get_xticklabels())[-1] == "missing"
    assert "10% missing" in ax.get_xlabel()
    assert "as far as 9999" in ax.get_xlabel()
    assert ax.child_axes[0].lines[1].get_ydata() == pytest.approx([NUMBERS[:40].mean()])


def test_a_long_tail_gets_a_log_scale(model):
    ax = drawn(plot.term, model, "income")
    assert ax.get_xscale() == "log"
    assert {"100", "10k"} <= set(names(ax.get_xticklabels()))


def test_a_date_has_its_trend_and_its_missing_values(model):
    ax = drawn(plot.term, model, "day", X, NUMBERS)
    x, heights = ax.lines[0].get_data()
    assert dates.num2date(x[0]).date() == X["day"].min().date()
    assert "2021" in names(ax.get_xticklabels())
    assert heights[-1] - heights[0] == pytest.approx(2, abs=0.3)
    missing = ax.collections[-1].get_offsets()[0, 1]
    assert missing - np.median(heights) == pytest.approx(-2, abs=0.4)
    assert ax.child_axes[0].lines[1].get_ydata() == pytest.approx([NUMBERS[50:90].mean()])
    weekdays = names(drawn(plot.term, model, "day weekday").get_yticklabels())
    assert (weekdays[0], weekdays[6]) == ("Monday", "Sunday")


def test_levels_with_their_observed_means(model):
    ax = drawn(plot.term, model, "plan", X, NUMBERS)
    levels = [each.strip().replace("\\", "") for each in names(ax.get_yticklabels())]
    heights = ax.collections[1].get_offsets()[:, 0]
    assert levels[0] == "c"
    np.testing.assert_allclose(np.diff(heights), np.diff(model.predict(varied("plan", levels))))
    means = NUMBERS.groupby(X["plan"]).mean()[levels]
    assert names(ax.texts)[-3:] == [f"{each:.3g}" for each in means]
    few = drawn(plot.term, model, "plan", top=2)
    assert "c" not in names(few.get_yticklabels())
    assert "2 commonest of 3" in few.get_xlabel()


def test_importances_and_the_grid(model):
    for function in (plot.importances, plot.coefficients):
        ax = drawn(function, model, top=4)
        widths = dict(zip(names(ax.get_yticklabels()), ax.containers[0].datavalues, strict=True))
        assert [*widths.values()] == sorted(widths.values(), reverse=True)
        own = model.predict(varied("plan", X["plan"].to_numpy()))
        assert widths["plan"] == pytest.approx(own.std())
    assert len(plot.terms(model, top=2, figure=Figure()).axes) == 2


def test_factors_and_rates_under_an_exposure():
    rows = X[["plan"]].assign(years=RANDOM.uniform(0.5, 2, N))
    counts = RANDOM.poisson(rows["years"] * (1 + 2 * (rows["plan"] == "c")))
    model = sx.AdditiveRegressor(family="poisson", exposure="years").fit(rows, counts)
    ax = drawn(plot.term, model, "plan", rows, counts, top=3)
    factors, is_c = ax.collections[1].get_offsets()[:, 0], rows["plan"] == "c"
    predicted = model.predict(pd.DataFrame({"plan": ["c", "_a", "$b^$"], "years": 1.0}))
    np.testing.assert_allclose(factors / factors[0], np.sort(predicted)[::-1] / predicted[0])
    assert "\N{MULTIPLICATION SIGN}1" in names(ax.get_xticklabels())
    assert names(ax.texts)[-3] == f"{counts[is_c].sum() / rows['years'][is_c].sum():.3g}"


def test_a_pair_fades_where_it_has_no_rows():
    model = sx.AdditiveRegressor(pairs=[("u", "v")]).fit(PLANE, PLANE["u"] * PLANE["v"])
    cells = drawn(plot.term, model, ("v", "u")).images[0].get_array()[..., :3]
    redness = cells[..., 0] - cells[..., 2]
    assert redness[1:5, 1:5].mean() > 0.3 > -0.3 > redness[1:5, -5:-1].mean()
    assert np.ptp(cells[-1, -1]) < 0.15


def test_the_boundary_of_an_additive_model_is_where_its_prediction_changes():
    model = sx.AdditiveClassifier(pairs=[("u", "v")]).fit(PLANE, RING)
    ax = drawn(plot.decision_boundary, model, PLANE, RING)
    outline = next(c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    points = pd.DataFrame(outline.get_paths()[0].vertices, columns=["u", "v"])
    assert np.median(np.abs(model.decision_function(points))) < 0.01
    marked = next(each for each in ax.collections if each.get_label() == "in")
    np.testing.assert_allclose(marked.get_offsets(), PLANE[RING == "in"])
    with pytest.raises(TypeError, match="needs a linear model"):
        plot.optimiser_track(model, PLANE, RING)


def test_several_classes_in_the_user_s_units():
    rows, y = 100 * PLANE[["u"]].to_numpy(), np.digitize(PLANE["u"] + PLANE["v"] / 2, [-1, 0.5])
    model = make_pipeline(StandardScaler(), sx.AdditiveClassifier()).fit(rows, y)
    ax = drawn(plot.term, model)
    assert names(ax.get_legend().get_texts()) == ["0", "1", "2"]
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1
    x, heights = drawn(plot.term, model, for_class=2).lines[0].get_data()
    np.testing.assert_allclose(x[[0, -1]], [rows.min(), rows.max()])
    assert np.ptp(heights - model.decision_function(x[:, None])[:, 2]) < 1e-8


def test_the_regression_line_of_a_curve():
    model = sx.AdditiveRegressor().fit(PLANE[["u"]], PLANE["u"] ** 2)
    x, line = drawn(plot.regression_line, model, PLANE["u"], PLANE["u"] ** 2).lines[0].get_data()
    np.testing.assert_allclose(line, model.predict(pd.DataFrame({"u": x})), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "incme"}, "Did you mean 'income'"),
        ({"name": ("plan", "day")}, "has no term"),
        ({"name": 9}, "ranked from 0"),
        ({"for_class": 1}, "None for a number"),
        ({"top": 0}, "at least 1"),
        ({"X": X}, "both X and y"),
    ],
)
def test_a_wrong_request_is_refused(model, settings, message):
    with pytest.raises(ValueError, match=message):
        plot.term(model, **settings)


def test_straight_lines_are_refused():
    with pytest.raises(TypeError, match=r"see plot\.coefficients"):
        plot.importances(sx.Ridge().fit(PLANE, PLANE["u"]))
