"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_READING = "Reading the file"

File = Annotated[
    str,
    typer.Argument(
        help="CSV, xlsx, Parquet or another table, compressed or not; a folder; - for standard "
        "input; or a quoted pattern, such as 'loans/*.parquet'."
    ),
]
ModelFile = Annotated[Path, typer.Argument(help="A saved model.")]
Sheet = Annotated[
    str | None,
    typer.Option(help="A workbook's sheet, by name or number.", rich_help_panel=_READING),
]
Table = Annotated[
    str | None, typer.Option(help="A SQLite database's table or view.", rich_help_panel=_READING)
]
Encoding = Annotated[
    str | None,
    typer.Option(
        help="Of a text file, such as cp1250.", show_default="detected", rich_help_panel=_READING
    ),
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        help="Whether the first row names the columns. Without one they are 1, 2, 3...",
        show_default="detected",
        rich_help_panel=_READING,
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(
        help="The decimal mark, if the file leaves it in doubt.", rich_help_panel=_READING
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(
        help="The order within dates, if the file leaves it in doubt.", rich_help_panel=_READING
    ),
]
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
Keep = Annotated[
    list[str] | None,
    typer.Option(help="A column to copy to the output, such as an id. May be repeated."),
]
Weights = Annotated[str | None, typer.Option(help="A column that says how much each row counts.")]
Threshold = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Predict the positive class from this probability up."),
]
