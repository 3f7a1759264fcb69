"""Rate limits for senders who have no subject yet."""

import math
from functools import partial
from ipaddress import IPv6Address, IPv6Network, ip_address

from cachetools import LRUCache
from starlette.requests import Request

from sessionwire.protocol.clock import Clock
from sessionwire.protocol.errors import SessionwireError

from ..token_bucket import TokenBucket

MAX_SENDERS = 50_000  # One that is forgotten starts again with a full burst.


class Rates:
    """A pace for each sender. A request that is past it is refused, where a socket's would wait."""

    def __init__(self, rate: float, burst: int, clock: Clock, rule: str) -> None:
        self._new_pace = partial(TokenBucket, rate, burst, clock)
        self._rule = rule
        self._paces: LRUCache[str, TokenBucket] = LRUCache(MAX_SENDERS)

    def take(self, sender: str) -> None:
        if sender not in self._paces:
            self._paces[sender] = self._new_pace()
        if wait := self._paces[sender].take():
            raise SessionwireError("rate_limited", self._rule, math.ceil(wait * 1000))


def network_of(request: Request) -> str:
    """The client's address, or for IPv6 the /64 from which it can pick any."""
    host = request.client.host if request.client else ""
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return host
