"""The envelope around everything that a store holds: a format version and a checksum."""

from zlib import crc32

from sessionwire.records import StoreDamaged

FORMAT = b"\x03"
FORMAT_2 = b"\x02"
"""It has no staff content, and so reads as version 3 with the internal state's defaults."""
FORMAT_1 = b"\x01"


def encode_record(content: bytes) -> bytes:
    return b"".join((FORMAT, crc32(content).to_bytes(4), content))


def decode_record(record: bytes) -> bytes:
    if record[:1] not in (FORMAT, FORMAT_2, FORMAT_1):
        raise StoreDamaged(f"a record has the unknown format {record[:1].hex()}")
    content = record[5:]
    if crc32(content).to_bytes(4) != record[1:5]:
        raise StoreDamaged("a record doesn't match its checksum")
    return content
