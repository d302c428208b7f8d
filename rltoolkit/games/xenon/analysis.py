"""What happened in a campaign, as tables. Each function takes the episode that `load` gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.games.xenon.describe import describe
from rltoolkit.games.xenon.evidence import (
    check_campaign,
    level_spans,
    occurrences,
    plain_rows,
    thresholds_of,
    unlogged,
    warn_if_null,
    with_levels,
)
from rltoolkit.games.xenon.keys import EVENT_KEYS, listed
from rltoolkit.games.xenon.monitoring import cash_direction


def timeline(run: Episode) -> pd.DataFrame:
    """Every recorded event in frame order: ``frame``, ``level``, ``type`` and ``text``."""
    check_campaign(run)
    events = with_levels(run, run.events)
    texts = [
        describe(event["meaning"] or event["type"] or "unnamed event", event)
        for event in plain_rows(events[["type", "meaning", *EVENT_KEYS]])
    ]
    return events[["frame", "level", "type"]].assign(text=pd.array(texts, "string"))


def hits(run: Episode) -> pd.DataFrame:
    """A row for each time that the ship took damage."""
    events = occurrences(run, "damage")
    # A loss may be logged as a negative change.
    amounts = events["damage"].fillna(events["delta"].astype("float64")).abs()
    amounts = amounts.fillna(events["health_before"] - events["health"])
    warn_if_null(run, amounts, "damage events do not say how much", "damage")
    sources = events["source"].fillna("unknown")
    return events[["frame", "level"]].assign(source=sources, damage=amounts)


def damage(run: Episode, by: str | Sequence[str] = ("level", "source")) -> pd.DataFrame:
    """Damage taken: the ``by`` columns (of level, source and frame), ``hits`` and ``damage``.

    A total is null if the size of any of its hits is unknown.
    """
    groups = [by] if isinstance(by, str) else list(by)
    if not groups or not set(groups) <= {"level", "source", "frame"}:
        raise ValueError(f"by is {by!r}; choose from 'level', 'source' and 'frame'.")
    amounts = hits(run).groupby(groups, dropna=False)["damage"]
    total = amounts.sum().where(amounts.count() == amounts.size())
    return pd.DataFrame({"hits": amounts.size(), "damage": total}).reset_index()


def lives(run: Episode) -> pd.DataFrame:
    """A row a life.

    Columns: ``start_frame``, ``end_frame``, ``lost`` (false for one that outlasted the run), the
    ``level`` in which it ended, ``lives_left``, and ``last_hit``, the source of its last damage.
    """
    events = occurrences(run, "life_lost", "damage")
    start: int | None = run.first_frame
    rows, last_hit = [], None
    for event in plain_rows(events[["frame", "level", "meaning", "lives", "source"]]):
        last_hit = event["source"] or (None if event["meaning"] == "damage" else last_hit)
        if event["meaning"] == "life_lost":
            rows.append((start, event["frame"], True, event["level"], event["lives"], last_hit))
            start, last_hit = None if event["frame"] is None else event["frame"] + 1, None
    end = run.first_frame + run.frames - 1
    if (start is None or start <= end) and not (rows and rows[-1][4] == 0):
        levels = level_spans(run)["level"]
        counts = run.steps.get("lives", pd.Series()).dropna()
        left = counts.iloc[-1] if len(counts) else rows[-1][4] if rows else None
        rows.append((start, end, False, levels.iloc[-1] if len(levels) else None, left, last_hit))
    types = {"start_frame": "Int64", "end_frame": "Int64", "lost": "bool", "level": "Int64"}
    return _table(rows, {**types, "lives_left": "Int64", "last_hit": "string"})


def boss_sections(run: Episode) -> pd.DataFrame:
    """A row for each meeting with a boss.

    Columns: ``level``, ``start_frame`` (its detection), ``end_frame``, ``completed`` (the shop was
    reached), and ``checkpoint``, the latest playable one before it. An uncompleted section ends
    with its level, or with the run.
    """
    events = occurrences(run, "boss_detected", "boss_section_completed")
    spans = level_spans(run)
    rows: list[list] = []
    for event in plain_rows(
        events[["frame", "level", "meaning", "start_frame"]].dropna(subset="frame")
    ):
        frame, level = event["frame"], event["level"]
        is_open = bool(rows) and not rows[-1][3] and frame <= rows[-1][2]
        if event["meaning"] == "boss_section_completed":
            if not is_open:
                rows.append([level, event["start_frame"], frame, True])
            rows[-1][2:] = frame, True
        elif not is_open:
            ends = spans["end_frame"][spans["end_frame"] >= frame]
            rows.append([level, frame, min(ends, default=run.first_frame + run.frames - 1), False])
    types = {"level": "Int64", "start_frame": "Int64", "end_frame": "Int64", "completed": "bool"}
    table = _table(rows, types)
    return table.assign(checkpoint=playable_before(run, table["start_frame"]))


def wall_stalls(run: Episode) -> pd.DataFrame:
    """A row a stall.

    Columns: ``frame`` (its detection), ``level``, ``start_frame``, ``x`` and ``y`` (world pixels),
    ``checkpoint``, the latest playable one before it began, and ``end_frame``, its last wall
    contact. That is null unless the trace has the ship's position and its contacts.
    """
    stalls = occurrences(run, "wall_stall")[["frame", "level", "start_frame", "x", "y"]]
    saves = playable_before(run, stalls["start_frame"].fillna(stalls["frame"]))
    return stalls.assign(checkpoint=saves, end_frame=_stall_ends(run, stalls["frame"]))


def _stall_ends(run: Episode, detections: pd.Series) -> pd.Series:
    """For each, the last wall contact before the ship leaves the monitor's range of motion."""
    steps, limits = run.steps, thresholds_of(run)
    ends = pd.Series(pd.NA, detections.index, "Int64")
    if detections.empty or not {"x", "y", "wall_contact"} <= set(steps.columns):
        return ends
    window = steps[["x", "y"]].astype(float).rolling(limits.stall_frames)
    stuck = (window.max() - window.min() <= limits.stall_pixels).all(axis=1).to_numpy()
    frames = steps["frame"].to_numpy("int64")
    free, contacts = frames[~stuck], frames[steps["wall_contact"].to_numpy(bool, na_value=False)]
    for row, detected in detections[detections.isin(frames)].items():
        escape = free[free > detected].min(initial=frames.max() + 1)
        ends[row] = contacts[contacts < escape].max(initial=detected)
    return ends


def shop_ledger(run: Episode) -> pd.DataFrame:
    """A row a transaction.

    Columns: ``frame``, ``level``, ``action``, ``item``, ``item_type``, ``cash_before``,
    ``cash_after``, ``delta``, ``confirmed`` (as recorded), ``wrong_direction`` (a purchase raised
    the cash or a sale lowered it), and ``flagged``: unconfirmed, the wrong way, or with no change.
    """
    ledger = occurrences(run, "shop_transaction")
    delta = (ledger["cash_after"] - ledger["cash_before"]).fillna(ledger["delta"])
    expected = pd.array([cash_direction(action) for action in ledger["action"]], "Int64")
    warn_if_null(run, delta, "transactions do not say how the cash changed", "cash_after")
    warn_if_null(run, pd.Series(expected), "transactions are neither sale nor purchase", "action")
    wrong = delta * expected < 0
    fine = ledger["confirmed"].fillna(delta * expected > 0) & ~(wrong | (delta == 0)).fillna(False)
    columns = ["frame", "level", "action", "item", "item_type", "cash_before", "cash_after"]
    return ledger[columns].assign(
        delta=delta,
        confirmed=ledger["confirmed"],
        wrong_direction=wrong,
        flagged=~fine.fillna(False).astype("bool"),
    )


def checkpoints(run: Episode) -> pd.DataFrame:
    """A row a save, in frame order.

    Columns: ``frame``, ``level``, ``label``, ``playable`` (not in a shop, loading or dying),
    ``path`` (within the run's folder), ``present`` (the file is here), ``vbl``, ``health`` and
    ``lives``. ``run.table("checkpoints")`` also has the sidecars and the index's other keys.
    """
    check_campaign(run)
    columns = ["frame", "level", "label", "playable", "path", "present", "vbl", "health", "lives"]
    return with_levels(run, run.table("checkpoints"))[columns]


def resumable_saves(run: Episode) -> pd.DataFrame:
    """Those that are here and playable, and were not made while the ship was stuck."""
    saves = run.table("checkpoints").dropna(subset=["frame", "path"])
    stalls = pd.concat([t[t["meaning"].isin(["wall_stall"])] for t in (run.events, unlogged(run))])
    stalls = stalls.dropna(subset="frame").reset_index(drop=True)
    starts = stalls["start_frame"].fillna(stalls["frame"])
    for span in zip(starts, _stall_ends(run, stalls["frame"]).fillna(stalls["frame"]), strict=True):
        saves = saves[~saves["frame"].between(*span) | saves["label"].isin(["start"])]
    return saves[saves["playable"] & saves["present"]]


def playable_before(run: Episode, frames: pd.Series) -> pd.Series:
    """For each frame, the path of the latest earlier one of `resumable_saves`."""
    saves = resumable_saves(run)
    # The starting save was made before the first row, whose frame it carries.
    made = saves["frame"].to_numpy("int64") - (saves["label"] == "start").to_numpy(
        bool, False, False
    )
    wanted = pd.array(frames, "Int64").to_numpy("int64", na_value=np.iinfo("int64").min)
    latest = np.searchsorted(made, wanted, side="left") - 1
    return pd.Series(saves["path"].array.take(latest, allow_fill=True), frames.index, "string")


def checkpoint_before(
    run: Episode, moment: int | Literal["boss", "shop"], *, level: int | None = None
) -> str | None:
    """The latest playable save before a frame, or before the first boss or shop of ``level``.

    Saves made in a wall stall are passed over. With no level, it is the run's last boss or shop.
    The result is a path within the run's folder, or None if there is no such save.
    """
    check_campaign(run)
    if isinstance(moment, str):
        if moment not in ("boss", "shop"):
            raise ValueError(f"moment is {moment!r}; give a frame number, 'boss' or 'shop'.")
        met = occurrences(run, "boss_detected" if moment == "boss" else "shop_entered")
        frames = met["frame"][-1:] if level is None else met["frame"][met["level"] == level]
        if frames.empty:
            where = "" if level is None else f" in level {level}"
            raise ValueError(
                f"{run.name} met no {moment}{where}. Levels with one: {listed(met['level'])}."
            )
        moment = frames.iloc[0]
    path = playable_before(run, pd.Series([moment])).iloc[0]
    return None if pd.isna(path) else path


def completion(run: Episode) -> pd.Series:
    """Whether the run truly finished: ``finished``, ``stop_reason`` and the ending's three frames.

    It finished only if the final shop was selected, then opened, and level 1 then had an active
    player again. The stop reason alone does not show that. ``finished`` is None while the run has
    no ``driver-result.json``.
    """
    check_campaign(run)
    verdict = {key: run.meta[key] for key in ("finished", "stop_reason")}
    return pd.Series({**verdict, **run.meta["completion"]}, dtype=object, name=run.name)


def _table(rows: Sequence[Sequence], types: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
