"""`explain`: a policy's scores in a few plain sentences."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from rltoolkit.bc.evaluation import PRESS_TOLERANCE, cautions, prepared
from rltoolkit.bc.evaluation.heads import head_table
from rltoolkit.bc.evaluation.style import style_table
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.scores import Scored
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.episode import Demos, Episode, count_of, some_of

# A lead in likelihood counts if it is this many nats a step, or else this share of the baseline.
_LEAD_NATS, _LEAD_SHARE = 0.05, 0.05
_FEWEST_CHANGES, _FEWEST_EPISODES = 20, 3
# It is frozen, or jitters, if it changes this many times less, or more, often than the player.
_STYLE_RATIO = 2
# The audit's checks that undo a score, in the order in which to mend them.
_UNDOING = ("late_state", "leak", "copycat", "shared", "shift", "null_feature")


class Explanation(str):
    """Paragraphs, a line each. A notebook shows them without quotes."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(f"<p>{html.escape(line)}</p>" for line in self.splitlines())


def explain(
    policy: Policy,
    data: Dataset | Demos,
    *,
    findings: pd.DataFrame | None = None,
    played: Iterable[Episode] | None = None,
) -> str:
    """Say what a policy's scores on ``data`` support, what they cannot show, and what to try next.

    Args:
        data: as for `evaluate`.
        findings: the table that `audit` gave for its training data.
        played: its rollouts, by which its style is then judged.
    """
    model, examples = prepared(policy, data, {})
    scores = head_table(Scored.of(model, examples), PRESS_TOLERANCE)
    scores = scores.join(style_table(model, examples, played, None))
    unused, scores = scores.index[scores["changes"] == 0].tolist(), scores[scores["changes"] > 0]
    flagged = [] if findings is None else _flagged(findings)
    warned = cautions(model, examples)
    if (episodes := len(examples.episodes())) < _FEWEST_EPISODES:
        warned.append(f"They rest on only {count_of(episodes, 'episode')}, so they are rough.")
    cannot = [
        *[f"The audit flags {' and '.join(flagged)}, so they may mean nothing."] * bool(flagged),
        *warned,
        "No score on recordings shows how well it plays, since there its mistakes never change "
        "what it sees next.",
    ]
    paragraphs = {
        "What the scores support": _supported(scores, unused, played is not None),
        "What they cannot show": cannot,
        "What to try next": _advice(scores, flagged, findings is not None, played is not None),
    }
    return Explanation("\n".join(f"{k}: {' '.join(v)}" for k, v in paragraphs.items()))


def _flagged(findings: pd.DataFrame) -> list[str]:
    named = []
    for check in _UNDOING:
        rows = findings[findings["flagged"] & (findings["check"] == check)]
        if len(rows):
            heads = rows["head"].dropna()
            named.append(check + f" ({some_of(heads)})" * bool(len(heads)))
    return named


def _leads(scores: pd.DataFrame, own: str, baseline: str) -> pd.Series:
    needed = (_LEAD_SHARE * scores[baseline].abs()).clip(upper=_LEAD_NATS)
    return scores[own] < scores[baseline] - needed


def _styles(scores: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The policy's rate of changes over the player's, for the frozen heads and the jittering."""
    ratios = (scores["policy_changes"] / scores["player_changes"])[
        (scores["changes"] >= _FEWEST_CHANGES) & (scores["player_changes"] > 0)
    ]
    return ratios[ratios < 1 / _STYLE_RATIO], ratios[ratios > _STYLE_RATIO]


def _supported(scores: pd.DataFrame, unused: list[str], played: bool) -> Iterator[str]:
    def heads(chosen: Any) -> str:
        return some_of(scores.index[chosen], 6)

    learned = _leads(scores, "nll", "majority_nll")
    if learned.any():
        yield f"From the state alone, it predicts {heads(learned)} better than a constant guess."
    if not learned.all():
        yield f"It has learned little or nothing about {heads(~learned)}."
    ahead = _leads(scores, "nll_with_memory", "repeat_last_nll")
    if ahead.any():
        yield f"With its memory, it predicts {heads(ahead)} better than the last action alone does."
    frozen, jittering = _styles(scores)
    where = "In its rollouts" if played else "Along the recordings"
    for ratios, word in (frozen, "is frozen"), (jittering, "jitters"):
        if len(ratios):
            each = (f"{head} {ratio:.2g} times" for head, ratio in ratios.items())
            yield f"{where} it {word}: it changes {some_of(each)} as often as the player."
    if not (len(frozen) or len(jittering)) and (scores["changes"] >= _FEWEST_CHANGES).any():
        fitted = "" if played else ", though only rollouts can show it freezing"
        yield f"{where} it changes its actions about as often as the player{fitted}."
    if unused:
        yield f"The player never changes {some_of(unused, 8)} here, so those are not judged."


def _advice(scores: pd.DataFrame, flagged: list[str], audited: bool, played: bool) -> Iterator[str]:
    frozen, jittering = _styles(scores)
    if flagged:
        yield "Mend what the audit flags, as its details say, and train again."
        return
    if not audited:
        yield "Run audit(train, val), which finds faults in the data that flatter these scores."
    if len(frozen):
        yield "A frozen clone often has too short a delay, or a feature that echoes its action."
    elif len(jittering):
        yield "A jittering clone often needs more epochs, for its decoders to learn to hold keys."
    if not _leads(scores, "nll", "majority_nll").all():
        yield "Check that the features show what the player reacts to, and try a longer history."
    if not played:
        yield "Let it play, with rollout(policy, env), beside a random player."
    yield "To see whether more recordings would help, sweep(train, val, {'share': [0.25, 0.5, 1]})."
