"""``sample("xenon")``: two scripted traces put through the monitor."""

from collections.abc import Iterable
from pathlib import Path

from rltoolkit.games.xenon.layout import SUFFIX
from rltoolkit.games.xenon.monitoring import Row, Thresholds
from rltoolkit.games.xenon.sim.script import campaign
from rltoolkit.games.xenon.writer import CampaignWriter

_NOTE = "Synthetic: a scripted trace. No game was played, and the saves are placeholders."


def write_sample(folder: Path) -> None:
    write_run(folder / f"baseline{SUFFIX}", campaign(regressed=False))
    write_run(folder / f"candidate{SUFFIX}", campaign(regressed=True))


def write_run(folder: Path, rows: Iterable[Row]) -> None:
    writer = CampaignWriter(folder, Thresholds(), {"synthetic": True, "note": _NOTE}, _placeholder)
    for row in rows:
        writer.observe(row)
    writer.close(writer.monitor.stop_reason or "frames")


def _placeholder(path: Path) -> None:
    path.write_bytes(b"Synthetic placeholder, not a saved game.\n")
