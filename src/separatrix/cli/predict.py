"""`separatrix predict` writes a saved model's predictions."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from separatrix.cli import options
from separatrix.cli.errors import check_not_an_input, say

_OUT = typer.Option(help="A CSV file to write.", show_default="stdout")
_REASONS = typer.Option(min=0, max=100, help="Add this many reasons for each prediction.")
_NOT_CSV = {".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".tsv", ".json", ".jsonl"}


def predict(
    reading: options.Reading,
    model: options.ModelFile,
    file: options.File,
    out: Annotated[Path | None, _OUT] = None,
    force: options.Force = False,
    keep: options.Keep = None,
    threshold: options.Threshold = None,
    reasons: Annotated[int, _REASONS] = 0,
    scheduler: options.Scheduler = None,
) -> None:
    """Write a prediction, with its probabilities, for each row of a file."""
    from separatrix import load
    from separatrix.cli.cluster import cluster_for
    from separatrix.export.files import replacing
    from separatrix.export.predictions import Writer, mark_of
    from separatrix.io.readers.sources import read_batches
    from separatrix.tabular.predictor import Predictor

    predictor = Predictor(load(model), threshold)
    hints, style = reading.for_reader(*keep or ())
    style.usual = predictor.source
    batches = read_batches(file, predictor.hints(hints), style)
    if out is not None:
        check_not_an_input(out, model, file)
        if (suffix := out.suffix).lower() in _NOT_CSV:
            raise ValueError(f"Predictions are written as CSV, so --out cannot end in {suffix}.")
    target = replacing(out, mark_of(keep or []), force) if out else nullcontext(sys.stdout.buffer)
    writer = Writer(predictor, keep or [], reasons)
    with cluster_for(file, scheduler) as partitions, closing(batches), target as output:
        if partitions is None:
            notes = writer.write(batches, output)
        else:
            notes = writer.write_on_cluster(partitions, style, output)
    for note in notes:
        say(note)
