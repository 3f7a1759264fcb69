"""An app's own ops in the browser, and what `predict` shows until they are answered."""

import json
from dataclasses import dataclass, field

import pytest

from harness.docs import blocks
from harness.frames import prefer, send_all
from harness.page import client, come_back, eventually, go_offline, live, until
from harness.proxy import Proxy
from sessionwire.protocol import SessionwireError

# `add` is the function that the docs show. `shown` gets every count that a listener could read.
SCRIPT = """() => {
    %s
    window.add = add;
    window.count = () => session.state.cart?.items.tea ?? 0;
    window.shown = [];
    const record = () => shown.at(-1) === count() || shown.push(count());
    session.subscribe(record);
    for (const name of ["*", "ready", "refused"]) session.on(name, record);
}"""


@dataclass
class Cart:
    items: dict[str, int] = field(default_factory=dict)


def add_cart(wire):
    @wire.feature("cart", Cart).op
    def add(state: Cart, sku: str, count: int = 1) -> None:
        if state.items.get(sku, 0) + count > 20:
            raise SessionwireError("conflict", "At most twenty of each.")
        if count:
            state.items[sku] = state.items.get(sku, 0) + count


@pytest.fixture
async def network(site):
    server = await site.start(origins="*", setup=add_cart)
    async with Proxy(server.port) as proxy:
        yield proxy


async def shopper(site, url):
    page = await live(await client(site, url=url))
    await page.evaluate(SCRIPT % blocks("docs/browser.md", "js")[1])
    return page


async def test_a_prediction_shows_at_once_and_gives_way_to_the_answer(site, network):
    page = await shopper(site, network.url)
    assert await page.evaluate("add('tea', 1), add('tea', 2), count()") == 3
    await live(page)
    await page.evaluate("add('tea', 30).catch(() => {})")
    nothing = "{ predict: (state) => { state.cart.items.tea = 99; } }"
    await page.evaluate(f"session.op('cart.add', {{ sku: 'tea', count: 0 }}, {nothing})")
    await until(page, "shown.length === 6")

    assert await page.evaluate("[shown, refusals]") == [[0, 3, 33, 3, 99, 3], ["cart.add conflict"]]
    assert await page.evaluate("session.state") == (await site.server.tab()).state


async def test_predictions_are_replayed_on_what_others_wrote(site, network):
    page = await shopper(site, network.url)
    other = await site.server.tab()
    network.up.swallow()
    await page.evaluate("add('tea', 1), window.cart = session.state.cart")
    await other.op("session.update", title="Unrelated")
    await until(page, "session.seq === 1")
    assert await page.evaluate("session.state.cart === cart")
    await other.op("cart.add", sku="tea", count=10)
    await until(page, "session.seq === 2")
    await other.op("session.clear")
    await until(page, "session.seq === 3")
    await go_offline(network, page)
    await come_back(network, page)
    assert await page.evaluate("shown") == [0, 1, 11, 1]


@pytest.mark.parametrize("resumes", [True, False])
async def test_an_op_that_was_applied_unseen_never_shows_twice(site, network, resumes):
    page = await shopper(site, network.url)
    network.down.swallow()
    await page.evaluate("void add('tea', 1)")
    await network.down.until_swallowed(b'"ack"')
    await go_offline(network, page)
    await page.evaluate("void add('tea', 2)")
    await (await site.server.tab()).op("cart.add", sku="tea", count=10)
    if not resumes:
        await send_all(await site.server.peer(), [prefer(f"#w:{n + 1}", n=n) for n in range(1001)])
    await come_back(network, page)

    await until(page, "shown.length > 3")
    assert await page.evaluate("[shown, readies]") == [[0, 1, 3, 13], [False, resumes]]


async def test_another_tab_may_send_the_ops(site, network):
    page, sender = await shopper(site, network.url), await shopper(site, network.url)
    await go_offline(network, page, sender)
    await page.evaluate("add('tea', 30), add('tea', 1), add('tea', 2), 0")
    await until(sender, "session.unsent === 3")
    await page.evaluate(
        """() => {
            const { send } = WebSocket.prototype;
            WebSocket.prototype.send = function (frame) {
                if (!frame.includes("cart.add")) send.call(this, frame);
            };
        }"""
    )
    network.refusing = False
    await until(page, "(dispatchEvent(new Event('online')), session.status === 'live')")
    await come_back(network, sender)

    # This tab gets no answer at all, but the first event tells that the op before it was refused.
    await until(page, "session.seq === 2")
    assert await page.evaluate("[shown, session.unsent]") == [[0, 33, 3], 3]


async def test_the_op_outlasts_a_reload(site, network):
    page = await shopper(site, network.url)
    await go_offline(network, page)
    await page.evaluate("add('tea', 1), add('tea', 2), 0")
    stored = "adapters.indexedDbAdapter().read('').then(String)"
    await eventually(page, stored, lambda text: text.count("cart.add") == 2)
    await page.reload()
    await until(page, "window.session?.unsent === 2")
    await come_back(network, page)
    assert await page.evaluate("session.state.cart") == {"items": {"tea": 3}}


async def test_a_prediction_can_not_damage_the_state(site, network):
    page = await shopper(site, network.url)
    await page.evaluate("add('tea', 1).then(() => session.addMessage('user', 'Hi'))")
    await go_offline(network, page)
    seen = await page.evaluate(
        """() => {
            const freeze = (value) => Object.values(Object.freeze(value)).forEach(
                (child) => child && typeof child === "object" && freeze(child));
            const before = session.state, row = { n: 1 };
            freeze(before);
            const args = { sku: "tea", count: 0 };
            const predict = (predict) => session.op("cart.add", args, { predict });
            let kept;
            predict((state) => {
                state.cart.items.tea = 50;
                state.messages.pop();
                throw new Error("Half done");
            });
            predict((state) => { state.cart.loop = state.cart; });
            predict((state) => {
                kept = state;
                for (const key of ["__proto__", "constructor"]) {
                    state.cart.items[key] = (state.cart.items[key] ?? 0) + 1;
                }
                state.cart.rows = [row, ...state.messages.map(({ content }) => content)];
                state.cart.rows[0].n += session.state.cart.items.tea;
                state.cart.first = state.messages[0];
                delete state.preferences;
            });
            const { state } = session;
            kept.cart.items.tea = 70;
            const { first, ...cart } = state.cart;
            return [JSON.stringify(cart), row.n, "preferences" in state,
                    first === before.messages[0], state.messages === before.messages];
        }"""
    )
    items = {"tea": 1, "__proto__": 1, "constructor": 1}
    assert json.loads(seen[0]) == {"items": items, "rows": [{"n": 2}, "Hi"]}
    assert seen[1:] == [1, False, True, True]
    await come_back(network, page)
    assert await page.evaluate("session.state") == (await site.server.tab()).state


async def test_a_press_runs_one_prediction_and_reads_nothing_else(site, network):
    page = await shopper(site, network.url)
    await go_offline(network, page)
    assert await page.evaluate(
        """() => {
            let [runs, reads] = [0, 0];
            Object.defineProperty(session.state.context, "spy", {
                enumerable: true, get: () => reads++ });
            const predict = (state) => { state.cart = { items: { tea: ++runs } }; };
            for (let n = 0; n < 200; n++) {
                session.op("cart.add", { sku: "tea" }, { predict });
                count();
            }
            return [runs, reads];
        }"""
    ) == [200, 0]
