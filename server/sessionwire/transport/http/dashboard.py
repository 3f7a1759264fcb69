"""The dashboard's page and files. They hold no data, so anyone may fetch them."""

import base64
import hashlib
import re
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from sessionwire.protocol.errors import quote
from sessionwire.protocol.frames import Error

from .responses import error_response

FOLDER = Path(__file__).with_name("admin")

# Some systems' own tables call modules plain text.
TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# A page must not mix the modules of two releases, so each is checked by its ETag.
HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}


def dashboard_routes() -> list[BaseRoute]:
    html = (FOLDER / "index.html").read_text(encoding="utf-8")
    headers = HEADERS | {
        "Content-Security-Policy": _policy(html),
        "X-Frame-Options": "DENY",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
    }

    async def page(request: Request) -> Response:
        return HTMLResponse(html, headers=headers)

    async def to_page(request: Request) -> Response:
        # Relative, like every address in the page: a proxy may have taken off a prefix.
        return RedirectResponse("../admin")

    return [Route("/admin", page), Route("/admin/", to_page), Mount("/admin", _Files())]


def _policy(html: str) -> str:
    (import_map,) = re.findall(r'<script type="importmap">(.*?)</script>', html)
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )


class _Files(StaticFiles):
    """All but the page, which must not go out without its policy."""

    def __init__(self) -> None:
        super().__init__(directory=FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        missing = Error("not_found", f"The dashboard has no file {quote(path)}.")
        if not (media_type := TYPES.get(Path(path).suffix)):
            return error_response(missing)
        try:
            response = await super().get_response(path, scope)
        except HTTPException:
            return error_response(missing)
        response.headers.update(HEADERS | {"Content-Type": f"{media_type}; charset=utf-8"})
        return response
