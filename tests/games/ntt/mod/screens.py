"""NTT's screen of crowns, mutations and ultras, as published mods find it and close it."""

from tests.games.ntt.mod.api import instance
from tests.games.ntt.mod.gml import GmlError

_FRAMES_A_BUTTON = 2
_FOR_WEAPONS = (13, 14, 15, 16, 17, 21)


class Screens:
    """The arena deals the mutations. Give ``counters`` points for the other two kinds.

    Attributes:
        counters: those variables of ``GameCont`` that the arena lacks.
        counts_itself: whether ``skill_set`` counts what it grants, which is unknown.
        crowns: those that are dealt.
    """

    counts_itself, crowns = False, (1, 2, 4, 5)

    def __init__(self, world):
        self.world, self.screen, self.buttons = world, None, []
        self.counters = dict.fromkeys(("crownpoints", "endpoints", "mutindex", "wepmuts"), 0)
        self.counters |= {"endcount": 0, "endskill": 0, "crown": 1}
        self.ultras, self._age, self._opened = set(), 0, False

    def instances(self):
        """Call it once a frame. Buttons appear one by one."""
        world = self.world
        owed = world.offer or self.counters["crownpoints"] or self.counters["endpoints"]
        if not world.between_levels:
            self._opened = False
        elif owed and not self._opened:
            self._opened = True
            self.deal()
        self._age += 1
        if not self.screen:
            if self.buttons:
                raise GmlError("a button outlived its screen")
            return []
        return [self.screen, *self.buttons[: self._age // _FRAMES_A_BUTTON]]

    def deal(self):
        if self.screen:
            raise GmlError("there are two screens")
        world, self._age = self.world, 0
        if self.counters["crownpoints"] > 0:
            self.buttons = [instance("CrownIcon", crown=crown) for crown in self.crowns]
        elif world.points > 0:
            if not world.offer or set(world.offer) & set(world.mutations):
                world.go_on()
            self.buttons = [instance("SkillIcon", skill=skill) for skill in world.offer]
        elif self.counters["endpoints"] > 0:
            self.buttons = [instance("EGSkillIcon", race="fish", skill=n) for n in (1, 2)]
        else:
            raise GmlError("a screen was made with no point to spend")
        self.screen, world.halted = instance("LevCont"), True

    def load(self):
        if self.screen or self.world.points or self.counters["crownpoints"]:
            raise GmlError("a level was made while a choice was due")
        self.world.go_on()

    def destroy(self, doomed):
        self.screen = None if doomed is self.screen else self.screen
        self.buttons = [button for button in self.buttons if button is not doomed]

    def grant(self, skill, progress):
        self.world.grant(int(skill))
        if self.counts_itself:
            progress["mutindex"] += 1
            progress["wepmuts"] += skill in _FOR_WEAPONS

    def click(self, position):
        """The person takes a mutation."""
        self.world.grant(int(self.buttons[position].variables["skill"]))
        self.world.points -= 1
        self.screen, self.buttons = None, []
        self.deal() if self.world.points else self.load()
