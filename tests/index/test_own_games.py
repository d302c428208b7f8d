"""A user's game in the index: its own tables and columns, its replays, and changes to its code."""

import json
from dataclasses import replace
from functools import partial

import duckdb
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.battle import Battle
from rltoolkit.index.updating import Added
from rltoolkit.loading import registry
from rltoolkit.web.app import create_app

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
ODD_NAME = 'it\'s "x"; drop table kills; --'


def find(files):
    return [rl.Recording(file.name[:-3], (file,)) for file in files if file.name.endswith(".pb")]


def read(recording, fps=60):
    """Each file is JSON that holds its own tables. Altitude would claim it by its extension."""
    with recording.files[0].open() as stream:
        meta = {"tables": json.load(stream)}
    yield rl.Episode("melee", recording.name, frames=120, fps=fps, meta=meta)


def tables(episode):
    return {name: pd.DataFrame(columns) for name, columns in episode.meta["tables"].items()}


MELEE = rl.Game("melee", find, read, index_tables=tables)


@pytest.fixture
def index(tmp_path):
    return rl.Index(tmp_path)


@pytest.fixture
def add(index, tmp_path):
    def add(**matches):
        for name, content in matches.items():
            (tmp_path / f"{name}.pb").write_text(json.dumps(content), encoding="utf-8")
        return index.add(tmp_path, game=MELEE)

    return add


def values(index, query):
    found = index.sql(query)
    return found.astype(object).where(found.notna(), None).values.tolist()


def test_own_tables_are_replaced_and_pruned_but_a_users_are_left_alone(add, index, tmp_path):
    add(a={"combos": {"hits": [3, 4]}}, b={"Combos": {"Hits": [5], "move": ["up"]}})
    assert values(index, "SELECT hits, move FROM combos") == [[3, None], [4, None], [5, "up"]]
    with duckdb.connect(index.path) as connection:
        connection.execute("CREATE TABLE notes AS SELECT replay FROM replays")
    add(a={"combos": {"hits": [6], "stage": ["moon"]}, "notes": {"text": ["mine"]}})
    assert "'notes' is already in the index" in index.sql("FROM errors").reason.item()
    (tmp_path / "b.pb").unlink()
    assert index.prune() == 1
    assert values(index, "SELECT name, hits, stage FROM combos JOIN replays USING (replay)") == [
        ["a", 6, "moon"]
    ]
    assert len(index.sql("FROM notes")) == 2


def test_views_and_pages_work_with_further_columns(cases, add, index):
    index.add(cases / "altitude" / "game.pb")
    players = {"actor": [0], "nick": ["mango"], "frames_alive": [60], "seconds": ["x"], "port": [2]}
    spawns = {"actor": [0], "duration": [60], "flown": ["no"]}
    assert add(a={"players": players, "spawns": spawns}) == Added(replays=1)
    assert add(b={"players": players | {"port": [2.5]}}) == Added(replays=1, skipped=1)
    assert values(index, "SELECT port FROM appearances WHERE game = 'melee' ORDER BY 1") == [
        [2],
        [2.5],
    ]
    assert len(index.sql("FROM player_stats WHERE minutes_played > 0")) == 9
    client = create_app(index).test_client()
    replay = index.sql("FROM replays WHERE name = 'a'").replay.item()
    for page in "/", "/players", "/player?id=nick:mango", f"/replays/{replay}":
        assert "mango" in client.get(page).text


def test_names_stay_text(add, index):
    assert add(a={ODD_NAME: {ODD_NAME: [1], "select": [[1, 2]]}, "incoming": {"0": [7]}}).replays
    quoted = ODD_NAME.replace('"', '""')
    assert values(index, f'SELECT "{quoted}", "select"[2] FROM "{quoted}"') == [[1, 2]]
    assert values(index, 'SELECT "0" FROM incoming') == [[7]]
    assert index.sql("FROM errors").empty and index.sql("FROM kills").empty
    assert add(a={}).replaced == 1
    assert index.sql(f'FROM "{quoted}"').empty


def test_what_cannot_be_stored_is_reported_and_the_rest_is_kept(add, index):
    cases = [
        *(({name: {"a": [1]}}, "reserves") for name in ("Replays", "player_stats", "_files")),
        ({"players": {"game": [1]}}, "'game' of players has a name that the index reserves"),
        ({"mine": {"replay": ["x"]}}, "reserves"),
        ({"mine": {"a": [1], "A": [2]}}, "given twice"),
        ({"a\x00": {"a": [1]}}, "unprintable"),
        ({"players": {"actor": ["p1"]}}, "'actor' of players cannot be stored as BIGINT"),
        ({"mine": {"a": [1, "b"]}}, "cannot be stored in one type"),
        ({"mine": {"a": [{"b": 1}]}}, "is not a number, text"),
    ]
    matches = {f"m{n}": {**given, "kept": {"n": [1]}} for n, (given, _) in enumerate(cases)}
    assert add(**matches) == Added(replays=len(cases), problems=len(cases))
    reasons = index.sql("FROM errors ORDER BY file").reason
    assert [
        words for (_, words), given in zip(cases, reasons, strict=True) if words not in given
    ] == []
    assert values(index, "SELECT n FROM kept") == [[1]] * len(cases)


def test_a_clash_of_types_loses_only_that_column(add, index):
    large = 2**53 + 1
    added = add(
        a={"t": {"n": [None], "id": [large], "x": [1]}},
        b={"t": {"n": [1], "id": [0.5], "x": [0.5]}},
        c={"t": {"n": ["one"], "x": [2]}},
    )
    assert added == Added(replays=3, problems=2)
    assert values(index, "SELECT n, id::VARCHAR, x FROM t") == [
        [None, str(large), 1],
        [1, None, 0.5],
        [None, None, 2],
    ]
    assert values(index, "SELECT problems FROM replays ORDER BY name") == [[0], [1], [1]]
    assert "'n' of t is VARCHAR here, but BIGINT" in index.sql("FROM errors").reason[1]


@pytest.mark.slow
def test_categories_and_times(index):
    when = pd.to_datetime(["2024-01-01T12:00:00.000000001+02:00"])
    frame = pd.DataFrame({"stage": pd.Categorical(["moon"]), "at": when})
    game = replace(MELEE, find=Battle().find, read=Battle().read, name="battle")
    index.add(rl.load(rl.sample("battle"), game=replace(game, index_tables=lambda _: {"t": frame})))
    assert values(index, 'SELECT DISTINCT stage, "at" FROM t') == [
        ["moon", pd.Timestamp("2024-01-01 10:00")]
    ]


def test_a_replay_loads_with_its_game_or_says_that_it_needs_it(add, index, monkeypatch):
    add(a={})
    replay, client = index.sql("FROM replays").replay.item(), create_app(index).test_client()
    with pytest.raises(rl.FormatError, match=r"a replay of melee.*game=.*register"):
        index.load(replay)
    assert "a replay of melee" in client.get(f"/replays/{replay}/viewer").text
    assert index.load(replay, game=MELEE).frames == 120
    monkeypatch.setattr(registry, "_registered", {})
    rl.register(replace(MELEE, name="rival", read=lambda _: 1 / 0))
    rl.register(MELEE)
    assert index.load(replay).frames == 120
    assert client.get(f"/replays/{replay}/viewer").status_code == 200


def test_other_options_hooks_or_versions_read_the_files_again(add, index, tmp_path):
    add(a={}, b={"t": {"n": [1]}})
    again = Added(replays=2, replaced=2)
    for changes in (
        {"read": partial(read, fps=30)},
        {"read": partial(read, fps=15)},
        {"version": 2},
        {"version": 2, "index_tables": lambda _: {}},
    ):
        assert index.add(tmp_path, game=replace(MELEE, **changes)) == again
    assert index.add(tmp_path, game=replace(MELEE, **changes)) == Added(skipped=2)
    assert index.sql("FROM t").empty
    for _ in range(2):  # With no version, its code may have changed.
        assert index.add(tmp_path, game=rl.Game("melee", find, read)) == again


def test_indexing_another_game_in_the_same_folder_leaves_its_replays_alone(cases, index, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b"{}")
    mine = replace(MELEE, find=lambda files: [rl.Recording("a", (files[0],))])
    index.add(tmp_path / "a.jsonl", game=mine)
    assert index.add([tmp_path, cases / "battle"], game="battle") == Added(replays=2)
    assert len(index.sql("FROM replays")) == 3
