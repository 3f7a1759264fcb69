"""Token buckets."""

import math
from functools import partial
from ipaddress import IPv6Address, IPv6Network, ip_address

from cachetools import LRUCache
from starlette.requests import HTTPConnection

from sessionwire.protocol.clock import Clock
from sessionwire.protocol.errors import SessionwireError

MAX_ADDRESSES = 50_000  # A forgotten address starts again with a full bucket.


class TokenBucket:
    def __init__(self, rate: float, burst: int, clock: Clock) -> None:
        self._rate = rate
        self._burst = burst
        self._clock = clock
        self._tokens = float(burst)
        self._filled_at = clock.monotonic()

    def take(self) -> float:
        """Take a token and return 0, or return the seconds until the next token."""
        now = self._clock.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._filled_at) * self._rate)
        self._filled_at = now
        if self._tokens < 1 - 1e-9:
            return (1 - self._tokens) / self._rate
        self._tokens -= 1
        return 0


class AddressBuckets:
    """A bucket for each client address, for requests that have no subject."""

    def __init__(self, rate: float, burst: int, clock: Clock) -> None:
        self._new_bucket = partial(TokenBucket, rate, burst, clock)
        self._buckets: LRUCache[str, TokenBucket] = LRUCache(MAX_ADDRESSES)

    def take(self, request: HTTPConnection) -> float:
        if (network := _network_of(request)) not in self._buckets:
            self._buckets[network] = self._new_bucket()
        return self._buckets[network].take()


def rate_limited(rule: str, seconds: float) -> SessionwireError:
    return SessionwireError("rate_limited", rule, math.ceil(seconds * 1000))


def _network_of(request: HTTPConnection) -> str:
    """The client's address. For IPv6 it is the /64, in which a client can pick any address."""
    host = request.client.host if request.client else ""
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return host
