"""Applies the approvals, and the outputs of the client's tools, in a posted answer."""

from msgspec.json import encode

from sessionwire.protocol import Message, Part, SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import MAX_REMARK, Object
from sessionwire.protocol.state import OPEN
from sessionwire.server import Call

from ._body import as_metadata, body
from ._ops import decode_argument, idempotent_op
from ._posted import MAX_BODY_BYTES, Posted, PostedPart
from ._ui_messages import answer_key, approval_id, runs_on_client


async def respond(
    call: Call, posted: Posted, messages: list[Message], seq: int, reasons: bool
) -> str:
    """Gives back the key of the answer to follow."""
    stored = next((m for m in messages if m["id"] == posted.message_id), None)
    key = answer_key(stored) if stored else ""
    approvals = {
        part.approval.id: part
        for part in posted.parts
        if part.state == "approval-responded" and part.approval
    }
    outputs = {
        part.tool_call_id: part
        for part in posted.parts
        if part.state in ("output-available", "output-error") and not part.provider_executed
    }
    if not (approvals or outputs) or any(
        part.approval and part.approval.approved is None for part in approvals.values()
    ):
        raise SessionwireError(
            "invalid",
            "The last message is an assistant's. It approves or denies no tool, and has no output"
            " of a tool that runs on the client.",
        )

    def answer_to(message: Message, part: Part) -> PostedPart | None:
        """The stored part decides which kind of answer counts, so none can be forged."""
        if runs_on_client(part):
            return outputs.get(part["id"]) if answer_key(message) == key else None
        return approvals.get(approval_id(message, part))

    asked = [
        (message, part, answer)
        for message in messages
        for part in message.get("parts", [])
        if part["type"] == "tool" and (answer := answer_to(message, part))
    ]
    if not (stored and asked):
        raise SessionwireError(
            "not_found",
            f"The message {quote(posted.message_id)} has no such tool to approve, or to run on the"
            " client.",
        )
    # The first answer wins. A later sender just gets the message's stream.
    responses = [
        {"messageId": message["id"], "partId": part["id"]}
        | (_output(call, answer) if runs_on_client(part) else _approval(answer, reasons))
        for message, part, answer in asked
        if part["state"] == "awaiting" and message["status"] in OPEN
    ]
    question = next((m for m in messages if m["id"] == key and m["type"] == "user"), None)
    if responses and question and question.get("by") == call.who.sub:
        await _add_to_body(call, posted, question, seq)
    ops = (idempotent_op("message.respond", args, args, seq) for args in responses)
    await call.apply(posted.session, *ops)
    return key


def _approval(answer: PostedPart, reasons: bool) -> Object:
    assert answer.approval
    approved, reason = answer.approval.approved, answer.approval.reason
    # A long reason is cut, since a refusal would leave the call open to a later approval.
    return {"value": approved} | ({"reason": reason[:MAX_REMARK]} if reasons and reason else {})


def _output(call: Call, answer: PostedPart) -> Object:
    if answer.state == "output-error":
        return {"value": None, "error": (answer.error_text or "The tool failed.")[:MAX_REMARK]}
    return {"value": decode_argument(call, answer.output, "A tool's output")}


async def _add_to_body(call: Call, posted: Posted, question: Message, seq: int) -> None:
    """The same answer goes on, so the question's other fields stay, if they fit."""
    if (fields := body([question]) | posted.body) != body([question]):
        if len(encode(fields)) > MAX_BODY_BYTES:
            fields = posted.body
        args = {"messageId": question["id"], "metadata": as_metadata(fields)}
        await call.apply(posted.session, idempotent_op("message.update", args, args, seq))
