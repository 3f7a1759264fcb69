"""Starting a server in a process of its own, and signing in to it."""

import os
import re
import time
from collections.abc import Mapping

import jwt

TOKEN_DAYS = 3650
"""The fault harness steps clocks forward, and no sum of its steps reaches this."""


def environment(settings: Mapping[str, object]) -> dict[str, str]:
    """With only these settings. The shell's own would silently change what is measured."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("SESSIONWIRE_", "UVICORN_"))}
    return kept | {f"SESSIONWIRE_{name.upper()}": str(value) for name, value in settings.items()}


def announced_port(line: bytes) -> int | None:
    url = re.search(rb"http://127\.0\.0\.1:(\d+)", line)
    return int(url[1]) if url else None


def sign_token(secret: str, sub: str, role: str) -> str:
    """It grants every session."""
    now = int(time.time())
    claims = {"sub": sub, "role": role, "sessions": ["*"], "iat": now}
    return jwt.encode(claims | {"exp": now + TOKEN_DAYS * 86400}, secret)
