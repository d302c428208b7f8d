"""`Policy`: a trained network with all that is needed to play, and its stored form."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from numpy.typing import ArrayLike

from rltoolkit._extras import import_extra
from rltoolkit._files.atomic import StrPath, sole_writer, write_bytes, write_json
from rltoolkit._files.documents import check_replaceable, read_stored_json
from rltoolkit.bc.acting import EpisodeState, act_together, kept_features
from rltoolkit.bc.masks import Mask, penalties_of
from rltoolkit.bc.model import Model
from rltoolkit.bc.network import Body, Network
from rltoolkit.bc.onnx import write_onnx
from rltoolkit.bc.player import Player
from rltoolkit.bc.playing import moved_on
from rltoolkit.bc.sampling import Sampling
from rltoolkit.bc.scaling import Scaling
from rltoolkit.bc.scores import predictions
from rltoolkit.bc.training_data import TrainingData
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.named_columns import in_order_of
from rltoolkit.dataset.probe import seeded
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError
from rltoolkit.spec import Spec

FORMAT_VERSION = 2
_DOCUMENT = "policy.json"
_PLAYER = "player/"


class Policy:
    """A cloned player. Get one from `clone` or `load_policy`.

    Attributes:
        spec: the features and heads that it was trained on, with their version and rate.
        delay, history: as in its dataset.
        network: the torch module, from unscaled (B, history, D) to every head's outputs. It sees
            the state alone. The decoders that play by default also see their own last actions.
    """

    def __init__(
        self,
        spec: Spec,
        delay: int,
        history: int,
        network: Network,
        trained_on: TrainingData,
        player: Player | None = None,
    ) -> None:
        self.spec, self.delay, self.history = spec, delay, history
        self.network = network.cpu().eval()
        self._player = (player or Player(spec, history, network, None)).cpu().eval()
        self._trained_on = trained_on
        self._widths = spec.width, spec.full_width
        self._random = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Forget the last episode. ``seed`` makes sampled actions repeatable."""
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._episode = EpisodeState(model_of(self), self._random)

    def act(
        self, observation: ArrayLike, *, sample: bool | None = None, mask: Mask | None = None
    ) -> Any:
        """The input to apply now, decided on the observation of ``delay`` calls ago, or the first.

        The result is an int for a single head of classes, and otherwise a new array with an entry
        a head.

        Args:
            observation: one unscaled state, with or without the omitted groups.
            sample: None plays in the policy's own way. False gives the network's likeliest input
                for the state alone, and True draws from the network's distribution.
            mask: the classes that this result may have, as booleans: for some heads by name, for
                each head in turn, or in one array for all heads side by side.
        """
        state = self._state(observation)
        penalties = None if mask is None else penalties_of(mask, self.network.heads)
        (action,) = act_together(model_of(self), [self._episode], state[None], sample, penalties)
        return int(action[0]) if self.network.heads.discrete and len(action) == 1 else action

    def probabilities(self, observation: ArrayLike) -> dict[str, np.ndarray]:
        """For each head of classes, by name, the network's probabilities from the state alone.

        ``observation`` is a state, which follows those that `act` has seen, or (history, D) states.
        They are for the input ``delay`` steps later. The policy is left as it was.
        """
        states = np.asarray(in_order_of(self.spec, observation), np.float32)
        if self.history > 1 and states.size in np.multiply(self.history, self._widths):
            window = np.array([list(map(self._state, states.reshape(self.history, -1)))])
        else:
            window = moved_on(self._episode.window, self._state(states), self.history)[None]
        with torch.inference_mode():
            outputs = self.network(torch.from_numpy(window))[0]
        return {
            head.name: outputs[place].softmax(dim=0).numpy()
            for head, place in zip(self.spec.heads, self.network.heads.places, strict=True)
            if head.discrete
        }

    def _state(self, observation: ArrayLike) -> np.ndarray:
        state = np.asarray(in_order_of(self.spec, observation), np.float32).reshape(1, -1)
        return kept_features(self.spec, state)[0]

    def predict(self, source: Episode | Dataset, actor: Any = None) -> pd.DataFrame:
        """What it would have done, beside what the player did, for all actors or one.

        A row an example and head: ``episode``, ``frame`` (of the input), ``actor``, ``head``,
        ``human`` and ``policy`` (classes or values), ``likelihood`` (of the human's input, with 1
        the best possible) and ``probabilities`` (an array; None for a continuous head).
        """
        return predictions(model_of(self), source, actor)

    def save(self, path: StrPath) -> None:
        """Write a folder of ``policy.json`` and safetensors weights, replacing an earlier one."""
        folder = Path(path).expanduser()
        document, weights = self._stored()
        # The document goes last and names its weights, so a crash leaves one policy or the other.
        name = document["weights"]
        with sole_writer(folder):
            check_replaceable(folder / _DOCUMENT, "rltoolkit-policy")
            write_bytes(folder / name, weights)
            write_json(folder / _DOCUMENT, document)
            for earlier in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
                if earlier.name != name:
                    with suppress(PermissionError):  # It is open on Windows, and goes next time.
                        earlier.unlink()

    def _stored(self) -> tuple[dict[str, Any], bytes]:
        weights = self._weights()
        document = {
            "format": "rltoolkit-policy",
            "version": FORMAT_VERSION,
            "weights": f"weights-{_digest(weights)}.safetensors",
            "delay": self.delay,
            "history": self.history,
            "spec": self.spec.to_json(),
            "network": self.network.recipe,
            "decoders": self._player.recipe,
            "sampling": dataclasses.asdict(self._player.sampling),
            **self._trained_on.to_json(),
        }
        return document, weights

    def _weights(self) -> bytes:
        tensors = self.network.state_dict()
        if self._player.recipe is not None:
            tensors |= self._player.state_dict(prefix=_PLAYER)
        return safetensors.torch.save(plain_tensors(tensors))

    def to_onnx(self, path: StrPath, *, player: bool = False) -> None:
        """Write the network, scaling included, for onnxruntime. Needs the ``onnx`` extra.

        With ``player`` it is all that `act` does by default: history, delay, memory and sampling.
        """
        write_onnx(model_of(self), path, player)

    def to_ppo(self, env: Any, **options: Any) -> Any:
        """A Stable-Baselines3 PPO that starts as its network. Needs the ``sb3`` extra.

        Args:
            env: an environment, its id, or a vector of them, which is many times quicker.
            kl_coef: the weight in the loss of the KL divergence from the clone. 0 sets it free.
            warmup: for how many steps only the critic learns. By default, a fifth of the first
                ``learn``, up to 40,000.
            options: any others go to ``PPO``. docs/reinforcement.md has the defaults.
        """
        import_extra("stable_baselines3", "sb3")
        from rltoolkit.bc.ppo import warm_start

        return warm_start(model_of(self), self._stored(), env, **options)

    @staticmethod
    def from_ppo(model: Any) -> Policy:
        """A new policy with all that the PPO from `to_ppo` has learned so far.

        It plays keys in the clone's own way, with its memory and sampling, steered by the new
        network. It plays continuous heads as that network's mean. ``sample=True`` plays as PPO did.
        """
        import_extra("stable_baselines3", "sb3")
        from rltoolkit.bc import ppo

        clone = _assembled(*ppo.stored_clone(model))
        ppo.teach(model, model_of(clone))
        clone.reset()
        return clone

    def __repr__(self) -> str:
        heads = ", ".join(head.name for head in self.spec.heads)
        size = sum(parameter.numel() for parameter in self._player.parameters())
        return (
            f"<Policy {self.spec.game}: {self.spec.width} features to ({heads}), "
            f"delay {self.delay}, history {self.history}, {size:,} parameters, "
            f"sampling: {self._player.sampling.describe(self.network.heads)}>"
        )


def _digest(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()[:12]


def model_of(policy: Policy) -> Model:
    """The form in which the rest of the package reads a policy."""
    if not isinstance(policy, Policy):
        raise TypeError(
            f"This takes a Policy, such as run.policy or load_policy(path), not a "
            f"{type(policy).__name__}."
        )
    parts = policy.network, policy._player, policy._trained_on
    return Model(policy.spec, policy.delay, policy.history, *parts)


def fingerprint_of(policy: Policy) -> str:
    """The same as in the name of its stored weights."""
    return _digest(policy._weights())


def plain_tensors(state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Copies on the CPU that share no memory, as safetensors requires."""
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in state.items()}


def stored_scaling(folder: Path) -> Scaling | None:
    """That of the policy in ``folder``, if there is one: a resumed run must keep its own."""
    if not (folder / _DOCUMENT).exists():
        return None
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-policy", FORMAT_VERSION)
    return Scaling(**document["network"]["scaling"])


def _read_stored(folder: Path, tries: int = 10) -> tuple[dict[str, Any], bytes]:
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-policy", FORMAT_VERSION)
    try:
        return document, (folder / Path(document["weights"]).name).read_bytes()
    except FileNotFoundError:  # Another process may just have saved a later policy.
        if tries > 1:
            return _read_stored(folder, tries - 1)
        raise


def _assembled(document: Mapping[str, Any], weights: bytes, network: Network) -> Policy:
    """``network`` has the right shape, and is given its weights here."""
    spec, history = Spec.from_json(document["spec"]), document["history"]
    tensors = safetensors.torch.load(weights)
    of_player = {n[len(_PLAYER) :]: tensors.pop(n) for n in [*tensors] if n.startswith(_PLAYER)}
    player = None
    if decoders := document.get("decoders"):  # Version 1 has none.
        with seeded(0):
            player = Player(spec, history, copy.deepcopy(network), decoders)
        player.use(Sampling(**document["sampling"])).load_state_dict(of_player)
    network.load_state_dict(tensors)
    trained_on = TrainingData.from_json(document)
    return Policy(spec, document["delay"], history, network, trained_on, player)


def load_policy(path: StrPath, *, network: Body | None = None) -> Policy:
    """Open what `Policy.save` wrote, or a run's best policy.

    Code is never stored, so a policy with your own module needs the same ``network`` again.
    """
    folder = Path(path).expanduser()
    if folder.name == _DOCUMENT:
        folder = folder.parent
    elif not (folder / _DOCUMENT).exists() and (folder / "best").is_dir():
        folder /= "best"
    try:
        document, weights = _read_stored(folder)
        recipe, spec = document["network"], Spec.from_json(document["spec"])
        body = network if recipe["body"] == "custom" else recipe["body"]
        if body is None:
            remedy = "Pass the same module again: load_policy(path, network=...)."
            raise FormatError(folder, "network", "it was trained with a module of your own", remedy)
        scaling, history = Scaling(**recipe["scaling"]), document["history"]
        with seeded(0):
            built = Network(spec, history, scaling, recipe["ranges"], body, recipe["hidden"])
        return _assembled(document, weights, built)
    except (KeyError, TypeError, OSError, RuntimeError, safetensors.SafetensorError) as error:
        what = f"the policy is incomplete or does not fit its network ({error!r})"
        raise FormatError(folder, "weights", what, "Copy the whole folder again.") from error
