"""The tests' fake provider as a process, with one more command: `clock N DELAY` streams the time of day."""

import signal
import time
from collections.abc import Iterator

from tests.support.provider import FakeProvider, Raw, Reply, Request, default_reply, delta_frame


def respond(request: Request) -> Raw | Reply:
    match request.user_text.split():
        case ["clock", pieces, delay]:
            return Raw(_clock(int(pieces)), delay=float(delay))
    return default_reply(request)


def _clock(pieces: int) -> Iterator[bytes]:
    for number in range(1, pieces + 1):
        paragraph = "\n\n" if number % 50 == 0 else " "
        yield delta_frame({"content": f"{number}at{time.time():.3f}{paragraph}"})
    yield delta_frame({}, "stop") + b"data: [DONE]\n\n"


if __name__ == "__main__":
    with FakeProvider(record=False) as provider:
        provider.respond = respond
        print(provider.base_url, flush=True)
        signal.pause()
