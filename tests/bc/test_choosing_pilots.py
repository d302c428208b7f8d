"""Whose play is learned from, scored and rewarded."""

import warnings

import gymnasium
import pytest

import rltoolkit as rl
from rltoolkit.bc.evaluation.breakdowns import players_of
from tests.places import DATA

pytestmark = pytest.mark.filterwarnings("ignore:The policy was trained on")


@pytest.fixture(scope="module")
def demos():
    return rl.load(DATA / "altitude")


@pytest.fixture(scope="module")
def nicks(demos):
    return demos[0].table("players")["nick"].tolist()


@pytest.fixture(scope="module")
def policy(demos, nicks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    rl.clone(*rl.featurize(demos, nick=nicks[1], delay=0).split(), epochs=1, hidden=8).policy.save(
        folder
    )
    return rl.load_policy(folder)


def test_the_choice_stays_with_the_policy_and_can_be_overridden(policy, demos, nicks):
    assert len(rl.featurize(demos, like=policy)) == len(rl.featurize(demos, nick=nicks[1], delay=0))
    assert rl.evaluate(policy, demos, by="actor").index.tolist() == [nicks[1]]
    assert rl.evaluate(policy, demos, by="actor", nick=nicks[2]).index.tolist() == [nicks[2]]
    everyone = rl.evaluate(policy, demos, by="actor", nick=None)
    assert everyone.index.tolist() == nicks
    assert everyone["examples"].sum() == len(rl.featurize(demos, delay=0))
    assert everyone.loc[nicks[1], "nll"] == pytest.approx(rl.evaluate(policy, demos)["nll"].sum())
    assert policy.predict(demos[0])["actor"].nunique() == 4


def test_it_survives_storing_and_joining_datasets(demos, nicks, tmp_path):
    first, second = (
        rl.featurize(demos, nick={nicks[0]}, to=tmp_path / "a", delay=0),
        rl.featurize(demos, nick=nicks[1], delay=0),
    )
    assert (first + second).spec.options == {"nick": nicks[:2]}
    assert (first + rl.featurize(demos, delay=0)).spec.options == {}
    assert players_of(first + second).unique().tolist() == nicks[:2]


def test_where_that_pilot_never_flew_everyone_is_scored_and_it_says_so(policy):
    played = rl.rollout("scripted", gymnasium.make("rltoolkit/Flight-v0", ticks=90), episodes=1)
    with pytest.warns(rl.DataWarning, match="Nobody here has nick=.*that choice was dropped"):
        assert len(rl.featurize(played, like=policy).steps["actor"].unique()) == 4


def test_style_in_rollouts_is_the_agent_s_alone(policy, demos):
    env = gymnasium.make("rltoolkit/Flight-v0", ticks=200)
    played = rl.rollout("random", env, episodes=1)
    with warnings.catch_warnings(action="error"):
        style = rl.evaluate(policy, demos, by="style", played=played)
    assert style.loc["turn", "policy_changes"] == pytest.approx(20, abs=3)


def test_an_unknown_nick_lists_the_near_ones(demos, nicks):
    typo = nicks[2].lower()[:-1]
    with pytest.raises(ValueError, match=f"nick '{typo}'; the nearest are '{nicks[2]}'"):
        rl.featurize(demos, nick=typo, delay=0)
    with pytest.warns(rl.DataWarning, match=f"the nearest are '{nicks[2]}'"):
        assert rl.featurize(demos, nick=[nicks[0], typo], delay=0).steps["actor"].nunique() == 1


def test_an_actor_s_own_return(demos):
    data = rl.featurize(demos, delay=0)
    own = demos[0].steps.groupby("actor")["reward"].sum()
    assert data.steps.groupby("actor")["actor_return"].first().to_dict() == own.to_dict()
    assert own.nunique() > 1
    assert set(data.filter("actor_return > 0").steps["actor"]) == set(own.index[own > 0])
