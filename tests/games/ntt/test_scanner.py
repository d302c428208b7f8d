import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rltoolkit.games.ntt.reader import fields
from tests.games.ntt import reference
from tests.games.ntt.fuzz import fuzz
from tests.games.ntt.lines import row

numbers = st.one_of(
    st.integers(-(10**18), 10**18).map(str),
    st.floats(-20_000, 20_000).map("{:.2f}".format),
    st.floats().map(repr),
    st.sampled_from(["true", "false", "undefined", "null", "NaN", "-0.00", "-inf"]),
)
names = st.one_of(
    st.text("ab 9-_é", min_size=1),
    st.text().map(json.dumps),
    st.sampled_from(["ref object 14", '{ wep : "a}", n : [ 1,2 ] }', '{"wep": 3}']),
)


@st.composite
def objects(draw, members):
    """Some of ``members``, in any order and spacing."""
    keys = draw(st.lists(st.sampled_from([*members, "extra"]), unique=True, max_size=6))
    space = draw(st.sampled_from(["", " "]))
    pairs = (f'"{key}":{space}{draw(members.get(key, names))}' for key in keys)
    return "{" + f",{space}".join(pairs) + "}"


def scalars(keys):
    return {k: names if column in fields.NAME_COLUMNS else numbers for k, column in keys.items()}


def lists(items):
    return st.lists(items, max_size=7).map(lambda each: f"[{','.join(each)}]")


def entity_of(pairs):
    """Where two keys fill one column, it has only the last."""
    return objects(scalars({key: column for column, key in {c: k for k, c in pairs}.items()}))


entities = entity_of(fields.ENTITY_KEYS.items()) | entity_of(reversed(fields.ENTITY_KEYS.items()))
player = objects({**scalars(fields.ROW_KEYS["player"]), "ammo": lists(numbers)})
others = objects(
    {
        **scalars(fields.ROW_KEYS[""]),
        **{
            s: objects(scalars(keys))
            for s, keys in fields.ROW_KEYS.items()
            if s not in ("", "player")
        },
        **dict.fromkeys(fields.ENTITY_LISTS, lists(entities)),
    }
)
lines = st.tuples(player, others).map(
    lambda p: f'{p[1][:-1]}{"," * (p[1] != "{}")}"player":{p[0]}}}'
)


@settings(max_examples=60)
@given(st.lists(lines, min_size=1, max_size=3))
def test_whole_lines_are_all_read_as_the_reference_reads_them(lines):
    rows, others = reference.scan("\n".join(lines))
    assert (len(rows), others) == (len(lines), [])
    assert rows == reference.parse("\n".join(lines))[0]


def test_a_line_torn_at_any_byte_is_never_a_row():
    line = row(0, wep='{ wep : "a" }')
    text = "\n".join(line[:end] for end in range(1, len(line)))
    rows, others = reference.scan(text)
    assert (rows, len(others)) == ([], len(line) - 1)


def test_outputs_grow_when_lines_are_dense():
    enemies = ",".join(f'{{"name":n{number},"x":NaN}}' for number in range(3000))
    text = f'{{"player":{{}},"enemies":[{enemies}]}}\n' + '{"player":{}}\n?\n' * 500
    assert reference.scan(text) == reference.parse(text)


def test_mutated_lines_agree_with_the_reference():
    _, rows = fuzz(seed=1, rounds=500)
    assert rows > 200


@pytest.mark.slow
def test_fuzzing_with_bounds_checks():
    command = [sys.executable, "-m", "tests.games.ntt.fuzz", "--rounds", "5000", "--seed", "2"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "5,000 texts" in result.stdout, result.stderr
