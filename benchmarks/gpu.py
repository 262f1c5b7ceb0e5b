"""Fits of rows on a GPU: against scikit-learn on the same array, and our own on the CPU."""

import os
import warnings
from functools import partial

import numpy as np

from benchmarks import timing

# The model, its settings, the rows, the columns, the classes (0 for numbers) and the dtype.
CASES = [
    ("LogisticRegression", {}, 20_000, 50, 2, "float64"),
    ("LogisticRegression", {}, 500_000, 100, 2, "float64"),
    ("LogisticRegression", {}, 10_000_000, 100, 2, "float32"),
    ("LogisticRegression", {}, 300_000, 2000, 2, "float32"),
    ("LogisticRegression", {}, 1_000_000, 100, 10, "float32"),
    ("LogisticRegression", {}, 100_000, 768, 20, "float32"),
    ("LogisticRegression", {"l1_ratio": 1, "C": 0.01}, 1_000_000, 200, 2, "float32"),
    ("LinearSVC", {}, 2_000_000, 100, 2, "float32"),
    ("Ridge", {}, 10_000_000, 100, 0, "float32"),
    ("Ridge", {}, 300_000, 2000, 0, "float64"),
    ("Lasso", {"alpha": 0.01}, 2_000_000, 500, 0, "float32"),
]


def draw(rows, columns, classes, dtype):
    """Neighbouring columns correlate 0.8."""
    import torch

    torch.manual_seed(0)
    normal = partial(torch.randn, device="cuda", dtype=getattr(torch, dtype))
    X = normal(rows, columns)
    for j in range(1, columns):
        X[:, j] = 0.8 * X[:, j - 1] + 0.6 * X[:, j]
    scores = X @ normal(columns, max(classes, 1)) * (1.5 / columns**0.5)
    if not classes:
        return X, scores[:, 0] + normal(rows)
    return X, (scores - torch.empty_like(scores).exponential_().log()).argmax(axis=1)


def objective(name, settings, X, y, model):
    import torch

    coef, intercept = (
        torch.as_tensor(each, device="cuda").double() for each in (model.coef_, model.intercept_)
    )
    coef = coef.reshape(-1, X.shape[1])
    scores = torch.cat([part.double() @ coef.T + intercept for part in X.split(100_000)])
    l1, l2 = coef.abs().sum(), (coef**2).sum()
    if name == "LinearSVC":
        return float(((1 - (2 * y - 1) * scores[:, 0]).clip(0) ** 2).sum() + l2 / 2)
    if name != "LogisticRegression":
        squares = ((scores[:, 0] - y) ** 2).sum()
        return float(squares + (2 * len(y) * settings["alpha"] * l1 if name == "Lasso" else l2))
    scores = torch.cat([0 * scores, scores], axis=1) if len(coef) == 1 else scores
    loss = torch.nn.functional.cross_entropy(scores, y, reduction="sum")
    return float(settings.get("C", 1) * loss + (l1 if settings.get("l1_ratio") else l2 / 2))


def _timed(model, X, y):
    import torch

    def fit():
        model.fit(X, y)
        torch.cuda.synchronize()

    fit()
    return timing.best_time(fit, budget=1.0, least=2)


def _scikit_learn(name, settings, X, y, counts):
    """Its time at the loosest tolerance that counts, in X's precision or else in float64."""
    import sklearn
    from sklearn import linear_model

    if name == "Ridge":
        models = [linear_model.Ridge(solver="svd")]
    elif name == "LogisticRegression" and not settings:
        make = partial(linear_model.LogisticRegression, max_iter=2000)
        models = [make(tol=10.0**-power) for power in range(3, 8)]
    else:
        return "has no GPU path"
    with sklearn.config_context(array_api_dispatch=True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for rows in (X, X.double()):
            for model in models:
                if counts(model.fit(rows, y)):
                    return _timed(model, rows, y)
    return "misses the optimum"


def race(folder):
    os.environ["SCIPY_ARRAY_API"] = "1"
    import cupy
    import torch

    import separatrix

    for name, settings, *shape in CASES:
        X, y = draw(*shape)
        model = getattr(separatrix, name)(**settings)
        on_cpu = _timed(model, X.cpu().numpy(), y.cpu().numpy())
        best = objective(name, settings, X, y, model)

        def counts(model, name=name, settings=settings, X=X, y=y, best=best):
            return objective(name, settings, X, y, model) <= best * (1 + 1e-6)

        by_cupy = _timed(model, cupy.asarray(X), cupy.asarray(y))
        assert counts(model)
        torch.cuda.reset_peak_memory_stats()
        before, ours = torch.cuda.memory_allocated(), _timed(model, X, y)
        added = torch.cuda.max_memory_allocated() - before
        assert counts(model)
        peer = _scikit_learn(name, settings, X, y, counts)
        peer = peer if isinstance(peer, str) else f"{peer:.3f} s, {peer / ours:.1f}x"
        rows, columns, classes, dtype = shape
        yield (
            f"`{model}`, {rows:,} x {columns:,} {np.dtype(dtype)}"
            + f", {classes} classes" * (classes > 2),
            f"PyTorch {ours:.3f} s and {added / 1e9:.1f} GB; CuPy {by_cupy:.3f} s; "
            f"our CPU path {on_cpu:.3f} s; scikit-learn {peer}",
            "2x",
        )
