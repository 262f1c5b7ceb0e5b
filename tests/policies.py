"""A generated table of insurance policies, with an exposure."""

import numpy as np
import pandas as pd


def policies(n_rows=900):
    """Return policies, and for each its count of claims, their cost, and a price above zero."""
    random = np.random.default_rng(0)
    area = random.choice(["town", "city", "farm"], n_rows, p=[0.5, 0.3, 0.2])
    age, years = random.uniform(20, 70, n_rows), random.uniform(0.1, 1.5, n_rows)
    rate = 0.3 * np.exp(0.7 * (area == "city") - 0.02 * (age - 45))
    claims = random.poisson(rate * years)
    targets = claims, random.gamma(2.0 * claims, 300), random.gamma(5, 200 * rate)
    frame = pd.DataFrame({"age": age, "years": years, "area": area})
    return frame, *map(pd.Series, targets)
