"""`separatrix export` writes a saved model as SQL or ONNX."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from separatrix.cli import options
from separatrix.cli.errors import check_not_an_input

_OUT = typer.Option(help="The file to write. SQL may go to stdout.")
_choice = partial(typer.Option, case_sensitive=False)
_TO = _choice("--to", "--format", help="The format.", show_default="by --out's ending, or sql")
_DIALECT = _choice(help="It matters for dates, and for speed in DuckDB.")


def export(
    model: options.ModelFile,
    out: Annotated[Path | None, _OUT] = None,
    to: Annotated[Literal["onnx", "sql"] | None, _TO] = None,
    table: Annotated[str, typer.Option(help="The SQL table to read.")] = "data",
    dialect: Annotated[Literal["postgresql", "duckdb", "sqlite"], _DIALECT] = "postgresql",
    keep: options.Keep = None,
    force: options.Force = False,
) -> None:
    """Write a saved model as SQL or ONNX, to run without Python."""
    from separatrix import load, to_onnx
    from separatrix.export import sql
    from separatrix.export.files import replacing

    if out is not None:
        check_not_an_input(out, model)
    if to == "onnx" or (to is None and out is not None and out.suffix.lower() == ".onnx"):
        if out is None or keep:
            raise ValueError("An ONNX export needs --out, and cannot --keep columns.")
        to_onnx(load(model), out, overwrite=force)
        return
    query = sql.to_sql(load(model), table, dialect=dialect, keep=keep or ()).encode()
    if out is None:
        sys.stdout.buffer.write(query)
        return
    with replacing(out, sql.MARK, force) as file:
        file.write(query)
