"""Prints a turn as it happens."""

import re
from typing import TextIO

from runtime.events import USER, Event
from runtime.jsondata import to_json

SHOWN_CHARS = 500  # of a result

# Control characters and direction overrides: with them, a model could redraw what is up for approval.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class Screen:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._printed: dict[str, int] = {}  # how much of each reply in progress
        self._on_line: str | None = None  # the reply that the open line belongs to

    def show(self, event: Event) -> None:
        if event.author == USER:
            return
        if event.restarts and self._printed.pop(event.id, 0):
            self.line("  (the reply starts again)")
        if event.partial:
            self._printed[event.id] = self._printed.get(event.id, 0) + len(event.text)
            self._continue(event, event.text)
            return
        self._continue(event, event.text[self._printed.pop(event.id, 0) :])
        self.end_line()
        if event.node and event.node.phase == "started":
            self.line(f"  · {event.node.name}")
        for call in event.function_calls:
            self.line(f"  → {call.name} {to_json(call.args)}")
        for result in event.function_responses:
            if result.edited_args is not None:
                self.line(f"  → {result.name} {to_json(result.edited_args)} (edited)")
            text = " ".join(result.text.split())
            self.line(f"  ← {result.name}: {text[:SHOWN_CHARS]}{'…' * (len(text) > SHOWN_CHARS)}")
        if event.error:
            self.line(f"  ! {event.error.message}")

    def line(self, text: str) -> None:
        self.end_line()
        self._write(f"{text}\n")

    def end_line(self) -> None:
        if self._on_line:
            self._on_line = None
            self._write("\n")

    def _continue(self, event: Event, text: str) -> None:
        if text and self._on_line != event.id:
            self.end_line()
            self._on_line = event.id
            self._write(f"{event.author}: ")
        self._write(text)

    def _write(self, text: str) -> None:
        self._out.write(escape_controls(text))
        self._out.flush()
