"""An interpreter for the grammar in gml.lark.

Each node of the syntax tree becomes a closure over a `Scope`. Numbers are floats, arrays are lists,
structs are dicts and ``undefined`` is None. What would be an error in NTT raises `GmlError`.
"""

import math
import operator
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lark import Lark, Transformer, v_args
from lark.exceptions import VisitError

_KEYWORDS = {"true": 1.0, "false": 0.0, "noone": -4.0}
_EPSILON = 1e-5
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "<": lambda a, b: float(a < b - _EPSILON),
    ">": lambda a, b: float(a > b + _EPSILON),
    "<=": lambda a, b: float(a <= b + _EPSILON),
    ">=": lambda a, b: float(a >= b - _EPSILON),
}
# What a statement gives back to leave a loop. To leave a script it gives back (result,).
_BREAK = object()


class GmlError(Exception):
    pass


@dataclass(eq=False)
class Object:
    """An object asset. Like a reference in GameMaker, it is no number and prints as no JSON."""

    name: str
    number: int
    parent: "Object | None" = None

    def is_a(self, other):
        return self is other or (self.parent is not None and self.parent.is_a(other))


class Instance:
    def __init__(self, kind, number, **variables):
        self.number, self.destroyed = number, False
        self.variables = {"id": self, "object_index": kind, **variables}


@dataclass(slots=True)
class Scope:
    machine: "Machine"
    local: dict
    instance: Instance | None


def string(value):
    """GameMaker's ``string()``."""
    match value:
        case str():
            return value
        case None:
            return "undefined"
        case float() if not math.isfinite(value):
            return "NaN" if math.isnan(value) else str(value)
        case float():
            return f"{value:.2f}" if value % 1 else str(int(value))
        case Object():
            return f"ref object {value.number}"
        case Instance():
            return f"ref instance {value.number}"
        case dict():
            return "{ " + ", ".join(f"{k} : {_inner(v)}" for k, v in value.items()) + " }"
        case list():
            return "[ " + ",".join(map(_inner, value)) + " ]"
    raise GmlError(f"{value!r} is no GML value")


def _inner(value):
    return f'"{value}"' if isinstance(value, str) else string(value)


def number(value):
    if type(value) is not float:
        raise GmlError(f"expected a number, not {value!r}")
    return value


def _true(value):
    return number(value) > 0.5


def _operate(machine, sign, left, right):
    if sign in ("==", "!="):
        numbers = type(left) is float and type(right) is float
        same = left == right or (numbers and abs(left - right) <= _EPSILON)
        return float(same == (sign == "=="))
    if sign == "+" and type(left) is str and type(right) is str:
        machine.characters += len(left) + len(right)
        return left + right
    return _ARITHMETIC[sign](number(left), number(right))


def _fields(machine, owner):
    if isinstance(owner, Object):
        owner = next(iter(machine.instances_of(owner)), None)
    if isinstance(owner, Instance) and not owner.destroyed:
        return owner.variables
    if not isinstance(owner, dict):
        raise GmlError(f"{owner!r} has no variables")
    return owner


def _read(holder, key):
    try:
        return holder[key]
    except (KeyError, IndexError):
        raise GmlError(f"{key!r} is not set") from None


def _counted(run):
    def counting(scope):
        scope.machine.operations += 1
        return run(scope)

    return counting


def _place(locate):
    """An expression that can also be assigned to. ``locate`` gives its holder and key."""
    read = _counted(lambda scope: _read(*locate(scope)))
    read.locate = locate
    return read


def _loop(scope, turns, body):
    for _ in turns:
        if signal := body(scope):
            return None if signal is _BREAK else signal
    return None


@v_args(inline=True)
class _Compiler(Transformer):
    """Builds the closures, and notes every name that is called or read."""

    def __init__(self):
        super().__init__()
        self.called, self.outer_names = set(), set()
        self._read_here, self._declared_here = set(), set()

    def mod(self, *scripts):
        if len(dict(scripts)) != len(scripts):
            raise GmlError("a script is defined twice")
        return dict(scripts)

    def script(self, name, parameters, body):
        self.outer_names |= self._read_here - self._declared_here
        self._read_here, self._declared_here = set(), set()
        return str(name), (parameters or [], body)

    def parameters(self, *names):
        self._declared_here.update(map(str, names))
        return list(map(str, names))

    def body(self, *statements):
        def run(scope):
            for statement in statements:
                if signal := self._signal(statement(scope)):
                    return signal
            return None

        return run

    @staticmethod
    def _signal(result):
        """A call that stands as a statement gives a value, which is dropped."""
        return result if result is _BREAK or type(result) is tuple else None

    def branch(self, condition, then, otherwise):
        otherwise = otherwise or self.body()
        return _counted(lambda scope: (then if _true(condition(scope)) else otherwise)(scope))

    def while_loop(self, condition, statement):
        return self.for_loop(self.body(), condition, self.body(), statement)

    def for_loop(self, start, condition, advance, statement):
        def turns(scope):
            start(scope)
            while _true(condition(scope)):
                scope.machine.operations += 1
                yield
                advance(scope)

        body = self.body(statement)
        return lambda scope: _loop(scope, turns(scope), body)

    def with_loop(self, target, statement):
        def run(scope):
            inner = Scope(scope.machine, scope.local, None)

            def turns():
                for inner.instance in scope.machine.instances_of(target(scope)):
                    scope.machine.operations += 1
                    yield

            return _loop(inner, turns(), body)

        body = self.body(statement)
        return run

    def leave(self, value=None):
        return _counted(lambda scope: (value(scope) if value else 0.0,))

    def break_loop(self):
        return _counted(lambda scope: _BREAK)

    def declaration(self, name, sign, value):
        name = str(name)
        self._declared_here.add(name)
        if value is None:
            return lambda scope: scope.local.setdefault(name, None)
        return _counted(lambda scope: scope.local.__setitem__(name, value(scope)))

    def assignment(self, place, sign, value):
        def run(scope):
            result = value(scope)
            holder, key = place.locate(scope)
            if holder is scope.machine.names and key != "crown_current":
                raise GmlError(f"{key} cannot be set")
            if isinstance(holder, list):
                _read(holder, key)
            if sign != "=":
                result = _operate(scope.machine, sign[0], _read(holder, key), result)
            holder[key] = result

        sign = str(sign)
        return _counted(run)

    def choice(self, condition, then, otherwise):
        return self.branch(condition, then, otherwise)

    def either(self, left, right):
        return _counted(lambda scope: float(_true(left(scope)) or _true(right(scope))))

    def both(self, left, right):
        return _counted(lambda scope: float(_true(left(scope)) and _true(right(scope))))

    def binary(self, left, sign, right):
        sign = str(sign)
        return _counted(lambda scope: _operate(scope.machine, sign, left(scope), right(scope)))

    def negative(self, _, value):
        return _counted(lambda scope: -number(value(scope)))

    def opposite(self, value):
        return _counted(lambda scope: float(not _true(value(scope))))

    def number(self, token):
        value = float(token)
        return _counted(lambda scope: value)

    def string(self, token):
        value = token[1:-1]
        return _counted(lambda scope: value)

    def template(self, token):
        def run(scope):
            text = "".join([string(piece(scope)) for piece in pieces])
            scope.machine.characters += len(text)
            return text

        pieces = [
            self.transform(_parser().parse(text, "expression"))
            if i % 2
            else self.string(f"`{text}`")
            for i, text in enumerate(re.split(r"\$\{([^{}]*)\}", token[1:-1]))
            if text
        ]
        return _counted(run)

    def array(self, *items):
        return _counted(lambda scope: [item(scope) for item in items])

    def struct(self, *pairs):
        fields = dict(zip(map(str, pairs[::2]), pairs[1::2], strict=True))
        return _counted(lambda scope: {key: value(scope) for key, value in fields.items()})

    def variable(self, name):
        def locate(scope):
            if name in scope.local:
                return scope.local, name
            if name in scope.machine.names or scope.instance is None:
                return scope.machine.names, name
            return scope.instance.variables, name

        name = str(name)
        self._read_here.add(name)
        return _place(locate)

    def member(self, owner, name):
        name = str(name)
        return _place(lambda scope: (_fields(scope.machine, owner(scope)), name))

    def element(self, array, index):
        def locate(scope):
            holder, position = array(scope), int(number(index(scope)))
            if not isinstance(holder, list) or position < 0:
                raise GmlError(f"cannot take element {position} of {holder!r}")
            return holder, position

        return _place(locate)

    def call(self, name, *arguments):
        def run(scope):
            values = [argument(scope) for argument in arguments]
            return scope.machine.call(name, values, scope.instance)

        name = str(name)
        self.called.add(name)
        return _counted(run)


@cache
def _parser():
    grammar = Path(__file__).with_suffix(".lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["mod", "expression"])


@dataclass(frozen=True)
class Program:
    """``functions`` and ``names`` are what it calls and reads but does not itself define."""

    scripts: dict
    functions: frozenset
    names: frozenset


@cache
def compile_mod(source):
    macro = re.compile(r"^#macro (\w+) (.*)$", re.M)
    macros = dict(macro.findall(source))
    source = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), macro.sub("", source))
    compiler = _Compiler()
    try:
        scripts = compiler.transform(_parser().parse(source, "mod"))
    except VisitError as error:
        raise error.orig_exc from None
    names = compiler.outer_names - {"global", *_KEYWORDS, *scripts}
    return Program(scripts, frozenset(compiler.called - scripts.keys()), frozenset(names))


class Machine:
    """A loaded mod. The game supplies ``functions``, ``names`` and ``instances_of``.

    Attributes:
        operations: nodes evaluated so far, which is close to the instructions of NTT's stack
            machine. A built-in function counts as one, whatever it does.
        characters: the total length of the strings that it has built.
    """

    def __init__(self, source, functions, names, instances_of):
        program = compile_mod(source)
        if unknown := program.functions - functions.keys():  # NTT finds these when it compiles.
            raise GmlError(f"there is no function {', '.join(sorted(unknown))}")
        self.scripts = program.scripts
        self.functions, self.instances_of = functions, instances_of
        self.names = {**names, **_KEYWORDS, **{name: name for name in self.scripts}, "global": {}}
        self.operations = self.characters = 0

    def call(self, name, values=(), instance=None):
        if name not in self.scripts:
            self.instance = instance  # For the functions that act on whoever calls them.
            result = self.functions[name](*values)
            return float(result) if isinstance(result, int) else result
        parameters, body = self.scripts[name]
        signal = body(Scope(self, dict(zip(parameters, values, strict=True)), instance))
        return signal[0] if signal else 0.0
