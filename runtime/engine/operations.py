"""The durable step: replay an operation's recorded outcome, or run it and record one."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from runtime import callables
from runtime.engine.journal import Changes, Journal
from runtime.engine.unwind import TurnFailed
from runtime.errors import ConfigError
from runtime.jsondata import require_json
from runtime.operations import Failure, Operation


class Operations:
    """The operations of one piece of code that runs again from its top on resume."""

    def __init__(self, journal: Journal, address: str, owner: str, epoch: int = 0) -> None:
        self.epoch = epoch
        #: Failures that this code was given. They are recorded only if it catches them and goes on, so that
        #: a retry of a failed turn runs the failed operation again.
        self.failures: list[Operation] = []
        self._journal = journal
        self._address = address
        self._owner = owner
        self._counts: Counter[str] = Counter()
        self._since_save: set[tuple[str, str]] = set()
        self._before_save: set[tuple[str, str]] = set()
        self._running: asyncio.Task[Any] | None = None

    def key_by_name(self, name: str) -> str:
        """For an operation that is known by its name, wherever it comes among the others."""
        occurrence = self._count(name)
        return f"{self._address}/{name}{self._round}{f'#{occurrence}' if occurrence else ''}"

    def key_by_position(self) -> str:
        """For an operation that must come in the same place on every run."""
        return f"{self._address}/{self._round}#{self._count('')}"

    def note_save(self, new_round: bool) -> None:
        """After a save, a resume may skip the code before it."""
        self._before_save |= self._since_save
        if new_round:
            self.epoch += 1
            self._counts.clear()
            self._before_save.clear()
        self._since_save.clear()

    def has_begun(self, operation: Operation) -> bool:
        return bool(self._journal.outcome(operation.key) or operation.key in self._journal.checkpoint.frames)

    async def run(self, operation: Operation, body: Callable[[], Awaitable[None]]) -> Any:
        """Give the operation's value or raise its failure. If it has neither yet, `body` runs first.

        `body` goes on from the frame at the operation's key, and ends by storing `completed(...)`.
        """
        journal = self._journal
        if (operation.name, operation.digest) in self._before_save:
            raise ConfigError(
                f"{self._owner} asks for {operation} both before and after ctx.save, so a resume could "
                "not tell which one it is at. Call ctx.save(state, new_round=True) in between."
            )
        self._since_save.add((operation.name, operation.digest))
        if (recorded := journal.outcome(operation.key)) is None:
            if begun := journal.frame(operation.key).operation:
                self._require_same(begun, operation)
            else:
                frame = replace(journal.frame(operation.key), operation=operation)
                journal.defer(Changes(frames={operation.key: frame}))
            try:
                await body()
            except Exception as error:
                if not journal.outcome(operation.key):
                    self.failures.append(replace(operation, failure=Failure.of(error)))
                raise
            recorded = journal.outcome(operation.key)
        assert recorded
        self._require_same(recorded, operation)
        if recorded.failure:
            raise recorded.failure.exception()
        return recorded.value

    async def record(self, function: Callable[[], Any]) -> Any:
        operation = Operation(key=self.key_by_position(), name="record")

        async def body() -> None:
            value = require_json(await callables.call(function), "The recorded value")
            await self._journal.commit(completed(operation, value))

        self.record_failures()
        return await self.run(operation, body)

    def record_failures(self) -> None:
        """The code has gone on after these failures, so a resume must give it the same ones."""
        if failures := self.failures:
            self.failures = []
            self._journal.defer(Changes(outcomes=failures, ended=[failure.key for failure in failures]))

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Keys follow the order of the code, which concurrent operations would not have."""
        if self._running:
            self._running.cancel()  # asyncio.gather would leave it running
            message = f"{self._owner} runs two operations at once. Use ctx.run_parallel."
            raise TurnFailed(ConfigError(message))
        self._running = asyncio.current_task()
        try:
            yield
        finally:
            self._running = None

    @property
    def _round(self) -> str:
        return f"@{self.epoch}" if self.epoch else ""

    def _count(self, name: str) -> int:
        self._counts[name] += 1
        return self._counts[name] - 1

    def _require_same(self, recorded: Operation, asked: Operation) -> None:
        if (recorded.name, recorded.digest) != (asked.name, asked.digest):
            message = (
                f"{self._owner} does not repeat what it did before, so the turn is stopped. "
                f"Recorded: {recorded}. Asked for now: {asked}. Its code has changed or is not deterministic."
            )
            raise TurnFailed(ConfigError(message))


def completed(operation: Operation, value: Any, changes: Changes | None = None) -> Changes:
    """`changes`, and with them the outcome of an operation. Whatever was open inside it ends."""
    changes = changes or Changes()
    outcomes = [*changes.outcomes, replace(operation, value=value)]
    return replace(changes, outcomes=outcomes, ended=[*changes.ended, operation.key])
