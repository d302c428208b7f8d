"""The outlines of planes, shots and the rest: the game's own, or simple ones in their place."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from rltoolkit import limits
from rltoolkit._files import archives
from rltoolkit._files.atomic import StrPath
from rltoolkit._files.content import READ_ERRORS
from rltoolkit._files.inputs import File
from rltoolkit._files.listing import list_files
from rltoolkit.errors import FormatError, Problem
from rltoolkit.games.altitude.schema import KIND_NAMES, PLANE_TYPES, ObjectType, Poly
from rltoolkit.games.altitude.stream import existing_file, iter_messages, write_messages

#: The environment variable that names the hitboxes to use by default.
VARIABLE = "RLTOOLKIT_ALTITUDE_HITBOXES"

# The game's largest XML file has under 100 KB, and its whole set 233 polygons.
_XML_BYTES, _MOST_POLYGONS = 4 * limits.MIB, 100_000
_COPY_AGAIN = "Copy poly_src from the game again."

_PICKUPS = "missile_pickup shield_pickup wall_pickup big_bomb_pickup health_pickup pickup_spawner"
#: Where under poly_src each kind's outline is, less the ending that `_source_path` adds.
_SOURCES = {
    **{f"render/planes/{KIND_NAMES[kind]}": KIND_NAMES[kind] for kind in range(PLANE_TYPES)},
    "planes/powerup/container": _PICKUPS,
    "planes/powerup/ball": "ball",
    "planes/loopy/trackingbullet": "double_fire_missile tracker_missile",
    "planes/loopy/emp_grenade": "emp_capsule",
    "planes/loopy/acid_grenade": "acid_bomb",
    "planes/bomber/grenade": "grenade",
    "planes/bomber/big_shell": "flak",
    "planes/bomber/gun": "suppressor_shot",
    "render/planes/bomber/bomb": "bomb",
    "planes/biplane/bullet": "biplane_primary biplane_secondary",
    "planes/biplane/bullet_cannon": "heavy_cannon_shot",
    "planes/explodet/rocket": "director_rocket thermobaric_rocket",
    "planes/explodet/mine": "remote_mine director_mine",
    "planes/miranda/laser": "laser",
    "planes/miranda/charge_shot": "trickster_shot laser_shot",
    "render/powerups/missile": "homing_missile",
    "planes/powerup/wall": "wall",
    "planes/powerup/shield/shield": "shield",
    "render/powerups/big_bomb": "big_bomb",
    "map/goal/goal": "goal",
    "map/base/base": "base",
}

# Our own shapes, each filling the square from -1 to 1.
_PLANE = [
    (1, -0.3),
    (0.6, 0.3),
    (0.2, 0.6),
    (-0.5, 0.2),
    (-0.8, 1),
    (-1, 1),
    (-0.9, -0.4),
    (0.3, -1),
]
_DART = [(1, 0), (0.4, 1), (-1, 1), (-1, -1), (0.4, -1)]
_BOX = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
_DISC = [(np.cos(turn), np.sin(turn)) for turn in np.arange(16) * np.pi / 8]
#: A shape, with its width and height in pixels, and the kinds that have it.
_SIMPLE = (
    (_PLANE, 61, 21, "loopy"),
    (_PLANE, 69, 32, "bomber"),
    (_PLANE, 74, 41, "explodet"),
    (_PLANE, 54, 20, "biplane"),
    (_PLANE, 62, 24, "miranda"),
    (_DISC, 36, 36, f"ball {_PICKUPS}"),
    (_DART, 13, 7, "double_fire_missile tracker_missile emp_capsule acid_bomb"),
    (_DART, 10, 4, "suppressor_shot flak biplane_primary biplane_secondary heavy_cannon_shot"),
    (_DART, 33, 8, "director_rocket thermobaric_rocket"),
    (_DART, 28, 12, "homing_missile bomb big_bomb"),
    (_DART, 24, 6, "laser trickster_shot laser_shot"),
    (_DISC, 18, 18, "remote_mine director_mine"),
    (_DISC, 100, 100, "shield emp_explosion acid_cloud"),
    (_BOX, 12, 81, "wall"),
    (_BOX, 69, 152, "goal"),
    (_BOX, 299, 78, "base"),
    (_BOX, 40, 40, "turret"),
)
_FALLBACK = (_DISC, 12, 12)


def _number(kind: int | str) -> int:
    """A type's number, from that or from its name in the tables."""
    if not isinstance(kind, str) or kind.lstrip("-").isdecimal():
        return int(kind)
    if kind.upper() not in ObjectType.__members__:
        raise ValueError(
            f"Unknown kind {kind!r}. Use a number, or {', '.join(KIND_NAMES.values())}."
        )
    return int(ObjectType[kind.upper()])


def _simple_outline(number: int) -> np.ndarray:
    name = KIND_NAMES.get(number)
    shape, width, height = next((row[:3] for row in _SIMPLE if name in row[3].split()), _FALLBACK)
    return (np.array(shape) * (width / 2, height / 2)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Hitboxes:
    """Polygons by object type and spin. A kind that has none gets a simple outline of our own.

    A ``kind`` is a name from the tables, such as ``"loopy"``, or a type's number. A polygon is
    (corners, 2) in pixels around the object's position, nose along +x and y up.

    Attributes:
        polygons: by type and then by spin in degrees, which is None except for planes.
    """

    polygons: Mapping[int, Mapping[int | None, np.ndarray]]

    @classmethod
    def load(cls, source: StrPath | None = None) -> Hitboxes:
        """Read a ``polys`` file, or the game's ``poly_src`` as a folder, a zip or a tar.

        With no ``source``, read what ``RLTOOLKIT_ALTITUDE_HITBOXES`` names. If that is not set
        either, there are only the simple outlines.
        """
        source = source or os.environ.get(VARIABLE)
        if not source:
            return cls({})
        path = Path(source).expanduser()
        if path.is_dir() or File(path).name.endswith(archives.EXTENSIONS):
            return cls(_from_xml(path, _listed_files(path)))
        return cls(_from_polys(existing_file(path)))

    def save(self, path: StrPath) -> Path:
        """Write a ``polys`` file."""
        if not self.polygons:
            raise ValueError("There are only simple outlines. Load the game's poly_src first.")
        polys = (
            Poly(type=kind, spin=spin, vertices_x=corners[:, 0], vertices_y=corners[:, 1])
            for kind, by_spin in self.polygons.items()
            for spin, corners in by_spin.items()
        )
        return write_messages(path, Poly, polys)

    def nearest_spin(self, kind: int | str, spin: Any) -> np.ndarray:
        """For one spin or an array, the nearest on the circle at which ``kind`` has a polygon."""
        stored = np.array([spin or 0 for spin in self.polygons.get(_number(kind)) or [0]])
        wanted, positions = np.unique(np.nan_to_num(np.asarray(spin, float)), return_inverse=True)
        distances = np.abs((wanted[:, None] - stored + 180) % 360 - 180)
        return stored[distances.argmin(axis=1)][positions].reshape(np.shape(spin))

    def polygon(self, kind: int | str, spin: float = 0) -> np.ndarray:
        """The polygon of a kind at the nearest spin, before it is placed."""
        by_spin = self.polygons.get(_number(kind))
        if not by_spin:
            return _simple_outline(_number(kind))
        nearest = int(self.nearest_spin(kind, spin))
        return by_spin[nearest if nearest in by_spin else None].copy()

    def place(
        self,
        kind: int | str,
        x: float = 0,
        y: float = 0,
        *,
        angle: float = 0,
        spin: float = 0,
        flip_x: bool = False,
        flip_y: bool = False,
        scale: float = 1,
    ) -> np.ndarray:
        """The polygon on the map: turned, flipped on the world's axes, scaled and then moved.

        The arguments are an ``entities`` row's values, and a null stands for the default.
        """
        radians = np.radians(_or(angle, 0))
        rotation = np.array(
            [[np.cos(radians), np.sin(radians)], [-np.sin(radians), np.cos(radians)]]
        )
        flips = [-1 if _or(flip, False) else 1 for flip in (flip_x, flip_y)]
        placed = self.polygon(kind, _or(spin, 0)) @ rotation * flips * _or(scale, 1)
        return placed + np.array([_or(x, 0), _or(y, 0)])

    def __len__(self) -> int:
        return sum(map(len, self.polygons.values()))

    def __repr__(self) -> str:
        if not self.polygons:
            return "<Hitboxes: simple outlines only>"
        return f"<Hitboxes: {len(self):,} polygons of {len(self.polygons)} kinds>"


def _or(value: Any, default: float) -> Any:
    return default if pd.isna(value) else value


def _from_polys(file: File) -> dict[int, dict[int | None, np.ndarray]]:
    problems: list[Problem] = []
    polygons: dict[int, dict[int | None, np.ndarray]] = {}
    remedy = "Give a polys file, or the game's poly_src as a folder, a zip or a tar."
    for count, poly in enumerate(iter_messages(file, Poly, problems)):
        place = f"record {count:,}"
        if count >= _MOST_POLYGONS:
            what = f"it has more than the limit of {_MOST_POLYGONS:,} polygons"
            raise FormatError(file, place, what, remedy)
        sound = poly.HasField("type") and len(poly.vertices_x) == len(poly.vertices_y) > 0
        if not sound or not np.isfinite([*poly.vertices_x, *poly.vertices_y]).all():
            raise FormatError(file, place, "not a polygon with a type", remedy)
        corners = np.column_stack([poly.vertices_x, poly.vertices_y]).astype(np.float32)
        polygons.setdefault(poly.type, {})[poly.spin if poly.HasField("spin") else None] = corners
    if problems:
        raise problems[0].as_error()
    if not polygons:
        raise FormatError(file, "start", "it holds no polygon", remedy)
    return polygons


def _source_path(stem: str) -> str:
    return f"{stem}/0_128_5.animatedpoly" if stem.startswith("render/") else f"{stem}.poly"


def _stem_of(name: str) -> str | None:
    """Which of `_SOURCES` a file is, wherever poly_src lies and whatever it is called."""
    path = "/" + name.replace("\\", "/").lower()
    return next((stem for stem in _SOURCES if path.endswith("/" + _source_path(stem))), None)


def _listed_files(path: Path) -> Iterator[tuple[str, str, bytes]]:
    """The stem, the name and the start of each file of a folder or archive that is needed."""
    listing = list_files(path)
    if listing.problems and not listing.files:
        raise listing.problems[0].as_error()
    for file in listing.files:
        if stem := _stem_of(str(file)):
            with file.open() as stream:
                yield stem, str(file), stream.read(_XML_BYTES + 1)


def _from_xml(
    source: Path, files: Iterator[tuple[str, str, bytes]]
) -> dict[int, dict[int | None, np.ndarray]]:
    try:
        found = {stem: (name, content) for stem, name, content in files}
    except READ_ERRORS as error:
        raise FormatError(source, "contents", f"it cannot be read ({error})", _COPY_AGAIN) from None
    if missing := [_source_path(stem) for stem in _SOURCES if stem not in found]:
        what = f"{len(missing)} of the {len(_SOURCES)} files are missing, such as {missing[0]}"
        raise FormatError(source, "contents", what, _COPY_AGAIN)
    polygons = {}
    for stem, kinds in _SOURCES.items():
        for kind in map(_number, kinds.split()):
            polygons[kind] = _parse_xml(*found[stem], rolls=kind < PLANE_TYPES)
    return dict(sorted(polygons.items()))


def _parse_xml(name: str, content: bytes, *, rolls: bool) -> dict[int | None, np.ndarray]:
    if len(content) > _XML_BYTES:
        what = f"it is larger than the limit of {_XML_BYTES // limits.MIB} MiB"
        raise FormatError(name, "size", what, _COPY_AGAIN)
    try:
        root = ElementTree.fromstring(content.lstrip())
        frames = root.findall("frames/Frame")
        if not frames:
            return {None: _corners(root)}
        if not rolls:
            return {None: _corners(frames[0].find("poly"))}
        return {
            int(frame.get("delayMs", "")) // 10: _corners(frame.find("poly")) for frame in frames
        }
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FormatError(name, "XML", f"not a hitbox ({error})", _COPY_AGAIN) from None


def _corners(element: ElementTree.Element | None) -> np.ndarray:
    tokens = map(str.strip, ("" if element is None else element.get("hull", "")).split(","))
    numbers = np.array([token for token in tokens if token and token[0] != "!"], np.float32)
    if not len(numbers) or len(numbers) % 2 or not np.isfinite(numbers).all():
        raise ValueError("its hull is not a list of x, y pairs")
    return numbers.reshape(-1, 2)
