"""separatrix fit"""

from enum import StrEnum
from typing import Annotated

import typer


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


def fit(
    file: Annotated[str, typer.Argument(help="A CSV file with a header, or demo:breast-cancer.")],
    target: Annotated[str | None, typer.Option(help="The column to predict.")] = None,
    drop: Annotated[
        list[str] | None, typer.Option(help="A column to leave out. May be repeated.")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, typer.Option(help="The decimal mark, if the file leaves it in doubt.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Picks the test rows.")] = 0,
) -> None:
    """Fit a logistic regression, and score it on rows held out from the fit."""
    from separatrix.cli.printing import fail, print_outcome
    from separatrix.tables.sources import open_source
    from separatrix.tables.table import TableError
    from separatrix.tables.training import train

    try:
        table, target = open_source(file, target)
        outcome = train(table, target, drop or [], decimal, seed)
    except TableError as error:
        fail(str(error))
    print_outcome(outcome)
