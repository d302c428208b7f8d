"""How well inputs are inferred, on one match of the stand-in with and without its `controls`."""

import rltoolkit as rl
from rltoolkit.games.altitude.sim.sample import record_match


def inference_scores(folder, *, turn_rate, ticks, seed=1):
    """The accuracy of `turn`, and each other head's (precision, recall) where it is known."""
    steps = {}
    for source, controls in [("recorded", True), ("inferred", False)]:
        path = folder / f"{source}.pb"
        record_match(
            path, seed=seed, ticks=ticks, team_size=4, turn_rate=turn_rate, controls=controls
        )
        (episode,) = rl.load(path)
        assert episode.meta["inputs"] == source
        steps[source] = episode.steps
    known = steps["recorded"].turn.notna()
    truth, guess = steps["recorded"][known], steps["inferred"][known]
    others = {}
    for head in ("throttle", "primary", "secondary", "powerup"):
        pressed, guessed = truth[head].to_numpy(int), guess[head].to_numpy(int, na_value=-1)
        pressed, guessed = pressed[guessed >= 0], guessed[guessed >= 0]
        hits = ((pressed == guessed) & (pressed > 0)).sum()
        others[head] = hits / max((guessed > 0).sum(), 1), hits / max((pressed > 0).sum(), 1)
    return (truth.turn == guess.turn.fillna(-1)).mean(), others
