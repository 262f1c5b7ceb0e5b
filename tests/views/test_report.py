import base64
import re

import numpy as np
import pytest
from samples import customers
from saved_models import CLASSES, NUMBERS, X
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import separatrix as sx
from separatrix import report
from separatrix.cli.main import app

SCRIPT = "<script>alert(1)</script>"
FRAME, LEFT, SPEND = customers()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frame = FRAME.assign(left=LEFT.replace({"Yes": "$x_$", "No": "<i>"})).rename(
        columns={"age": SCRIPT, "plan": "$x_"}
    )
    frame.to_csv(folder / "in.csv", index=False)
    paths = [folder / name for name in ("in.csv", "m.model", "r.html")]
    arguments = [
        "fit",
        paths[0],
        "--target",
        "left",
        "--out",
        paths[1],
        "--report",
        paths[2],
        "--drop",
        "row",
    ]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return paths[2], result.stdout


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_in_a_browser(page, written, width):
    path, printed = written
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(path.as_uri())
    assert page.locator("h1").inner_text().startswith("The model predicts left")
    headings = page.locator("h2").all_inner_texts()
    assert headings == [
        "Scores",
        "What drives it",
        "Checks",
        "How the model was chosen",
        "How to reproduce it",
    ]
    text = page.locator("body").inner_text()
    for part in (
        SCRIPT,
        "$x_ = Pro",
        "--target left",
        "--drop row",
        re.search(r"ROC AUC +(\S+)", printed)[1],
    ):
        assert part in text
    assert page.locator("script, i").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_labels_stay_text_in_its_pictures(written):
    confusion = base64.b64decode(
        re.search(r"base64,([^\"]+)", written[0].read_text("utf-8"))[1]
    ).decode()
    assert ">$x_$</text>" in confusion
    assert ">&lt;i&gt;</text>" in confusion


@pytest.mark.filterwarnings("ignore:The best value")
@pytest.mark.parametrize(
    ("model", "X", "y", "part"),
    [
        (sx.LinearRegression(), X, NUMBERS, "&lt; 0.001"),
        (sx.LogisticRegression(penalty=None), X[:, 1:], CLASSES, "compared with a"),
        (make_pipeline(StandardScaler(), sx.LinearSVC()), X, CLASSES, "StandardScaler()"),
        (sx.GridSearchCV(sx.SVC(), {"C": [1, 3]}), X, NUMBERS > 0, "Best candidates"),
        (
            sx.TableModel("knn"),
            FRAME[["age", "plan"]].assign(spend=SPEND),
            "spend",
            "predicts spend well",
        ),
    ],
)
def test_any_model_from_python(model, X, y, part):
    assert part in report(model.fit(X, y), X, y)


def test_the_verdict_rests_on_unseen_rows(tmp_path):
    random = np.random.default_rng(0)
    noise, y = random.normal(size=(200, 5)), random.integers(2, size=200)
    model = sx.KNeighborsClassifier(1).fit(noise[:100], y[:100])
    for test in (None, (noise[100:], y[100:])):
        assert "not shown to predict y" in report(
            model, noise[:100], y[:100], tmp_path / "r.html", test=test
        )
    (tmp_path / "mine.html").write_text("<p>mine")
    with pytest.raises(FileExistsError):
        report(model, noise[:100], y[:100], tmp_path / "mine.html")


def test_an_additive_model_s_page_in_a_browser(page, tmp_path):
    random = np.random.default_rng(0)
    frame = FRAME[["plan"]].assign(**{SCRIPT: random.uniform(-3, 3, len(FRAME))})
    frame["plan"] = frame["plan"].replace({"Pro": '"><i>$x_$'})
    score = 3 - frame[SCRIPT] ** 2 + 2 * frame["plan"].str.contains("x_")
    frame["left"] = np.where(score > random.logistic(size=len(frame)), "Yes", "No")
    model = sx.TableModel().fit(frame, "left")
    html = report(model, frame, "left", tmp_path / "r.html", test=(frame, "left"))
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator(".terms .name").all_inner_texts()[:2] == [SCRIPT, "plan"]
    assert "log-odds that left is Yes" in page.locator("main").inner_text()
    assert "peaks near" in page.locator("#term-1").get_attribute("alt")
    assert not re.search(r'<th class="n">p\b| at -?\d\.\d{5}', html)
    assert page.locator("script, i").count() == 0
    assert all(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    levels = base64.b64decode(page.locator("#term-2").get_attribute("src").split(",")[1]).decode()
    assert "&lt;i&gt;$x_$</text>" in levels


def test_it_says_when_straight_lines_were_kept():
    model = sx.TableModel().fit(X, NUMBERS)
    assert model.model_ != "additive"
    assert "did no better within error" in report(model, X, NUMBERS, test=(X, NUMBERS))
