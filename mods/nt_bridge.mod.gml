// rltoolkit's bridge for Nuclear Throne Together. Load it with /loadmod nt_bridge, and run
// `rltoolkit play POLICY`. The policy then plays whenever you leave the controls alone.
//
// It records each run as nt_recorder does, with who played each frame. Thirty times a second it
// also mails the newest rows to Python, which mails back actions. rltoolkit's docs/bridge.md
// gives the letters' form.
#pragma include nt_recording.gml
#pragma include nt_driving.gml

#define init
rec_init();
drive_init();
global.outbox = [];
// A tick is one letter to Python. An action names the tick that it is for.
global.tick = 0;
global.sent_at = array_create(STATE_FILES, 0);
global.floors_sent = 0;
global.restarting_for = 0;
global.on_time = 0;
global.round_trip = undefined;
global.untouched_for = HANDS_OFF_SECONDS;
global.obstacle = "";
bridge_forget();
// This makes the mod's folder, for Python to find.
rec_save("", "floor.mail");
mail_request(ACTIONS);
trace("nt_bridge is loaded. Run rltoolkit play POLICY, and start a run.");

#macro PROTOCOL 2
#macro ACTIONS "actions.mail"
#macro STATE_FILES 16
#macro TICKS_A_SECOND 30
#macro SILENT_TICKS 12
#macro HANDS_OFF_SECONDS 0.5
// Before a choice: for the buttons to appear, for the person to take over, and if they have.
#macro DEALING_SECONDS 0.35
#macro MENU_SECONDS 1.5
#macro THINKING_SECONDS 10
#macro RESTART_SECONDS 5

#define game_start
bridge_end("restart");
global.restarting_for = 0;

#define step
drive_release(false);
bridge_read(mail_collect(ACTIONS));
global.policy_action = undefined;
if (global.restarting_for > 0) {
    // The old run may linger, and is no new one.
    global.restarting_for -= 1 / room_speed;
    exit;
}
var _due = false;
if (instance_exists(Player)) {
    if (!global.recording) rec_begin();
    var _ticks = TICKS_A_SECOND / room_speed;
    _due = floor(global.frame * _ticks + 0.0001) > floor((global.frame - 1) * _ticks + 0.0001);
    if (_due) bridge_next_tick();
    if (bridge_policy_plays()) global.policy_action = global.action;
}
rec_step();
if (!is_undefined(global.policy_action)) drive(player_find(0), global.action, global.push);
if (!is_undefined(global.action)) {
    global.action.swap = false;
    global.action.pick = false;
}
if (_due) bridge_send(); else if (!global.recording) bridge_end("");
// Last, so that an error in it costs no row or letter.
if (global.recording && bridge_policy_chooses()) bridge_choose(global.offer);

#define draw_pause
// People close the game from its pause menu.
if (global.recording) rec_save_part();

#define draw_gui
if (!global.recording) exit;
if (!is_undefined(global.policy_action)) {
    rec_show(c_aqua, "THE POLICY PLAYS#@sPRESS A KEY TO TAKE OVER");
} else if (global.obstacle != "") {
    rec_show(c_red, "YOU PLAY#@s" + global.obstacle);
} else if (is_undefined(global.action)) {
    rec_show(c_red, "YOU PLAY#@sNO WORD FROM RLTOOLKIT PLAY");
} else if (!is_undefined(global.offer) && !global.offer.touched) {
    rec_show(c_aqua, "THE POLICY CHOOSES#@sPRESS A KEY TO TAKE OVER");
} else {
    rec_show(c_red, "YOU PLAY#@sLET GO, AND THE POLICY RESUMES");
}

#define cleanup
bridge_end("unload");
drive_release(true);

// ---- Who plays ----

#define bridge_policy_plays
var _touched = false, _keys = ["nort", "sout", "west", "east", "fire", "spec", "swap", "pick"];
for (var i = 0; i < array_length(_keys); i += 1) _touched = _touched || rec_down(0, _keys[i]);
if (_touched && !is_undefined(global.offer)) global.offer.touched = true;
global.untouched_for = _touched ? 0 : global.untouched_for + 1 / room_speed;

global.obstacle = "";
if (global.mail_wait > 1) global.obstacle = "THE BRIDGE WORKS ONLY OFFLINE";
// An older recorder would file the policy's play under the person's idle keys.
if (mod_exists("mod", "nt_recorder")) {
    if (!mod_variable_exists("mod", "nt_recorder", "yields_to_bridge")) {
        global.obstacle = "FIRST TYPE /UNLOADMOD NT_RECORDER";
    }
}

var _free = false;
with (player_find(0)) _free = !rec_in_menu() && !rec_in_portal();
return _free && global.obstacle == "" && !is_undefined(global.action)
    && global.untouched_for >= HANDS_OFF_SECONDS;

#define bridge_policy_chooses
var _offer = global.offer;
if (is_undefined(_offer) || is_undefined(global.action) || global.obstacle != "") return false;
// In co-op the points are shared, and the choices are not the first player's alone.
return instance_exists(_offer.screen) && instance_number(Player) == 1
    && global.chosen_for == _offer.number && _offer.age >= MENU_SECONDS
    && (!_offer.touched || global.untouched_for >= THINKING_SECONDS);

#define bridge_choose(_offer)
// If granting raises an error, the next step only spends the point, and the run goes on.
var _options = bridge_options(_offer), _first_try = _offer.by == "person";
_offer.by = "policy";
if (_first_try && global.choice < array_length(_options)) drive_grant(_options[global.choice]);
drive_close(_offer.options[0].kind);

#define bridge_options(_offer)
var _options = [];
for (var i = 0; i < array_length(_offer.options); i += 1) {
    if (drive_may_grant(_offer.options[i])) array_push(_options, _offer.options[i]);
}
return _options;

#define bridge_next_tick
// Take up the newest action that is due. If this tick's is late, the one before is held.
global.tick += 1;
if (global.tick - global.answered > SILENT_TICKS) bridge_forget();
for (var i = 0; i < array_length(global.plan); i += 1) {
    var _action = global.plan[i];
    if (_action.tick == global.tick) global.on_time += 1;
    if (_action.tick <= global.tick) {
        if (is_undefined(global.action) || _action.tick > global.action.tick) {
            global.action = _action;
        }
    }
}

#define bridge_forget
global.plan = [];
global.action = undefined;
global.answered = -1;
global.chosen_for = 0;

// ---- Mail ----

#define bridge_read(_words)
// RUN, then "stop" or "restart"; or the tick that it answers, the push, an offer's number, the
// choice for it, and eight numbers an action.
var _count = array_length(_words);
if (_count < 3 || _words[0] != global.name) exit;
if (_words[1] == "stop") {
    bridge_forget();
} else if (_words[1] == "restart") {
    // Python asks this of a run that goes on only when it has stopped getting anywhere.
    bridge_end("stuck");
    global.name = "";
    global.restarting_for = RESTART_SECONDS;
    game_restart();
} else if (global.recording && _count % 8 == 6) {
    var _answered = real(_words[1]);
    if (_answered <= global.answered || global.tick - _answered >= SILENT_TICKS) exit;
    global.answered = _answered;
    global.push = real(_words[2]);
    global.chosen_for = real(_words[3]);
    global.choice = real(_words[4]);
    var _frames = global.frame - global.sent_at[_answered % STATE_FILES];
    global.round_trip = 1000 * _frames / room_speed;
    global.plan = [];
    for (var i = 5; i < _count - 1; i += 8) {
        array_push(global.plan, {
            tick: real(_words[i]),
            east: sign(real(_words[i + 1])),
            south: sign(real(_words[i + 2])),
            aim: real(_words[i + 3]),
            fire: real(_words[i + 4]),
            spec: real(_words[i + 5]),
            swap: real(_words[i + 6]),
            pick: real(_words[i + 7])
        });
    }
}

#define bridge_send
var _lines = global.outbox;
global.outbox = [];
global.sent_at[global.tick % STATE_FILES] = global.frame - 1;
// The floor has a file of its own, so that Python can join in the middle of a level.
if (global.floors_sent != global.floor_changes) {
    global.floors_sent = global.floor_changes;
    bridge_mail("floor.mail", array_join(global.floor_lines, chr(10)));
}
// Each name is reused only after half a second, so that a slow reader misses nothing.
bridge_mail(`state_${global.tick % STATE_FILES}.mail`,
    rec_header() + chr(10) + array_join(_lines, chr(10)));
global.round_trip = undefined;

#define bridge_mail(_path, _text)
// The first line comes again last, which shows that the file is whole.
var _envelope = `{"protocol":${PROTOCOL},"session":"${global.session}","run":"${global.name}",`
    + `"tick":${global.tick},"floor":${global.floors_sent},"on_time":${global.on_time},`
    + `"round_trip":${rec_number(global.round_trip)},"offer":${bridge_offer()}}`;
rec_save(_envelope + chr(10) + _text + chr(10) + _envelope, _path);

#define bridge_offer
var _offer = global.offer;
if (is_undefined(_offer) || _offer.age < DEALING_SECONDS) return "null";
var _options = bridge_options(_offer), _listed = '"offered":[]';
if (array_length(_options) > 0) _listed = rec_offered(_options);
return `{"number":${_offer.number},${_listed}}`;

#define bridge_end(_cause)
rec_end(_cause);
if (array_length(global.outbox) == 0) exit;
bridge_forget();
global.tick += 1;
bridge_send();
