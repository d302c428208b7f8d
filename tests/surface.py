"""The public surface as JSON: names, arguments, flags, routes and environments.

``released_surface.json`` is what ``python tests/surface.py`` printed for release 06587a3. Like
tests/stored, it is never rewritten: a later release adds a file.
"""

import argparse
import importlib
import inspect
import json

import gymnasium

import rltoolkit as rl
from rltoolkit.cli import parser
from rltoolkit.web.app import create_app


def _arguments(function):
    """Each name, with ``*`` if it is keyword-only, ``**`` if it gathers, and ``=`` if optional."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A class whose constructor is built in.
        return []
    marks = {"KEYWORD_ONLY": "*", "VAR_KEYWORD": "**", "VAR_POSITIONAL": "**"}
    return [
        marks.get(p.kind.name, "") + p.name + "=" * (p.default is not p.empty)
        for p in parameters
        if not p.name.startswith("_")
    ]


def _described(name, thing, constructor=True):
    yield name, _arguments(thing) if callable(thing) and constructor else []
    if inspect.isclass(thing):
        for owner in thing.__mro__:
            if owner.__module__.startswith("rltoolkit"):
                for member in [*vars(owner), *inspect.get_annotations(owner)]:
                    if not member.startswith("_"):
                        value = getattr(thing, member, None)
                        called = inspect.isroutine(value) and callable(value)
                        yield f"{name}.{member}", _arguments(value) if called else []


def _flags(name, command):
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from _flags(f"{name} {word}", inner)
        else:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{name} {flag}", ["required"] * action.required


def surface():
    modules = {"rl": rl, "plot": rl.plot, "scene": importlib.import_module("rltoolkit.scene")}
    modules |= {name: getattr(rl.games, name) for name in ("ntt", "altitude", "battle", "xenon")}
    found = {}
    for prefix, module in modules.items():
        for name in module.__all__:
            # These two are made by the package, never by calling the class.
            made = name in ("Dataset", "Policy")
            found.update(_described(f"{prefix}.{name}", getattr(module, name), not made))
    episode = rl.Episode("game", "name", frames=1, fps=1)
    spec = rl.Dataset.from_arrays([[[0.0]]], [[0]]).spec
    for name, given in {
        "viewer": rl.replay(episode),
        "explorer": rl.explore([]),
        "spec": spec,
    }.items():
        found.update(_described(name, type(given), constructor=False))
    for name in ("rltoolkit/Arena-v0", "rltoolkit/Flight-v0"):
        found.update(_described(name, type(gymnasium.make(name).unwrapped)))
    found.update(_flags("rltoolkit", parser()))
    routes = create_app(rl.Index("none.duckdb")).url_map.iter_rules()
    return found | {f"route {rule.rule}": [] for rule in routes}


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(given)}" for name, given in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
