"""The list, in a store's metadata, of the keys that its records need. It holds only their ids."""

from collections.abc import Collection, Sequence

from msgspec import DecodeError, Struct, json

from sessionwire.settings import ConfigurationError

from .keys import SETTING, Keys

KEY_IDS = "encryption"
"""The list's name in the metadata."""


class _KeyIds(Struct):
    version: int
    keys: list[str]


def encode_key_ids(ids: Sequence[str]) -> bytes:
    return json.encode(_KeyIds(1, list(ids)))


def check_keys(stored: bytes | None, keys: Keys | None) -> list[str]:
    """Raise unless `keys` can read the whole store. Returns the ids that the store needs."""
    needed = _decode_key_ids(stored) if stored is not None else []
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


def add_first_key(stored: bytes | None, keys: Keys | None) -> bytes | None:
    """Check the keys. If the first is new, return the ids to store before it encrypts anything."""
    needed = check_keys(stored, keys)
    if keys and keys.ids[0] not in needed:
        return encode_key_ids([*needed, keys.ids[0]])
    return None


def _decode_key_ids(stored: bytes) -> list[str]:
    try:
        read = json.decode(stored, type=_KeyIds)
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
