"""Nuclear Throne Together: recordings of our recorder mod and of the original one.

docs/ntt.md has the usual way. No recording of the real game has been read yet.

Dialects of the original, in ``meta["dialect"]``:
    A: one file, ``ntt_demo_SESSION_0001.jsonl``, without wall distances or projectiles.
    B: with them.
    C: in parts of 60 rows, ``..._part0000.jsonl``, which are joined in numeric order.
    D: also counts the enemies and gives the nearest portal, as a ``coarse`` entity. One beyond
        300 pixels is put at 300, and is missed if due west.
    rebuild: as D, in JSON, from a fan remake. Its recorder is not public, so keys may vary. Missing
        events are derived from kills, health and area. Its ``mutation_screen``, ``done``,
        ``reward`` and ``type`` become ``menu``, ``done``, ``logged_reward`` and ``row_type``.

D and the rebuild write no row in a menu, and ``frame`` runs on. The next row has ``after_break``,
and no action or history crosses it. A break is found by a change of level, a jump of more than 32
pixels beyond the player's speed, or the rebuild's flags. A pause or a boss's introduction changes
no state, so it cannot be found.

A recording is cut into ``NAME#1``, ``NAME#2``... where ``frame`` falls, or the kill count or the
character's level does, as at a quick restart. The original logs Chicken's fight at 0 health as a
burst of one-row episodes, which end ``headless`` and give no examples.

The vertical key: walking is a push, a speed limit and friction on both axes. These are fitted to
each episode, and each frame gets the key that best explains the next velocity. Changing key has a
penalty, so that a knock-back or a wall does not flip the answer. ``move_score`` is measured on up
to 2,048 frames. If the recorder's key names were corrected, the logged keys are used.

Damage, each listed in ``problems``: a torn or spliced line is dropped, but a whole row joined onto
it is kept. An unknown key, or text in place of a number, spares the rest of the row. A part joined
in twice is read once. Of files whose names differ by a mark such as ``(2)``, one whose rows are all
in the other is passed over; otherwise they are two runs. A renamed file must end in ``.jsonl``,
``.ndjson``, ``.json``, ``.txt`` or ``.log``.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording
from rltoolkit.games.ntt.constants import Rewards
from rltoolkit.games.ntt.features import FEATURES
from rltoolkit.games.ntt.files import find
from rltoolkit.games.ntt.install import install_mod, recordings_folder
from rltoolkit.games.ntt.live import observe

__all__ = ["NTT", "Rewards", "install_mod", "observe", "recordings_folder"]


def _read(recording: Recording, rewards: Rewards) -> Iterator[Episode]:
    from rltoolkit.games.ntt.reader import read  # It loads numba.

    return read(recording, rewards)


def NTT(*, rewards: Rewards | Mapping[str, float] | None = None) -> Game:
    """The game, for ``load(source, game=NTT(rewards={"kill": 1}))``."""
    weights = rewards if isinstance(rewards, Rewards) else Rewards(**(rewards or {}))
    return Game(
        "ntt",
        find,
        partial(_read, rewards=weights),
        features=FEATURES,
        scene="rltoolkit.games.ntt.scene:scene",
        sample="rltoolkit.games.ntt.sim.sample:write_sample",
        folder=recordings_folder,
        version=2,
        identity={
            "steps": ("actor", "x", "y", "health", "gun_angle", "fire", "spec", "weapon", "kills"),
            "entities": ("x", "y"),
        },
    )
