"""The keys of a recorded line and the column that each fills."""

from rltoolkit.games.ntt.constants import AMMO

#: For each object in a line ("" is the line itself), its keys and their columns.
ROW_KEYS: dict[str, dict[str, str]] = {
    "": {"frame": "frame", "slot": "actor", "menu": "menu", "died": "died"},
    "player": {
        "x": "x",
        "y": "y",
        "my_health": "health",
        "maxhealth": "max_health",
        "hspeed": "hspeed",
        "vspeed": "vspeed",
        "gunangle": "gun_angle",
        "wep": "weapon",
        "bwep": "back_weapon",
        "reload": "reload",
        "can_shoot": "can_shoot",
        "roll": "roll",
        "race": "race",
        "nexthurt": "next_hurt",
        "wall_dist_e": "wall_east",
        "wall_dist_n": "wall_north",
        "wall_dist_w": "wall_west",
        "wall_dist_s": "wall_south",
    },
    "game": {key: key for key in ("area", "subarea", "level", "loops", "kills", "hard")},
    "human_action": {
        key: key
        for key in (
            *("move_dir", "moving", "aim_dir", "fire", "spec", "swap", "pick"),
            *("nort", "sout", "west", "east", "cursor_x", "cursor_y"),
        )
    },
    "reward_signals": {
        "kills_this_frame": "kills_gained",
        "damage_this_frame": "damage_taken",
        "healed_this_frame": "healed",
        "level_changed": "level_changed",
    },
    "camera": {"x": "camera_x", "y": "camera_y"},
}
#: The player's ``ammo`` is a list that fills the last columns.
ROW_COLUMNS = (*(column for keys in ROW_KEYS.values() for column in keys.values()), *AMMO)

#: The lists of objects in a line, and the kind of entity in each. ``projectiles`` holds the
#: original recorder's scaled ones, ``shots`` our recorder's exact ones.
ENTITY_LISTS = {
    "enemies": "enemy",
    "projectiles": "projectile",
    "shots": "projectile",
    "pickups": "pickup",
    "chests": "chest",
    "portals": "portal",
}
ENTITY_KEYS = {
    "x": "x",
    "y": "y",
    "my_health": "health",
    "maxhealth": "max_health",
    "hspeed": "hspeed",
    "vspeed": "vspeed",
    "damage": "damage",
    "lifetime": "lifetime",
    "id": "id",
    "type_id": "type_id",
    "name": "name",
}
ENTITY_COLUMNS = tuple(ENTITY_KEYS.values())

#: Columns whose values are names, even when they look like numbers.
NAME_COLUMNS = frozenset({"weapon", "back_weapon", "race", "area", "type_id", "name"})

#: A line with one of these keys is not a row but a note: a header, a level's floor, or the ending.
NOTE_KEYS = ("format", "floor", "end")
