import numpy as np
import pytest

from separatrix.solvers.sampling import draw


def test_a_sample_is_unbiased_and_keeps_important_rows():
    importance = np.random.default_rng(0).pareto(1.0, 50_000)
    importance[::10] = 0
    rows, multiples = draw(importance, 2000)
    assert len(rows) <= 2002
    assert set(np.argsort(importance)[-100:]) <= set(rows)
    assert importance[rows] @ multiples == pytest.approx(importance.sum(), rel=0.01)
