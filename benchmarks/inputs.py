"""The races' inputs: real ones from a folder, or generated ones of the same shape and kind."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import scale


def _shuffled(X, y, rows=None):
    order = np.random.default_rng(0).permutation(len(y))[:rows]
    return X[order], np.unique(y[order], return_inverse=True)[1]


def _labels(random, scores):
    return (random.random(len(scores)) < expit(scores)).astype(int)


def tall(folder=None, rows=500_000, columns=100, heavy=False):
    """Neighbouring columns correlate 0.8. If heavy: Student tails, and a fifth are rare flags."""
    random = np.random.default_rng(0)
    X = random.standard_t(3, (rows, columns)) if heavy else random.standard_normal((rows, columns))
    for start in range(0, rows, 2000):
        block = X[start : start + 2000]
        for j in range(1, columns):
            block[:, j] = 0.8 * block[:, j - 1] + 0.6 * block[:, j]
    if heavy:
        X[:, ::5] = random.random((rows, columns // 5)) < np.geomspace(1e-4, 0.1, columns // 5)
    return X, _labels(random, X @ random.normal(0, 2 / columns**0.5, columns))


def tall_regression(folder=None, rows=500_000):
    X, random = tall(rows=rows)[0], np.random.default_rng(1)
    return X, X @ random.normal(size=X.shape[1]) + random.normal(size=rows)


def wide(name, folder, classes=False):
    """Gene expression. Unless `classes`, the class is a standardised number."""
    if folder:
        X, y = matrix(name, folder)
        return X, y if classes else scale(y.astype(float))
    random = np.random.default_rng(0)
    X = scale(
        random.normal(size=(72, 7129))
        + random.normal(size=(72, 9)) @ random.normal(0, 0.3, (9, 7129))
    )
    y = X[:, :20].sum(axis=1) > 0
    return X, y if classes else scale(1.0 * y)


def digits(folder=None):
    return load_digits(return_X_y=True)


def breast_cancer(folder=None):
    X, y = load_breast_cancer(return_X_y=True)
    return _shuffled(scale(X), y)


def adult(folder):
    if folder:
        table = pd.read_csv(
            folder / "tables/adult-train.csv.gz", header=None, skipinitialspace=True
        )
        return _shuffled(pd.get_dummies(table.iloc[:, :-1]).to_numpy(float), table[14].to_numpy())
    random, rows = np.random.default_rng(0), 32_561
    amounts = random.lognormal([3.6, 12, 2.3, 5, 3, 3.7], [0.3, 0.6, 0.3, 2, 2, 0.3], (rows, 6))
    flags = [
        np.eye(levels)[random.choice(levels, rows, p=random.dirichlet(np.full(levels, 0.5)))]
        for levels in (9, 16, 7, 15, 6, 5, 2, 42)
    ]
    X = np.hstack([amounts, *flags])
    return X, _labels(random, scale(X) @ random.normal(0, 0.2, X.shape[1]) - 1.5)


def matrix(name, folder: Path, rows=None, raw=False, regression=False):
    with np.load(folder / f"matrices/{name}.npz") as file:
        X, y = _shuffled(file["X"], file["y"], rows)
        y = scale(np.unique(file["y"])[y].astype(float)) if regression else y
    return (X.astype(float) if raw else scale(X.astype(float))), y


def claims(folder):
    """Motor claims: standardised numbers, and flags for categories and for 80 areas."""
    if folder:
        table = pd.read_csv(folder / "tables/beMTPL97.csv.gz")
        table["postcode"] = (table["postcode"] // 100).astype(str)
        numbers = scale(table[["ageph", "bm", "power", "agec"]])
        flags = pd.get_dummies(table[["coverage", "fuel", "postcode"]], drop_first=False)
        return np.c_[numbers, flags.to_numpy(float)], table["nclaims"].to_numpy(float)
    random, rows = np.random.default_rng(0), 163_212
    areas = np.eye(84)[random.choice(84, rows, p=random.dirichlet(np.ones(84)))]
    X = np.c_[random.normal(size=(rows, 4)), areas]
    return X, 1.0 * random.poisson(np.exp(X @ random.normal(0, 0.15, 88) - 2.2))


def amounts(name, shape, folder):
    """Standardised columns and a target that is not negative, in its own units."""
    if folder:
        with np.load(folder / f"matrices/{name}.npz") as file:
            order = np.random.default_rng(0).permutation(len(file["y"]))
            return scale(file["X"][order].astype(float)), file["y"][order].astype(float)
    X, scores = curved(name, shape, None, regression=True)
    return X, np.ceil(np.exp(7 + scores))


def mnist(folder, rows=10_000):
    if folder:
        X, y = matrix("mnist", folder, rows, raw=True)
        return X / 255, y
    random = np.random.default_rng(0)
    y = random.integers(10, size=rows)
    shapes = 0.55 * random.normal(size=(10, 40))[y] + random.normal(size=(rows, 40))
    ink = shapes @ random.normal(0, 0.1, (40, 784)) + random.normal(0, 0.1, (rows, 784))
    return np.clip(ink - 0.5, 0, 1), y


def curved(name, shape, folder, regression=False):
    """A real matrix, or correlated columns with a smooth, non-linear target."""
    if folder:
        return matrix(name, folder, regression=regression)
    random, columns = np.random.default_rng(0), shape[1]
    X = scale(random.normal(size=shape) @ (np.eye(columns) + random.normal(0, 0.2, (columns,) * 2)))
    scores = scale(np.tanh(X @ random.normal(0, 2 / columns**0.5, (columns, 6))).sum(axis=1))
    if regression:
        return X, scale(scores + random.normal(0, 0.3, len(X)))
    return X, _labels(random, 12 * (scores - 1))


def text(name, folder: Path, longest_gram):
    table = pd.read_csv(folder / f"matrices/{name}.csv.gz", keep_default_na=False)
    texts, y = _shuffled(table["text"].to_numpy(), table["label"].to_numpy())
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, ngram_range=(1, longest_gram))
    return words.fit_transform(texts), y


def newsgroups(folder, halves):
    if folder:
        X, y = text("newsgroups20", folder, 2 if halves else 1)
    else:
        X, y = _topics(*((600_000, 330) if halves else (75_000, 160)))
    return X, (y < 10).astype(int) if halves else y


def _topics(vocabulary, length, rows=20_000):
    """Zipf's law for words, each of twenty topics shifting a share of them."""
    random = np.random.default_rng(0)
    y = random.integers(20, size=rows)
    lengths = 1 + random.lognormal(np.log(length), 0.8, rows).astype(int)
    row = np.repeat(np.arange(rows), lengths)
    word = (vocabulary ** random.random(len(row))).astype(int) - 1
    topical = (word > 100) & (random.random(len(row)) < 0.05)
    word = (word + topical * 137 * y[row]) % vocabulary
    counts = sparse.csr_matrix((np.ones(len(row)), (row, word)), (rows, vocabulary))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts), y
