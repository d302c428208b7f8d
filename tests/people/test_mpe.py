"""An environment that we did not write, whose two sides see different things: mpe2's tag."""

import numpy as np
import pytest

import rltoolkit as rl

pytestmark = pytest.mark.slow


def tag():
    from mpe2 import simple_tag_v4

    return simple_tag_v4.parallel_env(num_adversaries=2, num_obstacles=0, max_cycles=25)


def chase(seen):
    """An adversary's last four numbers are where the prey is, and how it moves."""
    x, y = seen[-4:-2]
    return 1 + int(x > 0) if abs(x) > abs(y) else 3 + int(y > 0)


def team(hunter):
    return {"adversary_0": hunter, "adversary_1": hunter, "agent_0": "random"}


def test_a_hunter_is_cloned_ranked_and_improved():
    pytest.importorskip("mpe2")
    demos = rl.rollout(team(chase), tag, episodes=40)
    with pytest.raises(ValueError, match=r"differ in what they see or do.*actor="):
        rl.featurize(demos)
    train, val = rl.featurize(demos, actor=["adversary_0", "adversary_1"]).split()
    clone = rl.clone(train, val, epochs=40, hidden=64).policy
    assert rl.evaluate(clone, val)["accuracy"].item() > 0.85
    table = rl.round_robin({"clone": team(clone), "random": "random"}, tag, rounds=20)
    assert table.loc["clone", "low"] > 0

    with pytest.raises(ValueError, match="others="):
        clone.to_ppo(tag)
    model = clone.to_ppo(tag, others={"agent_0": "random"}, seed=0).learn(8000)
    assert model.num_timesteps == 8192 and np.isfinite(model.history["return"]).all()
    played = rl.rollout(team(rl.Policy.from_ppo(model)), tag, episodes=20, seed=1000)
    assert played.summary()["return_adversary_0"].mean() > 20
    assert rl.replay(played[0], policy=clone).frame == 0
