"""The recorded outcome of an operation: a tool call, a child run or a wait."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """An exception, with enough of it to raise it again in another process."""

    types: tuple[str, ...]  # its class and that class's bases, as "module:name"
    message: str
    args: tuple[Any, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """It is stored once, when its outcome is known, and never changes."""

    key: str  # unique in its turn, and of any length
    name: str
    digest: str = ""  # of its input
    value: Any = None
    failure: Failure | None = None

    def to_json(self) -> str:
        return _OPERATION.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "Operation":
        return _OPERATION.validate_json(text)


_OPERATION = TypeAdapter(Operation)
