"""Chat pages' websockets: many that stream, and more that sit idle."""

import asyncio
import re
import time
from statistics import median, quantiles
from typing import NamedTuple

import aiohttp
import psutil

from benchmarks.speed.client import Session, new_http
from benchmarks.speed.report import judge, show
from benchmarks.speed.servers import Bench, Server, cpu_by_role, cpu_seconds, megabytes

CHATS = (300, 400, 500)
PIECES_A_SECOND, SECONDS = 20, 30
ARRIVAL_SECONDS = 5
PIECES = PIECES_A_SECOND * SECONDS
STAMP = re.compile(r"(\d+)at(\d+\.\d{3})")

SOCKETS, APPROVALS = 2_000, 10_000
AT_ONCE = 50
MAX_MEGABYTES = 485


class Piece(NamedTuple):
    written_at: float  # by the model
    shown_at: float


Page = asyncio.Task[list[Piece]]


async def streams(bench: Bench) -> None:
    """300, 400 and 500 chats that each stream 20 pieces a second."""
    for chats in CHATS:
        with bench.agentsite() as server:
            lost, p99 = await _stream(server, chats)
    judge(
        f"{chats} with none lost, and p99 under 500 ms", f"{lost} lost, {p99:.0f} ms", not lost and p99 < 500
    )


async def _stream(server: Server, chats: int) -> tuple[int, float]:
    """The pieces lost, and the p99 of the others' delays."""

    async def chat(number: int, session: Session, page: Page) -> list[float]:
        await asyncio.sleep(number / chats * ARRIVAL_SECONDS)
        sent_at = time.time()
        await session.post("/messages", {"text": f"clock {PIECES} {1 / PIECES_A_SECOND}"})
        pieces = await page
        waits.append(pieces[0].shown_at - sent_at)
        return [(piece.shown_at - piece.written_at) * 1000 for piece in pieces]

    waits: list[float] = []
    async with new_http() as http:
        await (await Session.create(http, server)).tool_turn()  # to warm up
        sessions = [await Session.create(http, server, number) for number in range(chats)]
        pages = await _open_pages(sessions)
        began, before = time.perf_counter(), cpu_by_role(server.processes)
        replies = await asyncio.gather(*map(chat, range(chats), sessions, pages))
        seconds, cpu = time.perf_counter() - began, cpu_by_role(server.processes, since=before)
    delays = [delay for each in replies for delay in each]
    lost, p99 = chats * PIECES - len(delays), quantiles(delays, n=100)[-1]
    show(f"{chats} chats: pieces lost", f"{lost} of {chats * PIECES:,}, in {seconds:.1f} s")
    show(
        "  model to client: median, p99 and longest (ms)",
        f"{median(delays):.0f}, {p99:.0f}, {max(delays):.0f}",
    )
    show("  message to first text: median and longest (s)", f"{median(waits):.2f}, {max(waits):.2f}")
    show("  cores in use", ", ".join(f"{role} {used / seconds:.2f}" for role, used in cpu.items()))
    return lost, p99


async def idle(bench: Bench) -> None:
    """2,000 open sockets and 10,000 waiting approvals."""

    async def ask(first: int) -> None:
        for number in range(first, APPROVALS, AT_ONCE):
            sessions.append(session := await Session.create(http, server, number, app="gated"))
            await session.run('call pay {"amount": 1}')

    sessions: list[Session] = []
    with bench.agentsite() as server:
        async with new_http() as http:
            await asyncio.gather(*map(ask, range(AT_ONCE)))
            pages = await _open_pages(sessions[:SOCKETS])
            cpu_before = cpu_seconds(server.processes.values())
            _, still_open = await asyncio.wait(pages, timeout=SECONDS)
            cores = (cpu_seconds(server.processes.values()) - cpu_before) / SECONDS
            [(waiting,)] = server.query("SELECT count(*) FROM ledger_approval WHERE status = 'pending'")
            show("open sockets, and waiting approvals", f"{len(still_open):,} and {waiting:,}")
            show("cores that our processes used meanwhile", f"{cores:.2f}")
            _judge_footprint(server)
            if (len(still_open), waiting) != (SOCKETS, APPROVALS):
                raise AssertionError("Some sockets closed, or some calls do not wait.")


def _judge_footprint(server: Server) -> None:
    sizes = {role: megabytes(pid) for role, pid in server.processes.items()}
    threads = {role: psutil.Process(pid).num_threads() for role, pid in server.processes.items()}
    for role in server.processes:
        show(f"{role}: MB and threads", f"{sizes[role]:.0f} and {threads[role]}")
    show("database connections", server.connections())
    total = sum(sizes.values())
    judge(f"all our processes within {MAX_MEGABYTES} MB", f"{total:.0f} MB", total <= MAX_MEGABYTES)


async def _open_pages(sessions: list[Session]) -> list[Page]:
    numbers = dict(sessions[0].server.query("SELECT public_id, id FROM ledger_session"))
    pages = []
    for session in sessions:
        site = session.server.url
        headers = {"Origin": site, "Cookie": f"sessionid={session.user.cookie}"}
        socket = await session.http.ws_connect(
            f"{site}/sessions/{numbers[session.id]}/socket/", headers=headers
        )
        await socket.receive_str()
        pages.append(asyncio.create_task(_pieces(socket)))
    return pages


async def _pieces(socket: aiohttp.ClientWebSocketResponse) -> list[Piece]:
    """Read one whole reply. A piece counts when it is first shown."""
    pieces: dict[str, Piece] = {}
    async with socket:
        async for frame in socket:
            now = time.time()
            for number, written_at in STAMP.findall(frame.data):
                pieces.setdefault(number, Piece(float(written_at), now))
            if pieces and 'data-state="idle"' in frame.data:
                break
    return list(pieces.values())
