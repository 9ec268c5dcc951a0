"""Whether a worker's memory grows with the turns it has run."""

import asyncio

from benchmarks.speed.client import Session, new_http
from benchmarks.speed.report import judge, show
from benchmarks.speed.servers import Bench, megabytes

TURNS, STRETCHES = 10_000, 10
SESSIONS, TURNS_EACH = 50, 10
TOLERANCE = 1.05


async def soak(bench: Bench) -> None:
    """Memory over 10,000 tool turns in one worker."""

    async def converse(number: int) -> None:
        for _ in range(TURNS // STRETCHES // SESSIONS // TURNS_EACH):
            session = await Session.create(http, server, number)
            for _ in range(TURNS_EACH):
                await session.tool_turn()

    sizes: dict[str, list[float]] = {"worker": [], "web": []}
    with bench.agentsite() as server:
        async with new_http() as http:
            for _ in range(STRETCHES):
                await asyncio.gather(*map(converse, range(SESSIONS)))
                for role, readings in sizes.items():
                    readings.append(megabytes(server.processes[role]))
    for role, readings in sizes.items():
        show(
            f"{role}: MB after each {TURNS // STRETCHES} turns", " ".join(f"{size:.0f}" for size in readings)
        )
    growth = sizes["worker"][-1] / sizes["worker"][STRETCHES // 2 - 1]
    judge("the worker is flat over the second half (within 5%)", f"{growth:.3f}×", growth <= TOLERANCE)
