"""`explain`: a policy's scores in a few plain sentences."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator

import pandas as pd

from rltoolkit.bc.evaluation import PRESS_TOLERANCE, cautions, prepared
from rltoolkit.bc.evaluation.breakdowns import rise_when_shuffled
from rltoolkit.bc.evaluation.heads import head_table
from rltoolkit.bc.evaluation.style import style_table
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.scores import Scored
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.episode import Demos, Episode, count_of, some_of

# A lead in likelihood counts if it is this share of the baseline, kept within these nats a step.
_LEAD_SHARE, _LEAD_NATS = 0.05, (0.005, 0.05)
_FEWEST_CHANGES, _FEWEST_EPISODES = 20, 3
# It is frozen, or jitters, if it changes this many times less, or more, often than the player.
_STYLE_RATIO = 2
# It also freezes if, in a state that is held still, it waits this many times as long.
_WAIT_RATIO = 1.75
_HIGH_GUIDANCE = 3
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
    dataset = prepared(policy, data, {})
    scored = Scored.of(policy, dataset)
    scores = head_table(scored, PRESS_TOLERANCE)
    scores["learned"] = _uses_the_state(scored, scores)
    scores = scores.join(style_table(policy, dataset, played, None))
    unused, scores = scores.index[scores["changes"] == 0].tolist(), scores[scores["changes"] > 0]
    flagged = [] if findings is None else _flagged(findings)
    warned = cautions(policy, dataset)
    if (episodes := len(dataset.episodes)) < _FEWEST_EPISODES:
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
        "What to try next": _advice(
            policy, scores, flagged, findings is not None, played is not None
        ),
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


def _uses_the_state(scored: Scored, scores: pd.DataFrame) -> pd.Series:
    """By head, whether it does better than the same policy on the wrong states.

    The habit would be an unfair rival: a model that has learned its examples by heart is too sure
    of itself, and may lose to the habit for that alone.
    """
    blind = scores["nll"] + rise_when_shuffled(scored, slice(None))
    return scores["nll"] < blind - (_LEAD_SHARE * blind.abs()).clip(*_LEAD_NATS)


def _styles(scores: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The policy's figure over the player's, for heads that are still, jitter or wait."""
    scores = scores[(scores["changes"] >= _FEWEST_CHANGES) & (scores["player_changes"] > 0)]
    rates, waits = (scores[f"policy_{m}"] / scores[f"player_{m}"] for m in ("changes", "wait"))
    return rates[rates < 1 / _STYLE_RATIO], rates[rates > _STYLE_RATIO], waits[waits > _WAIT_RATIO]


def _supported(scores: pd.DataFrame, unused: list[str], played: bool) -> Iterator[str]:
    def times(ratios: pd.Series) -> str:
        return some_of(f"{head} {ratio:.2g} times" for head, ratio in ratios.items())

    learned = scores["learned"]
    if learned.any():
        heads = some_of(scores.index[learned], 6)
        yield f"It uses the state: it predicts {heads} better from the right one than a wrong one."
    if (overfitted := learned & (scores["nll"] > scores["habit_nll"])).any():
        yield (
            f"It is too sure of {some_of(scores.index[overfitted], 6)}, where past actions alone "
            "have the better likelihood. That is usual with little data, and it may play well."
        )
    if not learned.all():
        yield f"The state tells it little or nothing about {some_of(scores.index[~learned], 6)}."
    still, jittering, waiting = _styles(scores)
    where = "In its rollouts" if played else "Along the recordings"
    for ratios, word in (still, "is frozen"), (jittering, "jitters"):
        if len(ratios):
            yield f"{where} it {word}: it changes {times(ratios)} as often as the player."
    if len(waiting):
        yield (
            "It is likely to freeze in play: in states that the player answered, it leaves "
            f"{times(waiting)} as long as they did."
        )
    elif not (len(still) or len(jittering)) and (scores["changes"] >= _FEWEST_CHANGES).any():
        yield (
            f"{where} it changes its actions about as often as the player, and states that are "
            "held still show no sign of freezing."
        )
    if unused:
        yield f"The player never changes {some_of(unused, 8)} here, so those are not judged."


def _why_frozen(policy: Policy) -> str:
    if not policy.model.has_habit:
        return "The likely cause is that it has no habit to be guided against. Clone it again."
    if policy.guidance > _HIGH_GUIDANCE:
        return (
            f"The likely cause is its guidance of {policy.guidance:g}, which can turn a pause into "
            "a stop. Lower policy.guidance."
        )
    if echoes := [g.name for g, _ in policy.spec.layout() if not g.default]:
        return f"The likely cause is {some_of(echoes)}, which echoes its last action. Omit it."
    return (
        "The likely cause is a feature that echoes its last action, such as its own velocity, with "
        f"a delay ({policy.delay}) that is too short to hide it. Omit that, or raise the delay."
    )


def _advice(
    policy: Policy, scores: pd.DataFrame, flagged: list[str], audited: bool, played: bool
) -> Iterator[str]:
    still, jittering, waiting = _styles(scores)
    if flagged:
        yield "Mend what the audit flags, as its details say, and train again."
        return
    if len(still) or len(waiting):
        yield _why_frozen(policy)
    elif len(jittering):
        yield "A jittering clone often needs more epochs, to learn to hold its keys."
    if not audited:
        yield "Run audit(train, val), which finds faults in the data that flatter these scores."
    if not scores["learned"].all():
        yield "Check that the features show what the player reacts to, and try a longer history."
    if not played:
        yield "Let it play, with rollout(policy, env), beside a random player."
    yield "To see whether more recordings would help, sweep(train, val, {'share': [0.25, 0.5, 1]})."
