"""An NTT run in the viewer: the player, what was near them, and what is known of the level."""

from __future__ import annotations

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.games.ntt import constants
from rltoolkit.scene import (
    Bar,
    Card,
    Chart,
    Control,
    Inputs,
    Lane,
    Look,
    Rays,
    Scene,
    Sprites,
    Text,
    World,
    gaps_in,
)

_AIM_LENGTH = 34
# The game's own view is 320 x 240; this also shows most of what the rays reach.
_VIEW = (480, 330)
_CELL = constants.POSITION_SCALE / 100
_THINGS = {
    "portal": Look("circle", 30, "purple", "outline"),
    "blocker": Look("circle", 20, "red", "outline"),
    "chest": Look("square", 13, "brown"),
    "pickup": Look("diamond", 9, "green"),
    "rad": Look("circle", 4, "green"),
    "enemy": Look("circle", 14, "red"),
    "projectile": Look("triangle", 10, "orange"),
}
_DETAILS = {
    "pickup": ("type", "weapon"),
    "enemy": ("type", "health", "max_health", "hspeed", "vspeed"),
    "projectile": ("type", "damage", "hspeed", "vspeed"),
}
_EVENT_COLORS = {
    "kill": "orange",
    "damage": "red",
    "heal": "green",
    "level": "blue",
    "death": "ink",
}
_CONTROLS = (
    Control("move", "compass", constants.MOVES),
    Control("aim", "angle"),
    *(Control(name, "button", ("no", "yes")) for name in constants.BUTTONS),
)


def scene(episode: Episode) -> Scene:
    steps = episode.steps
    players = dict(list(steps.groupby("actor")))
    shared = steps.drop_duplicates("frame") if len(players) > 1 else steps
    levels = _level_names(shared)
    level_lane = Lane.from_values("level", shared["frame"], levels, "blue")
    inferred = [c.name for c in _CONTROLS if c.name in episode.meta.get("inferred", {})]
    lanes = [level_lane]
    headline = [
        Text("level", shared["frame"], levels),
        Text("kills", shared["frame"], shared["kills"]),
    ]
    if "menu" in shared:
        in_menu = pd.Series("menu", shared.index).where(shared["menu"].fillna(False))
        lanes.append(Lane.from_values("menu", shared["frame"], in_menu))
    if "played_by" in shared and (shared["played_by"] == "policy").any():
        person = shared["played_by"].where(shared["played_by"] == "person")
        lanes.append(Lane.from_values("person", shared["frame"], person, "green"))
        headline.append(Text("played by", shared["frame"], shared["played_by"], "green"))
    return Scene(
        world=World(
            [
                _ground(episode, level_lane.spans),
                _wall_rays(steps),
                *_things(episode.entities),
                _aim(steps),
                _players(steps),
            ],
            view=_VIEW,
            follow=True,
        ),
        headline=headline,
        cards=[_card(actor, rows) for actor, rows in players.items()],
        charts=[
            Chart("health", rows["frame"], rows["health"], color="green", actor=actor)
            for actor, rows in players.items()
        ],
        lanes=lanes,
        events=_events(episode.events, shared["frame"], levels),
        inputs=Inputs(steps, _CONTROLS, f"inferred: {', '.join(inferred)}" if inferred else ""),
        actors={actor: f"player {actor + 1}" for actor in players},
        gaps=gaps_in(shared["frame"], episode.first_frame, episode.frames),
    )


def _level_names(steps: pd.DataFrame) -> pd.Series:
    """Such as "desert 2" or "sewers 1, loop 1", for each row."""
    places = steps[["area", "subarea", "loops"]]
    codes = places.groupby(list(places), observed=True, dropna=False, sort=False).ngroup()
    names = [
        None
        if pd.isna(area)
        else f"{area}{f' {subarea:g}' if subarea >= 0 else ''}{f', loop {loops:g}' * (loops > 0)}"
        for area, subarea, loops in places[~codes.duplicated()].itertuples(index=False)
    ]
    return pd.Series(np.array(names, dtype=object)[codes], dtype="category")


def _ground(episode: Episode, levels: pd.DataFrame) -> Sprites:
    """The floor if it was recorded, or else each point at which a ray of that level met a wall."""
    if "floor" in episode.table_names and len(floor := episode.table("floor")):
        half = floor["size"] / 2
        tiles = floor.assign(x=floor["x"] + half, y=floor["y"] + half, scale=floor["size"])
        looks = {
            False: Look("square", 1, "floor", "flat"),
            True: Look("square", 1, "terrain", "flat"),
        }
        # One map a level, so ground that will be dug is there from the start.
        level = tiles["frame"].mask(tiles.get("dug", False) & tiles["frame"].notna()).ffill()
        tiles = tiles.assign(
            frame=level.fillna(tiles["frame"]).astype(int), look=tiles.get("wall", False)
        )
        return Sprites("floor", tiles, looks, hold=True)
    steps = episode.steps
    if "menu" in steps:
        steps = steps[~steps["menu"].fillna(False)]
    level = np.searchsorted(levels["frame"], steps["frame"], side="right") - 1
    hits = pd.concat(
        pd.DataFrame(
            {
                "level": level,
                "x": ((steps["x"] + right * steps[wall]) / constants.RAY_STEP).round(),
                "y": ((steps["y"] + down * steps[wall]) / constants.RAY_STEP).round(),
            }
        )[np.isfinite(steps[wall]) & (level >= 0)].drop_duplicates()
        for wall, (right, down) in zip(constants.WALLS, constants.MOVE_KEYS[:8:2], strict=True)
    ).drop_duplicates()
    table = levels.iloc[hits["level"]][["frame", "duration"]].assign(
        x=hits["x"].to_numpy() * constants.RAY_STEP, y=hits["y"].to_numpy() * constants.RAY_STEP
    )
    return Sprites(
        "walls that rays met", table, Look("square", constants.RAY_STEP, "terrain", "flat")
    )


def _wall_rays(steps: pd.DataFrame) -> Rays:
    count = len(constants.WALLS)
    table = pd.DataFrame(
        {
            **{name: steps[name].to_numpy().repeat(count) for name in ("frame", "x", "y")},
            "angle": np.tile(np.arange(count) * 90, len(steps)),
            "length": steps[list(constants.WALLS)].to_numpy().ravel(),
        }
    )
    return Rays("wall rays", table, "grey", tip="bar", dashed=True)


def _aim(steps: pd.DataFrame) -> Rays:
    table = steps[["frame", "x", "y"]].assign(angle=steps["gun_angle"], length=_AIM_LENGTH)
    return Rays("aim", table, "blue", tip="arrow")


def _players(steps: pd.DataFrame) -> Sprites:
    details = ["race", "health", "weapon", "hspeed", "vspeed"]
    table = steps[["frame", "actor", "x", "y", *details]]
    table = table.assign(life=steps["health"] / steps["max_health"])
    return Sprites("player", table, Look("circle", 13, "blue"), {"life": "green"}, details)


def _things(entities: pd.DataFrame) -> list[Sprites]:
    if entities.empty:
        return []
    layers: list[Sprites] = []
    rads = (entities["type"] == "Rad").to_numpy()
    for kind, look in _THINGS.items():
        details = [name for name in _DETAILS.get(kind, ("type",)) if name in entities]
        chosen = rads if kind == "rad" else (entities["kind"] == kind).to_numpy() & ~rads
        rows = entities.loc[chosen, ["frame", "x", "y", "coarse", *details]]
        bars = {}
        if kind == "enemy":
            # Only the wounded get a bar, so that a crowd stays readable.
            life = rows["health"] / rows["max_health"]
            rows, bars = rows.assign(life=life.where(life < 1)), {"life": "red"}
        elif kind == "projectile":
            moving = (rows["hspeed"] != 0) | (rows["vspeed"] != 0)
            heading = np.degrees(np.arctan2(-rows["vspeed"], rows["hspeed"])).round()
            rows = rows.assign(angle=heading.where(moving))
            cell = Look("square", _CELL, look.color, "uncertain")
            name = "projectile, somewhere in the cell"
            layers.insert(0, Sprites(name, rows[rows["coarse"]], cell, details=details))
            rows = rows[~rows["coarse"]]
        layers.append(Sprites(kind, rows, look, bars, details))
    return layers


def _card(actor: object, rows: pd.DataFrame) -> Card:
    frames = rows["frame"]
    ammo = [
        Text(column.removeprefix("ammo_"), frames, rows[column].where(rows[column] > 0))
        for column in constants.AMMO
        if column != "ammo_melee"
    ]
    race = rows["race"].dropna()
    return Card(
        str(race.iloc[0]) if len(race) else "player",
        [
            Bar("health", frames, rows["health"], rows["max_health"]),
            Text("character level", frames, rows["level"]),
            Text("weapon", frames, rows["weapon"]),
            Text("second weapon", frames, rows["back_weapon"]),
            *ammo,
            *(Text(name, frames, rows[name]) for name in ("mutations",) if name in rows),
        ],
        "blue",
        actor,
    )


def _events(events: pd.DataFrame, frames: pd.Series, levels: pd.Series) -> pd.DataFrame:
    types = events["type"].astype(object)
    rows = np.searchsorted(frames, events["frame"]).clip(max=len(frames) - 1)
    amounts = events["amount"] if "amount" in events else pd.Series(np.nan, events.index)
    texts = [
        {
            "kill": f"{amount:g} kills" if amount > 1 else "Kill",
            "damage": f"Took {amount:g} damage",
            "heal": "Healed",
            "level": f"Entered {level}" if pd.notna(level) else "New level",
            "death": "Died",
        }.get(kind, kind)
        for kind, amount, level in zip(types, amounts, levels.iloc[rows], strict=True)
    ]
    colors = types.map(_EVENT_COLORS)
    return pd.DataFrame({"frame": events["frame"], "type": types, "text": texts, "color": colors})
