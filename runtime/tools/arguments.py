"""Parses a call's arguments with pydantic, so that every parse of the stored JSON gives the same values.

What is stored is the parser's input and never its output, since a validator would convert that a second time.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from runtime.interrupts import ArgumentPath
from runtime.jsondata import coerce_json, to_json
from runtime.state import MISSING


class Arguments(dict[str, Any]):
    """A call's arguments as JSON, with the defaults filled in for approvers and hooks to see.

    `defaults` says where those are. They are left out of a parse, as pydantic does not validate a default,
    and a generated one is put back afterwards.
    """

    def __init__(self, values: Mapping[str, Any], defaults: Sequence[ArgumentPath] | None = None) -> None:
        super().__init__(copy.deepcopy(dict(values)))
        self.defaults = tuple(map(tuple, defaults or ()))

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Arguments":
        return values if isinstance(values, Arguments) else Arguments(values)

    def revised(self, values: Mapping[str, Any]) -> "Arguments":
        """Edited arguments, in which a default that was left alone is still a default."""
        kept = [path for path in self.defaults if _identical(_at(self, path), _at(values, path))]
        return Arguments(values, kept)

    def given(self) -> dict[str, Any]:
        given = copy.deepcopy(dict(self))
        for *parent, key in self.defaults:
            del _at(given, parent)[key]
        return given


def parse(model: type[BaseModel], args: Arguments) -> BaseModel:
    given, defaults = args.given(), set(args.defaults)
    parsed = _validate(model, given)
    for member in _members(parsed, given) if defaults else ():
        if member.path in defaults:
            object.__setattr__(member.owner, member.name, _restored(member.value, _at(args, member.path)))
    return parsed


def complete(model: type[BaseModel], args: Arguments) -> Arguments:
    """The form to store. Values that pydantic coerces are shown coerced, and defaults are filled in."""
    completed, defaults = _completed(_validate(model, given := args.given()), given)
    if args.defaults:  # a generated default that somebody has seen stays as it is
        again = _completed(_validate(model, given), given)[0]
        for path in set(args.defaults).intersection(defaults):
            if _at(again, path) != _at(completed, path):
                _at(completed, path[:-1])[path[-1]] = _at(args, path)
    return Arguments(completed, defaults)


def complete_output(parsed: BaseModel, reply: Any) -> Any:
    """The same for a model's structured reply, without the keys that its schema does not have."""
    return coerce_json(_completed(parsed, reply, drop_ignored=True)[0])


def _completed(parsed: BaseModel, given: Any, drop_ignored: bool = False) -> tuple[Any, list[ArgumentPath]]:
    model, members = type(parsed), list(_members(parsed, given))
    completed = _coerced(
        model, given, [m for m in members if m.raw is not MISSING and m.value is not MISSING]
    )
    defaults = []
    for member in members:
        if member.raw is MISSING and (shown := _dump(member.value)) is not MISSING:
            _at(completed, member.path[:-1])[member.path[-1]] = shown
            defaults.append(member.path)
        elif member.value is MISSING and drop_ignored:
            del _at(completed, member.path[:-1])[member.path[-1]]
    return completed, defaults


def is_own_output(model: type[BaseModel], args: Mapping[str, Any]) -> bool:
    """Whether a parse leaves these arguments as they are, and none of them is a masked secret."""
    with suppress(ValidationError):
        dumped = _validate(model, dict(args)).model_dump(mode="json", by_alias=True)
        return dumped == args and '"**********"' not in to_json(args)
    return False


class _Member(NamedTuple):
    """A parsed value that has no parts, a default, or a key that the parse ignored."""

    path: ArgumentPath
    value: Any  # or MISSING
    raw: Any  # its JSON as given, or MISSING
    owner: Any = None
    name: str = ""


def _members(value: Any, raw: Any, path: ArgumentPath = ()) -> Iterator[_Member]:
    if isinstance(value, RootModel):
        yield from _members(value.root, raw, path)
    elif isinstance(raw, dict) and (fields := _fields(value)):
        for name, keys in fields.items():
            if key := next((key for key in keys if key in raw), None):
                yield from _members(getattr(value, name), raw[key], (*path, key))
            elif hasattr(value, name):
                yield _Member((*path, keys[0]), getattr(value, name), MISSING, value, name)
        known = {key for keys in fields.values() for key in keys}.union(
            getattr(value, "model_extra", None) or ()
        )
        yield from (_Member((*path, key), MISSING, raw[key]) for key in raw if key not in known)
    elif isinstance(raw, dict) and isinstance(value, Mapping) and len(raw) == len(value):
        for key, item in zip(raw, value.values(), strict=True):
            yield from _members(value.get(key, item), raw[key], (*path, key))
    elif isinstance(raw, list) and isinstance(value, list | tuple) and len(raw) == len(value):
        for index, item in enumerate(value):
            yield from _members(item, raw[index], (*path, index))
    else:
        yield _Member(path, value, raw)


def _fields(value: Any) -> dict[str, list[str]]:
    """The JSON keys that each field of a model or a dataclass may have."""
    if not isinstance(value, BaseModel):
        return {f.name: [f.name] for f in dataclasses.fields(value)} if _is_dataclass(value) else {}
    fields = {}
    for name, info in type(value).model_fields.items():
        alias = info.validation_alias or info.alias
        choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
        fields[name] = [*(choice for choice in choices if isinstance(choice, str)), name]
    return fields


def _coerced(model: type[BaseModel], given: dict[str, Any], members: list[_Member]) -> dict[str, Any]:
    """Write 5 for "5", so that a guard can compare it, but only where the parse stays the same."""
    by_field = defaultdict(list)  # the items of a list are tried together
    for member in members:
        if (
            member.path
            and (dumped := _dump(member.value)) is not MISSING
            and not _identical(dumped, member.raw)
        ):
            by_field[tuple(key for key in member.path if isinstance(key, str))].append((member, dumped))
    for changes in by_field.values():
        candidate = copy.deepcopy(given)
        for member, dumped in changes:
            _at(candidate, member.path[:-1])[member.path[-1]] = dumped
        with suppress(Exception):  # a validator may fail in any way on its own output
            values = _values(model, candidate)
            if all(_identical(values[member.path], member.value) for member in members):
                given = candidate
    return copy.deepcopy(given)


def _restored(generated: Any, shown: Any) -> Any:
    """The default that was shown, in place of one that has just been generated. No validator of ours runs."""
    if _dump(generated) == shown:
        return generated
    if isinstance(shown, dict) and (fields := _fields(generated)):
        generated = copy.copy(generated)
        for name in fields.keys() & shown.keys():
            object.__setattr__(generated, name, _restored(getattr(generated, name), shown[name]))
        return generated
    if type(generated) in (list, tuple) and isinstance(shown, list) and len(generated) == len(shown):
        return type(generated)(map(_restored, generated, shown))
    if type(generated) is dict and isinstance(shown, dict):
        return {key: _restored(generated.get(key), item) for key, item in shown.items()}
    with suppress(ValidationError, PydanticUserError):
        return TypeAdapter(type(generated)).validate_python(shown)
    return shown


def _validate(model: type[BaseModel], given: dict[str, Any]) -> BaseModel:
    return model.model_validate_json(to_json(given))


def _values(model: type[BaseModel], given: dict[str, Any]) -> dict[ArgumentPath, Any]:
    return {member.path: member.value for member in _members(_validate(model, given), given)}


def _dump(value: Any) -> Any:
    if isinstance(value, Iterator):  # dumping would use it up
        return MISSING
    with suppress(PydanticSerializationError, ValueError):
        return coerce_json(to_jsonable_python(value, by_alias=False))
    return MISSING


def _at(values: Any, path: Sequence[str | int]) -> Any:
    for key in path:
        try:
            values = values[key]
        except (LookupError, TypeError):
            return MISSING
    return values


def _identical(one: Any, other: Any) -> bool:
    return type(one) is type(other) and bool(one == other)


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)
