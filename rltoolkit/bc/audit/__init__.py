"""`audit`: what could make a score look better than the policy is."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rltoolkit.bc.audit.features import feature_findings
from rltoolkit.bc.audit.finding import Finding
from rltoolkit.bc.audit.late_state import find_effects
from rltoolkit.bc.audit.leaks import Leak, find_leaks
from rltoolkit.bc.provenance.passages import Passages, probe_positions, signatures
from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.dataset import Dataset, checked_dataset
from rltoolkit.dataset.outliers import centres_and_spreads
from rltoolkit.dataset.probe import class_maker
from rltoolkit.episode import count_of, some_of

_LEAK_SHARPNESS, _ECHO_SHARPNESS = 0.9, 0.6
# A skipped frame's action is sometimes the last step's, and sometimes already the next's.
_EARLY = (0.15, 0.85)
# Copying pays if the action mostly repeats, and copying makes fewer errors than a constant does.
_STICKY, _COPYING_GAIN = 0.6, 0.8
_LEAST_EFFECT = 0.05
_MOST_IDLE = 0.05
_RARE_COUNT = 20
_SCALING_ROWS, _PROBES, _COPIED_SHARE = 20_000, 10_000, 0.5


def audit(train: Dataset, val: Dataset) -> pd.DataFrame:
    """Check a split by measurement, whatever its features are called.

    A row a check and head: ``check``, ``head``, ``flagged``, and a ``detail`` that says what was
    measured and, if flagged, what to do. The checks are ``leak``, ``copycat``, ``late_state``,
    ``duplicate``, ``shared``, ``shift``, ``outlier``, ``null_feature``, ``dead_feature``, ``idle``
    and ``rare_class``; docs/scores.md has their methods.
    """
    check_features(train.spec, val.spec, "val")
    findings = _findings(checked_dataset(train), checked_dataset(val))
    return pd.DataFrame(findings, columns=list(Finding._fields))


def _findings(train: Dataset, val: Dataset) -> list[Finding]:
    probes = find_leaks(train, val)
    return [
        *_leaks_and_copycats(train, probes),
        *_late_states(train, probes),
        *_repeated_episodes(train, val),
        _idle(train),
        *_rare_classes(train, val),
        *feature_findings(train, val),
    ]


def _measured(probe: Leak, what: str, advice: str | None) -> str:
    if not probe.changes:
        return f"No feature gives {what} where it changes."
    how = f"right on both sides of {probe.sharpness:.0%} of its {probe.changes:,} changes"
    if advice:
        return f"{what.capitalize()} can be read from {probe.source}: {how}. {advice}"
    return f"The best probe for {what}, on {probe.source}, is {how}."


def _between_steps(skipped: Leak) -> bool:
    return skipped.at_least(_LEAK_SHARPNESS) and _EARLY[0] < skipped.early < _EARLY[1]


def _leaks_and_copycats(train: Dataset, probes: list[tuple[Leak, ...]]) -> list[Finding]:
    _, classes_of = class_maker(train)
    labels, last = (classes_of(train.actions(after=after)) for after in (train.delay, -1))
    leaks, copycats = [], []
    for column, (label, echo, skipped) in enumerate(probes):
        head = train.spec.heads[column].name
        given, before = (each[labels[:, column] >= 0, column] for each in (labels, last))
        repeats = (given == before).sum() / max((before >= 0).sum(), 1)
        majority = np.bincount(given).max(initial=0) / max(len(given), 1)
        worth_copying = repeats >= _STICKY and 1 - repeats < _COPYING_GAIN * (1 - majority)
        copying = f"Repeating it scores {repeats:.0%}, so a policy will lean on it: drop it."
        leak = _measured(label, "the label", None), False
        copycat = _measured(echo, "the last action", None), False
        if label.at_least(_LEAK_SHARPNESS):
            advice = "Unless the player's rule is that plain, drop it or predict the next action."
            leak = _measured(label, "the label", advice), True
        elif _between_steps(skipped):
            what = "the action on a frame between two steps"
            if not train.delay:
                advice = f"At {skipped.early:.0%} of them it is already the label: drop it."
                leak = _measured(skipped, what, advice), True
            if worth_copying:
                copycat = _measured(skipped, what, copying), True
        # If the label is as easy to read as the last action, the features are simply good.
        if worth_copying and echo.at_least(max(_ECHO_SHARPNESS, label.sharpness + 0.1)):
            copycat = _measured(echo, "the last action", copying), True
        leaks.append(Finding("leak", head, leak[1], leak[0]))
        copycats.append(Finding("copycat", head, copycat[1], copycat[0]))
    return leaks + copycats


def _late_states(train: Dataset, probes: list[tuple[Leak, ...]]) -> Iterator[Finding]:
    for head, effect, (*_, skipped) in zip(
        train.spec.heads, find_effects(train), probes, strict=True
    ):
        # A copy of a skipped frame's action also moves a step early, but that is a leak.
        copied = effect is not None and effect.lag == 1 and _between_steps(skipped)
        if effect is None or effect.explained < _LEAST_EFFECT or copied:
            yield Finding("late_state", head.name, False, "No feature shows its effect sharply.")
            continue
        early = count_of(effect.lag, "step")
        detail = f"Its effect on {effect.feature} follows it, as it should."
        if effect.lag > train.delay:
            detail = (
                f"Its effect on {effect.feature} shows {early} too early: the state was logged "
                f"after the action. Pair state t with action t+{effect.lag}, as with "
                f"delay={effect.lag}, and add the player's reaction time to that."
            )
        elif effect.lag > 0:
            detail = f"Its effect on {effect.feature} shows {early} early, which the delay covers."
        yield Finding("late_state", head.name, effect.lag > train.delay, detail)


def _repeated_episodes(train: Dataset, val: Dataset) -> Iterator[Finding]:
    centre, spread = centres_and_spreads(train.states(train.spread(_SCALING_ROWS)))
    scale = centre, (spread > 0) / np.maximum(spread, 1e-12)
    trained = Passages(train, *scale)
    copies, shared = [], []
    for data in train, val:
        own = trained if data is train else Passages(data, *scale)
        count = np.clip(_PROBES // len(np.unique(data.episode_numbers)), 8, 32)
        positions = probe_positions(data, count)
        probes = signatures(data, positions.ravel(), *scale).reshape(*positions.shape, -1)
        numbers = data.episode_numbers[positions[:, 0]].tolist()
        holders = {
            n: set(own.episodes_with(each, _COPIED_SHARE).tolist()) - {n}
            for n, each in zip(numbers, probes, strict=True)
        }
        for number, each in zip(numbers, probes, strict=True):
            name = data.store.episode_names[number]
            # Of two that hold one another, the later is the copy.
            if any(other < number or number not in holders[other] for other in holders[number]):
                copies.append(name)
            if data is val and len(trained.episodes_with(each, _COPIED_SHARE)):
                shared.append(name)
    detail = f"{some_of(copies)}: the same play as another episode. Remove the copies."
    yield Finding(
        "duplicate", None, bool(copies), detail if copies else "No episode repeats another."
    )
    detail = (
        f"{some_of(shared)}: held out, yet trained on too. Remove the copies, then split again."
    )
    ours, theirs = (set(data.episodes.get("group", pd.Series()).dropna()) for data in (train, val))
    # With a single group, a split goes by time.
    if (both := ours & theirs) and len(ours | theirs) > 1:
        shared = sorted(both)
        detail = f"These groups are on both sides: {some_of(shared)}. split() keeps them whole."
    yield Finding(
        "shared", None, bool(shared), detail if shared else "No held-out episode is trained on."
    )


def _idle(train: Dataset) -> Finding:
    share = float(train.idle().mean())
    advice = " They inflate accuracy. Drop them with .trim_idle()." * (share > _MOST_IDLE)
    return Finding(
        "idle", None, bool(advice), f"{share:.1%} of the examples are menus or idle.{advice}"
    )


def _rare_classes(train: Dataset, val: Dataset) -> Iterator[Finding]:
    for head, trained, held_out in zip(
        train.spec.heads, train.known_labels(), val.known_labels(), strict=True
    ):
        if not head.discrete:
            continue
        counts = np.bincount(trained.astype(int), minlength=head.size)
        used = np.union1d(trained, held_out).astype(int)
        if len(used) == 1:
            detail = f"Always {head.class_name(used[0])!r}, so its scores mean nothing."
            yield Finding("rare_class", head.name, head.size > 1, detail)
        elif rare := [
            f"{head.class_name(n)} ({counts[n]})" for n in used if counts[n] < _RARE_COUNT
        ]:
            detail = (
                f"Few examples of {some_of(rare)}. Record more, or try class_weights='balanced'."
            )
            yield Finding("rare_class", head.name, True, detail)
        else:
            detail = (
                f"The rarest class in use has {counts[used].min(initial=len(trained)):,} examples."
            )
            yield Finding("rare_class", head.name, False, detail)
