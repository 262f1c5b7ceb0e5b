"""separatrix fit"""

import hashlib
import json
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from separatrix.cli import options
from separatrix.cli.errors import check_not_an_input, plain_errors, say


def _option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


_MODEL, _COLUMNS, _TEST = "The model", "Columns (each may be repeated)", "The test"
_MODELS = "auto, logistic, logistic-l1, linear-svm, ridge, lasso, rbf-svm, knn, sgd, ols or logit."
_METRICS = "log_loss, accuracy, balanced_accuracy, f1, precision, recall, roc_auc; rmse, mae, r2."
_SAME_METRIC = {"mse": "rmse", "squared_error": "rmse", "auc": "roc_auc", "logloss": "log_loss"}


def fit(
    context: typer.Context,
    file: options.File,
    target: Annotated[str | None, typer.Option(help="The column to predict.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Where to save the model.", show_default="FILE's name, with .model"),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="An HTML report to write too.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
    model: Annotated[str, _option(_MODEL, _MODELS)] = "auto",
    task: Annotated[
        Literal["classification", "regression"] | None,
        _option(_MODEL, "Overrides the inferred task.", case_sensitive=False),
    ] = None,
    metric: Annotated[str | None, _option(_MODEL, f"What to tune by: {_METRICS}")] = None,
    settings: Annotated[
        list[str] | None, _option(_MODEL, "Fix a parameter, as in C=10. May be repeated.", "--set")
    ] = None,
    class_weight: Annotated[str | None, _option(_MODEL, "balanced, or as in Yes=5,No=1.")] = None,
    positive: Annotated[str | None, _option(_MODEL, "Of two classes, the one to detect.")] = None,
    cost: Annotated[
        float | None, _option(_MODEL, "Of a miss, in false alarms. Sets the threshold.")
    ] = None,
    weights: options.Weights = None,
    drop: Annotated[list[str] | None, _option(_COLUMNS, "Leave this column out.")] = None,
    number: Annotated[list[str] | None, _option(_COLUMNS, "Read it as numbers.")] = None,
    category: Annotated[list[str] | None, _option(_COLUMNS, "Read it as categories.")] = None,
    date: Annotated[list[str] | None, _option(_COLUMNS, "Read it as dates.")] = None,
    text: Annotated[list[str] | None, _option(_COLUMNS, "Read it as free text.")] = None,
    test: Annotated[
        str | None, _option(_TEST, "A file to test on, in place of a fifth of FILE.")
    ] = None,
    group: Annotated[str | None, _option(_TEST, "A column whose groups are never split.")] = None,
    time: Annotated[
        str | None, _option(_TEST, "A column of times: test on the latest rows.")
    ] = None,
    seed: Annotated[
        int, _option(_TEST, "Draws the test rows and the folds.", min=0, max=2**31)
    ] = 0,
    sheet: options.Sheet = None,
    table: options.Table = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Choose a model by cross-validation, test it on held-out rows, and save it.

    Try: separatrix fit demo:breast-cancer
    """
    with plain_errors():
        from separatrix.cli.cluster import cluster_for
        from separatrix.cli.printing import print_account, print_json
        from separatrix.export.files import check_writable
        from separatrix.export.persistence.model_file import MARK, save
        from separatrix.inference.drift import drift_notes
        from separatrix.io.readers.input_file import Hints
        from separatrix.io.table import Style
        from separatrix.tabular.account import account
        from separatrix.tabular.examples import Roles
        from separatrix.tabular.families import UNPENALISED
        from separatrix.tabular.model import TableModel
        from separatrix.tabular.study import study

        out = out or _usual_name(file)
        check_not_an_input(out, file, test)
        check_writable(out, MARK, force)
        if report is not None:
            from separatrix.views import reports

            check_not_an_input(report, file, test)
            check_writable(report, reports.MARK, force)
            if report.resolve() == out.resolve():
                raise ValueError("--report and --out name the same file.")
        typed = {"number": number, "category": category, "date": date, "text": text}
        metric, is_watched = metric and metric.lower().replace("-", "_"), sys.stderr.isatty()
        chosen = TableModel(
            model.lower().replace("_", "-"),
            task=task,
            metric=_SAME_METRIC.get(metric or "", metric),
            settings=_pairs("--set", settings or []),
            drop=drop or [],
            types={name: kind for kind, names in typed.items() for name in names or []},
            class_weight=_class_weight(class_weight),
            positive=positive,
            cost=cost,
            random_state=seed,
            verbose=is_watched,
        )
        reading = Hints((), header, sheet, table, encoding), Style.given(decimal, date_order)
        announce = (lambda stage: say(f"{stage}...")) if is_watched else lambda stage: None
        roles = Roles(target, weights, group, time)
        with cluster_for(file, scheduler) as pieces:
            examples, guesses = study(
                chosen, file, roles, *reading, test, drift_notes, announce, pieces
            )
        if chosen.model in UNPENALISED:
            from separatrix.inference.subject import subject_of_study
            from separatrix.inference.summaries import p_values

            chosen.study_["p_values"] = p_values(subject_of_study(chosen, examples))
        save(chosen, out, overwrite=force)
        facts = account(chosen) | {"saved": str(out)}
        if report is not None:
            announce("Writing the report")
            page = reports.of_study(chosen, examples, guesses, _recipe(context, file, test))
            reports.write(page, report, force)
            facts["report"] = str(report)
        (print_json if as_json else print_account)(facts)


def _recipe(context: typer.Context, *files: str | None) -> dict[str, str]:
    """The command as it might be typed again, and the checksums of its files."""
    words = ["separatrix", "fit"]
    for option in context.command.params:
        value, flag = context.params[str(option.name)], option.opts[0]
        if value in (None, option.default, (), []):
            continue
        if isinstance(value, bool):
            words.append(flag if value else option.secondary_opts[0])
            continue
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [flag, str(each)] if flag.startswith("-") else [str(each)]
    recipe = {"Command": shlex.join(words)}
    for path in (Path(each) for each in files if each and Path(each).is_file()):
        with path.open("rb") as file:
            recipe[f"SHA-256 of {path.name}"] = hashlib.file_digest(file, "sha256").hexdigest()
    return recipe


def _usual_name(file: str) -> Path:
    from separatrix.io.readers.packing import ENDINGS

    name = Path(re.sub(f"^demo:|{ENDINGS}$", "", file)).stem
    if not Path(file).is_file() and (start := re.match(r"[^*?[]*(?=[*?[])", file)):
        name = Path(start[0]).resolve().name.strip("-_. ")  # what comes before a pattern
    return Path(f"{name if name not in ('-', '') else 'stdin'}.model")


def _pairs(option: str, texts: list[str]) -> dict[str, Any]:
    found = {}
    for text in texts:
        name, _, value = map(str.strip, text.rpartition("="))
        if not name:
            raise ValueError(f"{option} takes NAME=VALUE; got {text!r}.")
        found[name] = _value(value)
    return found


def _value(text: str) -> Any:
    for read in (int, float, lambda word: json.loads(word.lower().replace("none", "null"))):
        try:
            return read(text)
        except ValueError:
            continue
    return text


def _class_weight(text: str | None) -> Any:
    if text is None or text.lower() == "balanced":
        return text and "balanced"
    return _pairs("--class-weight", text.split(","))
