"""What a message may hold. The shapes here only check: an app's further keys are kept."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Id, Object
from sessionwire.protocol.parsing import convert


class _ComponentContent(Struct, rename="camel"):
    type: Id
    summary: str | None = None
    component_id: Id | None = None


class _Part(Struct, rename="camel"):
    id: Id
    type: Id


class _TextPart(_Part):
    text: str


class _ToolPart(_Part):
    name: str
    state: str


class _FilePart(_Part):
    url: str
    media_type: str
    filename: str | None = None
    size: Annotated[int, Meta(ge=0)] | None = None


_PARTS: dict[str, type[_Part]] = {
    "text": _TextPart,
    "reasoning": _TextPart,
    "tool": _ToolPart,
    "file": _FilePart,
}


def check_content(message_type: str, content: Any) -> None:
    if message_type != "component":
        if type(content) is not str:
            raise SessionwireError(
                "invalid", f'"content" must be text in a message of type "{message_type}".'
            )
    elif type(content) is dict:
        convert(content, _ComponentContent, "content")
    else:
        raise SessionwireError(
            "invalid", '"content" of a component message must be an object with a "type".'
        )


def check_part(part: Object, name: str) -> None:
    convert(part, _Part, name)
    if shape := _PARTS.get(part["type"]):
        convert(part, shape, name)


def check_audiences(part: Object, name: str) -> None:
    """A mistyped value must not leave a part open to users. Stored parts may hold any."""
    for key in ("audience", "approval"):
        is_apps_own = key == "approval" and type(part.get(key)) is not str
        if part.get(key) not in (None, "user", "staff") and not is_apps_own:
            raise SessionwireError("invalid", f'"{name}.{key}" must be "user" or "staff".')


def check_parts(parts: list[Object]) -> None:
    ids = set()
    for index, part in enumerate(parts):
        name = f"parts[{index}]"
        check_part(part, name)
        if part["id"] in ids:
            raise SessionwireError(
                "invalid", f"{name} repeats the id {quote(part['id'])}. Give each part its own."
            )
        ids.add(part["id"])
