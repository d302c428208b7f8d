// rltoolkit's probe for Nuclear Throne Together. Load it with /loadmod nt_probe, run
// `rltoolkit probe`, and start a run as Fish.
//
// In about a minute it tries what the bridge assumes and NTT's documents leave open, and saves what
// it finds in probe.json. It spoils the run: it removes the enemies, opens a portal, and
// at last restarts.
#pragma include nt_recording.gml
#pragma include nt_driving.gml

#define init
rec_init();
drive_init();
// Each trial's name, the seconds that it may take, and what the screen says meanwhile.
global.trials = [
    ["row", 1, HANDS_OFF],
    ["round_trip", 6, HANDS_OFF],
    ["file_load", 1, HANDS_OFF],
    ["buffer_load", 1, HANDS_OFF],
    ["walk", 20, "STAND STILL, THEN HOLD ONE#DIRECTION, AWAY FROM THE WALLS"],
    ["drive", 10, HANDS_OFF],
    ["aim", 2, HANDS_OFF],
    ["fire", 2, HANDS_OFF],
    ["swap", 2, HANDS_OFF],
    ["pick", 2, HANDS_OFF],
    ["crown", 2, HANDS_OFF],
    ["key_cont", 3, HANDS_OFF],
    ["ability", 2, HANDS_OFF],
    ["pause", 20, "PAUSE THE GAME, AND RESUME"],
    ["portal", 20, "WALK INTO THE PORTAL"],
    ["mutation", 20, HANDS_OFF],
    ["restart", 10, HANDS_OFF]
];
global.findings = [];
global.east = 1;
global.south = 0;
global.starts = 0;
probe_begin();
mail_request("pong.mail");
trace("nt_probe is loaded. Run rltoolkit probe, and start a run as Fish.");

#macro REPORT_VERSION 1
#macro HANDS_OFF "HANDS OFF"
#macro PUSH 3
#macro WALK_SECONDS 0.3

#define step
drive_release(false);
var _number = array_length(global.findings);
if (_number == array_length(global.trials)) exit;
// An error ends a mod's step there and then, and so leaves this set.
if (global.trying) {
    probe_found('"error"');
    exit;
}
var _name = global.trials[_number][0];
var _anywhere = _name == "mutation" || _name == "restart";
if (!_anywhere && (!instance_exists(Player) || rec_in_menu())) {
    global.hidden_steps += 1;
    if (_name == "portal" && rec_in_menu()) probe_found(rec_flag(global.count));
    exit;
}
global.trying = true;
var _finding = undefined;
if (_name == "mutation") _finding = probe_mutation();
if (_name == "restart") _finding = probe_restart();
if (!_anywhere) with (player_find(0)) _finding = probe_try(_name);
global.trying = false;
global.age += 1;
if (!is_undefined(_finding)) {
    probe_found(_finding);
} else if (global.age > global.trials[_number][1] * room_speed) {
    probe_found("null");
}

#define game_start
global.starts += 1;

#define draw_pause
global.paused_frames += 1;

#define draw_gui
var _number = array_length(global.findings), _count = array_length(global.trials);
var _text = "DONE#@sTYPE /UNLOADMOD NT_PROBE";
if (_number < _count) _text = `PROBE ${_number + 1}/${_count}#@s` + global.trials[_number][2];
rec_show(c_aqua, _text);

#define cleanup
drive_release(true);

#define probe_found(_json)
array_push(global.findings, `"${global.trials[array_length(global.findings)][0]}":${_json}`);
probe_begin();

#define probe_begin
global.trying = false;
global.age = 0;
global.count = 0;
global.values = [];
global.hidden_steps = 0;
global.paused_frames = 0;
global.frames_counted = 0;
var _done = array_length(global.findings) == array_length(global.trials);
rec_save(`{"format":"rltoolkit-probe","version":${REPORT_VERSION},"done":${rec_flag(_done)},`
    + `"game_version":${rec_name(game_version)},"fps":${rec_number(room_speed)},"findings":{`
    + array_join(global.findings, ",") + "}}", "probe.json");

// ---- The trials. Each gives JSON or, until it knows, undefined. Most run as the Player ----

#define probe_try(_name)
if (_name == "row") return probe_row();
if (_name == "round_trip") return probe_round_trip();
if (_name == "file_load") return rec_name(file_load("pong.mail"));
if (_name == "buffer_load") return probe_buffer_load();
if (_name == "walk") return probe_walk();
if (_name == "drive") return probe_drive();
if (_name == "aim") return probe_aim();
if (_name == "fire") return probe_fire();
if (_name == "swap") return probe_swap();
if (_name == "pick") return probe_pick();
if (_name == "crown") return probe_crown();
if (_name == "key_cont") return probe_key_cont();
if (_name == "ability") return probe_ability();
if (_name == "pause") return probe_pause();
return probe_portal();

#define probe_action
return { east: 0, south: 0, aim: gunangle, fire: false, spec: false, swap: false, pick: false };

#define probe_row
var _began = get_timer_nonsync();
for (var i = 0; i < 10; i += 1) {
    rec_save(rec_player() + rec_input(0, undefined) + rec_entities(), "row.mail");
}
var _finding = `{"ms":${rec_number((get_timer_nonsync() - _began) / 10000)},`
    + `"enemies":${instance_number(enemy)}}`;
with (enemy) instance_delete(id);
with (projectile) instance_delete(id);
return _finding;

#define probe_round_trip
// Python copies each ping to pong.mail. The finding is the frames that each took to come back.
var _words = mail_collect("pong.mail");
var _back = array_length(_words) == 2 && _words[0] == `${global.session}_${global.count}`;
if (_back) array_push(global.values, global.age - global.count);
if (_back || global.age == 0) {
    global.count = global.age;
    string_save(`${global.session}_${global.count} end`, "ping.mail");
    file_unload("ping.mail");
}
return global.age < 5 * room_speed ? undefined : "[" + array_join(global.values, ",") + "]";

#define probe_buffer_load
var _buffer = buffer_load("row.mail"), _read = buffer_exists(_buffer);
if (_read) buffer_delete(_buffer);
return rec_flag(_read);

#define probe_speeds
// Call it on each frame of a walk from rest, the first being before the first push.
array_push(global.values, rec_number(speed));
if (array_length(global.values) <= WALK_SECONDS * room_speed) return undefined;
return '{"speeds":[' + array_join(global.values, ",") + `],"friction":${rec_number(friction)}}`;

#define probe_walk
if (array_length(global.values) == 0) {
    var _east = button_check(0, "east") - button_check(0, "west");
    var _south = button_check(0, "sout") - button_check(0, "nort");
    if (speed > 0 || abs(_east) + abs(_south) != 1) return undefined;
    global.east = _east;
    global.south = _south;
}
return probe_speeds();

#define probe_drive
// Back the way that they came, which is clear of walls.
var _action = probe_action(), _finding = undefined;
if (array_length(global.values) > 0 || speed == 0) {
    _finding = probe_speeds();
    _action.east = -global.east;
    _action.south = -global.south;
}
drive(id, _action, PUSH);
return _finding;

#define probe_aim
if (global.age > 0) return rec_flag(abs(gunangle - global.count) < 0.01);
var _action = probe_action();
global.count = (round(gunangle) + 180) % 360;
_action.aim = global.count;
drive(id, _action, PUSH);
return undefined;

#define probe_fire
if (reload > 0) return undefined;
var _action = probe_action(), _rounds = ammo[weapon_get_type(wep)];
var _shots = instance_number(projectile);
_action.fire = true;
drive(id, _action, PUSH);
return `{"shots":${instance_number(projectile) - _shots},"reload":${rec_number(reload)},`
    + `"spent":${_rounds - ammo[weapon_get_type(wep)]},"cost":${weapon_get_cost(wep)}}`;

#define probe_swap
if (global.age > 0) return rec_flag(wep == global.count);
if (bwep == 0) bwep = wep_shotgun;
global.count = bwep;
var _action = probe_action();
_action.swap = true;
drive(id, _action, PUSH);
return undefined;

#define probe_pick
if (global.age > 0) return rec_flag(wep == wep_machinegun);
var _lying = instance_create(x, y, WepPickup), _action = probe_action();
_lying.wep = wep_machinegun;
_action.pick = true;
drive(id, _action, PUSH);
return undefined;

#define probe_crown
if (global.age == 0) {
    global.count = crown_current;
    drive_grant({ kind: "crown", value: crwn_haste });
    return undefined;
}
var _worn = GameCont.crown == crwn_haste;
crown_current = global.count;
return rec_flag(_worn);

#define probe_key_cont
// If the game still reads this old object, a mod could press real buttons through it.
if (global.count == 0 && speed > 0) return undefined;
global.count += 1;
var _over = speed > 0 || global.count > WALK_SECONDS * room_speed;
KeyCont.key_east[0] = _over ? 0 : 2;
if (_over) return rec_flag(speed > 0);
// This step runs before everything, so the game may overwrite that before the Player reads it.
script_bind_begin_step(probe_press_east, 0);
script_bind_step(probe_press_east, 0);
return undefined;

#define probe_press_east
KeyCont.key_east[0] = 2;
instance_destroy();

#define probe_ability
if (race != "fish") return "null";
if (roll || global.age > room_speed) return rec_flag(roll);
var _action = probe_action();
_action.spec = true;
drive(id, _action, PUSH);
return undefined;

#define probe_pause
// The count is of steps in the pause that still saw the player.
if (global.paused_frames == 0) return undefined;
if (global.paused_frames > global.frames_counted) {
    global.count += 1;
    global.frames_counted = global.paused_frames;
    return undefined;
}
return `{"frames":${global.paused_frames},"steps_without_player":${global.hidden_steps},`
    + `"steps_with_player":${global.count - 1}}`;

#define probe_portal
if (global.age == 0) {
    instance_create(x, y, Portal);
    GameCont.skillpoints += 1;
}
if (rec_in_portal()) global.count = true;
return undefined;

#define probe_mutation
// It takes the first on each screen, until the next level has been built.
var _options = rec_options();
global.count = array_length(_options) > 0 ? global.count + 1 : 0;
if (global.count > room_speed) {
    var _before = GameCont.mutindex;
    drive_grant(_options[0]);
    array_push(global.values, `{"granted":${rec_flag(rec_has(_options[0]))},`
        + `"counted":${GameCont.mutindex - _before}}`);
    drive_close(_options[0].kind);
    global.count = 0;
}
if (array_length(global.values) == 0) return undefined;
if (instance_exists(Floor) && !rec_in_menu()) return global.values[0];
return global.age < 15 * room_speed ? undefined : "false";

#define probe_restart
// Last, since it is unknown whether this restarts the run, goes to the menu or ends the program.
if (global.age == 0) {
    global.count = global.starts;
    game_restart();
}
if (global.starts > global.count && instance_exists(Player)) return "true";
return global.age < 8 * room_speed ? undefined : "false";
