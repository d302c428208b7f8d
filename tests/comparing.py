import pandas as pd


def assert_same_tables(episode, other):
    assert (episode.frames, episode.fps) == (other.frames, other.fps)
    assert episode.table_names == other.table_names
    for name in episode.table_names:
        pd.testing.assert_frame_equal(episode.table(name), other.table(name), obj=name)
