"""`Policy`: a trained model with all that is needed to play, and its stored form."""

from __future__ import annotations

import copy
import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from rltoolkit._extras import import_extra
from rltoolkit._files.atomic import StrPath, sole_writer, write_bytes, write_json
from rltoolkit._files.documents import check_replaceable, read_stored_json
from rltoolkit.bc import migrate
from rltoolkit.bc.encoder import Scaling
from rltoolkit.bc.masks import Mask, penalties_of
from rltoolkit.bc.model import Model
from rltoolkit.bc.network import Body, Network
from rltoolkit.bc.onnx import write_onnx
from rltoolkit.bc.past import Past, act_together, kept_features
from rltoolkit.bc.provenance import Provenance
from rltoolkit.bc.scores import predictions
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.mapping import Actions, observation_space_of, state_in
from rltoolkit.dataset.probe import seeded
from rltoolkit.episode import Episode, count_of
from rltoolkit.errors import FormatError
from rltoolkit.spec import Spec

FORMAT_VERSION = 4
_DOCUMENT = "policy.json"


class Policy:
    """A cloned player. Get one from `clone` or `load_policy`.

    Attributes:
        spec: the features and heads that it was trained on, with their version and rate.
        delay, history: as in its dataset.
        model: the torch module, which sees the state and the policy's own last actions.
        observation_space, action_space: those given to `Dataset.from_arrays`, or else plain ones.
        provenance: what it remembers of its training data.
        past: what it has seen and done in this episode.
    """

    def __init__(
        self,
        spec: Spec,
        delay: int,
        history: int,
        model: Model,
        guidance: float,
        provenance: Provenance,
    ) -> None:
        self.spec, self.delay, self.history = spec, delay, history
        self.model, self.guidance, self.provenance = model.cpu().eval(), guidance, provenance
        self._random, self._actions = np.random.default_rng(), Actions(spec)
        self.observation_space, self.action_space = observation_space_of(spec), self._actions.space
        self.reset()

    @property
    def guidance(self) -> float:
        """How much play strengthens what the state adds to the player's habits.

        0 draws from the model as it was trained. You may change it, and it is saved.
        """
        return self._guidance

    @guidance.setter
    def guidance(self, guidance: float) -> None:
        self._guidance = checked_guidance(guidance)

    @property
    def network(self) -> Network:
        """The part of the model that reads the state. Its own outputs are only a diagnostic."""
        return self.model.network

    @property
    def batchable(self) -> bool:
        """False if `act` or `reset` has been replaced, so that play must call them."""
        stock = (self.act, _ACT), (self.reset, _RESET)
        return all(own == function.__get__(self) for own, function in stock)

    def reset(self, seed: int | None = None) -> None:
        """Forget the last episode. ``seed`` makes its draws repeatable."""
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.past = Past(self, self._random)

    def act(self, observation: Any, *, sample: bool | None = True, mask: Mask | None = None) -> Any:
        """The input to apply now, decided on the observation of ``delay`` calls ago, or the first.

        The result is a member of `action_space`. Unless that was given, it is an int for a single
        head of classes, and otherwise a new array with an entry a head. Words come back as words.

        Args:
            observation: one unscaled state, with or without the omitted groups. A dict or a row of
                a DataFrame is matched by its names.
            sample: False takes the likeliest class, or the median value, in place of a draw.
            mask: the classes that this result may have, as booleans: for some heads by name, for
                each head in turn, or in one array for all heads side by side.
        """
        states = self._numbers(observation)[None]
        penalties = None if mask is None else penalties_of(mask, self.spec.heads)
        (action,) = act_together([self], states, sample, penalties)
        return self._actions(action)

    def probabilities(self, observation: Any) -> dict[str, np.ndarray]:
        """For each head of classes, by name, what the next decision is drawn from.

        That is the decision on ``observation``, which `act` gives ``delay`` steps later. It takes
        the guidance and the policy's memory into account, and leaves the policy as it was.
        ``observation`` is a state, which follows those that `act` has seen, or (history, D) states.
        """
        states = self._numbers(observation)
        whole = self.history * self.spec.width, self.history * self.spec.full_width
        count = self.history if states.size in whole else 1
        states = kept_features(self.spec, states.reshape(count, -1))
        ahead = self.past.ahead(self.model, self.guidance, states[-1])
        windows = states[None] if count == self.history else ahead.windows
        with torch.inference_mode():
            given = torch.tensor(windows), torch.tensor(ahead.memory)
            chances = self.model.chances(*given, self.guidance)
        return {self.spec.heads[column].name: each[0].numpy() for column, each in chances.items()}

    @property
    def preferences(self) -> pd.Series:
        """The log-odds of each option that a menu offered the player, favourite first."""
        return pd.Series(self.provenance.preferences, dtype=float).sort_values(ascending=False)

    def choose(self, options: Sequence[str]) -> int:
        """The position of one of a menu's ``options``, drawn by `preferences` with the guidance.

        An option that the player was never offered has log-odds 0, so with none it is at random.
        """
        odds = np.array([self.provenance.preferences.get(option, 0.0) for option in options])
        return int(np.argmax((1 + self.guidance) * odds + self._random.gumbel(size=len(odds))))

    def _numbers(self, observation: Any) -> np.ndarray:
        return state_in(observation, self.spec, self.observation_space)

    def predict(self, source: Episode | Dataset, actor: Any = None) -> pd.DataFrame:
        """What it would have done after the recorded past, for all actors or one.

        A row an example and head: ``episode``, ``frame`` (of the input), ``actor``, ``head``,
        ``human`` and ``policy`` (the likeliest class or the median value), ``likelihood`` (of the
        human's input, with 1 the best possible) and ``probabilities`` (what it would draw from, as
        an array; None for a continuous head).
        """
        return predictions(self, source, actor)

    def save(self, path: StrPath) -> None:
        """Write a folder of ``policy.json`` and safetensors weights, replacing an earlier one."""
        folder, weights = Path(path).expanduser(), _weights(self.model)
        # The document goes last and names its weights, so a crash leaves one policy or the other.
        name = f"weights-{_digest(weights)}.safetensors"
        with sole_writer(folder):
            check_replaceable(folder / _DOCUMENT, "rltoolkit-policy")
            write_bytes(folder / name, weights)
            write_json(folder / _DOCUMENT, {**_document(self), "weights": name})
            for earlier in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
                if earlier.name != name:
                    with suppress(PermissionError):  # It is open on Windows, and goes next time.
                        earlier.unlink()

    def to_onnx(self, path: StrPath, *, player: bool = True) -> None:
        """Write all that `act` does, for onnxruntime. Needs the ``onnx`` extra.

        ``player=False`` writes only `network`, as a diagnostic.
        """
        write_onnx(self, path, player)

    def to_ppo(self, env: Any, *, others: Mapping[Any, Any] | None = None, **options: Any) -> Any:
        """A Stable-Baselines3 PPO that starts as this policy. Needs the ``sb3`` extra.

        Args:
            env: as for `rollout`, or a vector of environments. A function or a vector is many times
                quicker than a lone one. With several agents it is self-play: see docs/players.md.
            others: fixed players, by agent. Every other seat learns.
            kl_coef: the weight in the loss of the KL divergence from the clone. 0 sets it free.
            warmup: for how many steps only the critic learns. By default, a fifth of the first
                ``learn``, up to 40,000.
            options: any others go to ``PPO``. docs/reinforcement.md has the defaults.
        """
        import_extra("stable_baselines3", "sb3")
        from rltoolkit.bc.ppo.learning import warm_start

        start = copy.copy(self)
        start.model = self.model.to_learn(from_rewards=True)
        return warm_start(start, _document(start), env, others or {}, **options)

    @staticmethod
    def from_ppo(model: Any, *, network: Body | None = None) -> Policy:
        """A new policy that plays as the PPO from `to_ppo` does now.

        ``model`` is that PPO, or the file that it was saved to, which is read without running any
        of its code. ``network`` is for a file, as in `load_policy`.
        """
        import_extra("stable_baselines3", "sb3")
        from rltoolkit.bc.ppo.actor import actor_of, read_saved

        if isinstance(model, str | os.PathLike):
            return _assembled(*read_saved(Path(model).expanduser()), network)
        return _with_model(*actor_of(model))

    def __repr__(self) -> str:
        heads = ", ".join(head.name for head in self.spec.heads)
        size = sum(parameter.numel() for parameter in self.model.parameters())
        return (
            f"<Policy {self.spec.game}: {count_of(self.spec.width, 'feature')} to ({heads}), "
            f"delay {self.delay}, history {self.history}, guidance {self.guidance:g}, "
            f"{size:,} parameters>"
        )


_ACT, _RESET = Policy.act, Policy.reset


def checked_guidance(guidance: float) -> float:
    if not (isinstance(guidance, int | float | np.number) and 0 <= guidance < math.inf):
        raise ValueError(f"guidance must be a number, 0 or more, not {guidance!r}.")
    return float(guidance)


def checked_policy(policy: Policy) -> Policy:
    if not isinstance(policy, Policy):
        raise TypeError(
            f"This takes a Policy, such as run.policy or load_policy(path), not a "
            f"{type(policy).__name__}."
        )
    return policy


def plain_tensors(state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Copies on the CPU that share no memory, as safetensors requires."""
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in state.items()}


def _weights(model: Model) -> bytes:
    return safetensors.torch.save(plain_tensors(model.state_dict()))


def _digest(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()[:12]


def fingerprint_of(policy: Policy) -> str:
    """The same as in the name of its stored weights."""
    return _digest(_weights(policy.model))


def _document(policy: Policy) -> dict[str, Any]:
    return {
        "format": "rltoolkit-policy",
        "version": FORMAT_VERSION,
        "delay": policy.delay,
        "history": policy.history,
        "guidance": policy.guidance,
        "spec": policy.spec.to_json(),
        **policy.model.recipe,
        **policy.provenance.to_json(),
    }


def _with_model(document: Mapping[str, Any], model: Model) -> Policy:
    window = document["delay"], document["history"]
    spec, provenance = Spec.from_json(document["spec"]), Provenance.from_json(document)
    return Policy(spec, *window, model, document["guidance"], provenance)


def _assembled(
    source: Path, document: dict[str, Any], tensors: dict[str, torch.Tensor], own: Body | None
) -> Policy:
    try:
        document, tensors, build = migrate.upgraded_policy(document, tensors)
        recipe, spec = document["network"], Spec.from_json(document["spec"])
        body = own if recipe["body"] == "custom" else recipe["body"]
        if body is None:
            remedy = "Pass the same module again, as network=..."
            raise FormatError(source, "network", "it was trained with a module of your own", remedy)
        with seeded(0):
            scaling = Scaling(**recipe["scaling"])
            layers = recipe["hidden"], recipe["activation"]
            network = Network(spec, document["history"], scaling, body, *layers)
            model = build(spec.heads, network, document["model"])
        model.load_state_dict(tensors)
        return _with_model(document, model)
    except (KeyError, TypeError, RuntimeError) as error:
        raise _incomplete(source, error) from error


def _incomplete(source: Path, error: Exception) -> FormatError:
    what = f"the policy is incomplete or does not fit its network ({error!r})"
    return FormatError(source, "weights", what, "Copy the whole folder again.")


def _read_stored(folder: Path, tries: int = 10) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-policy", FORMAT_VERSION)
    try:
        weights = (folder / Path(document["weights"]).name).read_bytes()
        return document, safetensors.torch.load(weights)
    except (KeyError, TypeError, OSError, safetensors.SafetensorError) as error:
        if isinstance(error, FileNotFoundError) and tries > 1:
            return _read_stored(folder, tries - 1)  # Another process may just have saved anew.
        raise _incomplete(folder, error) from error


def load_policy(path: StrPath, *, network: Body | None = None) -> Policy:
    """Open what `Policy.save` wrote, or a run's best policy.

    Code is never stored, so a policy with your own module needs the same ``network`` again.
    """
    folder = Path(path).expanduser()
    if folder.name == _DOCUMENT:
        folder = folder.parent
    elif not (folder / _DOCUMENT).exists() and (folder / "best").is_dir():
        folder /= "best"
    return _assembled(folder, *_read_stored(folder), network)
