"""Making untrusted text safe to print."""

_SAFE = "\u200c\u200d\u00a0\u3000"  # Joiners and spaces of emoji and of several scripts.


def printable(text: object) -> str:
    """The text on one line, with control characters escaped so that a terminal ignores them."""
    return "".join(c if c.isprintable() or c in _SAFE else ascii(c)[1:-1] for c in str(text))
