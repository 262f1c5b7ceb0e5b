"""Fitting and scoring each candidate on each fold, with results as scikit-learn records them."""

import copy
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from traceback import format_exc
from typing import Any

from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from separatrix._compat.sklearn import check_method_params, safe_split
from separatrix._compat.sklearn_search import MultimetricScorer, fit_and_score
from separatrix.estimators.base.path import Given, PathFitter
from separatrix.model_selection.candidates import Candidate, Plan
from separatrix.model_selection.cross_validation import Fold, cross_validate
from separatrix.model_selection.folds import fresh
from separatrix.model_selection.scores import HeldOut, reads_only_predictions
from separatrix.runtime.progress import Tally

Cell = dict[str, Any]
Split = tuple[Any, Any]


@dataclass(frozen=True)
class Trial:
    """What every cell of a search has in common."""

    X: Any
    y: Any
    scorer: Any
    fit_parameters: dict[str, Any]
    score_parameters: dict[str, Any]
    error_score: Any
    scores_training: bool

    def run(
        self,
        estimator: Any,
        grid: list[dict[str, Any]],
        plan: Plan,
        splits: list[Split],
        n_jobs: int | None,
        pre_dispatch: Any,
        tally: Tally,
        client: Any = None,
    ) -> list[Cell]:
        """Candidate by candidate, and within each fold by fold. `client` is a Dask cluster's."""
        places = [(paths, k) for paths in plan.families for k in range(len(splits))]
        if client is None:
            folds = (_SearchFold(self, paths, splits[k]) for paths, k in places)
            walked = [*map(_by_number, cross_validate(folds, n_jobs, tally))]
        else:
            from separatrix.model_selection.on_cluster import spread

            walked = spread(client, Trial.walk, self, places, splits, tally)
        cells = {
            (number, k): cell
            for (_, k), found in zip(places, walked, strict=True)
            for number, cell in found.items()
        }
        others = [(number, k) for number in plan.foreign for k in range(len(splits))]
        if others:
            jobs = (self._alone(estimator, grid[number], splits[k]) for number, k in others)
            cells.update(
                zip(others, Parallel(n_jobs, pre_dispatch=pre_dispatch)(jobs), strict=True)
            )
            tally.advance(len(others))
        return [cells[place] for place in sorted(cells)]

    def walk(self, paths: list[list[Candidate]], split: Split) -> dict[int, Cell]:
        return _by_number(_SearchFold(self, paths, split).run(Tally()))

    def _alone(self, estimator: Any, parameters: dict[str, Any], split: Split) -> Any:
        return delayed(fit_and_score)(
            clone(estimator),
            self.X,
            self.y,
            scorer=self.scorer,
            train=split[0],
            test=split[1],
            verbose=0,
            parameters=parameters,
            fit_params=self.fit_parameters,
            score_params=self.score_parameters,
            return_train_score=self.scores_training,
            return_times=True,
            error_score=self.error_score,
        )

    def failure(self) -> Cell:
        """For the exception being handled."""
        if isinstance(self.error_score, str):
            raise
        scores = self.error_score
        if isinstance(self.scorer, MultimetricScorer):
            scores = dict.fromkeys(self.scorer._scorers, scores)
        cell = {"fit_error": format_exc(), "fit_time": 0.0, "score_time": 0.0}
        return cell | {f"{part}_scores": copy.copy(scores) for part in self.parts}

    @property
    def parts(self) -> tuple[str, ...]:
        return ("test", "train") if self.scores_training else ("test",)


def _by_number(paths: list[list[tuple[int, Cell]]]) -> dict[int, Cell]:
    return {number: cell for path in paths for number, cell in path}


class _SearchFold(Fold[Candidate, tuple[int, Cell]]):
    """One split's rows, put through the steps that a family of candidates has in common.

    Those steps are fitted on the training rows alone.
    """

    def __init__(self, trial: Trial, paths: list[list[Candidate]], split: Split) -> None:
        self._trial, self.paths, self._example = trial, paths, paths[0][0]
        self._rows = dict(zip(("train", "test"), split, strict=True))
        self._steps: list[Any] = []
        self._held_out: dict[str, HeldOut] = {}
        self._failure: Cell | None = None
        settings = (value for path in paths for each in path for value in vars(each.model).values())
        self.is_thread_safe = reads_only_predictions(trial.scorer) and not any(
            map(callable, settings)
        )
        self._is_prepared = False
        if self._example.whole is not self._example.model:
            self._prepare()  # A pipeline's steps may not be safe on another thread.

    def fitter(self, first: Candidate) -> AbstractContextManager[PathFitter]:
        if not self._is_prepared:
            self._prepare()
        parameters = dict(self._parameters)
        held_out = tuple(each.X for each in self._held_out.values())
        given = Given(self._X, self._y, parameters.pop("sample_weight", None), True, held_out)
        return nullcontext(PathFitter(given, **parameters))

    def evaluate(self, fitter: PathFitter, candidate: Candidate) -> tuple[int, Cell]:
        if self._failure:
            return candidate.number, copy.deepcopy(self._failure)
        started, n_sharers = time.perf_counter(), sum(map(len, self.paths))
        try:
            model = fitter.fit(fresh(candidate.model))
        except Exception:
            return candidate.number, self._trial.failure()
        fitted = time.perf_counter()
        cell = {"fit_error": None, "fit_time": fitted - started + self._seconds / n_sharers}
        for part in self._trial.parts:
            cell[f"{part}_scores"] = self._score(candidate, model, part)
            cell.setdefault("score_time", time.perf_counter() - fitted)
        return candidate.number, cell

    def _take(self, part: str) -> tuple[Any, Any]:
        columns = self._rows["train"] if part == "test" else None
        trial = self._trial
        return safe_split(self._example.whole, trial.X, trial.y, self._rows[part], columns)

    def _metadata(self, parameters: dict[str, Any], part: str) -> dict[str, Any]:
        return parameters and check_method_params(self._trial.X, parameters, self._rows[part])

    def _prepare(self) -> None:
        trial, started = self._trial, time.perf_counter()
        self._is_prepared = True
        self._X, self._y = self._take("train")
        self._parameters = self._metadata(trial.fit_parameters, "train")
        if self._example.whole is not self._example.model:
            try:
                self._fit_steps()
            except Exception:
                self._failure = trial.failure()
                return
        self._seconds = time.perf_counter() - started
        for part in trial.parts if reads_only_predictions(trial.scorer) else ():
            X, y = (self._X, self._y) if part == "train" and not self._steps else self._take(part)
            metadata = self._metadata(trial.score_parameters, part)
            with suppress(Exception):  # it will fail again in the scorer, which reports it
                self._held_out[part] = HeldOut(self._transform(X), y, metadata)

    def _fit_steps(self) -> None:
        pipeline = self._example.whole
        pipeline._validate_steps()
        name = pipeline.steps[-1][0]
        own = pipeline._check_method_params("fit", self._parameters)[name]["fit"]
        if len(pipeline.steps) > 1:
            front = clone(pipeline[:-1])
            theirs = {k: v for k, v in self._parameters.items() if k.split("__")[0] != name}
            self._X, self._steps = front.fit_transform(self._X, self._y, **theirs), front.steps
        self._parameters = dict(own)

    def _transform(self, X: Any) -> Any:
        for _, step in self._steps:
            X = X if step is None or isinstance(step, str) else step.transform(X)
        return X

    def _score(self, candidate: Candidate, model: Any, part: str) -> Any:
        trial = self._trial
        if part in self._held_out:
            return self._held_out[part].score(model, trial.scorer, trial.error_score)
        if candidate.whole is not candidate.model:
            pipeline = copy.copy(candidate.whole)
            pipeline.steps = [*self._steps, (pipeline.steps[-1][0], model)]
            model = pipeline
        # A user's scorer, or a step, may change X in place: it gets its own.
        own = HeldOut(*self._take(part), self._metadata(trial.score_parameters, part))
        return own.score(model, trial.scorer, trial.error_score)
