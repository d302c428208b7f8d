"""The speed of training and of acting, on one thread.

`clone` is beside the ``imitation`` package's BC, on 51,200 examples of 239 random features and
heads of 9, 24, 2 and 2 classes, with two layers of 256 and batches of 256, for 3 epochs. Ours is
the whole call: fitting the scaling, the memory and the habit, averaging the weights, and validating
on 12,800 more examples after each epoch. The peer's is only ``train``, with no validation or
logging. It is left out unless ``imitation`` is installed. They take turns, and each time is the
best of three.

`act` is that of a clone of the NTT sample, with six heads. A forward pass is its model's, giving
the log-probabilities of one example's action.
"""

import importlib.util

import gymnasium
import numpy as np
import torch

import rltoolkit as rl
from rltoolkit.bc.model import recorded
from tests.benchmarks.measure import Figure, best_seconds, peak_memory_gb

_EPOCHS, _BATCH, _SIZES = 3, 256, [9, 24, 2, 2]


def imitation_s_training(states, actions):
    from imitation.algorithms.bc import BC
    from imitation.data.types import Transitions
    from imitation.util import logger
    from stable_baselines3.common.policies import ActorCriticPolicy

    seen = gymnasium.spaces.Box(-np.inf, np.inf, states.shape[1:])
    given = gymnasium.spaces.MultiDiscrete(_SIZES)
    layers = {"net_arch": {"pi": [256, 256], "vf": []}, "activation_fn": torch.nn.ReLU}
    trainer = BC(
        observation_space=seen,
        action_space=given,
        policy=ActorCriticPolicy(seen, given, lambda _: 1e-3, **layers),
        demonstrations=Transitions(
            states, actions, np.array([{}] * len(states)), states, np.zeros(len(states), bool)
        ),
        batch_size=_BATCH,
        rng=np.random.default_rng(0),
        device="cpu",
        custom_logger=logger.configure(format_strs=[]),
    )
    return lambda: trainer.train(n_epochs=_EPOCHS, progress_bar=False, log_interval=10**9)


def training():
    random = np.random.default_rng(0)
    states = random.standard_normal((64_000, 239), np.float32)
    scores = np.split(states @ random.standard_normal((239, 37)), np.cumsum(_SIZES)[:-1], axis=1)
    actions = np.stack([head.argmax(axis=1) for head in scores], axis=1)
    data = rl.Dataset.from_arrays(
        np.split(states, 10), np.split(actions, 10), sizes=_SIZES, delay=0
    )
    train, val = data.split(0.2)
    rivals = [lambda: rl.clone(train, val, epochs=_EPOCHS, batch_size=_BATCH, device="cpu")]
    if importlib.util.find_spec("imitation"):
        rivals.append(imitation_s_training(*train.arrays()))
    ours, *peer = _EPOCHS * len(train) / np.array(best_seconds(*rivals))
    yield Figure("clone, in examples a second", ours, 0, "")
    for rate in peer:
        yield Figure(
            "clone, against imitation's BC", ours / rate, 2, detail=f"{rate:,.0f} a second"
        )


def train_with_history(history):
    data = rl.featurize(rl.scan(rl.sample("ntt")), delay=6, history=history)
    rl.clone(*data.split(), epochs=1, device="cpu")


def run(scratch):
    torch.set_num_threads(1)
    yield from training()
    train, val = rl.featurize(rl.load(rl.sample("ntt")), delay=6).split()
    policy = rl.clone(train, val, epochs=1, device="cpu").policy
    examples, states = [recorded(train, [n]) for n in range(1000)], train[:1000][0]
    forward, act = best_seconds(
        torch.inference_mode()(lambda: [policy.model(*each) for each in examples]),
        lambda: [policy.act(state) for state in states],
    )
    detail = f"{act / len(states) * 1e6:.0f} us a call"
    yield Figure(
        "policy.act, against a forward pass", act / forward, 3, at_most=True, detail=detail
    )

    one, eight = (peak_memory_gb(train_with_history, history) for history in (1, 8))
    detail = f"{eight:.2f} GB against {one:.2f} GB, featurizing and training"
    yield Figure(
        "history=8's memory, against history=1's", eight / one, 1.2, at_most=True, detail=detail
    )
