"""Checks a message's typed input before the message is accepted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _
from pydantic import ValidationError

from agentsite.catalog import inspection
from agentsite.catalog.models import App
from agentsite.turns.actions.refusals import Invalid
from runtime import typed
from runtime.jsondata import to_json

MAX_PROBLEMS = 50
MAX_PROBLEM_CHARS = 300


@dataclass(frozen=True, slots=True)
class Problem:
    path: tuple[str | int, ...]  # empty if it is about the whole input
    message: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message


class BadInput(Invalid):
    status = 422

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(_("The input is not valid. %(causes)s") % {"causes": "; ".join(map(str, problems))})
        self.problems = problems


def input_problems(app: App, data: Any) -> list[Problem]:
    if (root := inspection.typed_root(app)) is None:
        return []
    try:
        typed.adapter(root.input_type).validate_json(to_json(data))
    except ValidationError as error:
        return [
            Problem(each["loc"], each["msg"][:MAX_PROBLEM_CHARS]) for each in error.errors()[:MAX_PROBLEMS]
        ]
    return []
