"""Each picture is drawn in full, and what it shows is read back from the Axes."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from samples import customers
from sklearn import metrics
from sklearn.datasets import load_iris

import separatrix as sx
from separatrix import plot

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best value", "ignore::sklearn.exceptions.ConvergenceWarning"
)

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(80, 2)), columns=["$x_$", "_<script>"])
NUMBERS = X.to_numpy() @ [1, 2] + RANDOM.normal(size=80)
Y = np.where(NUMBERS > 0, "$a^$", "_b")
IRIS = load_iris(return_X_y=True, as_frame=True)


def drawn(function, *arguments, projection=None, **settings):
    ax = Figure(layout="constrained").add_subplot(projection=projection)
    assert function(*arguments, ax=ax, **settings) is ax
    ax.figure.savefig(
        io.BytesIO(), format="png", dpi=40
    )  # which fails on text taken for mathematics
    return ax


def marked(ax, label):
    return next(each for each in ax.collections if each.get_label().startswith(label)).get_offsets()


def contour_points(ax, level):
    sets = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    paths = [
        path
        for each in sets
        for at, path in zip(each.levels, each.get_paths(), strict=True)
        if at == level
    ]
    return pd.DataFrame(np.concatenate([path.vertices for path in paths]), columns=X.columns)


@pytest.mark.parametrize("model", [sx.LinearSVC(loss="hinge"), sx.SVC()])
def test_the_boundary_margins_support_vectors_and_mistakes_are_the_model_s(model):
    ax = drawn(plot.decision_boundary, model.fit(X, Y), X, Y)
    for level in (-1, 0, 1):
        assert np.median(np.abs(model.decision_function(contour_points(ax, level)) - level)) < 1e-3
    assert np.array_equal(marked(ax, "support"), X.iloc[model.support_])
    assert np.array_equal(marked(ax, "misclassified"), X[model.predict(X) != Y])
    assert " _b" in [each.get_text() for each in ax.get_legend().get_texts()]
    other = drawn(plot.decision_boundary, model, X[:40], Y[:40])
    assert "support vector" not in other.get_legend_handles_labels()[1]


def test_a_vertical_boundary_and_its_normal():
    ax = drawn(plot.decision_boundary, sx.Hyperplane([2, 0], -1, classes=np.unique(Y)), X, Y)
    np.testing.assert_allclose(contour_points(ax, 0).iloc[:, 0], 0.5, atol=1e-6)
    arrow = next(each for each in ax.texts if each.get_text() == "w")
    assert (arrow.xy[0], arrow.xyann[1]) == pytest.approx((0.5, arrow.xy[1]))
    assert arrow.xyann[0] > 0.5


@pytest.mark.parametrize("shade", ["class", "probability"])
@pytest.mark.parametrize(
    "model", [sx.LogisticRegression(), sx.KNeighborsClassifier(), sx.TableModel()]
)
def test_a_slice_of_wider_data_says_so(model, shade):
    ax = drawn(
        plot.decision_boundary,
        model.fit(*IRIS),
        *IRIS,
        shade=shade,
        features=["petal width (cm)", 0],
    )
    assert "2 other terms at their means" in ax.get_title("left")
    np.testing.assert_allclose(marked(ax, "1"), IRIS[0].iloc[50:100, [3, 0]])


def test_curves_of_scores():
    model = sx.LogisticRegression().fit(X, Y)
    probabilities = model.predict_proba(X)[:, 1]
    area = metrics.auc(*drawn(plot.roc, model, X, Y).lines[0].get_data())
    assert area == pytest.approx(metrics.roc_auc_score(Y, probabilities))
    average = metrics.average_precision_score(Y == "_b", probabilities)
    assert f"{average:.3f}" in drawn(plot.precision_recall, model, X, Y).lines[0].get_label()
    assert (
        drawn(plot.calibration, model, X, Y).lines[1].get_ydata()[0]
        == (Y == "_b")[probabilities < 0.2].mean()
    )
    counts = [int(each.get_text().split()[0]) for each in drawn(plot.confusion, model, X, Y).texts]
    assert counts == metrics.confusion_matrix(Y, model.predict(X)).ravel().tolist()
    assert len(drawn(plot.roc, sx.LinearSVC().fit(*IRIS), *IRIS).lines) == 4


def test_residuals_and_the_regression_line():
    model = sx.LinearRegression().fit(X.iloc[:, :1], NUMBERS)
    heights = (
        drawn(plot.residuals, model, X.iloc[:, :1], NUMBERS).collections[0].get_offsets()[:, 1]
    )
    np.testing.assert_allclose(np.sort(heights), np.sort(NUMBERS - model.predict(X.iloc[:, :1])))
    xs, ys = drawn(plot.regression_line, model, X.iloc[:, 0], NUMBERS).lines[0].get_data()
    np.testing.assert_allclose(ys, model.coef_ * xs + model.intercept_)


def test_coefficients_and_paths():
    model = sx.LinearRegression().fit(X, NUMBERS)
    assert [bar.get_width() for bar in drawn(plot.coefficients, model).patches] == model.coef_[
        ::-1
    ].tolist()
    widths = [bar.get_width() for bar in drawn(plot.coefficients, model, X, NUMBERS).patches]
    np.testing.assert_allclose(widths, (model.coef_ * X.std(ddof=0))[::-1])
    frame, left, _ = customers()
    assert len(drawn(plot.coefficients, sx.TableModel().fit(frame, left), top=3).patches) == 3
    for path in (sx.lasso_path(X, NUMBERS), sx.logistic_path(X, Y, Cs=5)):
        line = drawn(plot.regularisation_path, path, names=X.columns).lines[0]
        assert np.array_equal(line.get_ydata(), path[1][1])


def test_searches():
    options = {"param_name": "C", "param_range": [0.01, 1, 100]}
    errors = drawn(plot.validation_curve, sx.SVC(), X, Y, **options).lines[1].get_ydata()
    np.testing.assert_allclose(
        errors, 1 - sx.validation_curve(sx.SVC(), X, Y, **options)[1].mean(axis=1)
    )
    search = sx.GridSearchCV(sx.SVC(), {"C": [1, 10], "gamma": [0.1, 1, "scale"]}).fit(X, Y)
    cells = drawn(plot.search_map, search).images[0].get_array()
    assert np.array_equal(cells.ravel(), search.cv_results_["mean_test_score"])


def test_lessons():
    margins, hinge = drawn(plot.losses, ["hinge"]).lines[0].get_data()
    np.testing.assert_allclose(hinge, np.maximum(0, 1 - margins))
    flat, steep = (
        np.ptp(line.get_ydata())
        for line in drawn(plot.sigmoids, X.iloc[:, 1], Y, [0.01, 9]).lines[:2]
    )
    assert flat < steep / 2
    model = sx.LogisticRegression().fit(X.iloc[:, 1:], Y)
    end = drawn(plot.optimiser_track, model, X.iloc[:, 1], Y).lines[0].get_xydata()[-1]
    np.testing.assert_allclose(end, [model.coef_[0, 0], model.intercept_[0]])
    assert len(drawn(plot.kernel_lift, projection="3d").collections) == 5


@pytest.mark.parametrize(
    ("function", "model", "y", "message"),
    [
        (plot.decision_boundary, sx.Ridge(), NUMBERS, "needs a classifier"),
        (plot.calibration, sx.SVC(), Y, "with probabilities"),
        (plot.residuals, sx.SVC(), Y, "a regressor"),
        (plot.regression_line, sx.Ridge(), NUMBERS, "one column"),
        (plot.optimiser_track, sx.LogisticRegression(), Y, "two parameters"),
    ],
)
def test_the_wrong_model_is_refused(function, model, y, message):
    with pytest.raises(ValueError, match=message):
        drawn(function, model.fit(X, y), X, y)
