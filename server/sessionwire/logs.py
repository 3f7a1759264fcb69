"""Keeps content out of the log. An exception's message often repeats the value that it met."""

import logging
from traceback import format_tb

from sessionwire.protocol.errors import SessionwireError

logger = logging.getLogger("sessionwire")

_HINT = "Messages of exceptions are left out. To see them, set the log level to debug."


class Misuse(RuntimeError):
    """A mistake in the app's code. Its message holds no content, so the log shows it."""


def withhold_messages(record: logging.LogRecord) -> bool:
    """A filter. Formatters use the text that it sets, and error trackers still get `exc_info`."""
    if record.exc_info and record.exc_info[1] and not logger.isEnabledFor(logging.DEBUG):
        record.exc_text = "".join([*_frames(record.exc_info[1], set()), _HINT])
    return True


def _frames(error: BaseException, seen: set[int]) -> list[str]:
    if id(error) in seen:
        return []
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    earlier = [cause] if cause else []
    if isinstance(error, BaseExceptionGroup):
        earlier += error.exceptions
    return [
        *(line for each in earlier for line in _frames(each, seen)),
        "Traceback (most recent call last):\n",
        *format_tb(error.__traceback__),
        f"{type(error).__qualname__}{_safe_detail(error)}\n",
    ]


def _safe_detail(error: BaseException) -> str:
    if isinstance(error, SessionwireError):
        return f": {error.code}"
    return f": {error}" if isinstance(error, Misuse) else ""
