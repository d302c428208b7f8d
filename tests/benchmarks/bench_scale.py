"""Ten times the usual NTT archive: `ntt_archive` copied ten times, 2.3 million frames.

Both sizes go through ``featurize(scan(...), to=folder)``. Training is one epoch on the large
one, from its folder and from memory. The files are in the system's cache.
"""

import shutil

import rltoolkit as rl
from tests.benchmarks.measure import Figure, best_seconds, peak_memory_gb
from tests.benchmarks.ntt_archive import archive, tenfold_archive


def read_all(source):
    return sum(len(episode.steps) for episode in rl.scan(source))


def to_folder(source, folder):
    rl.featurize(rl.scan(source), delay=6, to=folder)


def one_epoch(data):
    rl.clone(*data.split(), epochs=1, device="cpu")


def featurize_and_train(source, folder):
    to_folder(source, folder)
    one_epoch(rl.Dataset.load(folder))


def run(scratch):
    usual, large, folder = archive(scratch), tenfold_archive(scratch), scratch / "ntt-features"
    read_all(large)
    small, big = best_seconds(lambda: read_all(usual), lambda: read_all(large), repeats=2)
    detail = f"{big:.1f} s against {small:.2f} s"
    yield Figure("reading 10x: time a frame", big / small / 10, 1.3, at_most=True, detail=detail)

    def seconds_to_folder(source):
        shutil.rmtree(folder, ignore_errors=True)
        return best_seconds(lambda: to_folder(source, folder), repeats=1)[0]

    small, big = (min(seconds_to_folder(source) for _ in range(2)) for source in (usual, large))
    detail = f"{big:.1f} s against {small:.2f} s"
    yield Figure(
        "featurizing 10x to disk: time a frame", big / small / 10, 1.3, at_most=True, detail=detail
    )

    shutil.rmtree(folder)
    peak = peak_memory_gb(featurize_and_train, large, folder, private=True)
    yield Figure("featurizing and training on disk: private memory", peak, 2, "GB", at_most=True)

    mapped, in_memory = rl.Dataset.load(folder), rl.featurize(rl.scan(large), delay=6)
    slow, fast = best_seconds(lambda: one_epoch(mapped), lambda: one_epoch(in_memory), repeats=1)
    detail = f"{slow:.0f} s against {fast:.0f} s an epoch"
    yield Figure(
        "training from disk, as a share of memory's speed",
        100 * fast / slow,
        70,
        "%",
        detail=detail,
    )
