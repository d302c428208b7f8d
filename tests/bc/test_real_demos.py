"""Other people's demonstrations in the audit, and the stand-ins' delays."""

import pytest

import rltoolkit as rl
from tests.bc import faults
from tests.benchmarks.bench_cloning import flown, recorded
from tests.third_party import cartpole, mountain_car

pytestmark = pytest.mark.slow


def suspicions(demos):
    table = rl.audit(*rl.Dataset.from_arrays(*demos, delay=0).split())
    return set(table.query("flagged and check in ('leak', 'copycat')")["check"])


def test_the_audit_on_real_demonstrations(third_party):
    assert suspicions(mountain_car(third_party)) == set()
    assert suspicions(mountain_car(third_party, with_previous_action=True)) == {"copycat"}
    assert suspicions(cartpole(third_party)) == set()


@pytest.mark.parametrize("name", faults.REAL)
def test_real_demonstrations_are_clean_until_their_states_are_late(third_party, name):
    demos = faults.REAL[name](third_party)
    assert faults.flagged("none", demos) == set()
    assert faults.flagged("state logged a step late", demos) == {"late_state"}


@pytest.mark.parametrize("delay", [0, 3, 8])
def test_the_delay_is_recovered_in_both_games_with_echo_features_present(tmp_path, delay):
    for demos in recorded(tmp_path / "arena", 15_000, delay=delay), flown(tmp_path / "air", delay):
        assert abs(rl.featurize(demos, delay="auto", omit=()).delay - delay) <= 1
