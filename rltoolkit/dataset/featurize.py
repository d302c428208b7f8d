"""`featurize`: from episodes to a `Dataset`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit._files.atomic import StrPath
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.dataset.compatibility import view_options
from rltoolkit.dataset.dataset import Dataset, Delay, check_window, gathered
from rltoolkit.dataset.merging import Featurized, Merger, NobodyChosenError
from rltoolkit.dataset.plain_episodes import featurized_episode, spec_in
from rltoolkit.dataset.resampling import piece_of
from rltoolkit.dataset.selection import described, nicks_in
from rltoolkit.dataset.store import Notes
from rltoolkit.dataset.tracks import added_groups, tracks_of
from rltoolkit.episode import Episode, borrowed
from rltoolkit.errors import DataWarning
from rltoolkit.game import Features, Game, Track, features_at
from rltoolkit.identity import identity_of
from rltoolkit.loading.discovery import Job, rank_of
from rltoolkit.loading.reading import Reading, take_over
from rltoolkit.loading.registry import game_of
from rltoolkit.spec import Spec


def featurize(
    demos: Iterable[Episode] | Episode,
    *,
    delay: Delay = "auto",
    history: int = 1,
    fps: float = 30,
    omit: Collection[str] | None = None,
    continuous: Collection[str] = (),
    feature_version: int | None = None,
    like: Any = None,
    policy_play: bool = False,
    to: StrPath | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Dataset:
    """Turn one game's episodes into examples.

    Args:
        demos: `Demos`, a `scan`, or any episodes. A recording that is among them twice counts once.
        delay: pair each state with the input this many steps later. ``"auto"`` estimates the
            player's reaction time, from all of ``demos``, so from any part later held out too.
        history: how many states make an observation.
        fps: steps a second. Faster recordings are thinned, so all rates train together.
        omit: feature groups to leave out, in place of the game's default; ``()`` keeps all.
        continuous: circular heads to learn as an angle and not as bins, such as ``["aim"]``.
        feature_version: by default, the newest. A stored run needs its own to resume.
        like: a `Policy` or `Dataset` whose settings replace all of those above, and whose
            ``options`` hold unless you give others, such as ``nick=None`` for everyone.
        policy_play: also learn the actions of steps that are marked as a policy's play. With
            ``like``, rollouts that nobody could have corrected need no such word.
        to: a new folder to write to and map into memory. `Dataset.load` opens it again.
        executor: where to do the work, in place of this machine's threads.
        options: the game's own, such as which pilots to learn from. For rollouts in your own
            environment, ``actor`` chooses one agent or a list.
    """
    if isinstance(demos, str | os.PathLike):
        raise TypeError("featurize takes episodes: featurize(load(path)) or featurize(scan(path)).")
    if like is not None:
        delay, history, fps = like.delay, like.history, like.spec.fps
        omit, feature_version = like.spec.omitted, like.spec.version
        continuous = [head.name for head in like.spec.heads if head.kind == "angle"]
        options = {**view_options(like.spec), **options}
    elif not fps > 0:
        raise ValueError(f"fps must be positive, not {fps}.")
    check_window(delay, history)
    omit, spec = None if omit is None else _names(omit), None if like is None else like.spec
    inherited = {} if spec is None else {k: v for k, v in spec.options.items() if k not in options}
    chosen = {**inherited, **options}
    episodes = [demos] if isinstance(demos, Episode) else take_over(demos) or demos
    if like is not None and isinstance(episodes, Collection):
        policy_play |= all(episode.meta.get("unattended") for episode in episodes)
    request = _Request(fps, omit, _names(continuous), chosen, spec, feature_version, policy_play)
    try:
        return _dataset(episodes, request, delay, history, to, executor)
    except NobodyChosenError:
        if not (inherited and isinstance(episodes, Collection)):
            raise
    message = f"Nobody here has {described(inherited)}, as like= does, so that choice was dropped."
    warnings.warn(message, DataWarning, stacklevel=2)
    return _dataset(episodes, replace(request, options=options), delay, history, to, executor)


def _dataset(
    episodes: Iterable[Episode] | Reading,
    request: _Request,
    delay: Delay,
    history: int,
    to: StrPath | None,
    executor: Executor | None,
) -> Dataset:
    merger = Merger(
        request.like, request.options, tells_of_copies=not isinstance(episodes, Reading)
    )
    return gathered(_featurized(episodes, request, executor), merger, delay, history, to)


def _names(given: Collection[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@dataclass(frozen=True)
class _Request:
    fps: float | None
    omit: tuple[str, ...] | None
    continuous: tuple[str, ...]
    options: Mapping[str, Any]
    like: Spec | None
    version: int | None
    policy_play: bool


def _featurized(
    demos: Iterable[Episode] | Reading, request: _Request, executor: Executor | None
) -> Iterator[Featurized]:
    if isinstance(demos, Reading):
        return demos.stream(
            partial(_featurize_read, request), "Featurizing", executor, with_copies=True
        )
    # Each episode's game goes with it, since a worker knows none that was registered here.
    jobs = ((request, game_of(episode), episode) for episode in demos)
    total = len(demos) if isinstance(demos, Collection) else None
    results = ordered_map(_featurize_episode, jobs if total is None else list(jobs), executor)
    return progress(results, "Featurizing", "episode", total)


def _featurize_read(request: _Request, job: Job, episode: Episode) -> Featurized:
    return _featurize_episode((request, job.game_of(episode), episode))


def _featurize_episode(job: tuple[_Request, Game | None, Episode]) -> Featurized:
    request, game, episode = job
    with borrowed(episode) as own:
        result = _featurize_with(request, game, own)
        result.identity = identity_of(own, game)
    result.rank = rank_of(episode) if episode.files else None
    return result


def _featurize_with(request: _Request, game: Game | None, episode: Episode) -> Featurized:
    if spec_in(episode):
        options = set(request.options) - {"actor"}
        if request.like is None and (request.omit or request.continuous or options):
            raise ValueError(f"{episode.name} has no groups, angles or options but actor=.")
        return featurized_episode(episode, request.like, request.options.get("actor"))
    if game is None or game.features is None:
        raise ValueError(
            f"{episode.name} is an episode of {episode.game}, which has no features. Leave it out, "
            "as in load(path, game='ntt'), or use Dataset.from_arrays."
        )
    if episode.fps and request.fps and episode.fps < request.fps:
        raise ValueError(
            f"{episode.name} was recorded at {episode.fps:g} fps, so it has no steps at "
            f"{request.fps:g}. Pass fps={episode.fps:g}, or leave it out with demos.filter."
        )
    features = game.features
    if request.like is not None:
        features = replace(features, added=added_groups(request.like, game))
    if request.like is None or (features.later and request.like.game == episode.game):
        features = features_at(features, request.version)
    result = Featurized(episode.name, _spec_of(episode, features, request))
    choices = []
    for track in tracks_of(episode, features, request.options):
        choices += [[list(offered), taken] for offered, taken in track.choices]
        actions = _actions_of(track, result)
        result.spec = replace(result.spec, view=dict(track.view))
        if track.demonstrated is not None and not request.policy_play:
            # The states stay, since a person who takes over is reacting to them.
            actions[~track.demonstrated] = np.nan
            if not track.demonstrated.any():
                result.only_policy_play = True
                continue
        result.pieces.append(piece_of(track, actions, result.spec, episode))
    nicks = {str(actor): nick for actor, nick in nicks_in(episode).items()}
    result.notes = Notes(nicks, _null_shares(episode, result.spec), choices=choices)
    return result


def _spec_of(episode: Episode, features: Features, request: _Request) -> Spec:
    declared = (*features.groups, *(each.group for each in features.added))
    groups = [group.name for group in declared]
    omit = [g.name for g in declared if not g.default] if request.omit is None else request.omit
    if not set(omit) < set(groups):
        raise ValueError(f"omit must name some, not all, of: {', '.join(groups)}.")
    circular = [head.name for head in features.heads if head.kind in ("circular", "angle")]
    if not set(request.continuous) <= set(circular):
        raise ValueError(
            f"continuous can name only circular heads: {', '.join(circular) or 'none'}."
        )
    heads = tuple(
        replace(head, kind="angle", size=1) if head.name in request.continuous else head
        for head in features.heads
    )
    omitted = tuple(name for name in groups if name in omit)
    fps = request.fps if episode.fps else None
    return Spec(episode.game, features.version, declared, heads, omitted, fps)


def _actions_of(track: Track, result: Featurized) -> np.ndarray:
    inputs = np.empty((len(track.frames), len(result.spec.heads)), np.float32)
    for column, head in enumerate(result.spec.heads):
        values: Any = track.actions[head.name]
        if head.size == 0:
            classes = result.classes.setdefault(column, {})
            values = [np.nan if pd.isna(v) else classes.setdefault(v, len(classes)) for v in values]
        inputs[:, column] = values
        if head.kind == "categorical" and head.size:
            labels = inputs[:, column]
            if ((labels < 0) | (labels >= head.size)).any():
                raise ValueError(f"{result.name}: {head.name} must be from 0 to {head.size - 1}.")
    inputs[np.isinf(inputs)] = np.nan
    return inputs


def _null_shares(episode: Episode, spec: Spec) -> dict[str, float]:
    """By feature, for those that have the name of a column of ``steps`` with nulls."""
    steps, heads = episode.steps, {head.name for head in spec.heads}
    shares = {
        f"{group.name}.{column}": round(float(pd.isna(steps[column].array).mean()), 4)
        for group, _ in spec.layout()
        for column in group.columns
        if not group.slots and column in steps.columns and column not in heads and len(steps)
    }
    return {feature: share for feature, share in shares.items() if share}
