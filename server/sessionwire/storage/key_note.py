"""A store's note of the keys that its records may be under. A plain store has none."""

from collections.abc import Collection, Sequence

from msgspec import DecodeError, Struct, json

from sessionwire.settings import ConfigurationError

from .keys import SETTING, Keys

NOTE = "encryption"


class _Note(Struct):
    version: int
    keys: list[str]


def note_of(ids: Sequence[str]) -> bytes:
    return json.encode(_Note(1, list(ids)))


def check_keys(note: bytes | None, keys: Keys | None) -> list[str]:
    """Refuse keys that can't read all of the store. Returns the ids of those that it needs."""
    needed = _read(note) if note is not None else []
    if needed and not keys:
        raise ConfigurationError(f"The store is encrypted. Set {SETTING} to its key.")
    if keys and (missing := [id for id in needed if id not in keys.ids]):
        if len(missing) == len(needed):
            raise ConfigurationError(
                f"{SETTING} is not this store's key: the store needs {_named(needed)}, and the "
                f"setting holds {_named(keys.ids)}. To change keys, list the new one and then "
                "the old, with a comma between."
            )
        raise ConfigurationError(
            f"The store still needs {_named(missing)}, which {SETTING} lacks. Put it back, and "
            "run `sessionwire rekey` before you drop it."
        )
    return needed


def admit(note: bytes | None, keys: Keys | None) -> bytes | None:
    """Check the keys. Returns a new note, if one must be stored before the first key writes."""
    needed = check_keys(note, keys)
    return note_of([*needed, keys.ids[0]]) if keys and keys.ids[0] not in needed else None


def _read(note: bytes) -> list[str]:
    try:
        read = json.decode(note, type=_Note)
    except (DecodeError, UnicodeError):
        read = None
    if read is None or read.version != 1:
        raise ConfigurationError(
            "The store's note of its encryption keys is damaged, or from a newer release. "
            "Restore a backup, or upgrade sessionwire."
        )
    return read.keys


def _named(ids: Collection[str]) -> str:
    return " and ".join(f"key id {id}" for id in ids)
