// rltoolkit's recorder for Nuclear Throne Together. Load it with /loadmod nt_recorder.
//
// It writes down every run, and changes nothing in the game.
#pragma include nt_recording.gml

#define init
rec_init();
// The bridge looks for this, and will not play beside a recorder that lacks it.
global.yields_to_bridge = true;
trace("nt_recorder is loaded, and records every run.");

#define game_start
rec_end("restart");

#define step
// The keys say nothing of what another mod does. The bridge knows, and records for both.
var _driven = mod_exists("mod", "nt_bridge") || mod_exists("mod", "nt_probe");
if (_driven) rec_end("unload"); else rec_step();

#define draw_pause
// People close the game from its pause menu.
if (global.recording) rec_save_part();

#define draw_gui
if (global.recording) rec_show(c_red, `REC E${global.episode} F${global.frame}`);

#define cleanup
rec_end("unload");
