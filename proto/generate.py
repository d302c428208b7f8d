"""Compile this folder into the descriptor set that the package ships: python proto/generate.py"""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
SHIPPED = FOLDER.parent / "rltoolkit" / "games" / "altitude" / "schema.binpb"


def generate(target: Path) -> None:
    protoc = shutil.which("protoc")
    if protoc is None:
        sys.exit("protoc was not found. It comes with the environment in environment.yml.")
    sources = sorted(source.name for source in FOLDER.glob("*.proto"))
    command = [protoc, "--include_imports", f"--descriptor_set_out={target.resolve()}", *sources]
    subprocess.run(command, cwd=FOLDER, check=True)


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else SHIPPED)
