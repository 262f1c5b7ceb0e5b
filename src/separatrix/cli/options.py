"""Several commands share these arguments and options."""

from collections.abc import Callable
from functools import partial, update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

if TYPE_CHECKING:
    from separatrix.io.readers.input_file import Hints
    from separatrix.io.table import Style

Command = Callable[..., None]

File = Annotated[
    str,
    typer.Argument(
        help="CSV, xlsx, Parquet or another table, compressed or not; a folder; - for standard "
        "input; or a quoted pattern, such as 'loans/*.parquet'."
    ),
]
ModelFile = Annotated[Path, typer.Argument(help="A saved model.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="A Dask cluster to join, for Parquet files that its workers can read.",
        show_default="a local one, if the files are large",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
Force = Annotated[bool, typer.Option("--force", help="Let --out replace an unrelated file.")]
_KEEP = "A column to copy to the output, such as an id. May be repeated."
Keep = Annotated[list[str] | None, typer.Option(help=_KEEP)]
Weights = Annotated[str | None, typer.Option(help="A column that says how much each row counts.")]
_THRESHOLD = "Predict the positive class from this probability up."
Threshold = Annotated[float | None, typer.Option(min=0, max=1, help=_THRESHOLD)]

_option = partial(typer.Option, rich_help_panel="Reading the file")
_detected = partial(_option, show_default="detected")
_HEADER = "Whether the first row names the columns. Without one they are 1, 2, 3..."
_IN_DOUBT = "if the file leaves it in doubt."
_Order = Literal["dmy", "mdy", "ymd"]


class Reading(NamedTuple):
    """These options say how to read a file."""

    sheet: Annotated[str | None, _option(help="A workbook's sheet, by name or number.")]
    table: Annotated[str | None, _option(help="A SQLite database's table or view.")]
    header: Annotated[bool | None, _detected("--header/--no-header", help=_HEADER)]
    encoding: Annotated[str | None, _detected(help="Of a text file, such as cp1250.")]
    decimal: Annotated[Literal[".", ","] | None, _option(help=f"The decimal mark, {_IN_DOUBT}")]
    date_order: Annotated[_Order | None, _option(help=f"The order within dates, {_IN_DOUBT}")]

    def for_reader(self, *names: str | None) -> tuple[Hints, Style]:
        """Return the hints and style for reading a file that has these columns."""
        from separatrix.io.readers.input_file import Hints
        from separatrix.io.table import Style

        known = tuple(filter(None, names))
        hints = Hints(known, self.header, self.sheet, self.table, self.encoding)
        return hints, Style.given(self.decimal, self.date_order)


def with_reading(command: Command, omitted: str = "") -> Command:
    """Return the command with its first parameter, a `Reading`, spread into options at the end."""

    def run(**given: object) -> None:
        command(Reading._make(given.pop(name, None) for name in Reading._fields), **given)

    _, *own = signature(command).parameters.values()
    fields = signature(Reading).parameters.values()
    spread = [each.replace(default=None) for each in fields if each.name != omitted]
    vars(run)["__signature__"] = Signature(own + spread)
    return update_wrapper(run, command, updated=())
