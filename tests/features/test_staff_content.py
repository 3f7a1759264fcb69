"""Notes and staff parts: staff get them whole, and for users they might never have been written."""

import json
import re
from random import Random

import pytest

from harness import make_token, refused
from harness.extra import seeds
from harness.peer import Refused

STAFF = {"audience": "staff"}
CALL = {"id": "t", "type": "tool", "name": "refund", "state": "awaiting"}


def thought(id, text="Hm"):
    return {"id": id, "type": "reasoning", "text": text, **STAFF}


def ids(page):
    return " ".join(each["id"] for each in page["messages"])


async def read_all(tab, **args):
    messages, more = [], True
    while more:
        before = messages[0]["id"] if messages else None
        page = await tab.query("history", before=before, **args)
        messages, more = page["messages"] + messages, page["more"]
    return messages


async def summary(server, session, sub, role):
    peer = await server.peer(sub, role, [session])
    answer = await peer.ask({"type": "query", "id": "q", "query": "sessions", "args": {}})
    return answer["value"]["sessions"][0]


async def test_notes_stand_among_the_messages_for_staff_who_ask(serve, any_store):
    server = await serve(any_store, state_messages=2, encryption_key="00" * 32)
    ada, sam = await server.tab("s1", "ada", "user"), await server.tab("s1", "sam", "operator")
    event = await sam.op("message.add", type="system", messageId="n0", **STAFF)
    assert (event["name"], event["data"]) == ("message-added", {"messageId": "n0", **STAFF})
    for n in (1, 2, 3):
        await ada.op("message.add", type="user", messageId=f"q{n}")
        await sam.op("message.add", type="system", messageId=f"n{n}", content="VIP", **STAFF)
    assert [(n["id"], n["after"]) for n in sam.state["staff"]["notes"]] == [
        ("n2", "q2"),
        ("n3", "q3"),
    ]
    event = await sam.op("message.update", messageId="n1", content="Rude")
    assert event["data"]["message"]["content"] == "Rude"
    await sam.op("message.react", messageId="n3", value="👍")
    await sam.op("message.remove", messageId="n0")
    await ada.op("message.retry", messageId="q2")
    counts = [await summary(server, "s1", sub, "service") for sub in ("sam", "bo")]
    assert [each["unread"] for each in counts] == [2, 5]

    await server.restart()
    await server.wire.fork("s1", to="s2", up_to="q2")
    ada, sam = await server.tab("s1", "ada", "user"), await server.tab("s1", "sam", "operator")
    assert ids({"messages": await read_all(sam, notes=True, limit=2)}) == "q1 n1 q2 n2 n3"
    assert ids(await sam.query("history")) == ids(await ada.query("history", notes=True)) == "q1 q2"
    assert (await sam.query("recentContext", notes=True))["messages"][1]["content"] == "Rude"
    assert ids(await (await server.tab("s2")).query("history", notes=True)) == "q1 n1 q2"
    for id in ("n1", "n3"):
        for op, args in [("update", {}), ("remove", {}), ("react", {"value": 1}), ("retry", {})]:
            with refused("not_found", "there is no message"):
                await ada.op(f"message.{op}", messageId=id, **args)
        with refused("not_found"):
            await ada.query("history", before=id)
        with refused("not_found"):
            await sam.op("message.add", type="assistant", replyTo=id)
        with refused("conflict", "taken"):
            await ada.op("message.add", type="user", messageId=id)
    with refused("invalid", "is a note"):
        await sam.op("message.add", type="assistant", **STAFF)
    for id in ("n3", "n2"):
        await sam.op("message.remove", messageId=id)
    assert "staff" not in sam.state


async def test_a_staff_part_that_asks_shows_only_that(tab, ada):
    await ada.op("message.add", type="user", messageId="q")
    await tab.op("message.add", type="assistant", messageId="a", replyTo="q", streaming=True)
    whole = CALL | {"input": 5, "note": "odd", **STAFF}
    for part in (whole | {"state": "running"}, thought("r"), whole):
        seen = (await tab.op("message.part", messageId="a", part=part))["seq"]
    await tab.op("message.part", messageId="a", part=whole | {"input": 6})
    with refused("conflict", "seen"):
        await tab.op("message.respond", messageId="a", partId="t", value=True, seen=seen)
    with refused("not_found"):
        await ada.op("message.respond", messageId="a", partId="r", value=True)
    await ada.op("message.respond", messageId="a", partId="t", value=True, seen=seen)
    answered = CALL | {"state": "responded", "response": True, "respondedBy": "ada"}
    assert ada.state["messages"][1]["parts"] == [answered]
    done = answered | {"state": "done"}
    await tab.op("message.part", messageId="a", part=done | {"output": 7})
    for code, part in [
        ("conflict", thought("r") | {"audience": "user"}),
        ("invalid", thought("x") | {"audience": "staf"}),
        ("invalid", thought("x") | {"state": "awaiting"}),
    ]:
        with refused(code):
            await tab.op("message.part", messageId="a", part=part)
    whole = done | {"output": 7, **STAFF}
    assert (await tab.query("history"))["messages"][1]["parts"] == [whole, thought("r")]

    await ada.op("message.retry", messageId="q")
    for reader, part in ((ada, done), (tab, whole)):
        (question,) = (await reader.query("history"))["messages"]
        assert question["earlierTools"] == [{"version": 1, "part": part}]


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        ({"approved": True, "editedArgs": {"margin": "hush"}}, {"response": True}),
        ({"approved": False, "why": "hush"}, {"response": False}),
        ({"approved": "hush"}, {}),
        ("hush", {}),
    ],
)
@pytest.mark.parametrize("asking", [CALL, CALL | {"approval": "staff"}], ids=["anyone", "staff"])
async def test_users_get_only_the_verdict_of_what_staff_answer(
    server, tab, ada, asking, response, verdict
):
    await ada.op("message.add", type="user", messageId="q")
    await tab.op("message.add", type="assistant", messageId="a", replyTo="q", streaming=True)
    await tab.op("message.part", messageId="a", part=asking | STAFF)
    olga = await server.tab("s1", "olga", "operator")
    await olga.op("message.respond", messageId="a", partId="t", value=response)
    for state in "responded", "done":
        (whole,) = (await tab.query("history"))["messages"][1]["parts"]
        shown = asking | {"state": state, "respondedBy": "olga"}
        assert whole == shown | {"response": response} | STAFF
        assert (await ada.query("history"))["messages"][1]["parts"] == [shown | verdict]
        assert ada.state["messages"][1]["parts"] == [shown | verdict]
        await tab.op("message.part", messageId="a", part=whole | {"state": "done"})

    await tab.op("message.part", messageId="a", part=whole | {"state": "awaiting"})
    assert (await tab.query("history"))["messages"][1]["parts"] == [asking | STAFF]
    await olga.op("message.respond", messageId="a", partId="t", value=response)
    await ada.op("message.retry", messageId="q")
    earlier = await ada.query("version", messageId="q", version=1)
    assert "hush" not in json.dumps([ada.state, earlier])


async def test_a_user_goes_on_seeing_their_own_answer_to_a_staff_part(tab, ada):
    mine, edited = {"approved": True, "iban": "DE02"}, {"approved": True, "iban": "hush"}
    await tab.op("message.add", type="assistant", messageId="a", streaming=True)
    await tab.op("message.part", messageId="a", part=CALL | STAFF)
    await ada.op("message.respond", messageId="a", partId="t", value=mine)
    for stored, shown in (mine, mine), (edited, True):
        done = CALL | {"state": "done", "response": stored}
        await tab.op("message.part", messageId="a", part=done)
        for reader, response in (ada, shown), (tab, stored):
            assert (await reader.query("history"))["messages"][0]["parts"][0][
                "response"
            ] == response


async def test_a_reason_has_its_parts_audience_and_only_a_clients_tool_takes_a_result(serve):
    server = await serve()
    tab, ada = await server.tab(), await server.tab("s1", "ada", "user")
    call = {"type": "tool", "name": "pay", "state": "awaiting"}
    local = call | {"runsOn": "client"}
    parts = [
        call | {"id": "a"},
        call | {"id": "b"} | STAFF,
        local | {"id": "c"},
        local | {"id": "d"},
    ]
    await tab.op("message.add", type="assistant", messageId="m", parts=parts, streaming=True)
    for wrong in {"error": "Forged"}, {"reason": "x" * 2001}:
        with refused("invalid"):
            await ada.op("message.respond", messageId="m", partId="a", value=None, **wrong)
    with refused("invalid"):
        await tab.op("message.part", messageId="m", part=local | {"id": "e"} | STAFF)
    await ada.op("message.respond", messageId="m", partId="a", value=False, reason="Too much")
    await tab.op("message.respond", messageId="m", partId="b", value=False, reason="Fraud")
    await ada.op("message.respond", messageId="m", partId="c", value=True)
    await ada.op("message.respond", messageId="m", partId="d", value=None, error="No GPS")

    async def answers(reader):
        keys = ("state", "response", "reason", "output", "error")
        [message] = (await reader.query("history"))["messages"]
        return [[part[key] for key in keys if key in part] for part in message["parts"]]

    denied = ["responded", False]
    assert await answers(ada) == [
        [*denied, "Too much"],
        denied,
        ["done", True],
        ["failed", "No GPS"],
    ]
    assert (await answers(tab))[1] == [*denied, "Fraud"]
    await tab.op("message.part", messageId="m", part=parts[0] | {"reason": "Too much"})
    assert (await answers(ada))[0] == ["awaiting"]


async def test_large_staff_parts_have_their_own_limits_and_pages(serve):
    server = await serve(state_message_bytes="1MiB")
    tab, ada = await server.tab(), await server.tab("s1", "ada", "user")
    await ada.op("message.add", type="user", messageId="q")
    for id in "abc":
        parts = [thought("r", "x" * 200_000)]
        await tab.op("message.add", type="assistant", messageId=id, parts=parts, streaming=True)
        await tab.op("message.append", messageId=id, partId="r", text="x" * 200_000)
        with refused("too_large", "staff parts"):
            await tab.op("message.append", messageId=id, partId="r", text="x" * 200_000)
        await tab.op("message.end", messageId=id)
    assert "a" not in tab.state["staff"]["parts"]
    assert ids(await ada.query("history")) == "q a b c"
    assert ids(await tab.query("history")) == "b c"
    for op, args in (("message.retry", {}), ("message.switch", {"version": 1})):
        line, more = [], True
        while more:
            after = line[-1]["id"] if line else None
            page = await tab.query("version", messageId="q", version=1, after=after)
            line, more = line + page["messages"], page["more"]
        assert [len(each["parts"][0]["text"]) for each in line[1:]] == [400_000] * 3
        await ada.op(op, messageId="q", **args)
    assert [len(each["parts"][0]["text"]) for each in (await read_all(tab))[1:]] == [400_000] * 3
    assert list(tab.state["staff"]["parts"]) == ["c"]


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ({"staffParts": {"gone": [thought("r")]}}, "no message"),
        ({"staffParts": {"a": [thought("r") | {"after": []}]}}, "after"),
        ({"staffParts": {"a": [{"id": "r", "type": "text"}]}}, "text"),
        ({"staffParts": []}, "staffParts"),
        ({"order": ["a"]}, "order"),
    ],
)
async def test_an_import_checks_staff_content(server, tab, http, change, naming):
    await tab.op("message.add", type="assistant", messageId="a")
    await tab.op("message.add", type="system", **STAFF)
    admin = http(server.url, make_token(role="admin"))
    document = (await admin.get("/v1/sessions/s1/export")).json() | change
    answer = await admin.put("/v1/sessions/s2/import", json=document)
    assert (answer.status_code, naming in answer.text) == (400, True)


class Twins:
    """The same history in two sessions, of which only `full` gets the staff content."""

    def __init__(self, server, random):
        self.server, self.random, self.copies, self.n = server, random, 0, 0
        self.thoughts = {}
        """By message, what staff have to find in it."""

    async def connect(self):
        self.names = full, bare = f"full{self.copies}", f"bare{self.copies}"
        self.bots = [await self.server.tab(name) for name in (full, bare)]
        self.users = [await self.server.tab(name, "ada", "user") for name in (full, bare)]

    async def both(self, tabs, op, for_full=None, **args):
        outcomes = []
        for tab, more in zip(tabs, (for_full or {}, {}), strict=True):
            try:
                event = await tab.op(op, **args | more)
                outcomes.append(event and event["data"] if tabs is self.users else None)
            except Refused as refusal:
                outcomes.append(refusal.message)
        assert outcomes[0] == outcomes[1]

    async def step(self):
        random, bot = self.random, self.bots[0]
        self.n += 1
        id, secret = f"m{self.n}", f"SECRET{self.n}." * random.choice([1, 30])
        line = await read_all(self.bots[1]) or [{"id": "none", "status": "done"}]
        some, last = random.choice(line[-5:]), line[-1]
        is_open = last["status"] == "streaming"
        match random.choice("qqaaannttttppprrssudec"):
            case "q":
                await self.both(self.users, "message.add", type="user", messageId=id, content=id)
            case "a":
                self.thoughts[id] = secret
                args = {"type": "assistant", "messageId": id, "streaming": random.random() < 0.7}
                await self.both(self.bots, "message.add", {"parts": [thought("r", secret)]}, **args)
            case "n":
                await bot.op("message.add", type="system", content=secret, **STAFF)
            case "t" if is_open and "versions" not in last:
                self.thoughts[last["id"]] += secret
                await bot.op("message.append", messageId=last["id"], partId="r", text=secret)
                await self.both(self.bots, "message.append", messageId=last["id"], text="Hi")
            case "p" if is_open:
                part = CALL | {"id": id}
                whole = {"part": part | {"input": secret, **STAFF}}
                await self.both(self.bots, "message.part", whole, messageId=last["id"], part=part)
                args = {"messageId": last["id"], "partId": id, "value": True}
                await self.both(self.users, "message.respond", **args)
            case "r":
                await self.both(self.bots, "message.retry", messageId=some["id"])
            case "s":
                some = random.choice([each for each in line if "versions" in each] or line)
                await self.both(self.bots, "message.switch", messageId=some["id"], version=1)
            case "u":
                await self.both(self.users, "message.react", messageId=some["id"], value=self.n)
            case "d":
                await self.both(self.bots, "message.remove", messageId=some["id"])
            case "e":
                await self.both(self.users, "message.cancel")
            case "c":
                self.copies += 1
                for name in self.names:
                    await self.server.wire.fork(name, to=f"{name[:4]}{self.copies}")
                await self.connect()

    async def check(self):
        seen = []
        for user in self.users:
            await user.sync()
            seen.append([user.state | {"id": ""}, await user.query("history", limit=7)])
        assert plain(seen[0]) == plain(seen[1])
        assert "SECRET" not in json.dumps(self.users[0].events)
        line = await read_all(self.bots[0])
        for message in [each for each in line if "versions" in each]:
            args = {"messageId": message["id"], "version": 1}
            line += (await self.bots[0].query("version", **args))["messages"]
            assert "SECRET" not in json.dumps(await self.users[0].query("version", **args))
        for message in line:
            parts = message.get("parts", [])
            if message["type"] == "assistant":
                assert parts[0]["text"] == self.thoughts[message["id"]]
            tools = parts[1:] + [each["part"] for each in message.get("earlierTools", [])]
            assert all("SECRET" in tool["input"] for tool in tools)
        held = self.bots[0].state.get("staff", {}).get("parts", {})
        assert held.keys() <= {each["id"] for each in self.bots[0].state["messages"]}


def plain(value):
    return re.sub(r"full|bare", "", json.dumps(value))


@pytest.mark.parametrize("seed", seeds(0, 5))
async def test_users_get_the_history_that_had_no_staff_content(serve, seed):
    server = await serve(state_messages=4, state_message_bytes=2000, rate=10_000)
    twins = Twins(server, Random(seed))
    await twins.connect()
    await twins.both(twins.users, "message.add", type="user", messageId="m0")
    for n in range(80):
        await twins.step()
        if n == 40:
            await server.restart()
            await twins.connect()
        if n % 4 == 3:
            await twins.check()
    full, bare = [await summary(server, name, "ada", "user") for name in twins.names]
    assert plain(full | {"seq": 0}) == plain(bare | {"seq": 0})
