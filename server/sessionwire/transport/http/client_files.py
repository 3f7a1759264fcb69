"""The browser package's files and the dashboard's page. They hold no data, so they are public."""

from functools import cached_property
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

import sessionwire
from sessionwire.protocol.errors import quote
from sessionwire.protocol.frames import Error

from .responses import error_response

_PACKAGE = Path(__file__).parents[2]
# A wheel has the folder inside the package. An editable install reads the checkout's.
FOLDER = (_PACKAGE if (_PACKAGE / "browser").is_dir() else _PACKAGE.parents[1]) / "browser"

# Some systems' own tables call modules plain text. HTML is left out, because the dashboard's page
# must not go out without its Content-Security-Policy.
TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    "": "text/plain",  # Licenses.
}
# A page must not mix the modules of two releases, so each is checked by its ETag.
HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}

# These stand in for vendor.js, whose bare package names only a bundler can resolve. A browser
# remembers that an import failed, so each new try takes another address.
PACKED_LIBRARIES = """\
export { characterEntities } from "./vendor/character-entities/index.js";
export { Lexer, Tokenizer } from "./vendor/marked/index.js";
const load = (path) => (failures) => import(failures ? `${path}?retry=${failures}` : path);
export const loadHighlighter = load("./vendor/@highlightjs/cdn-assets/index.js");
export const loadTypesetter = load("./vendor/temml/index.js");
"""
# A browser would not show the body of an error response, but it does show what a module throws.
MISSING_LIBRARIES = """\
export let characterEntities, Lexer, Tokenizer, loadHighlighter, loadTypesetter;
throw new Error(
  "This copy of sessionwire lacks its Markdown libraries, which its build fetches. " +
    "Install it again. In a checkout, run: pip install --editable ."
);
"""

PAGE_HEADERS = HEADERS | {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


class ClientFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=FOLDER)
        # An editable install has the libraries in site-packages, apart from the checkout's files.
        self.all_directories[:0] = [Path(portion, "browser") for portion in sessionwire.__path__]

    @cached_property
    def _has_libraries(self) -> bool:
        return self.lookup_path("vendor/temml/index.js")[1] is not None

    async def get_response(self, path: str, scope: Scope) -> Response:
        try:
            media_type = TYPES[Path(path).suffix]
            response = await super().get_response(path, scope)
        except (KeyError, HTTPException):
            return error_response(Error("not_found", f"The client has no file {quote(path)}."))
        if path == "vendor.js":
            response = Response(PACKED_LIBRARIES if self._has_libraries else MISSING_LIBRARIES)
        response.headers.update(HEADERS | {"Content-Type": f"{media_type}; charset=utf-8"})
        return response


def dashboard_routes() -> list[BaseRoute]:
    html = (FOLDER / "dashboard" / "index.html").read_text(encoding="utf-8")

    async def page(request: Request) -> Response:
        return HTMLResponse(html, headers=PAGE_HEADERS)

    async def to_page(request: Request) -> Response:
        # Relative, like every address in the page: a proxy may have taken off a prefix.
        return RedirectResponse("../admin")

    return [Route("/admin", page), Route("/admin/", to_page)]
