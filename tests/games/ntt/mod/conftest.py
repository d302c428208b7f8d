import gymnasium
import pytest

import rltoolkit as rl
from rltoolkit.games.ntt.bridge import env, mail
from tests.games.ntt.mod.bridging import Bridged


@pytest.fixture(scope="session")
def arena_demos():
    return rl.rollout("scripted", gymnasium.make("rltoolkit/Arena-v1", seconds=10), episodes=2)


@pytest.fixture(scope="session")
def arena_policy(arena_demos):
    return rl.clone(
        *rl.featurize(arena_demos, delay=4).split(), epochs=3, hidden=32, batch_size=32
    ).policy


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Makes a game with the bridge, and an environment whose waiting plays that game."""
    made = []

    def connect(game=None, **options):
        game = game or Bridged(tmp_path)
        for module in (env, mail):
            monkeypatch.setattr(module, "time", game)
        made.append(gymnasium.make("rltoolkit/NTT-v0", folder=game.folder, **options).unwrapped)
        return game, made[-1]

    yield connect
    for each in made:
        each.close()
