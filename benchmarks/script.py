"""`separatrix fit` as an analyst would write it with pandas and scikit-learn.

    python -m benchmarks.script FILE TARGET OUT

It tries the same models and values, by log loss on five folds, tests once, refits and saves. To be
quick it encodes each fold once, uses second-order solvers, starts L2 fits warm, runs folds side by
side, and calibrates each SVM on its pooled held-out scores.
"""

import sys

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

STEPS = [digit * 10.0**power for power in range(-4, 4) for digit in (1, 3)]
PATHS = [
    (LogisticRegression(solver="newton-cholesky", warm_start=True), STEPS[2:15]),
    (LogisticRegression(solver="liblinear", l1_ratio=1), STEPS[2:13]),
    (LinearSVC(dual=False), STEPS[:11]),
]


def encoder():
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=5, drop="if_binary")
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (levels, make_column_selector(dtype_exclude="number")),
    )


def held_out_scores(X, y, train, test):
    steps = encoder()
    rows, held_out = steps.fit_transform(X.iloc[train]), steps.transform(X.iloc[test])
    return [
        model.set_params(C=C).fit(rows, y[train]).decision_function(held_out)
        for model, values in [(clone(model), values) for model, values in PATHS]
        for C in values
    ]


def main(file, target, out):
    header = None if target.isdecimal() else 0
    X = pd.read_csv(file, header=header, skipinitialspace=True)
    y = pd.factorize(X.pop(target if header == 0 else int(target) - 1), sort=True)[0]
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.2, stratify=y, random_state=0
    )
    folds = list(StratifiedKFold(shuffle=True, random_state=0).split(X_train, y_train))
    jobs = (joblib.delayed(held_out_scores)(X_train, y_train, *fold) for fold in folds)
    pooled = np.concatenate(joblib.Parallel(n_jobs=-1)(jobs), axis=1)
    truth = np.concatenate([y_train[test] for _, test in folds])
    candidates, losses = (
        [clone(model).set_params(C=C) for model, values in PATHS for C in values],
        [],
    )
    for model, scores in zip(candidates, pooled, strict=True):
        if isinstance(model, LinearSVC):
            line = LogisticRegression(C=np.inf).fit(scores[:, None], truth)
            scores = line.decision_function(scores[:, None])
        losses.append(log_loss(truth, 1 / (1 + np.exp(-scores))))
    best = make_pipeline(encoder(), candidates[np.argmin(losses)])
    scores = clone(best).fit(X_train, y_train).decision_function(X_test)
    print(accuracy_score(y_test, scores > 0), roc_auc_score(y_test, scores))
    joblib.dump(best.fit(X, y), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
