"""The shape of a session's state. It is plain JSON, and a key with no value is absent."""

import re
from typing import Any, Literal, NotRequired, Required, TypedDict

Audience = Literal["user", "staff"]
MessageType = Literal["user", "assistant", "system", "component"]
MessageStatus = Literal["streaming", "waiting", "done", "cancelled", "failed", "interrupted"]
OPEN = ("streaming", "waiting")
"""The statuses of a message that has not ended."""


class Part(TypedDict, total=False):
    """A piece of a message that follows its content. An app's own types bring their own keys."""

    id: Required[str]
    type: Required[str]
    text: str
    name: str
    input: Any
    output: Any
    state: str
    response: Any
    reason: str
    """Why the person gave that `response`."""
    respondedBy: str
    runsOn: Literal["client"]
    """Marks a tool call whose `output` comes from `message.respond`."""
    approval: Audience
    audience: Audience
    after: str
    """In `state.staff.parts`, the id of the users' part that this one follows."""
    textOffset: int
    """For a staff part, how many code points of the text that it follows were written by then."""
    url: str
    mediaType: str
    filename: str
    size: int


class EarlierTool(TypedDict):
    """A tool call that a person approved in another version of a message."""

    version: int
    part: dict[str, Any]


class Message(TypedDict):
    id: str
    type: MessageType
    content: Any
    """Text, or for a component message `{type, summary?, componentId?, ...}`."""
    timestamp: int
    """When it was added."""
    status: MessageStatus
    by: NotRequired[str]
    """The subject that added it."""
    replyTo: NotRequired[str]
    """The id of the message that it answers."""
    parts: NotRequired[list[Part]]
    metadata: NotRequired[dict[str, Any]]
    reactions: NotRequired[dict[str, Any]]
    """One value for each subject."""
    editedAt: NotRequired[int]
    """When an update or a retry last replaced its content or parts."""
    version: NotRequired[int]
    versions: NotRequired[int]
    """How many versions it has, once it was retried. `version` is the current one."""
    earlierTools: NotRequired[list[EarlierTool]]
    audience: NotRequired[Literal["staff"]]
    after: NotRequired[str]
    """Only a note has these two. This is the id of the message that it follows."""


VERSION_KEYS = ("version", "versions", "earlierTools")
"""What a message says of its versions."""


class Validation(TypedDict):
    errors: dict[str, str]
    warnings: dict[str, str]
    touched: list[str]


class Progress(TypedDict):
    requiredFields: list[str]
    completedFields: list[str]
    completion: int
    currentStep: int
    totalSteps: int


class Submission(TypedDict):
    attempts: int
    lastAttempt: NotRequired[int]
    success: NotRequired[bool]
    result: NotRequired[Any]


Review = Literal["changed", "unused", "cleared"]


class Form(TypedDict):
    id: str
    formType: str
    schema: dict[str, Any]
    status: Literal["open", "submitted", "completed"]
    startedAt: int
    lastUpdatedAt: int
    completedAt: NotRequired[int]
    data: dict[str, Any]
    validation: Validation
    progress: Progress
    submission: Submission
    rows: NotRequired[dict[str, list[str]]]
    review: NotRequired[dict[str, Review]]
    alsoSensitive: NotRequired[dict[str, Any]]
    """A schema with the `x-sensitive` marks that hold besides those in `schema`, or repeat them."""


class Interaction(TypedDict):
    type: str
    timestamp: int
    data: NotRequired[Any]


class Metrics(TypedDict):
    interactionCount: int
    errorCount: int
    renderTime: NotRequired[float]


class Component(TypedDict):
    id: str
    type: str
    createdAt: int
    lastInteraction: NotRequired[int]
    state: dict[str, Any]
    interactions: list[Interaction]
    metrics: Metrics


class Metadata(TypedDict):
    """A fork also has `forkedFrom`, the id of the session that it was copied from."""

    messageCount: int
    """Archived messages count too."""
    startedAt: NotRequired[int]
    """When the first change was made."""
    lastActiveAt: NotRequired[int]
    """When the latest message was added."""
    title: NotRequired[str]
    labels: NotRequired[list[str]]
    assignee: NotRequired[str]


class State(TypedDict):
    id: str
    status: Literal["active", "idle"]
    """`idle` from the idle timeout until the next change."""
    messages: list[Message]
    metadata: Metadata
    context: dict[str, Any]
    """The app's own keys, such as `user`, `business` and `ai`, and the server's `session`.

    `session` has the `startTime`, and the `interactionCount` and `lastInteraction` of user
    messages, context updates, form submits and component interactions. Once the session has woken
    from a timeout, it also has `restored` and `restoredAt`.
    """
    forms: dict[str, Form]
    components: dict[str, Component]
    preferences: dict[str, Any]
    workflow: dict[str, Any]
    staff: NotRequired[dict[str, Any]]
    staffContext: NotRequired[dict[str, Any]]


class LastMessage(TypedDict):
    type: MessageType
    by: NotRequired[str]
    text: str
    """The start of its text, or of a component's summary."""


class Summary(TypedDict):
    """What a list of sessions shows of each.

    With the status `gone` it has only `session` besides, and with `damaged` also `seq` and `at`.
    """

    session: str
    seq: int
    at: int
    status: str
    title: str
    labels: list[str]
    assignee: NotRequired[str]
    messageCount: int
    lastMessage: NotRequired[LastMessage]
    unread: int
    """The caller's own count."""
    streaming: bool
    waiting: bool
    forms: dict[str, int]
    sessionType: str
    currentAgent: NotRequired[str]


STAFF_KEYS = frozenset(("staff", "staffContext"))
"""The built-in keys of a state that users and viewers never get."""


def audience_of(role: str) -> Audience:
    return "staff" if role in ("operator", "service", "admin") else "user"


RESERVED_NAMES = frozenset(
    """
    id status messages metadata context forms components preferences workflow
    message session form component agent command
    staff staffcontext timer timers job jobs inbox read versions hidden presence profile
    chat workflows sessionwire constructor prototype
    """.split()  # noqa: SIM905
)
"""The built-in keys of a state and prefixes of ops, and those that are kept for later ones."""


def is_app_key(name: str) -> bool:
    """Whether an app's feature can have this name, which is also its key in the state."""
    is_word = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name)
    return bool(is_word) and name.lower() not in RESERVED_NAMES


def empty_state(session: str) -> State:
    """The state at position `{0, 0}`."""
    return {
        "id": session,
        "status": "active",
        "messages": [],
        "metadata": {"messageCount": 0},
        "context": {"session": {"interactionCount": 0}, "business": {}, "ai": {}},
        "forms": {},
        "components": {},
        "preferences": {},
        "workflow": {
            "sessionType": "new",
            "commandCount": 0,
            "commandHistory": [],
            "agentTransitions": [],
        },
    }


def message_text(message: Message) -> str:
    """A message's content and its text parts, joined."""
    content = message["content"]
    texts = [part["text"] for part in message.get("parts", ()) if part["type"] == "text"]
    return "".join([content if isinstance(content, str) else "", *texts])


def awaits_answer(message: Message) -> bool:
    """Whether one of its parts asks a person, who has yet to respond."""
    return any(part.get("state") == "awaiting" for part in message.get("parts", ()))
