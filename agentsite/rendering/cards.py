"""A tool call as a card: its arguments, where it stands, and its result."""

import json
import unicodedata
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext_lazy as _

from agentsite.rendering import units
from runtime.calls import ToolCall
from runtime.parts import FunctionCall, FunctionResponse

SHOWN_CHARS = 4000
GLIMPSE_CHARS = 120

STATUS_LABELS = {
    "pending": _("Pending"),
    "waiting": _("Waiting"),
    "started": _("Running"),
    "detached": _("Running"),
    "ok": _("Done"),
    "error": _("Failed"),
    "not_run": _("Not run"),
    "unknown": _("Outcome unknown"),
}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def readable(value: Any) -> str:
    """With invisible characters spelled out, so that none can hide or reorder what is approved."""
    text = as_text(value)
    hidden = {char for char in set(text) - set("\n\t") if unicodedata.category(char) in ("Cc", "Cf")}
    return text.translate({ord(char): f"⟨U+{ord(char):04X}⟩" for char in hidden})


def readable_pairs(args: dict[str, Any] | None) -> list[tuple[str, str]]:
    return [(readable(name), readable(value)) for name, value in (args or {}).items()]


@dataclass(frozen=True, slots=True)
class Excerpt:
    whole: str
    url: str = ""  # of the whole

    @property
    def text(self) -> str:
        return self.whole[:SHOWN_CHARS]

    @property
    def is_cut(self) -> bool:
        return len(self.whole) > SHOWN_CHARS


@dataclass(slots=True, kw_only=True)
class Card:
    """Any of the three records of a call may be missing: a live page gets them one at a time."""

    id: str
    call: FunctionCall | None = None
    row: ToolCall | None = None
    response: FunctionResponse | None = None
    arguments_url: str = ""
    result_url: str = ""

    @property
    def status(self) -> str:
        return self.response.status if self.response else self.row.status if self.row else "pending"

    @property
    def label(self) -> str:
        return str(STATUS_LABELS[self.status])

    @property
    def arguments(self) -> Excerpt:
        assert self.call
        written = self.call.args if self.call.raw_args is None else self.call.raw_args
        return Excerpt(as_text(written), self.arguments_url)

    @property
    def glimpse(self) -> str:
        """Enough of the arguments to tell this card from the next."""
        values = self.call.args.values() if self.call else ()
        scalars = (str(value)[:GLIMPSE_CHARS] for value in values if isinstance(value, str | int | float))
        return ", ".join(scalars)[:GLIMPSE_CHARS]

    @property
    def result(self) -> Excerpt | None:
        if self.response is None:
            return None
        match self.response.response:
            case {"error": cause} if self.response.status != "ok":
                return Excerpt(as_text(cause), self.result_url)
            case value:
                return Excerpt(as_text(value), self.result_url)

    @property
    def duration(self) -> str:
        if not (self.row and self.row.started_at and self.row.finished_at):
            return ""
        return units.duration(max(self.row.finished_at - self.row.started_at, 0.001))
