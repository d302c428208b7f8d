"""Bytes that a reader should take as if they were a file."""

import io
from typing import IO

from rltoolkit._files.inputs import File


class MemoryFile(File):
    """``name`` is what problems call it."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(name)
        self._content = content

    @classmethod
    def in_place_of(cls, file: File, content: bytes) -> "MemoryFile":
        """Under ``file``'s path. Reading it through gives ``file`` its checksum too."""
        held = cls(str(file.path), content)
        held._checksums = file._checksums
        return held

    @property
    def size(self) -> int:
        return len(self._content)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._content)
