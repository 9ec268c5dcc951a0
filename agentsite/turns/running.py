"""Runs a leased session's turns until nothing can run, and then lets go of it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from django.conf import settings

from agentsite.catalog import building
from agentsite.ledger import database
from agentsite.ledger.log import Tariff
from agentsite.ledger.stores import DjangoArtifactStore, DjangoMemoryStore
from agentsite.turns import leases
from agentsite.turns.held import HeldSession
from runtime import Agent, AgentError, Callbacks, Plugin, Runner, TurnLoop
from runtime.engine import moves
from runtime.plugins.attachments import Attachments

T = TypeVar("T")

#: Added to every app, ahead of its own.
site_plugins: list[Plugin] = [Attachments()]


class Crashing(AgentError):
    kind = "crash"


class _ToolThreads(ThreadPoolExecutor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(database.with_connection, partial(fn, *args, **kwargs))


_tool_threads = _ToolThreads(settings.AGENTSITE_TOOL_THREADS, thread_name_prefix="tool")


class _TurnLabel:
    """For log lines: it reads as the id of whichever turn the run is at."""

    loop: TurnLoop | None = None

    def __str__(self) -> str:
        return self.loop.checkpoint.invocation_id if self.loop and self.loop.checkpoint else "-"


class SessionRun:
    def __init__(self, held: HeldSession) -> None:
        self.turn_label = _TurnLabel()
        self._held = held
        self._app: building.LoadedApp | None = None
        self._loop: TurnLoop | None = None
        self._leaving = False

    def hand_over(self) -> None:
        self._leaving = True
        if self._loop:
            self._loop.hand_over(settings.AGENTSITE_SHUTDOWN_SECONDS)

    async def finish(self) -> None:
        held = self._held
        while True:
            turn_loop = await self._current_loop()
            if self._leaving:
                await leases.patiently(leases.hand_over, held.lease)
                return
            heard = held.inbox.row.inbox_version
            if await turn_loop.run_next() or self._leaving:
                continue
            if await leases.patiently(leases.release, held.lease, heard, self._next_wake(turn_loop)):
                return
            held.inbox.nudge()

    def _next_wake(self, turn_loop: TurnLoop) -> datetime | None:
        if hold := self._held.inbox.hold:
            return hold.until
        expiry = moves.next_expiry(turn_loop.checkpoint)
        return None if expiry is None else datetime.fromtimestamp(expiry, UTC)

    async def _current_loop(self) -> TurnLoop:
        """Each turn runs the app as it is when that turn starts."""
        held, inbox = self._held, self._held.inbox
        await inbox.read()
        row, app, inbox.failure = inbox.row, None, None
        try:
            app = building.cached(row.app) or await leases.patiently(building.load, row.app)
        except building.BrokenApp as error:
            inbox.failure = error
        if held.takeovers > leases.MAX_TAKEOVERS:
            inbox.failure = Crashing(
                f"This turn's worker died {held.takeovers} times in a row, so it was not taken up again."
            )
        if self._loop is None or app is not self._app:
            held.tariff = Tariff(app.model.name, app.prices) if app else Tariff()
            self._app = app
            self._loop = self.turn_label.loop = self._new_loop(app)
        return self._loop

    def _new_loop(self, app: building.LoadedApp | None) -> TurnLoop:
        held = self._held
        guard = Callbacks(before_model=self._look_at_budgets)
        runner = Runner(
            app_name=held.key.app_name,
            agent=app.agent if app else Agent("agent"),  # it never runs: it only signs the failure
            model=app.model if app else None,
            plugins=[guard, *site_plugins, *(app.plugins if app else ())],
            language=app.language if app else None,
            session_store=held,
            artifact_store=DjangoArtifactStore(),
            memory_store=DjangoMemoryStore(app.embedder if app else None),
            streaming=True,
            tool_executor=_tool_threads,
        )
        return TurnLoop(
            runner,
            held.key.user_id,
            held.key.session_id,
            on_event=held.announcer.piece,
            inbox=held.inbox,
            unfinished="resume",
            checkpoint_id=held.checkpoint_id,
        )

    async def _look_at_budgets(self, *_: object) -> None:
        """Other sessions spend from them too, so only the database knows what is left."""
        assert self._loop
        if self._held.inbox.row.budgeted:
            self._held.inbox.nudge()
            await self._loop.look()
