"""`ReplayStorage`: a folder with one JSON file a battle."""

from __future__ import annotations

import re
from pathlib import Path

from rltoolkit._files.atomic import PARTIAL_PREFIX, StrPath, write_bytes
from rltoolkit._files.inputs import File, natural_key
from rltoolkit.errors import FormatError
from rltoolkit.games.battle.parsing import looks_like_a_battle, parse_file
from rltoolkit.games.battle.records import BattleRecord

# Windows' rules hold everywhere, so that a folder can be copied to any machine.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|^\.|^(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)', re.IGNORECASE
)
_LONGEST_ID_BYTES = 200


class ReplayStorage:
    """Saves and loads ``<folder>/<id>.json``, as the Go storage does.

    `rltoolkit.load` reads the same folder, and also keeps what it can of a damaged file.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def save(self, record: BattleRecord) -> Path:
        """Write ``record``, replacing any of the same id only once it is whole on disk."""
        path = self._path(record.id)
        write_bytes(path, record.marshal())
        return path

    def load(self, id: str) -> BattleRecord:
        """Raises FileNotFoundError for an unknown id, and `FormatError` for a damaged file."""
        try:
            path = self._path(id)
        except ValueError:
            # Another writer may have used a name that we would not.
            if id not in (stored := self._stored()):
                raise
            path = stored[id]
        if not path.is_file() and not (path := self._stored().get(id, path)).is_file():
            raise FileNotFoundError(f"{self.folder} has no battle {id!r}. See ids().")
        first, *others = parse_file(File(path))
        if first.problems:
            raise first.problems[0].as_error()
        if others:
            what = f"it holds {len(others) + 1} battles"
            raise FormatError(path, "record 2", what, "Read it with rltoolkit.load.")
        return first.record

    def ids(self) -> list[str]:
        """The stored battles' ids, with ``b-9`` before ``b-10``. Other JSON files are left out."""
        battles = (id for id, path in self._stored().items() if looks_like_a_battle(File(path)))
        return sorted(battles, key=natural_key)

    def _stored(self) -> dict[str, Path]:
        return {
            path.stem: path
            for path in self.folder.glob("*.[jJ][sS][oO][nN]")
            if path.is_file() and not path.name.startswith(("._", PARTIAL_PREFIX))
        }

    def _path(self, id: str) -> Path:
        if not id or _UNSAFE.search(id) or len(id.encode("utf-8")) > _LONGEST_ID_BYTES:
            raise ValueError(
                f"{id!r} cannot be a battle's id, since the id names its file in {self.folder}. "
                f"Use up to {_LONGEST_ID_BYTES} letters, digits, dashes and underscores."
            )
        return self.folder / f"{id}.json"

    def __repr__(self) -> str:
        return f"ReplayStorage({str(self.folder)!r})"
