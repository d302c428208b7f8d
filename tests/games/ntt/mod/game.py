"""NTT as a mod sees it, with the arena behind its objects. Written from NTT's documentation."""

import math

from rltoolkit.games.ntt.constants import MOVE_KEYS, Input
from rltoolkit.games.ntt.install import mod_file
from rltoolkit.games.ntt.sim.level import floor_tiles, is_free
from rltoolkit.games.ntt.sim.things import SPECIES
from tests.games.ntt.mod.gml import GmlError, Instance, Machine, Object, number, string

SLOTS = 4
VIEW = (320, 240)
CURSOR_DISTANCE = 70
#: The game's ids after hours of play: too large for a float32.
FIRST_ID = 5 * 2**24
#: Each shooter's object and team. Only EnemyBullet1 is one that the original recorder saw.
SHOTS = {"": ("Bullet1", 2), "Bandit": ("EnemyBullet1", 1), "Scorpion": ("IDPDBullet", 3)}

_CHILDREN = {
    None: "Player GameCont GenCont LevCont Menu MenuGen PlayerSit Wall Floor enemy projectile "
    "Pickup chestprop RadChest Portal",
    "Floor": "FloorExplo",
    "enemy": " ".join(SPECIES),
    "projectile": "CustomProjectile " + " ".join(name for name, _ in SHOTS.values()),
    "Pickup": "AmmoPickup HPPickup",
    "chestprop": "AmmoChest",
}
OBJECTS = {}
for _parent, _names in _CHILDREN.items():
    for _name in _names.split():
        _number = SPECIES[_name].object_number if _name in SPECIES else 100 + len(OBJECTS)
        OBJECTS[_name] = Object(_name, _number, OBJECTS.get(_parent))

_CONSTANTS = {
    "undefined": None,
    "maxp": float(SLOTS),
    "game_version": 100022.0,
    "game_width": float(VIEW[0]),
    "game_height": float(VIEW[1]),
    "current_time": 52310.5,
    "c_red": 255.0,
    "c_white": 16777215.0,
    "fa_left": 0.0,
    "fa_top": 0.0,
}
_PURE_FUNCTIONS = {
    "array_create": lambda size, value=0.0: [value] * int(size),
    "array_length": len,
    "array_push": list.append,
    "chr": lambda code: chr(int(code)),
    "ds_map_create": dict,
    "ds_map_find_value": dict.get,
    "ds_map_set": dict.__setitem__,
    "floor": lambda value: math.floor(number(value)),
    "frac": lambda value: math.modf(number(value))[0],
    "get_timer_nonsync": lambda: 52_310_807,
    "instance_is": lambda instance, kind: instance.variables["object_index"].is_a(kind),
    "int64": lambda reference: reference.number,
    "is_nan": lambda value: math.isnan(number(value)),
    "is_object": lambda value: isinstance(value, dict),
    "is_real": lambda value: isinstance(value, float),
    "is_string": lambda value: isinstance(value, str),
    "is_undefined": lambda value: value is None,
    "lq_get": dict.get,
    "max": max,
    "min": min,
    "object_get_name": lambda kind: kind.name,
    "point_direction": lambda x, y, u, v: math.degrees(math.atan2(y - v, u - x)) % 360,
    "round": round,
    "string": string,
    "string_char_at": lambda text, position: text[int(position) - 1],
    "string_format": lambda value, width, places: f"{number(value):{width:.0f}.{places:.0f}f}",
    "string_lpad": lambda text, padding, width: text.rjust(int(width), padding),
    "string_replace": lambda text, old, new: text.replace(old, new, 1),
    "string_replace_all": str.replace,
    "variable_instance_get": lambda instance, name: instance.variables.get(name),
}


def instance(name, identity=0, **variables):
    """An instance of the object ``name``, with Python's numbers as GML's."""
    values = {"hspeed": 0, "vspeed": 0, **variables}
    values["speed"] = math.hypot(values["hspeed"], values["vspeed"])
    floats = {k: float(v) if isinstance(v, int | float) else v for k, v in values.items()}
    return Instance(OBJECTS[name], FIRST_ID + identity, **floats)


class Game:
    """Runs a mod beside an arena `World`, and saves the mod's files in ``folder``.

    Attributes:
        shows_last_blow: whether a player is still there, at 0 health, for the frame after they
            die. The real game promises neither.
        extras: further instances, present in every frame of play.
        player_variables, progress_variables: values that replace the arena's.
        loaded_files, chat, drawn: what the mod has left in memory, traced and drawn.
    """

    def __init__(self, folder, world, *, source=None, functions=(), shows_last_blow=True):
        self.folder, self.shows_last_blow = folder, shows_last_blow
        self.extras, self.player_variables, self.progress_variables = [], {}, {}
        self.loaded_files, self.chat, self.drawn = set(), [], []
        self.pen = {"color": 7.0, "halign": 1.0, "valign": 1.0}
        self._show([])
        self.mod = Machine(
            source or mod_file().read_text(encoding="utf-8"),
            {**_PURE_FUNCTIONS, **self._functions(), **dict(functions)},
            {**_CONSTANTS, **OBJECTS},
            self._instances_of,
        )
        self._enter(world)
        self.hook("init")

    def hook(self, name):
        if name in self.mod.scripts:
            self.mod.call(name)

    def frame(self, inputs):
        """One frame: the mod's step, then the game's, then drawing."""
        self._inputs = dict(enumerate(inputs))
        self._show(self._level())
        self.hook("step")
        self._gone = {slot for slot, player in enumerate(self.world.players) if not player.alive}
        self.world.step(inputs)
        self.drawn = []
        self.hook("draw_gui")

    def pause(self, frames, *, steps):
        """Pausing deactivates instances. ``steps`` is whether mods' step runs meanwhile."""
        self._show([self._progress()])
        for _ in range(frames):
            if steps:
                self.hook("step")
            self.hook("draw_pause")

    def screen(self, *names):
        """A frame with no player, but with an instance of each of these objects."""
        self._show([self._progress(), *(instance(name, x=0, y=0) for name in names)])
        self.hook("step")

    def restart(self, world):
        self._enter(world)
        self.screen("GenCont", "Floor")
        self.hook("game_start")

    def _enter(self, world):
        self.world, self._gone, self._floor = world, set(), (None, [])
        self.mod.names["room_speed"] = float(world.physics.fps)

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
        return [target] if isinstance(target, Instance) else []

    def _progress(self):
        return instance("GameCont", **{"win": 0, **self.world.progress, **self.progress_variables})

    def _level(self):
        world = self.world
        if self._floor[0] is not world.floor:
            tiles = [instance("Floor", x=x, y=y) for x, y in floor_tiles(world.floor)]
            self._floor = (world.floor, tiles)
        found = [self._progress(), *self._players(), *self.extras]
        if world.loading_for > 0:  # The next level is half built.
            return [*found, instance("GenCont"), *self._floor[1][:9]]
        for e in world.enemies:
            life = {"my_health": e.health, "maxhealth": SPECIES[e.name].health}
            found.append(instance(e.name, e.id, **_motion(e), **life))
        for shot in world.shots:
            name, team = SHOTS[shot.shooter]
            found.append(instance(name, shot.id, **_motion(shot), team=team, damage=shot.damage))
        found += [instance(item.name, item.id, x=item.x, y=item.y) for item in world.items]
        return found + self._floor[1]

    def _players(self):
        names = self.mod.names
        for name in ("mouse_x", "mouse_y", "view_xview", "view_yview"):
            names[name] = [0.0] * SLOTS
        for slot, me in enumerate(self.world.players):
            aim = math.radians(self._inputs[slot].aim)
            names["mouse_x"][slot] = me.x + CURSOR_DISTANCE * math.cos(aim)
            names["mouse_y"][slot] = me.y - CURSOR_DISTANCE * math.sin(aim)
            names["view_xview"][slot] = me.x - VIEW[0] / 2
            names["view_yview"][slot] = me.y - VIEW[1] / 2
            if me.alive or (self.shows_last_blow and slot not in self._gone):
                variables = {
                    **{"index": slot, "team": 2, "race": me.race, "gunangle": me.gun_angle},
                    **{"my_health": me.health, "maxhealth": me.max_health, "roll": False},
                    **{"wep": me.weapon, "bwep": me.back_weapon, "nexthurt": me.next_hurt},
                    **{"reload": me.reload, "can_shoot": me.reload <= 0},
                    "ammo": list(map(float, me.ammo)),
                }
                yield instance("Player", **_motion(me) | variables | self.player_variables)

    def _functions(self):
        functions = {
            "array_join": self._join,
            "button_check": self._button,
            # The arena's swap and pick are presses, and its other buttons are held.
            "button_pressed": lambda slot, name: (
                name in ("swap", "pick") and self._button(slot, name)
            ),
            "collision_line": self._wall_on_line,
            "draw_circle": lambda *_: self.drawn.append(("circle", self.pen["color"])),
            "draw_text_nt": lambda x, y, text: self.drawn.append(("text", text)),
            "file_unload": self.loaded_files.remove,
            "instance_exists": lambda target: bool(self._instances_of(target)),
            "instances_matching_ne": lambda kind, name, value: [
                found for found in self._instances_of(kind) if found.variables.get(name) != value
            ],
            "player_find": lambda slot: next(
                (p for p in self._instances_of(OBJECTS["Player"]) if p.variables["index"] == slot),
                -4.0,
            ),
            "string_save": self._save,
            "trace": self.chat.append,
        }
        for name in self.pen:
            functions[f"draw_get_{name}"] = lambda name=name: self.pen[name]
            functions[f"draw_set_{name}"] = lambda value, name=name: self.pen.update({name: value})
        return functions

    def _join(self, values, separator):
        text = separator.join(map(string, values))
        self.mod.characters += len(text)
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
        if self.world.loading_for > 0 or all(is_free(self.world.floor, *p, 0.0) for p in points):
            return -4.0
        return instance("Wall")

    def _save(self, text, name):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode("utf-8"))
        self.loaded_files.add(name)


def _motion(thing):
    return {name: getattr(thing, name) for name in ("x", "y", "hspeed", "vspeed")}
