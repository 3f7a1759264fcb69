"""Calling the app's code while an op is being decided."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager

from sessionwire.logs import logger
from sessionwire.protocol.errors import CLOSING, SessionwireError

from .transaction import TransientRefusal


@contextmanager
def calling_app(failure: str, may_cancel: bool = False) -> Iterator[None]:
    """Whatever the block raises refuses the op. Only the log learns of an unexpected error."""
    try:
        yield
    except SessionwireError as refusal:
        # A code that makes a client send the op again would have it do so for ever.
        is_final = refusal.code not in CLOSING and refusal.code != "gone"
        message = str(refusal.message).encode(errors="replace")[:1000].decode(errors="ignore")
        raise SessionwireError(refusal.code if is_final else "forbidden", message) from None
    except (Exception, SystemExit, CancelledError) as error:
        if may_cancel and isinstance(error, CancelledError):
            raise
        logger.exception("%s", failure)
        raise TransientRefusal(
            "damaged", "The server could not check this op. Its log says why."
        ) from None
