"""`evaluate`: a policy's scores on recorded play, beside the baselines that expose a copycat."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, get_args

import pandas as pd

from rltoolkit.bc.evaluation import breakdowns
from rltoolkit.bc.evaluation.heads import head_table
from rltoolkit.bc.evaluation.reliability import calibration_table
from rltoolkit.bc.evaluation.style import style_table
from rltoolkit.bc.policy import Policy, checked_policy
from rltoolkit.bc.scores import Scored, check_fit, featurized_for_scores
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.episode import Demos, Episode, count_of, some_of
from rltoolkit.errors import DataWarning

Breakdown = Literal["head", "episode", "actor", "class", "group", "moment", "calibration", "style"]
PRESS_TOLERANCE = 3


def evaluate(
    policy: Policy,
    data: Dataset | Demos,
    *,
    by: Breakdown = "head",
    tolerance: int = PRESS_TOLERANCE,
    played: Iterable[Episode] | None = None,
    sample: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Score a policy on play that it was not trained on. docs/scores.md has every column.

    It warns if some of ``data`` was trained on, or is unlike what was.

    Args:
        data: a dataset, or episodes to featurize as the policy's were, with its choice of actors.
        by: what a row is.
            ``"head"``: ``accuracy``, ``nll`` and ``change_accuracy``, each beside its baselines;
            for angles and values, the mean ``error``. The model is given the player's last actions,
            and no guidance. ``habit_nll`` is what those actions alone achieve.
            ``"episode"``, ``"actor"``: each one's accuracy, or error, for each head.
            ``"class"``: each class's ``count``, ``recall`` and ``precision``.
            ``"group"``: how much each head's ``nll`` rises when a feature group is shuffled.
            ``"moment"``: up to 20 worst moments, as in the viewer's lane. Each is a run of
            steps on which it gave the player's action under 20%. Open one with
            ``replay(demos[row.episode], frame=row.frame, actor=row.actor, policy=policy)``.
            ``"calibration"``: a head's ``accuracy`` at each level of its ``confidence``.
            ``"style"``: for each head, how often it changes, how long it is held, how much it
            is used and how long it waits, by the player and by the policy.
        tolerance: by how many steps a press may be early or late.
        played: for ``"style"``, the policy's rollouts. Without them it plays along ``data``.
        sample: for ``"style"`` along ``data``, as for `Policy.act`.
        options: for `featurize`, in place of the policy's own: ``nick=None`` scores everyone.
    """
    if by not in get_args(Breakdown):
        raise ValueError(f"by must be one of {', '.join(get_args(Breakdown))}, not {by!r}.")
    if by != "style" and not (played is None and sample is None):
        raise ValueError("played and sample are for by='style'.")
    if tolerance < 0 or tolerance != int(tolerance):
        raise ValueError(f"tolerance is a whole number of steps, 0 or more, not {tolerance}.")
    dataset = prepared(policy, data, options)
    if by == "style":
        return style_table(policy, dataset, played, sample)
    for caution in cautions(policy, dataset):
        warnings.warn(caution, DataWarning, stacklevel=2)
    if by == "moment":
        return breakdowns.by_moment(policy, dataset)
    tables: dict[str, Callable[[Scored], pd.DataFrame]] = {
        "head": partial(head_table, tolerance=int(tolerance)),
        "episode": breakdowns.by_episode,
        "actor": breakdowns.by_actor,
        "class": breakdowns.by_class,
        "group": breakdowns.by_group,
        "calibration": calibration_table,
    }
    return tables[by](Scored.of(policy, dataset))


def prepared(policy: Policy, data: Any, options: dict[str, Any]) -> Dataset:
    """A dataset that is known to fit the policy."""
    checked_policy(policy)
    if isinstance(data, Dataset) and options:
        raise TypeError(f"{', '.join(options)} would choose among episodes, but this is a dataset.")
    if not isinstance(data, Dataset):
        data = featurized_for_scores(data, like=policy, **options)
    check_fit(policy, data, "this dataset")
    return data


def cautions(policy: Policy, data: Dataset) -> list[str]:
    """Reasons, in sentences, not to take scores on ``data`` at their face value."""
    provenance, found = policy.provenance, []
    if names := provenance.episodes_in(data, policy.network.recipe["scaling"]):
        found.append(
            f"The policy was trained on {count_of(len(names), 'episode')} of these "
            f"({some_of(names, 3)}), which flatters its scores. Score it on other episodes."
        )
    if provenance.profile and (shifts := provenance.profile.shifts(data)):
        found.append(
            f"These features are unlike the training data's: {some_of(shifts, 3, '; ')}. Check "
            "that both come from one build of the game and one recorder."
        )
    return found
