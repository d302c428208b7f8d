import html
import re
import shutil

import duckdb
import pytest

import rltoolkit as rl
from rltoolkit.web import queries
from rltoolkit.web.app import create_app


@pytest.fixture
def client(index):
    return create_app(index).test_client()


def listed(client, path="/", **arguments):
    """The text of each link to a replay or a player."""
    text = client.get(path, query_string=arguments).text
    links = re.findall(r'<a href="/(?:replays/\w+|player\?id=[^"]*)"[^>]*>(?:<bdi>)?([^<]*)', text)
    return [html.unescape(link) for link in links]


def test_the_list_is_newest_first_and_paged(client, index, monkeypatch):
    everything = listed(client)
    assert everything[0] == "hostile" and len(everything) == len(index.sql("FROM replays"))
    monkeypatch.setattr(queries, "PAGE_ROWS", 4)
    assert listed(client, page=2) == everything[4:8]
    assert listed(client, page="two") == listed(client, page=-1) == everything[:4]
    assert listed(client, page=10**30)[-1] == everything[-1]
    assert 'rel="next" href="/?game=ntt&amp;page=2"' in client.get("/?game=ntt").text


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ({"q": "ZOE ball_quirks"}, ["quirks"]),
        ({"q": "2030-01"}, ["hostile"]),
        ({"game": "battle"}, ["b-18", "b-17"]),
        ({"q": "%"}, []),
        ({"q": "' OR 1=1 --"}, []),
    ],
)
def test_search(client, arguments, names):
    assert listed(client, **arguments) == names


def test_players_are_sorted_and_searched(client, index):
    best = index.sql("SELECT nick FROM player_stats ORDER BY kills DESC, player").nick.tolist()
    assert listed(client, "/players", sort="kills") == best
    assert listed(client, "/players", sort="nick", order="rising") == sorted(best, key=str.lower)
    assert listed(client, "/players", q="zoë", sort="1; DROP TABLE kills") == ["Zoë <b>"]


def test_a_players_page_lists_their_replays(client, markup):
    assert listed(client, "/player", id=markup) == ["hostile", "long" * 25]


def test_ratings_are_ranked_searched_and_paged(client, index, monkeypatch):
    best = index.ratings().nick.tolist()
    assert len(best) == 2
    assert listed(client, "/ratings") == listed(client, "/ratings", game="none") == best
    assert listed(client, "/ratings", q="RIVAL") == ["Rivál Łukasz"]
    assert "too few to name the best" in client.get("/ratings").text
    monkeypatch.setattr(queries, "PAGE_ROWS", 1)
    assert listed(client, "/ratings", page=2) == best[1:]


def test_every_replay_has_a_page_and_a_viewer(client, ids):
    for replay in ids.values():
        assert (
            f'src="/replays/{replay}/viewer?tick=5"' in client.get(f"/replays/{replay}?tick=5").text
        )
    assert 'id="packed"' in client.get(f"/replays/{ids['b-17']}/viewer").text


def test_problems_are_listed(client):
    text = client.get("/problems").text
    assert "broken.pb" in text and "the gzip stream is unfinished" in text


def test_markup_stays_text(client, ids, markup):
    for path in "/", "/players", "/player", "/ratings", f"/replays/{ids['hostile']}":
        text = client.get(path, query_string={"q": markup, "id": markup}).text
        assert "&lt;script&gt;alert(1)" in text
        assert "<script" not in text and "<img" not in text


@pytest.mark.parametrize(
    "path", ["/replays/game.pb", "/replays/game/viewer", "/replays/..%2Findex.duckdb", "/player"]
)
def test_only_what_is_indexed_is_served(client, path):
    assert client.get(path).status_code == 404


def test_it_answers_only_to_its_own_name(client):
    assert client.get("/", headers={"Host": "localhost:5000"}).status_code == 200
    assert client.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 403


def test_it_explains_a_missing_index_a_missing_file_and_a_lock(cases, tmp_path):
    index = rl.Index(tmp_path, timeout=0.05)
    client = create_app(index).test_client()
    assert "rltoolkit index FOLDER_OF_REPLAYS" in client.get("/").text
    index.add(shutil.copy(cases / "battle" / "b-17.json", tmp_path))
    assert listed(client) == ["b-17"]
    (tmp_path / "b-17.json").unlink()
    gone = client.get(f"/replays/{index.sql('FROM replays').replay[0]}/viewer")
    assert gone.status_code == 410 and "the file has gone" in gone.text
    with duckdb.connect(index.path):
        locked = client.get("/")
    assert locked.status_code == 503 and "is locked" in locked.text


def test_a_search_keeps_the_sort(client):
    form = client.get("/players?sort=kills&order=rising").text
    hidden = re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', form)
    assert hidden == [("sort", "kills"), ("order", "rising")]


def test_a_long_chat_is_cut_openly_and_hides_no_goal(client, ids, monkeypatch):
    address = f"/replays/{ids['hostile']}"
    assert "lines of chat" not in client.get(address).text
    monkeypatch.setattr(queries, "_MOST_CHAT_LINES", 0)
    text = client.get(address).text
    assert "<b>Goal</b>" in text and "the first 0 of 1 lines of chat" in text


@pytest.mark.parametrize("path", ["/replays/gone", "/replays/gone/viewer", "/replays/"])
def test_an_unknown_address_says_why_and_leads_on(client, path):
    text = client.get(path).text
    assert "Not Found" not in text and " has no " in text
    assert '<a href="/" target="_top">' in text


def test_one_rule_of_search(client, markup):
    for path in "/", "/players", "/ratings":
        assert "Łukasz" in client.get(path, query_string={"q": "LUKASZ"}).text
    assert "long" * 25 in client.get("/", query_string={"q": markup}).text  # By a later nick.


def test_ratings_sort(client):
    pages = (client.get(f"/ratings?sort=nick&order={order}").text for order in ("rising", ""))
    rising, falling = (re.findall("<bdi>(.*?)</bdi>", page) for page in pages)
    assert len(rising) == 2 and rising == falling[::-1]
