"""The secret that `sessionwire serve` makes when it is given none, and that the commands find."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_MIN_LENGTH = 32


class StoredSecretError(ValueError):
    pass


def location() -> Path:
    for folder in (os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")):  # noqa: PTH111
        if Path(folder).is_absolute():
            return Path(folder, "sessionwire", "secret")
    raise StoredSecretError("There is no home folder to keep a secret in. Set SESSIONWIRE_SECRET.")


def read() -> str:
    """Empty if there is none."""
    path = location()
    try:
        mode, content = path.stat().st_mode, path.read_bytes().strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise StoredSecretError(f"Can't read the secret in {path}: {error.strerror}.") from None
    if mode & 0o077 and sys.platform != "win32":
        raise StoredSecretError(
            f"Other users can reach the secret in {path}. Delete the file to get a new one from "
            "`sessionwire serve`, or keep it with chmod 600."
        )
    if len(content) < _MIN_LENGTH or not content.isascii():
        raise StoredSecretError(
            f"{path} holds no secret of {_MIN_LENGTH} ASCII characters or more. Delete the file to "
            "get a new one from `sessionwire serve`."
        )
    return content.decode()


def read_or_create() -> str:
    if secret := read():
        return secret
    path = location()
    try:
        _create(path)
        path.stat()  # A dangling link would pass for a file that another server has just made.
    except OSError as error:
        raise StoredSecretError(
            f"Can't keep a secret in {path}: {error.strerror}. Set SESSIONWIRE_SECRET, or "
            "XDG_STATE_HOME to a folder that you can write to."
        ) from None
    return read()


def _create(path: Path) -> None:
    import secrets  # Not at the top, since `sessionwire run` has to start quickly.
    from tempfile import NamedTemporaryFile

    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as temporary:  # Its mode is 0600.
        print(secrets.token_urlsafe(32), file=temporary, flush=True)
        os.fsync(temporary.fileno())
        # Linking is atomic: nobody reads half a secret, and the first of racing servers wins.
        with suppress(FileExistsError):
            path.hardlink_to(temporary.name)
