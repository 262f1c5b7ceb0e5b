"""The fit and the scores of each candidate on each split, recorded as scikit-learn does."""

import copy
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain, product
from traceback import format_exc
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.parallel import Parallel, delayed

from separatrix._compat import sklearn_search
from separatrix._compat.sklearn import check_method_params, safe_split
from separatrix._compat.sklearn_search import Record, Scorer
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.model_selection.candidates import Candidate, Plan
from separatrix.model_selection.cross_validation import Fold, Metadata, Split, cross_validate
from separatrix.model_selection.folds import fresh
from separatrix.model_selection.scores import HeldOut, reads_only_predictions
from separatrix.runtime.arrays import Indices, MatrixLike
from separatrix.runtime.progress import FitCounter

if TYPE_CHECKING:
    from distributed import Client

Keyed = tuple[tuple[int, int], Record]  # It has the numbers of its candidate and its split first.


@dataclass(frozen=True)
class Evaluator:
    """The rows, the scorer and the settings that every fit of a search has in common."""

    X: MatrixLike
    y: ArrayLike | None
    scorer: Scorer
    fit_metadata: Metadata
    score_metadata: Metadata
    error_score: float | str = np.nan
    scores_training: bool = False
    n_jobs: int | None = None
    pre_dispatch: int | str = "all"

    def run(
        self, plan: Plan, splits: list[Split], counter: FitCounter, client: Client | None = None
    ) -> list[Record]:
        """Return the records by candidate and then by split, and report any fits that failed."""
        tasks = [(paths, k) for paths in plan.families for k in range(len(splits))]
        if client is None:
            folds = (_SearchFold(self, paths, k, splits[k]) for paths, k in tasks)
            paths = chain.from_iterable(cross_validate(folds, self.n_jobs, counter))
            found = dict(chain.from_iterable(paths))
        else:
            from separatrix.model_selection.on_cluster import spread

            found = dict(spread(client, _run_path, self, tasks, splits, counter))
        if others := list(product(plan.others, range(len(splits)))):
            jobs = (self._alone(each.whole, *splits[k]) for each, k in others)
            alone = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch)(jobs)
            found.update(zip([(each.number, k) for each, k in others], alone, strict=True))
            counter.advance(len(others))
        records = [found[key] for key in sorted(found)]
        sklearn_search.report_fit_failures(records, self.error_score)
        return records

    def _alone(self, estimator: BaseEstimator, train: Indices, test: Indices) -> object:
        """Return the job in which scikit-learn fits and scores another library's estimator."""
        return delayed(sklearn_search.fit_and_score)(
            clone(estimator),
            self.X,
            self.y,
            scorer=self.scorer,
            train=train,
            test=test,
            verbose=0,
            parameters=None,
            fit_params=self.fit_metadata,
            score_params=self.score_metadata,
            return_train_score=self.scores_training,
            return_times=True,
            error_score=self.error_score,
        )

    def failure(self) -> Record:
        """Return the record of the exception being handled, or raise it if `error_score` asks."""
        if isinstance(self.error_score, str):
            raise
        named, score = sklearn_search.unwrap(self.scorer), self.error_score
        scores = dict.fromkeys(named, score) if isinstance(named, dict) else score
        record = {"fit_error": format_exc(), "fit_time": 0.0, "score_time": 0.0}
        return record | {f"{side}_scores": copy.copy(scores) for side in self.sides}

    @property
    def sides(self) -> tuple[str, ...]:
        """The sides of each split that are scored."""
        return ("test", "train") if self.scores_training else ("test",)


def _run_path(evaluator: Evaluator, path: list[Candidate], k: int, split: Split) -> list[Keyed]:
    return _SearchFold(evaluator, [path], k, split).run(FitCounter())[0]


class _SearchFold(Fold[Candidate, Keyed]):
    """One split's rows, put through the steps that a family of candidates has in common.

    Those steps are fitted on the training rows alone.
    """

    def __init__(
        self, evaluator: Evaluator, paths: list[list[Candidate]], k: int, split: Split
    ) -> None:
        self._evaluator, self.paths, self._k = evaluator, paths, k
        self._whole = paths[0][0].whole
        self._is_pipeline = self._whole is not paths[0][0].model
        self._rows = dict(zip(("train", "test"), split, strict=True))
        self._steps: list[tuple[str, BaseEstimator]] = []
        self._held_out: dict[str, HeldOut] = {}
        self._failure: Record | None = None
        settings = (value for path in paths for each in path for value in vars(each.model).values())
        has_function = any(map(callable, settings))
        self.is_thread_safe = reads_only_predictions(evaluator.scorer) and not has_function
        self._is_prepared = False
        if self._is_pipeline:
            self._prepare()  # A pipeline's steps may not be safe on another thread.

    def fitter(self, first: Candidate) -> AbstractContextManager[PathFitter]:
        if not self._is_prepared:
            self._prepare()
        metadata = dict(self._fit_metadata)
        held_out = tuple(each.X for each in self._held_out.values())
        given = Given(self._X, self._y, metadata.pop("sample_weight", None), True, held_out)
        return nullcontext(PathFitter(given, **metadata))

    def evaluate(self, fitter: PathFitter, candidate: Candidate) -> Keyed:
        key = candidate.number, self._k
        if self._failure:
            return key, copy.deepcopy(self._failure)
        started, n_fits = time.perf_counter(), sum(map(len, self.paths))
        try:
            model = fitter.fit(fresh(candidate.model))
        except Exception:
            return key, self._evaluator.failure()
        fitted = time.perf_counter()
        record = {"fit_error": None, "fit_time": fitted - started + self._seconds / n_fits}
        for side in self._evaluator.sides:
            record[f"{side}_scores"] = self._score(candidate, model, side)
            record.setdefault("score_time", time.perf_counter() - fitted)
        return key, record

    def _take(self, side: str) -> tuple[Any, Any]:
        columns = self._rows["train"] if side == "test" else None
        evaluator = self._evaluator
        return safe_split(self._whole, evaluator.X, evaluator.y, self._rows[side], columns)

    def _metadata(self, metadata: Metadata, side: str) -> Metadata:
        return metadata and check_method_params(self._evaluator.X, metadata, self._rows[side])

    def _prepare(self) -> None:
        evaluator, started = self._evaluator, time.perf_counter()
        self._is_prepared = True
        self._X, self._y = self._take("train")
        self._fit_metadata = self._metadata(evaluator.fit_metadata, "train")
        if self._is_pipeline:
            try:
                self._fit_steps()
            except Exception:
                self._failure = evaluator.failure()
                return
        self._seconds = time.perf_counter() - started
        for side in evaluator.sides if reads_only_predictions(evaluator.scorer) else ():
            X, y = (self._X, self._y) if side == "train" and not self._steps else self._take(side)
            metadata = self._metadata(evaluator.score_metadata, side)
            with suppress(Exception):  # It will fail again in the scorer, which reports it.
                self._held_out[side] = HeldOut(self._transform(X), y, metadata)

    def _fit_steps(self) -> None:
        pipeline = self._whole
        name, own = (
            pipeline.steps[-1][0],
            sklearn_search.last_step_metadata(pipeline, self._fit_metadata),
        )
        if len(pipeline.steps) > 1:
            front = clone(pipeline[:-1])
            theirs = {k: v for k, v in self._fit_metadata.items() if k.split("__")[0] != name}
            self._X, self._steps = front.fit_transform(self._X, self._y, **theirs), front.steps
        self._fit_metadata = own

    def _transform(self, X: MatrixLike) -> MatrixLike:
        for _, step in self._steps:
            X = X if step is None or isinstance(step, str) else step.transform(X)
        return X

    def _score(self, candidate: Candidate, model: BaseEstimator, side: str) -> Any:
        evaluator = self._evaluator
        if side in self._held_out:
            return self._held_out[side].score(model, evaluator.scorer, evaluator.error_score)
        if self._is_pipeline:
            pipeline = copy.copy(candidate.whole)
            pipeline.steps = [*self._steps, (pipeline.steps[-1][0], model)]
            model = pipeline
        # A user's scorer, or a step, may change X in place: it gets its own.
        own = HeldOut(*self._take(side), self._metadata(evaluator.score_metadata, side))
        return own.score(model, evaluator.scorer, evaluator.error_score)
