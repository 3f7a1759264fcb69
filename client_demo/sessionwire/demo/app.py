"""An app with sessionwire mounted in it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sessionwire.adapters import ai_sdk
from sessionwire.client import Session
from sessionwire.protocol import Message, SessionwireError
from sessionwire.server import ConfigurationError, Sessionwire

from . import booking, scripted, shop

SESSION = "demo"
STATIC = Path(__file__).parent / "static"
POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


async def _usable_session(wire: Sessionwire) -> str:
    """The id of an erased session is refused for a while, so the demo moves on to the next."""
    id, number = SESSION, 1
    while True:
        try:
            return (await wire.session(id)).id
        except SessionwireError as error:
            if error.code != "gone":
                raise
        number += 1
        id = f"{SESSION}-{number}"


def create_app(
    wire: Sessionwire,
    *,
    reply: Callable[[Session, Message], Awaitable[None]] = scripted.reply,
    assistant: str = "Scripted assistant",
) -> Starlette:
    """Serve the page at `/`, its files under `/demo`, and `wire` at every other path.

    `reply` answers in every session, and the page calls it `assistant`. A `wire` that has a
    reply handler already keeps its own.
    """
    try:
        wire.reply(reply)
    except TypeError:
        assistant = "Your assistant"
    with suppress(ConfigurationError):  # The app has added them, perhaps with an upload function.
        ai_sdk.add_routes(wire)
    with suppress(ConfigurationError):  # The app has a cart of its own, which it keeps.
        shop.add_cart(wire)
    wire.register_form(booking.FORM_TYPE, booking.SCHEMA)
    wire.on("form-submitted")(booking.confirm)

    async def page(request: Request) -> FileResponse:
        return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": POLICY})

    async def setup(request: Request) -> JSONResponse:
        return JSONResponse(
            {
                "session": await _usable_session(wire),
                "assistant": assistant,
                "formType": booking.FORM_TYPE,
                "products": shop.PRODUCTS,
            }
        )

    return Starlette(
        routes=[
            Route("/", page),
            Route("/demo/setup.json", setup),
            Mount("/demo", StaticFiles(directory=STATIC)),
            Mount("/", wire),
        ],
        lifespan=wire.lifespan,
    )
