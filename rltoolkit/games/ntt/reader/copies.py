"""Files that share a name but for a mark such as ``(2)``: older copies, or other runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

import pandas as pd

from rltoolkit._files.inputs import File, copy_mark, natural_key
from rltoolkit.errors import Problem
from rltoolkit.game import Recording
from rltoolkit.games.ntt.files import part_number
from rltoolkit.games.ntt.reader import fields
from rltoolkit.games.ntt.reader.log import read_log


def distinct_recordings(recording: Recording) -> Iterator[tuple[str, list[File], list[Problem]]]:
    """The name, the parts and the passed-over copies of each recording among its files.

    A mark starts a recording of its own when one of its files has rows that no namesake has.
    """
    problems: list[Problem] = []
    parts = [
        _without_older_copies(list(namesakes), problems)
        for _, namesakes in groupby(recording.files, key=part_number)
    ]
    rivals = {label for part in parts if len(part) > 1 for label in _by_label(part)}
    if not rivals:
        yield recording.name, [file for (file,) in parts], problems
        return
    labels = sorted(rivals, key=lambda label: (natural_key(label[0]), label))
    files = defaultdict(list)
    for part in map(_by_label, parts):
        for label, file in part.items():
            files[label if label in rivals else labels[0]].append(file)
    for label in labels:
        yield recording.name + label[0], files[label], problems if label == labels[0] else []


def _by_label(files: list[File]) -> dict[tuple[str, int], File]:
    """By copy mark, and then by number, since ``run.jsonl`` and ``run.jsonl.gz`` share one."""
    seen, labelled = Counter[str](), {}
    for file in files:
        mark = copy_mark(file)
        labelled[mark, seen[mark]] = file
        seen[mark] += 1
    return labelled


def _without_older_copies(files: list[File], problems: list[Problem]) -> list[File]:
    """Those that have a row of their own. Identical copies of the first are gone by now."""
    if len(files) == 1:
        return files
    rows = {file: _row_hashes(file) for file in files}
    kept: list[File] = []
    for file in sorted(files, key=lambda file: (-len(rows[file]), len(file.path.name))):
        if whole := next((other for other in kept if rows[file] <= rows[other]), None):
            what = f"a duplicate of {whole.path.name} that differs and has no more rows"
            lost = "nothing" if rows[file] else "the whole file, which has no readable row"
            problems.append(Problem(str(file), "name", what, lost, "Delete it."))
        else:
            kept.append(file)
    return [file for file in files if file in kept]


def _row_hashes(file: File) -> set[int]:
    rows = read_log([file]).rows
    numbers = pd.DataFrame({c: rows[c] + 0.0 for c in rows if c not in fields.NAME_COLUMNS})
    numbers = numbers[numbers["frame"].notna()].fillna(float("inf"))
    return set(pd.util.hash_pandas_object(numbers, index=False).tolist())
