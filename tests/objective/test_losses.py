import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit, logsumexp, softmax

from separatrix.objective.loss import loss_and_slopes
from separatrix.objective.losses import Logistic
from separatrix.objective.probabilities import log_probabilities, probabilities
from separatrix.objective.softmax import Softmax

seeds = st.integers(0, 2**32)


def test_compiled_logistic_has_full_relative_accuracy():
    z = np.r_[np.linspace(-700, 700, 4001), np.geomspace(1e-20, 5, 500), 0]
    for score in z[::7]:
        value = loss_and_slopes(Logistic(), np.ones(1), np.ones(1), np.array([[score]]))
        assert value == pytest.approx(-log_expit(score), rel=2e-15, abs=0)
    slopes = z[:, None].copy()
    loss_and_slopes(Logistic(), np.ones(len(z)), np.ones(len(z)), slopes)
    np.testing.assert_allclose(slopes[:, 0], -expit(-z), rtol=2e-15)


@given(st.sampled_from([-1.0, 1.0]), st.floats(-30, 30))
def test_logistic_derivatives(y, z):
    loss, step = Logistic(), 1e-5
    for function, derivative in ((loss.value, loss.gradient), (loss.gradient, loss.curvature)):
        difference = (function(y, z + step) - function(y, z - step)) / (2 * step)
        assert derivative(y, z) == pytest.approx(difference, abs=1e-8)


@given(seeds, st.integers(3, 12), st.sampled_from([1, 30, 1000]))
def test_softmax_and_its_conjugate(seed, classes, scale):
    random = np.random.default_rng(seed)
    scores, y = scale * random.normal(size=(300, classes)), random.integers(classes, size=300)
    values, slopes = logsumexp(scores, axis=1) - scores[np.arange(300), y], scores.copy()
    loss = Softmax(classes)
    assert loss_and_slopes(loss, y * 1.0, np.ones(300), slopes) == pytest.approx(values.sum())
    np.testing.assert_allclose(slopes, softmax(scores, axis=1) - np.eye(classes)[y], atol=1e-14)
    fenchel = (slopes * scores).sum(axis=1) - values
    np.testing.assert_allclose(loss.conjugate(y, slopes), fenchel, atol=1e-10)


@given(seeds, st.sampled_from([1, 3, 7]), st.booleans(), st.sampled_from([1e-18, 1, 100, 1e5]))
def test_probabilities_are_valid_and_agree_with_the_scores(seed, outputs, one_vs_rest, scale):
    scores = scale * np.random.default_rng(seed).normal(size=(200, outputs))
    found, logs = probabilities(scores, one_vs_rest), log_probabilities(scores, one_vs_rest)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(found, np.exp(logs), atol=1e-14)
    assert np.isfinite(logs).all()
    best = scores[:, 0] > 0 if outputs == 1 else scores.argmax(axis=1)
    np.testing.assert_array_equal(found.argmax(axis=1), best)
