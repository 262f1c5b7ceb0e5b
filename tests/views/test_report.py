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
