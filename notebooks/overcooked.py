"""Overcooked for two cooks: a game of your own, added with rltoolkit's public names alone.

The games are real people's, from Carroll et al. 2019, "On the Utility of Learning about Humans for
Human-AI Coordination" (MIT). They and the simulator are in the package ``overcooked-ai``, which
`fetch` downloads.
"""

import functools
import hashlib
import importlib
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import platformdirs
from filelock import FileLock
from pettingzoo import ParallelEnv

import rltoolkit as rl
from rltoolkit.scene import Control, Inputs, Look, Scene, Sprites, Text, World

STEPS, FPS, SOUP = 400, 1 / 0.15, 20
#: Each kitchen's names in the games and in the simulator, and the return of the paper's clones.
KITCHENS = {
    "cramped": ("cramped_room", "cramped_room", 100),
    "asymmetric": ("asymmetric_advantages", "asymmetric_advantages", 131),
    "ring": ("coordination_ring", "coordination_ring", 80),
    "forced": ("random0", "forced_coordination", 26),
    "circuit": ("random3", "counter_circuit_o_1order", 44),
}
ACTIONS = ("up", "down", "right", "left", "wait", "interact")
_RECORDED = ([0, -1], [0, 1], [1, 0], [-1, 0], [0, 0], "INTERACT")
GROUPS = (rl.Group("kitchen", tuple(f"f{number}" for number in range(96))),)
HEADS = (rl.Head("action", len(ACTIONS), labels=ACTIONS),)

# Installing a package and opening a pickle both run code, so each must have its known SHA-256.
_ARCHIVE = "478bf319274bdb6c5bede8048ee901d088912353111ab85e9fb2bf389c6ccddf"
_PICKLES = {
    "clean_train_trials.pickle": "28659cfd09ee033d82b56bed905b239f078877e1b09d1f1b916e4bc0480ca4fa",
    "clean_test_trials.pickle": "59979552a053f1efe762de976f37dd83e269d70d19b67613c61e856c86705666",
}


@functools.cache
def fetch():
    """The folder of the people's games. The first call puts the package, 54 MB, in your cache."""
    cache = Path(os.environ.get("RLTOOLKIT_CACHE") or platformdirs.user_cache_dir("rltoolkit"))
    cache.mkdir(parents=True, exist_ok=True)
    home = cache / "overcooked-ai-1.1.0"
    with FileLock(f"{home}.lock"), tempfile.TemporaryDirectory(dir=cache) as scratch:
        if not home.exists():
            wanted, made = Path(scratch, "requirements.txt"), Path(scratch, "package")
            wanted.write_text(f"overcooked-ai==1.1.0 --hash=sha256:{_ARCHIVE}", "utf-8")
            options = "--no-deps", "--require-hashes", "--no-binary", "overcooked-ai"
            pip = [sys.executable, "-m", "pip", "install", *options, "-r", wanted, "-t", made]
            if (done := subprocess.run(pip, capture_output=True, text=True)).returncode:
                raise OSError(f"overcooked-ai could not be fetched. pip says:\n{done.stderr}")
            # This file only registers with the old `gym`, which we then need not have.
            (made / "overcooked_ai_py" / "__init__.py").write_bytes(b"")
            made.rename(home)
    sys.path.insert(0, str(home))
    return home / "overcooked_ai_py" / "data" / "human_data"


def _simulator(module):
    fetch()
    np.Inf = np.inf  # It is older than NumPy 2.
    return importlib.import_module(f"overcooked_ai_py.{module}")


@functools.cache
class Kitchen:
    """The simulator and the paper's features, for one of `KITCHENS`."""

    def __init__(self, name):
        self._mdp = mdp = _simulator("mdp.overcooked_mdp")

        class Rules(mdp.OvercookedGridworld):
            """As in 2019: a pot begins to cook by itself at its third onion, and never by hand."""

            def soup_to_be_cooked_at_location(self, state, position):
                return False

            def step_environment_effects(self, state):
                for each in state.objects.values():
                    if each.name == "soup" and each.is_idle and len(each.ingredients) == 3:
                        each.begin_cooking()
                super().step_environment_effects(state)

        self.rules = Rules(**mdp.OvercookedGridworld.from_layout_name(KITCHENS[name][1]).mdp_params)
        if name == "circuit":
            self.rules.start_player_positions = [(6, 3), (1, 3)]  # Where the people began.
        planners = _simulator("planning.planners")
        planner = planners.MotionPlanner(self.rules, self.rules.get_counter_locations())
        cost = functools.cache(planner.min_cost_to_feature)
        cached = SimpleNamespace(
            min_cost_to_feature=lambda start, goals, with_argmin: cost(start, tuple(goals), True)
        )
        self._planning, self._seen = SimpleNamespace(motion_planner=cached), {}

    def state_of(self, text):
        recorded = json.loads(text)
        objects = list(recorded["objects"].values())
        return self._mdp.OvercookedState.from_dict(
            {"players": recorded["players"], "objects": objects}
        )

    def observe(self, state):
        """(2, 96): each cook's features. Training and play both call this."""
        key = repr(state.players), frozenset(map(repr, state.objects.values()))
        if key not in self._seen:
            self._seen[key] = np.float32(self.rules.featurize_state(state, self._planning))
        return self._seen[key]

    def step(self, state, actions):
        """The next state, and the reward."""
        joint = [self._mdp.Action.INDEX_TO_ACTION[each] for each in actions]
        state, about = self.rules.get_state_transition(state, joint)
        return state, sum(about["sparse_reward_by_agent"])


# Recordings: `find`, `read`, `tracks` and `scene` make the `Game`.


def find(files):
    return [rl.Recording(file.name, (file,)) for file in files if file.name in _PICKLES]


def read(recording):
    with recording.files[0].open() as stream:
        content = stream.read()
    if hashlib.sha256(content).hexdigest() != _PICKLES[recording.name]:
        what, remedy = "these are not the games of overcooked-ai 1.1.0", "Load fetch()'s folder."
        raise rl.FormatError(recording.files[0], "SHA-256", what, remedy)
    names = {recorded: name for name, (recorded, *_) in KITCHENS.items()}
    trials = pd.read_pickle(io.BytesIO(content))
    for (layout, pair), game in trials.groupby(["layout_name", "workerid_num"]):
        states = game["state"].str.replace("'", '"').str.replace("False", "false")
        joint = (json.loads(text.replace("'", '"')) for text in game["joint_action"])
        actions = [[_RECORDED.index(action) for action in both] for both in joint]
        rewards = game["reward"] * SOUP / 5  # The files give 5 a soup.
        episode = episode_of(names[layout], states, actions, rewards)
        episode.name = f"{names[layout]} {pair}"
        episode.meta |= {"pair": int(pair), "part": recording.name.split("_")[1]}
        yield episode


def episode_of(kitchen, states, actions, rewards):
    """From each step's state as JSON, both cooks' actions, and the reward that they share."""
    cooks, things = [], []
    for frame, (text, both, reward) in enumerate(zip(states, actions, rewards, strict=True)):
        state = json.loads(text)
        things += [(frame, _kind(each), *each["position"]) for each in state["objects"].values()]
        for actor, cook in enumerate(state["players"]):
            (x, y), (right, down) = cook["position"], cook["orientation"]
            cooks.append((frame, actor, reward, x, y, right, down, both[actor], text))
            if held := cook.get("held_object"):
                things.append((frame, held["name"], x + 0.3 * right, y + 0.3 * down))
    columns = ["frame", "actor", "reward", "x", "y", "right", "down", "action", "state"]
    steps = pd.DataFrame(cooks, columns=columns).assign(duration=1)
    entities = pd.DataFrame(things, columns=["frame", "kind", "x", "y"])
    meta = {"kitchen": kitchen, "return": float(np.sum(np.asarray(rewards)[:STEPS]))}
    return rl.Episode(
        "overcooked",
        kitchen,
        frames=len(actions),
        fps=FPS,
        steps=steps,
        entities=entities,
        meta=meta,
    )


def _kind(thing):
    if thing["name"] != "soup":
        return thing["name"]
    _, onions, ticks = thing["state"]
    return "soup" if ticks >= 20 else "cooking" if onions == 3 else "onions in a pot"


def tracks(episode):
    kitchen = Kitchen(episode.meta["kitchen"])
    texts = episode.steps.drop_duplicates("frame")["state"]
    seen = np.stack([kitchen.observe(kitchen.state_of(text)) for text in texts], axis=1)
    for actor, own in episode.steps.groupby("actor"):
        yield rl.Track(own["frame"], seen[actor], {"action": own["action"]}, own["reward"], actor)


_TILES = {"X": None, "O": "onions", "D": "dishes", "P": "pot", "S": "serve"}
_THINGS = {"onion": "yellow", "dish": "azure", "onions in a pot": "yellow", "cooking": "red"}


def scene(episode):
    grid, steps = Kitchen(episode.meta["kitchen"]).rules.terrain_mtx, episode.steps
    cells = [
        (x, y, tile) for y, row in enumerate(grid) for x, tile in enumerate(row) if tile != " "
    ]
    tiles = pd.DataFrame(cells, columns=["x", "y", "look"]).assign(frame=0)
    signs = tiles.assign(label=tiles["look"].map(_TILES), y=tiles["y"] - 0.25).dropna()
    cooks = steps.assign(
        look=steps["actor"], angle=np.degrees(np.arctan2(-steps.down, steps.right))
    )
    counters = {
        tile: Look("square", 0.96, "terrain" if tile == "X" else "#c9b79c", "flat")
        for tile in _TILES
    }
    things = {
        kind: Look("circle", 0.34, color) for kind, color in {**_THINGS, "soup": "orange"}.items()
    }
    layers = [
        Sprites("counters", tiles, counters, hold=True),
        Sprites("signs", signs, Look("circle", 0.01, "ink"), hold=True),
        Sprites(
            "cooks", cooks, {0: Look("triangle", 0.8, "blue"), 1: Look("triangle", 0.8, "green")}
        ),
        Sprites(
            "food", episode.entities.assign(look=episode.entities["kind"]), things, details=["kind"]
        ),
    ]
    first = steps[steps["actor"] == 0]
    served = first[first["reward"] > 0][["frame"]].assign(type="soup", text="A soup is served")
    return Scene(
        World(layers, bounds=(-0.5, -0.5, len(grid[0]) - 0.5, len(grid) - 0.5)),
        headline=[Text("return", first["frame"], first["reward"].cumsum())],
        events=served,
        inputs=Inputs(steps, [Control("action", "choice", ACTIONS)]),
        actors={0: "blue cook", 1: "green cook"},
        unit="step",
    )


GAME = rl.Game("overcooked", find, read, rl.Features(GROUPS, HEADS, tracks), scene, version=1)


# Play: any PettingZoo environment will do. Three more methods give its rollouts the game's tables.


class Cooking(ParallelEnv):
    """400 steps in a kitchen. Both cooks are paid for each soup."""

    possible_agents = ("cook_0", "cook_1")
    _spaces = gymnasium.spaces.Box(-99, 99, (96,)), gymnasium.spaces.Discrete(len(ACTIONS))

    def __init__(self, kitchen):
        self.name, self.kitchen = kitchen, Kitchen(kitchen)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def _seen(self):
        return dict(zip(self.possible_agents, self.kitchen.observe(self.state), strict=True))

    def reset(self, seed=None, options=None):
        self.state, self.played = self.kitchen.rules.get_standard_start_state(), []
        self.agents = list(self.possible_agents)
        return self._seen(), self._each({})

    def step(self, actions):
        before, both = self.state, [int(actions[agent]) for agent in self.agents]
        self.state, reward = self.kitchen.step(before, both)
        self.played.append((before, both, reward))
        self.agents = self.agents if len(self.played) < STEPS else []
        return self._seen(), *map(self._each, (reward, False, not self.agents, {}))


class RecordedCooking(Cooking):
    def feature_spec(self, agent):
        return rl.Spec("overcooked", 1, GROUPS, HEADS, fps=FPS)

    def adapt(self, spec, agent):
        """There is only one way to show it."""

    def episode(self):
        states, actions, rewards = zip(*self.played, strict=True)
        return episode_of(self.name, map(_as_recorded, states), actions, rewards)


def _as_recorded(state):
    def thing(each):
        found = {"name": each.name, "position": each.position}
        if each.name == "soup":
            ticks = 0 if each.is_idle else each.cook_time - each.cook_time_remaining
            found["state"] = "onion", len(each.ingredients), ticks
        return found

    players = [
        {"position": cook.position, "orientation": cook.orientation}
        | ({"held_object": thing(cook.held_object)} if cook.held_object else {})
        for cook in state.players
    ]
    objects = {str(place): thing(each) for place, each in state.objects.items()}
    return json.dumps({"players": players, "objects": objects})
