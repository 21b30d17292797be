"""The server, which listens on loopback only and serves all its own assets."""

import asyncio
import errno
import logging
import webbrowser
from collections.abc import Callable
from functools import partial
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.server.tornado import BokehTornado
from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets

from gradless.playground.arena import Arena
from gradless.playground.budget import Budget
from gradless.playground.dimension import Dimension
from gradless.playground.own import own_scene
from gradless.playground.page import show
from gradless.playground.robot import Robot
from gradless.playground.scene import Scene
from gradless.playground.smoothing import Smoothing

ADDRESS = "127.0.0.1"
SCENES: dict[str, Callable[[], Scene]] = {
    "Smoothing": Smoothing,
    "Arena": Arena,
    "MPPI": Robot,
    "Dimension": Dimension,
    "OCBA": Budget,
}


class PortError(OSError):
    """The server cannot listen on the port that was asked for."""


class _Application(BokehTornado):
    def new_connection(self, protocol: Any, socket: Any, *rest: Any, **options: Any) -> Any:
        # Otherwise TCP holds a small frame back until the last is acknowledged, some 40 ms later.
        socket.set_nodelay(True)
        return super().new_connection(protocol, socket, *rest, **options)


def serve(model: str | None, port: int, browser: bool) -> None:
    """Serve until interrupted. `model` is `file.py:name`, and port 0 is any free one."""
    scenes = {f"/{label.lower()}": (label, build) for label, build in SCENES.items()}
    if model is not None:
        own_scene(model)  # A broken file is reported here, before a browser opens.
        scenes = {"/model": (model.rpartition(":")[2], partial(own_scene, model))} | scenes
    asyncio.run(_listen(scenes, port, browser))


async def _listen(
    scenes: dict[str, tuple[str, Callable[[], Scene]]], port: int, browser: bool
) -> None:
    try:
        sockets = bind_sockets(port, ADDRESS)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise PortError(
            f"Port {port} {why}. Give another with --port, or --port 0 for any free one."
        ) from None
    port = sockets[0].getsockname()[1]
    pages = {path: label for path, (label, _) in scenes.items()}
    applications = {
        path: Application(FunctionHandler(partial(show, build, pages, path)))
        for path, (_, build) in scenes.items()
    }
    # These outrank Bokeh's environment variables, which could name a CDN or let any site connect.
    origins = [f"{host}:{port}" for host in (ADDRESS, "localhost")]
    settings.resources, settings.allowed_ws_origin = "server", origins
    # Bokeh warns of each frame that was on its way when a tab closed.
    logging.getLogger("bokeh.server.views.ws").setLevel(logging.ERROR)
    application = _Application(
        {"/": next(iter(applications.values()))} | applications, extra_websocket_origins=origins
    )
    application.initialize(IOLoop.current())
    HTTPServer(application).add_sockets(sockets)
    application.start()
    url = f"http://{ADDRESS}:{port}/"
    print(f"The playground is at {url} and Ctrl-C stops it.", flush=True)
    if browser:
        await asyncio.to_thread(webbrowser.open, url)
    await asyncio.Event().wait()
