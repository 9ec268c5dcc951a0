"""The recorded outcome of an operation: a tool call, a child run or a wait."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from runtime.jsondata import clean_text, coerce_json


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """An exception, with enough of it to raise it again in another process."""

    types: tuple[str, ...]  # its class and that class's bases, as "module:name"
    message: str
    args: tuple[Any, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(error: Exception) -> "Failure":
        return Failure(
            types=tuple(_name(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)),
            message=clean_text(str(error)),
            args=tuple(map(coerce_json, error.args)),
            attributes={name: coerce_json(value) for name, value in vars(error).items()},
        )

    def exception(self) -> Exception:
        """Of the nearest class that this process has loaded. Nothing is imported, and no `__init__` runs."""
        loaded = {_name(kind): kind for kind in subclasses(Exception)}
        for name in self.types:
            with suppress(Exception):
                error: Exception = loaded[name].__new__(loaded[name])
                error.args = self.args
                vars(error).update(self.attributes)
                if str(error) != self.message:
                    error.args = (self.message,)
                return error
        return Exception(self.message)


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """It is stored once, when its outcome is known, and never changes."""

    key: str  # unique in its turn, and of any length
    name: str
    digest: str = ""  # of its input
    summary: str = ""  # the start of its input, to show when a resume asks for something else
    value: Any = None
    failure: Failure | None = None

    def __str__(self) -> str:
        return f"{self.name} with {self.summary}" if self.summary else self.name

    def to_json(self) -> str:
        return _OPERATION.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "Operation":
        return _OPERATION.validate_json(text)


_OPERATION = TypeAdapter(Operation)


def subclasses(root: type) -> Iterator[Any]:
    """The class and all that derive from it, with the newest of a parent's classes last."""
    yield root
    direct: list[type] = type.__subclasses__(root)
    for kind in direct:
        yield from subclasses(kind)


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"
