"""An archive of recordings as a DuckDB file. ``docs/archives.md`` describes its tables."""

from rltoolkit.index.index import Index

__all__ = ["Index"]
