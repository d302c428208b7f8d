"""`Policy`: a trained network with all that is needed to play, and its stored form."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from numpy.typing import ArrayLike

from rltoolkit._files.atomic import StrPath, write_bytes, write_json
from rltoolkit._files.documents import read_stored_json
from rltoolkit.bc.network import Body, Network, Scaling
from rltoolkit.dataset.arrays import ARRAYS
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.probe import seeded
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError
from rltoolkit.spec import Spec

FORMAT_VERSION = 1
_DOCUMENT = "policy.json"
_BATCH = 2048


class Policy:
    """A cloned player. Get one from `clone` or `load_policy`.

    Attributes:
        spec: the features and heads that it was trained on, with their version and rate.
        delay, history: as in its dataset.
        network: the torch module, from unscaled (B, history, D) to every head's outputs.
    """

    def __init__(
        self, spec: Spec, delay: int, history: int, network: Network, commonest: Sequence[float]
    ) -> None:
        self.spec, self.delay, self.history = spec, delay, history
        self.network = network.cpu().eval()
        # Each head's commonest input in training, or its mean: the majority baseline.
        self._commonest = list(commonest)
        self._width, self._full_width = spec.width, spec.full_width
        self._random = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Forget the last episode. ``seed`` makes sampled actions repeatable."""
        self._window: np.ndarray | None = None
        self._decided: deque[Any] = deque()
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def act(self, observation: ArrayLike, *, sample: bool = False) -> Any:
        """The input to apply now: the decision made ``delay`` calls ago, or else the first.

        ``observation`` is one unscaled state, with or without the omitted groups. The result is
        an int for a single head of classes, and otherwise an array with an entry a head.
        """
        state = np.asarray(observation, np.float32).reshape(-1)
        if len(state) != self._width:
            if len(state) != self._full_width:
                raise ValueError(
                    f"This policy takes {self._width} features, not {len(state)}: {self.spec!r}."
                )
            state = state[self.spec.kept_columns]
        if self._window is None:
            self._window = np.tile(state, (1, self.history, 1))
        else:
            self._window[0, :-1] = self._window[0, 1:]
            self._window[0, -1] = state
        with torch.inference_mode():
            outputs = self.network(torch.from_numpy(self._window)).numpy()
        heads = self.network.heads
        action = heads.choose(outputs, self._random if sample else None)[0]
        self._decided.append(int(action[0]) if heads.discrete and len(action) == 1 else action)
        return self._decided.popleft() if len(self._decided) > self.delay else self._decided[0]

    def predict(self, source: Episode | Dataset, actor: Any = None) -> pd.DataFrame:
        """What it would have done, beside what the player did, for all actors or one.

        A row an example and head: ``episode``, ``frame`` (of the input), ``actor``, ``head``,
        ``human`` and ``policy`` (classes or values), ``likelihood`` (of the human's input, with 1
        the best possible) and ``probabilities`` (an array; None for a continuous head).
        """
        from rltoolkit.bc.evaluation import predictions

        return predictions(self, source, actor)

    def save(self, path: StrPath) -> None:
        """Write a folder of ``policy.json`` and safetensors weights, replacing an earlier one."""
        folder = Path(path).expanduser()
        weights = safetensors.torch.save(plain_tensors(self.network.state_dict()))
        # The document goes last and names its weights, so a crash leaves one policy or the other.
        name = f"weights-{hashlib.sha256(weights).hexdigest()[:12]}.safetensors"
        write_bytes(folder / name, weights)
        document = {
            "format": "rltoolkit-policy",
            "version": FORMAT_VERSION,
            "weights": name,
            "delay": self.delay,
            "history": self.history,
            "commonest": self._commonest,
            "spec": self.spec.to_json(),
            "network": self.network.recipe,
        }
        write_json(folder / _DOCUMENT, document)
        for earlier in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
            if earlier.name != name:
                earlier.unlink()

    def to_onnx(self, path: StrPath) -> None:
        """Write the network, scaling included, for onnxruntime. Needs the ``onnx`` extra."""
        from rltoolkit.bc.onnx import write_onnx

        write_onnx(self, path)

    def to_ppo(self, env: Any, **options: Any) -> Any:
        """A Stable-Baselines3 PPO that starts as this policy. Needs the ``sb3`` extra."""
        from rltoolkit._extras import import_extra

        import_extra("stable_baselines3", "sb3")
        from rltoolkit.bc.ppo import warm_start

        return warm_start(self, env, **options)

    def _outputs(self, data: Dataset) -> torch.Tensor:
        """(N, outputs) for every example."""
        check_features(self.spec, data.spec, "this dataset")
        if (data.delay, data.history, data.spec.fps or self.spec.fps) != (
            self.delay,
            self.history,
            self.spec.fps,
        ):
            raise ValueError(
                f"The policy has delay {self.delay}, history {self.history} and fps "
                f"{self.spec.fps}, but this dataset {data.delay}, {data.history} and "
                f"{data.spec.fps}. Make it with featurize(demos, like=policy)."
            )
        return outputs_of(self.network, data)

    def __repr__(self) -> str:
        heads = ", ".join(head.name for head in self.spec.heads)
        size = sum(parameter.numel() for parameter in self.network.parameters())
        return (
            f"<Policy {self.spec.game}: {self.spec.width} features to ({heads}), "
            f"delay {self.delay}, history {self.history}, {size:,} parameters>"
        )


def outputs_of(network: Network, data: Dataset) -> torch.Tensor:
    """(N, outputs) on the network's device."""
    device = next(network.parameters()).device
    size = max(_BATCH // data.history, 1)
    batches = (data._windows(slice(at, at + size)) for at in range(0, len(data), size))
    with torch.no_grad():
        return torch.cat([network(torch.from_numpy(batch).to(device)) for batch in batches])


def check_features(trained: Spec, offered: Spec, what: str, *, live: bool = False) -> None:
    """Refuse features that a policy was not trained on. A ``live`` game offers every group."""
    expected, found = _facts(trained), _facts(offered)
    if live:
        found["omitted groups"] = trained.omitted
    for mine, theirs in zip(trained.heads, offered.heads, strict=False):
        if trained.game == ARRAYS and theirs.size < mine.size:  # They may lack the highest class.
            found[f"size of {theirs.name}"] = mine.size
    for name, value in expected.items():
        if value not in ("mixed", found.get(name)):
            raise ValueError(
                f"The policy was trained on other features than {what} has: its {name} is "
                f"{value!r}, not {found.get(name)!r}. Use featurize(demos, like=policy) on "
                "recordings of the same kind, or train a new policy."
            )


def _facts(spec: Spec) -> dict[str, Any]:
    return {
        "game": spec.game,
        "feature version": spec.version,
        "number of features": spec.full_width,
        "groups": [(group.name, group.slots, group.columns) for group in spec.groups],
        "omitted groups": spec.omitted,
        "heads": [(head.name, head.kind, head.labels) for head in spec.heads],
        **{f"size of {head.name}": head.size for head in spec.heads},
        **spec.view,
    }


def plain_tensors(state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Copies on the CPU that share no memory, as safetensors requires."""
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in state.items()}


def load_policy(path: StrPath, *, network: Body | None = None) -> Policy:
    """Open what `Policy.save` wrote, or a run's best policy.

    Code is never stored, so a policy with your own module needs the same ``network`` again.
    """
    folder = Path(path).expanduser()
    if folder.name == _DOCUMENT:
        folder = folder.parent
    elif not (folder / _DOCUMENT).exists() and (folder / "best").is_dir():
        folder /= "best"
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-policy", FORMAT_VERSION)
    try:
        recipe, spec = document["network"], Spec.from_json(document["spec"])
        body = network if recipe["body"] == "custom" else recipe["body"]
        if body is None:
            remedy = "Pass the same module again: load_policy(path, network=...)."
            raise FormatError(folder, "network", "it was trained with a module of your own", remedy)
        scaling, history = Scaling(**recipe["scaling"]), document["history"]
        with seeded(0):
            built = Network(spec, history, scaling, recipe["ranges"], body, recipe["hidden"])
        weights = (folder / Path(document["weights"]).name).read_bytes()
        built.load_state_dict(safetensors.torch.load(weights))
        return Policy(spec, document["delay"], history, built, document["commonest"])
    except (KeyError, TypeError, OSError, RuntimeError, safetensors.SafetensorError) as error:
        what = f"the policy is incomplete or does not fit its network ({error!r})"
        raise FormatError(folder, "weights", what, "Copy the whole folder again.") from error
