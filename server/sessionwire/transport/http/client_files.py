"""The files of the browser package, the dashboard's included. They hold no data."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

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

# These stand in for vendor.js, whose bare package names only a bundler can resolve.
PACKED_LIBRARIES = """\
export { default as DOMPurify } from "./vendor/dompurify/index.js";
export { Marked } from "./vendor/marked/index.js";
"""
# A browser would not show the body of an error response, but it does show what a module throws.
MISSING_LIBRARIES = """\
export let DOMPurify, Marked;
throw new Error(
  "This copy of sessionwire lacks marked and DOMPurify, which its build fetches. " +
    "Install it again. In a checkout, run: pip install --editable ."
);
"""


class ClientFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        try:
            media_type = TYPES[Path(path).suffix]
            response = await super().get_response(path, scope)
        except (KeyError, HTTPException):
            return error_response(Error("not_found", f"The client has no file {quote(path)}."))
        if path == "vendor.js":
            packed = (FOLDER / "vendor").is_dir()
            response = Response(PACKED_LIBRARIES if packed else MISSING_LIBRARIES)
        response.headers.update(HEADERS | {"Content-Type": f"{media_type}; charset=utf-8"})
        return response
