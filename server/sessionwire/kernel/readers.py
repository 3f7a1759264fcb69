"""A stored summary holds every reader's count of unread messages. A caller gets only their own."""

from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import blake2b

from .access import ANONYMOUS, Identity, is_staff

Counts = dict[str, tuple[int, int]]
"""By reader's key: the count as a user or viewer, and as staff. A token's role picks one."""

ANYONE_ELSE = ""
KEY_LENGTH = 8


@lru_cache(4096)
def reader_key(sub: str) -> str:
    """Short whatever the subject's length, since each message and each summary stores it."""
    return urlsafe_b64encode(blake2b(sub.encode(), digest_size=6).digest()).decode()


def unread_of(counts: Counts, who: Identity) -> int:
    as_user, as_staff = counts.get(reader_key(who.sub)) or counts.get(ANYONE_ELSE) or (0, 0)
    return as_staff if counts_as_staff(who) else as_user


def counts_as_staff(who: Identity) -> bool:
    """On an open server every visitor is an admin, and still waits for answers."""
    return is_staff(who) and who != ANONYMOUS
