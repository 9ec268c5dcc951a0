"""Turns values into JSON that every database and provider accepts."""

import base64
import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from runtime.errors import UnsavableState

MAX_DEPTH = 64
MAX_INTEGER_BITS = 14_000  # Python's JSON neither writes nor reads a number of over 4,300 digits

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def clean_text(text: str) -> str:
    """Replace NUL and lone surrogates with U+FFFD, and join the surrogates that form a pair."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def coerce_json(value: object, within: tuple[int, ...] = ()) -> Any:
    """The nearest JSON to any value. It never fails: a tool that has run must get a result."""
    match value:
        case str():
            return clean_text(str.__str__(value))
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case int() if value.bit_length() > MAX_INTEGER_BITS:
            return str(Decimal(value))
        case None | int() | float() if type(value).__module__ == "builtins":
            return value
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
    if len(within) > MAX_DEPTH or id(value) in within:
        return "(nested too deeply)"
    within = (*within, id(value))
    try:
        if isinstance(value, Mapping):
            return {clean_text(str(key)): coerce_json(item, within) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [coerce_json(item, within) for item in value]
        return coerce_json(to_jsonable_python(value, fallback=str, bytes_mode="base64"), within)
    except Exception:
        return f"(a {type(value).__name__} that cannot be shown)"


def require_json(value: object, field: str, depth: int = 0) -> Any:
    """A JSON copy of state. Unlike `coerce_json` it refuses what JSON cannot hold, naming the field."""
    if depth > MAX_DEPTH:
        raise UnsavableState(f"{field} cannot be saved: it is nested more than {MAX_DEPTH} levels deep.")
    match value:
        case float() if not math.isfinite(value):
            raise UnsavableState(f"{field} cannot be saved: JSON has no {value}.")
        case None | str() | int() | float():
            return coerce_json(value)
        case Mapping():
            for key in value:
                if not isinstance(key, str):
                    raise UnsavableState(f"{field} cannot be saved: its key {key!r} is not a string.")
            return {clean_text(k): require_json(item, f"{field}.{k}", depth + 1) for k, item in value.items()}
        case list() | tuple():
            return [require_json(item, f"{field}[{index}]", depth + 1) for index, item in enumerate(value)]
        case _ if isinstance(value, BaseModel) or _is_record(value):
            return require_json(_dump(value, field, depth), field, depth + 1)
    raise UnsavableState(f"{field} cannot be saved: a {type(value).__name__} is not JSON.")


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _dump(record: Any, field: str, depth: int) -> Any:
    try:
        return to_jsonable_python(record)
    except PydanticSerializationError as error:
        # pydantic names the type but not the field, so look for the member that fails.
        names = (
            vars(record) if isinstance(record, BaseModel) else [f.name for f in dataclasses.fields(record)]
        )
        for name in names:
            member = getattr(record, name)
            try:
                to_jsonable_python(member)
            except PydanticSerializationError:
                require_json(member, f"{field}.{name}", depth + 1)
        raise UnsavableState(f"{field} cannot be saved: {error}") from error


def to_json(value: object) -> str:
    """Compact JSON that keeps the order of keys, so that prompts stay cacheable."""
    return _ENCODER.encode(value)


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
