"""A queryset, compiled once.

@Query
def _items(session_id):
    return InboxItem.objects.filter(session=session_id).values_list("kind", "body")

_items(7)  # a list
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.utils import CursorWrapper
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.query import get_related_populators  # type: ignore[attr-defined]

Row = TypeVar("Row")
Statement = tuple[str, list[Any]]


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
        return self._compile(len(arguments)).run(arguments)

    def first(self, *arguments: int | str) -> Row | None:
        return next(iter(self(*arguments)), None)

    def statement(self, *arguments: int | str) -> Statement:
        return self._compile(len(arguments)).statement(arguments)

    def _compile(self, slots: int) -> "_Compiled":
        if self._compiled is None:
            with transaction.atomic(savepoint=False):  # Django compiles a lock only inside one
                self._compiled = _Compiled(self._build(*map(_Slot, range(slots))))
        return self._compiled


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

    def statement(self, arguments: Sequence[object]) -> Statement:
        return self._sql, [arguments[p.position] if isinstance(p, _Slot) else p for p in self._params]

    def run(self, arguments: Sequence[object]) -> list[Any]:
        with cursor() as rows:
            rows.execute(*self.statement(arguments))
            found = self._compiler.apply_converters(rows.fetchall(), self._converters)
        return list(map(self._instance if self._model else tuple, found))

    def _instance(self, values: list[Any]) -> Model:
        assert self._model
        row: Model = self._model.from_db(DEFAULT_DB_ALIAS, self._own, [values[i] for i in self._own.values()])
        for related in self._related:
            related.populate(values, row)
        for name, position in self._compiler.annotation_col_map.items():
            setattr(row, name, values[position])
        return row


def cursor() -> CursorWrapper:
    connection = connections[DEFAULT_DB_ALIAS]
    return getattr(connection, "preparing_cursor", connection.cursor)()  # SQLite keeps its plans anyway
