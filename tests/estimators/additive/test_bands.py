"""On data with known curves, the 95% bands cover about 95% of the heights."""

import numpy as np
import pytest

from separatrix import AdditiveClassifier, AdditiveRegressor
from separatrix.tabular.shapes import shapes_of

CURVES = {
    "x0": lambda x: x / 2,
    "x1": lambda x: np.sin(2 * x),
    "x2": lambda x: 1.0 * (x > 0.3),
    "x3": lambda x: 0 * x,
}


@pytest.mark.parametrize("kind", [AdditiveClassifier, AdditiveRegressor])
def test_the_bands_cover_the_true_curves_and_are_no_wider_than_they_need_be(kind):
    random, covered, sizes = np.random.default_rng(0), [], []
    for _ in range(12):
        X = random.uniform(-2, 2, (800, len(CURVES)))
        y = sum(curve(x) for curve, x in zip(CURVES.values(), X.T, strict=True))
        y = y + random.logistic(size=800)
        model = kind(pairs=0).fit(X, y > 0.5 if kind is AdditiveClassifier else y)
        for shape in sorted(shapes_of(model), key=lambda shape: shape.name):
            truth = CURVES[shape.name](shape.term.knots)
            misses = (truth - truth @ shape.shares - shape.heights[0]) / shape.errors[0]
            covered.append((np.abs(misses) < 1.96) @ shape.shares)
            sizes.append(misses**2 @ shape.shares)
    assert 0.92 < np.mean(covered) < 0.99
    assert np.reshape(covered, (-1, len(CURVES))).mean(axis=0).min() > 0.8
    assert 0.7 < np.sqrt(np.mean(sizes)) < 1.2


def test_a_term_with_no_effect_keeps_about_the_error_of_a_plain_estimate():
    random = np.random.default_rng(0)
    X = np.c_[np.linspace(-2, 2, 400), random.integers(2, size=(400, 1)), random.normal(size=400)]
    X[::10, 2] = np.nan
    # Each row has both targets, so that no term has any evidence at all.
    model = AdditiveRegressor().fit(np.r_[X, X], np.repeat([-1.0, 1.0], 400))
    errors = {shape.name: shape.errors[0, -1] for shape in shapes_of(model)}
    plain = {"x0": np.sqrt(3 / 800), "x1": np.sqrt(1 / 800), "x2": np.sqrt(9 / 800)}
    assert errors == pytest.approx(plain, rel=0.3)
