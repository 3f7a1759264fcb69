"""Every setting, from keywords or from `SESSIONWIRE_` variables."""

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
    """Parsed settings: times are in milliseconds here, and sizes in bytes."""

    secret: str | None = _setting(None, _secret)
    jwks_url: str | None = _setting(None, _url)
    audience: str | None = _setting(None, str)
    issuer: str | None = _setting(None, str)
    role_claim: str = _setting("role", _claim_path)
    own_sessions: bool = _setting(False, _switch)
    guests: bool = _setting(False, _switch)
    guest_ttl: Millis = _setting(30 * 24 * HOUR, duration)
    guests_per_minute: int = _setting(30, _count)
    users_may_erase: bool = _setting(False, _switch)
    origins: frozenset[str] = _setting(frozenset(), _origins)

    analysis: bool | Analysis = _setting(True, _analysis)
    sensitive_paths: tuple[tuple[str, ...], ...] = _setting((("context", "user", "email"),), _paths)

    registered_forms_only: bool | None = _setting(None, _switch)
    """With None it is on once a form is registered."""
    workflow_commands: int = _setting(3, _count)
    listen_url: str | None = _setting(None, _secret)
    encryption_key: str | None = _setting(None, _secret)

    checkpoint_interval: Millis = _setting(5 * SECOND, duration)
    stream_timeout: Millis = _setting(2 * MINUTE, duration)
    form_ttl: Millis = _setting(5 * MINUTE, duration)
    component_ttl: Millis = _setting(HOUR, duration)
    idle_timeout: Millis = _setting(30 * MINUTE, duration)
    retention: Millis | None = _setting(None, duration)
    log_ttl: Millis = _setting(24 * HOUR, duration)
    unload_after: Millis = _setting(30 * SECOND, duration)
    heartbeat: Millis = _setting(25 * SECOND, duration)
    hello_timeout: Millis = _setting(10 * SECOND, duration)
    job_lease: Millis = _setting(6 * SECOND, duration)
    retry_delay: Millis = _setting(SECOND, duration)
    shutdown_grace: Millis = _setting(20 * SECOND, duration_or_zero)
    hook_timeout: Millis = _setting(30 * SECOND, duration)
    cache_ttl: Millis = _setting(5 * MINUTE, duration)

    max_op_bytes: int = _setting(256 * KIB, _within_a_frame)
    max_message_bytes: int = _setting(512 * KIB, _within_a_frame)
    max_event_bytes: int = _setting(768 * KIB, _within_a_frame)
    max_presence_bytes: int = _setting(KIB, _within_a_frame)
    max_state_bytes: int = _setting(16 * MIB, _size)
    max_state_memory: int = _setting(48 * MIB, _size)
    subject_memory: int = _setting(64 * MIB, _size)
    max_feature_bytes: int = _setting(256 * KIB, _within_a_frame)
    max_import_bytes: int = _setting(64 * MIB, _size)
    max_depth: int = _setting(32, _depth)
    max_forms: int = _setting(100, _count)
    max_components: int = _setting(1000, _count)
    max_open_messages: int = _setting(20, _count)
    max_waiting_messages: int = _setting(200, _count)
    max_versions: int = _setting(100, _count)
    max_timers: int = _setting(100, _count)
    max_timer_bytes: int = _setting(8 * KIB, _within_a_frame)
    max_jobs: int = _setting(1000, _count)
    max_running_jobs: int = _setting(20, _count)
    cache_entries: int = _setting(100, _count)
    max_connections: int = _setting(128, _count)
    max_subscriptions: int = _setting(1000, _count)
    max_log_events: int = _setting(10_000, _count)
    max_backlog_bytes: int = _setting(4 * MIB, _size)
    state_messages: int = _setting(50, _count)
    state_message_bytes: int = _setting(8 * MIB, _size)
    rate: int = _setting(100, _count)
    burst: int = _setting(1000, _count)
    window: int = _setting(2000, _count)
    window_bytes: int = _setting(8 * MIB, _size)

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
