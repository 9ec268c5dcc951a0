"""Statements that every turn runs, compiled once. Building one costs the ORM more than running it.

    @Query
    def _items(session_id):
        return InboxItem.objects.filter(session=session_id).values_list("kind", "body")

    _items(7)  # a list

The writes here call no `save` method and send no signal.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.utils import CursorWrapper
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.query import get_related_populators  # type: ignore[attr-defined]

Row = TypeVar("Row")


class _Slot(Expression):
    """Stands for an argument while a query is built."""

    def __init__(self, position: int) -> None:
        super().__init__(Field())
        self.position = position

    def as_sql(self, *_: object) -> tuple[str, list[Any]]:
        return "%s", [self]


class Query(Generic[Row]):
    """The function runs once, on placeholders, so it may only pass them to lookups. They are ints or strs."""

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self._build = build
        self._compiled: _Compiled | None = None

    def __call__(self, *arguments: int | str) -> list[Row]:
        if self._compiled is None:
            self._compiled = _Compiled(self._build(*map(_Slot, range(len(arguments)))))
        return self._compiled.run(arguments)

    def first(self, *arguments: int | str) -> Row | None:
        return next(iter(self(*arguments)), None)


class _Compiled:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        compiler: Any = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._params = compiler.as_sql()
        self._columns = [column for column, *_ in compiler.select]
        self._converters = compiler.get_converters(self._columns)
        self._compiler = compiler
        self._model = None if queryset.query.values_select else queryset.model
        if self._model:
            self._own = {self._columns[i].target.attname: i for i in compiler.klass_info["select_fields"]}
            self._related = get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)

    def run(self, arguments: Sequence[object]) -> list[Any]:
        params = [arguments[param.position] if isinstance(param, _Slot) else param for param in self._params]
        with _cursor() as cursor:
            cursor.execute(self._sql, params)
            found = self._compiler.apply_converters(cursor.fetchall(), self._converters)
        return list(map(self._instance if self._model else tuple, found))

    def _instance(self, values: list[Any]) -> Model:
        assert self._model
        row: Model = self._model.from_db(DEFAULT_DB_ALIAS, self._own, [values[i] for i in self._own.values()])
        for related in self._related:
            related.populate(values, row)
        for name, position in self._compiler.annotation_col_map.items():
            setattr(row, name, values[position])
        return row


def insert(row: Model, *, key: Sequence[str] = (), replacing: Sequence[str] = ()) -> int:
    """If a row with the same `key` fields exists, it is kept, with any new values in `replacing`. Counts writes."""
    model = type(row)
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    values = {field.attname: getattr(row, field.attname) for field in fields}
    columns, marks = _each("{0}", model, *values), _each("%s", model, *values)
    sql = f"INSERT INTO {_table(model)} ({columns}) VALUES ({marks})"
    if key:
        action = f"UPDATE SET {_each('{0} = EXCLUDED.{0}', model, *replacing)}" if replacing else "NOTHING"
        sql += f" ON CONFLICT ({_each('{0}', model, *key)}) DO {action}"
    return _write(sql, model, values)


def update(model: type[Model], where: Mapping[str, Any], /, **values: Any) -> int:
    """Returns how many rows have the values in `where`."""
    changes, conditions = _each("{0} = %s", model, *values), _each("{0} = %s", model, *where, by=" AND ")
    return _write(f"UPDATE {_table(model)} SET {changes} WHERE {conditions}", model, values, where)


def save(row: Model, *fields: str) -> None:
    update(type(row), {"id": row.pk}, **{name: getattr(row, name) for name in fields})


def delete(model: type[Model], /, **where: Any) -> int:
    """Nothing cascades."""
    return _write(
        f"DELETE FROM {_table(model)} WHERE {_each('{0} = %s', model, *where, by=' AND ')}", model, where
    )


def _table(model: type[Model]) -> str:
    return f'"{model._meta.db_table}"'


@cache
def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)


@cache
def _each(pattern: str, model: type[Model], *names: str, by: str = ", ") -> str:
    return by.join(pattern.format(f'"{_field(model, name).column}"') for name in names)


def _write(sql: str, model: type[Model], *groups: Mapping[str, Any]) -> int:
    with _cursor() as cursor:
        values = (item for group in groups for item in group.items())
        cursor.execute(
            sql, [_field(model, name).get_db_prep_save(value, cursor.db) for name, value in values]
        )
        return int(cursor.rowcount)


def _cursor() -> CursorWrapper:
    connection = connections[DEFAULT_DB_ALIAS]
    return getattr(connection, "preparing_cursor", connection.cursor)()  # SQLite keeps its plans anyway
