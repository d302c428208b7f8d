"""`audit`: what could make a score look better than the policy is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from rltoolkit.bc.leaks import Leak, find_leaks
from rltoolkit.bc.scores import class_name
from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.dataset import Dataset, examples_of
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.probe import class_maker

#: check, head (None for the whole dataset), flagged, detail
Finding = tuple[str, str | None, bool, str]

_LEAK_SHARPNESS, _ECHO_SHARPNESS, _LEAST_LOWER_BOUND = 0.9, 0.6, 0.5
# Copying pays if the input mostly repeats, and copying makes fewer errors than a constant does.
_STICKY, _COPYING_GAIN = 0.6, 0.8
_MOST_IDLE = 0.05
_RARE_COUNT = 20
_PASSAGE_STEPS, _COPIED_SHARE = 16, 0.5
_CHUNK = 16_384


def audit(train: Dataset, val: Dataset) -> pd.DataFrame:
    """Check a split by measurement, whatever its features are called.

    A row a check and head: ``check``, ``head``, ``flagged``, and a ``detail`` that says what was
    measured and, if flagged, what to do. The checks are ``leak``, ``copycat``, ``duplicate``,
    ``shared``, ``idle``, ``rare_class`` and ``dead_feature``; docs/training.md has their methods.
    """
    check_features(train.spec, val.spec, "val")
    findings = _findings(examples_of(train), examples_of(val))
    return pd.DataFrame(findings, columns=["check", "head", "flagged", "detail"])


def _findings(train: Examples, val: Examples) -> list[Finding]:
    return [
        *_leaks_and_copycats(train, val),
        *_repeated_episodes(train, val),
        _idle(train),
        *_rare_classes(train, val),
        _dead_features(train),
    ]


def _some(names: Iterable[object], most: int = 4) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" * (len(listed) > most))


def _measured(probe: Leak, what: str, advice: str | None) -> str:
    if not probe.changes:
        return f"No feature gives {what} where it changes."
    how = f"right on both sides of {probe.sharpness:.0%} of its {probe.changes:,} changes"
    if advice:
        return f"{what.capitalize()} can be read from {probe.source}: {how}. {advice}"
    return f"The best probe for {what}, on {probe.source}, is {how}."


def _leaks_and_copycats(train: Examples, val: Examples) -> list[Finding]:
    _, classes_of = class_maker(train)
    labels, last = (classes_of(train.actions(after=after)) for after in (train.delay, -1))
    leaks: list[Finding] = []
    copycats: list[Finding] = []
    for column, (label, echo) in enumerate(find_leaks(train, val)):
        head, advice = train.spec.heads[column].name, None
        if label.sharpness >= _LEAK_SHARPNESS and label.lower_bound >= _LEAST_LOWER_BOUND:
            advice = "Unless the player's rule is that plain, drop it or predict the next input."
        leaks.append(("leak", head, bool(advice), _measured(label, "the label", advice)))

        repeats = (labels == last)[:, column].sum() / max((last[:, column] >= 0).sum(), 1)
        majority = np.bincount(labels[:, column]).max() / len(labels)
        worth_copying = repeats >= _STICKY and 1 - repeats < _COPYING_GAIN * (1 - majority)
        # If the label is as easy to read as the last input, the features are simply good.
        echoed = echo.sharpness >= max(_ECHO_SHARPNESS, label.sharpness + 0.1)
        advice = None
        if worth_copying and echoed and echo.lower_bound >= _LEAST_LOWER_BOUND:
            advice = f"Repeating it scores {repeats:.0%}, so a policy will lean on it: drop it."
        copycats.append(("copycat", head, bool(advice), _measured(echo, "the last input", advice)))
    return leaks + copycats


def _passages(data: Examples) -> pd.DataFrame:
    """A digest of each run of a few examples, which chance does not repeat as it may one state."""
    factors = np.random.default_rng(0).integers(1 << 63, size=data.spec.width, dtype=np.uint64)
    chunks = (data.states(slice(at, at + _CHUNK)) for at in range(0, len(data), _CHUNK))
    states = np.concatenate([chunk.view(np.uint32) @ (factors | np.uint64(1)) for chunk in chunks])
    ends = np.flatnonzero(data.stretch_ends())
    last = ends[np.searchsorted(ends, np.arange(len(data)))]
    digests = np.zeros(len(data), np.uint64)
    for offset in range(_PASSAGE_STEPS):
        digests = digests * factors[0] + states[np.minimum(np.arange(len(data)) + offset, last)]
    return pd.DataFrame({"digest": digests, "episode": data.episode_numbers}).drop_duplicates()


def _repeated_episodes(train: Examples, val: Examples) -> Iterator[Finding]:
    def mostly(copied: pd.Series, passages: pd.DataFrame, data: Examples) -> list[str]:
        shares = copied.groupby(passages["episode"]).mean()
        return [data.store.episode_names[n] for n in shares.index[shares > _COPIED_SHARE]]

    trained, held_out = _passages(train), _passages(val)
    copies = [
        name
        for passages, data in ((trained, train), (held_out, val))
        for name in mostly(passages["digest"].duplicated(), passages, data)
    ]
    detail = f"{_some(copies)}: the same play as another episode. Remove the copies."
    yield "duplicate", None, bool(copies), detail if copies else "No episode repeats another."
    shared = mostly(held_out["digest"].isin(trained["digest"]), held_out, val)
    detail = f"{_some(shared)}: held out, yet trained on too. Remove the copies, then split again."
    yield "shared", None, bool(shared), detail if shared else "No held-out episode is trained on."


def _idle(train: Examples) -> Finding:
    share = float(train.idle().mean())
    advice = " They inflate accuracy. Drop them with .trim_idle()." * (share > _MOST_IDLE)
    return "idle", None, bool(advice), f"{share:.1%} of the examples are menus or idle.{advice}"


def _rare_classes(train: Examples, val: Examples) -> Iterator[Finding]:
    for head, trained, held_out in zip(
        train.spec.heads, train.labels().T, val.labels().T, strict=True
    ):
        if not head.discrete:
            continue
        counts = np.bincount(trained.astype(int), minlength=head.size)
        used = np.union1d(trained, held_out).astype(int)
        if len(used) == 1:
            detail = f"It is always {class_name(head, used[0])}, so ignore this head's score."
            yield "rare_class", head.name, head.size > 1, detail
        elif rare := [
            f"{class_name(head, n)} ({counts[n]})" for n in used if counts[n] < _RARE_COUNT
        ]:
            detail = f"Few examples of {_some(rare)}. Record more, or try class_weights='balanced'."
            yield "rare_class", head.name, True, detail
        else:
            detail = f"The rarest class in use has {counts[used].min():,} examples."
            yield "rare_class", head.name, False, detail


def _dead_features(train: Examples) -> Finding:
    first, varies = train.states(slice(1))[0], np.zeros(train.spec.width, bool)
    for at in range(0, len(train), _CHUNK):
        varies |= (train.states(slice(at, at + _CHUNK)) != first).any(axis=0)
    dead = []
    for group, place in train.spec.layout():
        alive = varies[place].reshape(-1, len(group.columns)).any(axis=0)
        alive[0] |= bool(group.slots and alive.any())  # A set may be full throughout.
        constant = [f"{group.name}.{c}" for c, a in zip(group.columns, alive, strict=True) if not a]
        dead += constant if alive.any() else [f"all of {group.name}"]
    detail = (
        f"These never vary, so training ignores them: {_some(dead)}. Check that they should not."
    )
    return "dead_feature", None, bool(dead), detail if dead else "Every feature varies."
