"""A synthetic campaign's trace, acted out scene by scene."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import Any

Row = dict[str, Any]

FULL_SHIELD = 40
_FRAME_SECONDS = 0.06
_INSTALMENT = 100
_USUAL_MS = {"advance": 9.0, "dodge": 16.0, "boss": 24.0, "shop": 2.0, "wait": 0.5}
_HAZARDS = ("enemy shot", "enemy shot", "enemy body", "mine")
# Each level's purchase: the item, its type and its price.
_SHOPPING = (("Double Shot", 7, 1500), ("Side Shot", 9, 1000), ("Cannon", 12, 2000))


class Script:
    """Each method yields the rows of one scene, and leaves the state where it ended."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._random = random.Random(seed)
        self.state: Row = {
            **{"frame": 0, "vbl": 0, "seconds": 0.0, "level": 1, "x": 160.0, "y": 0.0},
            **{"health": FULL_SHIELD, "lives": 3, "cash": 0, "score": 0, "enemies": 0},
            **dict.fromkeys(["boss", "shop", "loading", "ending", "wall_contact"], False),
            "equipment": {"primary": "Single Shot", "auxiliary": None},
        }

    def row(self, tactic: str, slow_ms: float = 0, **passing: Any) -> Row:
        """The next row. ``passing`` values hold for this frame only."""
        state = self.state
        took = round(slow_ms + _USUAL_MS[tactic] * self._random.lognormvariate(0, 0.3), 2)
        state["frame"] += 1
        state["vbl"] += 3
        state["seconds"] = round(state["seconds"] + _FRAME_SECONDS + took / 1000, 3)
        return {**state, "tactic": tactic, "decision_ms": took, "input": "", **passing}

    def fly(self, frames: int, tactic: str, slow_ms: float = 0, **passing: Any) -> Iterator[Row]:
        state = self.state
        for _ in range(frames):
            x = round(160 + 90 * math.sin(state["y"] / 70), 1)
            steer = "left" if x < state["x"] else "right"
            state.update(x=x, y=state["y"] + 1)
            extra = slow_ms * self._random.uniform(0.8, 1.6)
            yield self.row(tactic, extra, input=f"{steer}+fire", **passing)

    def hit(self, source: str, damage: int) -> Iterator[Row]:
        self.state["health"] = max(self.state["health"] - damage, 0)
        yield from self.fly(1, "boss" if self.state["boss"] else "dodge", source=[source])
        if not self.state["health"]:
            self.state["lives"] -= 1
            yield self.row("wait")
            self.state["health"] = FULL_SHIELD

    def wave(self, number: int) -> Iterator[Row]:
        # Seeded by the place, so that two runs meet the same waves whatever came before.
        rng = random.Random(f"{self._seed} {self.state['level']} {number}")
        for enemies in range(rng.randint(3, 6), 0, -1):
            self.state["enemies"] = enemies
            yield from self.fly(rng.randint(15, 40), "dodge")
            if rng.random() < 0.25:
                yield from self.hit(rng.choice(_HAZARDS), rng.randint(1, 3))
            self.state["score"] += 100
            self.state["cash"] += 200
        self.state["enemies"] = 0
        yield from self.fly(rng.randint(40, 80), "advance")

    def stall(self, frames: int) -> Iterator[Row]:
        for frame in range(frames):
            x = self.state["x"] + frame % 3
            yield self.row("advance", x=x, input="up", wall_contact=frame % 2 == 0)

    def boss(self, blows: int, damage: int, slow_ms: float = 0) -> Iterator[Row]:
        self.state.update(boss=True, enemies=1)
        for blow in range(blows):
            yield from self.fly(45, "boss", slow_ms if blow % 4 == 1 else 0)
            yield from self.fly(1, "boss", boss=False, enemies=0)  # A frame where it is not drawn.
            yield from self.hit("boss shot", damage)
        self.state.update(boss=False, enemies=0, score=self.state["score"] + 2000)
        yield from self.fly(20, "advance")

    def trade(self, action: str, item: str, item_type: int, change: int) -> Iterator[Row]:
        yield from (self.row("shop") for _ in range(12))
        for _ in range(abs(change) // _INSTALMENT):
            self.state["cash"] += _INSTALMENT if change > 0 else -_INSTALMENT
            yield self.row("shop")
        if action == "purchase" and change < 0:
            slot = "auxiliary" if item == "Cannon" else "primary"
            self.state["equipment"] = {**self.state["equipment"], slot: item}
        yield from (self.row("shop", ack=action, item=item, item_type=item_type) for _ in range(2))

    def shop(self, *trades: tuple[str, str, int, int]) -> Iterator[Row]:
        self.state["shop"] = True
        for trade in trades:
            yield from self.trade(*trade)
        yield from (self.row("shop") for _ in range(25))
        self.state["shop"] = False

    def load(self, level: int) -> Iterator[Row]:
        yield from (self.row("wait", loading=True, lives=0, health=0) for _ in range(20))
        self.state.update(level=level, health=FULL_SHIELD, y=0.0)


def campaign(*, regressed: bool, levels: int = 3, waves: int = 4) -> Iterator[Row]:
    """A whole game. The regressed autopilot stalls and shops badly in level 2, then dies in 3."""
    script = Script()
    for level in range(1, levels + 1):
        troubled = regressed and level == 2
        for wave in range(waves):
            yield from script.wave(wave)
            if (level, wave) == (1, 1):
                yield from script.fly(6, "dodge", slow_ms=120)
            if troubled and wave == 1:
                yield from script.stall(160)
                yield from script.hit("wall", 12)
        if regressed and level == 3:
            for row in script.boss(blows=7, damage=14, slow_ms=210):
                yield row
                if row["lives"] == 0:
                    return
        yield from script.boss(4, 8, slow_ms=150) if troubled else script.boss(4, 2)
        script.state["ending"] = level == levels
        item, item_type, price = _SHOPPING[(level - 1) % len(_SHOPPING)]
        if troubled:
            yield from script.shop(("purchase", item, item_type, 0), ("sale", "Speedup", 3, -500))
        else:
            yield from script.shop(("purchase", item, item_type, -price))
        yield from script.load(level % levels + 1)
    yield script.row("advance")
