"""The chat widget's longest task in Chromium, with a long history loaded and tokens arriving."""

import argparse
import asyncio
import itertools
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from threading import Thread

from playwright.async_api import async_playwright, expect

from sessionwire.client import Session, connect
from sessionwire.protocol.state import MessageType

from .contenders import Sessionwire
from .process import running

TARGET_MS = 50
LOADING_SECONDS = 60
ANSWER = """Your order **shipped** today, and you can [follow it](https://example.com/track).

- It has `2` parcels, which may come on different days
- Someone has to sign for them

```sh
track --order 42
```

"""
PAGE = """<!doctype html><script type="module" src="{url}/v1/client/widget.js"></script>
<sessionwire-chat url="{url}" session="bench" token="{token}"></sessionwire-chat>"""
SCROLL_BACK = """async (log, count) => {
  const frame = () => new Promise(requestAnimationFrame);
  while (log.querySelectorAll("[part~=message]").length < count) {
    log.scrollTop = 0;
    await frame();
  }
  log.scrollTop = log.scrollHeight;
  await frame();
  await frame();
}"""
ENDED = "log => !log.querySelector('[data-status=streaming]')"
TASKS = "disabled-by-default-devtools.timeline"


async def fill(session: Session, count: int) -> None:
    pair: list[tuple[MessageType, str]] = [("user", "Where is my order?"), ("assistant", ANSWER)]
    turns = itertools.cycle(pair)
    await asyncio.gather(*(session.add_message(*next(turns)) for _ in range(count)))


async def stream(session: Session, rate: int, seconds: int) -> None:
    """Each token is an op of its own, on a fixed schedule."""
    await session.op("message.add", {"type": "assistant", "messageId": "a", "streaming": True})
    tokens = itertools.cycle(ANSWER[at : at + 4] for at in range(0, len(ANSWER), 4))
    start, writes = time.monotonic(), []
    for number in range(rate * seconds):
        await asyncio.sleep(start + number / rate - time.monotonic())
        writes.append(asyncio.ensure_future(session.append_text("a", next(tokens))))
    await asyncio.gather(*writes)
    await session.append_text("a", "\n\nThe end")
    await session.end_message("a")


def task_times(trace: bytes) -> list[tuple[float, float]]:
    """The wall and CPU milliseconds of each task on a page's main thread."""
    events = json.loads(trace)["traceEvents"]
    main = {(e["pid"], e["tid"]) for e in events if e["args"].get("name") == "CrRendererMain"}
    return [
        (event["dur"] / 1000, event.get("tdur", 0) / 1000)
        for event in events
        if event["name"] == "RunTask" and "dur" in event and (event["pid"], event["tid"]) in main
    ]


@contextmanager
def site(folder: Path) -> Iterator[str]:
    """Serves the folder on loopback, and gives its origin."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(folder))) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def trace(origin: str, session: Session, options: argparse.Namespace) -> bytes:
    names = "chromium", "google-chrome", "chromium-headless-shell"
    installed = next(filter(None, map(shutil.which, names)), None)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=installed)
        page = await browser.new_page()
        await page.goto(origin)
        log = await page.locator("[part=log]").element_handle()
        await asyncio.wait_for(log.evaluate(SCROLL_BACK, options.messages), LOADING_SECONDS)
        await browser.start_tracing(page=page, categories=[TASKS])
        await stream(session, options.rate, options.seconds)
        await page.wait_for_function(ENDED, arg=log)
        recorded = await browser.stop_tracing()
        await expect(page.get_by_text("The end").first).to_be_in_viewport()
        await browser.close()
    return recorded


async def measure(options: argparse.Namespace) -> list[tuple[float, float]]:
    with TemporaryDirectory() as folder, site(Path(folder)) as origin:
        contender = Sessionwire(origins=origin)
        token = contender.token("bench", "service")
        async with running(contender, Path(gettempdir())) as server:
            url = f"http://127.0.0.1:{server.port}"
            Path(folder, "index.html").write_text(PAGE.format(url=url, token=token))
            async with connect(url, token=token) as client:
                session = await client.session("bench")
                await fill(session, options.messages)
                return task_times(await trace(origin, session, options))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=2000)
    parser.add_argument("--rate", type=int, default=200, help="tokens a second")
    parser.add_argument("--seconds", type=int, default=10)
    options = parser.parse_args()
    tasks = asyncio.run(measure(options))
    over = sum(wall > TARGET_MS for wall, _ in tasks)
    print(f"{options.messages} messages, {options.rate} tokens a second for {options.seconds} s")
    print(f"longest task: {max(wall for wall, _ in tasks):.1f} ms")
    print(f"most CPU in a task: {max(cpu for _, cpu in tasks):.1f} ms")
    print(f"over {TARGET_MS} ms: {over} of {len(tasks)} tasks")
    print(f"CPU in all: {sum(cpu for _, cpu in tasks) / 1000:.1f} s")
    return 1 if over else 0


if __name__ == "__main__":
    raise SystemExit(main())
