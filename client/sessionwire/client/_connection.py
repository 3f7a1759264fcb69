"""Opens, reads, writes and reopens the socket of a `ClientProtocol`. All socket I/O is here."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from random import Random
from ssl import SSLContext
from urllib.parse import urlsplit, urlunsplit

from websockets import exceptions
from websockets.asyncio.client import ClientConnection, connect
from websockets.datastructures import Headers

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.clock import Clock, sleep
from sessionwire.protocol.errors import Close, quote
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from ._http import without_secrets
from ._protocol import ClientProtocol
from ._tokens import Token, TokenSource

logger = logging.getLogger("sessionwire.client")

CLOSE_TIMEOUT = 1.0
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
_HEADER_VALUE = re.compile(r"[\t -~\x80-\xff]*")

MIN_BACKOFF = 1.0
MAX_BACKOFF = 30.0
STABLE_SECONDS = 10.0

WELCOME_TIMEOUT = 20.0


class Heartbeat:
    """Waits for an attempt's welcome, and then notices a network that went silent."""

    def __init__(self, clock: Clock, ping: Callable[[], None], give_up: Callable[[], None]) -> None:
        self._clock, self._ping, self._give_up = clock, ping, give_up
        self._last_heard = 0.0
        self._pinged = False
        self._timer = clock.call_later(WELCOME_TIMEOUT, give_up)

    def start(self, interval: float) -> None:
        self._timer.cancel()
        self._timer = self._clock.call_later(interval, lambda: self._check(interval))

    def heard(self) -> None:
        # This runs for every frame, so it leaves the timer alone.
        self._last_heard = self._clock.monotonic()
        self._pinged = False

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self, interval: float) -> None:
        if self._pinged:
            self._give_up()
            return
        wait = self._last_heard + interval - self._clock.monotonic()
        if wait < 0.01:  # A timer may fire a moment early.
            self._ping()
            self._pinged, wait = True, interval
        self._timer = self._clock.call_later(wait, lambda: self._check(interval))


class Backoff:
    """A random wait below a ceiling that doubles, so that dropped clients don't return at once."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._ceiling = MIN_BACKOFF

    def next_delay(self, connected_for: float) -> float:
        # Connecting isn't enough: an overloaded server may accept everyone and drop them at once.
        if connected_for >= STABLE_SECONDS:
            self._ceiling = MIN_BACKOFF
        delay = self._random.uniform(0, self._ceiling)
        self._ceiling = min(2 * self._ceiling, MAX_BACKOFF)
        return delay


class Address:
    """The socket's URL, headers and TLS settings, checked before the first attempt."""

    def __init__(self, url: str, headers: Mapping[str, str] | None, ssl: SSLContext | None) -> None:
        self.url = socket_url(url)
        is_secure = self.url.startswith("wss:")
        if ssl and not is_secure:
            raise ValueError("ssl needs a URL that starts with https or wss.")
        self.ssl = (ssl or True) if is_secure else None
        # Old versions of websockets don't check, and new ones quote the value, which may be secret.
        for name, value in (headers or {}).items():
            if not _HEADER_VALUE.fullmatch(str(value)):
                raise ValueError(f"The header {quote(name)} can't hold that value.")
        self.headers = Headers(headers or {})


def socket_url(url: str) -> str:
    scheme, host, prefix, query, _ = parts = urlsplit(url)
    if scheme not in _SCHEMES or not parts.hostname:
        raise ValueError(
            "The URL needs http, https, ws or wss and a host, as in http://localhost:8000"
        )
    return urlunsplit((_SCHEMES[scheme], host, f"{prefix.rstrip('/')}/v1/ws", query, ""))


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # The token would go to whichever host the redirect names.


class Connection:
    def __init__(
        self, protocol: ClientProtocol, address: Address, token: Token | None, random: Random
    ) -> None:
        self._protocol = protocol
        self._address = address
        self._name = without_secrets(address.url)
        self._tokens = TokenSource(token, protocol.clock)
        self._clock = protocol.clock
        self._backoff = Backoff(random)

    async def run(self, welcomed: asyncio.Future[None]) -> None:
        """Connect, and reconnect until closed. `welcomed` gets the first attempt's outcome."""
        while True:
            began = self._clock.monotonic()
            try:
                await self._attempt(welcomed)
            except Exception as error:
                if not welcomed.done():
                    # More likely a mistake in the set-up than an outage, so don't hide it.
                    welcomed.set_exception(error)
                    return
                if not self._can_retry(error):
                    logger.error("Gave up on %s: %s", self._name, error)
                    return
                await self._back_off(error, began)

    def _can_retry(self, error: Exception) -> bool:
        if isinstance(error, SessionwireError) and error.code == "unauthorized":
            self._tokens.forget()
            if not self._tokens.renewable:
                self._protocol.close(error, requested=False)
        return self._protocol.status.value != "closed"

    async def _back_off(self, error: Exception, began: float) -> None:
        was_connected = self._protocol.status.value == "connected"
        delay = self._backoff.next_delay(self._clock.monotonic() - began if was_connected else 0)
        if isinstance(error, SessionwireError) and error.retry_after:
            delay += error.retry_after / 1000
        logger.warning("Connecting to %s again in %.1f s, after %r", self._name, delay, error)
        self._protocol.connection_lost()
        await sleep(self._clock, delay)

    async def _attempt(self, welcomed: asyncio.Future[None]) -> None:
        """Use one socket until it fails. Two sockets are never read at the same time."""
        try:
            async with self._heartbeat() as heartbeat:
                self._protocol.hello(await self._tokens.current())
                async with self._socket() as socket:
                    await self._read(socket, heartbeat, welcomed)
        finally:
            self._tokens.stop_renewing()

    @asynccontextmanager
    async def _heartbeat(self) -> AsyncIterator[Heartbeat]:
        """Fails the block when the heartbeat, which runs on the injected clock, gives up."""
        deadline = asyncio.timeout(None)
        heartbeat = Heartbeat(self._clock, self._protocol.ping, lambda: deadline.reschedule(0))
        try:
            async with deadline:
                yield heartbeat
        except TimeoutError:
            if not deadline.expired():
                raise
            raise SessionwireError("unavailable", f"No answer from {self._name}.") from None
        finally:
            heartbeat.stop()

    @asynccontextmanager
    async def _socket(self) -> AsyncIterator[ClientConnection]:
        """An open socket, with a task that sends the outbox's frames."""
        socket = await self._open()
        writing = asyncio.create_task(self._write(socket))
        try:
            yield socket
        except exceptions.ConnectionClosed as closed:
            code = closed.rcvd.code if closed.rcvd else None
            if code == Close.UNAUTHORIZED:
                raise SessionwireError("unauthorized", "The server refused the token.") from closed
            if code == Close.TOO_LARGE:
                self._protocol.outbox.shrink_frames()
            raise SessionwireError("unavailable", f"Lost {self._name}: {closed}.") from closed
        finally:
            writing.cancel()
            try:
                if self._protocol.status.value == "closed":
                    with suppress(TimeoutError):
                        await asyncio.wait_for(socket.close(), CLOSE_TIMEOUT)
            finally:
                socket.transport.abort()

    async def _open(self) -> ClientConnection:
        try:
            # The heartbeat replaces the library's timeout and pings.
            return await _Connect(
                self._address.url,
                additional_headers=self._address.headers,
                ssl=self._address.ssl,
                compression=None,
                max_size=MAX_FRAME_BYTES,
                open_timeout=None,
                ping_interval=None,
            )
        except exceptions.InvalidStatus as error:
            status = error.response.status_code
            raise SessionwireError(
                "forbidden" if status == 403 else "unavailable",
                f"{self._name} answered HTTP {status} instead of opening a WebSocket. "
                "Check the URL and its prefix, and that the server accepts this host name.",
            ) from error
        except (OSError, exceptions.WebSocketException) as error:
            raise SessionwireError("unavailable", f"Can't reach {self._name}: {error}.") from error

    async def _read(
        self, socket: ClientConnection, heartbeat: Heartbeat, welcomed: asyncio.Future[None]
    ) -> None:
        while True:
            frame = await socket.recv(decode=False)
            heartbeat.heard()
            earlier = self._protocol.welcome
            self._protocol.receive(frame)
            if (welcome := self._protocol.welcome) and welcome is not earlier:
                heartbeat.start(welcome.heartbeat / 1000)
                self._tokens.renew_before(welcome.expires_at, self._protocol.hello)
                if not welcomed.done():
                    welcomed.set_result(None)

    async def _write(self, socket: ClientConnection) -> None:
        outbox = self._protocol.outbox
        with suppress(exceptions.ConnectionClosed):  # The reader reports it.
            while True:
                while frame := outbox.next_frame():
                    await socket.send(frame, text=True)
                await outbox.changed.wait()
