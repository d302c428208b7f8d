"""What a user can change in `clone`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

import rltoolkit as rl
from rltoolkit.bc.policy import fingerprint_of
from tests.bc.test_training import interrupt_after_two, quick, weights, with_dropout
from tests.bc.toys import Recurrent, Script, compass, keyboard_player, play


def test_init_starts_from_a_policy_and_leaves_it_alone(run, split):
    before = weights(run).clone()
    little = split[0].filter("frame < 20")
    tuned, fresh = (rl.clone(little, split[1], epochs=1, init=each) for each in (run.policy, None))
    for column in "val_loss", "val_decoder_loss":
        assert tuned.history[column].item() < 1.1 * run.history[column].min()
        assert fresh.history[column].item() > 1.5 * run.history[column].min()
    assert torch.equal(weights(run), before)
    assert (tuned.config["hidden"], len(tuned.config["init"])) == ([32, 32], 12)


def test_init_learns_the_new_teacher_even_without_the_highest_class(run):
    observations, actions = compass()
    other = rl.Dataset.from_arrays(observations, [each % 2 for each in actions])
    policy = rl.clone(*other.split(), epochs=15, init=run.policy, learning_rate=0.01).policy
    assert rl.evaluate(policy, other)["accuracy"].item() > 0.85
    assert play(policy, observations[:1]).max() == 1


def test_without_decoders_the_network_is_the_same_and_plays_its_likeliest(run, split, tmp_path):
    whole, alone = quick(*split), quick(*split, decoders=False, folder=tmp_path / "run")
    assert torch.equal(weights(whole), weights(alone))
    assert "val_decoder_loss" not in alone.history
    states = compass()[0][:1]
    stored = rl.load_policy(tmp_path / "run")
    assert np.array_equal(play(stored, states), play(whole.policy, states, sample=False))
    assert "val_decoder_loss" not in quick(*split, decoders=False, init=run.policy).history
    quick(*split, folder=tmp_path / "whole")
    with pytest.raises(ValueError, match="decoders"):
        quick(*split, decoders=False, folder=tmp_path / "whole", resume=True)


def test_init_must_fit(run, ntt_split, split):
    with pytest.raises(ValueError, match="other features than train"):
        quick(*ntt_split, init=run.policy)
    with pytest.raises(TypeError, match=r"run\.policy"):
        quick(*split, init=run)


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_loss_of_one_s_own_is_minimised_with_the_weights(split, reduction):
    loss = torch.nn.CrossEntropyLoss(label_smoothing=0.9, reduction=reduction)
    run = quick(split[0].weight(split[0].steps["frame"] % 2), split[1], loss=loss, epochs=8)
    assert 0.25 < run.policy.probabilities([1, 1, 0, 0])["action"].max() < 0.4
    assert "label_smoothing=0.9" in run.config["loss"]["action"]
    assert run.history["val_decoder_loss"].min() > 1.3


def test_an_absolute_loss_finds_the_median():
    random = np.random.default_rng(0)
    data = rl.Dataset.from_arrays([np.zeros((4000, 1))], [random.exponential(size=4000)])
    losses = None, {"action": torch.nn.functional.l1_loss}
    found = [quick(data, data, loss=each).policy.act([0], sample=False)[0] for each in losses]
    assert found == pytest.approx([1, np.log(2)], abs=0.1)
    with pytest.raises(ValueError, match="some of: action"):
        quick(data, data, loss={"aim": torch.nn.L1Loss()})
    with pytest.raises(ValueError, match="l1_loss gives one number"):
        quick(data.weight([2]), data, loss=losses[1])


@pytest.mark.filterwarnings("ignore:Training was interrupted")
def test_an_optimizer_and_a_schedule_are_used_recorded_and_resumed(split, tmp_path):
    shares = []

    def schedule(done):
        shares.append(done)
        return 0.1 * (1 - done)

    sgd = partial(torch.optim.SGD, momentum=0.9)
    train = partial(quick, *split, optimizer=sgd, learning_rate=schedule, weight_decay=1e-4)
    whole = train()
    assert shares[-40:] == pytest.approx(np.arange(40) / 40)
    assert whole.config["optimizer"].startswith("SGD(lr=0.001, momentum=0.9")
    assert whole.config["learning_rate"][::5] == pytest.approx([0.1, 0.05, 0])
    assert whole.config["weight_decay"] == 1e-4
    train(folder=tmp_path, callback=interrupt_after_two)
    with pytest.raises(ValueError, match="learning_rate was"):
        train(folder=tmp_path, resume=True, learning_rate=lambda _: 0.1)
    assert torch.equal(weights(train(folder=tmp_path, resume=True)), weights(whole))


def test_an_optimizer_keeps_its_own_rate_unless_told(split):
    run = quick(*split, epochs=1, optimizer=lambda parameters: torch.optim.SGD(parameters, 0.25))
    assert run.config["learning_rate"] == 0.25


def test_weight_decay_shrinks_the_weights(split):
    none, much = (weights(quick(*split, weight_decay=each)).norm() for each in (0, 50))
    assert much < none / 2


def test_a_gru_on_the_encoders_learns_from_the_past_and_loads_again(tmp_path):
    observations, actions = compass(delay=3, noise=0)
    data = rl.Dataset.from_arrays(observations, actions, history=4)
    policy = quick(*data.split(), network=Recurrent, epochs=25).policy
    assert rl.evaluate(policy, data)["accuracy"].item() > 0.88
    policy.save(tmp_path)
    loaded = rl.load_policy(tmp_path, network=Recurrent)
    np.testing.assert_equal(play(loaded, observations[:1]), play(policy, observations[:1]))
    with pytest.raises(ValueError, match=r"take \(batch, 4, 4\) and give \(batch, 16\).*a tuple"):
        quick(data, data, network=lambda _, inputs, outputs: torch.nn.GRU(inputs, outputs))


class PaysForChanges(Script):
    """Its state flips at every step. The likeliest input follows, and a decoder holds its keys."""

    def __init__(self, sign):
        space = gymnasium.spaces.MultiDiscrete([3, 3, 2])
        super().__init__(np.tile(np.float32([[1, 0, 0, 0], [-1, 0, 0, 0]]), (4, 1)), space)
        self.sign, self.last = sign, None

    def step(self, action):
        observation, _, *rest = super().step(action)
        changed, self.last = self.step_number > 1 and action[0] != self.last, action[0]
        return observation, self.sign * changed, *rest


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_play_chooses_the_sampling_that_earns_most(sign, tmp_path):
    parts, env = rl.Dataset.from_arrays(*keyboard_player()).split(), PaysForChanges(sign)
    run = rl.clone(*parts, epochs=5, hidden=32, play=env, folder=tmp_path)
    (chosen,) = run.played.query("chosen").itertuples()
    assert (chosen.sampling == "likeliest") == (sign == 1)
    assert set(run.played["checkpoint"]) == {"default", "epoch 2", "epoch 4", "epoch 5"}
    stored = rl.Run.load(tmp_path)
    assert stored.played.equals(run.played)
    assert f"play chose {chosen.checkpoint}" in repr(stored)
    earned = rl.rollout(stored.policy, env, episodes=20).summary()["return"].mean()
    assert earned == 6 if sign == 1 else earned > -5


@pytest.mark.slow
def test_play_chooses_an_epoch_that_the_held_out_loss_would_not():
    class Quadrants(Script):
        def step(self, action):
            wanted = (self.observations[self.step_number, :2] > 0) @ [1, 2]
            observation, _, *rest = super().step(action)
            return observation, float(action == wanted), *rest

    observations, actions = compass(noise=0)
    train = rl.Dataset.from_arrays(observations, actions)
    misleading = rl.Dataset.from_arrays(observations, [3 - each for each in actions])
    env = Quadrants(np.float32(observations)[:, 99], gymnasium.spaces.Discrete(4))
    run = quick(train, misleading, epochs=8, patience=8, play=env)
    assert run.history["val_loss"].idxmin() == 1
    assert run.played.query("chosen")["checkpoint"].item() != "default"
    assert rl.rollout(run.policy, env).summary()["return"].mean() >= 7.5


def test_play_is_checked_before_any_training(split):
    with pytest.raises(ValueError, match="do not fit"):
        quick(*split, play="CartPole-v1", callback=pytest.fail)


@pytest.mark.parametrize("network", ["set", with_dropout])
@pytest.mark.slow
def test_a_threaded_sweep_repeats_from_its_seeds(split, network):
    sweep = partial(rl.sweep, *split, seeds=range(4), epochs=3, hidden=16, network=network)
    together = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as executor:
        threaded = sweep(executor=executor, callback=lambda _: together.wait())
    for one, other in zip(sweep(), threaded, strict=True):
        assert fingerprint_of(one.policy) == fingerprint_of(other.policy)


def test_a_training_part_with_only_zero_weights_is_explained():
    data = rl.Dataset.from_arrays(*compass())
    only_held_out = data.episodes.index.isin(data.split()[1].episodes.index)
    with pytest.raises(ValueError, match="Split first"):
        quick(*data.weight(only_held_out).split())
