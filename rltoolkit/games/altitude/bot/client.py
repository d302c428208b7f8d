"""A client for Altitude's bot server, which speaks protobuf over two FIFOs in lock-step."""

from __future__ import annotations

import contextlib
import errno
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from rltoolkit._files.atomic import StrPath
from rltoolkit.games.altitude.bot.config import BotConfig
from rltoolkit.games.altitude.bot.home import find_home, lacking
from rltoolkit.games.altitude.schema import Cmd, Update
from rltoolkit.games.altitude.stream import delimited, take_record

# Seconds between checks that the server is running, and seconds for it to exit when asked.
_POLL, _GRACE = 0.02, 5.0
_SHOWN_LOG_BYTES = 2000


class BotServer:
    """A running bot server. Use it in a ``with`` block, or `close` it. Linux and macOS only.

    Raises FileNotFoundError if the server or its home is missing, ConnectionError if it exits or
    sends invalid data, and TimeoutError if it is silent. After any of these it has been stopped.

    The home is checked before starting ``java``, a ``bin/server``, or a program whose ``bin`` has
    an ``alti_home`` beside it. Another command may be a stand-in of yours, so it is started anyway.

    Args:
        command: the server's program, or a list of it and its arguments.
        home: the server's ``ALTI_HOME``, which holds the game's ``maps``, ``resources`` and
            ``data``. By default that variable, or else ``alti_home`` beside the server's ``bin``
            folder, or else the current folder.
        timeout: the seconds to wait for it to start, and for each update.

    Attributes:
        first_update: the `Update` that arrives unasked, with the map.
    """

    def __init__(
        self,
        command: StrPath | Sequence[StrPath],
        config: BotConfig,
        *,
        home: StrPath | None = None,
        timeout: float = 60,
    ) -> None:
        if not hasattr(os, "mkfifo"):
            raise OSError(
                "The bot server talks over FIFOs, which Windows lacks. Use WSL, or the "
                "rltoolkit/Flight-v0 environment with no server, which runs anywhere."
            )
        if not config.connect:
            raise ValueError("A server with connect=False takes no controller; set it to True.")
        arguments = _arguments(command)
        self._home = find_home(arguments, home)
        self._arguments, self._timeout, self._buffer = arguments, timeout, bytearray()
        self._resources = contextlib.ExitStack()
        # This also runs when the client is collected, and when Python exits.
        self._finalizer = weakref.finalize(self, self._resources.close)
        with self._closing_on_failure():
            self._start(arguments, config)

    def _start(self, arguments: list[str], config: BotConfig) -> None:
        resources, deadline = self._resources, time.monotonic() + self._timeout
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="altitude-bots-")))
        pipes = folder / "command", folder / "update"
        for pipe in pipes:
            os.mkfifo(pipe, 0o600)
        # An end opened without blocking cannot hang on a server that never opens the other.
        self._updates = os.open(pipes[1], os.O_RDONLY | os.O_NONBLOCK)
        resources.callback(os.close, self._updates)
        self._selector = resources.enter_context(selectors.DefaultSelector())
        self._selector.register(self._updates, selectors.EVENT_READ)
        self._log = resources.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        variables = {
            "ALTI_HOME": str(self._home),
            "SERVER_RUNTIME": str(folder),
            "SERVER_CONFIG": str(config.write(folder / "config.xml")),
        }
        self._process = subprocess.Popen(
            arguments,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # A launcher script's Java is then stopped with it.
        )
        resources.callback(_kill, self._process)
        while (commands := _open_if_read(pipes[0])) is None:
            self._check(deadline, "open its command pipe")
            time.sleep(_POLL)
        self._commands = commands
        resources.callback(_ask_to_leave, self._process, commands)
        self.first_update = self._receive(deadline)
        # Both ends are open now. Unlinked, the FIFOs cannot outlive even a killed client.
        for pipe in pipes:
            pipe.unlink()

    @property
    def running(self) -> bool:
        """False once it has been closed, or has failed."""
        return self._finalizer.alive

    def step(self, controls: int | Mapping[int, int] = 0) -> Any:
        """Play one tick and return its `Update`.

        ``controls`` is the first bot's `Controls` bits, or a mapping to them from bots' keys.
        """
        if not self.running:
            raise ConnectionError("This bot server has been stopped. Start another.")
        inputs = controls if isinstance(controls, Mapping) else {0: controls}
        command = Cmd(inputs={bot: {"controls": int(keys)} for bot, keys in inputs.items()})
        unsent, deadline = delimited(command), time.monotonic() + self._timeout
        with self._closing_on_failure():
            while unsent:
                try:
                    unsent = unsent[os.write(self._commands, unsent) :]
                except (BlockingIOError, BrokenPipeError):
                    self._check(deadline, "read a command")
                    time.sleep(_POLL)
            return self._receive(deadline)

    def close(self) -> None:
        """Ask the server to shut down, kill it if it does not, and remove its run folder."""
        self._finalizer()

    def __enter__(self) -> BotServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        # Even an interrupt leaves the two sides out of step, so there is no going on.
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _receive(self, deadline: float) -> Any:
        try:
            while (record := take_record(self._buffer)) is None:
                self._buffer += self._read(deadline)
            return Update.FromString(record)
        except (ValueError, DecodeError) as error:
            raise ConnectionError(self._describe(f"sent what is not an Update ({error})")) from None

    def _read(self, deadline: float) -> bytes:
        ready = self._selector.select(_POLL)
        # Asked before reading, so that an update sent just before an exit is not missed.
        exited = self._process.poll() is not None
        with contextlib.suppress(BlockingIOError):
            if chunk := os.read(self._updates, 1 << 16):
                return chunk
        if exited or time.monotonic() > deadline:
            self._check(deadline, "send an update")
        if ready:  # A pipe with no writer is always ready.
            time.sleep(_POLL)
        return b""

    def _check(self, deadline: float, awaited: str) -> None:
        if (status := self._process.poll()) is not None:
            ending = (
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )
            raise ConnectionError(self._describe(f"{ending} before it could {awaited}"))
        if time.monotonic() > deadline:
            _kill(self._process)
            what = f"did not {awaited} in {self._timeout:g} s; if it is only slow, raise timeout="
            raise TimeoutError(self._describe(what))

    def _describe(self, what: str) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _SHOWN_LOG_BYTES, 0))
        output = self._log.read(_SHOWN_LOG_BYTES).decode("utf-8", "replace").strip()
        ending = f"Its last output:\n{output}" if output else "It printed nothing."
        starting = not hasattr(self, "first_update")
        advice = lacking(self._home, self._arguments) if starting else ""
        return f"The bot server {self._arguments[0]} {what}. {ending}\n{advice}".rstrip()


def _arguments(command: StrPath | Sequence[StrPath]) -> list[str]:
    words = [command] if isinstance(command, str | os.PathLike) else command
    program, *rest = [os.fspath(word) for word in words] or [""]
    # Not through Path, which would turn ./server into a name to look up on PATH.
    program = os.path.expanduser(program)  # noqa: PTH111
    found = shutil.which(program) or shutil.which(str(Path(program).absolute()))
    if found:
        return [found, *rest]
    if Path(program).is_file():
        raise PermissionError(
            f"The bot server {program} is not executable. Use chmod +x, or give a whole command, "
            "such as ['java', '-jar', ...]."
        )
    raise FileNotFoundError(
        f"There is no bot server program at {program!r}. Give the path of the one you downloaded, "
        "or ['rltoolkit', 'bot-server'] for the synthetic stand-in."
    )


def _open_if_read(pipe: Path) -> int | None:
    try:
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return None


def _ask_to_leave(process: subprocess.Popen[bytes], commands: int) -> None:
    with contextlib.suppress(OSError):
        os.write(commands, delimited(Cmd(shutdown=True)))
    os.close(commands)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
