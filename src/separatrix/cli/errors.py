"""A command fails with one message, which goes to stderr as its notes do."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from separatrix.terms.names import visible


def say(message: str) -> None:
    typer.echo(visible(message), err=True)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except (ValueError, TypeError, OSError, ModuleNotFoundError, MemoryError) as error:
        message = "There is not enough memory." if isinstance(error, MemoryError) else str(error)
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
        say(f"Error: {message}")
        raise typer.Exit(1) from error


def check_not_an_input(out: Path, *inputs: str | Path | None) -> None:
    from separatrix.io.readers.several import files_of

    for named in filter(None, inputs):
        for each in files_of(named) or [Path(named)]:
            if out.exists() and os.path.exists(each) and out.samefile(each):
                raise ValueError(f"--out names {each}, which this command reads.")
