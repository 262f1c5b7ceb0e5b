"""Fitting and scoring each candidate on each fold, with results as scikit-learn records them."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from traceback import format_exc
from typing import Any

from sklearn.base import clone
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection._validation import _fit_and_score
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params

from separatrix.model_selection.candidates import Candidate, Plan
from separatrix.model_selection.folds import fresh, over_folds
from separatrix.model_selection.scores import HeldOut, reads_only_predictions
from separatrix.runtime.memory import remembering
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

        def tasks() -> Iterator[Callable[[], dict[int, Cell]]]:
            for paths, k in places:
                yield _Fold(self, paths[0][0], splits[k]).task(paths, tally)

        models = [each.model for paths in plan.families for path in paths for each in path]
        # A user's function may not be safe in threads.
        is_safe = reads_only_predictions(self.scorer) and not any(
            callable(value) for model in models for value in vars(model).values()
        )
        fits_each = len(models) / max(1, len(plan.families)) if is_safe else float("inf")
        if client is None:
            walked = over_folds(tasks(), fits_each, n_jobs)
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
        return _Fold(self, paths[0][0], split).task(paths, Tally("", 0, False))()

    def _alone(self, estimator: Any, parameters: dict[str, Any], split: Split) -> Any:
        return delayed(_fit_and_score)(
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
        if isinstance(self.scorer, _MultimetricScorer):
            scores = dict.fromkeys(self.scorer._scorers, scores)
        cell = {"fit_error": format_exc(), "fit_time": 0.0, "score_time": 0.0}
        return cell | {f"{part}_scores": copy.copy(scores) for part in self.parts}

    @property
    def parts(self) -> tuple[str, ...]:
        return ("test", "train") if self.scores_training else ("test",)


class _Fold:
    """One split's rows, put through the steps that a family of candidates has in common.

    Those steps are fitted on the training rows alone.
    """

    def __init__(self, trial: Trial, example: Candidate, split: Split) -> None:
        self._trial, self._example = trial, example
        self._rows = dict(zip(("train", "test"), split, strict=True))
        self._steps: list[Any] = []
        self._held_out: dict[str, HeldOut] = {}
        self._failure: Cell | None = None

    def task(self, paths: list[list[Candidate]], tally: Tally) -> Callable[[], dict[int, Cell]]:
        """The steps run now, on the caller's thread: they may not be safe on another."""
        is_pipeline = self._example.whole is not self._example.model
        if is_pipeline:
            self._prepare()
        return partial(self._walk, paths, tally, is_pipeline)

    def _take(self, part: str) -> tuple[Any, Any]:
        columns = self._rows["train"] if part == "test" else None
        trial = self._trial
        return _safe_split(self._example.whole, trial.X, trial.y, self._rows[part], columns)

    def _metadata(self, parameters: dict[str, Any], part: str) -> dict[str, Any]:
        return parameters and _check_method_params(self._trial.X, parameters, self._rows[part])

    def _prepare(self) -> None:
        trial, started = self._trial, time.perf_counter()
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

    def _walk(
        self, paths: list[list[Candidate]], tally: Tally, is_prepared: bool
    ) -> dict[int, Cell]:
        if not is_prepared:
            self._prepare()
        cells, count = {}, sum(map(len, paths))
        for path in paths:
            with remembering():
                for candidate in path:
                    cell = copy.deepcopy(self._failure) or self._fit(candidate, count)
                    cells[candidate.number] = cell
                    tally.advance()
        return cells

    def _fit(self, candidate: Candidate, sharers: int) -> Cell:
        model, started = fresh(candidate.model), time.perf_counter()
        try:
            model.fit(self._X, self._y, **self._parameters)
        except Exception:
            return self._trial.failure()
        fitted = time.perf_counter()
        cell = {"fit_error": None, "fit_time": fitted - started + self._seconds / sharers}
        for part in self._trial.parts:
            cell[f"{part}_scores"] = self._score(candidate, model, part)
            cell.setdefault("score_time", time.perf_counter() - fitted)
        return cell

    def _score(self, candidate: Candidate, model: Any, part: str) -> Any:
        trial = self._trial
        if part in self._held_out:
            return self._held_out[part].score(model, trial.scorer, trial.error_score)
        if candidate.whole is not candidate.model:
            pipeline = copy.copy(candidate.whole)
            pipeline.steps = [*self._steps, (pipeline.steps[-1][0], model)]
            model = pipeline
        # A user's scorer, or a step, may change X in place: it gets its own.
        with remembering(False):
            own = HeldOut(*self._take(part), self._metadata(trial.score_parameters, part))
            return own.score(model, trial.scorer, trial.error_score)
