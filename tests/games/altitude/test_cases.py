import json
import pickle
import tracemalloc

import pandas as pd
import pytest

import rltoolkit as rl
from tests.games.altitude.build import rows
from tests.places import DATA


@pytest.fixture(scope="module")
def game(cases):
    return rl.load(cases / "altitude" / "game.pb", strict=True)[0]


@pytest.fixture(scope="module")
def quirks(cases):
    return rl.load(cases / "altitude" / "quirks.pb", strict=True)[0]


def test_game(game):
    assert (game.game, game.name, game.frames, game.fps) == ("altitude", "game", 300, 30)
    assert (len(game.table("players")), len(game.entities), len(game.steps)) == (8, 6388, 2400)
    counts = game.events.type.value_counts()
    assert (counts["kill"], counts["damage"]) == (3, 27)
    first = game.entities.iloc[0]
    assert (first.x, first.y, first.angle) == (1302, 474.5, pytest.approx(234.3))
    assert (first.kind, first.red_perk, first.actor) == ("loopy", "tracker", 0)
    assert rows(game.events.query("type == 'damage'"), "frame", "actor", "target", "amount")[0] == (
        10,
        2,
        3,
        12,
    )


def test_the_map(game):
    assert (game.meta["map"], game.meta["map_size"]) == ("ball_testcave", [3600, 1800])
    outline = game.table("obstacles").query("obstacle == 2")
    assert rows(outline, "x", "y") == [(-40, 0), (50, 0), (50, 1800), (-40, 1800)]


def test_with_no_protocol_version_turns_are_inferred_and_match_the_next_controls(game):
    assert game.meta["inputs"] == "inferred"
    assert "turn" in game.meta["inferred"]
    keys = game.entities.dropna(subset="controls").groupby("actor").controls.shift(-1) % 4
    turns = game.steps.turn.to_numpy(float, na_value=-1)
    known = turns >= 0
    assert known.mean() > 0.98
    assert (turns[known] == keys.to_numpy(float)[known]).all()


def test_unfinished(cases, game):
    with pytest.warns(rl.DataWarning, match="unfinished"):
        demos = rl.load(cases / "altitude" / "unfinished.pb")
    (episode,) = demos
    assert (episode.frames, len(episode.entities), len(demos.problems)) == (204, 4178, 1)
    assert len(episode.table("kills")) == 2
    pd.testing.assert_frame_equal(episode.entities, game.entities[:4178])
    with pytest.raises(rl.FormatError, match="unfinished"):
        rl.load(cases / "altitude" / "unfinished.pb", strict=True)


def test_quirks_players_and_events(quirks):
    assert (quirks.frames, quirks.meta["map"]) == (2_000_015, "ball_quirks")
    assert rows(quirks.table("players"), "actor", "nick", "id", "joined", "left") == [
        (0, "Zoë <b>", 0, 1, None),
        (1, "first", 1, 1, 11),
        (2, "second", 1, 13, None),
    ]
    assert rows(quirks.table("kills"), "frame", "actor", "target", "crash", "team_kill") == [
        (12, 1, 0, False, False),
        (14, None, 2, True, False),
    ]
    chat = quirks.events.query("type == 'chat'")
    assert rows(chat, "frame", "actor", "actor_id", "text") == [
        (12, None, 2**32 - 1, "=1+1 <script>")
    ]
    assert rows(quirks.table("goals"), "frame", "actor", "team") == [(14, None, None)]


def test_quirks_objects(quirks):
    assert rows(quirks.entities, "frame", "duration", "kind", "actor", "x") == [
        (0, 1, "loopy", None, 0),
        (1, 10, "loopy", 0, 100),
        (1, 10, "loopy", 1, -10),
        (11, 1, "loopy", 0, 105),
        (13, 1, "loopy", 2, 300),
        (13, 1, "99", None, 1),
    ]
    assert rows(quirks.steps, "frame", "actor", "duration") == [
        (1, 0, 10),
        (1, 1, 10),
        (11, 0, 1),
        (13, 2, 1),
    ]
    assert rows(quirks.table("possession"), "frame", "duration", "actor") == [(1, 10, 0)]
    (rays,) = quirks.table("bot_data").itertuples()
    assert (rays.frame, rays.clear_distances.tolist()) == (11, [7, 8])


def test_two_million_ticks_take_no_memory(cases, quirks):
    for name in quirks.table_names:  # Compiles whatever they need.
        quirks.table(name)
    tracemalloc.start()
    (episode,) = rl.load(cases / "altitude" / "quirks.pb")
    for name in episode.table_names:
        episode.table(name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6


def test_everything_survives_parquet_json_and_pickle(game, quirks, tmp_path):
    for episode in (game, quirks):
        assert json.loads(json.dumps(episode.meta)) == episode.meta
        copy = pickle.loads(pickle.dumps(episode))
        for name in episode.table_names:
            table = episode.table(name)
            pd.testing.assert_frame_equal(copy.table(name), table)
            table.to_parquet(tmp_path / "table.parquet")
            stored = pd.read_parquet(tmp_path / "table.parquet")
            pd.testing.assert_frame_equal(stored, table, check_categorical=False, check_dtype=False)


@pytest.mark.skipif(pd.__version__ < "3", reason="needs copy-on-write")
def test_editing_a_table_changes_no_other(cases, game):
    (episode,) = rl.load(cases / "altitude" / "game.pb")
    episode.entities.loc[:, ["health", "actor", "team", "charge"]] = 7
    episode.entities.loc[:, "stalled"] = True
    assert episode.entities.heal_percentage.isna().all()
    for name in ("steps", "spawns", "kills", "players"):
        pd.testing.assert_frame_equal(episode.table(name), game.table(name))


def test_the_example_in_data():
    (episode,) = rl.load(DATA / "altitude", strict=True)
    assert (episode.frames, episode.meta["inputs"]) == (1200, "recorded")
    assert "synthetic" in episode.meta["server"]
