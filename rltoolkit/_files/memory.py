"""Bytes that a reader should take as if they were a file."""

import io
from typing import IO

from rltoolkit._files.inputs import File


class MemoryFile(File):
    """``name`` is what problems call it."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(name)
        self._content = content

    @property
    def size(self) -> int:
        return len(self._content)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._content)
