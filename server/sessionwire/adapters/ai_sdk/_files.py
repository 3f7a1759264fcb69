"""A user's files, which `useChat` sends inline as `data:` URLs."""

import asyncio
import base64
import hashlib
import inspect
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from sessionwire.protocol import Part, SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.server import Identity

from ._posted import PostedPart

logger = logging.getLogger("sessionwire")


@dataclass(frozen=True, slots=True)
class File:
    """A file for the app to store. Its name and media type are unchecked claims of the sender."""

    session: str
    who: Identity
    filename: str | None
    media_type: str
    data: bytes = field(repr=False)


Upload = Callable[[File], str | Awaitable[str]]


def file_part(posted: PostedPart) -> Part:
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


def too_large(part: Part, limit: int) -> SessionwireError:
    return SessionwireError(
        "too_large",
        f"The file {_name(part.get('filename'))} is too large: this server stores no uploads, "
        f"and a message with its encoded files can have at most {limit} bytes.",
    )


async def uploaded(part: Part, upload: Upload, session: str, who: Identity) -> Part:
    file = File(session, who, part.get("filename"), part["mediaType"], _bytes_of(part))
    try:
        # A plain function may block. An async one only makes its coroutine in the thread.
        result = await asyncio.to_thread(upload, file)
        url = await result if inspect.isawaitable(result) else result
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
