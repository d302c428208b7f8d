import json
import shutil
import sys

import gymnasium
import numpy as np
import pytest
import torch

import rltoolkit as rl
from rltoolkit.bc.model import outputs_of
from tests.bc.toys import Recurrent, Script, compass, keyboard_player
from tests.test_stored_formats import V1


@pytest.mark.slow
def test_onnxruntime_gives_the_same_logits_from_unscaled_features(
    ntt_policy, ntt_split, run, split, tmp_path
):
    onnxruntime = pytest.importorskip("onnxruntime")
    for policy, data in ((ntt_policy, ntt_split[1]), (run.policy, split[1])):
        policy.to_onnx(tmp_path / "policy.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
        logits = session.run(None, {"observation": data.arrays()[0]})
        np.testing.assert_allclose(
            np.hstack(logits), outputs_of(policy.network, data._examples), atol=1e-4
        )
        assert [each.name for each in session.get_outputs()] == [h.name for h in policy.spec.heads]
        assert (
            json.loads(session.get_modelmeta().custom_metadata_map["rltoolkit"])["delay"]
            == policy.delay
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "network"),
    [({}, "set"), ({"continuous": ["aim"], "history": 3}, Recurrent)],
    ids=["keys", "a GRU, with keys and an angle"],
)
def test_the_whole_player_exports(ntt, tmp_path, options, network):
    onnxruntime = pytest.importorskip("onnxruntime")
    train, val = rl.featurize(ntt, delay=2, **options).split()
    policy = rl.clone(train, val, epochs=2, hidden=32, network=network).policy
    policy.to_onnx(tmp_path / "network.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    outputs = session.run(None, {"observation": val.arrays()[0]})
    np.testing.assert_allclose(
        np.hstack(outputs), outputs_of(policy.network, val._examples), atol=1e-4
    )
    assert_exported_player_acts_alike(policy, val._examples.states(slice(100)), tmp_path)


@pytest.mark.slow
def test_a_stick_s_player_and_one_without_decoders_export(tmp_path):
    states, keys = keyboard_player(10)
    stick = np.clip(np.array(keys)[..., 0] - 0.5 + np.array(states)[..., 2], 0, 1)
    policy = rl.clone(*rl.Dataset.from_arrays(states, stick).split(), epochs=20, hidden=32).policy
    assert "of 16 steps" in repr(policy)
    assert_exported_player_acts_alike(policy, states[0][:50], tmp_path)
    old = rl.load_policy(V1 / "policy")
    states = np.random.default_rng(0).random((20, old.spec.width), np.float32)
    assert_exported_player_acts_alike(old, states, tmp_path)


def assert_exported_player_acts_alike(policy, states, folder):
    policy.to_onnx(folder / "player.onnx", player=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(folder / "player.onnx")
    widths = {each.name: each.shape[1] for each in session.get_inputs()}
    state, random = np.full((1, widths["state"]), np.nan, np.float32), np.random.default_rng(3)
    policy.reset(3)
    for observation in states:
        noise = random.standard_normal((1, widths["noise"]), np.float32)
        given = {"observation": observation[None], "state": state, "noise": noise}
        action, state = session.run(["action", "next_state"], given)
        np.testing.assert_allclose(action[0], policy.act(observation), atol=1e-2)


def ppo_distribution(model, observations):
    with torch.no_grad():
        return model.policy.get_distribution(torch.as_tensor(observations)).distribution


def test_ppo_starts_with_the_clone_s_probabilities_and_then_trains(ntt_policy, ntt, tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    model = ntt_policy.to_ppo("rltoolkit/Arena-v0", n_steps=64, n_epochs=2, seed=0, device="cpu")
    full, _ = rl.featurize(ntt[0], history=2, omit=())[:200]

    def probabilities(model):
        return torch.cat([head.probs for head in ppo_distribution(model, full)], dim=1)

    cloned = ntt_policy.predict(ntt[0])["probabilities"][: 200 * 6]
    before = probabilities(model)
    np.testing.assert_allclose(before.flatten(), np.concatenate(cloned.tolist()), atol=1e-5)
    model.learn(128).save(tmp_path / "ppo")
    after = probabilities(sb3.PPO.load(tmp_path / "ppo", device="cpu"))
    assert 1e-5 < (after - before).abs().max() < 0.5


def test_ppo_with_more_classes_than_were_shown_and_with_a_box(run):
    pytest.importorskip("stable_baselines3")
    states = compass()[0]
    model = run.policy.to_ppo(Script(states[0], gymnasium.spaces.Discrete(6)), device="cpu")
    assert ppo_distribution(model, states[0]).probs[:, 4:].max() < 1e-6
    data = rl.Dataset.from_arrays(states, [5 + 2 * each[:, 0] for each in states])
    policy = rl.clone(data, data, epochs=1, hidden=8).policy
    model = policy.to_ppo(Script(states[0], gymnasium.spaces.Box(-99, 99, (1,))), device="cpu")
    assert ppo_distribution(model, states[0][:1]).mean.item() == pytest.approx(
        policy.act(states[0][0], sample=False)[0]
    )


@pytest.mark.parametrize("kind", ["long", "heads", "box"])
def test_minari_both_ways(kind, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    random = np.random.default_rng(0)
    lengths = (40_000, 3) if kind == "long" else (5, 7)
    act = {
        "long": lambda n: random.integers(3, size=n),
        "heads": lambda n: random.integers(3, size=(n, 2)),
        "box": lambda n: random.normal(size=(n, 2)),
    }[kind]
    states = [random.normal(size=(n, 3)) for n in lengths]
    data = rl.Dataset.from_arrays(
        states, [act(n) for n in lengths], rewards=[np.ones(n) for n in lengths]
    )
    data.to_minari("test/player-v0")
    assert minari.load_dataset("test/player-v0").total_steps == sum(lengths)
    assert list(tmp_path.rglob("*.hdf5"))
    back = rl.Dataset.from_minari("test/player-v0")
    np.testing.assert_equal(back.arrays(), data.arrays())
    assert back.spec == data.spec
    assert back.episodes["return"].tolist() == list(lengths)


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("onnx", "onnx", lambda policy, data: policy.to_onnx("x")),
        ("stable_baselines3", "sb3", lambda policy, data: policy.to_ppo("x")),
        ("minari", "minari", lambda policy, data: data.to_minari("x")),
    ],
)
def test_a_missing_extra_names_its_install_command(run, split, monkeypatch, module, extra, call):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        call(run.policy, split[0])


def test_npz_has_the_original_keys_and_loads_back(cases, tmp_path):
    demos = rl.load(cases / "ntt/chunked")
    (path,) = rl.convert(demos, tmp_path)
    with np.load(path, allow_pickle=False) as stored:
        assert (stored["obs"].dtype, stored["actions"].shape) == (np.float32, (199, 4))
        assert stored["dones"].tolist() == [False] * 198 + [True]
        assert stored["rewards"].sum() == pytest.approx(demos[0].meta["return"] - 0.01, abs=1e-4)
    data, (observations, actions) = rl.Dataset.load(tmp_path), rl.featurize(demos).arrays()
    assert [head.size for head in data.spec.heads] == [9, 24, 2, 2]
    np.testing.assert_equal(data.arrays(), (observations, actions[:, :4]))


def test_converting_again_duplicates_nothing_even_after_a_move_and_growth(cases, tmp_path):
    shutil.copytree(cases / "ntt/chunked", tmp_path / "moved")
    first = rl.convert(rl.load(sorted((cases / "ntt/chunked").iterdir())[:2]), tmp_path / "out")
    assert rl.convert(rl.scan(tmp_path / "moved"), tmp_path / "out") == first
    assert len(rl.Dataset.load(tmp_path / "out")) == 199


def test_the_original_converter_s_files_load_and_pickles_are_refused(tmp_path):
    arrays = {"actions": np.zeros((4, 4), np.int32), "rewards": np.ones(4), "dones": [0, 1, 0, 1]}
    np.savez(tmp_path / "a.npz", obs=np.ones((4, 239), np.float32), **arrays)
    data = rl.Dataset.load(tmp_path / "a.npz")
    assert (len(data), data.spec.width, len(data.episodes)) == (4, 239, 1)
    np.savez(tmp_path / "b.npz", obs=np.ones((4, 112), np.float32), **arrays)
    with pytest.raises(rl.FormatError, match=r"b\.npz has .*112"):
        rl.Dataset.load(tmp_path)
    np.savez(tmp_path / "c.npz", obs=np.array([{}] * 4), **arrays)
    with pytest.raises(rl.FormatError, match="plain arrays"):
        rl.Dataset.load(tmp_path / "c.npz")
