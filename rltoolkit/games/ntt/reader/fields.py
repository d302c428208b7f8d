"""The keys of a recorded line and the column that each fills."""

from rltoolkit.games.ntt.constants import AMMO

#: For each object in a line ("" is the line itself), its keys and their columns.
ROW_KEYS: dict[str, dict[str, str]] = {
    "": {
        "slot": "actor",
        **{key: key for key in ("frame", "menu", "died", "played_by", "done", "mutation_screen")},
        "type": "row_type",
        "reward": "logged_reward",
    },
    "player": {
        "x": "x",
        "y": "y",
        "my_health": "health",
        "maxhealth": "max_health",
        "hp": "hp",
        "max_hp": "max_hp",
        "hspeed": "hspeed",
        "vspeed": "vspeed",
        "gunangle": "gun_angle",
        "wep": "weapon",
        "wep_type": "weapon_kind",
        "wep_auto": "automatic",
        "wep_tier": "tier",
        "bwep_tier": "back_tier",
        "bwep": "back_weapon",
        "bwep_type": "back_weapon_kind",
        "bwep_auto": "back_automatic",
        "nearwep": "weapon_in_reach",
        "mutations": "mutations",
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
    "game": {
        **{key: key for key in ("area", "subarea", "level", "loops", "kills", "hard")},
        "enemies_remaining": "enemies_left",
        "portal_dir": "portal_dir",
        "portal_dist": "portal_dist",
    },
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
#: original recorder's scaled ones, ``shots`` our recorder's exact ones. ``rads`` have no name.
ENTITY_LISTS = {
    "enemies": "enemy",
    "projectiles": "projectile",
    "shots": "projectile",
    "pickups": "pickup",
    "rads": "pickup",
    "chests": "chest",
    "portals": "portal",
    "blockers": "blocker",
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
    "wep": "weapon",
    "wep_type": "weapon_kind",
    "wep_auto": "automatic",
    "wep_tier": "tier",
    # The rebuild's words for the same things.
    "hp": "health",
    "max_hp": "max_health",
    "hitid": "type_id",
}
ENTITY_COLUMNS = tuple(dict.fromkeys(ENTITY_KEYS.values()))

#: Columns whose values are names, even when they look like numbers.
NAME_COLUMNS = frozenset(
    {"weapon", "back_weapon", "weapon_kind", "back_weapon_kind", "weapon_in_reach", "mutations"}
    | {"race", "area", "type_id", "name", "played_by", "row_type"}
)

#: A line with one of these keys is not a row but a note: a header, floor, a choice or the ending.
NOTE_KEYS = ("format", "floor", "offered", "end")
