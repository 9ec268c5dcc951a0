import random

import pytest

from runtime.events import USER, Actions, Event, View
from runtime.parts import FunctionCall, FunctionResponse, Text
from runtime.prompt.history import build_history

VIEWS = [
    View(agent="a"),
    View(agent="a", hidden=(("left", 3),)),
    View(agent="a", parent_call_id="outer", request="Do it."),
    View(agent="b"),
]


def random_log(rng):
    """Calls with and without results, other speakers, branches, inner runs and summaries."""
    seq = 0
    while seq < 60:
        place = {
            "author": rng.choice(["a", "a", "b"]),
            "branch": rng.choice(["", "", "left"]),
            "parent_call_id": rng.choice([None, None, "outer"]),
        }
        call = Event(content=[FunctionCall("look", id=f"c{seq}")], **place)
        result = Event(content=[FunctionResponse(f"c{seq}", "look", seq)], **place)
        message = Event(content=[Text(f"message {seq}")], author=USER)
        reply = Event(content=[Text(f"reply {seq}")], **place)
        summary = Event.say(f"summary {seq}", actions=Actions(summarizes_through=seq), **place)
        for event in rng.choice(
            [[message], [reply], [call], [call, result], [call, message, result]] * 4 + [[summary]]
        ):
            event.seq = seq = seq + 1
            yield event


@pytest.mark.parametrize("seed", range(30))
def test_a_history_built_as_the_log_grows_is_the_one_built_at_once(seed):
    rng, log, memo, view = random.Random(seed), [], {}, VIEWS[0]
    for event in random_log(rng):
        log.append(event)
        if rng.random() < 0.1:
            view = rng.choice(VIEWS)
        if rng.random() < 0.6:
            messages = build_history(log, view, "en", memo)
            assert messages == build_history(log, view, "en", {})
            messages.clear()  # a hook may do anything to its request
