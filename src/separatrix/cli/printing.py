"""Results and errors in the terminal. Markup is off throughout, so users' text stays text."""

import io
import sys
from collections import defaultdict
from typing import NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from separatrix.tables.features import Category, LeftOut, Number
from separatrix.tables.training import Outcome

_SCORE_NAMES = {"accuracy": "accuracy", "roc_auc": "ROC AUC", "log_loss": "log loss"}
_SHOWN = 10


def fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(1)


def print_outcome(outcome: Outcome) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(markup=False, emoji=False, highlight=False)
    for line in _overview(outcome):
        console.print(line)
    for table in (_scores(outcome), _coefficients(outcome)):
        console.print()
        console.print(table)
    console.print()
    console.print("A number's coefficient is per standard deviation.")


def _overview(outcome: Outcome) -> list[str]:
    target, certificate = outcome.target, outcome.model.certificate_
    kinds = [type(column) for column in outcome.columns]
    left_out = defaultdict(list)
    for column in outcome.columns:
        if isinstance(column, LeftOut):
            left_out[column.reason].append(column.name)
    split = f"{outcome.training_rows:,} to fit, {outcome.test_rows:,} to test"
    verdict = "reached" if certificate.converged else "did not reach"
    return [
        f"Rows: {outcome.rows:,} read, {split}",
        f"Target: {target.name} ({_some(target.levels)})",
        f"Columns: {kinds.count(Number)} numeric, {kinds.count(Category)} categorical",
        *(f"Left out ({reason}): {_some(names)}" for reason, names in left_out.items()),
        *outcome.notes,
        f"Model: logistic regression, which {verdict} its optimum ({certificate.solver})",
    ]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _scores(outcome: Outcome) -> Table:
    table = _table("Test score", "model", "constant guess")
    for key, score in outcome.scores.items():
        table.add_row(_SCORE_NAMES[key], f"{score:.3f}", f"{outcome.baseline_scores[key]:.3f}")
    return table


def _coefficients(outcome: Outcome) -> Table:
    table = _table("Largest coefficients", "value", "class")
    for feature, level, value in outcome.largest_coefficients(_SHOWN):
        table.add_row(feature, f"{value:+.3f}", level)
    return table
