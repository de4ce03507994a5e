"""The TFRecord container, read and written without TensorFlow so that dataset commands start at once.

Each record is: its length (8 bytes), the length's checksum (4), the payload, the payload's checksum (4).
"""

import struct
from collections.abc import Iterator
from typing import IO

import google_crc32c

_HEADER = struct.Struct("<8s4s")
_CHECKSUM_BYTES = 4


class DamagedRecord(Exception):
    """A record is cut short or fails its checksum."""


def write(file: IO[bytes], payload: bytes) -> None:
    length = len(payload).to_bytes(8, "little")
    file.write(_HEADER.pack(length, _checksum(length)))
    file.write(payload)
    file.write(_checksum(payload))


def read(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields each payload after its offset in the file."""
    offset = 0
    while header := file.read(_HEADER.size):
        if len(header) < _HEADER.size:
            raise DamagedRecord(f"the record at byte {offset} is cut short")
        length, checksum = _HEADER.unpack(header)
        if checksum != _checksum(length):
            raise DamagedRecord(f"the record at byte {offset} fails its checksum")
        payload = file.read(int.from_bytes(length, "little"))
        checksum = file.read(_CHECKSUM_BYTES)
        if checksum != _checksum(payload):
            fault = "is cut short" if len(checksum) < _CHECKSUM_BYTES else "fails its checksum"
            raise DamagedRecord(f"the record at byte {offset} {fault}")
        yield offset + _HEADER.size, payload
        offset += _HEADER.size + len(payload) + _CHECKSUM_BYTES


def _checksum(content: bytes) -> bytes:
    """CRC-32C, rotated and offset as the format prescribes."""
    crc = google_crc32c.value(content)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
