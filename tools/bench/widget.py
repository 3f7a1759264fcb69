"""The chat widget's longest task in Chromium, with a long history loaded and tokens arriving."""

import asyncio
import itertools
import json
import shutil
import time
from argparse import Namespace

from playwright.async_api import async_playwright, expect

from sessionwire.client import Session, connect
from sessionwire.protocol.state import MessageType

from .cli import new_parser
from .contenders import Sessionwire
from .process import running
from .tables import markdown, ms

MESSAGES = 2000
TOKENS_PER_SECOND = 200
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


async def stream(session: Session, seconds: float) -> None:
    """Each token is an op of its own, on a fixed schedule."""
    await session.op("message.add", {"type": "assistant", "messageId": "a", "streaming": True})
    tokens = itertools.cycle(ANSWER[at : at + 4] for at in range(0, len(ANSWER), 4))
    start, writes = time.monotonic(), []
    for number in range(round(TOKENS_PER_SECOND * seconds)):
        await asyncio.sleep(start + number / TOKENS_PER_SECOND - time.monotonic())
        writes.append(asyncio.ensure_future(session.append_text("a", next(tokens))))
    await asyncio.gather(*writes)
    await session.append_text("a", "\n\nThe end")
    await session.end_message("a")


def task_times(trace: bytes) -> list[tuple[float, float]]:
    """The wall and CPU seconds of each task on a page's main thread."""
    events = json.loads(trace)["traceEvents"]
    main = {(e["pid"], e["tid"]) for e in events if e["args"].get("name") == "CrRendererMain"}
    return [
        (event["dur"] / 1e6, event.get("tdur", 0) / 1e6)
        for event in events
        if event["name"] == "RunTask" and "dur" in event and (event["pid"], event["tid"]) in main
    ]


async def trace(url: str, token: str, session: Session, messages: int, seconds: float) -> bytes:
    names = "chromium", "google-chrome", "chromium-headless-shell"
    installed = next(filter(None, map(shutil.which, names)), None)
    html = PAGE.format(url=url, token=token)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=installed)
        page = await browser.new_page()
        await page.route(f"{url}/", lambda r: r.fulfill(body=html, content_type="text/html"))
        await page.goto(url)
        await page.unroute_all()
        log = await page.locator("[part=log]").element_handle()
        await asyncio.wait_for(log.evaluate(SCROLL_BACK, messages), LOADING_SECONDS)
        await browser.start_tracing(page=page, categories=[TASKS])
        await stream(session, seconds)
        await page.wait_for_function(ENDED, arg=log)
        recorded = await browser.stop_tracing()
        await expect(page.get_by_text("The end").first).to_be_in_viewport()
        await browser.close()
    return recorded


async def report(options: Namespace) -> str:
    messages, seconds = (60, 0.1) if options.quick else (MESSAGES, options.seconds)
    contender = Sessionwire()
    token = contender.token("bench", "service")
    async with running(contender, options.store_dir) as server:
        url = f"http://127.0.0.1:{server.port}"
        async with connect(url, token=token) as client:
            session = await client.session("bench")
            await fill(session, messages)
            tasks = task_times(await trace(url, token, session, messages, seconds))
    longest, most_cpu = map(max, zip(*tasks, strict=True))
    header = "messages", "longest task ms", "most CPU in a task ms"
    return markdown(header, [(f"{messages:,}", ms(longest), ms(most_cpu))], names=0)


def main() -> None:
    parser = new_parser("tools.bench.widget", "Time the widget's longest task.", seconds=10)
    print(asyncio.run(report(parser.parse_args())))


if __name__ == "__main__":
    main()
