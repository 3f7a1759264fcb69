import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import Tab, make_token, refused
from harness.docs import page
from harness.frames import op
from harness.http import failure


def failing(wire):
    @wire.reply
    async def answer(session, message):
        try:
            {}[message["content"]]
        except KeyError as error:
            raise ExceptionGroup(message["content"], [ValueError(error)]) from error


async def figures(admin):
    families = text_string_to_metric_families((await admin.get("/metrics")).text)
    return {
        " ".join([sample.name.removeprefix("sessionwire_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


async def test_the_metrics_count_what_happened(serve, http):
    server = await serve(setup=failing)
    tab, peer = await server.tab(), await server.peer()
    await peer.ask(op("a")), await peer.ask(op("a"))
    with refused("not_found"):
        await tab.op("message.remove", messageId="none")
    await server.wire.idle("s1")
    await tab.sync()
    await Tab(peer, "s1").subscribe(tab.position)

    shown = await figures(http(server.url, make_token(role="admin")))
    expected = {
        "connections": 2,
        "sessions_loaded": 1,
        "ops_total applied": 1,
        "ops_total duplicate": 1,
        "ops_total refused": 1,
        "subscriptions_total resume": 1,
        "subscriptions_total snapshot": 2,  # The handler's is one.
        "handler_failures_total": 1,
        "commit_failures_total": 0,
        "slow_readers_total": 0,
    }
    assert shown.items() >= expected.items()
    assert shown["commit_seconds_count"] > 0
    assert all(f"sessionwire_{name.split()[0]}" in page("docs/monitoring.md") for name in expected)
    assert failure(await http(server.url).get("/metrics")) == (403, "forbidden")


@pytest.mark.parametrize("level", [logging.INFO, logging.DEBUG])
async def test_only_a_debug_log_holds_what_an_exception_repeats(serve, caplog, level):
    caplog.set_level(level, "sessionwire")
    server = await serve(setup=failing)
    await (await server.tab()).op("message.add", type="user", content="my diagnosis")
    await server.wire.idle("s1")
    assert all(word in caplog.text for word in ("s1", "in answer", "KeyError", "ValueError"))
    assert ("my diagnosis" in caplog.text) == (level == logging.DEBUG)
