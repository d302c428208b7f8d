"""Episodes of any game as Parquet: a folder each, with ``episode.json`` and a file a table."""

from __future__ import annotations

import dataclasses
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow

from rltoolkit._files.atomic import StrPath, atomic_folder, json_text
from rltoolkit._files.content import READ_ERRORS, read_bytes, read_text, text_head
from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, Problem, check_format_version
from rltoolkit.game import Recording

FORMAT_NAME, FORMAT_VERSION = "rltoolkit-episode", 1
DOCUMENT = "episode.json"


def file_stem(name: str) -> str:
    """``name`` made safe for any file system."""
    return re.sub(r"[^\w-]", "_", name)[:80]


def write_parquet(episodes: Iterable[Episode], folder: StrPath) -> list[Path]:
    """Fill a new folder, and return each episode's. Their names keep the order."""
    names = []
    with atomic_folder(folder) as partial:
        for number, episode in enumerate(episodes):
            names.append(f"{number:05d}-{file_stem(episode.name)}")
            _write_episode(episode, partial / names[-1])
    return [Path(folder).expanduser() / name for name in names]


def _write_episode(episode: Episode, folder: Path) -> None:
    folder.mkdir()
    tables: dict[str, object] = {}
    for name in episode.table_names:
        table, stem = episode.table(name), file_stem(name).lower()
        file = f"{stem}{len(tables) if stem != name else ''}.parquet"
        table.to_parquet(folder / file, compression="zstd")
        # Parquet keeps neither the categories that no row uses nor, for numbers, that they are any.
        categories = {c: table[c].cat.categories.tolist() for c in table.select_dtypes("category")}
        tables[name] = {"file": file, "categories": categories}
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        **{key: getattr(episode, key) for key in ("game", "name", "frames", "first_frame", "fps")},
        "meta": episode.meta,
        "problems": [dataclasses.asdict(problem) for problem in episode.problems],
        "tables": tables,
    }
    (folder / DOCUMENT).write_text(json_text(document), encoding="utf-8")


def find_episodes(files: Sequence[File]) -> Iterator[tuple[str, Recording]]:
    """Each stored episode among ``files``, after the name of its game."""
    tables = defaultdict(list)
    for file in files:
        if file.name.endswith(".parquet"):
            tables[file.folder].append(file)
    for file in files:
        if file.name == DOCUMENT and FORMAT_NAME.encode() in text_head(file):
            yield _game_in(file), Recording(file.path.parent.name, (file, *tables[file.folder]))


def _game_in(document: File) -> str:
    """Empty if the document is damaged, which reading it will report."""
    try:
        return str(json.loads(read_text(document, []))["game"])
    except (ValueError, LookupError, TypeError, *READ_ERRORS):
        return ""


def read_episode(recording: Recording) -> list[Episode]:
    index, *others = recording.files
    files, place = {file.name: file for file in others}, "contents"
    try:
        document = json.loads(read_text(index, []))
        check_format_version(index, document["version"], FORMAT_VERSION)
        tables = {}
        for name, entry in document["tables"].items():
            place = f"table {name}"
            table = pd.read_parquet(io.BytesIO(read_bytes(files[entry["file"]], [])))
            for column, categories in entry["categories"].items():
                index_of = pd.Index(categories, dtype=None if categories else str)
                table[column] = table[column].astype(object).astype(pd.CategoricalDtype(index_of))
            tables[name] = table
        return [
            Episode(
                **{key: document[key] for key in ("game", "name", "frames", "first_frame", "fps")},
                tables=tables,
                meta=document["meta"],
                problems=[Problem(**problem) for problem in document["problems"]],
            )
        ]
    except (KeyError, json.JSONDecodeError, pyarrow.ArrowException) as error:
        remedy = "Copy the episode's whole folder again."
        raise FormatError(index, place, f"missing or damaged ({error!r})", remedy) from error
