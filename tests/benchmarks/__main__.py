"""Run the benchmarks, each in a process of its own: python -m tests.benchmarks [NAME ...]"""

import argparse
import importlib
import multiprocessing
import sys
import tempfile
from pathlib import Path

NAMES = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))


def report(name, scratch):
    scratch.mkdir(parents=True, exist_ok=True)
    missed = False
    for figure in importlib.import_module(f"tests.benchmarks.bench_{name}").run(scratch):
        value = f"{figure.value:,.2f} {figure.unit}"
        target = f"{'<=' if figure.at_most else '>='} {figure.target:,g}" if figure.target else ""
        verdict = ("ok" if figure.met else "MISSED") if figure.target else ""
        line = f"{name:<12}{figure.name:<58}{value:>16}  {target:<9}{verdict:<7}{figure.detail}"
        print(line, flush=True)
        missed |= verdict == "MISSED"
    sys.exit(int(missed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--scratch", type=Path, help="keep generated inputs in this folder")
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.names or NAMES:
            scratch = arguments.scratch or Path(temporary)
            process = multiprocessing.get_context("spawn").Process(
                target=importlib.import_module("tests.benchmarks.__main__").report,
                args=(name, scratch),
            )
            process.start()
            process.join()
            failed |= process.exitcode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
