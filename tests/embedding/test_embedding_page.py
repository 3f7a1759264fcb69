"""The examples of docs/embedding.md, but for those that their subject's own tests run."""

from unittest.mock import AsyncMock

import pytest

from harness import Refused
from harness.docs import blocks
from harness.model import ask, settled

PAGE = "docs/embedding.md"


def pasting(names, *headings):
    def setup(wire):
        names["wire"] = wire
        for heading in headings:
            exec(blocks(PAGE, "python", heading)[0], names)

    return setup


async def model(history):
    for token in ("You said ", history[-1]["content"]):
        yield token


async def test_a_reply_a_handler_a_hook_and_a_write_from_elsewhere(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"model": model, "save_feedback": AsyncMock()}
    exec(blocks(PAGE, "python")[0], names)
    headings = "Replies", "Handlers", "Hooks", "Use a session elsewhere"
    server = await serve(setup=pasting(names, *headings))
    ada = await server.tab(sub="ada", role="user")
    await ask(ada, "hello")
    assert (await settled(server, ada))[-1] == ("You said hello", "done")

    answer = ada.state["messages"][-1]["id"]
    await ada.op("message.react", messageId=answer, value="up")
    await settled(server, ada)
    [feedback] = names["save_feedback"].await_args_list
    assert feedback.args == ("s1", {"messageId": answer})

    with pytest.raises(Refused, match="shorter"):
        await ask(ada, "x" * 2001)

    await names["announce_shipping"](5)
    [notice] = await (await server.wire.session("order:5")).history()
    assert (notice["content"], notice["by"]) == ("Your order has shipped.", "server")


async def test_a_cached_tool(serve):
    fetch_weather = AsyncMock(return_value="sunny")
    server = await serve(setup=pasting({"fetch_weather": fetch_weather}, "The response cache"))
    ada = await server.tab(sub="ada", role="user")
    for city in ("Lisbon", "lisbon "):
        await ask(ada, city)
        await settled(server, ada)
        assert ada.state["messages"][-1]["parts"][1]["text"] == "It is sunny."
    fetch_weather.assert_awaited_once_with("lisbon")
