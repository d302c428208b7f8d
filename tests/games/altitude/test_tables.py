import pytest

from rltoolkit.games.altitude import episode_from_updates
from rltoolkit.games.altitude.schema import SERVER_ID, UNKNOWN_PLAYER_ID
from tests.games.altitude.build import BLUE, RED, join, match, plane, rows, tick


def kill(killer, victim):
    return {"kill": {"who_killed": killer, "who_died": victim}}


def goal(*scorers, team=None):
    return {"goal": {"who_scored": scorers, "team": team}}


def leave(id_):
    return {"remove_player": {"id": id_}}


def test_absent_is_not_zero():
    episode = match(tick({"uid": 0}, {"type": 0, "owner": 0, "red_perk": 0, "stalled": False}))
    assert rows(episode.entities, "uid", "kind", "actor", "red_perk", "stalled", "x") == [
        (0, None, None, None, None, None),
        (None, "loopy", 0, "tracker", False, None),
    ]
    assert len(episode.steps) == 1


def test_units_and_unknown_enum_values():
    fields = {"scale": 1500, "spin": -30, "powerup": 300, "blue_perk": 77, "emp_source": 1}
    episode = match(tick(plane(0, **fields), {"type": -1}))
    assert rows(
        episode.entities, "kind", "scale", "spin", "carrying", "blue_perk", "emp_source"
    ) == [
        ("loopy", 1.5, -30, "300", "77", 1),
        ("-1", None, None, None, None, None),
    ]


def test_an_update_that_lasts_no_time_has_entities_but_no_steps():
    episode = match(
        tick(plane(0, x=1), duration=0), tick(plane(0, x=2), duration=3), tick(plane(0))
    )
    assert rows(episode.entities, "frame", "duration") == [(0, 0), (0, 3), (3, 1)]
    assert rows(episode.steps, "frame", "x") == [(0, 2), (3, 100)]


@pytest.mark.parametrize("id_", [1, 255, 256, 2**31 + 5])
def test_reused_ids(id_):
    episode = match(
        tick(plane(id_), plane(id_ + 1)),
        tick(plane(id_), events=[join(id_, "renamed")]),
        tick(plane(id_), events=[leave(id_)]),
        tick(plane(id_), events=[kill(id_, 0), join(id_, "new"), kill(0, id_)]),
        players=(0, id_),
    )
    assert rows(episode.table("players"), "nick", "left") == [
        ("p0", None),
        ("renamed", 2),
        ("new", None),
    ]
    assert rows(episode.entities, "actor") == [(1,), (None,), (1,), (1,), (2,)]
    assert rows(episode.table("kills"), "actor", "target") == [(1, 0), (0, 2)]


def test_a_team_is_the_last_one_flown_for_and_kills_use_the_team_at_the_time():
    episode = match(
        tick(plane(0), plane(1), plane(2)),
        tick(plane(0), events=[kill(0, 1), kill(0, 2)]),
        tick(plane(0, team=BLUE)),
        tick(plane(0, team=2), events=[join(0, team=2), join(9, team=2), kill(0, 0)]),
        players=(0, 1, 2),
    )
    players = episode.table("players")
    assert rows(players, "team", "kills", "deaths") == [
        (BLUE, 1, 1),
        (BLUE, 0, 1),
        (RED, 0, 1),
        (2, 0, 0),
    ]
    assert episode.table("kills").team_kill.tolist() == [False, True, False]


def test_spawns_and_possession_are_longest_runs():
    episode = match(
        tick(plane(0), plane(1, powerup=14)),
        tick(plane(0, x=900), plane(1, powerup=14), duration=5),
        tick(duration=0),
        tick(plane(0, powerup=14), plane(1, powerup=14, type=1)),
        tick(plane(0, red_perk=0), plane(1, powerup=10, type=1)),
        tick(),
        tick(plane(0, red_perk=0)),
    )
    assert rows(episode.table("spawns"), "frame", "duration", "actor", "plane") == [
        (0, 7, 0, "loopy"),
        (0, 6, 1, "loopy"),
        (6, 2, 1, "bomber"),
        (7, 1, 0, "loopy"),
        (9, 1, 0, "loopy"),
    ]
    assert rows(episode.table("possession"), "frame", "duration", "actor") == [(0, 7, 1), (6, 1, 0)]
    assert rows(episode.table("players"), "plane", "frames_alive") == [("loopy", 9), ("loopy", 8)]


def test_goals_assists_scores_and_the_winner():
    planes = plane(0, x=50), plane(1), plane(2)
    episode = match(
        tick(*planes),
        tick(*planes, events=[goal(0, 2)]),
        tick(*planes, events=[goal(UNKNOWN_PLAYER_ID, 1)]),
        tick(*planes, events=[goal(team=RED), goal()]),
        tick(*planes, events=[{"score_update": {"team": BLUE, "points": 5}}]),
        players=(0, 1, 2, 3),
    )
    assert rows(episode.table("goals"), "frame", "team", "actor", "x", "assists") == [
        (1, RED, 0, 50, 1),
        (2, BLUE, None, None, 1),
        (3, RED, None, None, 0),
        (3, None, None, None, 0),
    ]
    assert rows(episode.table("assists"), "goal", "actor") == [(0, 2), (1, 1)]
    assert rows(episode.table("scores"), "team", "points") == [
        (RED, 1),
        (BLUE, 1),
        (RED, 2),
        (BLUE, 5),
    ]
    assert (episode.meta["winner"], episode.meta["scores"]) == ("blue", {"red": 2, "blue": 5})
    assert rows(episode.table("players"), "won") == [(False,), (True,), (False,), (None,)]


def test_a_reward_goes_to_the_step_before_its_event():
    episode = match(
        tick(plane(0), plane(1)),
        tick(plane(0), events=[kill(0, 1)]),
        tick(plane(0)),
        tick(events=[goal(0)]),
    )
    assert rows(episode.steps, "frame", "actor", "reward") == [
        (0, 0, 1),
        (0, 1, -2),
        (1, 0, 0),
        (2, 0, 1),
    ]


def test_velocity_looks_back_and_skips_teleports():
    episode = match(*(tick(plane(0, x=x)) for x in (100, 107, 500, 492.5)))
    assert rows(episode.steps, "vx") == [(None,), (7,), (None,), (-7.5,)]


def test_events_of_unknown_types_bad_text_and_the_servers_damage_are_kept():
    damage = {"damage": {"source": SERVER_ID, "target": 0, "amount": 15, "angle": 0}}
    unknown, latin_1_chat = bytes.fromhex("1a02 6200"), bytes.fromhex("1a05 0a03 1201e9")
    episode = match(tick(events=[damage]).SerializeToString() + unknown + latin_1_chat)
    assert rows(episode.events[3:], "type", "actor", "target", "amount", "angle", "text") == [
        ("damage", None, 0, 1.5, 0, None),
        ("unknown", None, None, None, None, None),
        ("chat", None, None, None, None, "\ufffd"),
    ]


def test_the_date_and_the_convex_pieces():
    shape = {"vertices_x": [0, -4, 0], "vertices_y": [1, 2, 3]}
    geometry = {"obstacles": [shape, {**shape, "decomposition": [shape, shape]}]}
    load = {"map_load": {"datetime": "2024_02_29T23_05_09Z", "map": geometry}}
    episode = episode_from_updates([tick(events=[load])])
    assert episode.meta["started"] == "2024-02-29T23:05:09+00:00"
    assert rows(episode.table("hulls"), "obstacle", "hull", "x")[2:5] == [
        (1, 0, 0),
        (1, 1, 0),
        (1, 1, -4),
    ]


@pytest.mark.parametrize("updates", [[], [tick(plane(0))], [tick(events=[kill(0, 1), goal(3, 4)])]])
def test_with_no_map_or_players_every_table_has_its_columns(updates):
    episode, usual = episode_from_updates(updates), match(tick(plane(0), plane(1)))
    assert (episode.meta["map"], episode.meta["inputs"], len(episode.steps)) == (None, None, 0)
    for name in usual.table_names:
        assert episode.table(name).dtypes.equals(usual.table(name).dtypes), name
