"""NTT as its mods see it, with the arena behind its objects. Written from NTT's documentation."""

import math

from rltoolkit.games.ntt.constants import MOVE_KEYS, NATIVE_FPS, Input
from rltoolkit.games.ntt.install import mod_source
from rltoolkit.games.ntt.sim.level import floor_tiles
from rltoolkit.games.ntt.sim.rules import is_floor
from rltoolkit.games.ntt.sim.things import SPECIES, Item
from tests.games.ntt.mod import api
from tests.games.ntt.mod.api import OBJECTS, SHOTS, SLOTS, VIEW, instance, motion
from tests.games.ntt.mod.disk import Disk
from tests.games.ntt.mod.gml import GmlError, Instance, Machine, Object, string
from tests.games.ntt.mod.player import Body
from tests.games.ntt.mod.screens import Screens

_WALL, _OVERLAP = instance("Wall"), 18


class Game:
    """Runs mods beside an arena `World`. The first, ``mod``, saves its files in ``folder``.

    Attributes:
        shows_last_blow: whether a player is still there, at 0 health, for the frame after they
            die. The real game promises neither.
        extras: further instances, present in every frame of play.
        player_variables, progress_variables: values that replace the arena's.
        mutations: those that have been taken, beside the arena's.
        taps: buttons that go down and up again within each frame.
        chat, drawn: what the mods have traced and drawn.
        obeyed: each player's input in the last frame, as far as the game itself acted on it.
        restart_asked: whether a mod has called ``game_restart``.
    """

    def __init__(
        self,
        folder,
        world,
        *,
        name="nt_recorder",
        source=None,
        functions=(),
        shows_last_blow=True,
        reads_at="request",
        launch=52310.5,
    ):
        self.folder, self.shows_last_blow = folder, shows_last_blow
        self.extras, self.player_variables, self.progress_variables = [], {}, {}
        self.mutations, self.taps, self.chat, self.drawn = [], set(), [], []
        self._bound, self._items, self._counters = [], {}, None
        self.pen = {"color": 7.0, "halign": 1.0, "valign": 1.0}
        self.mods, self.disks, self._bodies, self._inputs = {}, {}, {}, {}
        self._options = dict(functions), reads_at, launch
        self._keys = instance("KeyCont", key_east=[0.0] * SLOTS)
        self._show([])
        self._enter(world)
        self.mod, self.disk = self.load(name, folder, source)

    def load(self, name, folder, source=None):
        functions, reads_at, launch = self._options
        disk = Disk(folder, reads_at)
        mod = Machine(
            source or mod_source(name).decode(),
            {**api.PURE_FUNCTIONS, **self._functions(name), **disk.functions(), **functions},
            {**api.CONSTANTS, **OBJECTS, "mod_current": name, "current_time": launch},
            self._instances_of,
        )
        self.mods[name], self.disks[name] = mod, disk
        self._call(mod, "init")
        return mod, disk

    def unload(self, name):
        self._call(self.mods[name], "cleanup")
        del self.mods[name]

    def hook(self, name):
        for mod in self.mods.values():
            self._call(mod, name)

    def _call(self, mod, hook):
        crown = float(self.screens.counters["crown"])
        mod.names |= self._globals | {"crown_current": crown}
        if hook in mod.scripts:
            mod.call(hook)
        if mod.names["crown_current"] != crown:
            self._counters.variables["crown"] = mod.names["crown_current"]
        self._take_changes()

    def _take_changes(self):
        weapons = {number: shown.variables.get("wep", 0) for shown, number in self._items.items()}
        for item in self.world.items:
            item.weapon = int(weapons.get(item.id, item.weapon))
        if self._counters:
            variables, counters = self._counters.variables, self.screens.counters
            counters |= {name: int(variables[name]) for name in counters}
            self.world.points = int(variables["skillpoints"])

    def _step(self):
        for disk in self.disks.values():
            disk.between_frames()
        self.hook("step")
        while self._bound:
            mod, script = self._bound.pop()
            mod.call(script, instance=instance("KeyCont"))
        self._counters, self._items = None, {}  # The arena's own step now has the say.

    def frame(self, inputs):
        """One frame: the mods' step, then the game's, then drawing."""
        self._inputs = dict(enumerate(inputs))
        self._show(self._level())
        self._step()
        self._gone = {slot for slot, player in enumerate(self.world.players) if not player.alive}
        self.obeyed = list(inputs)
        for slot, body in self._bodies.items():
            body.take_changes()
            self.obeyed[slot] = body.obeyed(inputs[slot])
        self.world.step(self.obeyed)
        self.drawn = []
        self.hook("draw_gui")

    def pause(self, frames, *, steps):
        """Pausing deactivates instances. ``steps`` is whether mods' step runs meanwhile."""
        self._show([self._progress()])
        for _ in range(frames):
            if steps:
                self._step()
            self.hook("draw_pause")

    def screen(self, *names):
        """A frame with no player, but with an instance of each of these objects."""
        self._show([self._progress(), *(instance(name, x=0, y=0) for name in names)])
        self._step()

    def restart(self, world):
        self._enter(world)
        self.screen("GenCont", "Floor")
        self.hook("game_start")

    def switch(self, name):
        return self._bodies[0].variables[name]

    def _enter(self, world):
        self.world, self._gone, self._floor, self.restart_asked = world, set(), (None, []), False
        self.screens, self._counters = Screens(world), None
        for slot in list(self._bodies):
            self._bodies.pop(slot).instance.destroyed = True
        fps = float(world.physics.fps)
        self._globals = {"room_speed": fps, "current_time_scale": NATIVE_FPS / fps}

    def _show(self, instances):
        self._instances, self._by_object = instances, {}

    def _instances_of(self, target):
        if isinstance(target, Object):
            if target not in self._by_object:
                found = [i for i in self._instances if i.variables["object_index"].is_a(target)]
                self._by_object[target] = found
            return self._by_object[target]
        if isinstance(target, list):
            return target
        present = isinstance(target, Instance) and (target is _WALL or target in self._instances)
        return [target] if present else []

    def _progress(self):
        values = {"win": 0, "rad": 0, "skillpoints": self.world.points, **self.screens.counters}
        self._counters = instance(
            "GameCont", **values | self.world.progress | self.progress_variables
        )
        return self._counters

    def _level(self):
        world = self.world
        if self._floor[0] != bytes(world.cells):
            tiles = [instance("Floor", x=x, y=y) for x, y in floor_tiles(world.floor)]
            self._floor = (bytes(world.cells), tiles)
        screen, self._items = self.screens.instances(), {}
        found = [*self._players(), self._progress(), self._keys, *self.extras]
        if world.halted:
            return found + screen
        if world.loading_for > 0:  # The next level is half built.
            return [*found, instance("GenCont"), *self._floor[1][:9]]
        for e in world.enemies:
            life = {"my_health": e.health, "maxhealth": SPECIES[e.name].health}
            found.append(instance(e.name, e.id, **motion(e), **life))
        found += map(_projectile, world.shots)
        return [*found, *map(self._item, world.items), *self._floor[1]]

    def _item(self, item):
        """With only the variables that the game's own object has."""
        own = {
            "WepPickup": {"wep": item.weapon, "curse": 0, "ammo": 1, "visible": True},
            "Portal": {"endgame": 2 * self.world.portal_in or 100},
        }
        shown = instance(item.name, item.id, x=item.x, y=item.y, **own.get(item.name, {}))
        self._items[shown] = item.id
        return shown

    def _create(self, x, y, kind):
        self._take_changes()
        if kind.name in ("LevCont", "GenCont"):
            self.screens.deal() if kind.name == "LevCont" else self.screens.load()
            made = self.screens.screen or instance("GenCont")
        else:
            self.world.items += (Item(self.world.new_id(), kind.name, x, y),)
            made = self._item(self.world.items[-1])
        self._show([*self._instances, made])
        return made

    def _destroy(self, doomed):
        self.screens.destroy(doomed)
        if doomed in self._items:
            number = self._items.pop(doomed)
            self.world.items = [item for item in self.world.items if item.id != number]
        doomed.destroyed = True
        self._show([each for each in self._instances if each is not doomed])

    def _meets(self, x, y, other):
        if other is OBJECTS["Floor"]:
            return is_floor(self.world, x + 8, y + 8)
        return _distance(other, x, y) < _OVERLAP

    def _players(self):
        names = self._globals
        for name in ("mouse_x", "mouse_y", "view_xview", "view_yview"):
            names[name] = [0.0] * SLOTS
        for slot, me in enumerate(self.world.players):
            aim = math.radians(self._inputs[slot].aim)
            names["mouse_x"][slot] = me.x + api.CURSOR_DISTANCE * math.cos(aim)
            names["mouse_y"][slot] = me.y - api.CURSOR_DISTANCE * math.sin(aim)
            names["view_xview"][slot] = me.x - VIEW[0] / 2
            names["view_yview"][slot] = me.y - VIEW[1] / 2
            if me.alive or (self.shows_last_blow and slot not in self._gone):
                body = self._bodies[slot] = self._bodies.get(slot) or Body(slot, me)
                body.show(self.world, self.player_variables)
                yield body.instance
            elif slot in self._bodies:
                self._bodies.pop(slot).instance.destroyed = True

    def _functions(self, name):
        functions = {
            "array_join": lambda values, separator: self._join(name, values, separator),
            "buffer_load": lambda path: -1,
            "buffer_exists": lambda buffer: buffer >= 0,
            "buffer_delete": lambda buffer: 0,
            "button_check": self._button,
            # The arena's swap and pick are presses, and its other buttons are held.
            "button_pressed": lambda slot, name: (
                name in self.taps or (name in ("swap", "pick") and self._button(slot, name))
            ),
            "collision_line": self._wall_on_line,
            "draw_circle": lambda *_: self.drawn.append(("circle", self.pen["color"])),
            "draw_text_nt": lambda x, y, text: self.drawn.append(("text", text)),
            "game_restart": lambda: setattr(self, "restart_asked", True),
            "instance_create": self._create,
            "instance_destroy": lambda: self._destroy(self.mods[name].instance),
            "instance_delete": self._delete,
            "instance_exists": lambda target: bool(self._instances_of(target)),
            "instance_nearest": lambda x, y, kind: min(
                self._instances_of(kind), key=lambda each: _distance(each, x, y), default=-4.0
            ),
            "instance_number": lambda kind: len(self._instances_of(kind)),
            "instances_matching": lambda *query: self._matching(*query, True),
            "instances_matching_ne": lambda *query: self._matching(*query, False),
            "mod_exists": lambda kind, other: other in self.mods,
            "mod_variable_exists": lambda kind, other, variable: (
                variable in self.mods[other].names["global"]
            ),
            "place_meeting": self._meets,
            "player_find": lambda slot: next(
                (p for p in self._instances_of(OBJECTS["Player"]) if p.variables["index"] == slot),
                -4.0,
            ),
            "player_fire": lambda aim: self._fire(self.mods[name].instance, aim),
            **dict.fromkeys(
                ("script_bind_begin_step", "script_bind_step"),
                lambda script, depth: self._bound.append((self.mods[name], script)),
            ),
            "skill_get": lambda skill: skill in (*self.world.mutations, *self.mutations),
            "skill_get_at": lambda at: [*self.world.mutations, *self.mutations, None][int(at)],
            "skill_set": lambda skill, _: self.screens.grant(skill, self._counters.variables),
            "trace": self.chat.append,
            "ultra_count": lambda race: 2,
            "ultra_get": lambda race, number: number in self.screens.ultras,
            "ultra_set": lambda race, number, _: self.screens.ultras.add(number),
        }
        for part in self.pen:
            functions[f"draw_get_{part}"] = lambda part=part: self.pen[part]
            functions[f"draw_set_{part}"] = lambda value, part=part: self.pen.update({part: value})
        return functions

    def _matching(self, kind, name, value, wanted):
        return [i for i in self._instances_of(kind) if (i.variables.get(name) == value) == wanted]

    def _fire(self, caller, aim):
        slot, before = int(caller.variables["index"]), len(self.world.shots)
        body = self._bodies[slot]
        body.take_changes()
        self.world.fire(slot, float(aim))
        body.show(self.world, self.player_variables)
        self._show([*self._instances, *map(_projectile, self.world.shots[before:])])

    def _delete(self, doomed):
        for name in "enemies", "shots":
            things = getattr(self.world, name)
            setattr(self.world, name, [t for t in things if api.FIRST_ID + t.id != doomed.number])

    def _join(self, name, values, separator):
        text = separator.join(map(string, values))
        self.mods[name].characters += len(text)
        return text

    def _button(self, slot, name):
        """A name that NTT does not know, such as "north", is never down."""
        given = self._inputs.get(int(slot), Input())
        east, south = MOVE_KEYS[given.move].tolist()
        keys = {"nort": south < 0, "sout": south > 0, "west": east < 0, "east": east > 0}
        buttons = {key: getattr(given, key) for key in ("fire", "spec", "swap", "pick")}
        return bool({**keys, **buttons}.get(name))

    def _wall_on_line(self, x, y, to_x, to_y, kind, precise, not_me):
        if kind is not OBJECTS["Wall"]:
            raise GmlError("only walls are modelled")
        # Walls are 32 px thick, so no step of 16 px passes over one.
        steps = math.ceil(math.hypot(to_x - x, to_y - y) / 16) or 1
        points = (
            (x + (to_x - x) * i / steps, y + (to_y - y) * i / steps) for i in range(steps + 1)
        )
        if self.world.between_levels or all(is_floor(self.world, *p) for p in points):
            return -4.0
        return _WALL


def _distance(thing, x, y):
    return math.hypot(thing.variables["x"] - x, thing.variables["y"] - y)


def _projectile(shot):
    name, team = SHOTS[shot.shooter]
    return instance(name, shot.id, **motion(shot), team=team, damage=shot.damage)
