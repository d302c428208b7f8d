"""Small replays, written out in the tests that need them."""

from rltoolkit.games.altitude import Update, episode_from_updates

RED, BLUE = 3, 4


def join(id_, name=None, team=None):
    return {"set_player": {"id": id_, "name": name or f"p{id_}", "team": team or RED + id_ % 2}}


def plane(owner, x=100, y=100, **fields):
    place = {"position_x": int(2 * x), "position_y": int(2 * y), "angle": 0}
    return {
        "uid": owner % 50,
        "type": 0,
        "owner": owner,
        "team": RED + owner % 2,
        **place,
        **fields,
    }


def tick(*objects, events=(), duration=None):
    return Update(objects=objects, events=events, duration=duration)


def match(*updates, players=(0, 1), version=None):
    """An episode that starts with a map and players, in an update that lasts no time."""
    load = {"map_load": {"name": "ball_test", "protocol_version": version}}
    return episode_from_updates([tick(events=[load, *map(join, players)], duration=0), *updates])


def rows(table, *columns):
    """Tuples of plain values, with None for null."""
    chosen = table[list(columns)].astype(object)
    return list(chosen.where(chosen.notna(), None).itertuples(index=False, name=None))
