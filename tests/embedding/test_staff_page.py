"""The examples of docs/staff.md, and the streams that write staff parts."""

import json
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from adapters.chatting import paste, shown
from harness import make_token
from harness.docs import blocks
from harness.model import ask, settled, until
from sessionwire.client import connect

TAKEOVER, NOTES, REASONING, APPROVAL, CONTEXT, INBOX = blocks("docs/staff.md", "python")


async def test_the_desks_examples(serve):
    refund = AsyncMock(return_value="SECRET receipt")
    server = await serve(setup=lambda wire: exec(APPROVAL, {"wire": wire, "refund": refund}))
    ada = await server.tab(sub="ada", role="user")
    await ask(ada, "A refund, please")
    await until(ada, "message-ended")
    await server.restart()
    ada = await server.tab(sub="ada", role="user")
    async with connect(server.url, token=make_token("sam", "operator")) as client:
        session = await client.session("s1")
        check = "\nassert (len(mine['sessions']), len(to_approve['sessions'])) == (0, 1)"
        await paste(INBOX + check, client=client)
        await paste(TAKEOVER, session=session)
        await paste(NOTES + "assert with_notes[-1]['audience'] == 'staff'", session=session)
        await session.respond(session.state["messages"][1]["id"], "r", True)
        await settled(server, ada)
        assert shown((await session.history())[1], "input", "output", "respondedBy", "text") == [
            ({"order": 42}, "SECRET receipt", "sam"),
            ("Your refund is on its way.",),
        ]
    await paste(CONTEXT, session=await server.wire.session("s1"))
    await ada.sync()
    assert shown(ada.state["messages"][1], "state", "input") == [("done",), ()]
    assert not any(word in json.dumps(ada.events) for word in ("SECRET", "Second", "brief"))


def in_a_thread(session, message):
    with session.stream() as reply:
        with pytest.raises(ValueError, match="audience"):
            reply.reason("Oops", audience="Staff")
        for text in ("They have asked ", "twice before."):
            reply.reason(text, audience="staff")
        call = reply.part({"type": "tool", "name": "crm", "state": "running"}, audience="staff")
        reply.tool_result(call, {"tier": "gold"})
        assert len(reply.message["parts"]) == 2
        reply.append("Of course.")


@pytest.mark.parametrize("is_blocking", [False, True])
async def test_a_stream_writes_past_its_staff_parts(serve, is_blocking):
    exec(REASONING, names := {"wire": SimpleNamespace(reply=lambda handler: handler)})
    server = await serve(setup=lambda w: w.reply(in_a_thread if is_blocking else names["answer"]))
    ada = await server.tab(sub="ada", role="user")
    await ask(ada, "Again?")
    assert (await settled(server, ada))[-1] == ("Of course.", "done")
    assert "parts" not in ada.state["messages"][-1]
    answer = (await (await server.tab()).query("history"))["messages"][-1]
    assert shown(answer, "text", "output", "textOffset") == [
        ("They have asked twice before.", 0),
        ({"tier": "gold"}, 0),
    ]
