"""Knowing an episode by what happened in it, whatever its name, file or format.

Each row that tells what happened is hashed, with its frame, to a *mark*. Copies have the same
marks, and one that was cut or lost a part has a subset. Runs that only begin alike each have marks
of their own. Indexes and datasets store what this module computes, so that must never change.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.game import Game

_DEFAULT_FACTS = ("id", "seed", "started")
# Fewer different rows than this may be alike by chance, as two games of noughts and crosses are.
_FEWEST_TELLING = 32
# Entities are many and change smoothly, so after the opening frames a few of them will do.
_OPENING, _STRIDE = 64, 16
_SKETCH = 32
_TIMING = ("frame", "duration")
_CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Identity:
    """What is known of one episode's content.

    Attributes:
        id: the same for every whole copy.
        key: a digest of the facts that tell it from any other, such as when it started; or "".
        anchors: a few marks in full, rising. A part's least mark is nearly always among them.
        marks: the low 32 bits of every mark, rising.
    """

    id: str
    key: str
    anchors: np.ndarray
    marks: np.ndarray

    @property
    def size(self) -> int:
        return len(self.marks) + bool(self.key)

    def is_part_of(self, whole: Identity) -> bool:
        if self.size >= whole.size or (self.key and whole.key and self.key != whole.key):
            return False
        return bool(np.isin(self.marks, whole.marks, assume_unique=True).all())

    def sketch(self) -> dict[str, Any]:
        """Enough for `overlapping`, as JSON values."""
        return {"id": self.id, "key": self.key, "anchors": self.anchors[:_SKETCH].tolist()}


def identity_of(episode: Episode, game: Game | None, repeat: int = 0) -> Identity:
    """``repeat`` counts the episodes just like it that came earlier in its file."""
    telling = dict(game.identity or {}) if game else {}
    facts = {path: _fact(episode.meta, path) for path in telling.pop("meta", _DEFAULT_FACTS)}
    facts = {path: fact for path, fact in facts.items() if fact not in (None, "", {})}
    key = _digest(facts) if facts else ""
    columns: dict[str, Any] = telling or {"steps": None, "entities": ("x", "y"), "events": None}
    hashed = [
        _hashed_rows(episode, table, columns[table])
        for table in columns
        if table in episode.table_names
    ]
    frames, rows = (np.concatenate(each) for each in zip(*hashed, strict=True))
    if not len(rows):
        frames, rows = np.zeros(1, np.uint64), np.zeros(1, np.uint64)
    marks, salt = (rows + _mixed(frames))[np.argsort(frames, kind="stable")], [episode.game]
    if not key and len(_distinct(rows)) < _FEWEST_TELLING:
        # It is no part of another. It may even recur whole: later in its file, or anywhere in a
        # game that we know nothing of.
        salt += [_digest(marks.tobytes()), str(repeat), "" if telling else episode.name]
    marks = _mixed(marks + _word(_digest(salt)))
    ranks = (marks >> np.uint64(1)).astype(np.int64)
    # The least mark of any beginning, or of any ending, is a running minimum of the whole's.
    least = [np.minimum.accumulate(ranks), np.minimum.accumulate(ranks[::-1])]
    ranks = _distinct(ranks)
    anchors = _distinct(np.concatenate([ranks[:_SKETCH], *least]))
    return Identity(_digest(key, ranks.tobytes()), key, anchors, _distinct(ranks.astype("<u4")))


def fullest_copies(identities: Sequence[Identity], ranks: Sequence[Any]) -> dict[int, int]:
    """For each position that repeats another or part of it, the position to keep instead.

    Of equal copies, the one with the lowest of ``ranks`` is kept.
    """
    firsts: dict[str, int] = {}
    for position in sorted(range(len(identities)), key=ranks.__getitem__):
        firsts.setdefault(identities[position].id, position)
    parts = defaultdict(list)
    for position in firsts.values():
        parts[int(identities[position].anchors[0])].append(position)
    wholes: dict[int, int] = {}
    for position in sorted(firsts.values(), key=lambda each: -identities[each].size):
        whole = identities[position]
        for anchor in whole.anchors.tolist():
            for part in parts.get(anchor, ()):
                if part not in wholes and identities[part].is_part_of(whole):
                    wholes[part] = wholes.get(position, position)
    kept = (wholes.get(firsts[each.id], firsts[each.id]) for each in identities)
    return {position: other for position, other in enumerate(kept) if other != position}


def overlapping(sketches: Sequence[dict[str, Any] | None]) -> Iterator[tuple[int, int]]:
    """Pairs of positions whose episodes share about a third of the shorter, or more."""
    holders: dict[Any, list[int]] = defaultdict(list)
    known = {position: sketch for position, sketch in enumerate(sketches) if sketch}
    for position, sketch in known.items():
        for mark in sketch["id"], *sketch["anchors"]:
            holders[mark].append(position)
    for position, sketch in known.items():
        yield position, holders[sketch["id"]][0]
        # What very many episodes have, such as a kick-off, shows no kinship.
        found = [holders[mark] for mark in sketch["anchors"][:9] if len(holders[mark]) <= _SKETCH]
        others = [other for each in found for other in each if other != position]
        for other in set(others):
            if others.count(other) >= 3 and len({sketch["key"], known[other]["key"]} - {""}) < 2:
                yield position, other


def _fact(meta: Any, path: str) -> Any:
    for name in path.split("."):
        meta = meta.get(name) if isinstance(meta, dict) else None
    return meta.tolist() if isinstance(meta, np.generic | np.ndarray) else meta


def _hashed_rows(
    episode: Episode, name: str, columns: Iterable[str] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The frame of each row, and a hash of the rest. A null is as good as no column."""
    built = isinstance(episode._tables[name], pd.DataFrame)
    table = episode.table(name) if built or name not in episode._lean else episode._lean[name]()
    names = [each for each in columns or table if each in table and each not in _TIMING]
    frames = np.zeros(len(table), np.int64)
    if "frame" in table:
        frames = table["frame"].to_numpy(np.int64, na_value=0)
    rows = np.flatnonzero(sampled(frames)) if name == "entities" else np.arange(len(table))
    hashes = np.zeros(len(rows), np.uint64)
    width = _CHUNK_VALUES // max(len(rows), 1) + 1
    for first in range(0, len(names), width):
        chosen = names[first : first + width]
        values = np.array([_numbers(table[column].array.take(rows)) for column in chosen])
        salts = np.array([[_salt(name, str(column))] for column in chosen], np.uint64)
        # Adding 0.0 makes one zero of the two.
        hashes += (_mixed((values + 0.0).view(np.uint64) ^ salts) * ~np.isnan(values)).sum(axis=0)
    if name != "entities":
        return frames.astype(np.uint64), hashes
    places, distinct = pd.factorize(frames[rows], sort=True)
    np.add.at(sums := np.zeros(len(distinct), np.uint64), places, hashes)
    return distinct.astype(np.uint64), sums


def sampled(frames: np.ndarray) -> np.ndarray:
    """Whether the entities of each frame count."""
    return np.asarray((frames < _OPENING) | (frames & (_STRIDE - 1) == 0))


def _numbers(column: Any) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, words = pd.factorize(
        column.astype("string")
        if column.dtype.kind == "O" and isinstance(column, pd.arrays.NumpyExtensionArray)
        else column
    )
    hashes = pd.util.hash_array(np.array([ascii(str(word)) for word in words], object))
    return np.append(hashes >> np.uint64(11), np.nan)[codes]


def _distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique`, which hashes before it sorts, takes several times as long."""
    ordered = np.sort(values)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]]]


@lru_cache(maxsize=4096)
def _salt(table: str, column: str) -> np.uint64:
    return _word(_digest(table, column))


def _mixed(words: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(words.ravel()).reshape(words.shape)


def _word(digest: str) -> np.uint64:
    return np.uint64(int(digest, 16))


def _digest(*parts: Any) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        raw = isinstance(part, bytes)
        digest.update(part if raw else json.dumps(part, sort_keys=True, default=str).encode())
    return digest.hexdigest()
