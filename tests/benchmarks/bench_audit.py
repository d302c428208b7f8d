"""Faults planted in the real datasets, against those that the audit finds.

Each of `faults.FAULTS` is planted in each dataset, with three splits. It is found if the check that
it calls for is flagged. A false alarm is a flag on the sound data, or beside a fault, from a check
that the fault gives no cause for.
"""

import os
from pathlib import Path

from tests.bc import faults
from tests.benchmarks.measure import Figure

SEEDS = (0, 1, 2)


def run(scratch):
    if not (folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA")):
        return
    datasets = {name: load(Path(folder)) for name, load in faults.REAL.items()}
    for fault, (_, expected, excused) in faults.FAULTS.items():
        found, alarms = {}, []
        for name, demos in datasets.items():
            flags = [faults.flagged(fault, demos, seed) for seed in SEEDS]
            found[name] = sum(expected in each if expected else not each for each in flags)
            alarms += [f"{name} {check}" for each in flags for check in each - {expected, *excused}]
        detail = f"of {len(SEEDS)}: {found}; false alarms: {sorted(alarms) or 'none'}"
        yield Figure(fault, sum(found.values()), len(SEEDS) * len(found), "audits", detail=detail)
