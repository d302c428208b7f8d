"""Short versions of the benchmark's two runs on real people's play, through `rollout`.

The floors allow for short training and few episodes, and are far over what a clone without decoders
does.
"""

import numpy as np
import pytest

import rltoolkit as rl
from tests.people import haxball, pusht, scoring

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def matches(third_party):
    return haxball.matches(third_party)


def test_the_simulator_follows_the_recordings(matches, monkeypatch):
    red, blue = (steps for _, steps in matches[0][0].steps.groupby("actor", sort=False))
    keys, rival_keys = (side[["across", "along", "kick"]].to_numpy() for side in (red, blue))
    steady = ((keys[:-1] == keys[1:]) & (rival_keys[:-1] == rival_keys[1:])).all(axis=1)
    rows = np.flatnonzero(steady[:-2])[::50]
    monkeypatch.setattr(haxball, "chaser", lambda _: rival_keys[rows].astype(int))
    pitches = haxball.Pitches(haxball.bodies_of(red)[rows])
    pitches.step(keys[rows].astype(int))
    errors = np.abs(pitches.bodies - haxball.bodies_of(red)[rows + 2]).max(axis=(1, 2))
    assert (errors < 0.05).mean() > 0.85


def test_a_haxball_clone_beats_the_chaser_with_a_person_s_hands(matches):
    learned, reported = matches
    data = rl.featurize(learned, delay="auto")
    assert (data.delay_basis, 3 <= data.delay <= 5) == ("hump", True)
    train, val = data.split()
    policy = rl.clone(train, val, epochs=2).policy
    margins, changes, still = scoring.haxball_play(policy, reported, 600)
    assert margins.mean() > 0.15
    assert 4.3 < changes < 7.5
    assert still < 0.16
    own, table = scoring.haxball_nlls(policy, train, reported)
    assert own < 0.85 * table
    played = rl.rollout(policy, haxball.Point(haxball.moments(reported)), episodes=40)
    keys = [episode.steps.filter(like="action").to_numpy() for episode in played]
    assert haxball.style(keys)[0] == pytest.approx(changes, abs=0.7)


def test_a_push_t_clone_pushes_the_block_home(third_party):
    policy = rl.clone(*scoring.pusht_parts(third_party, 206, 0), epochs=60).policy
    assert pusht.scores(rl.rollout(policy, pusht.make_env(), episodes=40)).mean() > 0.65
