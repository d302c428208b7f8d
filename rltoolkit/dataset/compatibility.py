"""Whether features are those that a policy was trained on."""

from __future__ import annotations

from typing import Any

from rltoolkit.dataset.naming import ARRAYS, named_like
from rltoolkit.spec import Spec


def view_options(spec: Spec) -> dict[str, Any]:
    """The options of a game's ``tracks`` that show the world as ``spec`` was shown it."""
    return {name: value for name, value in spec.view.items() if value != "mixed"}


def check_features(trained: Spec, offered: Spec, what: str, *, live: bool = False) -> None:
    """Refuse features that a policy was not trained on. A ``live`` game offers every group."""
    offered = named_like(trained, offered)
    if offered.names != trained.names and sorted(offered.names) == sorted(trained.names):
        raise ValueError(
            f"The policy's features are in another order in {what}. Make it with like=, as in "
            "Dataset.from_arrays(..., like=policy), which matches DataFrames' columns by name."
        )
    expected, found = _facts(trained), _facts(offered)
    more = [group.name for group in trained.groups[len(offered.groups) :]]
    if more and trained.game == offered.game:
        raise ValueError(
            f"The policy was trained with the features {', '.join(more)}, which {what} lacks. "
            "Code is never stored, so add them again first: register(game.with_group(...))."
        )
    if live:
        found["omitted groups"] = trained.omitted
    for mine, theirs in zip(trained.heads, offered.heads, strict=False):
        if trained.game == ARRAYS and theirs.size < mine.size:  # They may lack the highest class.
            found[f"size of {theirs.name}"] = mine.size
    for name, value in expected.items():
        if value not in ("mixed", found.get(name)):
            raise ValueError(
                f"The policy was trained on other features than {what} has: its {name} is "
                f"{value!r}, not {found.get(name)!r}. Pass like=policy to featurize or "
                "from_arrays, with recordings of the same kind, or train a new policy."
            )


def _facts(spec: Spec) -> dict[str, Any]:
    return {
        "game": spec.game,
        "feature version": spec.version,
        "number of features": spec.full_width,
        "groups": [(group.name, group.slots, group.columns) for group in spec.groups],
        "omitted groups": spec.omitted,
        "heads": [(head.name, head.kind, head.labels, head.start) for head in spec.heads],
        **{f"size of {head.name}": head.size for head in spec.heads},
        **spec.view,
    }
