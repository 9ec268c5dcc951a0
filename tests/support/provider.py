"""A strict fake of an OpenAI-compatible provider, on loopback.

    with FakeProvider() as provider:        # or: python -m tests.support.provider --port 9000
        model = OpenAIModel("fake", base_url=provider.base_url)

It answers 400, and adds the cause to `refusals`, for: a call without exactly one result, a result without a
call, a repeated call id, arguments that are not a JSON object, an empty assistant message, `tools: []`, a
lone surrogate, and a prompt over `window` tokens (four bytes each).

With no set-up it obeys the last user message. It keeps no state, so a retry gets the same reply:

    call add {"a": 1}; call now       both calls in one reply; after their results, "Results: 1; noon"
    call add {"a": 1} then call now   one round after the other; `then` may also lead to a line below
    say TEXT                          TEXT, a word a piece
    count 500 0.01                    "1 2 3 … 500", a number a piece; the delay in seconds is optional
    stall TEXT                        TEXT, then silence until the client leaves
    fail 503                          that HTTP error, with `Retry-After: 0`
    anything else                     GREETING

To choose the replies, queue some with `script`, or replace `respond`, which serves when the queue is empty.
A reply is a string, what a builder returns, or a function (sync or async) from a `Request` to one of those:

    provider.script(
        calls(call("pay", {"n": 1}, id="same"), call("pay", '{"n": ')),   # a string is sent as it is
        say("Hel", "lo", delay=0.01, thoughts=["Hm."], usage=(100, 2)),
        say("one", " two", silent_after=1, gate=gate),                    # gate = Gate(); gate.release()
        stall("one two"),
        cut("one"),
        http_error(429, retry_after=1),
    )
    provider.respond = lambda request: "Yes" if "critic" in request.instruction else default_reply(request)

`requests` holds each chat request's body (unless `record=False`) and `hang_ups` those whose client left
before the reply ended. Wait for either with `wait_until` or `await until`; `reset()` readies a shared server
for the next test. Other processes can GET the same from /log. /v1/models and /v1/embeddings work too: texts
that share words get close vectors.
"""

import argparse
import asyncio
import inspect
import json
import re
import signal
import socket
import threading
import time
import traceback
import zlib
from collections import deque

from tests.support.provider_http import Connection
from tests.support.provider_replies import (
    GREETING,
    Gate,
    Raw,
    Reply,
    call,
    calls,
    cut,
    default_reply,
    http_error,
    json_reply,
    say,
    stall,
)
from tests.support.provider_rules import Refusal, Request, check, parse

__all__ = [
    "GREETING",
    "FakeProvider",
    "Gate",
    "Raw",
    "Reply",
    "Request",
    "call",
    "calls",
    "cut",
    "default_reply",
    "http_error",
    "json_reply",
    "say",
    "stall",
]

DIMENSIONS = 64


class FakeProvider:
    def __init__(self, *, port=0, window=None, api_key=None, record=True):
        self.port = port
        self._defaults = window, api_key, record
        self.connections = set()
        self.reset()

    def reset(self):
        self.window, self.api_key, self.record = self._defaults
        self.respond = default_reply
        self.queue = deque()
        self.requests, self.refusals, self.hang_ups = [], [], []
        self.request_count = 0

    @property
    def base_url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def script(self, *replies):
        self.queue.extend(replies)

    def wait_until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, "The provider never saw what the test waits for."
            time.sleep(0.005)

    async def until(self, condition, timeout=30):
        await asyncio.to_thread(self.wait_until, condition, timeout)

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=2048)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self._stop = Gate()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.release()
        self._thread.join()

    async def _serve(self, listener):
        server = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._handle, self.connections), sock=listener, backlog=2048
        )
        await asyncio.wrap_future(self._stop.released)
        server.close()
        for connection in list(self.connections):
            connection.transport.abort()

    async def _handle(self, connection, path, headers, body):
        request, hang_ups = None, self.hang_ups
        try:
            try:
                request = parse(body or b"{}")
                request.path, request.headers = path, headers
                reply = await self._route(request)
            except Refusal as refusal:
                self.refusals.append(str(refusal))
                reply = http_error(400, str(refusal), code=refusal.code)
            except Exception:
                self.refusals.append(traceback.format_exc())
                reply = http_error(400, self.refusals[-1])
            await (
                _send_raw(connection, reply) if isinstance(reply, Raw) else _play(connection, request, reply)
            )
        except asyncio.CancelledError:
            if self.record:
                hang_ups.append(request)
            raise

    async def _route(self, request):
        path = request.path.partition("?")[0]
        if path == "/log":
            names = "request_count", "requests", "refusals", "hang_ups"
            return json_reply({name: getattr(self, name) for name in names})
        offered = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.api_key and offered != self.api_key:
            return http_error(401, f"Incorrect API key provided: {offered}.")
        match path:
            case "/v1/chat/completions":
                return await self._chat(request)
            case "/v1/models":
                return json_reply({"object": "list", "data": [{"id": "fake", "object": "model"}]})
            case "/v1/embeddings":
                texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
                return json_reply(
                    {"data": [{"index": i, "embedding": embed(t)} for i, t in enumerate(texts)]}
                )
        return http_error(404, f"There is nothing at {path}.")

    async def _chat(self, request):
        self.request_count += 1
        if self.record:
            self.requests.append(request)
        check(request, self.window)
        reply = self.queue.popleft() if self.queue else self.respond
        if callable(reply):
            reply = reply(request)
        if inspect.isawaitable(reply):
            reply = await reply
        return say(reply) if isinstance(reply, str) else reply


def embed(text):
    vector = [0.0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return vector


async def _send_raw(connection, reply):
    connection.start(reply.status, reply.content_type, reply.headers)
    for chunk in reply.chunks:
        if isinstance(chunk, Gate):
            chunk.reached.set()
            await asyncio.wrap_future(chunk.released)
            continue
        connection.send(chunk)
        if reply.delay:
            await asyncio.sleep(reply.delay)
    connection.end()


async def _play(connection, request, reply):
    streaming = request.get("stream")
    tool_calls = [_wire_call(request, index, each) for index, each in enumerate(reply.calls)]
    steps = [
        *([{"reasoning_content": thought}] for thought in reply.thoughts),
        *([{"content": piece}] for piece in reply.pieces),
        *(_call_deltas(index, each) for index, each in enumerate(tool_calls)),
    ]
    silent_after = 0 if reply.gate and reply.silent_after is None else reply.silent_after
    if streaming:
        connection.start(200, "text/event-stream")
        connection.send(delta_frame({"role": "assistant", "content": None}))
    for number, deltas in enumerate([*steps, []]):
        if number == silent_after:
            gate = reply.gate or Gate()
            gate.reached.set()
            await asyncio.wrap_future(gate.released)
        if number == reply.cut_after:
            connection.transport.close()
            return
        if reply.delay and deltas:
            await asyncio.sleep(reply.delay)
        if streaming:
            connection.send(b"".join(map(delta_frame, deltas)))

    finish_reason = reply.finish_reason or ("tool_calls" if tool_calls else "stop")
    usage = _usage(request, reply, len(steps))
    if streaming:
        usage_frame = _frame([], usage=usage) if usage else b""
        connection.send(delta_frame({}, finish_reason) + usage_frame + b"data: [DONE]\n\n")
        connection.end()
        return
    message = {"role": "assistant", "content": "".join(reply.pieces) or None}
    if reply.thoughts:
        message["reasoning_content"] = "".join(reply.thoughts)
    if tool_calls:
        message["tool_calls"] = tool_calls
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    await _send_raw(connection, json_reply(_envelope("chat.completion", [choice], usage=usage)))


def _wire_call(request, index, each):
    call_id = f"fake_{len(request['messages'])}_{index}" if each.id is None else each.id
    function = {"name": each.name, "arguments": each.arguments}
    return {"id": call_id, "type": "function", "function": function, **each.fields}


def _call_deltas(index, tool_call):
    name, arguments = tool_call["function"].values()
    half = len(arguments) // 2
    first = {**tool_call, "index": index, "function": {"name": name, "arguments": arguments[:half]}}
    second = {"index": index, "function": {"arguments": arguments[half:]}}
    return [{"tool_calls": [first]}, {"tool_calls": [second]}]


def _usage(request, reply, steps):
    if not reply.usage:
        return None
    prompt, output = (request.tokens, steps) if reply.usage is True else reply.usage
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def _envelope(kind, choices, **fields):
    return {
        "id": "chatcmpl-fake",
        "object": kind,
        "created": 0,
        "model": "fake",
        "choices": choices,
        **fields,
    }


def _frame(choices, **fields):
    return b"data: %b\n\n" % json.dumps(_envelope("chat.completion.chunk", choices, **fields)).encode()


def delta_frame(delta, finish_reason=None):
    return _frame([{"index": 0, "delta": delta, "finish_reason": finish_reason}])


def main():
    parser = argparse.ArgumentParser(description="Serve the fake provider and print its base URL.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--window", type=int, help="refuse prompts over this many tokens")
    parser.add_argument("--no-record", dest="record", action="store_false", help="keep no request bodies")
    stop_signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    with FakeProvider(**vars(parser.parse_args())) as provider:
        print(provider.base_url, flush=True)
        signal.sigwait(stop_signals)


if __name__ == "__main__":
    main()
