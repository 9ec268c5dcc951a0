"""Fills the placeholders of an instruction."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from runtime.errors import ArtifactNotFound, TemplateError
from runtime.jsondata import to_json
from runtime.state import TEMP

_NAME = r"artifact\.[^\s{}?]+|(?:app:|user:|temp:)?[^\W\d]\w*"
_PLACEHOLDER = re.compile(
    rf"""
      [$\\] \{{+ [^{{}}]* \}}                                   # ${{x}} and \{{x}} are left alone
    | (?P<double>\{{)? \{{ (?P<name>{_NAME}) (?P<optional>\?)? \}} (?(double)\}})
    """,
    re.VERBOSE,
)


async def fill(
    template: str, *, agent: str, state: Mapping[str, Any], load_artifact: Callable[[str], Awaitable[str]]
) -> str:
    """One pass, so a value that looks like a placeholder stays as it is."""
    filled, end = [], 0
    for match in _PLACEHOLDER.finditer(template):
        if not (name := match["name"]):
            continue
        try:
            if name.startswith("artifact."):
                value = await load_artifact(name.removeprefix("artifact."))
            else:
                value = state[TEMP + name if TEMP + name in state else name]
        except (KeyError, ArtifactNotFound):
            if not match["optional"]:
                raise TemplateError(
                    f"The instruction of agent {agent!r} uses {{{name}}}, which is not set. "
                    f"Set it, or write {{{name}?}} to make it optional."
                ) from None
            value = None
        filled += [template[end : match.start()], _as_text(value)]
        end = match.end()
    return "".join(filled) + template[end:]


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def required_names(template: str) -> list[str]:
    """The placeholders without which `fill` fails."""
    return [
        match["name"] for match in _PLACEHOLDER.finditer(template) if match["name"] and not match["optional"]
    ]
