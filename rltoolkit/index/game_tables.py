"""A game's own tables and columns: from DataFrames to stored types, and room for them in the file.

Whatever cannot be stored is left out alone, and reported.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rltoolkit.index import schema
from rltoolkit.index.database import Connection
from rltoolkit.index.schema import ARROW_SCHEMAS, ARROW_TYPES, quoted

#: Takes what is wrong, what was lost, and the remedy.
Report = Callable[[str, str, str], None]

_RENAME = "Give it another name in the game's index_tables."
_PLAIN_TYPES = {
    "BOOLEAN": (pa.types.is_boolean,),
    "BIGINT": (pa.types.is_integer,),
    "DOUBLE": (pa.types.is_floating,),
    "VARCHAR": (pa.types.is_string, pa.types.is_large_string),
    "TIMESTAMP": (pa.types.is_timestamp,),
    "DATE": (pa.types.is_date,),
}
_LARGEST_EXACT_DOUBLE = 2**53


def as_arrow(tables: Mapping[Any, pd.DataFrame], report: Report) -> dict[str, pa.Table]:
    """What ``index_tables`` gave, in the stored types. SQL ignores case, so names are lowered."""
    converted: dict[str, pa.Table] = {}
    for given, frame in tables.items():
        name = str(given).lower()
        if fault := _fault_of_name(name, schema.is_reserved_table(name), converted):
            report(f"the table {given!r} {fault}", "that table", _RENAME)
        elif len(frame) or name not in ARROW_SCHEMAS:
            converted[name] = _table_as_arrow(name, frame, report)
    return converted


def _fault_of_name(name: str, reserved: bool, taken: Mapping[str, Any]) -> str | None:
    if not name or not name.isprintable():
        return "has an empty or unprintable name"
    if name in taken:
        return "is given twice, since SQL ignores case"
    return "has a name that the index reserves" if reserved else None


def _table_as_arrow(table: str, frame: pd.DataFrame, report: Report) -> pa.Table:
    fixed = ARROW_SCHEMAS.get(table, pa.schema([]))
    columns: dict[str, pa.Array] = {}
    for given, values in frame.items():
        name, whose = str(given).lower(), f"the column {given!r} of {table}"
        if fault := _fault_of_name(name, schema.is_reserved_column(table, name), columns):
            report(f"{whose} {fault}", "that column", _RENAME)
            continue
        wanted = fixed.field(name).type if name in fixed.names else None
        try:
            array = pa.array(values.array, from_pandas=True)
            # The type of a column of nulls is an accident, and would clash with the real one.
            if array.null_count < len(array):
                columns[name] = _cast(array, wanted or ARROW_TYPES[_sql_type(array.type)])
        except (pa.ArrowException, TypeError, OverflowError) as error:
            stored = f"as {_sql_type(wanted)}" if wanted else "in one type"
            remedy = "Convert it in the game's index_tables, or give it another name."
            report(f"{whose} cannot be stored {stored} ({error})", "that column", remedy)
    # Filled in on writing. It also keeps the count of rows if no other column is left.
    return pa.table({"replay": pa.nulls(len(frame), pa.string()), **columns})


def _cast(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    # Only nanoseconds may be dropped.
    return array if array.type == wanted else array.cast(wanted, safe=wanted != pa.timestamp("us"))


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return _sql_type(kind.value_type)
    if pa.types.is_list(kind) and not pa.types.is_nested(kind.value_type):
        return f"{_sql_type(kind.value_type)}[]"
    for name, tests in _PLAIN_TYPES.items():
        if any(test(kind) for test in tests):
            return name
    raise TypeError(f"{kind} is not a number, text, a time or a list of those")


def table_names(connection: Connection) -> list[str]:
    """Every table that games fill. One that a user made with SQL is not among them."""
    query = "SELECT name FROM _tables WHERE name IN (SELECT table_name FROM duckdb_tables())"
    return [*schema.GAME_TABLES, *(name for (name,) in connection.execute(query).fetchall())]


class Layout:
    """The tables and columns of an index, which grow as games bring their own.

    DuckDB cannot alter a table after changing its rows in the same transaction, so `admit` every
    table before writing any.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._types: dict[str, dict[str, str]] = {}
        # Columns of whole numbers, admitted but not yet written, that a DOUBLE would round.
        self._exact: set[tuple[str, str]] = set()

    def admit(self, tables: Mapping[str, pa.Table], report: Report) -> dict[str, pa.Table]:
        """Make room for ``tables``, and return them without what clashes with the index."""
        admitted = {name: self._admit(name, table, report) for name, table in tables.items()}
        return {name: table for name, table in admitted.items() if table is not None}

    def _admit(self, name: str, table: pa.Table, report: Report) -> pa.Table | None:
        fixed = ARROW_SCHEMAS[name].names if name in ARROW_SCHEMAS else ["replay"]
        own = [column for column in table.column_names if column not in fixed]
        if not own and name in ARROW_SCHEMAS:
            return table
        if not self._find_or_create(name):
            what = f"the table {name!r} is already in the index, and no game made it"
            report(what, "that table", _RENAME)
            return None
        for column in own:
            if not self._fit(name, column, table[column]):
                given, stored = _sql_type(table[column].type), self._types[name][column]
                what = f"the column {column!r} of {name} is {given} here, but {stored} in the index"
                remedy = "Give it one type in every episode, another name, or a new index."
                report(what, "that column", remedy)
                table = table.drop_columns(column)
        return table

    def _find_or_create(self, name: str) -> bool:
        if name not in self._types:
            query = """SELECT lower(column_name), data_type FROM duckdb_columns()
                WHERE lower(table_name) = ? AND schema_name = 'main'"""
            if not (types := dict(self._connection.execute(query, [name]).fetchall())):
                self._connection.execute(f"CREATE TABLE {quoted(name)} (replay VARCHAR)")
                self._connection.execute("INSERT INTO _tables SELECT ? EXCEPT FROM _tables", [name])
            elif name not in table_names(self._connection):
                return False
            self._types[name] = types
        return True

    def _fit(self, name: str, column: str, values: pa.ChunkedArray) -> bool:
        given, stored = _sql_type(values.type), self._types[name].get(column)
        whole = values.drop_null().to_numpy() if given == "BIGINT" else np.zeros(1)
        exact = max(-int(whole.min()), int(whole.max())) > _LARGEST_EXACT_DOUBLE
        if stored is None:
            self._alter(name, f"ADD COLUMN {quoted(column)}", column, given)
        elif (stored, given) == ("BIGINT", "DOUBLE") and not self._holds_exact(name, column):
            # pandas makes floats of whole numbers as soon as one is missing.
            self._alter(name, f"ALTER COLUMN {quoted(column)} TYPE", column, given)
        elif stored != given and ((stored, given) != ("DOUBLE", "BIGINT") or exact):
            return False
        if exact:
            self._exact.add((name, column))
        return True

    def _holds_exact(self, name: str, column: str) -> bool:
        large = f"abs({quoted(column)}::HUGEINT) > {_LARGEST_EXACT_DOUBLE}"
        found = self._connection.execute(f"FROM {quoted(name)} WHERE {large} LIMIT 1").fetchall()
        return bool(found) or (name, column) in self._exact

    def _alter(self, name: str, change: str, column: str, kind: str) -> None:
        self._connection.execute(f"ALTER TABLE {quoted(name)} {change} {kind}")
        self._types[name][column] = kind
        if name == "players":  # A view remembers the columns that its `*` stood for.
            self._connection.execute(";".join(schema.view_statements()))
