"""Which answer a resume gets. useChat takes a 204 to mean that what it shows is whole."""

from collections import OrderedDict
from collections.abc import Callable

from sessionwire.protocol import Message, SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.server import Call

from ._ui_messages import answer_key, awaits_response

MAX_UNCONFIRMED = 10_000


class UnconfirmedStreams:
    """Counts this node's streams whose end may not have arrived, by subject and session.

    A page that resumes without `last` is sent such a stream once more.
    """

    def __init__(self) -> None:
        self._streams: OrderedDict[tuple[str, str, str], int] = OrderedDict()

    def has(self, sub: str, session: str, key: str) -> bool:
        return (sub, session, key) in self._streams

    def forget(self, sub: str, session: str, history: list[Message]) -> None:
        """A page that loads the history has all of an answer that has ended."""
        if history and history[-1]["type"] == "assistant" and history[-1]["status"] != "streaming":
            self._streams.pop((sub, session, answer_key(history[-1])), None)

    def begin(self, sub: str, session: str, key: str, *, is_replay: bool) -> Callable[[], None]:
        """Gives back what to call at the end. A replay stands in for a stream that was cut off."""
        streams, id = self._streams, (sub, session, key)
        count = streams.pop(id, 0)
        streams[id] = max(count, 1) if is_replay else count + 1
        if len(streams) > MAX_UNCONFIRMED:
            streams.popitem(last=False)

        def end() -> None:
            if (left := streams.pop(id, 0) - 1) > 0:
                streams[id] = left

        return end


async def to_resume(
    call: Call, session: str, unconfirmed: UnconfirmedStreams
) -> tuple[str | None, bool]:
    """The answer's key, and whether that answer is no longer being written."""
    # In this order, an answer that begins between the two is found by the second.
    unanswered = await call.unanswered(session)
    _, state = await call.read(session)
    messages = state["messages"]
    answers = [m for m in messages if m["type"] == "assistant"]
    streaming = [m for m in answers if m["status"] == "streaming"]
    paused = {answer_key(m) for m in messages if awaits_response(m)}
    due = (answer_key(m) for m in [*streaming, *(m for m in messages if m["id"] in unanswered)])
    current = next((key for key in due if streaming or key not in paused), None)

    keys = [answer_key(m) for m in reversed(answers)]
    if (last := call.request.query_params.get("last")) is None:
        missed = keys[0] if keys and unconfirmed.has(call.who.sub, session, keys[0]) else None
    else:
        missed = _key_of(last, messages) if last else None
    key = missed if missed in keys else current
    return key, key != current


def _key_of(id: str, messages: list[Message]) -> str:
    if message := next((m for m in messages if m["id"] == id), None):
        return answer_key(message)
    raise SessionwireError(
        "not_found",
        f"The message {quote(id)} never arrived, or has left the chat's end. Load the history.",
    )
