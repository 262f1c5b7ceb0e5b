"""`separatrix fit` chooses, tests and saves a model."""

import csv
import hashlib
import json
import re
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from separatrix.cli import options
from separatrix.cli.errors import check_not_an_input, say

_model = partial(typer.Option, rich_help_panel="The model")
_columns = partial(typer.Option, rich_help_panel="Columns (each may be repeated)")
_test = partial(typer.Option, rich_help_panel="The test")
_OUT = typer.Option(help="Where to save the model.", show_default="FILE's name, with .model")
_TASK = _model(help="Overrides the inferred task.", case_sensitive=False)
_SET = _model("--set", help="Fix a parameter, as in C=10. May be repeated.")
_PAIR = _model(help="Two columns that act together, as in age,income. May be repeated.")
_COST = _model(help="Of a miss, in false alarms. Sets the threshold.")
_EXPOSURE = _model(help="A column that the target is in proportion to, such as years insured.")
_POWER = _model(help="The variance goes as this power of the mean.", show_default="1.5")
_QUANTILE = _model(help="The quantile to predict, such as 0.9.", show_default="0.5")
_MODELS = (
    "auto, additive, logistic, logistic-l1, linear-svm, ridge, lasso, rbf-svm, knn, sgd, ols, "
    "logit, poisson, gamma, tweedie, huber or quantile."
)
_METRICS = (
    "log_loss, accuracy, balanced_accuracy, f1, precision, recall, roc_auc; rmse, mae, r2, "
    "deviance, pinball, d2."
)
_SAME_METRIC = {"mse": "rmse", "squared_error": "rmse", "auc": "roc_auc", "logloss": "log_loss"}


def fit(
    reading: options.Reading,
    context: typer.Context,
    file: options.File,
    target: Annotated[str | None, typer.Option(help="The column to predict.")] = None,
    out: Annotated[Path | None, _OUT] = None,
    report: Annotated[Path | None, typer.Option(help="An HTML report to write too.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
    model: Annotated[str, _model(help=_MODELS)] = "auto",
    task: Annotated[Literal["classification", "regression"] | None, _TASK] = None,
    metric: Annotated[str | None, _model(help=f"What to tune by: {_METRICS}")] = None,
    exposure: Annotated[str | None, _EXPOSURE] = None,
    power: Annotated[float | None, _POWER] = None,
    quantile: Annotated[float | None, _QUANTILE] = None,
    settings: Annotated[list[str] | None, _SET] = None,
    increasing: Annotated[
        list[str] | None, _model(help="A number that may only raise the prediction.")
    ] = None,
    decreasing: Annotated[list[str] | None, _model(help="A number that may only lower it.")] = None,
    pair: Annotated[list[str] | None, _PAIR] = None,
    class_weight: Annotated[str | None, _model(help="balanced, or as in Yes=5,No=1.")] = None,
    positive: Annotated[str | None, _model(help="Of two classes, the one to detect.")] = None,
    cost: Annotated[float | None, _COST] = None,
    weights: options.Weights = None,
    drop: Annotated[list[str] | None, _columns(help="Leave this column out.")] = None,
    number: Annotated[list[str] | None, _columns(help="Read it as numbers.")] = None,
    category: Annotated[list[str] | None, _columns(help="Read it as categories.")] = None,
    date: Annotated[list[str] | None, _columns(help="Read it as dates.")] = None,
    text: Annotated[list[str] | None, _columns(help="Read it as free text.")] = None,
    test: Annotated[
        str | None, _test(help="A file to test on, in place of a fifth of FILE.")
    ] = None,
    group: Annotated[str | None, _test(help="A column whose groups are never split.")] = None,
    time: Annotated[str | None, _test(help="A column of times: test on the latest rows.")] = None,
    seed: Annotated[int, _test(help="Draws the test rows and the folds.", min=0, max=2**31)] = 0,
) -> None:
    """Choose a model by cross-validation, test it on held-out rows, and save it.

    Try: separatrix fit demo:breast-cancer
    """
    from separatrix.cli.cluster import cluster_for
    from separatrix.cli.printing import print_account
    from separatrix.export.files import check_writable
    from separatrix.export.persistence.model_file import MARK, save
    from separatrix.inference.drift import drift_notes
    from separatrix.tabular.account import account
    from separatrix.tabular.examples import Roles
    from separatrix.tabular.model import TableModel
    from separatrix.tabular.request import request_of
    from separatrix.tabular.study import Study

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
        exposure=exposure,
        power=power,
        quantile=quantile,
        increasing=increasing or (),
        decreasing=decreasing or (),
        settings=_pairs("--set", settings or []) | ({"pairs": [*map(_two, pair)]} if pair else {}),
        drop=drop or [],
        types={name: kind for kind, names in typed.items() for name in names or []},
        class_weight=_class_weight(class_weight),
        positive=positive,
        cost=cost,
        random_state=seed,
        verbose=is_watched,
    )
    announce = (lambda stage: say(f"{stage}...")) if is_watched else lambda stage: None
    roles = Roles(target, weights, group, time)
    plan = chosen, file, test, roles, *reading.for_reader(), drift_notes, announce
    with cluster_for(file, scheduler) as partitions:
        if partitions is None:
            examples, predictions = Study(*plan).run()
        else:
            from separatrix.tabular.at_scale import ClusterStudy  # It needs Dask.

            examples, predictions = ClusterStudy(*plan, partitions).run()
    if request_of(chosen).is_unpenalised:
        from separatrix.inference.model_fit import fit_of_study
        from separatrix.inference.summaries import p_values

        chosen.study_["p_values"] = p_values(fit_of_study(chosen, examples))
    save(chosen, out, overwrite=force)
    facts = account(chosen) | {"saved": str(out)}
    if report is not None:
        announce("Writing the report")
        page = reports.of_study(chosen, examples, predictions, _recipe(context, file, test))
        reports.write(page, report, force)
        facts["report"] = str(report)
    print_account(facts, as_json)


def _recipe(context: typer.Context, *files: str | None) -> dict[str, str]:
    """Return the command as it might be typed again, and the checksums of its files."""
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
        name = Path(start[0]).resolve().name.strip("-_. ")  # This comes before the pattern.
    return Path(f"{name if name not in ('-', '') else 'stdin'}.model")


def _pairs(option: str, texts: list[str]) -> dict[str, Any]:
    # A setting's value may hold "=", as a level's name does. So may a class's label.
    found, split = {}, str.partition if option == "--set" else str.rpartition
    for text in texts:
        name, sign, value = map(str.strip, split(text, "="))
        if not (name and sign):
            raise ValueError(f"{option} takes NAME=VALUE; got {text!r}.")
        found[name] = _value(value)
    return found


def _two(text: str) -> list[str]:
    names = next(csv.reader([text], skipinitialspace=True), [])
    if len(names) != 2:
        raise ValueError(f"--pair takes two names with a comma between; got {text!r}.")
    return names


def _value(text: str) -> object:
    for read in (int, float, _json):
        try:
            return read(text)
        except ValueError:
            continue
    return text


def _json(text: str) -> object:
    """Read JSON in which None, True and False may be spelled as in Python. Names stay as typed."""

    def respelled(word: re.Match[str]) -> str:
        return word[0] if word[0][0] == '"' else word[0].lower().replace("none", "null")

    return json.loads(re.sub(r'"(?:\\.|[^"\\])*"|[A-Za-z]+', respelled, text))


def _class_weight(text: str | None) -> dict[str, Any] | str | None:
    if text is None or text.lower() == "balanced":
        return text and "balanced"
    return _pairs("--class-weight", text.split(","))
