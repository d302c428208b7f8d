"""Overcooked, for two cooks, added from outside the package as a user would add it.

The games are people's, from Carroll et al. 2019, "On the Utility of Learning about Humans for
Human-AI Coordination" (MIT). They and the simulator are in the ``overcooked-ai`` package.
"""

import ast
import functools
import hashlib
import importlib.resources
import io
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
from overcooked_ai_py.mdp.actions import Action
from overcooked_ai_py.mdp.overcooked_mdp import OvercookedGridworld, OvercookedState
from overcooked_ai_py.planning.planners import MotionPlanner
from pettingzoo import ParallelEnv

np.Inf = np.inf  # The planner is older than NumPy 2.

STEPS, WAIT = 400, Action.ACTION_TO_INDEX[Action.STAY]
#: Each layout's names in the games and in the simulator, and the return of the paper's clones.
LAYOUTS = {
    "cramped": ("cramped_room", "cramped_room", 100),
    "asymmetric": ("asymmetric_advantages", "asymmetric_advantages", 131),
    "ring": ("coordination_ring", "coordination_ring", 80),
    "forced": ("random0", "forced_coordination", 26),
    "circuit": ("random3", "counter_circuit_o_1order", 44),
}
# Opening a pickle runs its code, so only these very files are opened.
_SHA256 = {
    "train": "28659cfd09ee033d82b56bed905b239f078877e1b09d1f1b916e4bc0480ca4fa",
    "test": "59979552a053f1efe762de976f37dd83e269d70d19b67613c61e856c86705666",
}


@functools.cache
def _trials():
    folder, parts = importlib.resources.files("overcooked_ai_py") / "data" / "human_data", []
    for name, digest in _SHA256.items():
        content = (folder / f"clean_{name}_trials.pickle").read_bytes()
        if hashlib.sha256(content).hexdigest() != digest:
            raise ValueError("These are not the games of overcooked-ai 1.1.0.")
        parts.append(pd.read_pickle(io.BytesIO(content)).assign(part=name))
    return pd.concat(parts)


def state_of(text):
    recorded = ast.literal_eval(text)
    objects = list(recorded["objects"].values())
    return OvercookedState.from_dict({"players": recorded["players"], "objects": objects})


def _actions_of(text):
    given = [each.lower() if each == "INTERACT" else tuple(each) for each in ast.literal_eval(text)]
    return [Action.ACTION_TO_INDEX[each] for each in given]


class _Rules(OvercookedGridworld):
    """As in 2019: a pot begins to cook by itself at its third onion, and never by hand."""

    def soup_to_be_cooked_at_location(self, state, position):
        return False

    def step_environment_effects(self, state):
        for each in state.objects.values():
            if each.name == "soup" and each.is_idle and len(each.ingredients) == 3:
                each.begin_cooking()
        super().step_environment_effects(state)


class Kitchen:
    def __init__(self, layout):
        recorded, simulated, _ = LAYOUTS[layout]
        self._rules = _Rules(**OvercookedGridworld.from_layout_name(simulated).mdp_params)
        trials = _trials()[_trials()["layout_name"] == recorded]
        by_game = trials.groupby("workerid_num")
        #: For each game, whether the paper has it in ``"train"`` or in ``"test"``.
        self.parts = by_game["part"].first().to_numpy()
        #: For each game, its states as text and its (T, 2) actions.
        self.games = [
            (game["state"].tolist(), np.array(list(map(_actions_of, game["joint_action"]))))
            for _, game in by_game
        ]
        planner = MotionPlanner(self._rules, self._rules.get_counter_locations())
        cost = functools.cache(planner.min_cost_to_feature)
        cached = SimpleNamespace(
            min_cost_to_feature=lambda start, goals, with_argmin: cost(start, tuple(goals), True)
        )
        self._planning, self._seen = SimpleNamespace(motion_planner=cached), {}

    def observe(self, state):
        """(2, 96): each cook's features."""
        key = repr(state.players), frozenset(map(repr, state.objects.values()))
        if key not in self._seen:
            self._seen[key] = np.float32(self._rules.featurize_state(state, self._planning))
        return self._seen[key]

    def step(self, state, actions):
        """The next state, and the reward: 20 a soup."""
        joint = [Action.INDEX_TO_ACTION[each] for each in actions]
        state, about = self._rules.get_state_transition(state, joint)
        return state, sum(about["sparse_reward_by_agent"])

    def demonstrations(self):
        """(observations, actions), with an array for each cook. A game's two are side by side."""
        observations, actions = [], []
        for states, given in self.games:
            observations += list(np.stack([self.observe(state_of(s)) for s in states], axis=1))
            actions += list(given.T)
        return observations, actions

    def play(self, act, games):
        """(games,) returns, and the share of waiting. ``act`` decides for every cook at once."""
        states = [state_of(self.games[0][0][0]) for _ in range(games)]
        returns, waited = np.zeros(games), 0.0
        for _ in range(STEPS):
            actions = act(np.concatenate(list(map(self.observe, states)))).astype(int)
            states, rewards = zip(*map(self.step, states, actions.reshape(-1, 2)), strict=True)
            returns, waited = returns + rewards, waited + (actions == WAIT).mean()
        return returns, waited / STEPS


class Game(ParallelEnv):
    """400 steps in a `Kitchen`, from where the people began. Both cooks are paid for each soup."""

    possible_agents = ("cook_0", "cook_1")
    observation_spaces = dict.fromkeys(possible_agents, gymnasium.spaces.Box(-99, 99, (96,)))
    action_spaces = dict.fromkeys(possible_agents, gymnasium.spaces.Discrete(6))

    def __init__(self, kitchen):
        self._kitchen = kitchen

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def _seen(self):
        return dict(zip(self.possible_agents, self._kitchen.observe(self._state), strict=True))

    def reset(self, seed=None, options=None):
        self._state, self._steps = state_of(self._kitchen.games[0][0][0]), 0
        self.agents = list(self.possible_agents)
        return self._seen(), self._each({})

    def step(self, actions):
        self._state, reward = self._kitchen.step(self._state, map(actions.get, self.agents))
        self._steps += 1
        self.agents = self.agents if self._steps < STEPS else []
        return self._seen(), *map(self._each, (reward, False, not self.agents, {}))
