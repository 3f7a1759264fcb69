"""The keys of an encrypted store, and the envelope that they put around a record.

    format (1 byte) | key id (8) | salt (16) | count (4) | AES-256-GCM ciphertext | tag (16)

Random nonces would wear a key out after 2**32 records. So each batch of records gets a key of its
own, derived with a random salt, and counts its nonces from zero. Nothing is remembered between
batches, so neither a restored backup nor a second node can repeat a nonce.
"""

import hmac
import os
from collections.abc import Callable
from functools import lru_cache
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from sessionwire.records import MAIN_PARTITION, IndexKeys, StoreDamaged
from sessionwire.settings import ConfigurationError

SETTING = "SESSIONWIRE_ENCRYPTION_KEY"
MIN_KEY_CHARACTERS = 32

FORMAT = b"\xe1"  # Plain records count their formats up from 1.
_ID, _SALT, _NONCE = slice(1, 9), slice(9, 25), slice(17, 29)
_HEADER_BYTES, _TAG_BYTES = 29, 16
OVERHEAD_BYTES = _HEADER_BYTES + _TAG_BYTES

Place = tuple[str, str, str]
"""A record's session, its kind, and its archive key or "". It decrypts only in that place."""

GROUP_BLOCK_BYTES = 48  # The padding hides how many readers a group names, up to four.

Encrypt = Callable[[Place, bytes], bytes]


class Keys:
    """The first key encrypts, and any of them decrypts."""

    def __init__(self, setting: str) -> None:
        self._by_id = dict(map(_derive, _split(setting)))
        self._first = next(iter(self._by_id))
        self._cached_cipher = lru_cache(256)(self._cipher)
        self._group_ciphers = {
            id: AESSIV(hmac.digest(secret, b"index groups", "sha512"))
            for id, secret in self._by_id.items()
        }
        self.encrypt_index = lru_cache(1024)(self._encrypt_index)
        self.decrypt_group = lru_cache(16_384)(self._decrypt_group)
        self.ids = [id.hex() for id in self._by_id]

    def encryptor(self) -> Encrypt:
        """For one batch of records."""
        salt = os.urandom(16)
        cipher, start = self._cipher(self._first, salt), FORMAT + self._first + salt
        counts = count()

        def encrypt(place: Place, content: bytes) -> bytes:
            header = start + next(counts).to_bytes(4)
            return header + cipher.encrypt(header[_NONCE], content, _associated(header, place))

        return encrypt

    def decrypt(self, place: Place, record: bytes) -> bytes:
        """A record from before encryption was turned on comes back as it is."""
        if record[:1] != FORMAT:
            return record
        header, ciphertext = record[:_HEADER_BYTES], record[_HEADER_BYTES:]
        if len(record) < OVERHEAD_BYTES or header[_ID] not in self._by_id:
            raise StoreDamaged("a record is cut short, or names an unknown encryption key")
        cipher = self._cached_cipher(header[_ID], header[_SALT])
        try:
            return cipher.decrypt(header[_NONCE], ciphertext, _associated(header, place))
        except InvalidTag:
            raise StoreDamaged("a record doesn't decrypt: it was changed or moved") from None

    def is_current(self, record: bytes) -> bool:
        return record.startswith(FORMAT + self._first)

    def partition_names(self, partition: bytes) -> list[bytes]:
        """Its name under each key, and from before encryption was turned on."""
        ids = () if partition == MAIN_PARTITION else self._by_id
        return [partition, *(self._partition_name(id, partition) for id in ids)]

    def _partition_name(self, id: bytes, partition: bytes) -> bytes:
        return hmac.digest(self._by_id[id], b"index shelves\0" + partition, "sha256")[:12]

    def _encrypt_index(self, keys: IndexKeys) -> IndexKeys:
        """Equal groups of one partition have to stay equal, so this encryption is deterministic."""
        id = self._first

        def encrypt(partition: bytes, group: bytes) -> bytes:
            padded = group + bytes(-len(group) % GROUP_BLOCK_BYTES)
            return FORMAT + id + self._group_ciphers[id].encrypt(padded, [b"/" + partition])

        others = [(self._partition_name(id, p), encrypt(p, group)) for p, group in keys.partitions]
        return IndexKeys(encrypt(MAIN_PARTITION, keys.group), tuple(others))

    def _decrypt_group(self, partition: bytes, group: bytes) -> bytes | None:
        """None if it is damaged, or from a node that is a key ahead."""
        if group[:1] != FORMAT:
            return group
        try:
            cipher = self._group_ciphers[group[_ID]]
            return cipher.decrypt(group[_ID.stop :], [b"/" + partition]).rstrip(b"\0")
        except (KeyError, InvalidTag):
            return None

    def _cipher(self, id: bytes, salt: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._by_id[id], salt, "sha256"))


def _associated(header: bytes, place: Place) -> bytes:
    session, kind, key = place
    return header + f"{session}\0{kind}\0{key}".encode()


def _split(setting: str) -> list[str]:
    keys = [key for key in "".join(setting.split()).split(",") if key]
    advice = "Make one with: openssl rand -base64 32"
    if not keys:
        raise ConfigurationError(f"{SETTING} is set, but holds no key. {advice}")
    for number, key in enumerate(keys, 1):
        if len(key) < MIN_KEY_CHARACTERS:
            raise ConfigurationError(
                f"Key {number} in {SETTING} is under {MIN_KEY_CHARACTERS} characters. {advice}"
            )
    return keys


def _derive(key: str) -> tuple[bytes, bytes]:
    """The key's id, which is safe to show, and its secret."""
    text = key.encode(errors="surrogatepass")
    derived = HKDF(SHA256(), 40, None, b"sessionwire store 1").derive(text)
    return derived[:8], derived[8:]
