"""Against statsmodels, exact arithmetic, and simulation."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import customers
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
)

import separatrix as sx
from separatrix import (
    GridSearchCV,
    LinearRegression,
    LogisticRegression,
    Ridge,
    TableModel,
    explain,
    summary,
)


def data(seed=0, rows=300):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    scores = X @ [[0, 1, -0.5], [0, 0.3, 0.8], [0, 0, 0]] + [0, 0.4, -0.2]
    classes = (scores + random.gumbel(size=(rows, 3))).argmax(axis=1)
    y = 5 + scores[:, 1] + random.normal(size=rows) * (1 + 0.5 * np.abs(X[:, 0]))
    return X * [1, 100, 0.01] + [0, 2000, 0], y, classes


X, Y, CLASSES = data()


def assert_agrees(ours, theirs, **facts):
    for name, expected in [
        ("estimate", theirs.params),
        ("std_error", theirs.bse),
        ("p_value", theirs.pvalues),
        ("lower", np.asarray(theirs.conf_int())[..., 0].T),
        ("upper", np.asarray(theirs.conf_int())[..., 1].T),
        *(
            (name, getattr(theirs, other))
            for name, other in (facts | {"aic": "aic", "log_likelihood": "llf"}).items()
        ),
    ]:
        np.testing.assert_allclose(
            getattr(ours, name), expected, rtol=1e-6, atol=1e-14, err_msg=name
        )


@pytest.mark.parametrize("robust", [False, "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, np.linspace(0.3, 2, 300)])
def test_least_squares(robust, intercept, weights):
    model = sx.LinearRegression(fit_intercept=intercept).fit(X, Y, weights)
    theirs = sm.WLS(Y, sm.add_constant(X) if intercept else X, 1 if weights is None else weights)
    assert_agrees(
        summary(model, X, Y, sample_weight=weights, robust=robust),
        theirs.fit(cov_type=robust or "nonrobust"),
        r2="rsquared",
        adjusted_r2="rsquared_adj",
        f_statistic="fvalue",
        model_p_value="f_pvalue",
        bic="bic",
    )


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("y", "kind"), [(CLASSES > 0, sm.Logit), (CLASSES, sm.MNLogit)])
def test_logistic(robust, store, y, kind):
    ours = summary(sx.LogisticRegression(penalty=None).fit(store(X), y), store(X), y, robust=robust)
    theirs = kind(1 * y, sm.add_constant(X)).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    assert_agrees(ours, theirs, bic="bic", pseudo_r2="prsquared", likelihood_ratio="llr")
    np.testing.assert_allclose(ours.odds_ratio, np.exp(theirs.params), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "y"), [(sx.LinearRegression(), Y), (sx.LogisticRegression(C=np.inf), CLASSES)]
)
def test_counts_are_repeated_rows(model, y):
    counts = np.arange(300) % 3
    weighted = summary(model.fit(X, y, counts), X, y, sample_weight=counts, weights="counts")
    rows = X.repeat(counts, axis=0), y.repeat(counts)
    repeated = summary(model.fit(*rows), *rows)
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame(), rtol=1e-6)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_errors_of_an_ill_conditioned_polynomial_equal_exact_arithmetic():
    x = np.arange(21.0)
    powers, y = x[:, None] ** np.arange(1, 8), (x**3 + 1000 * np.cos(x * x)).round()
    rows = np.array(
        [
            [Fraction(int(v)) for v in (1, *row, target)]
            for row, target in zip(powers, y, strict=True)
        ]
    )
    swept = rows.T @ rows
    for k in range(8):  # which leaves minus the inverse, and the sum of squared errors
        pivot, line = swept[k, k], swept[k].copy()
        swept -= np.outer(line, line) / pivot
        swept[k] = swept[:, k] = line / pivot
        swept[k, k] = -1 / pivot
    exact = np.sqrt((-swept.diagonal()[:8] * swept[8, 8] / 13).astype(float))
    found = summary(sx.LinearRegression().fit(powers, y), powers, y)
    np.testing.assert_allclose(found.std_error, exact, rtol=1e-8)


@pytest.mark.parametrize("is_logistic", [False, True])
def test_intervals_cover_at_their_rate(is_logistic):
    random, truth, covered = np.random.default_rng(0), np.array([0.3, 1, -0.5]), []
    for _ in range(600):
        cells = random.normal(size=(400 if is_logistic else 12, 2))
        noise = (random.logistic if is_logistic else random.normal)(size=len(cells))
        y = cells @ truth[1:] + truth[0] + noise
        model, y = (
            (sx.LogisticRegression(penalty=None), y > 0)
            if is_logistic
            else (sx.LinearRegression(), y)
        )
        found = summary(model.fit(cells, y), cells, y, level=0.9)
        covered.append((found.lower <= truth) & (truth <= found.upper))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "y", "why"),
    [
        (sx.LogisticRegression(), CLASSES, "LogisticRegression(penalty=None)"),
        (sx.LinearSVC(), CLASSES, "LogisticRegression(penalty=None)"),
        (sx.Ridge(), Y, "fit LinearRegression"),
        (sx.LassoCV(), Y, "fit LinearRegression"),
        (sx.SGDClassifier(penalty=None, loss="log_loss"), CLASSES, "a penalty, or"),
        (sx.LinearRegression(positive=True), Y, "constrained"),
        (sx.LogisticRegression(penalty=None, class_weight="balanced"), CLASSES, "class weights"),
        (sx.LogisticRegression(penalty=None, multi_class="ovr"), CLASSES, "separate models"),
        (sx.LogisticRegression(penalty=None), X[:, 0] > 0, "separable"),
        (
            make_pipeline(SelectKBest(k=1), sx.LogisticRegression(penalty=None)),
            CLASSES,
            "to choose",
        ),
        (sx.GridSearchCV(sx.LinearRegression(), {"fit_intercept": [True, False]}), Y, "to choose"),
        (sx.TableModel(), Y, "model='ols'"),
    ],
)
def test_no_p_value_is_given_that_is_not_valid(model, y, why):
    found = summary(model.fit(X, y), X, y)
    assert found.p_value is found.std_error is found.lower is None
    assert why in found.notes[0]
    assert "p_value" not in repr(found) + found._repr_html_()


def test_other_rows_are_refused():
    other, y, _ = data(seed=1)
    with pytest.raises(ValueError, match="not the rows"):
        summary(sx.LinearRegression().fit(X, Y), other, y)


def test_a_redundant_column_has_no_error_and_leaves_the_others():
    twice = np.c_[X, 2 * X[:, 0]]
    found, plain = (summary(sx.LinearRegression().fit(each, Y), each, Y) for each in (twice, X))
    assert np.isnan(found.std_error).tolist() == [False, True, False, False, True]
    np.testing.assert_allclose(found.std_error[[0, 2, 3]], plain.std_error[[0, 2, 3]])
    flags = np.eye(3)[CLASSES]
    assert np.isnan(summary(sx.LinearRegression().fit(flags, Y), flags, Y).std_error).all()


def test_a_flag_that_separates_a_few_rows_costs_only_its_own_error():
    y = CLASSES > 0
    flag = y & (np.arange(300) < 15)
    with pytest.warns(ConvergenceWarning, match="quasi-complete"):
        model = sx.LogisticRegression(penalty=None).fit(np.c_[X, flag], y)
    found, theirs = (
        summary(model, np.c_[X, flag], y),
        sm.Logit(1 * y[~flag], sm.add_constant(X[~flag])).fit(disp=0),
    )
    np.testing.assert_allclose(found.p_value, [*theirs.pvalues, np.nan], rtol=1e-6)


def test_dropped_terms_margins_and_support_vectors():
    assert summary(sx.Lasso(0.1).fit(X, Y), X, Y).dropped[-1] == "x2"
    points, y = [[0], [1], [5], [9]], [0, 0, 1, 1]
    found = summary(sx.LinearSVC(loss="hinge").fit(points, y), points, y)
    assert (found.margin, found.n_support) == (pytest.approx(4), 2)
    model = sx.SVC().fit(X, CLASSES)
    found = summary(model, X, CLASSES)
    assert (found.estimate, found.accuracy) == (None, model.score(X, CLASSES))
    assert "Support vectors" in repr(found)


def test_a_table_model_speaks_in_the_user_s_names_and_units():
    frame, left, _ = customers()
    frame = frame[["age", "plan"]].dropna().rename(columns={"age": "<b>age"})
    y = left[frame.index]
    found = summary(sx.TableModel("logit", positive="No").fit(frame, y), frame, y)
    by_hand = np.column_stack(
        [frame["<b>age"], *(frame["plan"] == name[7:] for name in found.names[2:])]
    )
    assert_agrees(found, sm.Logit(1 * (y == "No").to_numpy(), sm.add_constant(by_hand)).fit(disp=0))
    assert found.sentences[0].startswith(
        "One more in <b>age, all else equal, multiplies the odds of No by 0.9"
    )
    assert "<b>" not in found._repr_html_()


def test_standardised_effects_are_those_of_standardised_data():
    pipeline = make_pipeline(StandardScaler(), sx.LinearRegression()).fit(X, Y / Y.std())
    found = summary(sx.LinearRegression().fit(X, Y), X, Y)
    np.testing.assert_allclose(found.standardised[1:], pipeline[-1].coef_)


def _pay(n=400):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.normal(40, 10, n), "plan": random.choice(list("abc"), n)})
    return X, pd.Series(2 * X["age"] + 10 * (X["plan"] == "b") + random.normal(size=n), name="pay")


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler, MaxAbsScaler])
def test_a_scaler_leaves_effects_in_the_users_units(scaler):
    X, y = _pay()
    plain = summary(LinearRegression().fit(X[["age"]], y), X[["age"]], y)
    scaled = summary(make_pipeline(scaler(), LinearRegression()).fit(X[["age"]], y), X[["age"]], y)
    assert scaled.sentences == plain.sentences
    np.testing.assert_allclose(scaled.std_error, plain.std_error)


def test_a_pipeline_that_ends_in_a_search_is_traced_to_its_columns():
    X, y = _pay()
    columns = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), ["plan"]))
    model = make_pipeline(columns, GridSearchCV(Ridge(), {"alpha": [1e-3]})).fit(X, y)
    sentence = next(each for each in summary(model, X, y).sentences if "plan = b" in each)
    assert "rather than the average other level" in sentence
    assert float(sentence.split("adds ")[1].split()[0]) == pytest.approx(10, abs=0.3)
    reasons = explain(model, X[:1]).reasons(2)[0]
    assert sorted(each.split(" (")[0] for each in reasons) == [
        f"age = {X['age'][0]:g}",
        f"plan = {X['plan'][0]}",
    ]


def test_a_curved_transform_is_not_passed_off_as_the_column():
    X, y = _pay()
    model = make_pipeline(FunctionTransformer(np.log), LinearRegression()).fit(X[["age"]], y)
    assert summary(model, X[["age"]], y).names == ["intercept", "transformed age"]


def test_a_nested_selector_forfeits_p_values():
    X, y = np.split(np.random.default_rng(0).normal(size=(100, 31)), [30], axis=1)
    front = make_column_transformer((SelectKBest(f_regression, k=2), list(range(30))))
    model = make_pipeline(front, LinearRegression()).fit(X, y[:, 0])
    assert summary(model, X, y[:, 0]).p_value is None


def test_a_level_names_its_reference():
    X, y = _pay()
    sentences = summary(TableModel("ols").fit(X, y), X, y).sentences
    assert sum(f"rather than {X['plan'].mode()[0]}," in each for each in sentences) == 2


@pytest.mark.parametrize("penalty", [None, "l1"])
def test_odds_among_several_classes_name_their_rival(penalty):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 1))
    y = (X * [-1, 0, 2] + random.gumbel(size=(500, 3))).argmax(axis=1)
    model = LogisticRegression(penalty=penalty).fit(X, y)
    logs = np.diff(model.predict_log_proba([[0], [1]]), axis=0)[0]
    rival, theirs = ("the average class", logs.mean()) if penalty else ("0", logs[0])
    expected = f"odds of 2 against {rival} by {np.exp(logs[2] - theirs):.3g}"
    assert any(expected in each for each in summary(model, X, y).sentences)


def test_a_flag_on_one_row_gets_no_tiny_robust_error():
    X, y = np.split(np.random.default_rng(0).normal(size=(200, 2)), 2, axis=1)
    X = np.c_[X, np.arange(200) == 7]
    found = summary(LinearRegression().fit(X, y[:, 0]), X, y[:, 0])
    assert found.robust_std_error[2] == pytest.approx(found.std_error[2], rel=0.05)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("constant", ["ones", "flags"])
def test_a_constant_among_the_columns_counts_as_an_intercept(constant, robust):
    random = np.random.default_rng(0)
    noise, y, flags = (
        random.normal(size=(200, 3)),
        50 + random.normal(size=200),
        np.eye(3)[np.arange(200) % 3],
    )
    own, rest = (
        (np.c_[np.full(200, 2), noise], noise)
        if constant == "ones"
        else (np.c_[flags, noise], np.c_[flags[:, 1:], noise])
    )
    for kind, target in ((sx.LinearRegression(), y), (sx.LogisticRegression(C=np.inf), y > 51)):
        found, wanted = (
            sx.summary(
                clone(kind).set_params(fit_intercept=X is rest).fit(X, target),
                X,
                target,
                robust=robust,
            )
            for X in (own, rest)
        )
        for name in (
            "r2",
            "adjusted_r2",
            "f_statistic",
            "pseudo_r2",
            "likelihood_ratio",
            "model_p_value",
        ):
            assert (getattr(found, name) or 0) == pytest.approx(getattr(wanted, name) or 0)
        assert found.model_p_value > 0.01


@pytest.mark.parametrize("kind", [sx.LinearRegression(), sx.LogisticRegression(C=np.inf)], ids=repr)
@pytest.mark.parametrize("spread", [1, 200])
def test_the_scale_of_the_weights_plays_no_part(kind, spread):
    random = np.random.default_rng(0)
    X, y, days = (
        random.normal(size=(90, 3)),
        1 * (random.random(90) < 0.5),
        20 + random.integers(spread, size=90),
    )
    wanted, *others = (
        sx.summary(clone(kind).fit(X, y, weights), X, y, sample_weight=weights)
        for weights in (days, days / 365.25, days * 1e6)
    )
    for found in others:
        np.testing.assert_allclose(found.std_error, wanted.std_error, rtol=1e-6)
        assert (found.n_rows, found.aic) == (90, pytest.approx(wanted.aic))
    plain = sx.summary(clone(kind).fit(X, y), X, y).std_error
    np.testing.assert_allclose(wanted.std_error, plain, rtol=1e-6 if spread == 1 else 0.4)


def test_counts_must_be_whole_numbers():
    X, y = [[0], [1], [2], [3]], [0, 2, 1, 4]
    for weights, message in (("counts", "whole numbers"), ([1, 2, 3, 4], "go in sample_weight")):
        with pytest.raises(ValueError, match=message):
            sx.summary(
                sx.LinearRegression().fit(X, y), X, y, sample_weight=[0.5] * 4, weights=weights
            )


@pytest.mark.parametrize(
    ("step", "described"),
    [
        (PolynomialFeatures(include_bias=False), []),
        (PolynomialFeatures(1), ["depth", "carat", "table"]),
        (make_pipeline(PolynomialFeatures(interaction_only=True), StandardScaler()), []),
        (
            make_column_transformer((PolynomialFeatures(), ["depth"]), remainder="passthrough"),
            ["carat", "table"],
        ),
        (
            make_column_transformer((SplineTransformer(), ["depth"]), remainder="passthrough"),
            ["carat", "table"],
        ),
        (
            make_column_transformer(
                (FunctionTransformer(np.log), ["carat"]), ("passthrough", ["carat", "table"])
            ),
            ["table"],
        ),
        (None, ["table"]),
    ],
)
def test_only_a_column_that_enters_once_is_said_to_change_alone(step, described):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(1, 4, (300, 3)), columns=["depth", "carat", "table"])
    y = X.eval("(depth - 2) ** 2 + depth * carat + table") + random.normal(size=300)
    if step is None:  # the user has made the products
        X = X.assign(square=X["depth"] ** 2, both=X["depth"] * X["carat"])
    found = sx.summary(make_pipeline(step, sx.LinearRegression()).fit(X, y), X, y)
    assert sorted(each.split()[3].rstrip(",") for each in found.sentences) == sorted(described)
