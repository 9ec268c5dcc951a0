"""What a model was sent, kept in linear space: the setup once, and the history as a digest."""

from collections.abc import Sequence
from dataclasses import asdict

from runtime.events import Event, ModelCall
from runtime.jsondata import clean_text, to_json
from runtime.models.base import Message, ModelRequest
from runtime.prompt.history import build_history, history_digest
from runtime.prompt.window import fit


def setup_json(request: ModelRequest) -> str:
    """Everything in a request but its messages."""
    setup = {
        "instruction": request.instruction,
        "tools": [
            {"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools
        ],
        "settings": {name: value for name, value in asdict(request.settings).items() if value is not None},
        "output_schema": request.output_schema,
    }
    return clean_text(to_json(setup))


def rebuild_history(events: Sequence[Event], call: ModelCall) -> tuple[list[Message], bool]:
    """The messages of a past model call, and whether they are provably the ones that were sent."""
    earlier = [event for event in events if event.seq <= call.through]
    messages = fit(build_history(earlier, call.view, call.language, {}), call.token_budget, call.language)
    return messages, history_digest(messages) == call.history
