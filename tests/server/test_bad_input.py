"""Bad input gets an error that names the cause, and changes nothing."""

import json

import pytest

from harness.frames import contents, op, prefer, subscribe, types


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def raw_op(value):
    return json.dumps([op("good"), prefer("bad", a="HERE")]).replace('"HERE"', value)


@pytest.mark.parametrize(
    "frame",
    [
        "",
        "{",
        b"binary",
        raw_op("NaN"),
        raw_op("1e999"),
        raw_op('"\\ud83d"'),
        raw_op("[" * 300 + "]" * 300),
        raw_op("[" * 100_000 + "]" * 100_000),
        '{"args":' + "[" * 100_000 + "]" * 100_000 + ',"type":"op"}',
    ],
    ids=["empty", "cut", "binary", "NaN", "1e999", "half an emoji", "deep", "deeper", "type last"],
)
async def test_a_frame_that_is_not_json_text_gets_one_error(tab, frame):
    await tab.peer.socket.send(frame)
    error = await tab.peer.receive()
    assert (error["code"], "id" in error) == ("invalid", False)
    assert await tab.sync() == []


BAD_MESSAGES = [
    (7, "invalid", "object"),
    ([], "invalid", "object"),
    ({}, "invalid", "message type"),
    ({"type": ["op"]}, "invalid", "message type"),
    ({"type": "shout"}, "invalid", '"shout"'),
    ({"type": "ping", "loud": True}, "invalid", '"loud"'),
    (op("x") | {"extra": 1}, "invalid", '"extra"'),
    (op("x", colour="red"), "invalid", '"colour"'),
    (op("x", "message.shout"), "invalid", "message.add"),
    (op("x", type="robot"), "invalid", "user, assistant"),
    (op("x", content=5), "invalid", '"content"'),
    (op("x", "message.append", text="a"), "invalid", "messageId"),
    (op("x") | {"args": []}, "invalid", '"args"'),
    (op("x") | {"expect": [["a", 1]]}, "invalid", "expect"),
    (op("x") | {"expect": [[["a"], nested(33)]]}, "invalid", "expect"),
    (op("x") | {"id": 1}, "invalid", '"id"'),
    (op(""), "invalid", '"id"'),
    (op("x" * 129), "invalid", '"id"'),
    (op("x", session="a b"), "invalid", "A-Z"),
    (op("x", session="s1\n"), "invalid", "A-Z"),
    (op("x", session="s" * 129), "invalid", "128"),
    (prefer("x", a=nested(32)), "invalid", "32 levels"),
    (prefer("x", a=2**53 + 1), "invalid", "2^53"),
    (prefer("x", a=[{"b": -(10**30)}]), "invalid", "2^53"),
    (op("x", content="é" * 2**17), "too_large", "262144"),
    (subscribe(after={"seq": -1, "at": 0}), "invalid", "after.seq"),
    (subscribe(after={"seq": 1}), "invalid", "at"),
    ({"type": "query", "id": "x", "query": "history"}, "invalid", "session"),
    ({"type": "query", "id": "x", "session": "s1", "query": "all"}, "invalid", "history"),
    ({"type": "presence", "session": "s1", "data": "x" * 1023}, "too_large", "1024"),
    ({"type": "\x1b[2J\u009b" + "x" * 200_000}, "invalid", "\\u001b[2J\\x9b"),
]


async def test_a_bad_message_fails_alone(server, tab):
    peer = await server.peer()
    for n, (message, code, naming) in enumerate(BAD_MESSAGES):
        await peer.send(op(f"before {n}"), message, op(f"after {n}"))
        answers = [await peer.receive() for _ in range(3)]

        assert sorted(types(answers)) == ["ack", "ack", "error"], naming
        error = next(answer for answer in answers if answer["type"] == "error")
        assert error["code"] == code, error
        assert naming in error["message"]
        assert len(error["message"]) < 700
        if isinstance(message, dict) and isinstance(message.get("id"), str):
            assert error["id"] == message["id"]
    assert len(await tab.sync()) == 2 * len(BAD_MESSAGES)


async def test_values_at_the_limits_and_odd_keys_are_plain_data(server, tab):
    updates = {"deep": nested(31), "n": [2**53, -(2**53)], "__proto__": {"\x00\n": "\u2028"}}
    await tab.op("preferences.update", updates=updates)
    await server.restart()
    assert (await server.tab()).state["preferences"] == updates


async def test_a_frame_past_a_mebibyte_closes_the_socket(server, tab):
    peer = await server.peer()
    await peer.socket.send(json.dumps(op("fits")).ljust(2**20))
    assert (await peer.receive())["type"] == "ack"
    await peer.socket.send(json.dumps(op("too much")).ljust(2**20 + 1))
    assert await peer.closed() == (1009, [])
    await tab.sync()
    assert contents(tab.state) == ["fits"]


async def test_a_message_can_come_in_fragments(server):
    peer = await server.peer()
    text = json.dumps(op("a"))
    await peer.socket.send([text[:9], text[9:20], text[20:]])
    assert (await peer.receive())["type"] == "ack"


async def test_subscriptions_are_limited(serve):
    peer = await (await serve(max_subscriptions=2)).peer()
    for session in "aba":
        await peer.send(subscribe(session))
        await peer.until("ready")
    assert (await peer.ask(subscribe("c")))["code"] == "too_large"
    await peer.send({"type": "unsubscribe", "session": "a"}, subscribe("c"))
    assert (await peer.until("ready", "error"))[-1]["type"] == "ready"


ODD_VALUES = [
    *("-0", "-0.0", "1.0", "1e2", "1e-999", "0.1000000000000000055", "true", "null"),
    *("9007199254740992", "9007199254740993", "18446744073709551616", "-1" + "0" * 30, "1e999"),
    *('"\\u0000"', '"\\ud83d\\ude00"', '"\\ud83d"', '"\t"', "01", "NaN", '1, "value": 2'),
]


async def test_a_flat_op_is_read_alike_whatever_shares_its_frame(server):
    """Frames that hold only flat ops have a decoder of their own."""
    tab = await server.tab()
    await tab.op("message.add", type="user", content="hi", messageId="m")

    async def outcome(value, company):
        await tab.op("message.react", messageId="m", value="before")
        peer = await server.peer()
        react = json.dumps(op(f"{value}{company}", "message.react", messageId="m", value="HERE"))
        await peer.socket.send("[" + react.replace('"HERE"', value) + company + "]")
        answer = (await peer.until("ack", "error"))[-1]
        await tab.sync()
        return answer.get("code"), "id" in answer, repr(tab.state["messages"][0].get("reactions"))

    for value in ODD_VALUES:
        assert await outcome(value, "") == await outcome(value, ',{"type":"unwatch","id":"w"}')
