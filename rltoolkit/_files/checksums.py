"""Knowing a file by its content, at next to no cost to reading it."""

import hashlib

from isal import isal_zlib

# Stored indexes hold these checksums, so how they are made must not change.
_END_BYTES = 4096


class Checksum:
    """The length, the CRC-32 and a hash of both ends of a stream, however it is cut up.

    A hash of it all would take as long as decoding a replay. This tells apart what differs by
    accident, not by design.
    """

    def __init__(self) -> None:
        self.length, self._crc, self._head, self._tail = 0, 0, b"", b""

    def update(self, chunk: bytes) -> None:
        self.length += len(chunk)
        self._crc = isal_zlib.crc32(chunk, self._crc)
        self._head += chunk[: _END_BYTES - len(self._head)]
        self._tail = (self._tail + chunk[-_END_BYTES:])[-_END_BYTES:]

    def __str__(self) -> str:
        ends = hashlib.sha256(self._head + self._tail).hexdigest()[:16]
        return f"{self.length:x}-{self._crc:x}-{ends}"
