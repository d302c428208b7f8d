"""A slow, obvious parser of recorded lines, for the compiled scanner to be checked against."""

import math
import re

import numpy as np

from rltoolkit import limits
from rltoolkit.games.ntt.constants import AMMO
from rltoolkit.games.ntt.reader import fields
from rltoolkit.games.ntt.reader.scanner import kernel, scan_text
from rltoolkit.games.ntt.reader.values import name_of, number_of

SPACES = re.compile(r"[ \t]*")
STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
VALUE_END = re.compile(r',[ \t]*"|\}[ \t]*(?:[,}\]{]|\Z)')
AMMO_ITEM = re.compile(r"[^,\]{]*")


class Unreadable(Exception):
    pass


class Line:
    """One object of one line, by recursive descent."""

    def __init__(self, text, at):
        self.text, self.at = text, at
        self.row, self.entities, self.unknown = {}, [], []
        self.has_player = self.is_note = False

    def take(self, character):
        self.at = SPACES.match(self.text, self.at).end()
        found = self.text.startswith(character, self.at)
        self.at += found
        return found

    def expect(self, character):
        if not self.take(character):
            raise Unreadable(kernel.TORN)

    def is_next(self, character):
        found = self.take(character)
        self.at -= found
        return found

    def object(self, section, into):
        self.expect("{")
        if self.take("}"):
            return
        while True:
            key = self.is_next('"') and STRING.match(self.text, self.at)
            if not key:
                raise Unreadable(kernel.TORN)
            self.at = key.end()
            self.expect(":")
            self.member(section, key[0][1:-1], into)
            if not self.take(","):
                return self.expect("}")

    def member(self, section, key, into):
        columns = fields.ROW_KEYS.get(section, fields.ENTITY_KEYS)
        top = section == ""
        if top and key and key in fields.ROW_KEYS and self.is_next("{"):
            self.has_player |= key == "player"
            self.object(key, into)
        elif top and key in fields.ENTITY_LISTS and self.take("["):
            if not self.take("]"):
                while True:
                    self.entities.append({"list": key})
                    self.object(key, self.entities[-1])
                    if not self.take(","):
                        return self.expect("]")
        elif (section, key) == ("player", "ammo") and self.take("["):
            if AMMO[0] in into:
                raise Unreadable(kernel.TORN)
            items = []
            while True:
                items.append(AMMO_ITEM.match(self.text, self.at)[0])
                self.at += len(items[-1])
                if not self.take(","):
                    self.expect("]")
                    break
            into.update(zip(AMMO, items, strict=False))
        else:
            token = self.value()
            structural = (*fields.ROW_KEYS, *fields.ENTITY_LISTS) if top else ()
            if columns.get(key) in into:
                raise Unreadable(kernel.TORN)
            if key in columns:
                into[columns[key]] = token
            elif top and key in fields.NOTE_KEYS:
                self.is_note = True
            elif not (key and key in structural) and (section, key) != ("player", "ammo"):
                self.unknown.append(f'"{key}"')

    def value(self):
        start = self.at = SPACES.match(self.text, self.at).end()
        end = self.nested_end() if self.text[start : start + 1] in ('"', "{", "[") else None
        if end is None or not VALUE_END.match(self.text, SPACES.match(self.text, end).end()):
            found = VALUE_END.search(self.text, start)
            if not found or '{"' in self.text[start : found.start() + 1]:
                raise Unreadable(kernel.TORN)
            end = found.start()
        self.at = end
        return self.text[start:end]

    def nested_end(self):
        at, depth = self.at, 0
        while at < len(self.text):
            if self.text[at] == '"':
                if not (string := STRING.match(self.text, at)):
                    return None
                at = string.end()
            else:
                depth += (self.text[at] in "{[") - (self.text[at] in "}]")
                if depth > limits.NESTING:
                    raise Unreadable(kernel.TOO_DEEP)
                at += 1
            if depth == 0:
                return at
        return None


def meaning(column, token, dtype=float):
    """A name, a number, or None for absent."""
    if column in fields.NAME_COLUMNS:
        return name_of(token)
    number = number_of(token)
    with np.errstate(over="ignore"):
        return None if number is None or math.isnan(number) else float(dtype(number))


def known(pairs):
    return {column: value for column, value in pairs if value is not None}


def parse(text):
    """Each row as (columns, entities, unknown keys), and the kind of each piece that is no row."""
    rows, others = [], []
    for line in text.split("\n"):
        at = 0
        while (at := SPACES.match(line, at).end()) < len(line):
            parser = Line(line, at)
            try:
                parser.object("", parser.row)
            except Unreadable as fault:
                others.append(fault.args[0])
                at = line.find('{"frame"', at + 1) if fault.args[0] == kernel.TORN else -1
                at = len(line) if at < 0 else at
                continue
            at = parser.at
            if parser.is_note or not parser.has_player:
                others.append(kernel.NOTE if parser.is_note else kernel.NOT_A_ROW)
                continue
            entities = [
                known((c, t if c == "list" else meaning(c, t, np.float32)) for c, t in each.items())
                for each in parser.entities
            ]
            columns = known((c, meaning(c, token)) for c, token in parser.row.items())
            rows.append((columns, entities, parser.unknown))
    return rows, others


def scan(text):
    """The compiled scanner's result, in the shape that `parse` gives."""
    data = text.encode() + kernel.PADDING
    found = scan_text(data)
    tokens = [data[at : at + length].decode() for at, length in found.symbols]

    def decoded(columns, values):
        return {
            column: name_of(tokens[int(value)]) if column in fields.NAME_COLUMNS else float(value)
            for column, value in zip(columns, values, strict=True)
            if not np.isnan(value)
        }

    rows = [decoded(fields.ROW_COLUMNS, values) for values in found.rows]
    entities = [
        {"list": list(fields.ENTITY_LISTS)[which], **decoded(fields.ENTITY_COLUMNS, values)}
        for which, values in zip(found.entity_lists, found.entities.T, strict=True)
    ]
    unknown = [[] for _ in rows]
    for home, row, column, symbol in found.unparsed:
        if home == kernel.UNKNOWN_KEY:
            unknown[row].append(tokens[symbol])
        elif home == kernel.IN_ROWS:
            rows[row][fields.ROW_COLUMNS[column]] = meaning("", tokens[symbol])
        else:
            entities[row][fields.ENTITY_COLUMNS[column]] = meaning("", tokens[symbol], np.float32)
    ends = found.row_spans[:, 1].tolist()
    grouped = [entities[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    return [
        (known(row.items()), [known(each.items()) for each in own], keys)
        for row, own, keys in zip(rows, grouped, unknown, strict=True)
    ], found.others[:, 0].tolist()
