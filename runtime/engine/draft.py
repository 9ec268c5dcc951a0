"""A reply in progress, remembered so that a stop can store what was already shown."""

from dataclasses import dataclass, field, replace
from typing import Literal

from runtime.events import Event
from runtime.models.base import Usage, estimate_tokens
from runtime.parts import Part, Text, Thought


@dataclass(slots=True)
class Draft:
    event: Event  # stamped but empty; its id is the one that the partial and the closing events share
    prompt_tokens: int | None = None  # set when a model is writing it
    text: list[str] = field(default_factory=list)
    thought: list[str] = field(default_factory=list)

    def add(self, partial: Event) -> None:
        if partial.restarts:
            self.text, self.thought = [], []
        for part in partial.content:
            if isinstance(part, Text):
                self.text.append(part.text)
            elif isinstance(part, Thought):
                self.thought.append(part.text)

    def closed(self, finish_reason: Literal["stop", "stopped", "paused"]) -> Event:
        text, thought = "".join(self.text), "".join(self.thought)
        parts: list[Part] = [part for part in (Thought(thought), Text(text)) if part.text]
        usage = None
        if self.prompt_tokens is not None:
            usage = Usage(self.prompt_tokens, estimate_tokens(text + thought), estimated=True)
        return replace(self.event, content=parts, finish_reason=finish_reason, usage=usage)
