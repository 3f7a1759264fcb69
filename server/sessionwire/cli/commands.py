"""The list of commands. The server is slow to import, so only commands that need it import it."""

from contextlib import suppress
from typing import Annotated, Any, cast

import typer

from sessionwire.client import _stored_secret
from sessionwire.client._environment import variable

from . import copying, follow, run, sessions, storage
from .common import one_line_errors

_TOKEN_HELP = """\
Clients need a token. The secret is kept in {path}, where your other commands find it.
  For a user's token:  sessionwire token --sub ada
  For the dashboard:   sessionwire token --sub ops --role admin, then open /admin at this address:\
"""

app = typer.Typer(
    help="A sync server for chats, forms and components.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"sessionwire {version('sessionwire')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass  # Typer takes the options that come before a command from this signature.


@app.command()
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
    store: storage.StoreOption = None,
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

    def greet(port: int, is_open: bool) -> None:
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
            supervise(options, workers, host, port, greet)
        else:
            wire, demo_app = options.build()
            serving.serve(wire, demo_app, host, port, lambda port: greet(port, wire._is_open))


@app.command()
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


@app.command(
    "run",
    help=run.SUMMARY,
    add_help_option=False,
    context_settings={
        "allow_extra_args": True,
        "allow_interspersed_args": False,
        "ignore_unknown_options": True,
    },
)
def _run(context: typer.Context) -> None:
    run.run(context.args)  # Only for --help's list: `main` calls `run` without Typer.


app.command()(sessions.greet)
app.command("list")(sessions.list_sessions)
app.command()(sessions.show)
app.command()(follow.follow)
app.command()(sessions.send)
app.command()(copying.export)
app.command("import")(copying.import_session)
app.command()(copying.fork)
app.command()(sessions.delete)
app.command()(storage.backup)
app.command()(storage.check)
app.command()(storage.rekey)
app.command()(storage.migrate)
