"""What the generator sends: the same ops, in the same pattern, to every server."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

Action = tuple[str, dict[str, object]]
"""An op's name and its arguments."""

_SENTENCES = (
    "Hello, I ordered a blue kettle last week and the tracking page still shows nothing at all.",
    "Thanks, that was really helpful! Could you also tell me whether it ships to Lisbon in May?",
    "No, the second invoice is wrong: we were charged twice for delivery and nobody has replied.",
    "Which of the two plans suits a team of twelve that mostly works from phones and tablets?",
)
_TOKENS = (" Your", " parcel", " left", " our", " depot", " this", " morning", ".")


def chat_message(number: int) -> Action:
    return "message.add", {"type": "user", "content": _SENTENCES[number % len(_SENTENCES)]}


def streamed_reply(number: int, ops_per_reply: int = 500) -> Action:
    reply, step = divmod(number, ops_per_reply)
    message_id = f"reply-{reply}"
    if step == 0:
        return "message.add", {"type": "assistant", "messageId": message_id, "streaming": True}
    if step == ops_per_reply - 1:
        return "message.end", {"messageId": message_id}
    return "message.append", {"messageId": message_id, "text": _TOKENS[step % len(_TOKENS)]}


# The form has 30 fields, six of each kind.
_KINDS: dict[str, tuple[dict[str, object], str]] = {
    "name": ({"minLength": 2, "maxLength": 80}, "Harbour Cafe"),
    "email": ({"format": "email"}, "a@example.io"),
    "phone": ({"pattern": r"^\+[0-9]{11}$"}, "+15555550100"),
    "reference": ({"pattern": "^[A-Z]{3}-[0-9]{8}$"}, "INV-20260114"),
    "note": ({"maxLength": 500}, "Ring us soon"),
}
_KEYS_PER_FIELD = 12
_FIELDS = [(f"{kind}{n}", *rest) for n in range(6) for kind, rest in _KINDS.items()]

_START: dict[str, object] = {
    "formId": "order",
    "formType": "order",
    "schema": {
        "type": "object",
        "properties": {name: {"type": "string", **rules} for name, rules, _ in _FIELDS},
        "required": [name for name, _, _ in _FIELDS[:20]],
    },
    # A run is too short to get far, so half of the form starts filled in.
    "data": {name: text for name, _, text in _FIELDS[15:]},
}


def keystroke(number: int) -> Action:
    if number == 0:
        return "form.start", _START
    field, key = divmod(number - 1, _KEYS_PER_FIELD)
    name, _, text = _FIELDS[field % len(_FIELDS)]
    return "form.set", {"formId": "order", "field": name, "value": text[: key + 1]}


@dataclass(frozen=True)
class Workload:
    action: Callable[[int], Action]
    """A session's nth op, counted from 0."""
    sessions: int
    clients: int
    """Per session. All of them read, and the first also writes."""
    in_flight: int = 1
    """Per session, in the closed loop: ops that are sent and not yet acknowledged."""
    rate: int = 1000
    """Ops a second over all sessions, in the open loop. Every contender has to sustain it."""
    history: int = 50
    """Ops that a stored session has beforehand. From the 51st on, a message archives an old one."""

    def tiny(self) -> Self:
        return replace(
            self, sessions=min(self.sessions, 3), clients=min(self.clients, 10), rate=100
        )


WORKLOADS = {
    "chat": Workload(chat_message, sessions=500, clients=3),
    "tokens": Workload(streamed_reply, sessions=50, clients=3, in_flight=64),
    "fan-out": Workload(chat_message, sessions=1, clients=1000, in_flight=16, rate=10),
    "forms": Workload(keystroke, sessions=500, clients=3, history=1),
}
