"""How nbval runs these notebooks."""

import os

import pytest

# A bar appears only when a step happens to be slow, so it cannot be compared.
os.environ["TQDM_DISABLE"] = "1"
os.environ["SELF_PLAY_STEPS"] = "8000"


def pytest_collectstart(collector):
    if collector.path.suffix == ".ipynb" and hasattr(collector, "skip_compare"):
        # Only a machine's first run says that it is compiling.
        collector.skip_compare += ("stderr",)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name.startswith("08_"):  # Its clone and round robin take minutes.
            item.add_marker("slow")
