"""`sessionwire token`."""

from typing import Annotated, Any, cast

import typer

from sessionwire.client import _stored_secret
from sessionwire.client._environment import variable

from .common import one_line_errors


def token(
    sub: Annotated[str, typer.Option(help="Whose token it is.")],
    role: Annotated[str, typer.Option(help="viewer, user, operator, service or admin.")] = "user",
    session: Annotated[
        list[str] | None,
        typer.Option(
            help="A session to grant; a trailing * matches any ending. Repeat it for more. "
            "By default a viewer or a user gets their own prefix, such as ada:*, and the others *."
        ),
    ] = None,
    ttl: Annotated[str, typer.Option(help="How long it lasts: seconds, 30m, 24h, 7d.")] = "1h",
) -> None:
    """Print a token, signed with SESSIONWIRE_SECRET or else the secret that `serve` made."""
    from sessionwire.protocol.clock import SystemClock
    from sessionwire.runtime.clock import NodeClock
    from sessionwire.transport import tokens

    with one_line_errors(ValueError):
        if not (secret := variable("SECRET") or _stored_secret.read()):
            raise ValueError(
                "Set SESSIONWIRE_SECRET to the server's secret, or start `sessionwire serve`, "
                "which makes one."
            )
        tokens.check_secret(secret)
        chosen, clock = cast(Any, role.strip().lower()), NodeClock(SystemClock())
        typer.echo(tokens.mint(secret, sub, chosen, session or None, ttl, clock))
