"""`separatrix explore` serves the explorer."""

import threading
from typing import Annotated

import typer

from separatrix.cli import options
from separatrix.cli.errors import say


def explore(
    reading: options.Reading,
    file: Annotated[str | None, typer.Argument(help="A table to show beside the demos.")] = None,
    target: Annotated[
        str | None, typer.Option(help="The column of classes.", show_default="the last")
    ] = None,
    x: Annotated[str | None, typer.Option(help="The column to lay across.")] = None,
    y: Annotated[str | None, typer.Option(help="The column to lay upward.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default="any free one")] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the page.")] = True,
) -> None:
    """Move a boundary by hand, and watch models refit, on a page served from this machine."""
    import webbrowser

    from separatrix.io.readers.sources import read_whole
    from separatrix.views.explorer.scenes import demos, scene_of
    from separatrix.views.explorer.server import serve

    scenes = demos()
    if file is not None:
        rows = read_whole(file, *reading.for_reader(target, x, y))
        scenes.insert(0, scene_of(rows, target or rows.columns[-1].name, [x, y]))

    def announce(address: str) -> None:
        print(address, flush=True)
        say("The explorer is at that address. Ctrl-C stops it.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(scenes, port, announce)
