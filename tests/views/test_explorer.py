import http.client
import json
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

import separatrix as sx
from separatrix.views.explorer.engine import answer
from separatrix.views.explorer.scenes import demos

NAMES = ["<script>alert(1)</script>", "$x_"]
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.uniform(0, 10, (60, 2)).round(2), columns=NAMES)
FRAME["kind"] = np.where(FRAME.sum(axis=1) + RANDOM.normal(0, 2, 60) > 11, "<b>", "plain")
POINTS, LABELS = FRAME[NAMES].to_numpy(), FRAME["kind"] == "<b>"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    FRAME.to_csv(path := tmp_path_factory.mktemp("explore") / "points.csv", index=False)
    command = [sys.executable, "-m", "separatrix", "explore", path, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.terminate()


def accuracy(page):
    page.wait_for_selector("[aria-busy=false]")
    return float(page.locator("[data-stat=accuracy] b").inner_text().rstrip("%")) / 100


def slide(page, name, value):
    page.get_by_label(name, exact=True).evaluate(
        "(input, value) => { input.value = value; input.dispatchEvent(new Event('input')) }", value
    )


def check_the_library_does_the_fitting(page):
    assert accuracy(page) == pytest.approx(
        sx.LogisticRegression().fit(POINTS, LABELS).score(POINTS, LABELS), abs=1e-3
    )
    assert all(name in page.locator(".sx-axes").text_content() for name in NAMES)
    assert page.get_by_role("button", name="<b>").count() == 1
    page.get_by_role("button", name="RBF SVM").click()
    slide(page, "C", 2)
    model = sx.SVC(C=100, gamma=1).fit(POINTS, LABELS)
    assert accuracy(page) == pytest.approx(model.score(POINTS, LABELS), abs=1e-3)
    assert (
        f"the {len(model.support_)} support vectors" in page.locator("p[role=status]").inner_text()
    )


def test_the_page_fits_with_the_library(page, address):
    page.goto(address)
    check_the_library_does_the_fitting(page)


def test_the_widget_runs_the_same_page(page):
    widget, sent = sx.explore(FRAME, "kind"), []
    widget.send = sent.append
    page.expose_function(
        "kernel", lambda asked: (widget._handle_custom_msg(asked, []), sent.pop())[1]
    )
    page.set_content(f"<style>{widget._css}</style><main></main>")
    page.evaluate(
        """async ([source, scenes]) => {
            const file = new Blob([source], {type: "text/javascript"});
            const module = await import(URL.createObjectURL(file));
            let receive;
            const send = (message) => kernel(message).then(receive);
            const model = {get: () => scenes, on: (_, f) => (receive = f), send};
            module.default.render({model, el: document.querySelector("main")});
        }""",
        [widget._esm, widget.scenes],
    )
    check_the_library_does_the_fitting(page)


def test_sliders_move_the_line_and_points_can_be_added_dragged_and_removed(page, address):
    page.goto(address)
    page.get_by_label("Data").select_option("Study and sleep")
    accuracy(page)
    for name, value in (("w1", 0.3), ("w2", 0.7), ("b", -4)):
        slide(page, name, value)
    assert accuracy(page) == 1
    ground, dots = page.locator(".sx-ground").bounding_box(), page.locator(".sx-plot g path")

    def spot(share):
        return ground["x"] + share * ground["width"], ground["y"] + (1 - share) * ground["height"]

    page.mouse.click(*spot(0.98))  # a student who fails, far on the passing side
    assert (accuracy(page), dots.count()) == (pytest.approx(80 / 81, abs=1e-3), 81)
    page.mouse.down()
    page.mouse.move(*spot(0.02), steps=5)
    page.mouse.up()
    assert (accuracy(page), dots.count()) == (1, 81)
    page.get_by_role("button", name="Remove").click()
    page.mouse.click(*spot(0.02))
    assert dots.count() == 80


def test_every_model_on_every_demo_at_phone_width(page, address):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(address)
    for scene in demos():
        page.get_by_label("Data").select_option(scene["title"])
        for name in ("Logistic", "Linear SVM", "RBF SVM", "Perceptron", "kNN"):
            page.get_by_role("button", name=name).click()
            is_hopeless = scene["title"] == "Rings" and name not in ("RBF SVM", "kNN")
            assert (accuracy(page) > 0.72) != is_hopeless
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "status"),
    [
        ("GET", "/scenes", {}, None, 200),
        ("GET", "/scenes", {"Host": "elsewhere.invalid"}, None, 403),
        ("POST", "/fit", {"Origin": "http://elsewhere.invalid"}, "{}", 403),
        ("POST", "/fit", {"Origin": "http://127.0.0.1:1"}, "{}", 403),
        ("POST", "/fit", {}, " " * (2**18 + 1), 413),
        ("POST", "/fit", {}, "{", 400),
        ("GET", "/server.py", {}, None, 404),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_server_answers_only_its_own_page(address, method, path, headers, body, status):
    assert urlsplit(address).hostname == "127.0.0.1"
    with closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request(method, path, body, headers)
        assert connection.getresponse().status == status


@pytest.mark.parametrize(
    "change",
    [
        {"C": 1e9},
        {"model": "forest"},
        {"points": [[0, 0]] * 2001},
        {"labels": [0] * 80},
        {"view": None},
        {"k": "x"},
    ],
)
def test_a_bad_request_gets_a_message(change):
    request = demos()[0] | {"model": "knn", "C": 1, "gamma": 1, "k": 3}
    assert json.dumps(answer(request), allow_nan=False).startswith('{"region"')
    assert list(answer(request | change)) == ["error"]
