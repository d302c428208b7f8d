"""From the sample to a pilot that flies."""

import pytest

import rltoolkit as rl

FLIGHT = "rltoolkit/Flight-v0"


def mean_return(player, episodes):
    return rl.rollout(player, FLIGHT, episodes=episodes, seed=0).summary()["return"].mean()


def test_featurize_passes_on_the_choice_of_pilots_and_the_view():
    demos = rl.load(rl.sample("altitude"))
    data = rl.featurize(demos, nick="Kestrel", on_screen=False, delay=0)
    players = [episode.table("players") for episode in demos]
    ticks = sum(table.frames_alive[table.nick == "Kestrel"].sum() for table in players)
    # The input on a plane's last tick is not known.
    assert 0.98 * ticks < len(data) <= ticks
    assert data.spec.view == {"on_screen": False}


@pytest.mark.slow
def test_a_clone_gets_most_of_the_way_to_the_script():
    train, val = rl.featurize(rl.load(rl.sample("altitude")), delay=0).split(0.2, seed=0)
    clone = rl.clone(train, val, epochs=4, seed=0).policy
    random, cloned, scripted = (mean_return(each, 60) for each in ("random", clone, "scripted"))
    assert scripted > random + 3
    assert cloned - random >= 0.7 * (scripted - random)
