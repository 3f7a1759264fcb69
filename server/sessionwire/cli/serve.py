"""`sessionwire serve`."""

from contextlib import suppress
from typing import Annotated

import typer

from sessionwire.client import _stored_secret

from .common import StoreOption, one_line_errors

_TOKEN_HELP = """\
Clients need a token. The secret is kept in {path}, where your other commands find it.
  For a user's token:  sessionwire token --sub ada
  For the dashboard:   sessionwire token --sub ops --role admin, then open /admin at this address:\
"""


def serve(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODULE:NAME]",
            help="Your own Sessionwire, with its handlers, store and sign-in.",
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            envvar="SESSIONWIRE_HOST",
            help="The address to listen on. Open mode takes only loopback.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="SESSIONWIRE_PORT", help="The port. 0 picks a free one.")
    ] = 8000,
    store: StoreOption = None,
    workers: Annotated[
        int,
        typer.Option(
            envvar="SESSIONWIRE_WORKERS", min=1, help="Processes. More than 1 needs PostgreSQL."
        ),
    ] = 1,
    demo: Annotated[
        bool,
        typer.Option(
            "--demo",
            help="Also serve the demo page. With no secret or JWKS URL, it implies --open.",
        ),
    ] = False,
    open: Annotated[
        bool, typer.Option("--open", help="Ask for no token: everyone on this machine is an admin.")
    ] = False,
) -> None:
    """Run the server. Its other settings are SESSIONWIRE_ variables.

    With no secret or JWKS URL configured, it makes a secret and says how to get a token.
    SESSIONWIRE_LOG_LEVEL is debug, info, warning (the default) or error.

    SIGTERM and Ctrl-C let running handlers finish, and a second Ctrl-C stops waiting.
    """
    from sessionwire.server import ConfigurationError, serving

    from .server_options import ServerOptions, start_logging
    from .supervisor import supervise

    def announce(port: int, is_open: bool) -> None:
        if is_open:
            typer.echo("Open mode: no token is needed, and everyone on this machine is an admin.")
        elif options.uses_stored_secret:
            typer.echo(_TOKEN_HELP.format(path=_stored_secret.location()))
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        typer.echo(f"Open {url} in two tabs." if demo else f"sessionwire is listening on {url}")

    with one_line_errors(ConfigurationError), suppress(KeyboardInterrupt):
        start_logging()
        options = ServerOptions(target, store, demo, open)
        if workers > 1:
            supervise(options, workers, host, port, announce)
        else:
            wire, demo_app = options.build()
            serving.serve(wire, demo_app, host, port, lambda port: announce(port, wire._is_open))
