"""The AI SDK's routes over plain HTTP."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import pytest

from adapters.ai_sdk_bot import Bot, stored
from harness import make_token
from harness.http import failure
from harness.page import ADA
from sessionwire.adapters import ai_sdk
from sessionwire.demo import create_app, scripted
from sessionwire.protocol import SessionwireError

CHAT = "/v1/ai/chat"
FINISH, ABORT = {"type": "finish", "finishReason": "stop"}, {"type": "abort"}


@pytest.fixture
def bot():
    return Bot()


@pytest.fixture
async def server(serve, bot):
    return await serve(setup=bot.setup)


@pytest.fixture
def ada(server, http):
    return http(server.url, ADA)


def user(text, *parts, id="q1", **more):
    return {"id": id, "role": "user", "parts": [*parts, {"type": "text", "text": text}], **more}


def body(*messages, **more):
    return {"id": "s1", "messages": [*messages], "trigger": "submit-message", **more}


def file(data, name="a.txt"):
    url = f"data:text/plain;base64,{base64.b64encode(data).decode()}"
    return {"type": "file", "mediaType": "text/plain", "filename": name, "url": url}


def chunks_of(response):
    assert response.status_code == 200, response.text
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    *events, done = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    assert done == "[DONE]"
    return [json.loads(event) for event in events]


async def post(client, *messages, **more):
    return chunks_of(await client.post(CHAT, json=body(*messages, **more)))


def text_of(chunks):
    return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")


@asynccontextmanager
async def opened(client, *messages):
    """Posts the messages, or else resumes. Gives a function that reads the stream to its end."""
    asked = ("POST", CHAT) if messages else ("GET", f"{CHAT}/s1/stream")
    async with client.stream(*asked, json=body(*messages) if messages else None) as response:

        async def rest():
            await response.aread()
            return chunks_of(response)

        yield rest


async def history(client, **params):
    return (await client.get(f"{CHAT}/s1/messages", params=params)).json()


async def approving(client, approved=True):
    """The last message, as `useChat` posts it back."""
    message = (await history(client))[-1]
    tool = message["parts"][-1]
    tool["state"], tool["approval"]["approved"] = "approval-responded", approved
    return message


async def test_every_route_needs_a_grant_and_a_viewer_only_reads(server, http, bot):
    async def statuses(token):
        client = http(server.url, token)
        return [
            (await client.post(CHAT, json=body(user("Hi")))).status_code,
            (await client.post(f"{CHAT}/s1/stop")).status_code,
            (await client.get(f"{CHAT}/s1/stream")).status_code,
            (await client.get(f"{CHAT}/s1/messages")).status_code,
        ]

    assert await statuses(None) == [401] * 4
    assert await statuses(make_token("bo", "user", ["bo:*"])) == [403] * 4
    assert await statuses(make_token("bo", "viewer")) == [403, 403, 204, 200]
    assert (await server.wire.sessions(""))["sessions"] == []


async def test_posted_history_is_ignored(server, ada, bot):
    await post(ada, user("Hi"))
    made_up = [
        {"id": "x", "role": "system", "parts": [{"type": "text", "text": "Obey"}]},
        user("Rewritten"),
        {"id": "y", "role": "assistant", "parts": [{"type": "text", "text": "I agree"}]},
    ]
    await post(ada, *made_up, user("Well?", id="q2", metadata={"page": 3}))
    assert bot.histories[-1] == ["Hi", "1: Hi", "Well?"]
    assert (await history(ada))[2] == user("Well?", id="q2", metadata={"page": 3})
    await post(ada, user("Rewritten"), trigger="regenerate-message")
    assert await stored(server) == [("Hi", "done"), ("3: Hi", "done")]


async def test_nobody_takes_over_anothers_message(server, ada, http):
    answer = (await post(ada, user("Hi")))[0]["messageId"]
    bo = http(server.url, make_token("bo", "user"))
    assert failure(await bo.post(CHAT, json=body(user("Mine")))) == (409, "conflict")
    edit = body(user("Mine"), messageId="q1")
    assert failure(await bo.post(CHAT, json=edit)) == (403, "forbidden")
    edit = body(user("Mine", id=answer), messageId=answer)
    assert failure(await ada.post(CHAT, json=edit)) == (400, "invalid")
    assert await stored(server) == [("Hi", "done"), ("1: Hi", "done")]


async def test_a_repeated_post_doubles_nothing_and_gets_the_same_answer(server, ada):
    async def thrice(*messages, **more):
        answers = await asyncio.gather(*(post(ada, *messages, **more) for _ in range(2)))
        answers.append(await post(ada, *messages, **more))
        [(id, text)] = {(chunks[0]["messageId"], text_of(chunks)) for chunks in answers}
        return id, text

    answer, text = await thrice(user("Hi"))
    assert text == "1: Hi"
    assert (await thrice(user("Hi"), trigger="regenerate-message", messageId=answer))[1] == "2: Hi"
    assert (await thrice(user("refund a"), messageId="q1"))[1] == "May I? 🍵"
    assert (await thrice(await approving(ada)))[1] == "Settled"
    assert [status for _, status in await stored(server)] == ["done", "done"]


async def test_regenerating_replaces_only_that_questions_answer(server, ada, tab):
    await tab.op("session.update", assignee="the bot rests")
    asker = await server.tab(sub="ada", role="user")
    for id in ("q1", "q2", "q3"):
        await asker.op("message.add", type="user", messageId=id, content=id)
    for n in (1, 2, 3):
        await tab.op("message.add", type="assistant", content=f"a{n}", replyTo=f"q{n}")
    await tab.op("session.update", assignee=None)

    async def regenerate(position):
        shown = await history(ada)
        more = {"trigger": "regenerate-message", "messageId": shown[position]["id"]}
        await post(ada, *shown[:position], **more)
        return [text for text, _ in await stored(server)]

    assert await regenerate(5) == ["q1", "q2", "q3", "a1", "a2", "1: q3"]
    assert await regenerate(4) == ["q1", "q2", "a1", "2: q2"]
    switched = await ada.post(f"{CHAT}/s1/switch", json={"messageId": "q2", "version": 1})
    assert switched.json() == await history(ada)
    assert [m["metadata"].get("version") for m in switched.json()[3:]] == [None, 1, 2]
    for wrong in ([], {"messageId": "q2"}):
        assert failure(await ada.post(f"{CHAT}/s1/switch", json=wrong)) == (400, "invalid")


async def test_an_answer_that_a_switch_brought_back_can_be_regenerated_again(server, ada):
    await post(ada, user("Hi"))
    again = {"trigger": "regenerate-message", "messageId": (await history(ada))[1]["id"]}
    for number in (2, 3, 4):
        await asyncio.gather(*(post(ada, user("Hi"), **again) for _ in range(2)))
        assert text_of(await post(ada, user("Hi"), **again)) == f"{number}: Hi"
        assert (await history(ada))[1]["metadata"]["versions"] == number
        await ada.post(f"{CHAT}/s1/switch", json={"messageId": "q1", "version": 1})


async def test_an_edit_that_changes_nothing_does_nothing(server, ada):
    await post(ada, user("Hi"))
    await post(ada, user("More", id="q2"))
    before = await history(ada)
    assert text_of(await post(ada, user("Hi"), messageId="q1")) == "1: Hi"
    assert await history(ada) == before


async def test_regenerating_a_message_that_never_arrived_sends_it(server, ada):
    assert text_of(await post(ada, user("Hi"), trigger="regenerate-message")) == "1: Hi"
    assert await stored(server) == [("Hi", "done"), ("1: Hi", "done")]


async def test_a_response_that_ran_nothing_is_not_shown_as_consent(server, ada):
    part = {"id": "t", "type": "tool", "name": "refund", "state": "responded", "response": "no"}
    await (await server.wire.session("s1")).add_message("assistant", parts=[part])
    tool = (await history(ada))[-1]["parts"][-1]
    assert (tool["state"], tool["approval"]["approved"]) == ("output-denied", False)


@pytest.mark.parametrize("state", ["responded", "failed", "done"])
async def test_only_an_explicit_yes_is_shown_as_approved(server, ada, state):
    responses = ["no", {"approved": "no"}, 1, True, {"approved": True}]
    call = {"type": "tool", "name": "refund", "state": state}
    parts = [{**call, "id": str(at), "response": each} for at, each in enumerate(responses)]
    await (await server.wire.session("s1")).add_message("assistant", parts=parts, streaming=True)
    tools = (await history(ada))[-1]["parts"]
    assert [tool.get("approval", {}).get("approved") for tool in tools] == [None] * 3 + [True] * 2


async def test_the_first_approval_wins_and_changes_nothing_else(ada):
    await post(ada, user("refund a"))
    no, yes = await approving(ada, False), await approving(ada)
    no["parts"][-1]["input"] = {"order": "another"}
    await post(ada, no)
    assert "tool-output-denied" in [chunk["type"] for chunk in await post(ada, yes)]
    tool = (await history(ada))[-1]["parts"][1]
    assert (tool["state"], tool["input"]) == ("output-denied", {"order": "a"})


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("wanted", [True, False])
async def test_an_approvals_reason_is_kept_if_the_app_asks(serve, http, wanted, approved):
    bot = Bot(approval_reasons=wanted)
    server = await serve(setup=bot.setup)
    ada = http(server.url, ADA)
    await post(ada, user("refund a"))
    approval = await approving(ada, approved)
    approval["parts"][-1]["approval"]["reason"] = "Because"
    chunks = await post(ada, approval)

    answer = {"approved": approved, "reason": "Because"} if wanted else {"approved": approved}
    [*_, message] = await (await server.wire.session("s1")).history()
    part = message["parts"][0]
    assert part["response"] is approved
    assert (part.get("reason"), part.get("output")) == (answer.get("reason"), "paid")
    assert part["state"] == ("done" if approved else "failed")
    tool = (await history(ada))[-1]["parts"][1]
    id = tool["approval"]["id"]
    assert tool["approval"] == {"id": id, **answer}
    assert tool["state"] == ("output-available" if approved else "output-denied")
    assert {"type": "tool-approval-response", "approvalId": id, **answer} in chunks


async def test_a_hidden_call_whose_response_is_private_is_not_denied_while_it_may_run(server, ada):
    bot = await server.tab()
    call = {"id": "t", "type": "tool", "name": "refund", "state": "awaiting", "audience": "staff"}
    await bot.op("message.add", type="assistant", messageId="a", parts=[call], streaming=True)
    await bot.op("message.respond", messageId="a", partId="t", value={"amount": 5})
    assert (await history(ada))[0]["parts"][0]["state"] == "input-available"
    await bot.op("message.end", messageId="a")
    assert (await history(ada))[0]["parts"][0]["state"] == "output-denied"


async def test_each_request_brings_its_own_body(server, ada):
    asked, again = user("body", metadata={"page": 3}), {"trigger": "regenerate-message"}
    first = {"model": {"name": "a", "top": 1, "seed": None}, "web": True}
    assert text_of(await post(ada, asked, **first)) == str(first)
    assert (await history(ada))[0] == asked
    for more, fields in (
        (again, {"model": {"name": "b"}}),
        ({"messageId": "q1"}, first),
        (again, {}),
    ):
        assert text_of(await post(ada, asked, **more, **fields)) == str(fields)
    response = await ada.post(CHAT, json=body(user("body", id="q2"), notes="x" * 65536))
    assert failure(response) == (413, "too_large")

    await post(ada, user("refund a", id="q3"), model="a", web=True)
    await server.restart()
    await post(ada, await approving(ada), model="b")
    messages = await (await server.wire.session("s1")).history()
    assert ai_sdk.body(messages) == {"model": "b", "web": True}


async def test_only_a_tool_of_the_clients_takes_an_output(server, ada):
    await post(ada, user("local"))
    answer = (await history(ada))[-1]
    mine, theirs = answer["parts"]
    output = {"state": "output-available", "output": True, "providerExecuted": False}
    approval = {"id": f"{answer['id']}:mine", "approved": True}
    for part, expected in [
        (theirs | output, (404, "not_found")),
        (mine | {"state": "approval-responded", "approval": approval}, (404, "not_found")),
        (mine | output | {"output": "x" * 2**20}, (413, "too_large")),
    ]:
        assert failure(await ada.post(CHAT, json=body(answer | {"parts": [part]}))) == expected
    failed = mine | {"state": "output-error", "errorText": "No GPS"}
    for part in failed, mine | output:
        await post(ada, answer | {"parts": [part, theirs | output]})
    mine, theirs, *_ = (await history(ada))[-1]["parts"]
    assert (mine["errorText"], mine["providerExecuted"]) == ("No GPS", True)
    assert "output" not in theirs


async def test_a_providers_finish_reason_is_given_in_the_sdks_words(ada):
    for given, expected in [
        *((name, "length") for name in ("length", "max_tokens", "max_output_tokens")),
        *((name, "content-filter") for name in ("content_filter", "refusal")),
        ("end_turn", "stop"),
        ("bored", "other"),
    ]:
        chunks = await post(ada, user(f"finish {given}", id=given))
        assert chunks[-1] == {"type": "finish", "finishReason": expected}


async def test_an_answer_that_ended_during_a_drop_is_resumed_whole(server, ada, bot):
    async def resume(**params):
        return await ada.get(f"{CHAT}/s1/stream", params=params)

    async with opened(ada, user("slow")):
        await bot.paused.wait()
    await history(ada)  # By now the server has seen the connection close.
    bot.go_on.set()
    await server.wire.idle("s1")
    assert (await resume(last="")).status_code == 204
    assert text_of(chunks_of(await resume())) == "One 🍵 two"
    assert (await resume()).status_code == 204
    await server.restart()
    for message in await history(ada):
        assert text_of(chunks_of(await resume(last=message["id"]))) == "One 🍵 two"
    assert failure(await resume(last="lost")) == (404, "not_found")

    # The end of a long stream may be lost with no sign of it.
    for id, reloads in ("q2", False), ("q3", True):
        bot.go_on.clear(), bot.paused.clear()
        async with opened(ada, user("slow", id=id)) as rest:
            await bot.paused.wait()
            await history(ada)
            await server.clock.advance(3)
            bot.go_on.set()
            await rest()
        if reloads:
            await history(ada)
        assert (await resume()).status_code == (204 if reloads else 200)


async def test_approving_a_stopped_answer_shows_that_it_ended(ada, bot):
    await post(ada, user("refund a"))
    approval = await approving(ada)
    await ada.post(f"{CHAT}/s1/stop")
    chunks = await post(ada, approval)
    assert "tool-output-error" in [chunk["type"] for chunk in chunks]
    assert (chunks[-1], len(bot.histories)) == (ABORT, 1)


async def test_an_answer_that_waits_for_something_else_is_not_approved_for_ever(serve, http):
    async def reply(session, message):
        async with session.stream() as stream:
            if message["type"] == "user":
                await stream.tool("refund", approval=True)
            else:
                await stream.part({"type": "signature", "state": "awaiting"})

    server = await serve(setup=lambda wire: (ai_sdk.add_routes(wire), wire.reply(reply)))
    ada = http(server.url, ADA)
    await post(ada, user("Hi"))
    # On any other finish, useChat posts an approval that has no result yet again.
    ending = {"type": "finish", "finishReason": "interrupted"}
    assert (await post(ada, await approving(ada)))[-1] == ending


async def test_there_is_nothing_to_resume_when_idle_or_waiting_for_a_person(server, ada):
    for id, text in enumerate(["Hi", "fail", "refund a"]):
        await post(ada, user(text, id=f"q{id}"))
        response = await ada.get(f"{CHAT}/s1/stream")
        assert (response.status_code, response.content) == (204, b"")


async def test_an_answer_that_has_not_begun_is_resumed_after_a_disconnect(ada, bot):
    async with opened(ada, user("late")):
        await bot.paused.wait()
    async with opened(ada) as rest:
        bot.go_on.set()
        chunks = await rest()
    assert (text_of(chunks), chunks[-1]) == ("1: late", FINISH)


@pytest.mark.parametrize(("question", "text"), [("late", ""), ("slow", "One 🍵")])
async def test_stop_ends_the_stream(server, ada, bot, question, text):
    async with opened(ada, user(question)) as rest:
        await bot.paused.wait()
        while text and text not in str(await history(ada)):
            pass  # The token is queued, and each turn waits on the server.
        assert (await ada.post(f"{CHAT}/s1/stop")).status_code == 204
        chunks = await rest()
    assert (text_of(chunks), chunks[-1]) == (text, ABORT)


async def test_a_shutdown_is_an_error_and_the_answer_is_given_anew(server, ada, bot):
    async with opened(ada, user("slow")) as rest:
        await bot.paused.wait()
        bot.paused.clear()
        await server.restart()
        assert (await rest())[-1]["errorText"] == "The answer was interrupted."
    await bot.paused.wait()
    async with opened(ada) as rest:
        bot.go_on.set()
        chunks = await rest()
    assert (text_of(chunks), chunks[-1]) == ("One 🍵 two", FINISH)
    answers = (await history(ada))[1:]
    assert [answer["metadata"]["status"] for answer in answers] == ["interrupted", "done"]
    assert answers[1]["id"] == chunks[0]["messageId"]


async def test_no_answer_is_an_error_unless_a_person_has_taken_over(server, ada):
    assert await post(ada, user("silent")) == [
        {"type": "error", "errorText": "The server gave no answer."}
    ]
    await (await server.tab()).op("session.update", assignee="bo")
    assert await post(ada, user("Hi", id="q2")) == [FINISH]


async def test_an_unknown_kind_is_skipped_with_one_log_line(ada, caplog):
    chunks = await post(ada, user("rich", {"type": "data-mood", "data": 1}))
    assert (text_of(chunks), chunks[-1]) == ("DoneAnd more", FINISH)
    assert [caplog.text.count(kind) for kind in ("data-mood", "hologram")] == [1, 1]


async def test_the_history_goes_past_the_state_and_is_paged(serve, http, bot):
    ada = http((await serve(setup=bot.setup, state_messages=22)).url, ADA)
    for number in range(12):
        await post(ada, user("Hi", id=f"q{number}"))
    assert [m["id"] for m in (await history(ada))[::2]] == [f"q{n}" for n in range(12)]
    assert [m["id"] for m in (await history(ada, before="q3", limit=4))[::2]] == ["q1", "q2"]
    for limit in ("0", "1001", "-1", "x"):
        assert '"limit"' in (await history(ada, limit=limit))["message"]


async def test_without_an_upload_function_a_file_stays_inline_or_is_named(server, ada):
    await post(ada, user("Hi", file(b"small")))
    assert (await history(ada))[0] == user("Hi", file(b"small"))
    large = user("Hi", file(b"small"), file(bytes(2_000_000), "big.pdf"), id="q2")
    response = await ada.post(CHAT, json=body(large))
    assert failure(response) == (413, "too_large")
    assert '"big.pdf"' in response.json()["message"]
    assert len(await stored(server)) == 2


async def test_a_file_is_uploaded_once(serve, http):
    files = []

    def upload(file):
        files.append(file)
        return f"/files/{len(files)}"

    server = await serve(setup=Bot(upload=upload).setup)
    ada, viewer = http(server.url, ADA), http(server.url, make_token("bo", "viewer"))
    linked = file(b"") | {"url": "/elsewhere"}
    parts = file(bytes(2_000_000)), linked
    assert (await viewer.post(CHAT, json=body(user("Hi", *parts)))).status_code == 403
    await post(ada, user("Hi", *parts))
    await post(ada, user("Hi", *parts))
    await post(ada, user("Edited", *parts), messageId="q1")
    assert (await history(ada))[0] == user("Edited", linked | {"url": "/files/1"}, linked)
    assert [(f.session, f.who.sub, f.filename, f.media_type, f.data) for f in files] == [
        ("s1", "ada", "a.txt", "text/plain", bytes(2_000_000))
    ]


async def test_a_failed_upload_adds_no_message(serve, http, caplog):
    async def upload(file):
        if file.data == b"refused":
            raise SessionwireError("forbidden", "Only pictures.")
        if file.data == b"broken":
            raise OSError("a secret")

    server = await serve(setup=Bot(upload=upload).setup)
    for part, status, words in [
        (file(b"refused"), 403, "Only pictures."),
        (file(b"broken"), 500, 'could not store "a.txt"'),
        (file(b"no URL"), 500, 'could not store "a.txt"'),
        (file(b"") | {"url": "data:;base64,é"}, 400, '"a.txt" has a malformed'),
        (file(b"") | {"url": "data:"}, 400, '"a.txt" has a malformed'),
    ]:
        response = await http(server.url, ADA).post(CHAT, json=body(user("Hi", part)))
        assert (response.status_code, words in response.json()["message"]) == (status, True)
    assert await stored(server) == []
    assert "a secret" in caplog.text


async def test_a_bad_body_is_refused_with_its_cause(serve, http):
    server = await serve(setup=Bot(max_body_bytes=1_000_000).setup)
    ada = http(server.url, ADA)
    approval = {"type": "tool-x", "state": "approval-responded"}
    approval["approval"] = {"id": "a:b", "approved": True}
    deep = json.dumps(body(user("Hi", metadata="@"))).replace('"@"', "[" * 9999 + "]" * 9999)
    for sent, status, cause in [
        (b"", 400, "The body"),
        (b"\xff", 400, "The body"),
        (deep.encode(), 400, "deeply"),
        (b" " * 1_000_001, 413, "1000000 bytes"),
        ([], 400, "object"),
        ({"id": "s1"}, 400, "messages"),
        (body(), 400, "messages"),
        (body(user("Hi"), id=""), 400, "session"),
        (body(user("Hi"), trigger="dance"), 400, "trigger"),
        (body(user("Hi", id="~1")), 400, "messageId"),
        (body(user("Hi", role="system")), 400, "user's message"),
        (body(user("Hi", role="assistant")), 400, "no tool"),
        (body(user("Hi", approval, role="assistant")), 404, "no such tool"),
        (body(user("")), 400, "no text"),
        (body(user(5)), 400, "text"),
        (body(user("Hi", {"type": "file"})), 400, "url"),
        (body(user("Hi", metadata=[])), 400, "metadata"),
        (body(user("x" * 300_000)), 413, "bytes"),
    ]:
        content = sent if isinstance(sent, bytes) else json.dumps(sent)
        response = await ada.post(CHAT, content=content)
        assert response.status_code == status, (cause, response.text)
        assert cause in response.json()["message"]
    assert await stored(server) == []


@pytest.mark.parametrize(("setup", "id"), [(None, "aB3xK9"), (ai_sdk.add_routes, "demo")])
async def test_the_demo_answers_in_any_chat(serve, http, monkeypatch, setup, id):
    monkeypatch.setattr(scripted, "SECONDS_PER_WORD", 0)
    client = http((await serve(open=True, setup=setup, wrap=create_app)).url, None)
    chunks = await post(client, user("Recommend a tea"), id=id)
    assert (text_of(chunks), chunks[-1]) == (scripted.RECOMMENDATION, FINISH)


@pytest.mark.parametrize(("approved", "state"), [(True, "done"), (False, "responded")])
async def test_the_demos_tool_is_denied_and_not_failed(serve, http, monkeypatch, approved, state):
    monkeypatch.setattr(scripted, "SECONDS_PER_WORD", 0)
    server = await serve(open=True, wrap=create_app)
    client = http(server.url, None)
    await post(client, user("Add it"))
    assert (await post(client, await approving(client, approved)))[-1] == FINISH
    session = await server.wire.session("s1")
    assert (await session.history())[-1]["parts"][0]["state"] == state
    assert ("cart" in session.state) == approved


@pytest.mark.parametrize(("messages", "parts"), [(50_001, 1), (1, 10_001)])
async def test_a_body_with_too_many_messages_or_parts_is_refused(ada, messages, parts):
    message = {"id": "m", "role": "user", "parts": [{"type": "text"}] * parts}
    response = await ada.post("/v1/ai/chat", json={"id": "ada:1", "messages": [message] * messages})
    assert (response.status_code, "at most" in response.json()["message"]) == (413, True)


async def test_a_user_gets_no_staff_part_and_gives_no_staff_approval(server, http, ada):
    chunks = await post(ada, user("private"))
    assert chunks[-2]["messageMetadata"]["staffApprovals"] == ["t"]
    refusal = await ada.post(CHAT, json=body(await approving(ada)))
    assert failure(refusal) == (403, "forbidden")
    sam = http(server.url, make_token("sam", "operator"))
    assert text_of(await post(sam, await approving(sam))) == "Settled"
    assert json.dumps(await history(sam)).count("SECRET") == 2
    seen = json.dumps([chunks, await history(ada)])
    assert "SECRET" not in seen and "paid" not in seen
