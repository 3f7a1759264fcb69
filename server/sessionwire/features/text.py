"""Cutting text short."""

import regex

_GRAPHEME = regex.compile(r"\X")


def shorten(text: str, characters: int) -> str:
    """Text past the limit is cut between graphemes, so that no emoji or accent is split."""
    if len(text) <= characters:
        return text
    *whole, _past_the_limit = _GRAPHEME.findall(text[: characters + 1])
    return "".join(whole) + "..."
