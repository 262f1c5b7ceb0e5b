"""The command starts here. Subcommands import the heavy libraries only when they run."""

import gc
from typing import Annotated

import typer

from separatrix import __version__
from separatrix.cli import evaluate, explore, export, fit, predict, show
from separatrix.cli.errors import plain_errors
from separatrix.cli.options import Command, with_reading
from separatrix.runtime.scratch import unwinding_on_termination

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: list[Command] = [with_reading(fit.fit), with_reading(predict.predict)]
_COMMANDS += [with_reading(evaluate.evaluate), show.show]
_COMMANDS += [with_reading(explore.explore, omitted="date_order"), export.export]
for command in _COMMANDS:
    app.command()(plain_errors()(command))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"separatrix {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Linear models, from a raw file to a tested model and its predictions."""


def run() -> None:
    # The libraries leave half a million objects, which the collector would visit for 0.3 s.
    gc.set_threshold(100_000)
    try:
        with unwinding_on_termination():
            app(prog_name="separatrix")
    finally:
        gc.freeze()
