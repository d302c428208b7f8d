import duckdb
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Update, episode_from_updates

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
NIL = "00000000-0000-0000-0000-000000000000"


@pytest.fixture(scope="module")
def index(cases, tmp_path_factory):
    index = rl.Index(tmp_path_factory.mktemp("index"))
    index.add(cases)
    return index


def of(index, name, columns, table):
    query = (
        f"SELECT {columns} FROM {table} WHERE replay = (SELECT replay FROM replays WHERE name = ?)"
    )
    found = index.sql(query, [name])
    return found.astype(object).where(found.notna(), None).values.tolist()


def test_replays_lists_episodes_of_every_game(cases, index):
    demos = rl.load(cases)
    listed = index.sql("FROM replays")
    assert {"altitude", "battle", "ntt"} <= set(listed.game)
    assert listed.frames.tolist() == [episode.frames for episode in demos]
    assert [index.load(replay).frames for replay in listed.replay] == listed.frames.tolist()
    assert of(index, "b-17", "started, winner, meta->>'$.record.config.seed'", "replays") == [
        [pd.Timestamp("2023-11-14 22:13:20"), "a", "9007199254740993"]
    ]


def test_the_cases_give_their_answers(index):
    counts = [of(index, "game", "count(*)", table) for table in ("players", "kills", "damage")]
    assert counts == [[[8]], [[3]], [[27]]]
    assert of(index, "quirks", "map, frames", "replays") == [["ball_quirks", 2_000_015]]
    assert of(index, "quirks", "nick", "players") == [["Zoë <b>"], ["first"], ["second"]]
    assert of(index, "quirks", "frame, actor, target, crash", "kills") == [
        [12, 1, 0, False],
        [14, None, 2, True],
    ]
    assert of(index, "quirks", "frame, duration, actor", "possession") == [[1, 10, 0]]
    assert of(index, "quirks", "frame, actor", "goals") == [[14, None]]
    assert of(index, "quirks", "actor, text, from_server", "messages") == [
        [None, "=1+1 <script>", True]
    ]


def test_a_query_cannot_change_the_index(index):
    with pytest.raises(duckdb.Error, match="read-only"):
        index.sql("DELETE FROM kills")
    assert index.sql("FROM players WHERE nick = ?", ["' OR 1=1 --"]).empty


def match(date, nick, plane, scorers):
    """Two minutes. Player 0 carries the ball for the first 30 s, kills twice and dies once."""
    start = Update(duration=900)
    start.events.add(map_load={"name": "ball_x", "datetime": f"{date}T12_00_00Z"})
    roster = [(nick, 3, "ada-1"), ("mate", 3, NIL), ("foe", 4, NIL), ("watcher", 2, "w-1")]
    for number, (name, team, account) in enumerate(roster):
        start.events.add(set_player={"id": number, "name": name, "team": team, "vapor": account})
    middle, end = Update(duration=2700), Update(duration=0)
    for update in start, middle:
        for number, (_, team, _) in enumerate(roster[:3]):
            update.objects.add(uid=number, owner=number, team=team, type=plane if not number else 0)
    start.objects[0].powerup = 14
    for killer, victim in (0, 2), (0, 2), (0, 1), (2, 0):
        end.events.add(kill={"who_killed": killer, "who_died": victim})
    end.events.add(kill={"who_died": 2})
    end.events.add(goal={"who_scored": scorers})
    return episode_from_updates([start, middle, end], name=date)


def test_the_statistics_are_those_worked_out_by_hand(tmp_path):
    index = rl.Index(tmp_path)
    index.add(
        [
            match("2024_02_01", "Ada II", 1, scorers=[2]),
            match("2024_01_01", "ada", 0, scorers=[0, 1]),
            match("2024_01_31", "ada", 1, scorers=[1, 0]),
        ]
    )
    everyone = index.sql("FROM player_stats ORDER BY player").set_index("player")
    assert everyone.index.tolist() == ["ada-1", "nick:foe", "nick:mate"]
    assert everyone.loc["ada-1"].to_dict() == pytest.approx(
        {
            **{"nick": "Ada II", "game": "altitude", "games": 3, "wins": 2, "win_rate": 2 / 3},
            **{"minutes_played": 6, "kills": 6, "deaths": 3, "goals": 1, "assists": 1},
            **{"team_kills": 3, "kills_per_death": 2, "seconds_per_kill": 60},
            **{"seconds_per_death": 120, "goals_per_10_minutes": 10 / 6},
            **{"possession_share": 0.25, "team_kills_per_hour": 30},
        }
    )
    assert everyone.deaths["nick:foe"] == 9
    assert pd.isna(everyone.seconds_per_kill["nick:mate"])

    def by(column):
        query = f"SELECT {column}::VARCHAR, games, wins, goals FROM player_stats_by_{column}"
        return index.sql(f"{query} WHERE player = 'ada-1' ORDER BY ALL").values.tolist()

    assert by("month") == [["2024-01-01", 2, 2, 1], ["2024-02-01", 1, 0, 0]]
    assert by("plane") == [["bomber", 2, 1, 0], ["loopy", 1, 1, 1]]
    scores = index.sql("SELECT team, points FROM scores JOIN replays USING (replay) ORDER BY name")
    assert scores.values.tolist() == [["red", 1], ["red", 1], ["blue", 1]]
