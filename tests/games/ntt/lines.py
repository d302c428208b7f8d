"""Building small recordings by hand."""

import re

ROW = (
    '{"frame":0,"player":{"x":10016,"y":10016,"my_health":8,"maxhealth":8,"hspeed":0,"vspeed":0,'
    '"gunangle":0,"wep":1,"bwep":0,"ammo":[999,96,0,0,0,0],"reload":0,"can_shoot":true,'
    '"roll":false,"race":crystal,"nexthurt":0,"wall_dist_e":1,"wall_dist_n":1,"wall_dist_w":0.43,'
    '"wall_dist_s":0.19},"enemies":[{"x":10100,"y":10016,"my_health":4,"maxhealth":4,'
    '"type_id":ref object 14}],"projectiles":[],"game":{"area":1,"subarea":1,"level":1,"loops":0,'
    '"kills":0,"hard":1},"human_action":{"move_dir":0,"moving":false,"aim_dir":0,"fire":false,'
    '"spec":false,"swap":false,"pick":false},"reward_signals":{"kills_this_frame":0,'
    '"damage_this_frame":0,"healed_this_frame":false,"level_changed":false}}'
)


def row(frame, **values):
    """A line in the original's format, with the first value under each key replaced."""
    line = ROW
    for key, value in {"frame": frame, **values}.items():
        line, count = re.subn(rf'"{key}":(\[.*?\]|[^,}}]*)', f'"{key}":{value}', line, count=1)
        assert count, key
    return line


def write(folder, lines, name="ntt_demo_1_2_0001.jsonl"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="")
    return folder / name
