"""Serve the explorer on loopback, to its own page alone."""

import json
import socket
from collections.abc import Callable
from importlib.resources import files

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from separatrix.views.explorer.engine import answer, warm_up
from separatrix.views.explorer.scenes import Scene

MOST_BYTES = 2**18
_FILES = {"/": ("index.html", "text/html"), "/explorer.css": ("explorer.css", "text/css")}
_FILES |= {f"/{name}": (name, "text/javascript") for name in ("explorer.js", "start.js")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def make_app(scenes: list[Scene], port: int) -> Starlette:
    hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    async def respond(request: Request) -> Response:
        # The host guards against DNS rebinding, and the origin against other sites' pages.
        host, path = request.headers.get("host"), request.url.path
        if host not in hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("This server answers only its own page.", 403)
        if path in _FILES:
            name, kind = _FILES[path]
            return Response(files(__package__).joinpath(name).read_bytes(), 200, _HEADERS, kind)
        return JSONResponse(scenes, 200, _HEADERS) if path == "/scenes" else await _fit(request)

    routes = [Route(path, respond) for path in (*_FILES, "/scenes")]
    return Starlette(routes=[*routes, Route("/fit", respond, methods=["POST"])])


async def _fit(request: Request) -> Response:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MOST_BYTES:
            return PlainTextResponse(f"A request has at most {MOST_BYTES:,} bytes.", 413)
    try:
        asked = json.loads(body)
    except ValueError, RecursionError:
        return PlainTextResponse("The request is not JSON.", 400)
    return JSONResponse(answer(asked), 200, _HEADERS)


def serve(scenes: list[Scene], port: int, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C. Port 0 is any free one."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
        warm_up(scenes)
        port = listener.getsockname()[1]
        announce(f"http://127.0.0.1:{port}/")
        uvicorn.Server(uvicorn.Config(make_app(scenes, port), log_level="warning")).run([listener])
