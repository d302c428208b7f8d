import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl


def test_chunked(cases):
    (episode,) = rl.load(cases / "ntt/chunked")
    steps, kinds = episode.steps, episode.entities["kind"].value_counts()
    assert (len(steps), kinds["enemy"], kinds["projectile"]) == (200, 1600, 769)
    assert (episode.events["type"] == "kill").sum() == episode.meta["kills"] == 5
    assert (episode.meta["ending"], episode.fps, episode.problems) == ("death", 30, ())
    assert tuple(steps.loc[100, ["x", "y"]]) == (9929.78, 9920.08)
    assert tuple(steps.loc[0, ["wall_east", "wall_west", "wall_south"]]) == (np.inf, 128, 56)
    assert steps["reward"].sum() == pytest.approx(5 * 5 - 8 - 15 + 200 * 0.01)


def test_chunked_inputs_are_those_really_given(cases):
    (episode,) = rl.load(cases / "ntt/chunked")
    steps, truth = episode.steps, pd.read_csv(cases / "ntt/chunked-true-inputs.csv")
    assert (steps["move"] == truth["move"]).sum() >= 0.95 * 200
    assert steps["aim"][:-1].tolist() == truth["aim"][:-1].tolist()
    assert steps["fire"].tolist() == truth["fire"].astype(bool).tolist()
    assert steps.iloc[-1][["move", "move_y", "aim"]].isna().all()
    assert steps["move_x"].iloc[-1] == 1
    assert episode.meta["move_score"] >= 0.95


def test_projectiles_are_pixels_and_marked_coarse(cases):
    (episode,) = rl.load(cases / "ntt/chunked")
    entities = episode.entities
    shot = entities.query("frame == 100 and kind == 'projectile'").iloc[0]
    values = shot[["x", "y", "hspeed", "vspeed", "damage"]].tolist()
    assert values == pytest.approx([0.98 * 10080, 0.99 * 10080, 3.7, -1.5, 3])
    assert (entities["coarse"] == (entities["kind"] == "projectile")).all()
    assert "100.8 px" in episode.meta["inferred"]["projectiles"]


def test_damaged(cases):
    with pytest.warns(rl.DataWarning, match="2 problems") as warned:
        (episode,) = rl.load(cases / "ntt/damaged")
    assert len(warned) == 1
    assert episode.frames == 130
    assert episode.steps["frame"].tolist() == [*range(60), *range(120, 130)]
    gap, torn = episode.problems
    assert "part 1" in gap.what
    assert gap.lost == "60 frames"
    assert (torn.place, torn.file[-14:]) == ("line 11", "part0002.jsonl")
    with pytest.raises(rl.FormatError, match="part 1"):
        rl.load(cases / "ntt/damaged", strict=True)


@pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
def test_no_window_or_label_spans_a_gap(cases):
    damaged = rl.featurize(rl.load(cases / "ntt/damaged"), delay=2, history=3)
    states, _ = rl.featurize(rl.load(cases / "ntt/chunked"), delay=0).arrays()
    # Frames 59 and 129 have no label, so the states are 0 to 56 and 120 to 126.
    assert len(damaged) == 57 + 7
    np.testing.assert_array_equal(damaged[56][0], states[[54, 55, 56]])
    np.testing.assert_array_equal(damaged[58][0], states[[120, 120, 121]])


def test_dialect_a(cases):
    demos = rl.load(cases / "ntt/dialect-a")
    assert [len(episode.steps) for episode in demos] == [12, 5]
    assert demos[0].name != demos[1].name
    for episode in demos:
        assert (episode.meta["ending"], episode.meta["dialect"]) == ("cut short", "A")
        assert episode.steps.filter(like="wall_").isna().all(axis=None)
        assert set(episode.entities["kind"]) == {"enemy"}
        assert set(episode.entities["type"]) == {"14", "15", "21", "33"}


def test_modded(cases):
    (episode,) = rl.load(cases / "ntt/modded", strict=True)
    steps = episode.steps
    assert steps["weapon"].tolist() == ["laser-gun"] * 2 + ["1"] * 6
    assert (steps.loc[2, "back_weapon"], steps.loc[3, "race"]) == ("9mm", "my_race 2")
    assert steps.loc[5, "area"] == "coast"
    assert "Bandit" in set(episode.entities["type"])
    assert np.isnan(steps.loc[6, "next_hurt"])
    assert steps.loc[7, "next_hurt"] == -np.inf
