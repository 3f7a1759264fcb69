"""A consistent copy of a store, made from outside its server."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from sessionwire.settings import ConfigurationError

from ..bulk import Report
from .connection import Connection, open_read_only

STEPS_PER_REPORT = 20_000
_SIDECARS = ("-wal", "-shm", "-journal")


def back_up(store: Path, target: Path, report: Report) -> None:
    """The copy gets its name only once all of it is on the disk."""
    with open_read_only(store) as db:
        _check_free(target)
        handle, name = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)
        partial = Path(name)
        try:
            _copy(db, partial, report)
            os.fsync(handle)
            _publish(partial, target)
        finally:
            os.close(handle)
            for ending in ("", *_SIDECARS):
                Path(f"{partial}{ending}").unlink(missing_ok=True)


def _check_free(target: Path) -> None:
    if not target.parent.is_dir():
        raise ConfigurationError(f"There is no folder {target.parent}.")
    if target.name.endswith(_SIDECARS):
        raise ConfigurationError(f"SQLite uses names like {target.name} itself. Choose another.")
    for ending in ("", *_SIDECARS):  # SQLite would apply a leftover log to the copy.
        if os.path.lexists(taken := f"{target}{ending}"):
            raise ConfigurationError(f"{taken} exists already. Name a new file, or remove it.")


def _copy(db: Connection, partial: Path, report: Report) -> None:
    (pages,) = db.execute(
        "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
    ).fetchone()
    page_bytes, interruptions = db.page_bytes, []

    def on_progress() -> bool:
        try:
            report(min(partial.stat().st_size // page_bytes, pages), pages)
        except BaseException as interruption:  # sqlite3 would swallow it.
            interruptions.append(interruption)
        return bool(interruptions)

    db.set_progress_handler(on_progress, STEPS_PER_REPORT)
    try:
        # VACUUM copies rows and not pages, so no erased bytes come along.
        db.execute("VACUUM INTO ?", (str(partial),))
    finally:
        if interruptions:
            raise interruptions[0]
    report(pages, pages)


def _publish(partial: Path, target: Path) -> None:
    try:
        os.link(partial, target)  # Unlike a rename, it can't replace a file.
    except OSError:  # The name was taken meanwhile, or the file system has no links.
        _check_free(target)
        partial.rename(target)
    with suppress(OSError):  # Not every system can sync a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
