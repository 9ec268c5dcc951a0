"""A model for your own tests: it gives the replies you wrote, in order."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any, Self

from runtime.callables import resolved
from runtime.errors import ModelError
from runtime.models.base import Model, ModelOutput, ModelRequest, ModelResponse, Piece, Usage, estimate_tokens
from runtime.parts import FunctionCall, Part, Text, Thought

Reply = str | Part | Sequence[str | Part] | ModelResponse | Exception | Callable[[ModelRequest], Any]


def call(name: str, /, **args: Any) -> FunctionCall:
    """A scripted reply that calls a tool."""
    return FunctionCall(name, args)


class ScriptedModel(Model):
    """A reply is text, a `call(...)`, a list of both, an exception, or a function of the request.

    Text streams word by word. Used with `with`, it fails the test if replies are left over or ran out.
    """

    name = "scripted"

    def __init__(
        self,
        *replies: Reply,
        otherwise: Reply | None = None,
        delay: float = 0,
        context_window: int | None = None,
        accepts_images: bool = False,
    ) -> None:
        self.replies = deque(replies)
        self.otherwise = otherwise  # the reply once the script has run out
        self.delay = delay  # seconds before each piece
        self.context_window = context_window
        self.accepts_images = accepts_images
        self.requests: list[ModelRequest] = []
        self._overrun = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *exc_info: object) -> None:
        if error_type is None and self.replies:
            raise AssertionError(f"The model was never asked for these replies: {list(self.replies)}")
        if error_type is None and self._overrun:  # the turn only reported it as an error event
            raise AssertionError(self._overrun)

    async def generate(self, request: ModelRequest) -> AsyncGenerator[ModelOutput, None]:
        self.requests.append(request)
        reply = self.replies.popleft() if self.replies else self.otherwise
        if callable(reply):
            reply = await resolved(reply(request))
        if reply is None:
            self._overrun = f"The script has no reply left for request {len(self.requests)}."
            raise ModelError(self._overrun)
        if isinstance(reply, Exception):
            raise reply
        response = reply if isinstance(reply, ModelResponse) else _as_response(reply, request)
        for part in response.parts:
            if isinstance(part, Text | Thought):
                for word in re.findall(r"\s*\S+|\s+", part.text):
                    await asyncio.sleep(self.delay)
                    if request.stream:
                        yield Piece(word, thought=isinstance(part, Thought))
        yield response


def _as_response(reply: Any, request: ModelRequest) -> ModelResponse:
    items = reply if isinstance(reply, list | tuple) else [reply]
    response = ModelResponse([Text(item) if isinstance(item, str) else item for item in items])
    prompt_tokens = sum(message.tokens for message in request.messages)
    response.usage = Usage(
        prompt_tokens, len(items) + estimate_tokens(response.text.encode(errors="replace").decode())
    )
    return response
