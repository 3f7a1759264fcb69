"""Turns what is new in a POST into the sender's ops. A repeated POST applies once."""

import base64
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote_to_bytes

from msgspec.json import encode

from sessionwire.logs import logger
from sessionwire.protocol import Message, Part, SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import OPEN
from sessionwire.server import Call, Identity

from .._parts import is_inline
from .._threads import call_function
from ._body import as_metadata, body
from ._ops import decode_argument, idempotent_op
from ._posted import Posted, PostedPart
from ._responses import respond
from ._ui_messages import answer_key

ENVELOPE_BYTES = 512  # An op's ids and field names.
MAX_FILES = 100


@dataclass(frozen=True, slots=True)
class File:
    """A file for the app to store. Its name and media type are unchecked claims of the sender."""

    session: str
    who: Identity
    filename: str | None
    media_type: str
    data: bytes = field(repr=False)


Upload = Callable[[File], str | Awaitable[str]]


async def write(call: Call, posted: Posted, upload: Upload | None, reasons: bool) -> str:
    """Apply the POST, and give back the key of the answer to follow."""
    call.check(posted.session, "message.add")  # Before any file is stored.
    seq, state = await call.read(posted.session)
    messages = state["messages"]
    by_id = {message["id"]: message for message in messages}
    if posted.action == "regenerate" and (replaced := by_id.get(posted.replaces or "")):
        # Answers to queued questions come after them all, so it needn't be the last one's.
        posted = posted._replace(message_id=replaced.get("replyTo", posted.message_id))
    stored = by_id.get(posted.message_id)
    if posted.action == "respond":
        return await respond(call, posted, messages, seq, reasons)
    if stored and stored["type"] != "user":
        raise SessionwireError("invalid", f"The message {quote(stored['id'])} is not a user's.")
    if posted.action == "send":
        if not stored:
            await _add(call, posted, await _user_content(call, posted, None, upload), "send")
        elif stored.get("by") != call.who.sub:
            raise SessionwireError("conflict", f"The message id {quote(stored['id'])} is taken.")
        return posted.message_id

    edit = await _user_content(call, posted, stored, upload) if posted.action == "edit" else {}
    is_own = stored and stored.get("by") == call.who.sub
    has_new_body = posted.body != body([stored] if stored else [])
    if edit and stored and is_own and not has_new_body and _changes_nothing(edit, stored, messages):
        return posted.message_id
    # An answer is replaced only once. Without its id, only simultaneous POSTs are deduplicated.
    args: Object = {"messageId": posted.message_id, **edit}
    if has_new_body:
        args["metadata"] = as_metadata(posted.body)
    identity = (posted.replaces,) if posted.replaces and not edit else (args, seq)
    try:
        await call.apply(posted.session, idempotent_op("message.retry", args, *identity))
    except SessionwireError as error:
        if stored or error.code != "not_found":
            raise
        # The POST that first held this message failed, and the user is trying again.
        await _add(call, posted, edit or await _user_content(call, posted, None, upload), seq)
    if not edit and posted.replaces in by_id and stored and "versions" in stored:
        await _replace_again(call, posted, args, stored["versions"])
    return posted.message_id


async def _replace_again(call: Call, posted: Posted, args: Object, versions: int) -> None:
    """If a switch has brought a replaced answer back, its retry was taken for a duplicate."""
    _, state = await call.read(posted.session)
    counts = {message["id"]: message.get("versions") for message in state["messages"]}
    if posted.replaces in counts and counts.get(posted.message_id) == versions:
        await call.apply(
            posted.session, idempotent_op("message.retry", args, posted.replaces, versions)
        )


async def _add(call: Call, posted: Posted, user_content: Object, attempt: object) -> None:
    args = {"type": "user", "messageId": posted.message_id, **user_content}
    metadata = decode_argument(call, posted.metadata, '"metadata"')
    if posted.body and isinstance(metadata, dict | None):  # The op refuses any other.
        metadata = (metadata or {}) | as_metadata(posted.body)
    if metadata is not None:
        args["metadata"] = metadata
    await call.apply(posted.session, idempotent_op("message.add", args, posted.message_id, attempt))


async def _user_content(
    call: Call, posted: Posted, stored: Message | None, upload: Upload | None
) -> Object:
    """The `content` and `parts` of a user's message."""
    if unknown := sorted({part.type for part in posted.parts} - {"text", "file"}):
        logger.warning("Skipped a user's parts of unknown kinds: %s", quote(unknown))
    content = "\n\n".join(part.text for part in posted.parts if part.type == "text")
    attached = {p["id"]: p for p in (_file_part(p) for p in posted.parts if p.type == "file")}
    if not (content or attached):
        raise SessionwireError("invalid", "The message has no text and no file.")
    if len(attached) > MAX_FILES:
        raise SessionwireError("too_large", f"A message can have at most {MAX_FILES} files.")
    known = {part["id"]: part for part in stored.get("parts", [])} if stored else {}
    parts: list[Part] = []
    for part in attached.values():
        if part["id"] in known:
            part = known[part["id"]]
        elif upload and is_inline(part):
            part = await _uploaded(part, upload, posted.session, call.who)
        parts.append(part)
    user_content = {"content": content, "parts": parts}
    limit = min(call.limits.op_bytes, call.limits.message_bytes)
    room = limit - ENVELOPE_BYTES - len(posted.metadata) - len(encode(as_metadata(posted.body)))
    inline = [part for part in parts if part["type"] == "file" and is_inline(part)]
    if inline and len(encode(content)) < room < len(encode(user_content)):
        largest = max(inline, key=lambda part: len(part["url"]))
        raise SessionwireError(
            "too_large",
            f"The file {_name(largest.get('filename'))} is too large: this server stores no "
            f"uploads, and a message with its encoded files can have at most {limit} bytes.",
        )
    return user_content


def _changes_nothing(edit: Object, stored: Message, messages: list[Message]) -> bool:
    """Whether the message reads so already, and has or is about to get a good answer."""
    answers = [m for m in messages if m["type"] == "assistant" and answer_key(m) == stored["id"]]
    return (
        edit == {"content": stored["content"], "parts": stored.get("parts", [])}
        and (bool(answers) or "editedAt" in stored)
        and all(m["status"] in (*OPEN, "done") for m in answers)
    )


def _file_part(posted: PostedPart) -> Part:
    """The part's id is a hash of what was posted, so an already stored file is recognized."""
    if not posted.url:
        raise SessionwireError("invalid", f'The file {_name(posted.filename)} has no "url".')
    part: Part = {
        "id": hashlib.sha256(f"{posted.filename}\n{posted.url}".encode()).hexdigest()[:24],
        "type": "file",
        "url": posted.url,
        "mediaType": posted.media_type or "application/octet-stream",
    }
    if posted.filename:
        part["filename"] = posted.filename
    return part


async def _uploaded(part: Part, upload: Upload, session: str, who: Identity) -> Part:
    file = File(session, who, part.get("filename"), part["mediaType"], _bytes_of(part))
    try:
        url = await call_function(partial(upload, file))
        if not isinstance(url, str):
            raise TypeError("An upload function returns the file's URL.")
    except SessionwireError:
        raise
    except Exception:
        logger.exception("The upload function failed in session %s", session)
        raise SessionwireError(
            "damaged", f"The server could not store {_name(file.filename)}. Its log says why."
        ) from None
    return {**part, "url": url, "size": len(file.data)}


def _bytes_of(part: Part) -> bytes:
    header, comma, data = part["url"].partition(",")
    try:
        if not comma:
            raise ValueError
        if header.lower().endswith(";base64"):
            return base64.b64decode(data, validate=True)
        return unquote_to_bytes(data)
    except ValueError:
        raise SessionwireError(
            "invalid", f"The file {_name(part.get('filename'))} has a malformed data: URL."
        ) from None


def _name(filename: str | None) -> str:
    return quote(filename) if filename else "with no name"
