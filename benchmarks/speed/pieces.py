"""What the runtime alone spends on a streamed piece, beside the least that a program could."""

import json
import time
from collections.abc import Awaitable, Callable
from statistics import median

import httpx

from benchmarks.speed.report import judge, show, spread
from benchmarks.speed.servers import Bench
from runtime import LlmAgent, OpenAIModel, Runner

PIECES = 20_000
ROUNDS = 7
REQUEST = f"count {PIECES}"
ANSWER = " ".join(str(number + 1) for number in range(PIECES))


async def pieces(bench: Bench) -> None:
    """CPU for each streamed piece."""
    model = OpenAIModel("test-model", base_url=bench.model_url, api_key="")
    runner = Runner(app_name="bench", agent=LlmAgent("bench"), model=model, auto_create_session=True)

    async def through_runtime() -> list[str]:
        events = runner.run("user", f"session{time.monotonic_ns()}", REQUEST, streaming=True)
        return [event.text async for event in events if event.partial]

    async def through_httpx() -> list[str]:
        body = {"model": "test-model", "stream": True, "messages": [{"role": "user", "content": REQUEST}]}
        async with client.stream("POST", f"{bench.model_url}/chat/completions", json=body) as response:
            return [
                choice["delta"].get("content") or ""
                async for line in response.aiter_lines()
                if line.startswith("data: {")
                for choice in json.loads(line[6:])["choices"]
            ]

    async with runner, httpx.AsyncClient(trust_env=False) as client:
        rounds = [(await _cost(through_runtime), await _cost(through_httpx)) for _ in range(ROUNDS + 1)]
    ours, bare = zip(*rounds[1:], strict=True)
    show("runtime: CPU a piece (µs)", spread(ours))
    show("bare httpx: CPU a piece (µs)", spread(bare))
    ratio = median(ours) / median(bare)
    judge("at most 2× a bare httpx loop", f"{ratio:.2f}×", ratio <= 2)


async def _cost(stream: Callable[[], Awaitable[list[str]]]) -> float:
    before = time.process_time()
    texts = await stream()
    spent = time.process_time() - before
    if "".join(texts) != ANSWER:
        raise AssertionError(f"{stream.__name__} gave a wrong answer.")
    return spent / PIECES * 1e6
