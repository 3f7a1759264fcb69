"""Tabs in a browser from `engines`, with real keys and clicks. Everything waits for its element."""

import asyncio
from time import monotonic

from .docs import ROOT

PATIENCE = 20
AXE = ROOT / "node_modules/axe-core/axe.min.js"

# For a page to begin with, as neither driver reports errors. They are kept through a reload.
WATCH = """<script>
for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
  addEventListener(type, (event) => {
    const what = event.message ?? event.reason ?? event.violatedDirective;
    sessionStorage.uncaught = `${sessionStorage.uncaught ?? ""}${type}: ${what}\\n`;
  });
}
</script>"""

# `all` looks into shadow roots, and gives what is on show. A name is a label, or else the text.
HELPERS = """
const within = (root, selector) => [...root.querySelectorAll("*")].flatMap((node) => [
  ...(node.matches(selector) ? [node] : []),
  ...(node.shadowRoot ? within(node.shadowRoot, selector) : []),
]);
const text = (node) => node.textContent.replace(/\\s+/g, " ").trim();
const all = (selector, name) => within(document, selector).filter((node) =>
  node.checkVisibility({ visibilityProperty: true }) &&
  (!name || name === (node.getAttribute("aria-label") ?? text(node.labels?.[0] ?? node))));
"""


class Browser:
    """The tabs of one test. A driver has one current tab, so commands take turns."""

    def __init__(self, engine):
        self.engine = engine
        self._home = self._current = engine.driver.current_window_handle
        self.tabs = []

    async def do(self, handle, command, *arguments):
        """In a thread, since the server needs the event loop meanwhile."""
        if handle != self._current:
            await asyncio.to_thread(self.engine.switch, handle)
            self._current = handle
        return await asyncio.to_thread(command, *arguments)

    async def new_page(self):
        self.tabs.append(Tab(self, await self.do(self._home, self.engine.new_tab)))
        self._current = None
        return self.tabs[-1]

    async def close(self):
        try:
            while self.tabs:
                await self.tabs[-1].close()
        finally:
            for tab in self.tabs:
                await self.do(tab.handle, self.engine.driver.close)
            await self.do(self._home, lambda: None)


class Tab:
    def __init__(self, browser, handle):
        self._browser, self._engine, self.handle = browser, browser.engine, handle

    async def _do(self, command, *arguments):
        return await self._browser.do(self.handle, command, *arguments)

    async def goto(self, url):
        await self._do(self._engine.goto, url)

    async def reload(self):
        await self._do(self._engine.driver.refresh)

    async def close(self):
        uncaught = await self.evaluate("sessionStorage.uncaught")
        await self._do(self._engine.driver.close)
        self._browser.tabs.remove(self)
        assert not uncaught, uncaught

    async def screenshot(self):
        return await self._do(self._engine.screenshot)

    async def evaluate(self, expression, *arguments):
        return await self._do(self._engine.run, f"{HELPERS} return {expression}", *arguments)

    async def _poll(self, accept, expression, *arguments):
        deadline = monotonic() + PATIENCE
        while not accept(value := await self.evaluate(expression, *arguments)):
            if monotonic() > deadline:
                picture = self._engine.folder / f"{self.handle}.png"
                picture.write_bytes(await self.screenshot())
                raise AssertionError(f"{expression} {arguments} is still {value!r}. See {picture}")
            await asyncio.sleep(0.03)
        return value

    async def until(self, expression, *arguments):
        return await self._poll(bool, expression, *arguments)

    async def shows(self, selector, *texts):
        """Wait until the elements on show have exactly these texts, or values."""
        read = "all(arguments[0]).map((n) => n.matches('input, textarea') ? n.value : text(n))"
        await self._poll(list(texts).__eq__, read, selector)

    async def find(self, selector, name=None):
        """The last that is on show."""
        return await self.until("all(...arguments).findLast((n) => !n.disabled)", selector, name)

    async def click(self, name, selector="button"):
        await self._do((await self.find(selector, name)).click)

    async def type(self, selector, *keys):
        await self._do((await self.find(selector)).send_keys, "".join(keys))

    async def audit(self):
        """Fail on any finding of axe-core."""
        if not await self.evaluate("!!window.axe"):
            await self._do(self._engine.run, AXE.read_text(encoding="utf-8"))
        faults = await self.evaluate("""axe.run({ resultTypes: ["violations"] }).then((found) =>
          found.violations.map(({ id, nodes }) => [id, nodes.map((node) => node.html)]))""")
        assert not faults, faults
