"""The index tells the truth after files are copied, moved, packed, damaged and deleted."""

import gzip
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

import rltoolkit as rl
from rltoolkit._files.listing import list_files
from rltoolkit.cli import main
from rltoolkit.games.battle import Battle
from rltoolkit.games.xenon import Xenon
from rltoolkit.index import writing
from rltoolkit.index.index import current_id
from rltoolkit.index.updating import Added
from rltoolkit.web.app import create_app
from tests.games.ntt.lines import row
from tests.index.contents import assert_same_contents

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


@pytest.fixture
def index(tmp_path):
    return rl.Index(tmp_path / "index.duckdb")


@pytest.fixture
def folder(cases, tmp_path):
    """Two battles."""
    return shutil.copytree(cases / "battle", tmp_path / "archive")


def names(index, table="replays", column="path"):
    return sorted(Path(path).name for path in index.sql(f"FROM {table}")[column])


def id_of(index, name):
    return index.sql("FROM replays WHERE name = ?", [name]).replay.item()


def assert_as_if_fresh(index, folder):
    fresh = rl.Index(index.path.with_name("fresh.duckdb"))
    fresh.path.unlink(missing_ok=True)
    fresh.add(folder)
    assert_same_contents(index, fresh)


def test_a_match_counts_once_however_many_copies_it_has(cases, index, tmp_path):
    match = Path(shutil.copy(cases / "altitude" / "game.pb", tmp_path / "m.pb"))
    index.add(match)
    first, alone = id_of(index, "m"), index.sql("FROM player_stats ORDER BY player")
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.write(match, "2019/x.pb")
    assert index.add(tmp_path / "old.zip") == Added(problems=1)
    os.link(match, tmp_path / "a.pb")
    index.add(tmp_path / "a.pb")
    assert (names(index), names(index, "errors")) == (["a.pb"], ["m.pb", "x.pb"])
    assert index.sql("FROM player_stats ORDER BY player").equals(alone)
    assert index.add(tmp_path) == Added(skipped=3)
    match.unlink(), (tmp_path / "a.pb").unlink()
    index.prune()
    assert (index.load(first).name, names(index, "errors")) == ("x", [])


@pytest.mark.slow
@pytest.mark.parametrize("prune_first", [False, True])
def test_links_outlast_moves_and_growth(folder, index, prune_first):
    index.add(folder)
    old, client = id_of(index, "b-17"), create_app(index).test_client()
    for name in "second", "third":
        folder = folder.rename(folder.with_name(name))
        if prune_first:
            assert index.prune() == 2
            assert client.get(f"/replays/{old}").status_code == 404
        index.add(folder)
        assert (names(index), names(index, "errors")) == (["b-17.json", "b-18.json"], [])
        assert str(folder) in client.get(f"/replays/{old}").text
    assert client.get(f"/replays/{old}/viewer").status_code == 200
    with (folder / "b-17.json").open("ab") as grown:
        grown.write(b"\n")
    index.add(folder)
    assert index.load(old).name == "b-17"


def test_a_link_never_leads_to_what_overwrote_a_copy(folder, index):
    shutil.copy(folder / "b-17.json", folder / "latest.json")
    index.add(folder)
    old = id_of(index, "b-17")
    (folder / "b-17.json").unlink()
    (folder / "b-18.json").replace(folder / "latest.json")
    index.add(folder), index.prune()
    with pytest.raises(KeyError, match="no replay"):
        index.load(old)


@pytest.mark.slow
def test_a_link_follows_its_match_and_never_its_path(cases, folder, index):
    game, client = (cases / "altitude/game.pb").read_bytes(), create_app(index).test_client()
    (folder / "a.pb").write_bytes(game)
    index.add(folder)
    link = id_of(index, "a")
    (folder / "a.pb").rename(folder / "b.pb")
    shutil.copy(cases / "altitude/quirks.pb", folder / "a.pb")
    with pytest.raises(rl.FormatError, match="no longer gives"):
        index.load(link)
    index.add(folder)
    assert (id_of(index, "b"), index.load(link).frames) == (link, 300)
    (folder / "b.pb").write_bytes(game[: len(game) // 2])
    assert index.load(link).name == "b"
    index.add(folder)
    assert 0 < index.load(link).frames < 300 and client.get(f"/replays/{link}").status_code == 200
    (folder / "b.pb").unlink()
    assert index.add(folder) == Added(skipped=3, forgotten=1)
    assert client.get(f"/replays/{link}").status_code == 404
    assert_as_if_fresh(index, folder)


@pytest.mark.slow
def test_links_outlast_lost_files_and_swapped_names(cases, index, tmp_path):
    folder = shutil.copytree(rl.sample("xenon"), tmp_path / "archive")
    shutil.copytree(cases / "ntt/chunked", folder / "run")
    index.add(folder)
    links = index.sql("FROM replays ORDER BY name").replay
    frames = [index.load(link).frames for link in links]
    min((folder / "run").iterdir()).unlink()
    shutil.rmtree(folder / "baseline.validation")
    (folder / "candidate.validation").rename(folder / "baseline.validation")
    (folder / "baseline.validation/manifest.json").unlink()
    index.add(folder)
    assert current_id(index, links[0]) is None
    assert [index.load(link).frames for link in links[1:]] == [frames[1], 140]


def test_a_link_outlasts_other_options(index, tmp_path):
    run = rl.sample("xenon") / "baseline.validation"
    index.add(run)
    link = id_of(index, "baseline")
    index.add(run, game=Xenon(columns=["x", "score"]))
    assert id_of(index, "baseline") != link and index.load(link).name == "baseline"


def test_adding_a_folder_makes_the_index_true_for_it_alone(cases, folder, index, tmp_path):
    elsewhere = Path(shutil.copy(cases / "altitude/game.pb", tmp_path))
    shutil.copy(folder / "b-17.json", folder / "spare.json")
    index.add([folder, elsewhere])
    (folder / "b-17.json").unlink(), (folder / "b-18.json").write_text("{}", "utf-8")
    elsewhere.unlink()
    assert index.add(folder).forgotten == 1
    assert (names(index), names(index, "errors")) == (["game.pb", "spare.json"], [])


def test_an_unplugged_folder_forgets_nothing(cases, folder, index, tmp_path):
    game, drive = (cases / "altitude/game.pb").read_bytes(), tmp_path / "drive"
    drive.mkdir()
    (drive / "whole.pb").write_bytes(game)
    (folder / "cut.pb").write_bytes(game[: len(game) // 2])
    index.add([folder, drive])
    drive.rename(tmp_path / "away")
    for _ in "missing", "an empty mount point":
        with pytest.raises(rl.FormatError):
            index.add(drive)
        index.add(folder)
        assert names(index) == ["b-17.json", "b-18.json", "whole.pb"]
        drive.mkdir(exist_ok=True)


def test_pruning_alone_notices_damage_and_a_file_taken_out_of_its_zip(cases, folder, index):
    def pack(*members):
        with zipfile.ZipFile(folder / "old.zip", "w") as archive:
            for name in members:
                archive.write(cases / "altitude" / name, name)

    pack("game.pb", "quirks.pb")
    index.add(folder)
    pack("quirks.pb")
    (folder / "b-17.json").write_bytes(b'{"id":')
    page = create_app(index).test_client().get(f"/replays/{id_of(index, 'b-17')}/viewer")
    assert "JSON is broken" in page.text
    with pytest.warns(rl.DataWarning, match=r"1 problem .*b-17\.json"):
        assert index.prune() == 2
    assert (names(index), names(index, "errors")) == (["b-18.json", "quirks.pb"], ["b-17.json"])
    assert_as_if_fresh(index, folder)


def test_a_duplicate_is_reported_for_as_long_as_it_is_there(folder, index):
    index.add(folder)
    copy = Path(shutil.copy(folder / "b-17.json", folder / "b-17 (1).json"))
    index.add(folder)
    assert names(index, "errors", "file") == [copy.name]
    copy.unlink()
    assert (index.prune(), names(index, "errors")) == (0, [])
    shutil.copy(folder / "b-17.json", copy)
    index.add(folder)
    (folder / "b-17.json").unlink()
    index.prune()
    assert (names(index), names(index, "errors")) == ([copy.name, "b-18.json"], [])


def test_pruning_never_reads_a_file_with_other_options_than_it_was_given(folder, index):
    game = Battle(keys={"winner": "nobody"})
    index.add(folder, game=game)
    os.utime(folder / "b-17.json", (0, 0))
    assert (index.prune(), index.prune(), names(index)) == (1, 0, ["b-18.json"])
    assert "Add it to the index again" in index.sql("FROM errors").remedy.item()
    assert index.add(folder, game=game) == Added(replays=1, skipped=1)
    assert names(index, "errors") == []


@pytest.mark.parametrize("emptied", [False, True])
def test_the_command_prunes_a_folder_that_is_empty_or_gone(cases, folder, index, emptied, capsys):
    index.add(folder)
    shutil.rmtree(folder)
    if emptied:
        folder.mkdir()
    command = ["index", str(folder), "--index", str(index.path), "--prune"]
    assert main(command) == 0
    assert "2 forgotten" in capsys.readouterr().out
    assert main(command) == 2  # Now it can only be a mistake.


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_whose_name_is_not_utf_8(folder, index):
    folder = folder.rename(folder.with_name(os.fsdecode(b"caf\xe9")))
    index.add(folder)
    assert (index.prune(), index.add(folder)) == (0, Added(skipped=2))
    assert index.load(id_of(index, "b-17")).name == "b-17"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it caps the size of files with setrlimit")
def test_a_disk_that_fills_leaves_a_path_that_works_later(folder, index):
    code = """if True:
        import resource, sys, rltoolkit as rl
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        rl.Index(sys.argv[1]).add(sys.argv[2])
    """
    command = [sys.executable, "-c", code, index.path, folder]
    failed = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "Free some space" in failed.stderr
    assert {path.name for path in index.path.parent.iterdir()} <= {"archive", "index.duckdb.lock"}
    assert index.add(folder).replays == 2


def part(number, run):
    frames = range(40 * number, 40 * number + 40)
    return "".join(f"{row(frame, x=frame + 1000 * run)}\n" for frame in frames).encode()


class Shuffler:
    """Does to a folder what people do."""

    def __init__(self, cases, folder, seed):
        self.folder, self.random, self.clock = folder, random.Random(seed), 10**9
        self.contents = {
            ".json": [(cases / "battle" / f"b-{n}.json").read_bytes() for n in (17, 18)],
            ".pb": [(cases / "altitude" / f"{n}.pb").read_bytes() for n in ("game", "quirks")],
            **{f"_part{n}.jsonl": [part(n, run) for run in range(2)] for n in range(2)},
        }
        self.write(folder / "kept.jsonl", f"{row(0, x=99)}\n".encode())
        self.write(folder / "README.md", b"Mine.")

    def write(self, path, content):
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        self.clock += 1
        os.utime(path, (self.clock, self.clock))

    def place(self, ending):
        name = self.random.choice(["a", "b", "x/a", "x/c", "y/a"])
        stem, dot, extension = (name + ending).partition(".")
        return self.folder / f"{stem}{self.random.choice(['', '', ' (1)'])}{dot}{extension}"

    def step(self):
        found = [*self.folder.glob("*.*"), *self.folder.glob("[xy]/*.*")]
        files = sorted(path for path in found if path.stem not in ("kept", "README"))
        act = self.random.choice(
            ["add", "add", "copy", "move", "pack", "damage", "delete", "cut", "export"]
        )
        if act == "add" or not files:
            ending = self.random.choice(list(self.contents))
            return self.write(self.place(ending), self.random.choice(self.contents[ending]))
        path = self.random.choice(files)
        content = path.read_bytes()
        ending = path.name[1:].replace(" (1)", "")
        if act in ("move", "delete") or (act == "pack" and self.random.random() < 0.5):
            path.unlink()
        if act in ("copy", "move"):
            self.write(self.place(ending), content)
        elif act == "cut":
            self.write(
                self.place(ending), content[: len(content) * self.random.randint(5, 9) // 10]
            )
        elif act == "export":
            shutil.rmtree(tables := self.folder / self.random.choice("tz"), ignore_errors=True)
            with suppress(rl.FormatError):
                rl.convert(rl.load(path), tables, to="parquet")
        elif act == "damage":
            cut = self.random.choice([0, 9, len(content) // 2])
            self.write(path, self.random.choice([content[:cut], bytes(cut) + content[cut:]]))
        elif act == "pack" and path.suffix == ".jsonl" and self.random.random() < 0.5:
            self.write(self.place(f"{ending}.gz"), gzip.compress(content))
        elif act == "pack":
            others = [p for p in self.random.choices(files, k=2) if p.exists()]
            members = {p.name: p.read_bytes() for p in others} | {path.name: content}
            with zipfile.ZipFile(self.folder.parent / "packing", "w") as archive:
                for name, packed in members.items():
                    archive.writestr(name, packed)
            self.write(self.place(".zip"), Path(archive.filename).read_bytes())


def run_of(path):
    """The parts of an NTT run are listed under the first of them."""
    return re.sub(r"_part\d( \(1\))?\.jsonl(\.gz)?$", "", str(path))


def happenings(episode):
    table = episode.steps[["frame", "x"]] if episode.game == "ntt" else episode.events
    return set(table.iloc[:, :2].itertuples(False))


def check_a_history(cases, tmp_path, seed, rounds):
    folder, index = tmp_path / "archive", rl.Index(tmp_path / "index.duckdb")
    shuffler, linked = Shuffler(cases, folder, seed), {}
    index.add(folder)
    for _ in range(rounds):
        for _ in range(shuffler.random.randint(1, 6)):
            shuffler.step()
        if shuffler.random.random() < 0.3:
            index.prune()
        index.add(folder)
        assert_as_if_fresh(index, folder)
        replays = index.sql("FROM replays")
        assert replays.frames.sum() == rl.load(folder).summary().frames.sum()
        told = {*index.sql("FROM errors").file, *replays.path}
        runs = {run_of(path) for path in told}
        untold = [file.name for file in list_files(folder).files if run_of(file) not in runs]
        assert [name for name in untold if not name.endswith(".parquet")] == ["README.md"]
        for replay, events in linked.items():
            with suppress(
                KeyError
            ):  # Whatever it leads to is what it named, or another part of that.
                fewer, more = sorted([events, happenings(index.load(replay))], key=len)
                assert fewer <= more or not dict(fewer).keys() & dict(more).keys()
        linked |= {replay: happenings(index.load(replay)) for replay in replays.replay}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "batch", "rounds"), [(0, 256, 3), (1, 3, 2)])
def test_after_any_history_an_updated_index_equals_a_fresh_one(
    cases, tmp_path, monkeypatch, seed, batch, rounds
):
    monkeypatch.setattr(writing, "_BATCH_RECORDINGS", batch)
    check_a_history(cases, tmp_path, seed, rounds)
