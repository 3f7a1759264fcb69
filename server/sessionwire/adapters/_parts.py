"""Reads tool and file parts in the form that a model is given them."""

from typing import Any

from sessionwire.protocol import Part
from sessionwire.session.results import as_text


def call_id(call: Part) -> str:
    """The id that the model gave a call. Unlike a part's, it may come again in the next turn."""
    return str(call.get("callId", call["id"]))


def arguments(call: Part) -> str:
    """Always an object, since servers refuse a whole history over one call that isn't."""
    given = call.get("input")
    return as_text(given if isinstance(given, dict) else {} if given is None else {"input": given})


def approval_of(call: Part) -> tuple[Any, str | None]:
    """A person's answer and their reason, also from a response like `{"approved", "reason"}`."""
    answer, reason = call.get("response"), call.get("reason")
    if isinstance(answer, dict) and "approved" in answer:
        answer, reason = answer["approved"], answer.get("reason", reason)
    return answer, reason if isinstance(reason, str) else None


def result(call: Part) -> str:
    """A call's result as text. APIs refuse a call without a result, even an unfinished call."""
    if call["state"] == "failed":
        return f"Error: {as_text(call.get('error', 'The tool failed.'))}"
    if call["state"] == "done" or "output" in call:
        return as_text(call.get("output"))
    approved, reason = approval_of(call)
    if approved is False or (call["state"] == "responded" and approved is not True):
        who = "Staff" if call.get("approval") == "staff" else "The user"
        reason = reason or (as_text(approved) if approved else None)
        return f"{who} denied this call: {reason}" if reason else f"{who} denied this call."
    return "The call did not finish, so it has no result."


def placeholder_text(file: Part) -> str:
    """The text that replaces a file that the model can't be given."""
    link = "" if is_inline(file) else f" at {file['url']}"
    return f"[Attached: {file.get('filename') or 'a file'} ({file['mediaType']}){link}]"


def media_type(file: Part) -> str:
    return file["mediaType"].partition(";")[0].strip().lower()


def is_inline(file: Part) -> bool:
    return file["url"][:5].lower() == "data:"


def base64_of(file: Part) -> str | None:
    header, _, data = file["url"].partition(",")
    return data if is_inline(file) and header.lower().endswith(";base64") else None


def is_http(file: Part) -> bool:
    return file["url"][:8].lower().startswith(("http://", "https://"))
