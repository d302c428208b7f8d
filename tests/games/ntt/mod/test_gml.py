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
