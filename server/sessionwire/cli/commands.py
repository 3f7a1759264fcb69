"""The list of commands. The server is slow to import, so only commands that need it import it."""

from typing import Annotated

import typer

from . import copying, follow, run, serve, sessions, storage, tokens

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


def _run(context: typer.Context) -> None:
    """Puts `run` into --help's list. Normally `main` calls it, without Typer."""
    run.run(context.args)


_PASS_THROUGH = {
    "allow_extra_args": True,
    "allow_interspersed_args": False,
    "ignore_unknown_options": True,
}

app.command()(serve.serve)
app.command()(tokens.token)
app.command("run", help=run.SUMMARY, add_help_option=False, context_settings=_PASS_THROUGH)(_run)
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
