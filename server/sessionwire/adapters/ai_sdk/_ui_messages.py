"""A session's messages in the AI SDK's shape."""

from collections.abc import Iterator

from sessionwire.protocol import Message, Part
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import OPEN, VERSION_KEYS, awaits_answer
from sessionwire.protocol.values import without_nones

from .._parts import approval_of
from .._turns import REPLAY, in_written_order
from .._upstream import SkippedKinds
from ._body import BODY_KEY


def answer_key(message: Message) -> str:
    """`useChat` takes one message for each question, so those with the same key are joined."""
    id = message["id"]
    return message.get("replyTo", id) if message["type"] == "assistant" else id


def approval_id(message: Message, part: Part) -> str:
    return f"{message['id']}:{part['id']}"


def runs_on_client(part: Part) -> bool:
    return part.get("runsOn") == "client"


def awaits_response(message: Message) -> bool:
    return message["status"] == "waiting" and awaits_answer(message)


def ui_metadata(message: Message, question: Message | None) -> Object:
    """An answer has its question's versions, since a stream can't change any other message."""
    metadata = {
        **message.get("metadata", {}),
        **_versions_of(question),
        "status": message["status"],
    }
    calls = [part["id"] for part in message.get("parts", ()) if part.get("approval") == "staff"]
    return metadata | {"staffApprovals": calls} if calls else metadata


def _versions_of(message: Message | None) -> Object:
    return {key: message.get(key) for key in VERSION_KEYS if key in message} if message else {}


def skipped_parts() -> SkippedKinds:
    return SkippedKinds("content for useChat")


def ui_messages(messages: list[Message]) -> list[Object]:
    shown: dict[tuple[str, str], Object] = {}
    skipped = skipped_parts()
    by_id = {message["id"]: message for message in messages}
    answered = {answer_key(message) for message in messages if message["type"] == "assistant"}
    for message in messages:
        role = message["type"]
        if role == "component":
            skipped.note(role)
            continue
        parts = [part for _, part in ui_parts(message, skipped)]
        if role == "user":  # As useChat orders them.
            parts.sort(key=lambda part: part["type"] != "file")
        # An answer that a crash cut off is given anew, and not continued.
        key = (role, message["id"] if message["status"] == "interrupted" else answer_key(message))
        if joined := shown.get(key):
            joined["parts"] += [{"type": "step-start"}, *parts]
        else:
            joined = shown[key] = {"id": message["id"], "role": role, "parts": parts}
        metadata = {k: v for k, v in message.get("metadata", {}).items() if k != BODY_KEY}
        if role == "assistant":
            metadata = ui_metadata(message, by_id.get(answer_key(message)))
        elif message["id"] not in answered:
            metadata = metadata | _versions_of(message)
        if metadata:
            joined["metadata"] = joined.get("metadata", {}) | metadata
    return list(shown.values())


def ui_parts(message: Message, skipped: SkippedKinds) -> Iterator[tuple[str, Object]]:
    """Each part that useChat knows, with its id."""
    for part in in_written_order(message):
        kind, id = part["type"], part["id"]
        if kind in ("text", "reasoning"):
            if part["text"]:
                yield id, {"type": kind, "text": part["text"]}
        elif kind == "tool":
            yield id, tool_part(message, part)
        elif kind == "file":
            file = {key: part.get(key) for key in ("type", "url", "mediaType", "filename")}
            yield id, without_nones(file)
        elif kind.startswith("data-"):
            yield id, {"type": kind, "id": id, "data": part.get("data")}
        elif kind != REPLAY:
            skipped.note(kind)


def tool_part(message: Message, part: Part) -> Object:
    state = part["state"]
    tool: Object = {
        "type": f"tool-{part['name']}",
        "toolCallId": part["id"],
        "input": part.get("input", {}),
        "providerExecuted": True,  # Or useChat would run it, and post its output again.
    }
    if "response" in part or state == "responded":
        answer, reason = approval_of(part)
        ran_nothing = state == "responded" and message["status"] not in OPEN
        says_no = "response" in part and not answer  # A missing one may be private to staff.
        is_denied = answer is not True and (says_no or ran_nothing)
        # Any other value, such as "no", may be a refusal, and so never shows as approved.
        if answer is True or is_denied:
            approval = {"id": approval_id(message, part), "approved": not is_denied}
            tool["approval"] = approval | {"reason": reason} if reason else approval
        if is_denied:
            return tool | {"state": "output-denied"}
    if state == "done":
        return tool | {"state": "output-available", "output": part.get("output")}
    if state == "failed":
        error = str(part.get("error", "The tool failed."))
        return tool | {"state": "output-error", "errorText": error}
    if message["status"] not in OPEN:
        # Otherwise useChat would show a spinner for ever, or keep posting the approval.
        return tool | {"state": "output-error", "errorText": "The answer ended without a result."}
    if state == "awaiting" and runs_on_client(part):
        return tool | {"state": "input-available", "providerExecuted": False}
    if state == "awaiting":
        approval = {"id": approval_id(message, part)}
        return tool | {"state": "approval-requested", "approval": approval}
    return tool | {"state": "approval-responded" if "approval" in tool else "input-available"}
