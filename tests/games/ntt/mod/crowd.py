"""The mod's work in a crowded level."""

from random import Random

from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.world import World
from tests.games.ntt.mod.api import instance
from tests.games.ntt.mod.game import Game


def crowd(enemies, shots):
    """This many enemies and hostile shots, which stay where they are."""
    random = Random(0)

    def motion():
        place = {name: 10016 + random.uniform(-300, 300) for name in ("x", "y")}
        return place | {name: random.uniform(-4, 4) for name in ("hspeed", "vspeed")}

    return [
        *(instance("Bandit", i, **motion(), my_health=4, maxhealth=4) for i in range(enemies)),
        *(
            instance("EnemyBullet1", enemies + i, **motion(), team=1, damage=3)
            for i in range(shots)
        ),
    ]


def crowded_game(folder, enemies, shots, **options):
    """An empty level but for a `crowd`."""
    world = World(0)
    world.enemies, world.items = [], []
    game = Game(folder, world, **options)
    game.extras = crowd(enemies, shots)
    game.frame([Input()])  # The first frame also has the floor.
    return game


def work(game, frames=1):
    """The operations done, and the characters of text built, in the next frames."""
    game.mod.operations = game.mod.characters = 0
    for _ in range(frames):
        game.frame([Input()])
    return game.mod.operations, game.mod.characters
