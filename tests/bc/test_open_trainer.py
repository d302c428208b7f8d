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
from tests.bc.toys import Recurrent, Script, compass, play


def test_init_starts_from_a_policy_and_leaves_it_alone(run, split):
    before = weights(run).clone()
    still, tuned = (
        rl.clone(*split, epochs=1, init=run.policy, learning_rate=r) for r in (1e-9, None)
    )
    torch.testing.assert_close(weights(still), before)
    assert 1e-3 < (weights(tuned) - before).abs().max() < 0.01  # Ten updates at the lower rate.
    assert torch.equal(weights(run), before)
    assert (tuned.config["hidden"], len(tuned.config["init"])) == ([32, 32], 12)


def test_init_learns_the_new_teacher_even_without_the_highest_class(run):
    observations, actions = compass()
    other = rl.Dataset.from_arrays(observations, [each % 2 for each in actions], delay=0)
    policy = rl.clone(*other.split(), epochs=15, init=run.policy, learning_rate=0.01).policy
    assert rl.evaluate(policy, other)["accuracy"].item() > 0.85
    assert play(policy, observations[:1]).max() == 1


def test_guidance_is_only_a_setting_of_play_which_fine_tuning_keeps(split):
    plain, guided = quick(*split, guidance=0), quick(*split, guidance=3)
    assert torch.equal(weights(plain), weights(guided))
    assert (plain.policy.guidance, guided.config["guidance"]) == (0, 3)
    assert quick(*split, epochs=1, init=guided.policy).policy.guidance == 3
    with pytest.raises(ValueError, match="guidance must be a number, 0 or more, not -1"):
        quick(*split, guidance=-1, callback=pytest.fail)


def test_init_must_fit(run, ntt_split, split):
    with pytest.raises(ValueError, match="other features than train"):
        quick(*ntt_split, init=run.policy)
    with pytest.raises(TypeError, match=r"run\.policy"):
        quick(*split, init=run)


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_loss_of_one_s_own_is_minimised_with_the_weights(split, reduction):
    loss = torch.nn.CrossEntropyLoss(label_smoothing=0.9, reduction=reduction)
    run = quick(
        split[0].weight(split[0].steps["frame"] % 2), split[1], loss=loss, epochs=8, guidance=0
    )
    assert 0.25 < run.policy.probabilities([1, 1, 0, 0])["action"].max() < 0.4
    assert "label_smoothing=0.9" in run.config["loss"]["action"]
    assert run.history["val_loss"].min() > 1.3


def test_a_squared_loss_plays_the_mean_and_an_absolute_one_the_median():
    random = np.random.default_rng(0)
    data = rl.Dataset.from_arrays([np.zeros((4000, 1))], [random.exponential(size=4000)], delay=0)
    losses = torch.nn.MSELoss(), {"action": torch.nn.functional.l1_loss}
    policies = [quick(data, data, loss=each, epochs=12, guidance=0).policy for each in losses]
    found = [policy.act([0], sample=False)[0] for policy in policies]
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
    data = rl.Dataset.from_arrays(observations, actions, history=4, delay=0)
    policy = quick(*data.split(), network=Recurrent, epochs=25).policy
    assert rl.evaluate(policy, data)["accuracy"].item() > 0.88
    policy.save(tmp_path)
    loaded = rl.load_policy(tmp_path, network=Recurrent)
    np.testing.assert_equal(play(loaded, observations[:1]), play(policy, observations[:1]))
    with pytest.raises(ValueError, match=r"take \(batch, 4, 4\) and give \(batch, 16\).*a tuple"):
        quick(data, data, network=lambda _, inputs, outputs: torch.nn.GRU(inputs, outputs))


class PaysForQuadrants(Script):
    def __init__(self, sign):
        super().__init__(np.float32(compass()[0])[:, 99], gymnasium.spaces.Discrete(4))
        self.sign = sign

    def step(self, action):
        wanted = (self.observations[self.step_number, :2] > 0) @ [1, 2]
        observation, _, *rest = super().step(action)
        return observation, self.sign * float(action == wanted), *rest


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "start", "chosen"), [(1, 0, (2, 4)), (-1, 2, (0,))])
def test_play_chooses_the_guidance_that_earns_most(
    split, sign, start, chosen, tmp_path, monkeypatch
):
    monkeypatch.setattr("rltoolkit.bc.play.selection._MOST_ROUND_EPISODES", 150)
    run = quick(*split, epochs=8, guidance=start, play=PaysForQuadrants(sign), folder=tmp_path)
    assert run.played.query("chosen")["guidance"].item() == run.policy.guidance
    assert run.policy.guidance in chosen
    stored = rl.Run.load(tmp_path)
    assert stored.played.equals(run.played)
    assert f"play chose guidance {run.policy.guidance:g}" in repr(stored)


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
    data = rl.Dataset.from_arrays(*compass(), delay=0)
    only_held_out = data.episodes.index.isin(data.split()[1].episodes.index)
    with pytest.raises(ValueError, match="Split first"):
        quick(*data.weight(only_held_out).split())
