"""Reading a URL as libpq, SQLAlchemy, Prisma and hosting providers write it.

asyncpg knows only some of their parameters, and sends the rest to the server as settings. No error
here quotes anything but a parameter's name, since a password can end up anywhere in a bad URL.
"""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlencode

from ..interface import StoreFailed

CONNECT_SECONDS = 5
MAX_CONNECT_SECONDS = 20

_URL = re.compile(
    r"\w+://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/@]*(?:@[^/?@]*)*))?@)?"
    r"(?P<hosts>[^/?@]*)(?:/(?P<dbname>[^?@]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]*))?")
_UNREADABLE = "its URL can't be read. Percent-encode such characters as @ / & in the password"
# After the wrong separator, these would go unheeded, or be quoted in the server's error.
_MISPLACED = re.compile(r"[?&;\s](ssl(?:mode|rootcert)?|requiressl|channel_binding|password)=")

_ALIASES = {
    "database": "dbname",
    "timeout": "connect_timeout",
    "currentSchema": "schema",
    "prepared_statement_cache_size": "statement_cache_size",
}
_ENVIRONMENT = {
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "channel_binding": "PGCHANNELBINDING",
    "sslrootcert": "PGSSLROOTCERT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
# These tune another program's pool or sockets. A node has its own pools, timeouts and heartbeat.
_IGNORED = re.compile(
    r"keepalives(_idle|_interval|_count)?|tcp_user_timeout|load_balance_hosts|client_encoding"
    r"|(pool|socket|command)_timeout|connection_limit|pool_\w+|prepare_threshold|async_fallback"
    r"|sslcompression|uselibpqcompat|supa|workaround"
)
# The values that ask for nothing beyond what the driver does anyway.
_HARMLESS = {
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslsni": ("1",),
    "sslcertmode": ("allow",),
    "sslaccept": ("accept_invalid_certs",),
}
_TLS_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_TLS_DETAILS = (*_TLS_FILES, "ssl_min_protocol_version", "ssl_max_protocol_version")
_FOR_THE_DRIVER = {*_TLS_DETAILS, "sslpassword", "sslnegotiation", "gsslib"}
# Refused here, because the server would say so only after it has been sent the password.
_UNSUPPORTED = re.compile(r"ssl|tls|gss|^require|^channel|^hostaddr$|^replication$", re.IGNORECASE)

_MODE_NAMES = ("sslmode", "ssl", "requiressl")
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")  # Weakest first.
_BOOLEANS = dict.fromkeys(("true", "1", "on", "yes"), True) | dict.fromkeys(
    ("false", "0", "off", "no"), False
)


@dataclass(frozen=True, repr=False)
class Target:
    dsns: list[str]
    """One for each host, as asyncpg takes it."""
    arguments: dict[str, Any]
    """The other arguments of `asyncpg.connect`."""
    is_pooled: bool
    wants_channel_binding: bool


def parse(url: str) -> Target:
    if not (parts := _URL.fullmatch(url)):
        raise StoreFailed(_UNREADABLE)
    pairs = _pairs(parts["query"] or "")
    given = {name: os.environ.get(variable) for name, variable in _ENVIRONMENT.items()}
    given |= {name: unquote(parts[name] or "") for name in ("user", "password", "dbname")}
    for value in [given["dbname"], *(value for _, value in pairs)]:
        if found := _MISPLACED.search(value or ""):
            raise StoreFailed(
                f"its URL's {found[1]} is out of place. Put ? before the first parameter, and & "
                "before each other"
            )
    values = {name: value for name, value in [*given.items(), *pairs] if value}
    hosts = _hosts(parts["hosts"], pairs)
    modes = [_mode(*pair) for pair in pairs if pair[0] in _MODE_NAMES]
    for name in ("host", "port", *_MODE_NAMES):
        values.pop(name, None)

    binding = values.pop("channel_binding", "prefer")
    if binding not in ("disable", "prefer", "require"):
        raise StoreFailed("channel_binding must be disable, prefer or require")
    is_pooled = _BOOLEANS.get(values.pop("pgbouncer", "false").lower())
    if is_pooled is None:
        raise StoreFailed("pgbouncer must be true or false")
    seconds = _number(values, "connect_timeout", CONNECT_SECONDS)
    cached = int(_number(values, "statement_cache_size", 100))
    if schema := values.pop("schema", None):
        values["search_path"] = '"{}"'.format(schema.replace('"', '""'))
    values.setdefault("application_name", values.pop("fallback_application_name", "sessionwire"))
    if len(hosts) > 1 and values.get("target_session_attrs", "any") == "any":
        values["target_session_attrs"] = "read-write"

    for name, value in list(values.items()):
        if _IGNORED.fullmatch(name) or value in _HARMLESS.get(name, ()):
            del values[name]
        elif _UNSUPPORTED.search(name) and name not in _FOR_THE_DRIVER:
            raise StoreFailed(f"its URL's {name} asks for something that isn't supported")
    arguments = {
        "ssl": _tls(max(modes, key=_MODES.index, default=None), values, binding == "require"),
        "timeout": min(seconds or MAX_CONNECT_SECONDS, MAX_CONNECT_SECONDS),
        "statement_cache_size": 0 if is_pooled else cached,
    }
    dsns = [f"postgresql://?{urlencode(values | host, quote_via=quote)}" for host in hosts]
    return Target(dsns, arguments, is_pooled, binding == "require")


def _pairs(query: str) -> list[tuple[str, str]]:
    pairs = []
    for item in filter(None, query.split("&")):
        name, has_value, value = item.partition("=")
        if not (has_value and re.fullmatch(r"[\w.-]+", name := unquote(name))):
            raise StoreFailed(_UNREADABLE)
        # SQLAlchemy writes a space as +, which in a pasted password is itself.
        value = unquote(value) if name.endswith("password") else unquote_plus(value)
        if "\0" in value:
            raise StoreFailed(f"its URL's {name} holds a NUL character")
        if value or name in _MODE_NAMES:  # An empty mode is an error, not the weak default.
            pairs.append((_ALIASES.get(name, name), value))
    return pairs


def _hosts(authority: str, pairs: list[tuple[str, str]]) -> list[dict[str, str]]:
    """As in libpq, the parameters override what stands before the path."""

    def listed(wanted: str) -> list[str]:
        return [each for name, value in pairs if name == wanted for each in value.split(",")]

    def split(host: str, error: str) -> tuple[str, str]:
        if not (found := _HOST.fullmatch(host)) or int(found["port"] or 0) > 65535:
            raise StoreFailed(error)
        return found["ipv6"] or found["name"], found["port"] or ""

    written = [split(host, _UNREADABLE) for host in authority.split(",")]
    hosts = [
        (host, "")
        if host.startswith("/") or (host.count(":") > 1 and "[" not in host)
        else split(host, "its URL's host must be NAME or NAME:PORT")
        for host in listed("host")
    ] or [(unquote(name), "") for name, _ in written]
    ports = listed("port") or [port for _, port in written]
    if len(ports) == 1:
        ports *= len(hosts)
    if len(ports) != len(hosts) or not all(
        re.fullmatch("[0-9]{0,5}", port) and int(port or 0) <= 65535 for port in ports
    ):
        raise StoreFailed("its URL's port must be one port number, or one for each host")
    return [
        {"host": f"[{name}]" if ":" in name and name[0] != "/" else name, "port": own or port}
        for (name, own), port in zip(hosts, ports, strict=True)
    ]


def _mode(name: str, value: str) -> str:
    value = value.lower().replace("_", "-").replace("no-verify", "require")
    if name != "sslmode" and value in _BOOLEANS:
        return "require" if _BOOLEANS[value] else "disable" if name == "ssl" else "prefer"
    if value not in _MODES:
        raise StoreFailed(f"{name} must be one of {', '.join(_MODES)}")
    return value


def _tls(mode: str | None, values: dict[str, str], wants_binding: bool) -> str | bool | None:
    """To asyncpg, True means verify-full with the system's authorities."""
    if wants_binding:
        if mode == "disable":
            raise StoreFailed("channel_binding=require needs TLS, which its URL disables")
        # asyncpg can't bind a channel. Verifying the server keeps out a man in the middle too.
        mode = "verify-full"
        values.setdefault("sslrootcert", "system")
    if values.get("sslrootcert") == "system":
        del values["sslrootcert"]
        if mode not in (None, "verify-full"):
            raise StoreFailed("sslrootcert=system needs sslmode=verify-full")
        if other := next(filter(values.get, _TLS_DETAILS), None):
            raise StoreFailed(f"with {other}, sslrootcert has to name a file")
        return True
    if (mode or os.environ.get("PGSSLMODE")) in _MODES[_MODES.index("require") :]:
        for name in filter(values.get, _TLS_FILES):
            if not os.access(values[name], os.R_OK):
                raise StoreFailed(f"the file that {name} names can't be read")
    return mode


def _number(values: dict[str, str], name: str, default: float) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value := values.pop(name, str(default))):
        raise StoreFailed(f"{name} must be a number, 0 or more")
    return float(value)
