"""An arena player as NTT's ``Player``: what a mod reads and writes, and what the game obeys."""

import math

from rltoolkit.games.ntt.constants import NO_MOVE
from tests.games.ntt.mod.api import as_gml, instance

SWITCHES = ("canwalk", "canaim", "canfire", "canspec", "canswap", "canpick")
_TWINS = ("curse", "wkick", "wepangle", "wepflip", "interfacepop")
#: NTT's variables, and the arena's attributes that they stand for.
_SHARED = {
    **{name: name for name in ("x", "y", "hspeed", "vspeed", "reload")},
    **{"gunangle": "gun_angle", "my_health": "health", "maxhealth": "max_health"},
    **{"wep": "weapon", "bwep": "back_weapon", "breload": "back_reload", "nexthurt": "next_hurt"},
}


class Body:
    """The instance lasts for a life, so that a switch stays as a mod left it."""

    def __init__(self, slot, player):
        self.player = player
        fixed = {"index": slot, "team": 2, "race": player.race, "nearwep": -4, "bcan_shoot": 1}
        zeros = dict.fromkeys(("usespec", "infammo", *_TWINS, *(f"b{name}" for name in _TWINS)), 0)
        self.instance = instance("Player", **fixed, **zeros, **dict.fromkeys(SWITCHES, 1))
        self.variables = self.instance.variables

    def show(self, world, overrides):
        me = self.player
        values = {name: getattr(me, attribute, 0) for name, attribute in _SHARED.items()}
        values |= {"speed": math.hypot(me.hspeed, me.vspeed), "friction": world.physics.friction}
        values |= {"can_shoot": me.reload <= 0, "roll": False}
        values["visible"] = not 0 < world.portal_in <= 1  # Only as the portal closes.
        self.variables |= as_gml({**values, "ammo": list(map(float, me.ammo)), **overrides})
        self._shown = {name: self.variables[name] for name in _SHARED}

    def take_changes(self):
        """Whatever a mod wrote counts, fair or not."""
        for name, attribute in _SHARED.items():
            if (value := self.variables[name]) is not self._shown[name]:
                setattr(self.player, attribute, type(getattr(self.player, attribute))(value))
        self.player.ammo = tuple(map(int, self.variables["ammo"]))

    def obeyed(self, given):
        """What the game makes of the person's input, with the switches as they are."""
        on = {name: self.variables[name] > 0.5 for name in (*SWITCHES, "usespec")}
        return given._replace(
            move=given.move if on["canwalk"] else NO_MOVE,
            aim=given.aim if on["canaim"] else self.variables["gunangle"],
            fire=given.fire and on["canfire"],
            spec=(given.spec or on["usespec"]) and on["canspec"],
            swap=given.swap and on["canswap"],
            pick=given.pick and on["canpick"],
        )
