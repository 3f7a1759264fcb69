"""Every setting, from keywords or from `SESSIONWIRE_` variables.

Each setting is a keyword of `Sessionwire`, such as `idle_timeout`, and a variable, such as
`SESSIONWIRE_IDLE_TIMEOUT`. The keyword wins. A switch is `on` or `off`, and a list has commas
between its items. A wrong value or an unknown keyword stops the server from starting.

For the address, the workers and the log level, see docs/reference/commands.md#serve.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, Self
from urllib.parse import urlsplit

from sessionwire.protocol.amounts import amount, duration, duration_or_zero
from sessionwire.protocol.errors import quote
from sessionwire.protocol.frames import MAX_FRAME_BYTES, Limits

Millis = int
Analysis = Callable[[str], tuple[str | None, list[str]]]
"""Takes a user message's text, and returns its sentiment and its search terms."""

KIB, MIB = 2**10, 2**20
SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
_SIZE_UNITS = {"": 1, "b": 1, "kib": KIB, "mib": MIB, "kb": 10**3, "mb": 10**6}
_SWITCH = dict.fromkeys(["on", "true", "yes", "1"], True) | dict.fromkeys(
    ["off", "false", "no", "0"], False
)


class ConfigurationError(ValueError):
    """The server can't start as it is set up. The message says what to change."""


def _size(value: Any) -> int:
    return amount(value, _SIZE_UNITS, "bytes above zero, or a size such as 256KiB or 16MiB")


def _within_a_frame(value: Any) -> int:
    if (size := _size(value)) > MAX_FRAME_BYTES - 4 * KIB:
        raise ValueError("at most 1020KiB, so that it fits in a frame")
    return size


def _count(value: Any) -> int:
    if not str(value).strip().isdecimal() or not int(value):
        raise ValueError("a whole number above zero")
    return int(value)


def _depth(value: Any) -> int:
    if (depth := _count(value)) > 100:
        raise ValueError("at most 100")
    return depth


def _switch(value: Any) -> bool:
    try:
        return _SWITCH[str(value).strip().lower()]
    except KeyError:
        raise ValueError("on or off") from None


def _analysis(value: Any) -> bool | Analysis:
    return value if callable(value) else _switch(value)


def _secret(value: Any) -> str:
    if not isinstance(value, str):  # Not a ValueError, whose report would repeat the value.
        raise TypeError("A secret, a key or a database URL must be text, not bytes or a number.")
    return value


def _url(value: Any) -> str:
    if not str(value).strip().lower().startswith(("http://", "https://")):
        raise ValueError("a URL that starts with https://")
    return str(value).strip()


def _claim_path(value: Any) -> str:
    if not isinstance(value, str) or "" in value.strip().split("."):
        raise ValueError("a claim's name or dotted path, such as app_metadata.role")
    return value.strip()


def _words(value: str | Iterable[str]) -> list[str]:
    return value.replace(",", " ").split() if isinstance(value, str) else list(value)


def canonical_origin(origin: str) -> str:
    """An origin as browsers send it: lower case, with no path and no default port."""
    scheme, host, *_ = urlsplit(origin.strip().lower())
    default_port = {"http": ":80", "https": ":443"}.get(scheme, "")
    return f"{scheme}://{host.removesuffix(default_port)}"


def _origins(value: str | Iterable[str]) -> frozenset[str]:
    origins = _words(value)
    if not all(origin == "*" or ("://" in origin and "*" not in origin) for origin in origins):
        raise ValueError("* or a list of whole origins, such as https://app.example.com")
    return frozenset(origin if origin == "*" else canonical_origin(origin) for origin in origins)


def _paths(value: str | Iterable[str]) -> tuple[tuple[str, ...], ...]:
    paths = tuple(tuple(path.strip().split(".")) for path in _words(value))
    for path in paths:
        own = path[:2] == ("context", "session") or path[1:] in (("business",), ("ai",))
        if len(path) > 1 and path[0] == "staffContext" and "" not in path:
            continue
        if len(path) < 2 or path[0] not in ("context", "preferences") or own or "" in path:
            raise ValueError(
                "paths to your values in context, staffContext or preferences: context.user.email"
            )
    return paths


def _setting(default: Any, parse: Callable[[Any], Any]) -> Any:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True, slots=True, repr=False)
class Settings:
    """Parsed settings: times are in milliseconds here, and sizes in bytes.

    In the reference, each comment below is a heading, and its further lines are the introduction.
    """

    # Access
    # See docs/access.md.
    secret: str | None = _setting(None, _secret)
    """Signs and checks tokens."""
    jwks_url: str | None = _setting(None, _url)
    """Where your identity provider publishes its public keys."""
    audience: str | None = _setting(None, str)
    """The `aud` or `client_id` that the provider's tokens must have."""
    issuer: str | None = _setting(None, str)
    """The `iss` that the provider's tokens must have."""
    role_claim: str = _setting("role", _claim_path)
    """The claim that holds the role, by its name or dotted path."""
    own_sessions: bool = _setting(False, _switch)
    """Grant a token that has no `sessions` claim its subject's own prefix, such as `ada:*`."""
    guests: bool = _setting(False, _switch)
    """Let anonymous visitors get a token."""
    guest_ttl: Millis = _setting(30 * 24 * HOUR, duration)
    """How long a guest's token lasts."""
    guests_per_minute: int = _setting(30, _count)
    """How many guest tokens one address may ask for."""
    users_may_erase: bool = _setting(False, _switch)
    """Let a user erase a granted session that they started."""
    origins: frozenset[str] = _setting(frozenset(), _origins)
    """The other origins that browsers may come from."""

    # Content
    analysis: bool | Analysis = _setting(True, _analysis)
    """Keep the sentiment and the search terms of user messages in the context. As a keyword it
    can also be a function. See docs/sessions.md#analysis."""
    sensitive_paths: tuple[tuple[str, ...], ...] = _setting((("context", "user", "email"),), _paths)
    """Dotted paths under `context`, `staffContext` or `preferences`, whose values the idle
    timeout removes."""
    registered_forms_only: bool | None = _setting(None, _switch)
    """Let users start only registered forms. Unless you set it, it is on once one is registered."""
    workflow_commands: int = _setting(3, _count)
    """The number of commands that gives a session the type `workflow`."""

    # Store
    # For these, and for how to name the store itself, see docs/storage.md.
    listen_url: str | None = _setting(None, _secret)
    """A direct PostgreSQL URL, for when the store's URL leads to a connection pooler."""
    encryption_key: str | None = _setting(None, _secret)
    """The keys for encryption at rest. The first one encrypts, and any others only decrypt."""

    # Times
    # A time is a number of seconds, or has a unit: `500ms`, `90s`, `30m`, `24h`, `7d`. A shorter
    # timeout reaches a stored session when that session is next loaded.
    checkpoint_interval: Millis = _setting(5 * SECOND, duration)
    """How often a changed session's state is written out. One that changed little for its size
    waits longer."""
    stream_timeout: Millis = _setting(2 * MINUTE, duration)
    """The silence after which a stream is `interrupted`."""
    form_ttl: Millis = _setting(5 * MINUTE, duration)
    """How long a completed form stays in the state."""
    component_ttl: Millis = _setting(HOUR, duration)
    """How long an unused component stays in the state."""
    idle_timeout: Millis = _setting(30 * MINUTE, duration)
    """The quiet after which a session is `idle` and loses its sensitive values."""
    retention: Millis | None = _setting(None, duration)
    """The time since its last activity after which a session is erased."""
    log_ttl: Millis = _setting(24 * HOUR, duration)
    """How long events are kept for resuming."""
    unload_after: Millis = _setting(30 * SECOND, duration)
    """How long an unused session stays in memory."""
    heartbeat: Millis = _setting(25 * SECOND, duration)
    """The interval of pings. Keep it under your proxy's idle timeout."""
    hello_timeout: Millis = _setting(10 * SECOND, duration)
    """How long a new socket has to say `hello`."""
    job_lease: Millis = _setting(6 * SECOND, duration)
    """How long after a crash a handler is run again."""
    retry_delay: Millis = _setting(SECOND, duration)
    """The wait before a handler's first retry. It doubles with each further one."""
    shutdown_grace: Millis = _setting(20 * SECOND, duration_or_zero)
    """How long running handlers get to finish when the server is stopped. It may be `0`."""
    hook_timeout: Millis = _setting(30 * SECOND, duration)
    """How long an op's hooks may take."""
    cache_ttl: Millis = _setting(5 * MINUTE, duration)
    """The default lifetime of an entry in the response cache."""

    # Limits
    # A size is a number of bytes of encoded JSON, or has a unit: `256KiB`, `16MiB`. What has to fit
    # in one frame can have `1020KiB` at most. A request past a `max_` limit is `too_large`, unless
    # its row says otherwise. See also docs/protocol.md#limits-per-subject.
    max_op_bytes: int = _setting(256 * KIB, _within_a_frame)
    """The size of one op."""
    max_message_bytes: int = _setting(512 * KIB, _within_a_frame)
    """The size of one message, with its parts, metadata and reactions. A full one can still end,
    with up to 1 KiB of further metadata."""
    max_event_bytes: int = _setting(768 * KIB, _within_a_frame)
    """The size of one event."""
    max_presence_bytes: int = _setting(KIB, _within_a_frame)
    """The size of one connection's presence data."""
    max_state_bytes: int = _setting(16 * MIB, _size)
    """The size of a session's state. Its staff content has as much again. Timers, endings and
    ops that shrink the state always pass."""
    max_state_memory: int = _setting(48 * MIB, _size)
    """How far users and operators can grow a state, in estimated memory. Past it, each can still
    add 1 MiB. Staff content has as much again, without that extra."""
    subject_memory: int = _setting(64 * MIB, _size)
    """The memory of the sessions that one subject keeps loaded. Past it, the least recently used
    are unloaded."""
    max_feature_bytes: int = _setting(256 * KIB, _within_a_frame)
    """The size of the state of one of your own features."""
    max_import_bytes: int = _setting(64 * MIB, _size)
    """The size of a file to import."""
    max_depth: int = _setting(32, _depth)
    """How deeply a value may nest, at most 100. A deeper one is `invalid`."""
    max_forms: int = _setting(100, _count)
    """Forms in a session's state."""
    max_components: int = _setting(1000, _count)
    """Components in a session's state."""
    max_open_messages: int = _setting(20, _count)
    """Streaming messages in a session."""
    max_waiting_messages: int = _setting(200, _count)
    """Messages in a session that wait for a person. Past it, the next stream cancels the oldest."""
    max_versions: int = _setting(100, _count)
    """Versions of one message. Past it, a retry is refused and no version is dropped."""
    max_timers: int = _setting(100, _count)
    """Timers in a session."""
    max_timer_bytes: int = _setting(8 * KIB, _within_a_frame)
    """The size of one timer's `data`."""
    max_jobs: int = _setting(1000, _count)
    """Jobs that wait for their handlers, in each queue of a session."""
    max_running_jobs: int = _setting(20, _count)
    """Jobs of one user that run at once on a node, in each queue. The rest wait."""
    cache_entries: int = _setting(100, _count)
    """Entries in the response cache."""
    max_connections: int = _setting(128, _count)
    """Open sockets, event streams and HTTP requests of one subject. One more is `rate_limited`."""
    max_subscriptions: int = _setting(1000, _count)
    """Sessions that one connection or one subject follows."""
    max_log_events: int = _setting(10_000, _count)
    """Events that a session keeps for resuming. Older ones are dropped."""
    max_backlog_bytes: int = _setting(4 * MIB, _size)
    """How far a reader may fall behind before its connection is closed."""
    state_messages: int = _setting(50, _count)
    """Messages in the state. The oldest ended ones move to the archive to make room."""
    state_message_bytes: int = _setting(8 * MIB, _size)
    """The total size of those messages. A growing stream can pass it until it ends or the next
    message arrives."""
    rate: int = _setting(100, _count)
    """Messages and requests a second from one subject. Further messages wait."""
    burst: int = _setting(1000, _count)
    """How many of those may come at once."""
    window: int = _setting(2000, _count)
    """Messages of one connection that may wait for their answers."""
    window_bytes: int = _setting(8 * MIB, _size)
    """The total size of those messages."""

    def limits(self) -> Limits:
        return Limits(
            frame_bytes=MAX_FRAME_BYTES,
            op_bytes=self.max_op_bytes,
            message_bytes=self.max_message_bytes,
            presence_bytes=self.max_presence_bytes,
            depth=self.max_depth,
            subscriptions=self.max_subscriptions,
            rate=self.rate,
            burst=self.burst,
            window=self.window,
            window_bytes=self.window_bytes,
            stream_timeout=self.stream_timeout,
            sensitive_paths=self.sensitive_paths,
            idle_timeout=self.idle_timeout,
        )

    @classmethod
    def load(cls, keywords: Mapping[str, Any]) -> Self:
        """Each setting from its keyword, or else from its variable, or else its default."""
        parsers = {setting.name: setting.metadata["parse"] for setting in fields(cls)}
        for name in keywords.keys() - parsers.keys():
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, parsers, 1))
            raise ConfigurationError(f"There is no setting {quote(name)}.{hint}")
        values = {}
        for name, parse in parsers.items():
            source, value = name, keywords.get(name)
            if value is None:
                source = f"SESSIONWIRE_{name.upper()}"
                value = os.environ.get(source, "").strip() or None
            if value is not None:
                try:
                    values[name] = parse(value)
                except ValueError as expected:
                    raise ConfigurationError(
                        f"{source} is {quote(str(value))}, but must be {expected}."
                    ) from None
        return cls(**values)
