"""separatrix evaluate"""

from typing import Annotated

import typer

from separatrix.cli import options
from separatrix.cli.errors import plain_errors


def evaluate(
    model: options.ModelFile,
    file: options.File,
    target: Annotated[
        str | None, typer.Option(help="The column of true values.", show_default="as in training")
    ] = None,
    weights: options.Weights = None,
    threshold: options.Threshold = None,
    as_json: options.Json = False,
    sheet: options.Sheet = None,
    table: options.Table = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Score a saved model on a file that holds the true values."""
    with plain_errors():
        from separatrix.cli.printing import print_account, print_json
        from separatrix.export.persistence.model_file import load
        from separatrix.inference.drift import drift_notes
        from separatrix.io.readers.input_file import Hints
        from separatrix.io.readers.sources import read_whole
        from separatrix.io.table import Style
        from separatrix.tabular.predictor import Predictor

        loaded = load(model)
        predictor = Predictor(loaded, threshold)
        hints = predictor.hints(Hints((target,) if target else (), header, sheet, table, encoding))
        rows = read_whole(file, hints, Style.given(decimal, date_order, predictor.source))
        found, _, labelled = predictor.evaluate(rows, target, weights)
        about = {
            "rows": len(rows),
            "task": "classification" if "classes" in found else "regression",
        }
        (print_json if as_json else print_account)(
            about | found | {"notes": rows.notes + drift_notes(loaded, labelled)}
        )
