"""Runs a prepared statement in one call to libpq.

psycopg's own cursor makes about six, and at each the GIL goes to another thread and must be won back.
"""

from collections.abc import Sequence
from itertools import count
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from psycopg import Connection, errors, pq
from psycopg.adapt import PyFormat, Transformer

MAX_PREPARED = 300  # for one connection; further statements are planned each time

_numbers = count()
_names: WeakKeyDictionary[Connection, dict[tuple[str, object], bytes]] = WeakKeyDictionary()


class PreparingCursor:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._values = Transformer(connection)
        self._query = SimpleNamespace(query=None)  # where Django's query log looks
        self.rowcount = -1

    def execute(self, sql: str, params: Sequence[Any]) -> None:
        self._query.query = sql.encode()
        link, names = self._connection.pgconn, _names.setdefault(self._connection, {})
        if not self._connection.autocommit and link.transaction_status == pq.TransactionStatus.IDLE:
            _checked(link.exec_(b"BEGIN"))
        dumped, types = self._values.dump_sequence(params, [PyFormat.TEXT] * len(params)), self._values.types
        if (name := names.pop((sql, types), None)) is None:
            name = b"s%d" % next(_numbers) if len(names) < MAX_PREPARED else b""
            numbered = sql % tuple(f"${number + 1}" for number in range(len(params)))
            _checked(link.prepare(name, numbered.encode(), types))
        result = _checked(link.exec_prepared(name, dumped))  # type: ignore[arg-type]  # None is NULL
        if name:  # one that failed is prepared afresh, since a migration may have outdated it
            names[sql, types] = name
        self._values.set_pgresult(result)
        self.rowcount = result.command_tuples or 0

    def fetchall(self) -> list[tuple[Any, ...]]:
        return self._values.load_rows(0, self.rowcount, tuple)

    def close(self) -> None:
        pass


def _checked(result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status in (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK):
        return result
    if result.error_field(pq.DiagnosticField.SQLSTATE):
        raise errors.error_from_result(result)
    raise errors.OperationalError(result.get_error_message())  # libpq's own: the connection is lost
