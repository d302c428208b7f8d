"""What a policy remembers of its training data, so that its scores can be put in context."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rltoolkit.bc.provenance import passages
from rltoolkit.bc.provenance.baselines import Baseline, fit_baselines, mean_direction
from rltoolkit.bc.provenance.preferences import fit_preferences
from rltoolkit.bc.provenance.shift import Profile
from rltoolkit.dataset.dataset import Dataset

_PROBES, _MOST_EPISODES, _FOUND_SHARE = 8, 1000, 0.7
_PASSAGES_SHAPE = (-1, _PROBES, passages.WIDTH)


@dataclass(frozen=True, eq=False)
class Provenance:
    """As JSON values but for ``signatures``. A migrated policy may have only ``commonest``.

    Attributes:
        commonest: each head's best constant: its commonest class, median or mean direction.
        signatures: (episodes, probes, width), of a few passages from up to 1,000 episodes.
        preferences: the log-odds of each option that a menu offered the player.
    """

    commonest: list[float]
    baselines: list[Baseline] | None = None
    profile: Profile | None = None
    signatures: np.ndarray = field(default_factory=lambda: np.zeros((0, *_PASSAGES_SHAPE[1:])))
    preferences: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: Dataset, scaling: Mapping[str, Any], earlier: Provenance | None
    ) -> Provenance:
        """``scaling`` is the network's, and ``earlier`` that of the policy that is fine-tuned."""
        positions = passages.probe_positions(data, _PROBES, _MOST_EPISODES).ravel()
        found = passages.signatures(data, positions, scaling["centre"], scaling["gain"])
        found = found.reshape(_PASSAGES_SHAPE)
        if earlier is not None:
            found = np.unique(np.concatenate([earlier.signatures, found]), axis=0)
        notes = (data.store.notes[n] for n in np.unique(data.store.episodes[data.rows]))
        preferences = fit_preferences([choice for note in notes for choice in note.choices])
        preferences = (earlier.preferences if earlier else {}) | preferences
        return cls(_commonest(data), fit_baselines(data), Profile.fit(data), found, preferences)

    def episodes_in(self, data: Dataset, scaling: Mapping[str, Any]) -> list[str]:
        """The names, in ``data``, of episodes that were trained on."""
        if not len(self.signatures):
            return []
        searched = passages.Passages(data, scaling["centre"], scaling["gain"])
        numbers = [searched.episodes_with(probes, _FOUND_SHARE) for probes in self.signatures]
        return [data.store.episode_names[number] for number in np.unique(np.concatenate(numbers))]

    def to_json(self) -> dict[str, Any]:
        """Keys of ``policy.json``."""
        return {
            "commonest": self.commonest,
            "baselines": self.baselines,
            "profile": self.profile and vars(self.profile),
            "passages": base64.b64encode(self.signatures.astype("<f4").tobytes()).decode(),
            "preferences": self.preferences,
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Provenance:
        found = np.frombuffer(base64.b64decode(document["passages"]), "<f4")
        profile = document["profile"] and Profile(**document["profile"])
        return cls(
            document["commonest"],
            document["baselines"],
            profile,
            found.reshape(_PASSAGES_SHAPE),
            document["preferences"],
        )


def _commonest(data: Dataset) -> list[float]:
    guesses = []
    for head, labels in zip(data.spec.heads, data.known_labels(), strict=True):
        if head.discrete:
            guesses.append(float(np.bincount(labels.astype(int), minlength=1).argmax()))
        else:
            guesses.append(
                mean_direction(labels) if head.kind == "angle" else float(np.median(labels))
            )
    return guesses
