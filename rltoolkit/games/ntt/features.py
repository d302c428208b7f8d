"""NTT's observation: the world as seen from the player. Live play and training share `observe`.

x is east and y is south, as in the game. Distances are in units of 100 px and speeds in pixels a
30 Hz tick, so recordings at any frame rate agree.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.game import Features, Track
from rltoolkit.games.ntt import facts
from rltoolkit.spec import Group, Head, category_code

Columns = Mapping[str, np.ndarray]

_UNIT = 100.0
_FAR = 30.0
_BLOCK_ROWS = 2048
_NAMES = ("weapon", "back_weapon", "race", "area")
_PLACE = ("present", "dx", "dy", "distance", "toward_x", "toward_y")
_FLIP = {"dx": "-dx", "toward_x": "-toward_x"}

GROUPS = (
    Group("player", ("health", "health_share", *facts.AMMO[1:], *_NAMES), categories=_NAMES),
    Group(
        "walls",
        ("known", "east", "north", "west", "south"),
        mirror={"east": "west", "west": "east"},
    ),
    Group(
        "enemies",
        (*_PLACE, "hspeed", "vspeed", "health_share", "type"),
        slots=8,
        categories=("type",),
        mirror={**_FLIP, "hspeed": "-hspeed"},
    ),
    Group(
        "projectiles",
        (*_PLACE, "hspeed", "vspeed", "miss_x", "miss_y", "closing", "damage", "coarse"),
        slots=6,
        mirror={**_FLIP, "hspeed": "-hspeed", "miss_x": "-miss_x"},
    ),
    Group("items", (*_PLACE, "type"), slots=3, categories=("type",), mirror=_FLIP),
    # These repeat the player's last input: a policy given them learns to carry on, not to play.
    Group(
        "echo",
        ("hspeed", "vspeed", "gun_x", "gun_y", "reload", "can_shoot", "roll"),
        mirror={"hspeed": "-hspeed", "gun_x": "-gun_x"},
        default=False,
    ),
)
HEADS = (
    Head("move", len(facts.MOVES), labels=facts.MOVES, mirror=(4, 3, 2, 1, 0, 7, 6, 5, 8)),
    Head("aim", facts.AIM_BINS, "circular"),
    *(
        Head(name, 2, labels=("no", "yes"), press=name in ("swap", "pick"))
        for name in facts.BUTTONS
    ),
)
WIDTH = sum(group.width for group in GROUPS)

#: The columns of ``steps`` and ``entities`` that `observe` reads.
PLAYER_COLUMNS = (
    *("x", "y", "health", "max_health", "hspeed", "vspeed", "gun_angle"),
    *("reload", "can_shoot", "roll", *facts.AMMO[1:], *facts.WALLS, *_NAMES),
)
ENTITY_COLUMNS = ("x", "y", "hspeed", "vspeed", "health", "max_health", "damage", "type", "coarse")
#: The values of the entities' ``group`` column.
ENEMY, PROJECTILE, ITEM = range(3)


def observe(player: Columns, entities: Columns, out: np.ndarray | None = None) -> np.ndarray:
    """(T, WIDTH) float32 features. Row t depends on row t's state alone.

    Args:
        player: (T,) float32 for each of `PLAYER_COLUMNS`, names as `category_code`.
        entities: (N,) float32 for each of `ENTITY_COLUMNS`; also ``row``, the player's row
            that each belongs to, never falling, and ``group``.
        out: zeros to fill in, in place of a new array.
    """
    count = len(player["x"])
    out = np.zeros((count, WIDTH), np.float32) if out is None else out
    start = 0
    with np.errstate(all="ignore"):
        for group in GROUPS:
            block = out[:, start : start + group.width]
            start += group.width
            if not group.slots:
                block[:] = _finite(_PLAIN[group.name](player), group)
                continue
            which = ("enemies", "projectiles", "items").index(group.name)
            chosen = np.flatnonzero(entities["group"] == which)
            if len(chosen):
                rows, slots, values = _nearest(group, player, entities, chosen)
                block.reshape(count, group.slots, -1)[rows, slots] = _finite(values, group)
    return out


def _finite(values: Columns, group: Group) -> np.ndarray:
    table = np.array([values[column] for column in group.columns], dtype=np.float32)
    table[~np.isfinite(table)] = 0
    return table.T


def _player(player: Columns) -> Columns:
    # Ammunition matters most when it is nearly gone.
    ammo = {kind: np.log1p(player[kind]) for kind in facts.AMMO[1:]}
    return {**player, **ammo, "health_share": player["health"] / player["max_health"]}


def _walls(player: Columns) -> Columns:
    # Nearness, so that no wall and no record are both 0 and a near wall stands out.
    nearness = {w.removeprefix("wall_"): 32 / (32 + player[w]) for w in facts.WALLS}
    return {"known": ~np.isnan(player["wall_east"]), **nearness}


def _echo(player: Columns) -> Columns:
    gun = np.radians(player["gun_angle"])
    reload = np.maximum(player["reload"], 0)
    return {**player, "gun_x": np.cos(gun), "gun_y": -np.sin(gun), "reload": reload}


_PLAIN = {"player": _player, "walls": _walls, "echo": _echo}


def _nearest(
    group: Group, player: Columns, entities: Columns, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Columns]:
    """The row, slot and features of the nearest few of ``chosen`` in each row."""
    rows = entities["row"][chosen]
    dx = (entities["x"][chosen] - player["x"][rows]) / _UNIT
    dy = (entities["y"][chosen] - player["y"][rows]) / _UNIT
    distance = np.sqrt(dx * dx + dy * dy)
    # Coarse entities come nearest first, and that order says more than their positions do.
    rank = np.fmin(distance, _FAR) * (1 - entities["coarse"][chosen])
    order = np.argsort(rows * (2 * _FAR) + rank, kind="stable")
    counts = np.bincount(rows)
    slots = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    kept = np.flatnonzero(slots < group.slots)
    order = order[kept]
    chosen, dx, dy, distance = chosen[order], dx[order], dy[order], distance[order]
    values = {name: entities[name][chosen] for name in group.columns if name in entities}
    values.update(present=np.isfinite(distance), toward_x=dx / distance, toward_y=dy / distance)
    values.update(dx=dx.clip(-_FAR, _FAR), dy=dy.clip(-_FAR, _FAR))
    values["distance"] = np.minimum(distance, _FAR)
    if "health_share" in group.columns:
        values["health_share"] = entities["health"][chosen] / entities["max_health"][chosen]
    if "closing" in group.columns:
        vx, vy = values["hspeed"], values["vspeed"]
        along = (dx * vx + dy * vy) / (vx * vx + vy * vy)
        # Where its path passes closest to the player, and how fast the gap shrinks.
        values.update(miss_x=dx - along * vx, miss_y=dy - along * vy)
        values["closing"] = -(dx * vx + dy * vy) / distance
    return rows[kept], slots[kept], values


def _numbers(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column.dtype):
        with np.errstate(over="ignore"):
            return column.to_numpy(np.float32, na_value=np.nan)
    names = column.astype("category").array
    codes = np.array([*map(category_code, names.categories), 0], np.float32)
    return codes.take(names.codes)


def tracks(episode: Episode, *, recorder: str | None = None) -> Iterator[Track]:
    """A track a player.

    ``recorder="original"`` shows a recording of our mod's as the original recorder would have
    seen it. No other value changes anything, since what was not recorded cannot be shown.
    """
    if recorder not in (None, "original", "rltoolkit", "mixed"):
        raise ValueError(f"recorder must be 'original' or 'rltoolkit', not {recorder!r}.")
    exact = episode.meta.get("dialect") == "rltoolkit"
    coarsen = exact and recorder == "original"
    table = episode.entities
    entities = {name: _numbers(table[name]) for name in ENTITY_COLUMNS}
    if coarsen:
        entities["type"] = _numbers(table["type_id"])
    kinds = table["kind"].astype("category").array
    groups = [{"enemy": ENEMY, "projectile": PROJECTILE}.get(k, ITEM) for k in kinds.categories]
    entities["group"] = np.array(groups, np.int8).take(kinds.codes)
    entity_frames = table["frame"].to_numpy()
    actors = episode.steps["actor"].unique()
    for actor in actors:
        steps = episode.steps[episode.steps["actor"] == actor] if len(actors) > 1 else episode.steps
        frames = steps["frame"].to_numpy()
        player = {name: _numbers(steps[name]) for name in PLAYER_COLUMNS}
        firsts, ends = np.searchsorted(entity_frames, [frames, frames + 1])
        counts = ends - firsts
        observations = np.zeros((len(frames), WIDTH), np.float32)
        # A block at a time keeps the temporaries in the processor's cache.
        for start in range(0, len(frames), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            span: slice | np.ndarray = slice(firsts[start], ends[block][-1])
            if ends[block][-1] - firsts[start] != counts[block].sum():  # Another player's frames.
                span = np.r_[span][np.isin(entity_frames[span], frames[block])]
            own = {name: values[block] for name, values in player.items()}
            seen = {name: values[span] for name, values in entities.items()}
            seen["row"] = np.repeat(np.arange(len(own["x"])), counts[block])
            observe(own, _coarsened(own, seen) if coarsen else seen, observations[block])
        yield Track(
            frames,
            observations,
            {head.name: _numbers(steps[head.name]) for head in HEADS},
            _numbers(steps["reward"]),
            actor=int(actor),
            menu=_numbers(steps["menu"]) > 0 if exact else _standing_in_menu(steps, counts),
            view={"recorder": "rltoolkit" if exact and not coarsen else "original"},
        )


def _coarsened(player: Columns, entities: Columns) -> Columns:
    """Exact ``entities``, as `observe` takes them, reduced to what the original recorder logs."""
    rows = entities["row"]
    distance = np.hypot(entities["x"] - player["x"][rows], entities["y"] - player["y"][rows])
    order = np.lexsort((distance, rows))
    order = order[entities["group"][order] != ITEM]
    seen = {name: values[order] for name, values in entities.items()}
    shot = seen["group"] == PROJECTILE
    for name, scale, limit in (
        *((name, facts.POSITION_SCALE, np.inf) for name in ("x", "y")),
        *((name, facts.SPEED_SCALE, 1) for name in ("hspeed", "vspeed")),
        ("damage", facts.DAMAGE_SCALE, 1),
    ):
        logged = (seen[name] / scale).clip(-limit, limit).round(2) * scale
        seen[name] = np.where(shot, logged, seen[name] if name in ("x", "y") else 0)
    return {**seen, "coarse": shot.astype(np.float32)}


def _standing_in_menu(steps: pd.DataFrame, entity_counts: np.ndarray) -> np.ndarray:
    """The original recorder logs a menu as standing still, with no enemy and no wall in sight."""
    still = (steps["hspeed"].to_numpy() == 0) & (steps["vspeed"].to_numpy() == 0)
    return still & (entity_counts == 0) & ~np.isfinite(steps[list(facts.WALLS)].to_numpy()).any(1)


FEATURES = Features(GROUPS, HEADS, tracks)
