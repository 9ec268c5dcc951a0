"""A turn as one assistant message."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from datetime import timedelta
from typing import Any

from django.http import HttpResponse

from agentsite.api import adk_events, errors
from agentsite.api.openai import connections
from agentsite.api.responses import KEEP_ALIVE, frame, json_response
from agentsite.api.turn_stream import Delta, Ending, Restart, Started, TurnStream, answer_of, is_internal
from agentsite.turns.live.subscription import Quiet
from runtime.events import Event
from runtime.jsondata import to_json

PREFIX = "/api/v1/"
DONE = b"data: [DONE]\n\n"
RESTARTED = "[The reply broke off here.]"

_FINISH_REASONS = {"max_tokens": "length", "safety": "content_filter"}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}

Json = dict[str, Any]


class Completion:
    def __init__(self, started: Started, page_url: str, *, streaming: bool, output_only: bool) -> None:
        """With `output_only`, the message is the app's typed output, not what its agents said before."""
        self._stream = TurnStream(started, streaming=streaming and not output_only)
        self._page_url, self._output_only = page_url, output_only
        self._ending = Ending("finished")
        self._finish_reason = "stop"

    async def response(self, client_timeout: timedelta | None) -> HttpResponse:
        with connections.connected(self._stream.session.pk, client_timeout):
            deltas = [delta async for delta in self._deltas() if delta]
        if failure := self._failure():
            return errors.detail(*failure, X_Should_Retry="false")
        message = {"role": "assistant", "content": "".join(delta["content"] for delta in deltas)}
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return json_response(self._envelope("", [choice], usage=self._usage(), agentsite=self._turn()))

    async def frames(self, *, with_usage: bool) -> AsyncGenerator[bytes, None]:
        with connections.connected(self._stream.session.pk):
            yield self._chunk({"role": "assistant", "content": ""})
            async with aclosing(self._deltas()) as deltas:
                async for delta in deltas:
                    yield self._chunk(delta) if delta else KEEP_ALIVE
        if failure := self._failure():
            yield frame(_error(*failure))
            return
        yield self._chunk({}, self._finish_reason, agentsite=self._turn())
        if with_usage:
            yield frame(self._envelope(".chunk", [], usage=self._usage()))
        yield DONE

    async def _deltas(self) -> AsyncGenerator[Json | None, None]:
        """None is a moment for a keep-alive."""
        text, held, output = _Paragraphs(), [], None
        async with aclosing(self._stream.updates()) as updates:
            async for update in updates:
                added: Iterator[str] = iter(())
                match update:
                    case Quiet():
                        yield None
                    case Delta():
                        if update.thought:
                            yield {"reasoning_content": update.thought}
                        added = text.add(update.origin.id, update.text)
                    case Restart():
                        added = text.drop(update.origin.id)
                    case Event() if not is_internal(update):
                        added = text.close(update.id, answer_of(update))
                        output = update.output if update.turn_complete else output
                        if update.model_call:
                            self._finish_reason = _FINISH_REASONS.get(update.finish_reason or "", "stop")
                    case Ending():
                        self._ending = update
                for piece in added:
                    if self._output_only:
                        held.append(piece)
                    else:
                        yield {"content": piece}
        if output is not None and self._output_only:
            held = [output if isinstance(output, str) else to_json(output)]
        if self._ending.state in ("waiting", "blocked", "paused"):
            held += text.close("", f"{self._ending.message} Follow it at {self._page_url}")
        if held:
            yield {"content": "".join(held)}

    def _failure(self) -> tuple[int, str] | None:
        status = {"failed": 500, "cancelled": 409, "withdrawn": 409}.get(self._ending.state)
        return (status, self._ending.message) if status else None

    def _chunk(self, delta: Json, finish_reason: str | None = None, **more: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return frame(self._envelope(".chunk", [choice], **more))

    def _envelope(self, kind: str, choices: list[Json], **more: Any) -> Json:
        session = self._stream.session
        return {
            "id": f"chatcmpl-{session.public_id}",
            "object": f"chat.completion{kind}",
            "created": int(session.created_at.timestamp()),
            "model": session.app.name,
            "choices": choices,
            **more,
        }

    def _usage(self) -> Json:
        usage = self._stream.usage
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }

    def _turn(self) -> Json:
        return {
            "session_id": self._stream.session.public_id,
            "url": self._page_url,
            "state": self._ending.state,
            "waiting_for": list(map(adk_events.waiting_for, self._ending.interrupts)),
        }


class _Paragraphs:
    """Joins a turn's replies with blank lines. Parallel agents write at once, so only one of them is live."""

    def __init__(self) -> None:
        self._live: str | None = None
        self._sent = 0  # of the live reply
        self._waiting: list[str] = []  # replies that ended while it was being written
        self._unsent: set[str] = set()
        self._separator = ""

    def add(self, reply_id: str, text: str) -> Iterator[str]:
        if not text:
            return
        if self._live is None and reply_id not in self._unsent:
            self._live, self._sent = reply_id, len(text)
            yield self._paragraph(text)
        elif self._live == reply_id:
            self._sent += len(text)
            yield text
        else:
            self._unsent.add(reply_id)

    def close(self, reply_id: str, whole: str) -> Iterator[str]:
        if self._live == reply_id:
            self._live = None
            if rest := whole[self._sent :]:
                yield rest
        elif whole:
            self._waiting.append(whole)
        while self._live is None and self._waiting:
            yield self._paragraph(self._waiting.pop(0))

    def drop(self, reply_id: str) -> Iterator[str]:
        """Text that was sent cannot be taken back."""
        if self._live == reply_id:
            self._waiting.insert(0, RESTARTED)
            yield from self.close(reply_id, "")

    def _paragraph(self, text: str) -> str:
        separator, self._separator = self._separator, "\n\n"
        return separator + text


def as_error(response: HttpResponse) -> HttpResponse:
    """An error in OpenAI's form. A refused request is not retried: it could join an identical one's turn."""
    is_json = response["Content-Type"].startswith("application/json")
    cause = json.loads(response.content)["detail"] if is_json else response.reason_phrase
    if isinstance(cause, list):
        cause = "; ".join(
            f"{'.'.join(map(str, each['loc'][2:])) or 'body'}: {each['msg']}" for each in cause[:10]
        )
    if response.status_code == 422:
        response.status_code = 400
    if response.status_code < 500:
        response["X-Should-Retry"] = "false"
    response["Content-Type"], response.content = (
        "application/json",
        to_json(_error(response.status_code, cause)),
    )
    return response


def _error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
