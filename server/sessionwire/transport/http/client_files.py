"""The browser client's modules, as they lie in the wheel."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

import sessionwire.client
from sessionwire.protocol.errors import quote
from sessionwire.protocol.frames import Error

from .responses import error_response

FOLDER = Path(sessionwire.client.__file__).with_name("browser")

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
            response = await super().get_response(path, scope)
        except HTTPException:
            return error_response(Error("not_found", f"The client has no file {quote(path)}."))
        if path == "vendor.js":
            packed = (FOLDER / "vendor").is_dir()
            response = Response(PACKED_LIBRARIES if packed else MISSING_LIBRARIES)
        # A page must not mix the modules of two releases, so each is checked by its ETag.
        response.headers["Cache-Control"] = "no-cache"
        if path.endswith(".js"):  # Some systems' own tables call these plain text.
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response
