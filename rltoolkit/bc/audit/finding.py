"""A row of the audit's table."""

from typing import NamedTuple


class Finding(NamedTuple):
    check: str
    #: None for the whole dataset.
    head: str | None
    flagged: bool
    detail: str
