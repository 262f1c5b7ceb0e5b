"""Tweedie's compiled loss against its definition, in 60 digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

from separatrix.objective.loss import loss_and_slopes
from separatrix.objective.tweedie import Tweedie


@pytest.mark.parametrize("power", [-1, 0, 1.25, 1.5, 3])
@pytest.mark.parametrize("y", [1e-9, 0.7, 1.0, 3.0, 1e12])
def test_the_loss_and_its_slope_keep_their_digits(power, y):
    for distance in (-20, -0.4, -1e-4, 1e-3, 0.3, 9):
        slopes = np.array([[score := np.log(y) + distance]])
        value = loss_and_slopes(Tweedie(float(power)), np.array([y]), np.ones(1), slopes)
        with localcontext(prec=60):
            label, mean = Decimal(y), Decimal(score).exp()
            a, b = 2 - Decimal(power), 1 - Decimal(power)
            expected = label**a / (a * b) - label * mean**b / b + mean**a / a
            slope, size = mean**b * (mean - label), float(label**a)
        assert value == pytest.approx(float(expected), rel=1e-9, abs=0)
        assert slopes[0, 0] == pytest.approx(float(slope), rel=1e-9, abs=1e-14 * size)
