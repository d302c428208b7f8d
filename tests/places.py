"""The repository's folders that tests read."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CASES, DATA = ROOT / "tests" / "cases", ROOT / "data"
