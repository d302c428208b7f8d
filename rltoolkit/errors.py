"""What can go wrong with a user's files: losses that are reported, and refusals."""

from __future__ import annotations

import re
from dataclasses import dataclass

# Control characters, and those that turn text around.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot drive the terminal."""
    return _CONTROL.sub(_spelled_out, str(text))


def _spelled_out(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code:02x}" if code <= 0xFF else f"\\u{code:04x}"


@dataclass(frozen=True)
class Problem:
    """One loss met while reading. Everything else in the file was kept.

    Attributes:
        file: the file's path; inside a zip, the archive's path and then the member's.
        place: where in it, such as ``"line 12"`` or ``"byte 4096"``.
        what: what is wrong there.
        lost: how much was lost, such as ``"60 frames"`` or ``"nothing"``.
        remedy: what the user can do about it.
    """

    file: str
    place: str
    what: str
    lost: str
    remedy: str

    def __str__(self) -> str:
        return printable(
            f"{self.file}, {self.place}: {self.what} (lost: {self.lost}). {self.remedy}"
        )

    def as_error(self) -> FormatError:
        return FormatError(self.file, self.place, self.what, self.remedy)


class FormatError(ValueError):
    """A file cannot be used. The message names the file, the place and the remedy."""

    def __init__(self, file: object, place: str, what: str, remedy: str) -> None:
        # All four go to the base class so that the error survives a trip to another process.
        super().__init__(str(file), place, what, remedy)
        self.file, self.place, self.what, self.remedy = str(file), place, what, remedy

    def __str__(self) -> str:
        return printable(f"{self.file}, {self.place}: {self.what}. {self.remedy}")

    def as_problem(self, lost: str = "the whole file") -> Problem:
        return Problem(self.file, self.place, self.what, lost, self.remedy)


class NoExamplesError(ValueError):
    """The episodes hold nothing to learn from."""


class DataWarning(UserWarning):
    """The call succeeded, but something about the data deserves a look."""


def check_format_version(file: object, found: object, newest: int) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if isinstance(found, bool) or found not in range(1, newest + 1):
        raise FormatError(
            file,
            "format version",
            f"found {found!r}, but this release reads versions up to {newest}",
            "Upgrade rltoolkit, or restore the file if it was edited.",
        )
