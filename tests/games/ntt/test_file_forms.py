"""Files as people, editors and Windows save them load exactly as the clean ones do."""

import codecs
import gzip
import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import rltoolkit as rl
from rltoolkit import limits
from tests.comparing import assert_same_tables
from tests.games.ntt.lines import row, write


@pytest.fixture(scope="module")
def parts(cases):
    return {path.name: path.read_bytes() for path in sorted((cases / "ntt/chunked").iterdir())}


@pytest.fixture(scope="module")
def clean(cases):
    return rl.load(cases / "ntt/chunked")[0]


def as_real_json(text, **options):
    text = re.sub(rb"(crystal|ref object \d+)", rb'"\1"', text)
    return b"".join(
        json.dumps(json.loads(line), **options).encode() + b"\n" for line in text.splitlines()
    )


def reversed_keys(text):
    def flip(pairs):
        return dict(reversed(pairs))

    rows = (json.loads(line, object_pairs_hook=flip) for line in as_real_json(text).splitlines())
    return "\n".join(map(json.dumps, rows)).encode()


CONTENTS = {
    "BOM": lambda text: codecs.BOM_UTF8 + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b" \n\t\n"),
    "no final line end": bytes.rstrip,
    "PowerShell": lambda text: text.decode().replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE, no BOM": lambda text: text.decode().encode("utf-16-be"),
    "sorted JSON": lambda text: as_real_json(text, sort_keys=True),
    "reversed JSON": reversed_keys,
    "NUL tail": lambda text: text + bytes(5000),
    "gzip": gzip.compress,
    "gzip members": lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:]),
}
NAMES = {
    "upper case": str.upper,
    "(1)": lambda name: name.replace(".", " (1)."),
    "- Copy": lambda name: name.replace(".", " - Copy."),
    ".gz": lambda name: f"{name}.gz",
    "Notepad": lambda name: f"{name}.txt",
}


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("form", CONTENTS)
def test_contents(tmp_path, parts, clean, form, joined):
    changed = {name: CONTENTS[form](text) for name, text in parts.items()}
    for name, text in (
        {"all of it.jsonl": b"".join(changed.values())} if joined else changed
    ).items():
        (tmp_path / name).write_bytes(text)
    (episode,) = rl.load(tmp_path, strict=True)
    assert_same_tables(episode, clean)


@pytest.mark.parametrize("form", NAMES)
def test_one_part_renamed_in_an_odd_folder(tmp_path, parts, clean, form):
    folder = tmp_path / "Zoë's runs [old] #2"
    folder.mkdir()
    for number, (name, text) in enumerate(parts.items()):
        (folder / (NAMES[form](name) if number == 1 else name)).write_bytes(text)
        (folder / f"._{name}").write_bytes(b"\x00\x05\x16\x07Mac OS X")
    (episode,) = rl.load(str(folder), strict=True)
    assert_same_tables(episode, clean)


def test_copies_beside_their_originals_are_reported_and_change_nothing(tmp_path, parts, clean):
    for name, text in parts.items():
        for rename in (str, NAMES["(1)"], NAMES["- Copy"]):
            (tmp_path / rename(name)).write_bytes(text)
    with pytest.warns(rl.DataWarning, match="duplicate"):
        (episode,) = demos = rl.load(tmp_path)
    assert_same_tables(episode, clean)
    assert [problem.lost for problem in demos.problems] == ["nothing"] * 8


def test_a_zip(tmp_path, parts, clean):
    with zipfile.ZipFile(tmp_path / "runs.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(f"../data\\{name}", text)
            archive.writestr(f"__MACOSX/data/._{name}", b"junk")
    (episode,) = rl.load(tmp_path, strict=True)
    assert_same_tables(episode, clean)
    assert [path.name for path in tmp_path.iterdir()] == ["runs.ZIP"]


def test_an_unfinished_gzip_keeps_what_it_has(tmp_path, parts):
    (tmp_path / "ntt_demo_1_1_0001.jsonl.gz").write_bytes(
        gzip.compress(b"".join(parts.values()))[:-3000]
    )
    with pytest.warns(rl.DataWarning, match="unfinished"):
        assert 100 < len(rl.load(tmp_path)[0].steps) < 200


def test_text_that_is_not_utf_8_keeps_its_rows_and_is_named(tmp_path):
    (tmp_path / "ntt_demo_1_1_0001.jsonl").write_bytes(row(0, wep="épée").encode("cp1252"))
    with pytest.warns(rl.DataWarning, match="0001.jsonl.*not UTF-8.*Save the file as UTF-8"):
        assert rl.load(tmp_path)[0].steps.loc[0, "weapon"] == "?p?e"


def test_a_folder_that_mixes_games(tmp_path, cases):
    for source in ("ntt/chunked", "battle", "altitude"):
        shutil.copytree(cases / source, tmp_path, dirs_exist_ok=True)
    shutil.copytree(rl.sample("xenon"), tmp_path, dirs_exist_ok=True)
    with pytest.warns(rl.DataWarning, match="unfinished"):
        counts = rl.load(tmp_path).summary()["game"].value_counts().to_dict()
    assert counts == {"altitude": 2, "battle": 2, "xenon": 2, "ntt": 1}
    assert len(rl.load(tmp_path, game="ntt", strict=True)) == 1


def test_deep_nesting_loses_only_its_line(tmp_path):
    with pytest.warns(rl.DataWarning, match="nests deeper than the limit of 100"):
        (episode,) = rl.load(write(tmp_path, [row(0), row(1, wep="[" * 100_000), row(2)]))
    assert len(episode.steps) == 2


def test_an_overlong_line_is_refused(tmp_path):
    with pytest.raises(rl.FormatError, match="longer than the limit of 4 MiB"):
        rl.load(write(tmp_path, [row(0, wep="x" * limits.LINE_BYTES)]))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory with setrlimit")
@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        *(("ntt_demo_1_1_0001.jsonl", b"", filler) for filler in (b"\n", b"?\n")),
        ("battle.json", b'{"id":"a","startTime":1,"endTime":2,"events":[', b" "),
    ],
)
def test_a_gzip_bomb_is_refused_under_a_cap_on_memory_and_time(tmp_path, name, start, filler):
    member = gzip.compress(filler * (64 * limits.MIB // len(filler)))
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(start) + member * 100)
    caps = "ulimit -d 2000000 && ulimit -t 90"  # One at a time, or dash sets neither.
    capped = f"{caps} && exec '{sys.executable}' -m rltoolkit info '{tmp_path}'"
    result = subprocess.run(["sh", "-c", capped], capture_output=True, encoding="utf-8")
    assert result.returncode == 2
    assert "limit" in result.stderr
