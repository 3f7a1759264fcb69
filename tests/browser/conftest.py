"""Pages on a real server, in real tabs."""

import pytest
from starlette.responses import HTMLResponse
from starlette.routing import Route, Router

from harness.proxy import Proxy

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>A test</title>
<link rel="icon" href="data:,">
{}
</html>"""


class Site:
    """A server with pages of its own beside it. Its clock is the manual one."""

    def __init__(self, serve, browser):
        self._serve, self.browser = serve, browser
        self._pages = []
        self.server = None

    async def start(self, **settings):
        async def page(request):
            return HTMLResponse(self._pages[request.path_params["number"]])

        def wrap(wire):
            return Router([Route("/page/{number:int}", page)], default=wire)

        self.server = await self._serve(wrap=wrap, **settings)
        return self.server

    async def open(self, html=""):
        """A new tab with this in it. The server is started if it wasn't."""
        if not self.server:
            await self.start()
        self._pages.append(PAGE.format(html))
        tab = await self.browser.new_page()
        await tab.goto(f"{self.server.url}/page/{len(self._pages) - 1}")
        return tab


@pytest.fixture
def site(serve, browser, bundled):
    return Site(serve, browser)


@pytest.fixture
async def network(site):
    """A breakable way to the server, for a client's `url`. Pages still load when it is cut."""
    server = await site.start(origins="*")
    async with Proxy(server.port) as proxy:
        yield proxy
