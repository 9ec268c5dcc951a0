"""Writes of single rows. They call no `save` method, send no signal, and return how many rows changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Model

from agentsite.prepared.queries import Statement, cursor


def insert(row: Model, *, key: Sequence[str] = (), replacing: Sequence[str] = ()) -> int:
    """A row with the same `key` fields is kept instead, and takes the new values of those in `replacing`."""
    model = type(row)
    values = {name: getattr(row, name) for name in _given_fields(model)}
    columns, marks = _each("{0}", model, *values), _each("%s", model, *values)
    sql = f'INSERT INTO "{model._meta.db_table}" ({columns}) SELECT {marks} WHERE {{}}'
    if key:
        action = f"UPDATE SET {_each('{0} = EXCLUDED.{0}', model, *replacing)}" if replacing else "NOTHING"
        sql += f" ON CONFLICT ({_each('{0}', model, *key)}) DO {action}"
    return _write(sql, model, values)


def update(model: type[Model], where: Mapping[str, Any], /, **values: Any) -> int:
    sql = f'UPDATE "{model._meta.db_table}" SET {_each("{0} = %s", model, *values)} {_where(model, *where)}'
    return _write(sql, model, values, where)


def save(row: Model, *fields: str) -> None:
    update(type(row), {"id": row.pk}, **{name: getattr(row, name) for name in fields})


def delete(model: type[Model], /, **where: Any) -> int:
    """Nothing cascades."""
    return _write(f'DELETE FROM "{model._meta.db_table}" {_where(model, *where)}', model, where)


@dataclass(frozen=True, slots=True)
class _Write:
    sql: str  # with a place for one more condition
    params: list[Any]

    def run(self) -> int:
        with cursor() as written:
            written.execute(self.sql.format("TRUE"), self.params)
            return int(written.rowcount)


class Batch:
    """Writes that commit together or not at all, in one round trip. Each must be to another row."""

    def __init__(self) -> None:
        self._writes: list[_Write] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Inside, this module's writes are held back, and each says that it changed one row."""
        token = _held_back.set(self._writes)
        try:
            yield
        finally:
            _held_back.reset(token)

    def commit_if(self, guard: Statement) -> bool:
        """If that query finds a row. It must lock whatever the writes were worked out from."""
        if connection.vendor == "postgresql":
            return _finds_a_row(self._as_one(guard))
        with transaction.atomic():  # SQLite has no round trips, and no writes inside WITH
            if found := _finds_a_row(guard):
                for write in self._writes:
                    write.run()
        return found

    def _as_one(self, guard: Statement) -> Statement:
        (sql, params), names = guard, [f"write{number}" for number in range(len(self._writes))]
        writes = ", ".join(
            f"{name} AS ({write.sql.format('EXISTS (TABLE guard)')} RETURNING 1)"
            for name, write in zip(names, self._writes, strict=True)
        )
        in_order = ", ".join(f"(SELECT count(*) FROM {name})" for name in names)
        params = [*params, *(param for write in self._writes for param in write.params)]
        return f"WITH guard AS ({sql}), {writes} SELECT {in_order} FROM guard", params


_held_back: ContextVar[list[_Write] | None] = ContextVar("held_back", default=None)


def _write(sql: str, model: type[Model], *groups: Mapping[str, Any]) -> int:
    database, values = connections[DEFAULT_DB_ALIAS], (item for group in groups for item in group.items())
    write = _Write(sql, [_field(model, name).get_db_prep_save(value, database) for name, value in values])
    if (batch := _held_back.get()) is None:
        return write.run()
    batch.append(write)
    return 1


def _finds_a_row(statement: Statement) -> bool:
    with cursor() as rows:
        rows.execute(*statement)
        return bool(rows.fetchall())


def _where(model: type[Model], *names: str) -> str:
    return f"WHERE {_each('{0} = %s', model, *names, by=' AND ')} AND {{}}"


@cache
def _given_fields(model: type[Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if field is not model._meta.auto_field]


@cache
def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)


@cache
def _each(pattern: str, model: type[Model], *names: str, by: str = ", ") -> str:
    return by.join(pattern.format(f'"{_field(model, name).column}"') for name in names)
