"""An Altitude match in the viewer: terrain, hitboxes, nicks, bars, the ball and the score."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.games.altitude.features import FEATURES
from rltoolkit.games.altitude.hitboxes import Hitboxes
from rltoolkit.games.altitude.schema import KIND_NAMES, PLANE_TYPES, SPECTATOR_TEAM, TEAM_NAMES
from rltoolkit.scene import (
    COLORS,
    Card,
    Control,
    Inputs,
    Lane,
    Look,
    Polygons,
    Scene,
    Sprites,
    Text,
    World,
)

_SCREEN = (1280, 720)
_FULL = 1000
_PLANES = [KIND_NAMES[kind] for kind in range(PLANE_TYPES)]
_BARS = {"health": "green", "energy": "yellow", "throttle_level": "azure"}
_HOLLOW = ("goal", "base", "shield", "emp_explosion", "acid_cloud", "pickup_spawner")
_PLACEMENT = ["frame", "duration", "x", "y", "angle", "scale", "flip_x", "flip_y"]
_TEAM_COLORS = {team: name for team, name in TEAM_NAMES.items() if name in COLORS}


def scene(episode: Episode) -> Scene:
    players = episode.table("players")
    nicks = {
        actor: nick if pd.notna(nick) else f"player {actor}"
        for actor, nick in zip(players["actor"], players["nick"], strict=True)
    }
    pilots = players[players["frames_alive"] > 0].sort_values("team", kind="stable")
    teams = [team for team in pilots["team"].dropna().unique() if team > SPECTATOR_TEAM]
    controls = [
        Control(head.name, "choice" if head.labels else "button", head.labels)
        for head in FEATURES.heads
    ]
    notes = {"inferred": "inferred from motion", "mixed": "for some, inferred from motion"}
    possession = episode.table("possession")
    spans = possession.assign(
        text=possession["actor"].map(nicks), color=_colors(possession["team"])
    )
    return Scene(
        world=_world(episode, nicks),
        headline=list(_scores(episode, teams)),
        cards=list(_scoreboard(episode, pilots, nicks)),
        lanes=[Lane("possession", spans)],
        events=pd.DataFrame(_events(episode, nicks), columns=["frame", "type", "text", "color"]),
        inputs=Inputs(episode.steps, controls, notes.get(episode.meta.get("inputs", ""), ""))
        if len(pilots)
        else None,
        actors={actor: nicks[actor] for actor in pilots["actor"]},
        unit="tick",
    )


def _team_name(team: Any) -> str:
    return "no team" if pd.isna(team) else TEAM_NAMES.get(team, f"team {team}")


def _color(team: Any) -> str:
    return "grey" if pd.isna(team) else _TEAM_COLORS.get(team, "grey")


def _recoded(column: pd.Series, names: dict[Any, str], otherwise: str | None) -> pd.Categorical:
    """``column.map(names)``, at the cost of a look-up for each distinct value and not each row."""
    codes, values = pd.factorize(column)
    return pd.Categorical([*(names.get(value, otherwise) for value in values), otherwise])[codes]


def _colors(teams: pd.Series) -> pd.Categorical:
    return _recoded(teams, _TEAM_COLORS, "grey")


def _world(episode: Episode, nicks: dict[int, str]) -> World:
    entities, hitboxes = episode.entities, Hitboxes.load()
    # An update that lasts no ticks shares its frame with the next, and is never on screen.
    lasting = entities["duration"] > 0
    is_plane, is_ball = entities["kind"].isin(_PLANES), entities["kind"] == "ball"

    others = entities.loc[lasting & ~is_plane & ~is_ball, [*_PLACEMENT, "kind", "team", "actor"]]
    table, looks = _outlined(others.assign(spin=0), hitboxes)
    table = table.assign(owner=_recoded(table.pop("actor"), nicks, None))
    objects = Sprites("objects", table, looks, details=["kind", "owner"])

    details = ["kind", "carrying", "red_perk", "green_perk", "blue_perk", "stalled"]
    columns = [*_PLACEMENT, *details, *_BARS, "team", "actor", "spin"]
    table, looks = _outlined(entities.loc[lasting & is_plane, columns], hitboxes)
    shares = {f"{name}_share": table[name].astype("float32") / _FULL for name in _BARS}
    table = table.assign(label=_recoded(table["actor"], nicks, None), **shares)
    bars = dict(zip(shares, _BARS.values(), strict=True))
    planes = Sprites("planes", table, looks, bars, [*details, *_BARS])

    carried = is_plane & (entities["carrying"] == "ball")
    table = entities.loc[lasting & (is_ball | carried), ["frame", "duration", "x", "y"]]
    ball_looks = {
        False: Look(hitboxes.polygon("ball"), color="orange"),
        True: Look("circle", 84, "orange", "outline"),
    }
    ball = Sprites("ball", table.assign(look=carried), ball_looks, follow=True)

    outlines = episode.table("obstacles").groupby("obstacle")
    terrain = Polygons("terrain", [corners[["x", "y"]].to_numpy() for _, corners in outlines])
    width, height = episode.meta.get("map_size") or (None, None)
    bounds = (0, 0, width, height) if width and height else None
    return World([terrain, objects, ball, planes], y_up=True, bounds=bounds, view=_SCREEN)


def _outlined(rows: pd.DataFrame, hitboxes: Hitboxes) -> tuple[pd.DataFrame, dict[int, Look]]:
    """The rows with their team's colour and a look for each kind and stored spin."""
    keys = np.full(len(rows), -1)
    looks: dict[int, Look] = {}
    spins = rows["spin"].to_numpy(float, na_value=0)
    for kind, own in rows.groupby("kind", observed=True).indices.items():
        stored, positions = np.unique(hitboxes.nearest_spin(kind, spins[own]), return_inverse=True)
        keys[own] = len(looks) + positions
        for spin in stored:
            corners = hitboxes.polygon(kind, spin)
            looks[len(looks)] = Look(corners, style="outline" if kind in _HOLLOW else "solid")
    return rows.assign(look=keys, color=_colors(rows["team"])), looks


def _scores(episode: Episode, teams: list[int]) -> Iterator[Text]:
    scores = episode.table("scores")
    has_ball = len(scores) or episode.entities["kind"].eq("ball").any()
    for team in sorted({*teams, *scores["team"]}) if has_ball else ():
        own = scores[scores["team"] == team]
        frames, points = [episode.first_frame, *own["frame"]], [0, *own["points"]]
        yield Text(_team_name(team), frames, points, _color(team))


def _scoreboard(episode: Episode, pilots: pd.DataFrame, nicks: dict[int, str]) -> Iterator[Card]:
    """Each pilot's kills, deaths and goals so far, for as long as they are in the game."""
    kills, goals = episode.table("kills"), episode.table("goals")
    earned = ~kills["team_kill"] & (kills["actor"] != kills["target"]).fillna(False)
    tallies = [
        {actor: np.sort(frames) for actor, frames in table.groupby(column)["frame"]}
        for table, column in [(kills[earned], "actor"), (kills, "target"), (goals, "actor")]
    ]

    def line(pilot: Any) -> Text:
        own = [tally.get(pilot.actor, np.empty(0, np.int64)) for tally in tallies]
        frames = np.unique(np.concatenate([[max(pilot.joined, episode.first_frame)], *own]))
        counts = zip(*(np.searchsorted(each, frames, side="right") for each in own), strict=True)
        values: list[str | None] = ["{} / {} / {}".format(*count) for count in counts]
        if pd.isna(pilot.left):
            return Text(nicks[pilot.actor], frames, values)
        before = int(np.searchsorted(frames, pilot.left))
        return Text(nicks[pilot.actor], [*frames[:before], pilot.left], [*values[:before], None])

    for team, members in pilots.groupby("team", dropna=False):
        title = f"{_team_name(team)}: kills / deaths / goals"
        yield Card(title, [line(pilot) for pilot in members.itertuples()], _color(team))


def _events(episode: Episode, nicks: dict[int, str]) -> Iterator[tuple[int, str, str, str]]:
    def name(actor: Any, otherwise: str = "someone") -> str:
        return otherwise if pd.isna(actor) else nicks[actor]

    assists = episode.table("assists").groupby("goal")["actor"].agg(list)
    for goal in episode.table("goals").itertuples():
        text = f"Goal by {name(goal.actor, _team_name(goal.team))}"
        if helpers := ", ".join(map(name, assists.get(goal.goal, []))):
            text += f", with {helpers}"
        yield goal.frame, "goal", text, _color(goal.team)
    for kill in episode.table("kills").itertuples():
        text = f"{name(kill.actor)} killed {'teammate ' * kill.team_kill}{name(kill.target)}"
        yield kill.frame, "kill", f"{name(kill.target)} crashed" if kill.crash else text, "grey"
    events = episode.events
    for chat in events[events["type"] == "chat"].itertuples():
        message = "" if pd.isna(chat.text) else chat.text
        yield chat.frame, "chat", f"{name(chat.actor, 'server')}: {message}", "green"
    for player in episode.table("players").itertuples():
        if player.joined > episode.first_frame:
            yield player.joined, "player", f"{name(player.actor)} joined", "purple"
        if pd.notna(player.left):
            yield player.left, "player", f"{name(player.actor)} left", "purple"
