// Recording a run, for nt_recorder and nt_bridge alike.
//
// Each run is written as JSON lines, in parts named ntt_demo_SESSION_RUN_partNNNN.jsonl.
// rltoolkit's docs/recorder.md gives the format.
//
// This is NTT's classic dialect: a string has no escapes, and `${value}` inserts string(value).

#define rec_init
// The clock's microseconds tell launches apart without drawing on the game's random numbers.
global.session = `${floor(current_time)}_${floor(get_timer_nonsync()) % 10000}`;
global.episode = 0;
global.name = "";
global.recording = false;
global.team = 2;
global.quoted_names = ds_map_create();
// For the bridge: the policy's action in this frame, a copy of each new line, and the level's map.
global.policy_action = undefined;
global.outbox = undefined;
global.floor_lines = [];
global.floor_changes = 0;
global.offers = 0;
global.offer = undefined;

#macro FORMAT_VERSION 3
#macro FRAMES_A_PART 60
#macro RAY_RANGE 300
#macro RAY_STEP 8
// string() would round to two decimals.
#macro DECIMALS 4
// Ids stay below 2^24, so that a 32-bit float holds them exactly.
#macro ID_LIMIT 16777216
// A policy has an aim and no cursor. Its rows put one this far along the aim.
#macro CURSOR_DISTANCE 64

#define rec_step
// A mod's step runs before the game's, so a row has the state seen and the input then given.
if (instance_exists(Player)) {
    if (!global.recording) rec_begin();
    rec_frame();
} else if (global.recording) {
    if (instance_exists(Menu) || instance_exists(MenuGen)) {
        rec_end("quit");
    } else if (global.won || rec_won()) {
        global.won = true;
        rec_end("win");
    } else if (instance_exists(Floor) && !rec_in_menu()) {
        // A pause hides the floor along with the players, so they are really gone.
        rec_frame();
        rec_end("death");
    }
}

#define rec_show(_dot, _text)
var _color = draw_get_color(), _halign = draw_get_halign(), _valign = draw_get_valign();
draw_set_color(_dot);
draw_circle(10, 63, 3, false);
draw_set_color(c_white);
draw_set_halign(fa_left);
draw_set_valign(fa_top);
draw_text_nt(18, 60, _text);
draw_set_color(_color);
draw_set_halign(_halign);
draw_set_valign(_valign);

// ---- Episodes and their files ----

#define rec_begin
global.recording = true;
global.episode += 1;
global.name = `ntt_demo_${global.session}_` + string_lpad(string(global.episode), "0", 4);
global.frame = 0;
global.part = 0;
global.part_start = 0;
global.lines = [];
global.floor_due = true;
global.won = false;
global.offer = undefined;
global.progress = rec_progress();
// For each slot with a living player: their last health, and where their last row is.
global.last = array_create(maxp, undefined);

#define rec_end(_cause)
if (!global.recording) exit;
var _how = global.won ? "win" : _cause;
rec_write(`{"end":"${_how}","frame":${global.frame}}`);
rec_save_part();
global.recording = false;
trace(`${mod_current} saved ${global.name}: ${global.frame} frames, ${_how}.`);

#define rec_write(_line)
rec_keep(_line);
if (!is_undefined(global.outbox)) array_push(global.outbox, _line);

#define rec_keep(_line)
if (array_length(global.lines) == 0) array_push(global.lines, rec_header());
array_push(global.lines, _line);

#define rec_header
return `{"format":"rltoolkit-ntt","version":${FORMAT_VERSION},"fps":${rec_number(room_speed)},`
    + `"game_version":${rec_name(game_version)},`
    + `"view":[${rec_number(game_width)},${rec_number(game_height)}]}`;

#define rec_save(_text, _path)
// NTT cannot append to a file, and keeps a saved one in memory until it is unloaded.
string_save(_text + chr(10), _path);
file_unload(_path);

#define rec_save_part
if (array_length(global.lines) == 0) exit;
var _path = global.name + "_part" + string_lpad(string(global.part), "0", 4) + ".jsonl";
rec_save(array_join(global.lines, chr(10)), _path);
global.lines = [];
global.part += 1;
global.part_start = global.frame;

// ---- A frame ----

#define rec_frame
global.won = rec_won();
var _slots = rec_slots_to_write();
if (array_length(_slots) == 0) exit;
if (global.frame - global.part_start >= FRAMES_A_PART) rec_save_part();

var _menu = rec_in_menu();
if (_menu) {
    global.floor_due = true;
} else if (global.floor_due) {
    global.floor_lines = [];
    global.newest_tile = 0;
    rec_map('"floor":[' + array_join(rec_walls(rec_tiles(Floor)), ",") + "]");
    global.floor_due = false;
} else if (instance_number(FloorExplo) != global.dug_tiles) {
    rec_map('"dug":true,"floor":[' + array_join(rec_tiles(FloorExplo), ",") + "]");
}
rec_watch_choice();

with (Player) global.team = team;
var _entities = rec_entities(), _now = rec_progress(), _before = global.progress;
var _kills = rec_number(max(_now.kills - _before.kills, 0));
var _level_changed = rec_flag(_now.place != _before.place);
global.progress = _now;

for (var i = 0; i < array_length(_slots); i += 1) {
    var _slot = _slots[i], _player = player_find(_slot), _last = global.last[_slot];
    var _alive = instance_exists(_player);
    var _hp = _alive ? _player.my_health : 0;
    var _loss = is_undefined(_last) ? 0 : _last.hp - _hp;
    var _own = '"died":true,"player":{"my_health":0}';
    var _action = _slot == 0 ? global.policy_action : undefined;
    var _who = is_undefined(_action) ? "person" : "policy", _waits = _menu;
    if (_alive) with (_player) {
        _own = rec_player() + "," + rec_input(_slot, _action);
        _waits = _menu || rec_in_portal();
    }
    rec_write(
        `{"frame":${global.frame},"slot":${_slot},"played_by":"${_who}",`
        + `"menu":${rec_flag(_waits)},${_own},`
        + `"game":${_now.json},"reward_signals":{"kills_this_frame":${_kills},`
        + `"damage_this_frame":${rec_number(max(_loss, 0))},`
        + `"healed_this_frame":${rec_flag(_loss < 0)},"level_changed":${_level_changed}}`
        + (i == 0 ? _entities : "") + "}");
    var _row = { hp: _hp, part: global.part, line: array_length(global.lines) - 1 };
    global.last[_slot] = _alive ? _row : undefined;
}
global.frame += 1;

#define rec_slots_to_write
// Health of 0 is not yet death: Chicken fights on, and Strong Spirit saves. Death is when the
// player has gone. It is marked on their last row if that shows the blow, or else on a new row.
var _slots = [];
for (var _slot = 0; _slot < maxp; _slot += 1) {
    var _last = global.last[_slot];
    if (instance_exists(player_find(_slot))) {
        array_push(_slots, _slot);
    } else if (!is_undefined(_last) && !global.won) {
        if (_last.hp <= 0 && _last.part == global.part) {
            var _line = global.lines[_last.line];
            global.lines[_last.line] = string_replace(_line, '"player":', '"died":true,"player":');
            global.last[_slot] = undefined;
        } else {
            array_push(_slots, _slot);
        }
    }
}
return _slots;

#define rec_in_menu
return instance_exists(GenCont) || instance_exists(LevCont) || instance_exists(PlayerSit);

#define rec_won
with (GameCont) if (win) return true;
return instance_exists(PlayerSit);

#define rec_progress
var _progress = { kills: 0, place: "", json: "{}" };
with (GameCont) {
    _progress.kills = kills;
    _progress.place = `"area":${rec_name(area)},"subarea":${rec_number(subarea)},`
        + `"loops":${rec_number(loops)}`;
    _progress.json = `{${_progress.place},"level":${rec_number(level)},`
        + `"kills":${rec_number(kills)},"hard":${rec_number(hard)}}`;
}
return _progress;

// ---- The map ----

#define rec_map(_content)
var _line = `{"frame":${global.frame},${_content}}`;
rec_keep(_line);
array_push(global.floor_lines, _line);
global.floor_changes += 1;
global.dug_tiles = instance_number(FloorExplo);

#define rec_tiles(_object)
// Those that are new since the last call, which their rising ids show.
var _tiles = [], _known = global.newest_tile;
with (_object) if (int64(id) > _known) {
    global.newest_tile = max(global.newest_tile, int64(id));
    var _size = instance_is(id, FloorExplo) ? 16 : 32;
    array_push(_tiles, `{"x":${rec_number(x)},"y":${rec_number(y)},"size":${_size}}`);
}
return _tiles;

#define rec_walls(_tiles)
// The other walls are only a skin round the floor.
with (Wall) if (place_meeting(x, y, Floor)) array_push(_tiles, rec_wall());
with (InvisiWall) array_push(_tiles, rec_wall());
return _tiles;

#define rec_wall
return `{"x":${rec_number(x)},"y":${rec_number(y)},"size":16,"wall":true}`;

// ---- Mutations, ultras and crowns ----

#define rec_options
// Other mods add buttons of their own, so each kind is asked only for what it has.
var _options = [];
with (SkillIcon) array_push(_options, rec_option("mutation", skill, "", skill));
with (CrownIcon) array_push(_options, rec_option("crown", crown, "", crown));
with (EGSkillIcon) array_push(_options, rec_option("ultra", skill, race, `${race} ${skill}`));
return _options;

#define rec_option(_kind, _value, _race, _name)
var _option = { kind: _kind, value: _value, race: _race, name: rec_name(_name), had: 0 };
_option.had = rec_has(_option);
return _option;

#define rec_has(_option)
if (_option.kind == "mutation") return skill_get(_option.value);
if (_option.kind == "ultra") return ultra_get(_option.race, _option.value);
return crown_current == _option.value;

#define rec_watch_choice
// Buttons appear one by one, so an offer's `age` is the seconds since it last grew.
var _offer = global.offer;
if (!is_undefined(_offer) && !instance_exists(_offer.screen)) {
    rec_choice(_offer);
    _offer = undefined;
}
with (LevCont) {
    var _options = rec_options();
    if (array_length(_options) > (is_undefined(_offer) ? 0 : array_length(_offer.options))) {
        global.offers += 1;
        _offer = {
            number: global.offers, screen: id, options: _options, age: 0,
            by: "person", touched: false
        };
    }
}
if (!is_undefined(_offer)) _offer.age += 1 / room_speed;
global.offer = _offer;

#define rec_choice(_offer)
var _taken = "null", _kept = "null";
for (var i = 0; i < array_length(_offer.options); i += 1) {
    var _option = _offer.options[i], _has = rec_has(_option);
    if (_has > _option.had) _taken = _option.name;
    if (_has && _option.kind == "crown") _kept = _option.name;
}
if (_taken == "null") _taken = _kept;
rec_write(`{"frame":${global.frame},${rec_offered(_offer.options)},`
    + `"taken":${_taken},"played_by":"${_offer.by}"}`);

#define rec_offered(_options)
var _names = [];
for (var i = 0; i < array_length(_options); i += 1) array_push(_names, _options[i].name);
return `"choice":"${_options[0].kind}","offered":[` + array_join(_names, ",") + "]";

// ---- A player; these run as that Player ----

#define rec_in_portal
with (Portal) if (endgame < 100) return true;
return !visible && instance_exists(Portal);

#define rec_weapon_in_reach
// Not nearwep, which may be a car, a flower or a van, and is cleared at an unknown moment.
var _nearest = instance_nearest(x, y, WepPickup);
if (!instance_exists(_nearest)) return noone;
return _nearest.visible && place_meeting(x, y, _nearest) ? _nearest : noone;

#define rec_player
var _in_reach = "null";
with (rec_weapon_in_reach()) _in_reach = rec_weapon(wep);
var _ammo = [];
for (var i = 0; i < 6; i += 1) array_push(_ammo, rec_number(ammo[i]));
return `"player":{"x":${rec_number(x)},"y":${rec_number(y)},`
    + `"my_health":${rec_number(my_health)},"maxhealth":${rec_number(maxhealth)},`
    + `"hspeed":${rec_number(hspeed)},"vspeed":${rec_number(vspeed)},`
    + `"gunangle":${rec_number(gunangle)},${rec_armed("wep", wep)},${rec_armed("bwep", bwep)},`
    + `"nearwep":${_in_reach},"mutations":${rec_mutations()},`
    + '"ammo":[' + array_join(_ammo, ",") + `],"reload":${rec_number(reload)},`
    + `"can_shoot":${rec_flag(can_shoot)},"roll":${rec_flag(roll)},`
    + `"race":${rec_name(race)},"nexthurt":${rec_number(nexthurt)},`
    + `"wall_dist_e":${rec_ray(1, 0)},"wall_dist_n":${rec_ray(0, -1)},`
    + `"wall_dist_w":${rec_ray(-1, 0)},"wall_dist_s":${rec_ray(0, 1)}}`;

#define rec_mutations
// Joined by |, which no mod can have in its name, since that is the name of its file.
var _taken = [];
while (!is_undefined(skill_get_at(array_length(_taken)))) {
    array_push(_taken, skill_get_at(array_length(_taken)));
}
for (var i = 1; i <= ultra_count(race); i += 1) {
    if (ultra_get(race, i)) array_push(_taken, `ultra ${i}`);
}
return rec_name(array_length(_taken) == 0 ? "0" : array_join(_taken, "|"));

#define rec_ray(_east, _south)
// The first multiple of RAY_STEP that reaches a wall, by bisection, as a share of RAY_RANGE.
var _clear = 0, _blocked = floor(RAY_RANGE / RAY_STEP) + 1;
while (_blocked - _clear > 1) {
    var _middle = floor((_clear + _blocked) / 2), _reach = _middle * RAY_STEP;
    var _wall = collision_line(x, y, x + _east * _reach, y + _south * _reach, Wall, true, false);
    if (instance_exists(_wall)) _blocked = _middle; else _clear = _middle;
}
return rec_number(min(_blocked * RAY_STEP / RAY_RANGE, 1));

#define rec_down(_slot, _button)
// A press and its release may fall within one frame.
return button_check(_slot, _button) || button_pressed(_slot, _button);

#define rec_input(_slot, _action)
var _nort = button_check(_slot, "nort"), _sout = button_check(_slot, "sout");
var _west = button_check(_slot, "west"), _east = button_check(_slot, "east");
var _fire = rec_down(_slot, "fire"), _spec = rec_down(_slot, "spec");
var _swap = button_pressed(_slot, "swap"), _pick = button_pressed(_slot, "pick");
var _cursor_x = mouse_x[_slot], _cursor_y = mouse_y[_slot];
if (!is_undefined(_action)) {
    _nort = _action.south < 0;
    _sout = _action.south > 0;
    _west = _action.east < 0;
    _east = _action.east > 0;
    _fire = _action.fire;
    _spec = _action.spec;
    _swap = _action.swap;
    _pick = _action.pick;
    _cursor_x = x + lengthdir_x(CURSOR_DISTANCE, _action.aim);
    _cursor_y = y + lengthdir_y(CURSOR_DISTANCE, _action.aim);
}
var _moving = _east != _west || _sout != _nort;
var _heading = _moving ? round(point_direction(0, 0, _east - _west, _sout - _nort)) : 0;
return `"camera":{"x":${rec_number(view_xview[_slot])},"y":${rec_number(view_yview[_slot])}},`
    + `"human_action":{"move_dir":${_heading},"moving":${rec_flag(_moving)},`
    + `"nort":${rec_flag(_nort)},"sout":${rec_flag(_sout)},`
    + `"west":${rec_flag(_west)},"east":${rec_flag(_east)},"aim_dir":${rec_number(gunangle)},`
    + `"cursor_x":${rec_number(_cursor_x)},"cursor_y":${rec_number(_cursor_y)},`
    + `"fire":${rec_flag(_fire)},"spec":${rec_flag(_spec)},`
    + `"swap":${rec_flag(_swap)},"pick":${rec_flag(_pick)}}`;

// ---- Everything else in the level ----
// There may be hundreds of these in a frame. So nothing is sorted, and each costs no script call
// unless one of its numbers is NaN or infinite, which multiplying their sum by 0 shows.

#define rec_entities
var _chests = rec_items(chestprop, rec_items(RadChest, []));
var _pickups = instances_matching_ne(Pickup, "object_index", Rad);
return ',"enemies":[' + array_join(rec_enemies(), ",")
    + '],"shots":[' + array_join(rec_shots(), ",")
    + '],"pickups":[' + array_join(rec_items(_pickups, []), ",")
    + '],"rads":[' + rec_rads()
    + '],"chests":[' + array_join(_chests, ",")
    + '],"portals":[' + array_join(rec_items(Portal, []), ",")
    + '],"blockers":[' + array_join(rec_blockers(), ",") + "]";

#define rec_blockers
// No enemy, but the level does not end until each has woken, landed, or been broken or touched.
var _list = rec_items(becomenemy, rec_items(BecomeScrapBoss, rec_items(RadMaggotChest, [])));
_list = rec_items(NothingInactive, rec_items(BecomeNothing, _list));
return rec_items(CrownPickup, rec_items(SitDown, _list));

#define rec_enemies
var _list = [];
with (enemy) {
    var _head = `{"id":${int64(id) % ID_LIMIT},"name":"${object_get_name(object_index)}",`
        + `"type_id":${int64(object_index)},`;
    if (is_nan((x + y + speed + my_health + maxhealth) * 0)) {
        array_push(_list, _head + rec_odd_motion()
            + `,"my_health":${rec_number(my_health)},"maxhealth":${rec_number(maxhealth)}}`);
    } else {
        array_push(_list,
            `${_head}"x":${string_format(x, 1, DECIMALS)},"y":${string_format(y, 1, DECIMALS)},`
            + `"hspeed":${string_format(hspeed, 1, DECIMALS)},`
            + `"vspeed":${string_format(vspeed, 1, DECIMALS)},`
            + `"my_health":${my_health},"maxhealth":${maxhealth}}`);
    }
}
return _list;

#define rec_shots
var _list = [];
with (instances_matching_ne(projectile, "team", global.team)) {
    var _head = `{"id":${int64(id) % ID_LIMIT},"name":"${object_get_name(object_index)}",`;
    var _damage = variable_instance_get(id, "damage");
    if (!is_real(_damage) || is_nan((x + y + speed + _damage) * 0)) {
        array_push(_list, _head + rec_odd_motion() + `,"damage":${rec_number(_damage)}}`);
    } else {
        array_push(_list,
            `${_head}"x":${string_format(x, 1, DECIMALS)},"y":${string_format(y, 1, DECIMALS)},`
            + `"hspeed":${string_format(hspeed, 1, DECIMALS)},`
            + `"vspeed":${string_format(vspeed, 1, DECIMALS)},"damage":${_damage}}`);
    }
}
return _list;

#define rec_items(_object, _list)
with (_object) {
    var _head = `{"id":${int64(id) % ID_LIMIT},"name":"${object_get_name(object_index)}",`;
    if (instance_is(id, WepPickup)) _head += rec_armed("wep", wep) + ",";
    if (is_nan((x + y) * 0)) {
        array_push(_list, _head + rec_odd_motion() + "}");
    } else {
        array_push(_list,
            `${_head}"x":${string_format(x, 1, DECIMALS)},"y":${string_format(y, 1, DECIMALS)}}`);
    }
}
return _list;

#define rec_rads
// They come by the dozen and are all alike, so each has only its place, in whole pixels.
var _list = [];
with (instances_matching(Rad, "object_index", Rad)) {
    array_push(_list, `{"x":${round(x)},"y":${round(y)}}`);
}
var _text = string_replace_all(array_join(_list, ","), "-inf", "inf");
return string_replace_all(string_replace_all(_text, "inf", "null"), "NaN", "null");

#define rec_odd_motion
return `"x":${rec_number(x)},"y":${rec_number(y)},`
    + `"hspeed":${rec_number(hspeed)},"vspeed":${rec_number(vspeed)}`;

// ---- Values as JSON ----

#define rec_flag(_value)
return _value ? "true" : "false";

#define rec_number(_value)
if (!is_real(_value) || is_nan(_value * 0)) return "null";
return string_format(_value, 1, frac(_value) == 0 ? 0 : DECIMALS);

#define rec_armed(_key, _weapon)
var _name = rec_weapon(_weapon), _type = "null", _automatic = "null", _tier = "null";
if (_name != "null" && _name != "0") {
    _type = rec_number(weapon_get_type(_weapon));
    _automatic = rec_flag(weapon_get_auto(_weapon));
    _tier = rec_number(weapon_get_area(_weapon));
}
return `"${_key}":${_name},"${_key}_type":${_type},"${_key}_auto":${_automatic},`
    + `"${_key}_tier":${_tier}`;

#define rec_weapon(_weapon)
// A mod's weapon may be a struct, or one wrapped in another, whose `wep` names it.
for (var i = 0; i < 8 && is_object(_weapon); i += 1) _weapon = lq_get(_weapon, "wep");
return rec_name(_weapon);

#define rec_name(_name)
// The game's own weapons and areas are numbers, and a mod's may be any text.
if (!is_string(_name)) return rec_number(_name);
var _quoted = ds_map_find_value(global.quoted_names, _name);
if (is_undefined(_quoted)) {
    var _backslash = chr(92);
    _quoted = string_replace_all(_name, _backslash, _backslash + _backslash);
    _quoted = string_replace_all(_quoted, '"', _backslash + '"');
    for (var _code = 1; _code < 32; _code += 1) {
        var _hex = string(floor(_code / 16)) + string_char_at("0123456789abcdef", _code % 16 + 1);
        _quoted = string_replace_all(_quoted, chr(_code), _backslash + "u00" + _hex);
    }
    _quoted = '"' + _quoted + '"';
    ds_map_set(global.quoted_names, _name, _quoted);
}
return _quoted;
