"""State as agents and tools see it: one mapping over every scope, which remembers what changed."""

import copy
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from enum import Enum
from typing import Any, Literal

from runtime.errors import UnsavableState
from runtime.jsondata import require_json

Scope = Literal["app", "user", "temp", "session"]


class _Missing(Enum):
    MISSING = "missing"


MISSING = _Missing.MISSING  # in place of the value of a key that is not set

TEMP = "temp:"
_PREFIXES: dict[str, Scope] = {"app": "app", "user": "user", "temp": "temp"}


def scope_of(key: str) -> Scope:
    prefix, colon, _ = key.partition(":")
    return _PREFIXES.get(prefix, "session") if colon else "session"


def in_scope(state: Mapping[str, Any], scope: Scope) -> dict[str, Any]:
    return {key: value for key, value in state.items() if scope_of(key) == scope}


def as_temp(values: Mapping[str, Any]) -> dict[str, Any]:
    """Session values are `temp:` state under a shorter name."""
    return {TEMP + name: value for name, value in require_json(values, "values").items()}


class _Copying(MutableMapping[str, Any]):
    """A mapping that keeps a copy of what it is given."""

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        super().setdefault(key, default)
        return self[key]  # the copy, so that `setdefault(key, []).append(item)` is not lost


class State(_Copying):
    """Writes stay here until the next event stores them. Changing a list or dict in place is a write too."""

    def __init__(self, *layers: dict[str, Any]) -> None:
        self._stored = ChainMap(*layers)
        self._written: dict[str, Any] = {}
        self._lent: dict[str, tuple[Any, Any]] = {}  # key → the stored value, and the copy handed out

    def __getitem__(self, key: str) -> Any:
        if key in self._written:
            return self._written[key]
        value = self._stored[key]
        if not isinstance(value, list | dict):
            return value
        original, lent = self._lent.get(key, (None, None))
        if lent == original != value:  # untouched here, and changed elsewhere
            lent = copy.deepcopy(value)
            self._lent[key] = (value, lent)
        return lent

    def __setitem__(self, key: str, value: Any) -> None:
        self._written |= require_json({key: value}, "state")

    def __delitem__(self, key: str) -> None:
        raise UnsavableState(f"state.{key} cannot be deleted: deltas only replace keys. Set it to None.")

    def __iter__(self) -> Iterator[str]:
        return iter({**self._stored, **self._written})

    def __len__(self) -> int:
        return len(self._stored.keys() | self._written.keys())

    def __repr__(self) -> str:
        return repr(dict(self))

    def take_delta(self) -> dict[str, Any]:
        changed = {key: lent for key, (original, lent) in self._lent.items() if lent != original}
        delta: dict[str, Any] = require_json(changed | self._written, "state")
        for key, value in (changed | self._written).items():  # whoever holds it may change it again
            self._lent[key] = (copy.deepcopy(value), value)
        self._written = {}
        return delta


class Values(_Copying):
    """Session values: they last for one turn, across its resumes, and are in no stored event."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __getitem__(self, name: str) -> Any:
        return self._state[TEMP + name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._state[TEMP + name] = value

    def __delitem__(self, name: str) -> None:
        del self._state[TEMP + name]

    def __iter__(self) -> Iterator[str]:
        return (key.removeprefix(TEMP) for key in self._state if key.startswith(TEMP))

    def __len__(self) -> int:
        return sum(1 for _ in self)
