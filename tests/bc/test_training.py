import json
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

import rltoolkit as rl
from tests.bc.toys import Script, compass, play

quick = partial(rl.clone, epochs=4, hidden=16)


def weights(run):
    return torch.cat([tensor.flatten() for tensor in run.policy.model.state_dict().values()])


def test_it_learns(run, split):
    scores = rl.evaluate(run.policy, split[1]).loc["action"]
    assert scores["accuracy"] > 0.75 > 0.4 > scores["majority"]
    last = run.history.iloc[-1]
    assert last.name == run.kept
    assert last[["val_loss", "val_habit_loss", "val_accuracy_action"]].tolist() == pytest.approx(
        scores[["nll", "habit_nll", "accuracy"]].tolist()
    )


def test_a_seed_repeats_and_leaves_the_user_s_generator_alone(split):
    state = torch.get_rng_state()
    first, again, other = (weights(quick(*split, seed=seed)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_it_stops_early_only_when_asked_to(split):
    observations, actions = compass()
    contrary = rl.Dataset.from_arrays(observations, [3 - each for each in actions], delay=0)
    assert quick(split[0], contrary, epochs=8).kept == 8
    run = quick(split[0], contrary, epochs=50, patience=2)
    assert (run.stopped, len(run.history)) == ("early", run.kept + 2)
    assert rl.evaluate(run.policy, contrary)["nll"].item() == pytest.approx(
        run.history["val_loss"].min()
    )


def test_scaling_is_fitted_on_the_training_part_alone(split):
    observations, actions = compass()
    shifted = rl.Dataset.from_arrays([each + 100 for each in observations], actions, delay=0)
    centre = quick(split[0], shifted, epochs=1).policy.network.recipe["scaling"]["centre"]
    assert centre == pytest.approx(split[0].arrays()[0].mean(axis=0), abs=1e-4)


def interrupt_after_two(run):
    if len(run.history) == 2:
        raise KeyboardInterrupt


def test_interrupting_keeps_the_best_policy_so_far(split):
    with pytest.warns(UserWarning, match="interrupted"):
        run = quick(*split, callback=interrupt_after_two)
    assert run.stopped == "interrupted"
    assert torch.equal(weights(run), weights(quick(*split, epochs=2)))


def with_dropout(inputs, outputs):
    layers = torch.nn.Linear(inputs, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout(0.2)
    return torch.nn.Sequential(*layers, torch.nn.Linear(16, outputs))


@pytest.mark.filterwarnings("ignore:Training was interrupted")
@pytest.mark.parametrize("network", ["set", with_dropout])
def test_resuming_gives_the_run_that_never_stopped(split, tmp_path, network):
    train = partial(quick, *split, network=network)
    train(folder=tmp_path, epochs=3, callback=interrupt_after_two)
    resumed, whole = train(folder=tmp_path, resume=True), train()
    assert torch.equal(weights(resumed), weights(whole))
    pd.testing.assert_frame_equal(
        *(run.history.drop(columns="seconds") for run in (resumed, whole))
    )
    stored = rl.Run.load(tmp_path, network=network)
    assert torch.equal(weights(stored), weights(whole))
    assert (stored.config, stored.stopped) == (whole.config, "finished")


def test_a_run_s_folder_is_neither_overwritten_nor_resumed_differently(split, tmp_path):
    quick(*split, folder=tmp_path, epochs=1)
    with pytest.raises(FileExistsError, match="resume=True"):
        quick(*split, folder=tmp_path)
    with pytest.raises(ValueError, match="seed was 0"):
        quick(*split, folder=tmp_path, resume=True, seed=1)
    with pytest.raises(ValueError, match="data or split was different"):
        quick(split[0], split[0], folder=tmp_path, resume=True)


def test_class_weights_raise_a_rare_class_s_recall():
    observations, _ = compass()
    noise = np.random.default_rng(0).normal(size=300)
    data = rl.Dataset.from_arrays(
        observations, [(o[:, 0] + noise > 2).astype(int) for o in observations], delay=0
    )
    plain, balanced = (
        rl.evaluate(quick(data, data, epochs=10, class_weights=given).policy, data, by="class")
        for given in (None, "balanced")
    )
    assert balanced.loc[("action", "1"), "recall"] > plain.loc[("action", "1"), "recall"] + 0.3


def test_episode_weights_decide_between_two_teachers():
    states = [np.random.default_rng(0).normal(size=(2000, 1))] * 2
    data = rl.Dataset.from_arrays(states, [np.zeros(2000, int), np.ones(2000, int)], delay=0)
    for favoured in (0, 1):
        weighted = data.weight({f"episode {favoured}": 9})
        assert (
            quick(weighted, data.filter(f"episode == {favoured}")).policy.act([0.0], sample=False)
            == favoured
        )


def test_a_callback_and_a_killed_run_have_the_whole_policy(split, tmp_path):
    seen = []

    def killed_after_two(run):
        seen.append(run.policy)
        if len(seen) == 2:
            raise SystemExit

    with pytest.raises(SystemExit):
        quick(*split, folder=tmp_path, callback=killed_after_two)
    states = compass(1, 100)[0]
    expected = play(quick(*split, epochs=2).policy, states)
    for policy in seen[-1], rl.load_policy(tmp_path):
        np.testing.assert_array_equal(play(policy, states), expected)


@pytest.mark.slow
def test_aim_as_an_angle_learns_and_plays(ntt):
    train, val = rl.featurize(ntt, delay=6, continuous=["aim"]).split()
    policy = quick(train, val, epochs=8, hidden=64).policy
    aim = rl.evaluate(policy, val).loc["aim"]
    assert aim["error"] < 25 < aim["majority_error"]
    (played,) = rl.rollout(policy, "rltoolkit/Arena-v1", episodes=1, max_steps=30)
    assert (played.steps["aim"].round(1) % 15).any()


def test_box_actions():
    observations, _ = compass()
    data = rl.Dataset.from_arrays(
        observations, [50 + 10 * each[:, :2] for each in observations], delay=0
    )
    policy = quick(*data.split(), epochs=20, hidden=32).policy
    assert (rl.evaluate(policy, data)["error"] < 1).all()
    (played,) = rl.rollout(
        policy, Script(observations[0], gymnasium.spaces.Box(0, 52, (2,))), episodes=1
    )
    expected = np.minimum(50 + 10 * observations[0][:-1, 0], 52)
    assert np.abs(played.steps["action0"] - expected).mean() < 1


@pytest.mark.parametrize("network", ["set", "flat"])
def test_an_empty_slot_s_contents_do_not_matter(ntt_split, network):
    policy = quick(*ntt_split, epochs=1, network=network).policy
    windows = torch.from_numpy(ntt_split[1][:1][0])
    names, junk = policy.spec.names, windows.clone()
    assert not windows[..., names.index("projectiles[3].present")].any()
    junk[..., names.index("projectiles[3].dx")] = 5
    assert torch.equal(policy.network(windows), policy.network(junk))


def test_a_user_s_module_is_checked_copied_and_never_stored(split, tmp_path):
    module = torch.nn.Linear(4, 4)
    before = module.weight.clone()
    run = quick(*split, network=module)
    assert torch.equal(module.weight, before)
    run.policy.save(tmp_path)
    with pytest.raises(rl.FormatError, match="network="):
        rl.load_policy(tmp_path)
    assert rl.evaluate(rl.load_policy(tmp_path, network=module), split[1]).equals(
        rl.evaluate(run.policy, split[1])
    )
    with pytest.raises(ValueError, match=r"must take \(batch, 4\) and give \(batch, 4\)"):
        quick(*split, network=torch.nn.Linear(4, 9))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_trains_and_gives_a_policy_for_the_cpu(ntt_split):
    run = quick(*ntt_split, device="cuda", class_weights="balanced")
    assert run.history["val_loss"].is_monotonic_decreasing
    assert run.policy.act(ntt_split[1][0][0][-1]).shape == (6,)


def test_sweep_and_compare(split, tmp_path):
    runs = rl.sweep(*split, {"hidden": [2, 32]}, seeds=[0, 1], epochs=3, folder=tmp_path)
    table = rl.compare(runs)
    assert table[["hidden", "seeds"]].to_numpy().tolist() == [["[2, 2]", 2], ["[32, 32]", 2]]
    losses = [run.history["val_loss"].iloc[-1] for run in runs[2:]]
    assert table.loc[1, ["val_loss", "val_loss_std"]].tolist() == pytest.approx(
        [np.mean(losses), np.std(losses, ddof=1)]
    )
    pd.testing.assert_frame_equal(rl.compare(tmp_path), table)
    assert rl.compare({"a": runs[0], "b": runs[1]})["run"].tolist() == ["a", "b"]
    split_names = json.loads(next(tmp_path.glob("*/run.json")).read_bytes())["split"]["val"][
        "episodes"
    ]
    assert split_names == split[1].episodes["name"].tolist()


@pytest.mark.slow
def test_mirror_images_leave_a_player_s_liking_for_one_side():
    gaps = np.random.default_rng(0).normal(size=(500, 3, 1))
    data = rl.Dataset.from_arrays(list(gaps), [np.ones((3, 2), int)] * 500, sizes=[2, 2], delay=0)
    heads = tuple(replace(head, mirror=(1, 0)) for head in data.spec.heads)
    groups = (rl.Group("seen", ("gap",), mirror={"gap": "-gap"}),)
    sided = replace(data, spec=replace(data.spec, groups=groups, heads=heads))

    def chance_of_right(parts, **settings):
        run = rl.clone(*parts, epochs=30, hidden=16, guidance=0, **settings)
        return run.config["mirror"], run.policy.probabilities([0.0])["action0"][1]

    train, val = sided.split()
    assert chance_of_right((train, val)) == (True, pytest.approx(1, abs=0.1))
    assert chance_of_right((train.mirror(), val)) == (False, pytest.approx(0.5, abs=0.25))
