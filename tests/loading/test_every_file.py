"""Every file that might be a recording is loaded or listed, and each recording is loaded once."""

import bz2
import gzip
import io
import lzma
import pickle
import shutil
import tarfile
import warnings
import zipfile
import zlib
from functools import partial
from pathlib import Path

import pytest

import rltoolkit as rl
from rltoolkit import limits
from rltoolkit._files import content
from rltoolkit._files.listing import list_files
from rltoolkit._files.memory import MemoryFile
from rltoolkit.cli import main
from tests.games.ntt.lines import row, write

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
RUN = "".join(f"{row(frame, x=frame)}\n" for frame in range(30)).encode()


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, held in members.items():
            archive.writestr(name.replace("_", "."), held)
    return packed.getvalue()


def tarred(**members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, held in members.items():
            entry = tarfile.TarInfo(f"./in/{name.replace('_', '.')}")
            entry.size = len(held)
            archive.addfile(entry, io.BytesIO(held))
    return packed.getvalue()


@pytest.fixture
def folder(tmp_path):
    """It holds one sound recording, of two frames."""
    return write(tmp_path / "all", [row(0), row(1)], "a.jsonl").parent


def link(path, target):
    try:
        path.symlink_to(target)
    except OSError:
        pytest.skip("Windows lets few users make links")


TAR = tarred(run_jsonl=RUN)
PACKED = {
    "run.jsonl.xz": lzma.compress(RUN[:999]) + lzma.compress(RUN[999:]),
    "run.JSONL.BZ2": bz2.compress(RUN[:999]) + bz2.compress(RUN[999:]),
    "runs.tar": TAR,
    "runs.tgz": gzip.compress(TAR),
    "runs.tar.xz": lzma.compress(TAR),
    "runs (1).tar.bz2": bz2.compress(TAR),
    "runs.zip": zipped(run_jsonl=RUN),
    "runs.zip.gz": gzip.compress(zipped(run_jsonl=RUN)),
    "runs.tar.gz": gzip.compress(tarred(run_jsonl_gz=gzip.compress(RUN))),
}


@pytest.mark.parametrize("name", PACKED)
def test_common_packings_are_read_and_known_as_copies(folder, name):
    (folder / name).write_bytes(PACKED[name])
    assert rl.load(folder, strict=True)[1].steps.x.tolist() == list(range(30))
    (sent,) = pickle.loads(pickle.dumps(list_files(folder / name).files))  # As to a worker.
    with sent.open() as stream:
        assert len(stream.read()) == sent.size
    (folder / "b.jsonl").write_bytes(RUN)
    demos = rl.load(folder)
    assert [episode.name for episode in demos] == ["a", "b"]
    assert [(p.place, p.lost) for p in demos.problems] == [("content", "nothing")]


TWO = tarred(first_jsonl=RUN, second_jsonl=RUN[:-1])
SECOND_HEADER = TWO.index(b"./in/second")
LISTED = {
    "runs.7z": (b"7z", "packing is not read"),
    "run.jsonl.zst": (b"(\xb5/\xfd", "packing is not read"),
    "runs.zip.crdownload": (b"PK", "ends in .crdownload"),
    "run.jsonl.bak": (RUN, "ends in .bak"),
    "match.gz": (gzip.compress(b"?"), "not a recording"),
    "other.ndjson": (b"{}", "not a recording"),
    "cut.jsonl.xz": (lzma.compress(RUN)[:-8], "xz stream is unfinished"),
    "tail.jsonl.bz2": (bz2.compress(RUN) + b"more than that", "bzip2 data is corrupt"),
    "junk.tar": (b"junk" * 200, "header"),
    "empty.tgz": (b"", "empty"),
    "cut at a header.tar": (TWO[:SECOND_HEADER], "the tar is cut short"),
    "cut in a file.tar": (TWO[: SECOND_HEADER + 600], "the tar is cut short"),
    "bad header.tar": (TWO.replace(b"./in/second", b"./in/secont"), "damaged"),
    "joined.tar": (TAR + TAR, "joined to another"),
    "cut.tar.gz": (gzip.compress(TAR)[:-9], "gzip stream is unfinished"),
    "twice.zip": (zipped(**{"run_jsonl": RUN, "/run_jsonl": RUN}), "this name twice"),
    "outer.zip": (zipped(inner_zip=zipped(run_jsonl=RUN)), "archive inside another"),
    "cut.json": (b'{"id":"b-1', "JSON is broken"),
    "zeroed.json": (bytes(64) + b'ype":"TURN_START"}]}', "JSON is broken"),
    "empty.json": (b"", "it is empty"),
}


@pytest.mark.parametrize("game", [None, "ntt"])
def test_what_cannot_be_read_is_listed(folder, game):
    for name, (held, _) in LISTED.items():
        (folder / name).write_bytes(held)
    problems = rl.load(folder, game=game).problems
    for name, (_, words) in LISTED.items():
        assert any(name in p.file and words in p.what for p in problems), name


def test_what_is_plainly_no_recording_is_passed_over(folder):
    plain = {"README.md": "hi", "a.json": '{"a": 1}', "schema.pb.go": "", "notes.txt.gz": ""}
    for name, text in (plain | {"settings.json": '{\n // mine\n "a": 1}'}).items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "source.zip").write_bytes(zipped(main_c=b"int main;"))
    assert len(rl.load(folder, strict=True)) == 1


def test_a_file_that_may_not_be_read_is_listed(cases, folder, monkeypatch):
    shutil.copy(cases / "battle" / "b-17.json", folder)
    opened = rl.File.open

    def open_or_refuse(file):
        if file.name == "b-17.json":
            raise PermissionError(13, "Permission denied")
        return opened(file)

    monkeypatch.setattr(rl.File, "open", open_or_refuse)
    with pytest.raises(rl.FormatError, match=r"b-17\.json.*Permission denied"):
        rl.load(folder, strict=True)


def test_bad_links_are_listed_and_end_nothing(folder):
    link(folder / "0 loop", folder / "0 loop")
    link(folder / "0 gone.jsonl", folder / "nowhere")
    link(folder / "0 up", folder)
    write(folder / "z", [row(0)])
    link(folder / "0 shortcut", folder / "z")
    demos = rl.load(folder)
    assert [Path(episode.files[0]).parent.name for episode in demos] == ["all", "z"]
    assert [Path(p.file).name for p in demos.problems] == ["0 gone.jsonl", "0 loop"]
    with pytest.raises(rl.FormatError, match="link cannot be followed"):
        rl.load(folder / "0 gone.jsonl")


@pytest.mark.parametrize(("limit", "value"), [("UNPACKED_BYTES", 5000), ("ARCHIVE_FILES", 1)])
def test_an_archive_past_a_limit_is_listed(folder, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    (folder / "two.tgz").write_bytes(gzip.compress(TWO))
    (problem,) = rl.load(folder).problems
    assert "than the limit" in problem.what and "Unpack it" in problem.remedy


@pytest.mark.parametrize(
    ("pack", "inflater"),
    [(gzip.compress, partial(zlib.decompressobj, 31)), (lzma.compress, lzma.LZMADecompressor)],
)
def test_a_packed_file_cut_anywhere_gives_all_that_it_holds(monkeypatch, pack, inflater):
    monkeypatch.setattr(content, "_COMPRESSED_PIECE_BYTES", 7)
    monkeypatch.setattr(content, "_CHUNK_BYTES", 50)
    first, second = pack(RUN[:99]) + bytes(9), pack(RUN)
    for end in range(1, len(second) + 1):
        problems = []
        read = content.read_bytes(MemoryFile("cut", first + second[:end]), problems)
        assert read == RUN[:99] + inflater().decompress(second[:end])
        assert ["unfinished" in p.what for p in problems] == [True] * (end < len(second))


def test_a_zip_beside_its_extraction_is_read_once(cases, tmp_path):
    folder = shutil.copytree(cases / "ntt/chunked", tmp_path / "runs")
    shutil.copy(cases / "altitude/game.pb", folder)
    shutil.make_archive(tmp_path / "runs", "zip", folder)
    (tmp_path / "z.pb").write_bytes(gzip.decompress((folder / "game.pb").read_bytes()))
    with pytest.warns(rl.DataWarning, match="3 problems.*is a duplicate of the recording at"):
        demos = rl.load(tmp_path)
    assert [Path(episode.files[0]).parent for episode in demos] == [folder, folder]
    assert len(rl.featurize(rl.scan(tmp_path, game="ntt"), delay=0)) == len(
        rl.featurize(demos[1], delay=0)
    )


def test_escapes_in_keys_and_names_never_reach_the_terminal(folder, capsys):
    (folder / "b.zip").write_bytes(zipped(**{"\x1b]0;title\x07_jsonl": b"?"}))
    write(folder, [row(0).replace('"hard"', '"\x1b[2J"')], "c.jsonl")
    warnings.simplefilter("always")
    for arguments in [folder], [folder, "--strict"], [folder / "c.jsonl"], [folder / "\x1b[2J"]:
        main(["info", *map(str, arguments)])
        printed = capsys.readouterr()
        assert "\\x1b" in printed.err and "\x1b" not in printed.out + printed.err
    with pytest.warns(rl.DataWarning, match=r"\\x1b\]0;title\\x07"):
        rl.load(folder)
