"""Ratings, for a user's own game whose outcomes are written out or drawn from known skills."""

import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rltoolkit as rl
from rltoolkit.index import logistic
from rltoolkit.web.app import create_app
from tests.places import ROOT

pytestmark = pytest.mark.usefixtures("clean_registry")
COLUMNS = ["player", "nick", "rating", "low", "high", "games"]


def tables(episode):
    return {name: pd.DataFrame(rows) for name, rows in episode.meta["tables"].items()}


def indexed(folder, *matches, game="duel"):
    """Each match is its tables, as lists of rows or as columns."""
    rl.register(rl.Game(game, lambda _: [], lambda _: [], index_tables=tables))
    index = rl.Index(folder)
    index.add(
        rl.Episode(game, str(number), frames=9000, fps=30, meta={"tables": match})
        for number, match in enumerate(matches)
    )
    return index


def players(red, blue, **columns):
    teams = ["red"] * len(red) + ["blue"] * len(blue)
    return {"actor": list(range(len(teams))), "nick": [*red, *blue], "team": teams, **columns}


def goals(red, blue):
    return {"team": ["red"] * red + ["blue"] * blue}


def test_a_weak_pilot_in_a_strong_plane_is_found_out(tmp_path):
    rng, nicks = np.random.default_rng(0), np.array(list("abcdef"))
    skill, effect = np.linspace(1, -1, 6), {"jet": 1.5, "kite": -1.5}
    matches = []
    for _ in range(80):
        who = rng.permutation(6)[:4]
        planes = np.where((who >= 3) == (rng.random(4) < 0.8), "jet", "kite")
        strength = skill[who] + [effect[plane] for plane in planes]
        red = round(20 / (1 + np.exp(strength @ [-1, -1, 1, 1] / 2**0.5)))
        roster = players(nicks[who[:2]], nicks[who[2:]], plane=planes.tolist())
        matches.append({"players": roster, "goals": goals(red, 20 - red)})
    index = indexed(tmp_path, *matches)
    rated, planes = index.ratings(), index.ratings("plane")
    assert rated.columns.tolist() == COLUMNS and rated.nick.tolist() == list("abcdef")
    assert rated.rating.tolist() == pytest.approx(skill, abs=0.1)
    assert (rated.high - rated.low).between(0.2, 0.7).all() and rated.games.sum() == 320
    assert dict(planes[["plane", "rating"]].values) == pytest.approx(effect, abs=0.1)


def test_one_rout_names_no_best_and_a_side_s_advantage_is_nobody_s(tmp_path):
    index = indexed(tmp_path, {"players": players("a", "b"), "goals": goals(2, 0)})
    assert index.ratings().low[0] < 0 < index.ratings().rating[0]
    pairs = ["ab"] * 8 + ["ba"] * 2
    red_wins = [{"players": players(*pair), "goals": goals(16, 4)} for pair in pairs]
    assert indexed(tmp_path / "i", *red_wins).ratings().rating.abs().max() < 0.05


def test_only_those_in_play_at_a_goal_count(tmp_path):
    roster = players(
        ["stays", "left", "late", "watches", "lands"],
        ["swaps", "rival"],
        joined_frame=[0, 0, 5000, 0, 0, 0, 0],
        left_frame=[None, 100, None, None, None, None, None],
        frames_alive=[9000, 100, 4000, 0, 100, 9000, 9000],
    )
    lives = [(0, 0, 2990), (1, 0, 100), (2, 5000, 4000), (4, 0, 100), (6, 0, 9000), (5, 4000, 99)]
    spawns = [dict(zip(["actor", "frame", "duration"], life, strict=True)) for life in lives]
    spawns.append({"actor": 5, "frame": 0, "duration": 3500, "team": "red", "plane": "kite"})
    scored = {"frame": [3000], "team": ["red"]}
    index = indexed(tmp_path, {"players": roster, "spawns": spawns, "goals": scored})
    signs = np.sign(index.ratings().set_index("nick").rating).to_dict()
    assert signs == {"stays": 1, "swaps": 1, "rival": -1}
    assert index.ratings("plane").plane.tolist() == ["kite"]


@pytest.mark.parametrize("outcome", ["won", pytest.param("scorer", marks=pytest.mark.slow)])
def test_a_game_needs_no_teams_and_its_players_have_pages(tmp_path, outcome):
    matches = []
    for nicks in ["abc", "cab", "bca", "bc", "cb"] * 2:
        best = nicks.index(min(nicks))
        match = {"players": {"actor": list(range(len(nicks))), "nick": list(nicks)}}
        if outcome == "won":
            match["players"]["won"] = [nick == min(nicks) for nick in nicks]
        matches.append(match if outcome == "won" else match | {"goals": {"actor": [best]}})
    index = indexed(tmp_path, *matches)
    assert index.ratings()[["nick", "games"]].values.tolist() == [["a", 6], ["b", 10], ["c", 10]]
    page = create_app(index).test_client().get("/player?id=nick:a").text
    assert f"{index.ratings().rating[0]:+.2f}" in page


@pytest.mark.slow
def test_games_are_rated_apart_and_no_outcome_gives_no_rows(tmp_path):
    index = indexed(tmp_path, {"players": players("a", "b")})
    client = create_app(index).test_client()
    assert index.ratings().empty and index.ratings().columns.tolist() == COLUMNS
    assert "Nobody can be rated" in client.get("/ratings").text
    for game, nicks in {"golf": "ab", "polo": "ac"}.items():
        indexed(tmp_path, {"players": players(*nicks), "goals": goals(0, 1)}, game=game)
    assert index.ratings(game="polo").nick.tolist() == ["c", "a"]
    assert "<bdi>c</bdi>" in client.get("/ratings?game=polo").text
    for options, message in [
        ({}, r"one of \['golf', 'polo'\]"),
        ({"game": "gold"}, "not 'gold'"),
        ({"by": "map"}, "'player' or 'plane'"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.ratings(**options)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_index_is_rated_as_it_is(tmp_path, version):
    index, stored = rl.Index(tmp_path), ROOT / "tests/stored" / version / "index.duckdb.gz"
    index.path.write_bytes(gzip.decompress(stored.read_bytes()))
    assert index.ratings().empty  # Nobody scored in those matches.
    with duckdb.connect(index.path) as connection:
        connection.execute("UPDATE players SET won = actor = 0")
    content, rated = index.path.read_bytes(), index.ratings()
    assert rated.rating[0] > 0 > rated.rating.iloc[-1]
    assert index.path.read_bytes() == content


def duels(rng, skills, count, luck=0.0):
    first = rng.integers(len(skills), size=count)
    pairs = np.c_[first, (first + rng.integers(1, len(skills), count)) % len(skills)]
    lead = skills[pairs] @ [1, -1] + rng.normal(0, luck, count)
    wins, rows = rng.binomial(10, 1 / (1 + np.exp(-lead))), np.arange(count)
    signs, shape = np.tile([1.0, -1.0], count), (count, len(skills))
    design = sparse.csr_array((signs, (rows.repeat(2), pairs.ravel())), shape)
    return design, wins, 10 - wins, rows, np.zeros(len(skills), int)


def test_intervals_hold_when_players_have_good_and_bad_days():
    rng = np.random.default_rng(0)
    skills = rng.normal(0, 0.4, 200)
    effects, errors = logistic.fit(*duels(rng, skills, 2000, luck=0.8))
    assert 0.9 <= np.mean(np.abs(effects - skills + skills.mean()) < 1.96 * errors) <= 0.99


def test_players_beyond_the_joint_limit_get_nearly_the_same(monkeypatch):
    rng = np.random.default_rng(1)
    data = duels(rng, rng.normal(0, 0.7, 100), 1000)
    effects, errors = logistic.fit(*data)
    monkeypatch.setattr(logistic, "MOST_JOINT_TERMS", 20)
    rough_effects, rough_errors = logistic.fit(*data)
    assert rough_effects == pytest.approx(effects, abs=0.02)
    assert rough_errors == pytest.approx(errors, rel=0.1)
