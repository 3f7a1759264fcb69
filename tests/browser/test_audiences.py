"""A tab whose role changes, and what it stores."""

import pytest

from harness import make_token
from harness.page import client, come_back, eventually, go_offline, live

STORED = "adapters.hybridAdapter().read('sessionwire/').then(JSON.stringify)"


@pytest.mark.parametrize("upgrades", [None, "refused"])
async def test_a_copy_is_for_its_audience_and_none_of_staffs_is_stored(site, network, upgrades):
    network.treat_websockets(upgrades)
    tab = await site.server.tab()
    await tab.op("session.update", title="Trip")
    await tab.op("context.update", updates={"prompt": "rhubarb"}, audience="staff")
    page = await live(await client(site, url=network.url, tokens=[make_token("olga", "operator")]))
    await page.evaluate("window.names = [], void session.on('*', ({ name }) => names.push(name))")

    async def miss_an_event(score):
        await go_offline(network, page)
        await tab.op("context.update", updates={"score": score}, audience="staff")
        await come_back(network, page)

    await miss_an_event(1)
    assert await page.evaluate("session.state") == tab.state
    stored = await eventually(page, STORED, lambda stored: "Trip" in stored)
    assert "rhubarb" not in stored

    await go_offline(network, page)
    await page.evaluate("(token) => void (tokens[0] = token)", make_token("olga", "user"))
    await come_back(network, page)
    await miss_an_event(2)
    assert await page.evaluate("[names, readies]") == [
        ["context-updated", "hidden"],
        [False, True, False, True],
    ]
    assert await page.evaluate("session.state") == (await site.server.tab(role="user")).state
