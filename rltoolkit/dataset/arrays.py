"""`Dataset.from_arrays`: from a user's lists to featurized episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces

from rltoolkit.dataset.inference import Hints, source_names, spec_of
from rltoolkit.dataset.labels import as_inputs
from rltoolkit.dataset.mapping import Actions, features_in, labels_in
from rltoolkit.dataset.merging import Featurized
from rltoolkit.dataset.naming import Names, feature_names
from rltoolkit.dataset.spaces import columns_in
from rltoolkit.dataset.store import Notes, Piece, row_chunks
from rltoolkit.dataset.table import Table, has_keys, is_batch_of, is_single, size_of
from rltoolkit.episode import some_of
from rltoolkit.spec import Spec

_ABOUT = ("name", "nick", "group", "terminated")


@dataclass(frozen=True)
class Played:
    """One episode of a user's, with what they have said of it."""

    name: str
    observations: Table
    actions: Table
    rewards: Table | None = None
    nick: str | None = None
    group: str | None = None
    terminated: bool = False


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {place}: {error}") from None


def as_episodes(observations: Any, actions: Any, rewards: Any, hints: Hints) -> list[list[Any]]:
    """A list of each, with an entry an episode, whether they came so or as one bare episode."""
    given = [_held(each) for each in (observations, actions, rewards) if each is not None]
    if _is_one_episode(*given[:2], hints):  # type: ignore[call-arg]
        return [[each] for each in given]
    return list(map(list, given))


def _held(data: Any) -> Any:
    """What can be read only once, such as a generator, as a list."""
    if isinstance(data, Mapping | pd.DataFrame | pd.Series | pd.Categorical | list | tuple):
        return data
    return np.asarray(data) if hasattr(data, "__array__") else list(data)


def _is_one_episode(observations: Any, actions: Any, hints: Hints) -> bool:
    sides = (observations, hints.observation_space), (actions, hints.action_space)
    declared = [(data, space) for data, space in sides if space is not None]
    mappings = isinstance(observations, Mapping) and isinstance(actions, Mapping)
    if mappings and not declared and observations.keys() == actions.keys():
        raise ValueError(
            "The observations and the actions have the same keys. If those name episodes, pass "
            "list(observations.values()) and the like. Otherwise pass observation_space=."
        )
    if any(_is_table(data, space) for data, space in sides):
        return True
    if not (len(observations) and len(actions)):
        return False
    seen, done = firsts = next(iter(observations)), next(iter(actions))
    if any(isinstance(each, pd.DataFrame | pd.Series) and not has_keys(each) for each in firsts):
        return False
    if 0 in map(_depth, firsts) or (
        isinstance(observations, np.ndarray) and _is_grid(observations)
    ):
        return True
    if declared:
        return all(size_of(next(iter(data))) == len(columns_in(space)) for data, space in declared)
    if _depth(seen) > 1 or _depth(done) > 1 or len(set(map(size_of, actions))) > 1:
        return False
    # Even rows of numbers: the steps of one episode, or episodes with one feature and one head.
    lengths = [_lengths(each) for each in firsts]
    if len(lengths[0]) > 1 or len(lengths[1]) > 1 or lengths[0][0] - lengths[1][0] not in (0, 1):
        return True
    if len(actions) > lengths[1][0]:
        raise ValueError(
            f"These may be one episode of {len(actions)} steps, or {len(actions)} episodes with "
            "one feature. For one, pass [observations], [actions]. For many, give each episode's "
            "observations the shape (steps, 1)."
        )
    return False


def _is_table(data: Any, space: spaces.Space | None) -> bool:
    named = isinstance(data, np.ndarray) and data.dtype.names is not None and data.ndim == 1
    return named or isinstance(data, Mapping | pd.DataFrame) or is_batch_of(data, space)


def _is_grid(array: np.ndarray) -> bool:
    return array.ndim == 2 and all(map(is_single, array.flat[:1])) and not array.dtype.names


def _depth(data: Any) -> int:
    """How many axes it has. A mapping with a single number in it can only be a step."""
    if has_keys(data):
        depths = [_depth(data[key]) for key in data.keys()]  # noqa: SIM118
        return 0 if 0 in depths else max(depths, default=0)
    if is_single(data):
        return 0
    first: Any = next(iter(data), [])
    return 2 if has_keys(first) or not is_single(first) else 1


def _lengths(data: Any) -> list[int]:
    if not isinstance(data, Mapping):
        return [len(data)]
    return sorted({length for part in data.values() for length in _lengths(part)})


def read_episodes(lists: Sequence[Sequence[Any]], about: Any, hints: Hints) -> list[Played]:
    """``lists`` is what `as_episodes` gave, and ``about`` the user's table of episodes."""
    counts = list(map(len, lists))
    if not counts[0] or len(set(counts)) > 1:
        found = zip(counts, ("observations", "actions", "rewards"), strict=False)
        listed = " and ".join(f"{count} of {what}" for count, what in found)
        raise ValueError(f"Give an array for each episode in every list: there are {listed}.")
    within = hints.observation_space, hints.action_space, None
    episodes = []
    for facts, *parts in zip(_described(about, counts[0]), *lists, strict=True):
        tables: dict[str, Any] = {}
        for what, part, space in zip(
            ("observations", "actions", "rewards"), parts, within, strict=False
        ):
            with _within(f"the {what} of {facts['name']}"):
                tables[what] = Table.of(part, space)
        episodes.append(Played(**facts, **tables))
    return episodes


def _described(about: Any, count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"name": f"episode {number}"} for number in range(count)]
    if about is None:
        return rows
    table = pd.DataFrame(about).rename(columns=lambda label: str(label).strip().lower())
    if len(table) != count or not set(table) <= set(_ABOUT):
        raise ValueError(
            f"episodes takes a row for each of the {count} episodes, with any of "
            f"{', '.join(_ABOUT)}. It has {len(table)} rows, with {some_of(table, 8)}."
        )
    if "terminated" in table and not table["terminated"].dropna().isin([0, 1]).all():
        raise ValueError("In episodes, terminated must be True or False.")
    # A blank cell makes a column of numbers floats, and game 1 would be another than game 1.0.
    for row, said in zip(rows, table.convert_dtypes().to_dict("records"), strict=True):
        row |= {k: bool(v) if k == "terminated" else str(v) for k, v in said.items() if pd.notna(v)}
    if (names := pd.Series([row["name"] for row in rows])).duplicated().any():
        raise ValueError(
            f"Several episodes are named {names[names.duplicated()].iloc[0]!r}. Give each a name "
            "of its own, and the seats of one game the same group."
        )
    return rows


def with_inferred_spec(episodes: list[Played], hints: Hints) -> tuple[list[Played], Spec]:
    """The episodes with their columns in one order, and what those are."""
    names = source_names(
        [e.observations for e in episodes], hints.observation_space, hints.names, "x"
    )
    heads = source_names([e.actions for e in episodes], hints.action_space, hints.heads, "action")
    ordered = []
    for each in episodes:
        if len(each.actions):
            with _within(f"the observations of {each.name}"):
                observations = _just(each.observations, names, "x", hints.observation_space)
            with _within(f"the actions of {each.name}"):
                actions = _just(each.actions, heads, "action", hints.action_space)
            each = replace(each, observations=observations, actions=actions)
        ordered.append(each)
    if not (filled := [each for each in ordered if len(each.actions)]):
        raise ValueError("Every episode is empty. Give at least one step.")
    tables = [each.observations for each in filled], [each.actions for each in filled]
    spec = spec_of(*tables, names, heads, hints)
    return [_by_position(each) for each in ordered], spec


def _just(table: Table, names: Names, stem: str, space: spaces.Space | None) -> Table:
    """Further columns are left out only where a space has said which count."""
    chosen = table.select(names, stem)
    if len(chosen.keys) != len(names) or (space is None and len(table.keys) != len(names)):
        raise ValueError(
            f"They have {len(table.keys)} columns ({some_of(table.names(stem), 8)}), not "
            f"{len(names)} ({some_of(names, 8)}). Give every episode the same."
        )
    return chosen


def _by_position(episode: Played) -> Played:
    observations, actions = (
        replace(table, keys=[()] * len(table.keys), unordered=False)
        for table in (episode.observations, episode.actions)
    )
    return replace(episode, observations=observations, actions=actions)


def featurized_arrays(episodes: list[Played], spec: Spec) -> Iterator[Featurized]:
    Actions(spec)  # Words may not fit the space that was given.
    return (featurized(episode, spec) for episode in episodes)


def featurized(episode: Played, spec: Spec) -> Featurized:
    """Its columns are matched to the spec's by name, and its rows by their pandas index."""
    actor = 0 if episode.nick is None else episode.nick
    notes = Notes({} if episode.nick is None else {episode.nick: episode.nick}, group=episode.group)
    result, seen, done = (
        Featurized(episode.name, spec, notes),
        episode.observations,
        episode.actions,
    )
    with _within(episode.name):
        places = _rows(seen, done, "actions")
        if not len(done):
            return result
        steps = len(done) if isinstance(places, slice) else len(seen)
        runs = [run[:steps] for run in features_in(seen, spec)]
        if (width := sum(run.shape[1] for run in runs)) != spec.width:
            raise ValueError(f"There are {width} features, not {spec.width}: {spec!r}.")
        _check_finite(runs, feature_names(spec))
        inputs = np.full((steps, len(spec.heads)), np.nan, np.float32)
        inputs[places] = as_inputs(labels_in(done, spec), spec.heads)
        rewards = _rewards(episode, steps)
    frames = np.arange(steps)
    terminal = (frames == steps - 1) & episode.terminated
    never = np.zeros(steps, bool)
    result.pieces.append(Piece(runs, inputs, rewards, frames, never, frames == 0, terminal, actor))
    return result


def _rows(observations: Table, other: Table, what: str) -> Any:
    """The step that each row of ``other`` belongs to. A slice if they simply run in order."""
    seen, own = observations.index, other.index
    if seen is None or own is None or own.equals(seen[: len(own)]):
        if len(observations) - len(other) not in (0, 1):
            raise ValueError(
                f"There are {len(observations)} observations and {len(other)} {what}, which must "
                "be as many, but for one final observation."
            )
        return slice(len(other))
    if seen.is_unique and own.is_unique and (places := seen.get_indexer(own)).min() >= 0:
        return places
    raise ValueError(
        f"The pandas index of the {what} has rows that the observations' lacks, or repeats some. "
        "Take both from one table, or pass .to_numpy() to pair them by position."
    )


def _rewards(episode: Played, steps: int) -> np.ndarray:
    rewards = np.zeros(len(episode.observations), np.float32)
    if (given := episode.rewards) is None:
        return rewards[:steps]
    places = _rows(episode.observations, given, "rewards")
    short = isinstance(places, slice) and len(given) != steps
    if short or len(given.keys) != 1 or not isinstance(given.blocks[0], np.ndarray):
        raise ValueError(f"The rewards must be a number for each of the {steps} steps.")
    rewards[places] = np.nan_to_num(given.blocks[0][:, 0])
    return rewards[:steps]


def _check_finite(runs: list[np.ndarray], names: Names) -> None:
    for start, chunk in row_chunks(runs):
        if not (finite := np.isfinite(chunk)).all():
            step, column = np.argwhere(~finite)[0]
            raise ValueError(
                f"At step {start + step}, {names[column]} is blank or not finite. Fill it in, or "
                "cut the episode there."
            )
