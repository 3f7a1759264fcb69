"""Python's durations and datetimes as the protocol's milliseconds."""

from datetime import datetime, timedelta
from math import ceil

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.amounts import Duration, duration_or_zero
from sessionwire.protocol.errors import quote


def duration_ms(name: str, value: Duration | None) -> int | None:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if type(seconds) is float and 0 < seconds < 0.001:  # What is left of a delay can be this short.
        return 1
    try:
        return None if value is None else duration_or_zero(value)
    except ValueError:
        raise SessionwireError(
            "invalid",
            f"{name} is {quote(str(value))}, but must be a duration that isn't negative: seconds, "
            'a timedelta, or text such as "30m".',
        ) from None


def instant_ms(name: str, value: datetime | None) -> int | None:
    if value is None:
        return None
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise SessionwireError(
            "invalid",
            f"{name} is {quote(str(value))}, but must be a datetime with a time zone, as from "
            "datetime.now(UTC).",
        )
    return ceil(round(value.timestamp() * 1000, 3))
