"""The dashboard's page. It holds no data, so anyone may fetch it."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from .client_files import FOLDER, HEADERS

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


def dashboard_routes() -> list[BaseRoute]:
    html = (FOLDER / "dashboard" / "index.html").read_text(encoding="utf-8")

    async def page(request: Request) -> Response:
        return HTMLResponse(html, headers=PAGE_HEADERS)

    async def to_page(request: Request) -> Response:
        # Relative, like every address in the page: a proxy may have taken off a prefix.
        return RedirectResponse("../admin")

    return [Route("/admin", page), Route("/admin/", to_page)]
