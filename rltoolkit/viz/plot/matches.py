"""`kills`, `score` and `possession`: how a match went."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from rltoolkit.episode import Episode
from rltoolkit.scene import Scene, Text
from rltoolkit.viz.actors import colors_in, names_in
from rltoolkit.viz.packing import floats
from rltoolkit.viz.plot import clock, sources, style

_MOST_PLAYERS, _MOST_LINES = 16, 8
# Keys of the rows and columns that are no one player. A player's key starts with a letter.
_OTHERS, _NO_PLAYER = "~others", "~no player"


def kills(source: sources.Episodes | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Who killed whom. "No player" stands for a crash, or for the game's own enemies.

    Args:
        source: episodes, whose players are matched by account, or else by nick; or a table with
            ``killer``, ``victim`` and perhaps ``kills``, such as an `Index` query gives.

    Past 16 players, the least involved share a row and a column.
    """
    if isinstance(source, pd.DataFrame):
        pairs, names, title = *_pairs_of_table(source), "Kills"
    else:
        seen = sources.OnePass(source)
        found = [_pairs_of_episode(episode) for episode in seen]
        names = {key: name for _, each in found for key, name in each.items()}
        pairs = pd.concat([each for each, _ in found]) if found else pd.DataFrame({"kills": []})
        title = seen.title
    if not pairs["kills"].sum():
        return style.nothing(style.axes(ax, 6, 2), title, "No kills were recorded.")
    roles = ("killer", "victim")
    involved = (
        pd.concat(pairs.groupby(role)["kills"].sum() for role in roles).groupby(level=0).sum()
    )
    busiest = involved.drop(_NO_PLAYER, errors="ignore").nlargest(_MOST_PLAYERS).index
    if not isinstance(source, pd.DataFrame) and seen.count == 1:
        busiest = pd.Index([key for key in names if key in busiest])  # Team by team.
    kept = [*busiest, _NO_PLAYER]
    groups = [pairs[role].where(pairs[role].isin(kept), _OTHERS).to_numpy() for role in roles]
    matrix = pairs["kills"].groupby(groups).sum().unstack(fill_value=0)
    rows, columns = (
        [*busiest, *(key for key in (_OTHERS, _NO_PLAYER) if key in axis)] for axis in matrix.axes
    )
    counts = matrix.reindex(index=rows, columns=columns, fill_value=0).to_numpy(float)

    ax = style.axes(ax, max(2.6 + 0.42 * len(columns), 5), 1.9 + 0.34 * len(rows))
    style.matrix(ax, counts, [[f"{n:,.0f}" if n else "" for n in row] for row in counts])
    labels = {**names, _OTHERS: "other players", _NO_PLAYER: "no player"}
    killers, victims = (
        [f"{style.plain(labels[key], 18)} ({total:,.0f})" for key, total in zip(*each, strict=True)]
        for each in ((rows, counts.sum(axis=1)), (columns, counts.sum(axis=0)))
    )
    ax.set_yticks(range(len(rows)), killers)
    ax.set_xticks(range(len(columns)), victims, rotation=40, ha="right", rotation_mode="anchor")
    ax.set(ylabel="killer (kills)", xlabel="victim (deaths)")
    return style.finish(ax, title)


def _pairs_of_table(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    if not {"killer", "victim"} <= set(table.columns):
        raise ValueError(
            "A table of kills needs the columns killer and victim, and may have kills."
        )
    keys = {
        role: ("nick " + table[role].astype("string")).fillna(_NO_PLAYER)
        for role in ("killer", "victim")
    }
    pairs = pd.DataFrame({**keys, "kills": floats(table["kills"]) if "kills" in table else 1})
    return pairs, {key: key.removeprefix("nick ") for role in keys for key in keys[role].unique()}


def _pairs_of_episode(episode: Episode) -> tuple[pd.DataFrame, dict[str, str]]:
    """``killer``, ``victim`` and ``kills``, and a name for each of their keys, team by team."""
    events, nicks = episode.events, names_in(episode)
    rows = events[events["type"].isin(["kill"])]
    # Deaths have events of their own in a game whose enemies are not actors.
    if rows["target"].isna().all():
        rows = events[events["type"].isin(["kill", "death"])]
    amounts = pd.Series(floats(rows["amount"]) if "amount" in rows else 1.0, rows.index).fillna(1)
    sums = amounts.groupby([rows["actor"], rows["target"]], dropna=False, observed=True).sum()
    keys: dict[Any, str] = {}
    if nicks:
        players = episode.table("players") if "players" in episode.table_names else pd.DataFrame()
        if "actor" not in players:
            players = pd.DataFrame({"actor": list(nicks)})
        for player in players.sort_values("team" if "team" in players else "actor").itertuples():
            known = pd.notna(account := getattr(player, "account", None))
            nick = nicks.get(player.actor, player.actor)
            keys[player.actor] = f"account {account}" if known else f"nick {nick}"
    for actor in (each for pair in sums.index for each in pair if pd.notna(each)):
        keys.setdefault(actor, f"actor {actor}")
    pairs = [
        (*(_NO_PLAYER if pd.isna(actor) else keys[actor] for actor in pair), count)
        for pair, count in sums.items()
    ]
    names = {key: nicks.get(actor, key) for actor, key in keys.items()}
    return pd.DataFrame(pairs, columns=["killer", "victim", "kills"]), names


def score(episode: Episode, *, ax: Axes | None = None) -> Axes:
    """The score over time. The x values are frames.

    It is each team's points where there is a ``scores`` table; else the ``score`` column of
    ``steps``; else each actor's reward so far.
    """
    scene = sources.opening_scene(episode)
    lines, unit = _score_lines(episode, scene)
    ax, title = style.axes(ax), sources.title_of(episode)
    handles, labels = [], []
    for position, line in enumerate(lines):
        frames, values = clock.held(line.frames, line.values, clock.extent(episode)[1])
        if len(known := values[~np.isnan(values)]):
            look: Any = {"color": style.color(line.color), "linestyle": style.DASHES[position % 4]}
            handles += ax.plot(frames, values, drawstyle="steps-post", linewidth=1.8, **look)
            labels.append(f"{style.plain(line.label, 24)}: {round(known[-1], 2):,.10g}")
    if not handles:
        return style.nothing(ax, title, "No score was recorded.")
    style.legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    clock.time_axis(ax, episode, scene.unit)
    if unit == "points":
        ax.set_ylim(top=max(ax.get_ylim()[1], 1))
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_ylabel(unit)
    ax.grid(axis="y", color=style.color("line"))
    return style.finish(ax, title)


def _score_lines(episode: Episode, scene: Scene) -> tuple[list[Text], str]:
    if "scores" in episode.table_names:
        # The viewer's headline has the teams' names and colours, and those that never scored.
        teams = [item for item in scene.headline if np.isfinite(floats(item.values)).any()]
        return teams or [
            Text(f"team {team}", rows["frame"], rows["points"], style.HUES[n % 8])
            for n, (team, rows) in enumerate(episode.table("scores").groupby("team"))
        ], "points"
    steps, colors, lines = episode.steps, colors_in(episode), []
    column = "score" if "score" in steps else "reward"
    by_actor = steps[["frame", column]].groupby(steps["actor"], observed=True)
    for actor, rows in itertools.islice(by_actor, _MOST_LINES):
        rows = rows.sort_values("frame", kind="stable")
        values = floats(rows[column])
        if column == "reward" and np.isfinite(values).any():
            values = np.nancumsum(values)
        name = scene.actors.get(actor, f"actor {actor}")
        lines.append(Text(name, rows["frame"], values, colors[actor]))
    return lines, "points" if column == "score" else "reward so far"


def possession(episode: Episode, *, ax: Axes | None = None) -> Axes:
    """Who held the ball when, with each player's and team's share of the time it was held.

    It needs a ``possession`` table. The x values are frames.
    """
    scene, title = sources.opening_scene(episode), sources.title_of(episode)
    spans = episode.table("possession") if "possession" in episode.table_names else pd.DataFrame()
    if spans.empty or not (total := spans["duration"].sum()):
        return style.nothing(style.axes(ax, 6, 2), title, "No possession was recorded.")
    sides = spans["team"] if "team" in spans else pd.Series("all", spans.index)
    teams = {
        team: (f"team {team}" if pd.notna(team) else "no team", style.HUES[n % 8])
        for n, team in enumerate(sides.drop_duplicates().sort_values())
    }
    # The viewer has a team's colour on its lane, and its name in that colour in the headline.
    headline = {item.color: item.label for item in scene.headline}
    for table in (lane.spans for lane in scene.lanes if {"team", "color"} <= set(lane.spans)):
        for team, color in table[["team", "color"]].dropna().drop_duplicates().to_numpy():
            if team in teams:
                teams[team] = (headline.get(color, teams[team][0]), color)

    names = {**names_in(episode), **scene.actors}
    carriers = spans["actor"].map(lambda actor: names.get(actor, f"actor {actor}"))
    first, end = clock.extent(episode)
    ax = style.axes(ax, 8, 1.2 + 0.26 * min(carriers.nunique(), 2 * _MOST_PLAYERS))
    labels: list[str] = []
    handles, shares = [], []
    for team, (name, color) in teams.items():
        own = spans[(sides.isna() if pd.isna(team) else sides.isin([team])).to_numpy()]
        held = own["duration"].groupby(carriers).sum().nlargest(_MOST_PLAYERS)
        for carrier, frames in held.items():
            rows = own[carriers[own.index] == carrier]
            bars = clock.merged(floats(rows["frame"]), floats(rows["duration"]), end - first)
            ax.broken_barh(
                bars.tolist(), (len(labels) - 0.35, 0.7), color=style.color(color), lw=0.4
            )
            labels.append(f"{style.plain(carrier, 18)} ({frames / total:.0%})")
        ax.axhline(len(labels) - 0.5, color=style.color("line"), linewidth=0.8)
        handles.append(Patch(color=style.color(color)))
        shares.append(f"{style.plain(name, 18)}: {own['duration'].sum() / total:.0%}")
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_ylim(len(labels) - 0.5, -0.5)
    style.legend(ax, handles, shares, loc="upper left", bbox_to_anchor=(1, 1))
    clock.time_axis(ax, episode, scene.unit)
    return style.finish(ax, f"{title}: the ball was held {total / (end - first):.0%} of the time")
