"""Cutting text short."""

import regex

_GRAPHEMES = regex.compile(r"(\X)+")


def shorten(text: str, characters: int) -> str:
    """Text past the limit is cut between graphemes, so that no emoji or accent is split."""
    if len(text) <= characters:
        return text
    head = text[: characters + 1]
    if head.isascii() and not head.endswith("\r\n"):
        return head[:-1] + "..."
    graphemes = _GRAPHEMES.match(head, max(0, head.rfind(" ", 0, -1)))  # From the last word.
    assert graphemes
    return head[: graphemes.start(1)] + "..."
