// Driving a player and reading mail, for nt_bridge and for nt_probe, which tries them out.
//
// NTT lets no mod press a button. So this switches off the game's handling of each input, and
// produces its effect under the game's own rules. An action is a struct: `east` and `south` are
// -1, 0 or 1, `aim` is in degrees, `fire` and `spec` are held, and `swap` is a press.

#define drive_init
global.driven = undefined;
global.held_fire = false;
global.mail_wait = 0;

#define drive(_player, _action, _push)
// For one frame. Call drive_release first in each step, so that an error leaves the controls on.
with (_player) {
    var _was = { player: id, walk: canwalk, aim: canaim, fire: canfire, spec: usespec };
    global.driven = _was;
    canwalk = false;
    canaim = false;
    canfire = false;
    // What another mod has forbidden stays forbidden.
    if (_was.aim) gunangle = _action.aim;
    if (_action.swap && canswap) drive_swap();
    if (_action.fire && _was.fire) drive_fire(!global.held_fire);
    if (_action.spec) usespec = true;
    if (_was.walk && !roll) {
        hspeed += _action.east * _push * current_time_scale;
        vspeed += _action.south * _push * current_time_scale;
    }
}
global.held_fire = _action.fire;

#define drive_release(_even_if_hidden)
// A pause hides the player from `with` and from instance_exists, but not from their id.
var _was = global.driven;
if (is_undefined(_was)) {
    global.held_fire = false;
} else if (instance_exists(_was.player) || (_even_if_hidden && !instance_exists(Floor))) {
    global.driven = undefined;
    _was.player.canwalk = _was.walk;
    _was.player.canaim = _was.aim;
    _was.player.canfire = _was.fire;
    _was.player.usespec = _was.spec;
} else if (instance_exists(Floor)) {
    global.driven = undefined;
}

#define drive_fire(_pressed)
// player_fire itself checks nothing.
if (wep == 0 || reload > 0) exit;
var _auto = weapon_get_auto(wep);
if (!(_pressed || _auto > 0 || (_auto == 0 && race == "steroids"))) exit;
if (infammo == 0) {
    if (ammo[weapon_get_type(wep)] < weapon_get_cost(wep)) exit;
    if (GameCont.rad < weapon_get_rads(wep)) exit;
}
player_fire(gunangle);

#define drive_swap
// By hand, since the Player's swap_weps is not among the names that a mod is sure to compile with.
if (bwep == 0) exit;
var _own = ["wep", "reload", "can_shoot", "curse", "wkick", "wepangle", "wepflip", "interfacepop"];
for (var i = 0; i < array_length(_own); i += 1) {
    var _held = variable_instance_get(id, _own[i]);
    variable_instance_set(id, _own[i], variable_instance_get(id, "b" + _own[i]));
    variable_instance_set(id, "b" + _own[i], _held);
}

#define mail_request(_path)
// Offline the file is there a frame later. Online it takes longer, since the others are sent it.
global.mail_wait = file_load(_path);

#define mail_collect(_path)
// The words of a whole letter, which ends in "end", or else an empty array. It never waits.
if (!file_loaded(_path)) return [];
var _text = string_load(_path);
file_unload(_path);
mail_request(_path);
if (!is_string(_text)) return [];
var _words = string_split(_text, " ");
return _words[array_length(_words) - 1] == "end" ? _words : [];
