"""Durable steps, on agentsite and on DBOS in turn, and large maps."""

import asyncio
import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from statistics import median
from typing import Any

from benchmarks.speed.client import Session, new_http
from benchmarks.speed.report import judge, show, spread
from benchmarks.speed.servers import Bench, Server, cpu_by_role

ROUNDS = 9
WORKFLOWS, STEPS_EACH = 50, 20
JOBS = [{"start": 1000 * number, "count": STEPS_EACH} for number in range(WORKFLOWS)]
SMALL_MAP, LARGE_MAP = 1_000, 10_000
TOLERANCE = 1.5

RATE = f"steps a second, {WORKFLOWS} workflows"
RECORDED_STEPS = {
    "agentsite": "SELECT count(*) FROM ledger_toolcall WHERE status = 'ok'",
    "DBOS": "SELECT count(*) FROM dbos.operation_outputs WHERE error IS NULL",
}


async def steps(bench: Bench) -> None:
    """Durable steps a second, and CPU for each."""
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with bench.agentsite() as ours, bench.dbos() as (theirs, program):
        async with new_http() as http:

            async def run_ours(number: int) -> Any:
                return await _output(await Session.create(http, ours, number, app="steps"), JOBS[number])

            contenders = [
                (ours, lambda: asyncio.gather(*map(run_ours, range(WORKFLOWS)))),
                (theirs, lambda: asyncio.to_thread(_run_on_dbos, program)),
            ]
            for _, run_jobs in contenders:
                await run_jobs()  # to warm up
            for server, run_jobs in contenders * ROUNDS:
                for measure, value in (await _round(server, run_jobs, bench.postgres.process.pid)).items():
                    figures[server.name][measure].append(value)
    for name, by_measure in figures.items():
        for measure, values in by_measure.items():
            show(f"{name}: {measure}", spread(values))
    ratio = median(figures[ours.name][RATE]) / median(figures[theirs.name][RATE])
    judge("steps a second at least 2× DBOS's", f"{ratio:.2f}×", ratio >= 2)


async def maps(bench: Bench) -> None:
    """The time and the storage of a map, as it grows tenfold."""
    with bench.agentsite() as server:
        await _map(server, 100)  # to warm up
        small, large = [await _map(server, items) for items in (SMALL_MAP, LARGE_MAP)]
        await _time_pages(server)
    for measure, before, after in zip(("time", "storage"), small, large, strict=True):
        growth = (after / LARGE_MAP) / (before / SMALL_MAP)
        judge(f"{measure} an item grows at most {TOLERANCE}×", f"{growth:.2f}×", growth <= TOLERANCE)


async def _round(server: Server, run_jobs: Callable[[], Awaitable[Any]], postgres: int) -> dict[str, float]:
    count, recorded = WORKFLOWS * STEPS_EACH, _recorded_steps(server)
    watched = server.processes | {"PostgreSQL": postgres}
    before = cpu_by_role(watched)
    began = time.perf_counter()
    outputs = await run_jobs()
    seconds = time.perf_counter() - began
    cpu = cpu_by_role(watched, since=before)
    if outputs != [job["start"] + STEPS_EACH for job in JOBS] or _recorded_steps(server) != recorded + count:
        raise AssertionError(f"{server.name} did not run and record each step once: {outputs}")
    cpu["in all"] = sum(cpu.values())
    return {RATE: count / seconds} | {f"CPU a step, {role} (µs)": cpu[role] * 1e6 / count for role in cpu}


async def _map(server: Server, items: int) -> tuple[float, int]:
    """Its seconds and its stored bytes."""
    recorded, size = _recorded_steps(server), server.stored_bytes()
    async with new_http() as http:
        session = await Session.create(http, server, app="maps")
        began = time.perf_counter()
        output = await _output(session, items)
        seconds = time.perf_counter() - began
    if output != sum(range(1, items + 1)) or _recorded_steps(server) != recorded + items:
        raise AssertionError(f"The map did not run and record each item once: {output}")
    stored = server.stored_bytes() - size
    show(f"{items:,} items", f"{seconds:.1f} s, {stored / 1e6:.1f} MB stored")
    return seconds, stored


async def _time_pages(server: Server) -> None:
    """Those of the latest session, as its user, who is made an administrator for this."""
    [(pk,)] = server.query("SELECT max(id) FROM ledger_session")
    server.query("UPDATE auth_user SET is_staff = TRUE, is_superuser = TRUE")
    console = f"/admin/ledger/session/{pk}/"
    async with new_http() as http:
        for path in (f"/sessions/{pk}/", console, f"{console}replay/"):
            began, cookie = time.perf_counter(), {"Cookie": f"sessionid={server.users[0].cookie}"}
            async with http.get(server.url + path, headers=cookie, allow_redirects=False) as response:
                size = len(await response.read())
            if response.status != 200:
                raise AssertionError(f"{path} answered {response.status}.")
            show(path, f"{(time.perf_counter() - began) * 1000:.0f} ms, {size / 1000:.0f} kB")


async def _output(session: Session, given: Any) -> Any:
    """The client is sent every event of the turn, and the last one has the output as its text."""
    _, last = (await session.run(json.dumps(given)))[-1]
    return json.loads(last["content"]["parts"][0]["text"])


def _run_on_dbos(program: subprocess.Popen[str]) -> Any:
    print(json.dumps(JOBS), file=program.stdin, flush=True)
    return json.loads(program.stdout.readline())


def _recorded_steps(server: Server) -> int:
    [(count,)] = server.query(RECORDED_STEPS[server.name])
    return count
