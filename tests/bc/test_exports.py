import json
import shutil
import sys

import numpy as np
import pytest
import torch

import rltoolkit as rl
from tests.bc.toys import Recurrent, keyboard_player
from tests.test_stored_formats import V1, V2


@pytest.mark.slow
def test_the_read_out_exports_as_a_diagnostic(ntt_policy, ntt_split, tmp_path):
    ntt_policy.to_onnx(tmp_path / "network.onnx", player=False)
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "network.onnx")
    windows = ntt_split[1].arrays()[0]
    expected = ntt_policy.network(torch.from_numpy(windows)).detach()
    outputs = session.run(None, {"observation": windows})
    np.testing.assert_allclose(np.hstack(outputs), expected, atol=1e-4)
    assert [each.name for each in session.get_outputs()] == [h.name for h in ntt_policy.spec.heads]
    assert json.loads(session.get_modelmeta().custom_metadata_map["rltoolkit"])["delay"] == 6


@pytest.mark.slow
def test_a_gru_with_keys_and_an_angle_exports(ntt, tmp_path):
    train, val = rl.featurize(ntt, delay=2, continuous=["aim"], history=3).split()
    policy = rl.clone(train, val, epochs=2, hidden=32, network=Recurrent).policy
    assert_exported_player_acts_alike(policy, val.states(slice(100)), tmp_path)


@pytest.mark.slow
def test_a_stick_exports_with_its_limits(tmp_path):
    states, keys = keyboard_player(10)
    stick = np.clip(np.array(keys)[..., :2] - 0.5 + np.array(states)[..., 2:], 0, 1)
    data = rl.Dataset.from_arrays(states, stick, delay=0)
    policy = rl.clone(*data.split(), epochs=5, hidden=32).policy
    assert_exported_player_acts_alike(policy, 5 * states[0][:50], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("folder", [V1 / "policy", V2 / "run"], ids=["version 1", "version 2"])
def test_a_stored_policy_exports(folder, tmp_path):
    old = rl.load_policy(folder)
    states = np.random.default_rng(0).random((20, old.spec.width), np.float32)
    assert_exported_player_acts_alike(old, states, tmp_path)


def assert_exported_player_acts_alike(policy, states, folder):
    policy.to_onnx(folder / "player.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(folder / "player.onnx")
    widths = {each.name: each.shape[1] for each in session.get_inputs()}
    state, random = np.full((1, widths["state"]), np.nan, np.float32), np.random.default_rng(3)
    policy.reset(3)
    for observation in states:
        noise = random.standard_normal((1, widths["noise"]), np.float32)
        given = {"observation": observation[None], "state": state, "noise": noise}
        action, state = session.run(["action", "next_state"], given)
        np.testing.assert_allclose(action[0], policy.act(observation), atol=1e-2)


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
        states, [act(n) for n in lengths], rewards=[np.ones(n) for n in lengths], delay=0
    )
    data.to_minari("test/player-v0")
    assert minari.load_dataset("test/player-v0").total_steps == sum(lengths)
    assert list(tmp_path.rglob("*.hdf5"))
    back = rl.Dataset.from_minari("test/player-v0", delay=0)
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
    data, (observations, actions) = rl.Dataset.load(tmp_path), rl.featurize(demos, delay=0).arrays()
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
    with pytest.raises(rl.FormatError, match=r"b\.npz: They have 112"):
        rl.Dataset.load(tmp_path)
    np.savez(tmp_path / "c.npz", obs=np.array([{}] * 4), **arrays)
    with pytest.raises(rl.FormatError, match="plain arrays"):
        rl.Dataset.load(tmp_path / "c.npz")
