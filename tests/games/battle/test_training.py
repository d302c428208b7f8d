import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.games.battle import BattlePlayer, BattleRecorder, ReplayStorage
from rltoolkit.games.battle.features import FEATURES, tracks
from rltoolkit.games.battle.scene import scene
from rltoolkit.games.battle.sim.rules import play_duel
from rltoolkit.spec import Spec
from tests.places import DATA

NAMES = Spec("battle", 1, FEATURES.groups, FEATURES.heads).names


@pytest.fixture(scope="module")
def duels():
    return rl.load(rl.sample("battle"), strict=True)


def test_an_action_is_paired_with_the_state_before_it(cases):
    (track,) = tracks(rl.load(cases / "battle")["b-17"])
    seen = dict(zip(NAMES, track.observations[0], strict=True))
    assert (seen["self.health"], seen["enemies[0].health"], seen["enemies[1].present"]) == (
        30,
        20,
        0,
    )
    assert (track.actions["action"][0], track.actions["target"][0]) == ("ATTACK", "enemy 1")


def test_targets_are_named_by_role(tmp_path):
    roster = {
        "a": ("red", 9),
        "b": ("red", 5),
        "c": ("blue", 8),
        "d": ("blue", 2),
        "e": ("blue", 0),
    }
    recorder = BattleRecorder()
    recorder.record_state({"units": {n: {"team": t, "hp": hp} for n, (t, hp) in roster.items()}})
    for target in [*roster, None]:
        recorder.record_action("a", {"type": "CAST", "target": target})
    (track,) = tracks(rl.load(ReplayStorage(tmp_path).save(recorder.finish()))[0])
    assert [*track.actions["target"]] == ["self", "ally 1", "enemy 2", "enemy 1", "other", "none"]


def test_features_agree_with_the_player(duels):
    episode = duels[0]
    player = BattlePlayer(episode)
    (track,) = tracks(episode, units="rogue")
    states = [player.jump_to(frame).units for frame in track.frames]
    for column, name in ("self.health", "rogue"), ("enemies[0].health", "knight"):
        expected = [units[name].health for units in states]
        np.testing.assert_array_equal(track.observations[:, NAMES.index(column)], expected)
    assert [track.rewards.sum() for track in tracks(episode, winners=True)] == [1]


def test_the_duels_deltas_add_up_to_their_snapshots(duels):
    for episode in duels[:10]:
        for _, rows in episode.entities.groupby("actor"):
            assert (rows.health - rows.health_change).nunique() == 1


def test_the_committed_example_is_the_duel_that_it_says():
    path = DATA / "battle" / "synthetic-duel.json"
    record = ReplayStorage(path.parent).load(path.stem)
    assert record == play_duel(record.id, record.config["seed"], record.start_time)


def test_the_scene_shows_health_statuses_and_the_log(cases):
    full, empty = map(scene, rl.load(cases / "battle"))
    health, statuses = full.cards[1].items
    assert (list(health.values), list(statuses.values)) == ([20, 8], ["none", "stunned"])
    assert full.step_by == "turn"
    assert full.events.text.tolist()[3:] == [
        "a: ATTACK on b (note 12 > 8)",
        "b -12 health; b is stunned",
        "The battle ends: a wins",
    ]
    assert (empty.cards, len(empty.events)) == ([], 0)


@pytest.mark.slow
def test_the_vocabulary_is_collected_and_a_clone_beats_the_baselines(duels):
    train, val = rl.featurize(duels, delay=0).split(0.2, seed=0)
    assert len(train) + len(val) == duels.summary().actions.sum()
    assert [set(head.labels) for head in train.spec.heads] == [
        {"ATTACK", "GUARD", "HEAL", "SMASH", "VENOM"},
        {"enemy 1", "self"},
    ]
    scores = rl.evaluate(rl.clone(train, val, epochs=25, seed=0).policy, val).loc["action"]
    assert scores.accuracy > max(scores.majority, scores.repeat_last) + 0.2
