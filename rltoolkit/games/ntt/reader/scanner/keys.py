"""The keys of `fields` as one array of integers, for the compiled scanner.

A key is known by the position of its record in `KEYS`. Two records a section come first and match
no text. They stand for the section's start and end, so that what follows those can be guessed.
numba freezes the constants here into the scanner's cache: touch kernel.py after changing one.
"""

import numpy as np

from rltoolkit.games.ntt.constants import AMMO
from rltoolkit.games.ntt.reader import fields

#: What a key's value is.
NUMBER, NAME, OBJECT, LIST, AMMO_LIST, NOTE_KEY, UNKNOWN = range(7)

_SECTIONS = (*fields.ROW_KEYS, *fields.ENTITY_LISTS)
TOP, PLAYER, FIRST_LIST = 0, _SECTIONS.index("player"), len(fields.ROW_KEYS)

#: A record: the key that followed it last time; its role; the column that it fills or the section
#: that it opens; the section that it is in; ``"key"`` as a length, three words and their masks;
#: and whether it has been met.
NEXT, ROLE, TARGET, SECTION, LENGTH, WORD, MASK, MET, STRIDE = 0, 1, 2, 3, 4, 5, 8, 11, 12

#: For keeping the first 0 to 8 bytes of a word.
MASKS = np.array([(1 << 8 * count) - 1 for count in range(8)] + [-1], dtype=np.int64)


def _records() -> np.ndarray:
    keys = [(-1, "", UNKNOWN, 0)] * (2 * len(_SECTIONS))
    keys += [(PLAYER, "ammo", AMMO_LIST, fields.ROW_COLUMNS.index(AMMO[0]))]
    keys += [(TOP, key, NOTE_KEY, 0) for key in fields.NOTE_KEYS]
    for section, name in enumerate(_SECTIONS):
        in_list = section >= FIRST_LIST
        if name:
            keys.append((TOP, name, LIST if in_list else OBJECT, section))
        columns = fields.ENTITY_COLUMNS if in_list else fields.ROW_COLUMNS
        for key, column in (fields.ENTITY_KEYS if in_list else fields.ROW_KEYS[name]).items():
            role = NAME if column in fields.NAME_COLUMNS else NUMBER
            keys.append((section, key, role, columns.index(column)))
    records = []
    for section, key, role, target in keys:
        text = f'"{key}"'.encode()
        words = np.frombuffer(text.ljust(24, b"\0"), "<i8")
        masks = MASKS[np.clip(len(text) - np.arange(0, 24, 8), 0, 8)]
        records.append([0, role, target, section, len(text), *words, *masks, 0])
    return np.array(records, np.int64).ravel()


KEYS = _records()


def columns_seen(met: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a flag for each record, one for each of the rows' columns and each of the entities'."""
    rows, entities = (
        np.zeros(len(fields.ROW_COLUMNS), bool),
        np.zeros(len(fields.ENTITY_COLUMNS), bool),
    )
    for role, target, section in KEYS.reshape(-1, STRIDE)[met][:, [ROLE, TARGET, SECTION]].tolist():
        if role in (NUMBER, NAME, AMMO_LIST):
            width = len(AMMO) if role == AMMO_LIST else 1
            (entities if section >= FIRST_LIST else rows)[target : target + width] = True
    return rows, entities
