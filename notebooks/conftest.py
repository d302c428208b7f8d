"""How nbval runs these notebooks."""

import os

import pytest

# A bar appears only when a step happens to be slow, so it cannot be compared.
os.environ["TQDM_DISABLE"] = "1"
os.environ["SHORT_RUN"] = "1"
os.environ["KITCHENS"] = "ring"


def pytest_collectstart(collector):
    if collector.path.suffix == ".ipynb" and hasattr(collector, "skip_compare"):
        # A warning names the kernel's temporary file.
        collector.skip_compare += ("stderr",)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name.startswith(("04_", "07_", "08_", "09_")):  # Each takes over a minute.
            item.add_marker("slow")
