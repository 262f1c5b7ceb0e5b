"""A table that is too large for one memory is studied on a Dask cluster.

The columns are typed and the model chosen on a sample. Its fit then reads every partition.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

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
from separatrix.runtime.arrays import Array, Floats, Indices, Matrix
from separatrix.tabular.additive_at_scale import fit_batches
from separatrix.tabular.candidates import ADDITIVE, MEAN_LOSS
from separatrix.tabular.encoding import encode
from separatrix.tabular.examples import Examples, Roles, examples_of, read_times, read_weights
from separatrix.tabular.links import Calibration
from separatrix.tabular.metrics import Predictions, joined
from separatrix.tabular.model import TableModel
from separatrix.tabular.named import Named
from separatrix.tabular.predictor import Predictor
from separatrix.tabular.request import request_of
from separatrix.tabular.splitting import MANY_COPIES, TEST_PARTS, are_common, fingerprints
from separatrix.tabular.study import Study, Tested
from separatrix.tabular.targets import MOST_CLASSES, are_counts, read_known_target, unlabelled
from separatrix.tabular.unpenalised import naming_terms
from separatrix.terms.base import Term

_SAMPLE_ROWS, _SAMPLE_CELLS = 200_000, 5 * 10**6
_CLASS_ROWS = 2000  # The sample takes this many rows of a rare class.
_FEW_ROWS = 1000  # So many tell a solver the size of its rounding errors.
_MOST_TEST_ROWS = 10**6
_IN_ONE_MEMORY = ("rbf-svm", "knn", "sgd", "huber", "quantile")

_TestRows = tuple[Predictions, Array, Array]  # They come with their units and their copies.


def _uniform(values: Array, seed: int) -> Floats:
    """Return numbers that are uniform between 0 and 1, and equal for equal values on any worker."""
    return pd.util.hash_array(pd.util.hash_array(values) + np.uint64(seed)) / 2.0**64


class _Source(NamedTuple):
    """A source is all that a worker needs to read a partition's labelled rows."""

    roles: Roles
    style: Style
    seed: int

    def labelled(self, partition: Partition, names: list[str] | None = None) -> Iterator[Table]:
        for table in partition.tables(replace(self.style), names):
            is_kept = ~unlabelled(table, table.find(str(self.roles.target)))
            if self.roles.time is not None:
                is_kept &= ~np.isnan(read_times(table, table.find(self.roles.time)))
            if is_kept.any():
                yield table if is_kept.all() else table.take(np.flatnonzero(is_kept))

    def census(self, partition: Partition) -> Counter[str | None]:
        """Count the rows of each class. None stands for any value of a target that has many."""
        counts, target = Counter[str | None](), str(self.roles.target)
        for table in self.labelled(partition, [*filter(None, (target, self.roles.time))]):
            column = table.find(target)
            if pc.count_distinct(column.cells).as_py() > MOST_CLASSES:
                counts[None] += len(table)
            else:
                keys, codes, _ = column.levels
                counts.update(dict(zip(keys, np.bincount(codes).tolist(), strict=True)))
        return counts

    def rates(self, table: Table, usual: float, rare: dict[str | None, float]) -> Floats:
        """Return each row's probability of being drawn for the sample."""
        if not rare:
            return np.full(len(table), usual)
        keys, codes, _ = table.find(str(self.roles.target)).levels
        return np.array([rare.get(key, usual) for key in keys])[codes]

    def sample(self, usual: float, rare: dict[str | None, float], part: Partition) -> list[Table]:
        drawn = []
        for table in self.labelled(part):
            is_drawn = _uniform(table.numbers, self.seed + 1) < self.rates(table, usual, rare)
            drawn.append(table.take(np.flatnonzero(is_drawn)))
        return drawn

    def weights(self, table: Table) -> Floats:
        if self.roles.weights is None:
            return np.ones(len(table))
        return read_weights(table, table.find(self.roles.weights), may_be_zero=True)


class _Holdout(NamedTuple):
    """A holdout is a rule for the test rows, which each row follows by itself."""

    source: _Source
    kinds: list[Kind]
    common: Array  # Equal rows with these fingerprints are no copies.
    cutoff: float = 0.0

    def copies(self, table: Table) -> Array:
        hashes = fingerprints(table, self.kinds)
        return np.where(np.isin(hashes, self.common), table.numbers.astype(np.uint64), hashes)

    def units(self, table: Table) -> Array:
        if self.source.roles.group is None:
            return self.copies(table)
        keys, codes, _ = table.find(self.source.roles.group).levels
        names, own = np.array(keys, object), table.numbers.astype(np.uint64)
        return np.where((names == "")[codes], own, pd.util.hash_array(names)[codes])

    def ranks(self, table: Table) -> Floats:
        if self.source.roles.time is None:
            return _uniform(self.units(table), self.source.seed)
        return read_times(table, table.find(self.source.roles.time))

    def is_test(self, table: Table) -> Array:
        return self.ranks(table) >= self.cutoff

    def trained_on(self, copies: Array, partition: Partition) -> Array:
        """Return those of the copies that the partition's training rows have."""
        own = [self.copies(each)[~self.is_test(each)] for each in self.source.labelled(partition)]
        return np.intersect1d(copies, np.concatenate([copies[:0], *own]))

    def predicted(self, model: TableModel, partition: Partition) -> list[_TestRows]:
        found = []
        for whole in self.source.labelled(partition):
            if len(rows := np.flatnonzero(self.source.weights(whole) * self.is_test(whole))):
                table = whole.take(rows)
                truth = read_known_target(table, table.find(model.target_), model)
                predictions = Predictor(model).predictions(table, truth, self.source.weights(table))
                found.append((predictions, self.units(table), self.copies(table)))
        return found


def _training(
    source: _Source, model: TableModel, factors: Floats, holdout: _Holdout | None, part: Partition
) -> Iterator[tuple[Table, Indices, Array, Floats]]:
    """Yield a partition's tables, with their training rows and those rows' targets and weights."""
    for table in source.labelled(part):
        y = read_known_target(table, table.find(model.target_), model)
        weights = source.weights(table) * (factors[y] if model.n_classes_ else factors)
        rows = np.flatnonzero(weights if holdout is None else weights * ~holdout.is_test(table))
        yield table, rows, y[rows], weights[rows]


def _encoded(
    read: Callable[[Partition], Iterator[tuple[Table, Indices, Array, Floats]]],
    terms: list[Term],
    part: Partition,
) -> Iterator[tuple[Matrix, Array, Floats]]:
    return ((encode(terms, table, rows, "F"), y, weights) for table, rows, y, weights in read(part))


@dataclass
class ClusterStudy(Study):
    """A cluster study's examples are a sample, and its fits and tests go to the current cluster."""

    partitions: list[Partition]

    def _read(self) -> tuple[Table, int]:
        self._n_rows = sum(each.n_rows for each in self.partitions)
        return next(self.partitions[0].tables(self.style)), self._n_rows

    def _examples(self, table: Table) -> Examples:
        self._source = _Source(self.roles, self.style, self.model.random_state or 0)
        counts = sum(gathered(self._source.census, self.partitions), Counter[str | None]())
        self._n_labelled = counts.total()
        if not self._n_labelled:
            raise TableError(f"Column {self.roles.target!r} is empty.")
        examples, name = self._sample(counts), request_of(self.model).name
        if name in _IN_ONE_MEMORY and self.model.model == "auto":
            self.model.model = ADDITIVE  # Of a quantile's candidates, only this needs just sums.
        elif name in _IN_ONE_MEMORY or (name == "linear-svm" and not examples.n_classes):
            raise TableError(
                f"Model {name!r} needs all of its rows in one memory. Use --model auto, or give "
                "it one file with a sample of the rows."
            )
        note = examples.table.note
        if blank := self._n_rows - self._n_labelled:
            needed = map(repr, filter(None, (examples.target.name, self.roles.time)))
            note(f"Rows with no {' or no '.join(needed)} were left out: {blank:,}.")
        if (size := len(examples.table)) < self._n_labelled:
            note(f"Columns were typed, and the model chosen, on a sample of {size:,} rows.")
        return examples

    def _sample(self, counts: Counter[str | None]) -> Examples:
        """Draw a sample in which rare classes have more rows, each of less weight."""
        source = self._source
        size = np.clip(_SAMPLE_CELLS // self.partitions[0].width, 10_000, _SAMPLE_ROWS)
        usual, least = min(1.0, size / counts.total()), min(_CLASS_ROWS, size / 4 / len(counts))
        rare = {key: min(1.0, least / n) for key, n in counts.items() if n * usual < least}
        rare = {} if usual == 1 or self._has_numbers(counts) else rare
        drawn = list(chain(*gathered(partial(source.sample, usual, rare), self.partitions)))
        table = stacked([in_order_of(drawn[0], each) for each in drawn])
        # What the sample shows of decimals and dates then holds for every partition.
        table.files, table.style = sorted({each.files[0] for each in drawn}), self.style
        examples = examples_of(self.model, table, *self.roles)
        if rare:
            examples.weights = source.weights(table) * usual / source.rates(table, usual, rare)
        return examples

    def _has_numbers(self, counts: Counter[str | None]) -> bool:
        """Return whether the census, or the model, shows that the target is not classes."""
        if None in counts or self.model.task == "regression":
            return True
        if self.model.task is None and all(str(key).isdecimal() for key in counts):
            values, sizes = np.transpose(sorted((float(str(key)), n) for key, n in counts.items()))
            if are_counts(values, sizes):
                return True
        return request_of(self.model).needs_numbers

    def _tune(self, examples: Examples, rows: Indices) -> None:
        best = self.model.tune(examples, rows)
        self._estimator = Named.of(self.model, examples.table).estimator(
            best.model, self.model.encoders_
        )
        self._best, self._factors = best, self.model.weight_factors(examples, rows)
        self._few = examples.table, rows[:_FEW_ROWS], examples.target.values[rows[:_FEW_ROWS]]
        if best.name in MEAN_LOSS and "alpha" not in (self.model.settings or {}):
            # As for the others, the penalty keeps its weight against the summed loss.
            self._estimator.alpha *= len(rows) / self._n_rows
            self.model.settings_ = best.settings | {"alpha": self._estimator.alpha}

    def _fit(self, holdout: _Holdout | None) -> None:
        model, n_batches = self.model, sum(each.n_batches for each in self.partitions)
        read = partial(_training, self._source, model, self._factors, holdout)
        shape = self._n_rows, len(model.means_)
        if (plan := self._best.plan) is not None:
            batches = Batches(read, self.partitions, shape, n_batches)
            model.estimator_ = fit_batches(
                self._estimator, plan, model.estimator_, batches, self._few
            )
            model.link_ = Calibration(1.0, np.zeros(1), *model.estimator_.limits_)
            model.spreads_ = model.estimator_.feature_spreads_
        else:
            batches = Batches(
                partial(_encoded, read, model.encoders_), self.partitions, shape, n_batches
            )
            with naming_terms(model.encoders_, model.n_classes_ > 0):
                model.estimator_ = fresh(self._estimator).fit(batches, np.empty(0))
        model.means_ = model.estimator_.feature_means_

    def _fit_to_all(self, examples: Examples) -> None:
        self._tune(examples, examples.rows)
        self._fit(None)

    def _counts(self, test: Table, examples: Examples, kinds: list[Kind]) -> dict[str, int]:
        return {"training_rows": self._n_labelled, "saved_rows": self._n_labelled}

    def _holdout(self, examples: Examples) -> _Holdout:
        """Return the rule that holds out a fifth of the rows, or a million if that is fewer."""
        kinds = examples.kinds(self.model, examples.rows)
        hashes, sizes = np.unique(fingerprints(examples.table, kinds), return_counts=True)
        rule = _Holdout(self._source, kinds, hashes[are_common(sizes)])
        ranks = rule.ranks(examples.table)
        share = min(1 / TEST_PARTS, _MOST_TEST_ROWS / self._n_labelled)
        cutoff = np.quantile(ranks, 1 - share, weights=examples.weights, method="inverted_cdf")
        later = ranks[ranks > cutoff]
        return rule._replace(cutoff=later.min() if len(later) else cutoff)

    def _test_on_a_fifth(self, examples: Examples) -> Tested:
        holdout, rows, note = self._holdout(examples), examples.rows, examples.table.note
        is_test = holdout.is_test(examples.table)[rows]
        self._tune(examples, examples.splitter.checked(rows[~is_test], rows[is_test])[0])
        self.announce("Fitting on the cluster")
        self._fit(holdout)
        batches = chain(*gathered(partial(holdout.predicted, self.model), self.partitions))
        parts, *columns = zip(*batches, strict=True)
        predictions, (units, copies) = joined(parts), map(np.concatenate, columns)
        if self.roles.group is not None:  # A row's copy may lie in another group.
            seen = gathered(partial(holdout.trained_on, np.unique(copies)), self.partitions)
            is_new = ~np.isin(copies, np.concatenate(seen))
            if is_new.mean() < 0.1:
                note(MANY_COPIES)
            elif not is_new.all():
                note(f"Test rows that repeat a training row were left out: {(~is_new).sum():,}.")
                predictions, units = predictions.take(is_new), units[is_new]
        found = Predictor(self.model).scores(predictions, pd.factorize(units)[0])
        self.announce("Refitting on all rows")
        if self._best.plan is not None:  # The test rows may bring later times, or another class.
            self._best = self.model.refit(self._best, examples, rows)
        self._fit(None)
        counts = {"training_rows": self._n_labelled - len(copies), "saved_rows": self._n_labelled}
        return found | counts, predictions
