import shutil

import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Hitboxes, hitboxes
from rltoolkit.games.altitude.schema import KIND_NAMES

STATIC = '<TexturedPoly hull="!-1,4.0,0.0, 0,2,,-1,-1,"/>'
FRAMES = "".join(
    f'<Frame delayMs="{delay}"><poly hull="!-7,{length},0,0,2,-1,-1"/></Frame>'
    for delay, length in [(0, 4), (909, 5), (3000, 6)]
)


@pytest.fixture(scope="module")
def poly_src(tmp_path_factory):
    folder = tmp_path_factory.mktemp("game") / "poly_src"
    for stem in hitboxes._SOURCES:
        path = folder / hitboxes._source_path(stem)
        path.parent.mkdir(parents=True, exist_ok=True)
        animated = f"<AnimatedPoly><frames>{FRAMES}</frames></AnimatedPoly>"
        path.write_text(STATIC if path.suffix == ".poly" else animated, encoding="utf-8-sig")
    return folder


def as_lists(boxes):
    return {k: {s: c.tolist() for s, c in spins.items()} for k, spins in boxes.polygons.items()}


def test_only_planes_have_spins(poly_src):
    polygons = as_lists(Hitboxes.load(poly_src))
    assert list(polygons[0]) == [0, 90, 300]
    assert polygons[14] == polygons[33] == {None: [[4, 0], [0, 2], [-1, -1]]}


@pytest.mark.parametrize("form", ["gztar", "tar", "zip", "polys", "parent"])
def test_every_form_gives_the_same(poly_src, tmp_path, monkeypatch, form):
    expected = Hitboxes.load(poly_src)
    if form == "polys":
        source = expected.save(tmp_path / "polys")
    elif form == "parent":
        source = poly_src.parent
    else:
        source = shutil.make_archive(tmp_path / "boxes", form, poly_src)
    monkeypatch.setenv("RLTOOLKIT_ALTITUDE_HITBOXES", str(source))
    assert as_lists(Hitboxes.load()) == as_lists(expected)


def test_the_nearest_spin_is_on_the_circle(poly_src):
    boxes = Hitboxes.load(poly_src)
    assert boxes.nearest_spin("loopy", [44, 46, -50, 340, 810]).tolist() == [0, 90, 300, 0, 90]
    assert boxes.polygon("loopy", -50)[0].tolist() == [6, 0]


def test_placing_turns_then_flips_then_scales_then_moves(poly_src):
    boxes = Hitboxes.load(poly_src)
    placed = boxes.place("loopy", 100, 200, angle=90, spin=80, flip_y=True, scale=2)
    np.testing.assert_allclose(placed, [[100, 190], [96, 200], [102, 202]])
    unplaced = boxes.place(0, angle=np.nan, spin=pd.NA, flip_x=pd.NA, scale=np.nan)
    np.testing.assert_allclose(unplaced, boxes.polygon(0))


def test_simple_outlines(monkeypatch):
    monkeypatch.delenv("RLTOOLKIT_ALTITUDE_HITBOXES", raising=False)
    boxes = Hitboxes.load()
    for kind, size in [("loopy", (61, 21)), ("ball", (36, 36)), ("base", (299, 78))]:
        np.testing.assert_allclose(np.ptp(boxes.polygon(kind), axis=0), size)
    assert all(len(boxes.polygon(kind)) >= 4 for kind in [*KIND_NAMES.values(), "99"])
    with pytest.raises(ValueError, match="loopy"):
        boxes.polygon("zeppelin")


@pytest.mark.parametrize("content", [None, "<a", '<a hull="1,2,3"/>', '<a hull="1,x"/>', "<a/>"])
def test_a_missing_or_broken_file_is_named(poly_src, tmp_path, content):
    path = shutil.copytree(poly_src, tmp_path / "copy") / "map" / "goal" / "goal.poly"
    path.unlink()
    if content:
        path.write_text(content, encoding="utf-8")
    with pytest.raises(rl.FormatError, match=r"goal\.poly"):
        Hitboxes.load(tmp_path / "copy")


@pytest.mark.parametrize("name", ["polys", "polys.tar.gz", "polys.zip", "absent"])
def test_another_kind_of_file_is_refused(cases, tmp_path, name):
    if name != "absent":
        shutil.copy(cases / "altitude" / "game.pb", tmp_path / name)
    with pytest.raises(rl.FormatError, match=name):
        Hitboxes.load(tmp_path / name)


def test_the_games_own(third_party, tmp_path):
    boxes = Hitboxes.load(third_party / "altitude-hitboxes" / "poly_src.tar.gz")
    assert (len(boxes), sum(len(boxes.polygons[kind]) for kind in range(5))) == (233, 202)
    assert np.ptp(boxes.polygon("loopy"), axis=0).tolist() == [61, 21]
    assert as_lists(Hitboxes.load(boxes.save(tmp_path / "polys"))) == as_lists(boxes)
