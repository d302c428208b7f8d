"""Brief connections to the index's file.

DuckDB lets one process write or several read. So nothing holds a connection for long, and each
waits for its turn. A lock file beside the index is a turnstile: a writer holds it from the moment
it starts to wait, so that a stream of overlapping readers cannot keep it out for ever.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import pyarrow as pa
from filelock import FileLock, Timeout

from rltoolkit._files.atomic import atomic_file
from rltoolkit.errors import FormatError, check_format_version
from rltoolkit.index import schema

Connection = duckdb.DuckDBPyConnection

_POLL_SECONDS = 0.02
# DuckDB's words for a file in use: on Unix, on Windows, and by another thread of this process.
_IN_USE = (
    *("could not set lock", "another process", "already open"),
    *("different configuration", "file handle conflict"),
)


def exists(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def reading(path: Path, timeout: float) -> Iterator[Connection]:
    if not exists(path):
        raise FileNotFoundError(
            f"There is no index at {path}. Make one with Index.add, or by running: "
            f'rltoolkit index FOLDER_OF_REPLAYS --index "{path}"'
        )
    deadline = time.monotonic() + timeout
    if _turnstile_path(path).exists():
        try:
            with _turnstile(path, timeout):
                pass
        except TimeoutError:
            raise
        except OSError:
            pass  # One who may only read the folder cannot lock, and takes their chances.
    with _connect(path, deadline, read_only=True) as connection:
        _version(connection, path)
        yield connection


def prepare(path: Path, timeout: float) -> None:
    """Make the index or upgrade it, if need be. A lock or a wrong path is met now, not later."""
    if exists(path):
        with suppress(FormatError), reading(path, timeout) as connection:
            if _version(connection, path) == schema.FORMAT_VERSION:
                return
    with writing(path, timeout):
        pass


@contextmanager
def writing(path: Path, timeout: float) -> Iterator[Connection]:
    """One transaction, on an index that is made if it is missing and upgraded if it is old."""
    deadline = time.monotonic() + timeout
    path.parent.mkdir(parents=True, exist_ok=True)
    with _turnstile(path, timeout), _explaining_a_full_disk(path):
        if not exists(path):
            _create(path)
        with _connect(path, deadline, read_only=False) as connection:
            if (version := _version(connection, path)) < schema.FORMAT_VERSION:
                _transact(connection, schema.upgrade_statements(version))
            connection.begin()
            yield connection
            connection.commit()


def register(connection: Connection, name: str, **columns: Sequence[str]) -> None:
    """Make columns of text a table, for this connection."""
    arrays = {column: pa.array(texts, pa.string()) for column, texts in columns.items()}
    connection.register(name, pa.table(arrays))


def _transact(connection: Connection, statements: Iterable[str]) -> None:
    connection.execute(f"BEGIN; {';'.join(statements)}; COMMIT")


def _create(path: Path) -> None:
    # The log of a deleted index would be replayed into its successor.
    Path(f"{path}.wal").unlink(missing_ok=True)
    with atomic_file(path) as partial:
        try:
            with duckdb.connect(str(partial)) as connection:
                _transact(connection, schema.statements())
                # Closing would do this too, but says nothing if it fails.
                connection.execute("CHECKPOINT")
        finally:
            Path(f"{partial}.wal").unlink(missing_ok=True)


@contextmanager
def _explaining_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise OSError(
            f"The index {path} could not be written, and holds what it held. Free some space on "
            f"its disk and try again. DuckDB says: {error}"
        ) from None


def _turnstile_path(path: Path) -> Path:
    return Path(f"{path}.lock")


@contextmanager
def _turnstile(path: Path, timeout: float) -> Iterator[None]:
    try:
        held = FileLock(_turnstile_path(path)).acquire(timeout, poll_interval=_POLL_SECONDS)
    except Timeout:
        raise _locked(path, "Another writer has not finished.") from None
    with held:
        yield


@contextmanager
def _connect(path: Path, deadline: float, *, read_only: bool) -> Iterator[Connection]:
    while True:
        try:
            connection = duckdb.connect(
                str(path), read_only=read_only, config={"autoinstall_known_extensions": False}
            )
            break
        except duckdb.Error as error:
            if not any(words in str(error).lower() for words in _IN_USE):
                remedy = "Check that it is an index and that you may open it, or use another path."
                raise FormatError(path, "opening", str(error).rstrip("."), remedy) from None
            if time.monotonic() > deadline:
                raise _locked(path, f"DuckDB says: {error}") from None
            time.sleep(_POLL_SECONDS)
    with connection:
        yield connection


def is_current(connection: Connection) -> bool:
    """Only writing upgrades an index, so that an earlier one can be read where it is."""
    return connection.execute("FROM _format").fetchone() == (schema.FORMAT_VERSION,)


def _version(connection: Connection, path: Path) -> int:
    found = None
    with suppress(duckdb.CatalogException):
        found = connection.execute("SELECT version FROM _format").fetchone()
    if found is None:
        remedy = "Give the index a path of its own."
        raise FormatError(path, "tables", "this database is not an index of rltoolkit's", remedy)
    check_format_version(path, found[0], schema.FORMAT_VERSION)
    return int(found[0])


def _locked(path: Path, detail: str) -> TimeoutError:
    return TimeoutError(
        f"The index {path} is locked. DuckDB lets one process write or several read: close any "
        f"other connection to it, such as a duckdb shell or notebook, and try again. {detail}"
    )
