"""How soon a request to the web process reaches a worker whose model has gone silent."""

import asyncio

from benchmarks.speed.client import Session, new_http
from benchmarks.speed.report import judge, show, spread
from benchmarks.speed.servers import Bench

SAMPLES = 20
SILENCE_SECONDS = 0.3
REQUESTS = {
    "stop": ("/cancel", {}),
    "pause": ("/pause", {}),
    "preempt": ("/messages", {"text": "say Hello", "mode": "preempt"}),
}


async def control(bench: Bench) -> None:
    """Stop, pause and preempt, from the request until the turn's stream ends."""
    with bench.agentsite() as server:
        async with new_http() as http:
            await (await Session.create(http, server)).tool_turn()  # to warm up
            taken = {
                name: [await _interrupt(await Session.create(http, server), *request) for _ in range(SAMPLES)]
                for name, request in REQUESTS.items()
            }
    for name, milliseconds in taken.items():
        show(f"{name} (ms)", spread(milliseconds))
    longest = max(map(max, taken.values()))
    judge("each within a second", f"{longest:.0f} ms", longest < 1000)


async def _interrupt(session: Session, route: str, body: dict[str, str]) -> float:
    turn, now = asyncio.create_task(session.run("stall thinking")), asyncio.get_running_loop().time
    await asyncio.sleep(SILENCE_SECONDS)
    began = now()
    await session.post(route, body)
    if not any(event.get("partial") for _, event in await turn):
        raise AssertionError("The turn ended before its model had spoken.")
    return (now() - began) * 1000
