// Driving a player and reading mail, for nt_bridge and for nt_probe, which tries them out.
//
// NTT lets no mod press a button. So this switches off the game's handling of each input, and
// produces its effect under the game's own rules. An action is a struct: `east` and `south` are
// -1, 0 or 1, `aim` is in degrees, `fire` and `spec` are held, and `swap` and `pick` are presses.

#define drive_init
global.driven = undefined;
global.held_fire = false;
global.held_spec = false;
global.clicked = false;
global.mail_wait = 0;

// Ticks of reload in which the game keeps a click.
#macro CLICK_TICKS 15
#macro THRONE_BUTT 5
#macro CROWN_NONE 1
#macro CROWN_DEATH 2
#macro CROWN_DESTINY 8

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
    if (_action.pick && canpick) drive_pick();
    if (_was.fire) drive_fire(_action.fire, _action.fire && !global.held_fire);
    // The game takes usespec for a fresh press on every frame that it is set.
    if (_action.spec && (!global.held_spec || drive_ability_is_held())) usespec = true;
    if (_was.walk && (!roll || (race == "fish" && skill_get(THRONE_BUTT)))) {
        hspeed += _action.east * _push * current_time_scale;
        vspeed += _action.south * _push * current_time_scale;
    }
}
global.held_fire = _action.fire;
global.held_spec = _action.spec;

#define drive_ability_is_held
if (race == "fish") return skill_get(THRONE_BUTT) > 0;
if (race == "steroids") return bwep != 0 && weapon_get_auto(bwep) >= 0;
return race == "crystal" || race == "eyes" || race == "horror" || race == "frog" || race == "rogue";

#define drive_release(_even_if_hidden)
// A pause hides the player from `with` and from instance_exists, but not from their id.
var _was = global.driven;
if (is_undefined(_was)) {
    global.held_fire = false;
    global.held_spec = false;
    global.clicked = false;
} else if (instance_exists(_was.player) || (_even_if_hidden && !instance_exists(Floor))) {
    global.driven = undefined;
    _was.player.canwalk = _was.walk;
    _was.player.canaim = _was.aim;
    _was.player.canfire = _was.fire;
    _was.player.usespec = _was.spec;
} else if (instance_exists(Floor)) {
    global.driven = undefined;
}

#define drive_fire(_down, _pressed)
// player_fire itself checks nothing.
if (wep == 0) exit;
var _auto = weapon_get_auto(wep);
_auto = _auto > 0 || (_auto == 0 && race == "steroids");
if (reload > 0) {
    // Kind 0 is melee, and 1 bullets.
    if (_pressed && !_auto && weapon_get_type(wep) <= 1 && reload < CLICK_TICKS) {
        global.clicked = true;
    }
    exit;
}
if (!(_pressed || global.clicked || (_down && _auto))) exit;
global.clicked = false;
if (infammo == 0) {
    if (ammo[weapon_get_type(wep)] < weapon_get_cost(wep)) exit;
    if (GameCont.rad < weapon_get_rads(wep)) exit;
}
player_fire(gunangle);

#define drive_swap
// By hand, since the Player's swap_weps is not among the names that a mod is sure to compile with.
if (bwep == 0) exit;
global.clicked = false;
var _own = ["wep", "reload", "can_shoot", "curse", "wkick", "wepangle", "wepflip", "interfacepop"];
for (var i = 0; i < array_length(_own); i += 1) {
    var _held = variable_instance_get(id, _own[i]);
    variable_instance_set(id, _own[i], variable_instance_get(id, "b" + _own[i]));
    variable_instance_set(id, "b" + _own[i], _held);
}

#define drive_pick
// The game's own pick-up reads the real button. It gives a weapon's rounds on touch.
var _lying = rec_weapon_in_reach();
if (!instance_exists(_lying)) exit;
if (curse && bwep != 0 && !_lying.curse) exit;
if (bwep == 0) {
    bwep = wep;
    bcurse = curse;
} else {
    var _dropped = instance_create(_lying.x, _lying.y, WepPickup);
    _dropped.wep = wep;
    _dropped.curse = curse;
    _dropped.ammo = 0;
}
wep = _lying.wep;
curse = _lying.curse;
reload = 0;
can_shoot = true;
global.clicked = false;
if (!weapon_is_melee(wep)) wepangle = 0; else if (wepangle == 0) wepangle = 120;
with (_lying) instance_destroy();

// ---- Mutations, ultras and crowns. An option is as rec_options gives it ----

#define drive_may_grant(_option)
// Putting these crowns on, or taking Death off, does things that writing crown_current may not.
if (_option.kind != "crown" || _option.value == crown_current) return true;
return crown_current != CROWN_DEATH && _option.value != CROWN_NONE
    && _option.value != CROWN_DEATH && _option.value != CROWN_DESTINY;

#define drive_grant(_option)
// Whether the game counts what is granted is unknown, so a count is raised only if it stood still.
var _value = _option.value;
if (_option.kind == "crown") {
    if (crown_current != _value) crown_current = _value;
} else if (_option.kind == "ultra") {
    var _ultras = GameCont.endcount;
    ultra_set(_option.race, _value, true);
    if (GameCont.endcount == _ultras) GameCont.endcount += 1;
    var _race = is_real(_option.race) ? _option.race : race_get_id(_option.race);
    if (GameCont.endskill == 0) GameCont.endskill = real(`${_race}${_value}`);
} else {
    var _mutations = GameCont.mutindex, _for_weapons = GameCont.wepmuts;
    skill_set(_value, 1);
    if (GameCont.mutindex == _mutations) GameCont.mutindex += 1;
    // From long arms to laser brain, and bolt marrow.
    var _counts = is_real(_value) && ((_value >= 13 && _value <= 17) || _value == 21);
    if (_counts && GameCont.wepmuts == _for_weapons) GameCont.wepmuts += 1;
}

#define drive_close(_kind)
if (_kind == "crown") GameCont.crownpoints -= 1;
if (_kind == "ultra") GameCont.endpoints -= 1;
if (_kind == "mutation") GameCont.skillpoints -= 1;
// A button that outlives its screen can crash the game.
with (mutbutton) instance_destroy();
with (LevCont) instance_destroy();
if (max(GameCont.crownpoints, GameCont.skillpoints, GameCont.endpoints) > 0) {
    instance_create(0, 0, LevCont);
} else if (!instance_exists(GenCont)) {
    instance_create(0, 0, GenCont);
}

// ---- Mail ----

#define mail_request(_path)
// Offline the file is there a frame later. Online it takes longer, since the others are sent it.
var _frames = file_load(_path);
global.mail_wait = is_real(_frames) ? _frames : 1;

#define mail_collect(_path)
// The words of a whole letter, which ends in "end", or else an empty array. It never waits.
if (!file_loaded(_path)) return [];
var _text = string_load(_path);
file_unload(_path);
mail_request(_path);
if (!is_string(_text)) return [];
var _words = string_split(_text, " ");
return _words[array_length(_words) - 1] == "end" ? _words : [];
