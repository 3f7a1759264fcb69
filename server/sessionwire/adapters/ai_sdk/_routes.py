"""The handlers of the `useChat` routes."""

import re
from functools import partial

from sessionwire.protocol import Message, SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.server import Call, Sessionwire

from ._posted import decode, parse
from ._resuming import UnconfirmedStreams, to_resume
from ._stream import AnswerStream
from ._ui_messages import ui_messages
from ._writing import Upload, write

PATH = "/v1/ai/chat"
HEADERS = {"X-Vercel-AI-UI-Message-Stream": "v1"}
MAX_HISTORY = 1000
MAX_HISTORY_PAGES = 16  # A page has up to 1 MiB.


def add_routes(
    wire: Sessionwire,
    *,
    upload: Upload | None = None,
    approval_reasons: bool = False,
    max_body_bytes: int = 32 * 1024 * 1024,
) -> None:
    """Serve `useChat` at `/v1/ai/chat`. `upload(file)` stores an inline file, and gives its URL.

    `upload` runs before hooks see the message, and can raise `SessionwireError` to refuse the file.
    A plain function runs in a thread.

    An approval reaches the handler as a `response` of `True` or `False`. With `approval_reasons`,
    the part also keeps the first 2,000 characters of its `reason`, which a model is told.

    `useChat` posts the whole chat each time, with the files attached since the page loaded. A post
    can have `max_body_bytes` and 50,000 messages, and a message 100 files and 10,000 parts.

    The page gets parts of the types `text`, `reasoning`, `tool` and `file`, and the `data` of a
    type that starts with `data-`. Staff get staff parts from the history but not live, and no
    notes. An answer's `metadata.status` says how it ended.

    A resume's `last` is the id of the page's last message if that may lack something, or else
    empty. Without it, the node that streamed an answer sends it once more if that stream broke or
    took over 2 s, unless the same subject has loaded the history since.
    """
    unconfirmed = UnconfirmedStreams()
    wire.add_route(
        "POST", PATH, partial(_chat, upload, approval_reasons, max_body_bytes, unconfirmed)
    )
    wire.add_route("GET", PATH + "/{session}/stream", partial(_resume, unconfirmed))
    wire.add_route("GET", PATH + "/{session}/messages", partial(_messages, unconfirmed))
    wire.add_route("POST", PATH + "/{session}/stop", _stop)
    wire.add_route("POST", PATH + "/{session}/switch", partial(_switch, unconfirmed))


async def _chat(
    upload: Upload | None,
    reasons: bool,
    max_body_bytes: int,
    unconfirmed: UnconfirmedStreams,
    call: Call,
) -> object:
    posted = parse(await call.body(max_body_bytes))
    key = await write(call, posted, upload, reasons)
    shown = posted.parts if posted.action == "respond" else []
    on_end = unconfirmed.begin(call.who.sub, posted.session, key, is_replay=False)
    return call.follow(posted.session, AnswerStream(key, shown, on_end), HEADERS)


async def _resume(unconfirmed: UnconfirmedStreams, call: Call) -> object:
    session = call.request.path_params["session"]
    key, is_replay = await to_resume(call, session, unconfirmed)
    if key is None:
        return None
    on_end = unconfirmed.begin(call.who.sub, session, key, is_replay=is_replay)
    return call.follow(session, AnswerStream(key, [], on_end), HEADERS)


async def _messages(unconfirmed: UnconfirmedStreams, call: Call) -> list[Object]:
    session, query = call.request.path_params["session"], call.request.query_params
    before, limit = query.get("before") or None, query.get("limit") or str(MAX_HISTORY)
    if not (re.fullmatch("[0-9]{1,4}", limit) and 1 <= int(limit) <= MAX_HISTORY):
        raise SessionwireError("invalid", f'"limit" must be a number from 1 to {MAX_HISTORY}.')
    messages: list[Message] = []
    for _ in range(MAX_HISTORY_PAGES):
        wanted = {"before": before, "limit": int(limit) - len(messages)}
        page = await call.query(session, "history", wanted)
        messages[:0] = page["messages"]
        if not page["more"] or len(messages) >= int(limit):
            break
        before = messages[0]["id"]
    unconfirmed.forget(call.who.sub, session, messages)
    return ui_messages(messages)


async def _stop(call: Call) -> None:
    await call.apply(call.request.path_params["session"], {"op": "message.cancel"})


async def _switch(unconfirmed: UnconfirmedStreams, call: Call) -> list[Object]:
    args = decode(await call.body(), dict, "The body")
    await call.apply(call.request.path_params["session"], {"op": "message.switch", "args": args})
    return await _messages(unconfirmed, call)
