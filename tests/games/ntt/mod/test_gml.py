"""The interpreter is as strict as the game, or else it would pass a broken mod."""

import pytest
from lark import UnexpectedInput

from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.world import World
from tests.games.ntt.mod.game import Game
from tests.games.ntt.mod.gml import GmlError


def run(code):
    game = Game(None, World(0), source=f"#define step\nexit;\n#define main\n{code}")
    game.frame([Input(move=2)])
    return game.mod.call("main")


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("return 1 + 2 * 3 - -4 / 2 - 7 % 4;", 6),
        ("return `${10016} ${-0.5} ${-0.001} ${2 / 3}`;", "10016 -0.50 -0.00 0.67"),
        ("return `${undefined} ${Bandit} ${int64(Bandit)}`;", "undefined ref object 14 14"),
        ('return string({ wep: "laser-gun", ammo: 5 });', '{ wep : "laser-gun", ammo : 5 }'),
        ("return '\"\\n';", '"\\n'),
        ('return [button_check(0, "nort"), button_check(0, "north")];', [1, 0]),
        ("return 0.5 ? 1 : 0.6 ? 2 : 3;", 2),
        ("return false && unknown || !false;", 1),
        ("if (true) if (false) return 1; else return 2; return 3;", 2),
        ("var n = 0; with (enemy) { n += 1; if (n == 3) break; } return n;", 3),
        ("with (Player) return health();\n#define health\nreturn my_health;", 8),
        ("var a = [1], b = a; b[0] += 1; return a;", [2]),
        ("for (var i = 0; i < 3; i += 1) string(i); return i;", 3),
    ],
)
def test_results(code, result):
    assert run(code) == result


@pytest.mark.parametrize(
    "code",
    [
        'return "frame " + 1;',
        "return global.unset;",
        "return x;",
        "with (Player) return lifetime;",
        "return no_such_function();",
        "var a = [1]; return a[1];",
        "var a = [1]; return a[-1];",
        'if ("text") exit;',
        "return string_format(undefined, 1, 4);",
        "return Bandit % 2;",
        "return;\n#define main\nreturn;",
    ],
)
def test_errors(code):
    with pytest.raises(GmlError):
        run(code)


@pytest.mark.parametrize("code", ["return 1", "if (x = 1) exit;", "return `${1 +}`;"])
def test_syntax_errors(code):
    with pytest.raises(UnexpectedInput):
        run(code)


def game_with(tmp_path, step, **options):
    return Game(tmp_path, World(0), source=f"#define step\n{step}", **options)


def test_a_function_that_does_not_exist_stops_the_mod_from_loading(tmp_path):
    with pytest.raises(GmlError, match="button_set"):
        game_with(tmp_path, 'if (false) button_set(0, "fire", true);')
    with pytest.raises(GmlError, match="cannot be set"):
        run("room_speed = 60;")


@pytest.mark.parametrize(("reads_at", "text"), [("request", "old"), ("completion", "new")])
def test_a_file_is_seen_only_a_frame_after_it_is_asked_for(tmp_path, reads_at, text):
    game = game_with(tmp_path, "exit;", reads_at=reads_at)

    def seen():
        return [
            game.mod.call(each, ["a"]) for each in ("file_loaded", "file_exists", "string_load")
        ]

    (tmp_path / "a").write_bytes(b"old")
    game.frame([Input()])
    assert seen() == [0, 0, None]
    assert game.mod.call("file_load", ["a"]) == 1
    (tmp_path / "a").write_bytes(b"new")
    assert seen() == [0, 0, None]
    game.frame([Input()])
    (tmp_path / "a").unlink()
    assert seen() == [1, 1, text]
    game.mod.call("file_unload", ["a"])
    game.mod.call("file_load", ["a"])
    game.frame([Input()])
    assert seen() == [1, 0, None]


def test_a_save_can_be_met_half_done(tmp_path):
    game = game_with(tmp_path, 'string_save("abcd", "a");')
    game.disk.tears = True
    game.frame([Input()])
    assert (tmp_path / "a").read_bytes() == b"ab"
    game.disk.mend()
    assert (tmp_path / "a").read_bytes() == b"abcd"


@pytest.mark.parametrize(("canaim", "angle"), [("true", 10), ("false", 90)])
def test_the_game_overwrites_the_aim_unless_that_is_switched_off(tmp_path, canaim, angle):
    game = game_with(tmp_path, f"with (Player) {{ canaim = {canaim}; gunangle = 90; }}")
    game.frame([Input(aim=10)])
    assert game.world.players[0].gun_angle == angle


def test_player_fire_lets_a_mod_cheat(tmp_path):
    game = game_with(tmp_path, "with (Player) player_fire(0);")
    game.world.players[0].ammo = 999, 1, 10, 0, 0, 0
    for _ in range(3):
        game.frame([Input()])
    assert game.world.players[0].ammo[1] == -2
