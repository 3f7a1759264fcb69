"""The commands that work on a store itself, and need no server.

Each imports the slow modules that it needs, so that the other commands start quickly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sessionwire.client._environment import variable
from sessionwire.client._printable import printable

from .common import AsJson, StoreOption, one_line_errors, print_result, progress

if TYPE_CHECKING:
    from sessionwire.server.checking import Findings
    from sessionwire.storage.keys import Keys


class _Refused(Exception):
    """Ends a command with this message."""


def backup(
    file: Annotated[str, typer.Argument(help="The copy. It must not exist yet.")],
    store: StoreOption = None,
) -> None:
    """Copy a SQLite store to a new file. The server can go on running."""
    from sessionwire.storage.locations import expand_home
    from sessionwire.storage.sqlite.backup import back_up

    with _failures(f"No backup was written to {file}"), progress("Copying") as report:
        source = _location(store)
        if isinstance(source, str):
            raise _Refused(
                "This command takes a SQLite file, and not a postgresql URL. Use pg_dump."
            )
        back_up(source, expand_home(file), report)
    typer.echo(printable(f"Copied {source} to {file}."))


def check(
    file: Annotated[str | None, typer.Argument(help="A backup, or a store.")] = None,
    store: StoreOption = None,
    as_json: AsJson = False,
) -> None:
    """Read all of a store or a backup, and name what is damaged. It changes nothing."""
    with _failures("The store can't be checked"):
        if file and store:
            raise _Refused("Give a file or --store, but not both.")
        location = _location(file or store)
        found = _findings(location)
    ok = not (found.faults or found.damaged)
    damaged = [{"session": id, "reason": reason} for id, reason in found.damaged.items()]
    whole = "file" if isinstance(location, Path) else "database"
    counts = f"Sessions read: {found.sessions:,}, damaged: {len(damaged):,}"
    print_result(
        as_json,
        {"ok": ok, "sessions": found.sessions, "faults": found.faults, "damaged": damaged},
        *(f"The {whole} is damaged: {fault}" for fault in found.faults),
        *(f"Session {id} is damaged: {reason}" for id, reason in found.damaged.items()),
        f"{_name(location, 'The')} is {'sound' if ok else 'damaged'}. {counts}.",
    )
    raise typer.Exit(0 if ok else 1)


def rekey(store: StoreOption = None) -> None:
    """Encrypt all of a stopped store with the first key, and retire the other keys."""
    import asyncio

    from sessionwire.storage.keys import SETTING
    from sessionwire.storage.sqlite import rekey as sqlite

    with _failures("Keep the old keys, since the rewrite didn't finish"):
        if not (keys := _keys()):
            raise _Refused(f"Set {SETTING} to the new key, a comma, and any old keys.")
        with progress("Rewriting") as report:
            if isinstance(location := _location(store), Path):
                count = sqlite.rekey(location, keys, report)
            else:
                from sessionwire.storage.postgres import rekey as postgres

                count = asyncio.run(postgres.rekey(location, keys, report))
    typer.echo(f"Records rewritten: {count:,}. The store now needs only the first key.")


def migrate(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A store that no server is using.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="A new or empty store.")],
) -> None:
    """Copy a store from a SQLite file to a postgresql:// URL, or the other way."""
    import asyncio

    with _failures("The migration didn't finish"), progress("Copying") as report:
        if not (source.strip() and target.strip()):
            raise _Refused("FROM and TO can't be empty.")
        old, new = _location(source), _location(target)
        if isinstance(old, Path) == isinstance(new, Path):
            raise _Refused(
                "One of FROM and TO must be a SQLite file, and the other a postgresql:// URL. "
                "Between two of a kind, use `sessionwire backup` or pg_dump."
            )
        from sessionwire.server import migrating

        if isinstance(old, Path):
            count = asyncio.run(migrating.to_postgres(old, str(new), report))
        else:
            count = asyncio.run(migrating.to_sqlite(old, Path(new), _keys(), report))
    typer.echo(printable(f"Copied {_name(old)} to {_name(new)}. Sessions: {count:,}."))


def _findings(location: Path | str) -> "Findings":
    import asyncio

    from sessionwire.records import StoreDamaged
    from sessionwire.server import checking
    from sessionwire.storage.sqlite import bulk as sqlite

    async def in_postgres(url: str) -> "Findings":
        from sessionwire.storage.postgres import bulk as postgres

        async with postgres.snapshot(url) as view:
            return await checking.check(view, _keys(), report)

    try:
        with progress("Checking") as report:
            if isinstance(location, str):
                return asyncio.run(in_postgres(location))
            with sqlite.snapshot(location) as view, asyncio.Runner() as runner:
                # Not `run`, which holds Ctrl-C back until the task yields. This one never does.
                return runner.get_loop().run_until_complete(checking.check(view, _keys(), report))
    except StoreDamaged as damage:
        return checking.Findings(faults=[str(damage)])


@contextmanager
def _failures(outcome: str) -> Iterator[None]:
    from sessionwire.records import StoreDamaged
    from sessionwire.settings import ConfigurationError
    from sessionwire.storage import StoreFailed

    with one_line_errors(ConfigurationError, _Refused):
        try:
            yield
        except StoreFailed as failure:
            raise _Refused(f"{outcome}: {failure}.") from None
        except StoreDamaged as damage:
            raise _Refused(f"{outcome}: the store is damaged ({damage}).") from None


def _location(store: str | None) -> Path | str:
    """A SQLite file, or PostgreSQL's URL."""
    from sessionwire.storage.locations import default_location, locate

    return locate(store or default_location())


def _name(location: Path | str, article: str = "the") -> str:
    """Never the URL, which may hold a password."""
    return str(location) if isinstance(location, Path) else f"{article} PostgreSQL store"


def _keys() -> "Keys | None":
    from sessionwire.storage.keys import Keys

    return Keys(setting) if (setting := variable("ENCRYPTION_KEY")) else None
