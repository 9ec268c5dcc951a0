"""Stores Python values as JSON with their types, so that a replay gives what the first run gave.

Decoding runs no validator and no `__init__`, since one that converts a value would convert it twice.
"""

import dataclasses
import enum
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from pathlib import PurePath
from typing import Any, get_args
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, BaseModel, SecretStr, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from runtime.errors import ConfigError
from runtime.jsondata import MAX_DEPTH, NotData, clean_text, to_data, to_json

TAG = "$type"

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_SCALARS = (date, time, timedelta, Decimal, Fraction, UUID, PurePath, AnyUrl)


def encode(value: Any, depth: int = 0) -> Any:
    """Raises NotData for a value that could not be made again."""
    kind = type(value)
    if depth > MAX_DEPTH:
        raise NotData(f"a value nested more than {MAX_DEPTH} levels deep")
    if value is None or kind in (bool, str):
        return clean_text(value) if kind is str else value
    if kind in (int, float):
        return value if to_data(value) is value else {TAG: kind.__name__, "value": to_data(value)}
    if kind is list:
        return [encode(item, depth + 1) for item in value]
    if kind is dict and all(type(key) is str and key != TAG for key in value):
        return {clean_text(key): encode(item, depth + 1) for key, item in value.items()}
    name, content = _taken_apart(value)
    return {TAG: name, "value": encode(content, depth + 1)}


def decode(data: Any, declared: Any = Any) -> Any:
    """Classes are looked for in the `declared` type first, and then among those that are loaded."""
    if isinstance(data, list):
        return [decode(item, declared) for item in data]
    if not isinstance(data, dict):
        return data
    if TAG not in data:
        return {key: decode(item, declared) for key, item in data.items()}
    return _put_together(data[TAG], decode(data["value"], declared), declared)


def as_input(value: Any, subject: str) -> Any:
    """JSON from which pydantic makes this same value again. Raises ConfigError if there is none."""
    if isinstance(value, dict):
        return {str(key): as_input(item, f"{subject}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_input(item, f"{subject}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, BaseModel | SecretStr) and not _is_dataclass(value):
        try:
            return to_data(value)
        except NotData as error:
            raise ConfigError(f"{subject} is {error}, which is not JSON.") from None
    own = adapter(type(value))
    for only_given in (True, False):
        with suppress(ValidationError, PydanticSerializationError):
            dumped = own.dump_python(
                value, mode="json", by_alias=True, round_trip=True, exclude_unset=only_given
            )
            if own.validate_json(to_json(dumped)) == value:
                return to_data(dumped)
    raise ConfigError(
        f"{subject} is a {type(value).__name__} that would change if it were stored as JSON and parsed "
        "again, since it has a secret or a validator that converts a value. Pass its source data."
    )


def adapter(annotation: Any) -> TypeAdapter[Any]:
    with suppress(TypeError):  # an annotation need not be hashable
        return _cached_adapter(annotation)
    return TypeAdapter(annotation)


_cached_adapter = lru_cache(maxsize=1024)(TypeAdapter)


def subclasses(root: type) -> Iterator[Any]:
    """The class and all that derive from it, with the newest of a parent's classes last."""
    yield root
    direct: list[type] = type.__subclasses__(root)
    for kind in direct:
        yield from subclasses(kind)


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind, name = type(value), f"{type(value).__module__}:{type(value).__qualname__}"
    if isinstance(value, dict):  # a Counter or a defaultdict comes back as a plain one
        return "dict", [[key, item] for key, item in value.items()]
    if kind in _COLLECTIONS.values():
        return kind.__name__, list(value)
    if kind is bytes:
        return "bytes", value.hex()
    if kind is datetime:
        return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)]
    if isinstance(value, BaseModel):
        return name, dict(value.__getstate__())
    if isinstance(value, enum.Enum):
        return name, value.value
    if _is_dataclass(value):
        return name, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return name, list(value)
    if isinstance(value, SecretStr):
        return name, value.get_secret_value()
    if isinstance(value, _SCALARS):
        return name, str(value) if isinstance(value, Fraction) else to_jsonable_python(value)
    raise NotData(f"a {kind.__name__}")


def _put_together(name: str, content: Any, declared: Any) -> Any:
    match name:
        case "int":
            return int(Decimal(content))
        case "float":
            return float(content)
        case "dict":
            return dict(map(tuple, content))
        case "bytes":
            return bytes.fromhex(content)
        case "datetime":
            moment = datetime.fromisoformat(content[0])
            return moment.astimezone(ZoneInfo(content[1])) if content[1] else moment
        case _ if name in _COLLECTIONS:
            return _COLLECTIONS[name](content)
    kind = _find_class(name, declared)
    if issubclass(kind, BaseModel):
        model = kind.model_construct(**content["__dict__"])  # a field that was added since gets its default
        model.__setstate__(content | {"__dict__": vars(model) | content["__dict__"]})
        return model
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        record = object.__new__(kind)
        for field, value in content.items():
            object.__setattr__(record, field, value)
        return record
    if issubclass(kind, tuple):
        return kind(*content)
    if not issubclass(kind, (enum.Enum, SecretStr, *_SCALARS)):  # a replay decodes what a file gives it
        raise ConfigError(f"A recorded value cannot be a {name}.")
    return (
        adapter(kind).validate_python(content) if issubclass(kind, date | time | timedelta) else kind(content)
    )


def _find_class(name: str, declared: Any) -> Any:
    module, _, qualname = name.partition(":")
    if found := _declared_classes(declared).get(name):
        return found
    with suppress(KeyError, AttributeError):
        return reduce(getattr, qualname.split("."), sys.modules[module])
    # It is local to a function, or has moved to another module. Nothing is imported to find it.
    loaded = [kind for kind in subclasses(object) if kind.__qualname__ == qualname]
    if not (loaded := [kind for kind in loaded if kind.__module__ == module] or loaded):
        raise ConfigError(f"A recorded value is a {name}, and there is no such class any more.")
    return loaded[-1]


@lru_cache(maxsize=1024)
def _classes_in(declared: Any) -> dict[str, type]:
    return {f"{kind.__module__}:{kind.__qualname__}": kind for kind in _walk(declared, set())}


def _declared_classes(declared: Any) -> dict[str, type]:
    with suppress(TypeError):  # an annotation need not be hashable
        return _classes_in(declared)
    return {}


def _walk(annotation: Any, seen: set[type]) -> Iterator[type]:
    inner = list(get_args(annotation))
    if isinstance(annotation, type) and annotation not in seen:
        seen.add(annotation)
        yield annotation
        if issubclass(annotation, BaseModel):
            inner += [field.annotation for field in annotation.model_fields.values()]
        elif dataclasses.is_dataclass(annotation):
            inner += [field.type for field in dataclasses.fields(annotation)]
    for each in inner:
        yield from _walk(each, seen)


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)
