"""A tab that runs the browser client, and writes down what it does."""

import asyncio
import json
from time import monotonic

from .browser import PATIENCE_MS
from .server import make_token

ADA = make_token("ada", "user")

SCRIPT = """<script type="module">
import { connect } from "/v1/client/index.js";
import * as adapters from "/v1/client/storage.js";

const { tokens, ...options } = %s;
Object.assign(window, { sent: [], refusals: [], errors: [], readies: [], adapters, tokens });
class Recorded extends WebSocket {
  send(frame) {
    sent.push(...JSON.parse(frame));
    super.send(frame);
  }
}
if (tokens) options.token = async () => (tokens.length > 1 ? tokens.shift() : tokens[0]);
window.wire = connect({ ...options, WebSocket: Recorded, storage: %s });
wire.on("refused", ({ op, error }) => refusals.push(`${op} ${error.code}`));
wire.on("error", (error) => errors.push(error.code));
window.session = wire.session("s1");
session.on("ready", ({ resumed }) => readies.push(resumed));
</script>"""


async def client(site, storage="undefined", **options):
    """`storage` is JavaScript. `tokens` are handed out in turn by a token function."""
    return await site.open(SCRIPT % (json.dumps({"token": ADA} | options), storage))


async def until(page, condition):
    await page.wait_for_function(condition, polling=10)


async def eventually(page, expression, accept=bool):
    """Like `until`, for an expression that may give a promise. Returns the accepted value."""
    deadline = monotonic() + PATIENCE_MS / 1000
    while not accept(value := await page.evaluate(expression)):
        assert monotonic() < deadline, f"{expression} is still {value!r}"
        await asyncio.sleep(0.02)
    return value


async def live(page):
    await until(page, "window.session?.status === 'live' && !session.unsent")
    return page


async def go_offline(network, *pages):
    network.refusing = True
    await network.cut()
    for page in pages:
        await until(page, "wire.status === 'offline'")


async def come_back(network, *pages):
    network.refusing = False
    for page in pages:
        await until(page, "(dispatchEvent(new Event('online')), wire.status === 'online')")
        await live(page)


def control(page, name):
    return page.locator(f'[name="{name}"]')
