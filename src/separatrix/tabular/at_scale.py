"""The study of a table that is too large for one memory, on a Dask cluster.

The columns are typed and the model chosen on a sample. Its fit reads every row, piece by piece.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from separatrix.design.cluster import Batches, gathered
from separatrix.io.kinds import Kind
from separatrix.io.readers.partitions import Partition
from separatrix.io.readers.several import in_order_of
from separatrix.io.readers.sources import stacked
from separatrix.io.table import Style, Table, TableError
from separatrix.model_selection.folds import fresh
from separatrix.runtime.arrays import Array, Floats, Indices
from separatrix.tabular.encoding import encode
from separatrix.tabular.evaluation import HeldOutFile, Tested
from separatrix.tabular.examples import Examples, Roles, examples_of, read_times, read_weights
from separatrix.tabular.families import Candidate
from separatrix.tabular.metrics import Predictions, assess, joined
from separatrix.tabular.model import TableModel
from separatrix.tabular.predictor import Predictor
from separatrix.tabular.splitting import TEST_PARTS, are_common, fingerprints
from separatrix.tabular.targets import MOST_CLASSES, read_known_target, unlabelled
from separatrix.tabular.unpenalised import naming_terms

_SAMPLE_ROWS, _SAMPLE_CELLS = 200_000, 5 * 10**6
_CLASS_ROWS = 2000  # that the sample takes of a rare class
_MOST_TEST_ROWS = 10**6


def _chances(values: Array, seed: int) -> Floats:
    """Uniform between 0 and 1, and the same for equal values on any worker."""
    return pd.util.hash_array(pd.util.hash_array(values) + np.uint64(seed)) / 2.0**64


@dataclass(frozen=True)
class _Source:
    roles: Roles
    style: Style
    seed: int

    def labelled(self, piece: Partition, names: list[str] | None = None) -> Iterator[Table]:
        for table in piece.tables(replace(self.style), names):
            is_kept = ~unlabelled(table, table.find(str(self.roles.target)))
            if self.roles.time is not None:
                is_kept &= ~np.isnan(read_times(table, table.find(self.roles.time)))
            if is_kept.any():
                yield table if is_kept.all() else table.take(np.flatnonzero(is_kept))

    def census(self, piece: Partition) -> Counter[str | None]:
        """The rows of each class. None stands for any value of a target that has many."""
        counts, target = Counter[str | None](), str(self.roles.target)
        for table in self.labelled(piece, [*filter(None, (target, self.roles.time))]):
            column = table.find(target)
            if pc.count_distinct(column.cells).as_py() > MOST_CLASSES:
                counts[None] += len(table)
            else:
                keys, codes, _ = column.levels
                counts.update(dict(zip(keys, np.bincount(codes).tolist(), strict=True)))
        return counts

    def rates(self, table: Table, usual: float, rare: dict[Any, float]) -> Floats:
        if not rare:
            return np.full(len(table), usual)
        keys, codes, _ = table.find(str(self.roles.target)).levels
        return np.array([rare.get(key, usual) for key in keys])[codes]

    def sample(self, usual: float, rare: dict[Any, float], piece: Partition) -> list[Table]:
        return [
            table.take(np.flatnonzero(draws < self.rates(table, usual, rare)))
            for table in self.labelled(piece)
            for draws in [_chances(table.numbers, self.seed + 1)]
        ]

    def weights(self, table: Table) -> Floats:
        if self.roles.weights is None:
            return np.ones(len(table))
        return read_weights(table, table.find(self.roles.weights), may_be_zero=True)


class _Holdout(NamedTuple):
    """A rule for the test rows, which each row follows by itself."""

    source: _Source
    kinds: list[Kind]
    common: Array  # the fingerprints of equal rows that are no copies
    cutoff: float = 0.0

    @classmethod
    def of(cls, source: _Source, share: float, examples: Examples, kinds: list[Kind]) -> "_Holdout":
        prints, sizes = np.unique(fingerprints(examples.table, kinds), return_counts=True)
        rule = cls(source, kinds, prints[are_common(sizes)])
        ranks = rule.ranks(examples.table)
        cutoff = np.quantile(ranks, 1 - share, weights=examples.weights, method="inverted_cdf")
        later = ranks[ranks > cutoff]
        return rule._replace(cutoff=later.min() if len(later) else cutoff)

    def copies(self, table: Table) -> Array:
        prints = fingerprints(table, self.kinds)
        return np.where(np.isin(prints, self.common), table.numbers.astype(np.uint64), prints)

    def units(self, table: Table) -> Array:
        if self.source.roles.group is None:
            return self.copies(table)
        keys, codes, _ = table.find(self.source.roles.group).levels
        names, own = np.array(keys, object), table.numbers.astype(np.uint64)
        return np.where((names == "")[codes], own, pd.util.hash_array(names)[codes])

    def ranks(self, table: Table) -> Floats:
        if self.source.roles.time is None:
            return _chances(self.units(table), self.source.seed)
        return read_times(table, table.find(self.source.roles.time))

    def is_test(self, table: Table) -> Array:
        return self.ranks(table) >= self.cutoff

    def trained_on(self, copies: Array, piece: Partition) -> Array:
        """Those of these that the piece's training rows have."""
        own = [self.copies(each)[~self.is_test(each)] for each in self.source.labelled(piece)]
        return np.intersect1d(copies, np.concatenate([copies[:0], *own]))


def _encoded(
    source: _Source, model: TableModel, factors: Floats, holdout: _Holdout | None, piece: Partition
) -> Iterator[tuple[Any, Array, Floats]]:
    """The features, targets and weights of the piece's training rows."""
    for table in source.labelled(piece):
        y: Array = read_known_target(table, table.find(model.target_), model)
        weights = source.weights(table) * (factors[y] if model.n_classes_ else factors)
        rows = np.flatnonzero(weights if holdout is None else weights * ~holdout.is_test(table))
        yield encode(model.encoders_, table, rows, "F"), y[rows], weights[rows]


def _guess(
    model: TableModel, holdout: _Holdout, piece: Partition
) -> list[tuple[Predictions, Array, Array]]:
    found, source = [], holdout.source
    for whole in source.labelled(piece):
        if len(rows := np.flatnonzero(source.weights(whole) * holdout.is_test(whole))):
            table, predictor = whole.take(rows), Predictor(model)
            truth = read_known_target(table, table.find(model.target_), model)
            guesses = predictor.guesses(table, truth, source.weights(table))
            found.append((guesses, holdout.units(table), holdout.copies(table)))
    return found


def _test(
    model: TableModel, holdout: _Holdout, pieces: list[Partition], note: Callable[[str], None]
) -> tuple[Tested, int]:
    """With the number of rows held out."""
    found = (each for some in gathered(partial(_guess, model, holdout), pieces) for each in some)
    parts, *columns = zip(*found, strict=True)
    guesses, (units, copies) = joined(parts), map(np.concatenate, columns)
    if holdout.source.roles.group is not None:  # a row's copy may lie in another group
        seen = gathered(partial(holdout.trained_on, np.unique(copies)), pieces)
        is_new = ~np.isin(copies, np.concatenate(seen))
        if is_new.mean() < 0.1:
            note("Equal rows in different groups were taken for separate cases: there are so many.")
        elif not is_new.all():
            note(f"Test rows that repeat a training row were left out: {(~is_new).sum():,}.")
            arrays = (None if each is None else each[is_new] for each in guesses[:4])
            guesses, units = Predictions._make((*arrays, *guesses[4:])), units[is_new]
    scores = assess(guesses, Predictor(model).constant(guesses), pd.factorize(units)[0])
    return (scores, guesses), len(copies)


def _draw(source: _Source, pieces: list[Partition], model: TableModel) -> tuple[Examples, int]:
    """A sample, and how many rows have a target in all."""
    counts = sum(gathered(source.census, pieces), Counter[str | None]())
    if not (n_rows := counts.total()):
        raise TableError(f"Column {source.roles.target!r} is empty.")
    size = np.clip(_SAMPLE_CELLS // pieces[0].width, 10_000, _SAMPLE_ROWS)
    usual, least = min(1.0, size / n_rows), min(_CLASS_ROWS, size / 4 / len(counts))
    rare = {key: min(1.0, least / count) for key, count in counts.items() if count * usual < least}
    rare = {} if None in counts or model.task == "regression" or usual == 1 else rare
    drawn = [t for each in gathered(partial(source.sample, usual, rare), pieces) for t in each]
    table = stacked([in_order_of(drawn[0], each) for each in drawn])
    # What the sample shows of decimals and dates then holds for every piece.
    table.files, table.style = sorted({each.files[0] for each in drawn}), source.style
    examples = examples_of(model, table, *source.roles)
    if rare:
        examples.weights = source.weights(table) * usual / source.rates(table, usual, rare)
    return examples, n_rows


def _fitter(
    source: _Source, pieces: list[Partition], model: TableModel, examples: Examples, rows: Indices
) -> Callable[[_Holdout | None], None]:
    """Choose a model on these rows of the sample. What is returned fits it to the whole."""
    best: Candidate = model.tune(examples, rows)
    estimator, factors = best.model, model.weight_factors(examples, rows)
    n_rows = sum(piece.n_rows for piece in pieces)
    if best.name == "lasso" and "alpha" not in (model.settings or {}):
        # As for the others, the penalty keeps its weight against the summed loss.
        estimator = fresh(estimator, alpha=estimator.alpha * len(rows) / n_rows)
        model.settings_ = best.settings | {"alpha": estimator.alpha}

    def fit(holdout: _Holdout | None) -> None:
        read = partial(_encoded, source, model, factors, holdout)
        batches = Batches(
            read, pieces, (n_rows, len(model.means_)), sum(each.n_batches for each in pieces)
        )
        with naming_terms(model.encoders_):
            model.estimator_ = fresh(estimator).fit(batches, np.empty(0))
        model.means_ = model.estimator_.feature_means_

    return fit


def study_at_scale(
    model: TableModel,
    pieces: list[Partition],
    roles: Roles,
    style: Style,
    test: HeldOutFile | None,
    announce: Callable[[str], None],
) -> tuple[Examples, Tested]:
    """The sample, and the test."""
    source = _Source(roles, style, model.random_state or 0)
    examples, n_rows = _draw(source, pieces, model)
    table, rows = examples.table, examples.rows
    is_linear_svr = model.model == "linear-svm" and examples.target.classes is None
    if is_linear_svr or model.model in ("rbf-svm", "knn", "sgd"):
        raise TableError(
            f"Model {model.model!r} needs all of its rows in one memory. Use --model auto, or give "
            "it one file with a sample of the rows."
        )
    if blank := sum(piece.n_rows for piece in pieces) - n_rows:
        needed = " or no ".join(map(repr, filter(None, (examples.target.name, roles.time))))
        table.note(f"Rows with no {needed} were left out: {blank:,}.")
    if len(table) < n_rows:
        table.note(f"Columns were typed, and the model chosen, on a sample of {len(table):,} rows.")
    if test is not None:
        test.check(model, examples)
        _fitter(source, pieces, model, examples, rows)(None)
        found, guesses = test.score(model, examples, roles)
        return examples, (found | {"training_rows": n_rows, "saved_rows": n_rows}, guesses)
    share = min(1 / TEST_PARTS, _MOST_TEST_ROWS / n_rows)
    holdout = _Holdout.of(source, share, examples, examples.kinds(model, rows))
    is_test = holdout.is_test(table)[rows]
    fit = _fitter(
        source, pieces, model, examples, examples.splitter.checked(rows[~is_test], rows[is_test])[0]
    )
    announce("Fitting on the cluster")
    fit(holdout)
    (found, guesses), n_held = _test(model, holdout, pieces, table.note)
    announce("Refitting on all rows")
    fit(None)
    counts = {"training_rows": n_rows - n_held, "saved_rows": n_rows}
    return examples, (found | counts, guesses)
