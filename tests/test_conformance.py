"""What every game must do, checked on its sample and on the small example under data/.

One of the games is defined outside the package.
"""

import json
import pickle
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.episode import REQUIRED_COLUMNS
from rltoolkit.loading.registry import known_games
from tests.comparing import assert_same_tables
from tests.paddle import PADDLE
from tests.places import DATA


@pytest.fixture(scope="module", params=[*known_games(), PADDLE], ids=lambda game: game.name)
def game(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rltoolkit.loading.registry._registered", {})
        yield rl.register(PADDLE) if request.param is PADDLE else request.param


@pytest.fixture(scope="module")
def example(game):
    return rl.sample(game) if game is PADDLE else DATA / game.name


@pytest.fixture(scope="module")
def demos(game, example):
    return rl.load(rl.sample(game), strict=True)[:2] + rl.load(example, strict=True)


def says_it_is_synthetic(episode):
    """By what the game wrote. The sample's folder is named by the package, so it is no proof."""
    return "synthetic" in f"{episode.name} {episode.meta}".lower()


def test_the_game_is_detected_and_its_samples_say_that_they_are_synthetic(game, demos):
    assert {episode.game for episode in demos} == {game.name}
    assert len(demos.summary()) == len(demos) > 2
    assert [episode for episode in demos if not says_it_is_synthetic(episode)] == []


def test_a_sample_that_does_not_say_so_is_caught():
    def write(folder):
        shutil.copy(rl.sample(PADDLE) / "synthetic_0.csv", folder / "match.csv")

    (episode,) = rl.load(rl.sample(replace(PADDLE, sample=write)), game=PADDLE)
    assert not says_it_is_synthetic(episode)


def test_tables_keep_the_contract(demos):
    for episode in demos:
        for name, columns in REQUIRED_COLUMNS.items():
            table = episode.table(name)
            assert set(columns) <= set(table.columns)
            assert pd.api.types.is_integer_dtype(table["frame"])
            assert (
                table["frame"]
                .between(episode.first_frame, episode.first_frame + episode.frames - 1)
                .all()
            )
        steps = episode.steps
        assert not steps[steps["duration"] > 0].duplicated(["frame", "actor"]).any()
        assert (steps["duration"] >= 0).all()
        if episode.entities["x"].notna().any():
            assert {"x", "y", "health"} <= set(steps.columns)
        assert json.loads(json.dumps(episode.meta, allow_nan=False)) == episode.meta
        assert episode.name in repr(episode)
        assert episode._repr_html_().startswith("<table>")


def test_scan_a_zip_and_an_explicit_game_give_what_load_does(game, example, tmp_path):
    folder = example
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    loaded = rl.load(folder)
    zipped = shutil.make_archive(tmp_path / "all", "zip", folder)
    for others in (
        rl.scan(folder),
        rl.load(zipped),
        rl.load(folder, game=pickle.loads(pickle.dumps(game))),
    ):
        for episode, other in zip(loaded, others, strict=True):
            assert other.name == episode.name
            pd.testing.assert_frame_equal(episode.steps, other.steps)
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1], lambda _: b""]
)
def test_damage_is_a_problem_or_a_format_error(game, example, tmp_path, damage):
    shutil.copytree(example, tmp_path / "copy")
    for path in tmp_path.rglob("*.*"):
        if path.is_file():
            path.write_bytes(damage(path.read_bytes()))
    try:
        problems = rl.load(tmp_path, game=game).problems
    except rl.FormatError as error:
        problems = [error.as_problem()]
    assert problems
    for problem in problems:
        assert str(tmp_path) in problem.file
        assert problem.place
        assert problem.remedy
        assert "reader failed" not in problem.what


def test_episodes_survive_parquet(game, demos, tmp_path):
    demos = demos[2:] if game is PADDLE else demos[1:]  # Its example is its sample.
    rl.convert(demos, tmp_path, to="parquet")
    for episode, back in zip(demos, rl.load(tmp_path, game=game, strict=True), strict=True):
        assert (back.game, back.name, back.meta) == (episode.game, episode.name, episode.meta)
        assert_same_tables(episode, back)


def test_every_episode_replays(demos, tmp_path):
    widget = rl.replay(demos[-1])
    widget.to_html(tmp_path / "page.html")
    assert widget.frame == demos[-1].first_frame
    assert (tmp_path / "page.html").stat().st_size > 1000


def test_every_episode_is_indexed_and_found_again(example, tmp_path):
    index = rl.Index(tmp_path)
    assert index.add(example).problems == 0
    replays = index.sql("SELECT replay, name FROM replays")
    assert sorted(replays["name"]) == sorted(episode.name for episode in rl.load(example))
    assert index.load(replays["replay"][0]).name == replays["name"][0]


def test_features_train_or_are_refused_clearly(game, demos):
    if game.features is None:
        with pytest.raises(ValueError, match="no features"):
            rl.featurize(demos, delay=0)
        return
    data = rl.featurize(demos[:2], omit=(), delay=0)
    observations, actions = data.arrays()
    assert observations.shape == (len(data), len(set(data.spec.names)))
    assert np.isfinite(observations).all()
    assert (actions < [head.size for head in data.spec.heads]).all()
    if any(group.mirror for group in data.spec.groups):
        with warnings.catch_warnings(action="error"):
            assert len(data.mirror()) == 2 * len(data)
    train, val = data.split()
    assert set(train.episodes["name"]).isdisjoint(val.episodes["name"])
    scores = rl.evaluate(rl.clone(train, val, epochs=1, hidden=8).policy, val)
    assert scores.index.tolist() == [head.name for head in data.spec.heads]
    assert scores["accuracy"].between(0, 1).all()
