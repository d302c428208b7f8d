"""`convert`: episodes as files for other tools."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.game import resolve
from rltoolkit.loading.parquet import write_parquet
from rltoolkit.loading.registry import NPZ_CONVERTER


def convert(
    episodes: Iterable[Episode],
    folder: StrPath,
    *,
    to: Literal["npz", "parquet"] = "npz",
    delay: int = 0,
    policy_play: bool = False,
) -> list[Path]:
    """Write each episode under ``folder``, and return their paths.

    Args:
        to: ``"npz"`` writes NTT examples with the original converter's keys and action sizes,
            which `Dataset.load` opens; converting again replaces them. ``"parquet"`` writes every
            table of any game into a new folder, which `load` opens.
        delay: for ``"npz"``, the steps from a state to its input.
        policy_play: for ``"npz"``, also write the steps that are marked as a policy's play.
    """
    if to == "npz":
        return resolve(f"{NPZ_CONVERTER}:write_npz")(episodes, folder, delay, policy_play)
    if to != "parquet" or delay:
        raise ValueError("to is 'npz' or 'parquet', and only 'npz' takes a delay.")
    return write_parquet(episodes, folder)
