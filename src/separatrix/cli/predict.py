"""separatrix predict"""

import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from separatrix.cli import options
from separatrix.cli.errors import check_not_an_input, plain_errors, say

_NOT_CSV = {".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".tsv", ".json", ".jsonl"}


def predict(
    model: options.ModelFile,
    file: options.File,
    out: Annotated[
        Path | None, typer.Option(help="A CSV file to write.", show_default="stdout")
    ] = None,
    force: options.Force = False,
    keep: options.Keep = None,
    threshold: options.Threshold = None,
    reasons: Annotated[
        int, typer.Option(min=0, max=100, help="Add this many reasons for each prediction.")
    ] = 0,
    scheduler: options.Scheduler = None,
    sheet: options.Sheet = None,
    table: options.Table = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Write a prediction, with its probabilities, for each row of a file."""
    with plain_errors():
        from separatrix.cli.cluster import cluster_for
        from separatrix.export.files import replacing
        from separatrix.export.persistence.model_file import load
        from separatrix.export.predictions import Writer, mark_of
        from separatrix.inference.drift import Drift
        from separatrix.io.readers.input_file import Hints
        from separatrix.io.readers.sources import read_batches
        from separatrix.io.table import Style
        from separatrix.tabular.predictor import Predictor

        predictor = Predictor(loaded := load(model), threshold)

        def give_reasons(rows: Any) -> list[list[str]]:
            from separatrix.inference.reasons import explain

            return explain(loaded, rows).reasons(reasons, predictor.threshold)

        hints = predictor.hints(Hints(tuple(keep or ()), header, sheet, table, encoding))
        style = Style.given(decimal, date_order, predictor.source)
        batches = read_batches(file, hints, style)
        if out is not None:
            check_not_an_input(out, model, file)
            if out.suffix.lower() in _NOT_CSV:
                raise ValueError(
                    f"Predictions are written as CSV, so --out cannot end in {out.suffix}."
                )
        target: Any = (
            nullcontext(sys.stdout.buffer)
            if out is None
            else replacing(out, mark_of(keep or []), force)
        )
        writer = Writer(predictor, Drift(loaded), keep or [], give_reasons, reasons)
        with cluster_for(file, scheduler) as pieces, closing(batches), target as output:
            if pieces is None:
                notes = writer.write(batches, output)
            else:
                notes = writer.write_on_cluster(pieces, style, output)
        for note in notes:
            say(note)
