"""`separatrix evaluate` scores a saved model."""

from dataclasses import replace
from typing import Annotated

import typer

from separatrix.cli import options


def evaluate(
    reading: options.Reading,
    model: options.ModelFile,
    file: options.File,
    target: Annotated[
        str | None, typer.Option(help="The column of true values.", show_default="as in training")
    ] = None,
    weights: options.Weights = None,
    threshold: options.Threshold = None,
    as_json: options.Json = False,
) -> None:
    """Score a saved model on a file that holds the true values."""
    from separatrix import load
    from separatrix.cli.printing import print_account
    from separatrix.inference.drift import drift_notes
    from separatrix.io.readers.sources import read_whole
    from separatrix.tabular.predictor import Predictor

    loaded = load(model)
    predictor = Predictor(loaded, threshold)
    hints, style = reading.for_reader(target)
    rows = read_whole(file, predictor.hints(hints), replace(style, usual=predictor.source))
    found, _, labelled = predictor.evaluate(rows, target, weights)
    about = {"rows": len(rows), "task": "classification" if "classes" in found else "regression"}
    print_account(about | found | {"notes": rows.notes + drift_notes(loaded, labelled)}, as_json)
