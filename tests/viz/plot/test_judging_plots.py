import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit import plot
from rltoolkit.bc.moments import worst_moments
from tests.bc.toys import compass


@pytest.fixture(scope="module")
def parts():
    return rl.Dataset.from_arrays(*compass(), heads=["$way$"], delay=0).split()


@pytest.fixture(scope="module")
def policy(parts):
    return rl.clone(*parts, epochs=6, hidden=16).policy


def test_style_draws_the_table_s_numbers(policy, parts):
    row = rl.evaluate(policy, parts[1], by="style", sample=True).iloc[0]
    for measure, ax in plot.style(policy, parts[1], sample=True).items():
        widths = [bar.get_width() for bar in ax.patches]
        assert widths == pytest.approx([row[f"player_{measure}"], row[f"policy_{measure}"]])
    own = plt.subplots()[1]
    assert plot.style(policy, parts[1], "hold", ax=own) is own
    assert (own.get_xlabel(), own.get_yticklabels()[0].get_text()) == ("steps held", r"\$way\$")
    with pytest.raises(ValueError, match="One axes holds one measure"):
        plot.style(policy, parts[1], ax=own)


def test_calibration_draws_the_full_bins(policy, parts):
    table = rl.evaluate(policy, parts[1], by="calibration").query("count >= 20")
    line = plot.calibration(policy, parts[1]).lines[0]
    np.testing.assert_allclose(line.get_xydata(), table[["confidence", "accuracy"]])


@pytest.mark.slow
def test_a_sweep_has_a_line_for_each_other_setting(parts):
    runs = rl.sweep(*parts, {"share": [1, 0.25], "hidden": [4, 8]}, seeds=[0, 1], epochs=1)
    table = rl.compare(runs).sort_values(["share", "hidden"])
    ax = plot.sweep(runs, "share")
    for line, (_, rows) in zip(ax.containers, table.groupby("hidden"), strict=True):
        np.testing.assert_allclose(line[0].get_xydata().astype(float), rows[["share", "val_loss"]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["25%", "100%"]
    ax = plot.sweep(table.assign(margin=1.0), "hidden", "margin")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["[4, 4]", "[8, 8]"]
    with pytest.raises(ValueError, match="no column 'margin'"):
        plot.sweep(runs, metric="margin")


def test_where_disagreement_is_common_the_lane_marks_only_the_worst():
    frames = np.arange(5000)
    likelihood = np.where((frames >= 500) & (frames < 505), 0.001, 0.15)
    rows = pd.DataFrame({"frame": frames, "head": "move", "likelihood": likelihood, "human": 0})
    marked = worst_moments(rows.assign(policy=frames % 10 < 5), [])
    assert (marked.query("moment == 0")["frame"].tolist(), len(marked)) == ([*range(500, 505)], 150)
