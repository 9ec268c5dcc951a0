"""The iterator that `Runner.run` and `Runner.resume` return."""

from collections.abc import Awaitable, Callable
from typing import Self

from runtime.cancel import ABANDON
from runtime.engine.cancellation import wait_shielded
from runtime.engine.turn import Turn
from runtime.errors import logger
from runtime.events import Event


class EventStream:
    """Nothing happens until it is read. Closing or dropping it half-way stops the turn."""

    def __init__(self, open_turn: Callable[[], Awaitable[Turn]] | None, turn: Turn | None = None) -> None:
        self._open_turn = open_turn
        self._turn = turn

    @classmethod
    def of(cls, turn: Turn) -> Self:
        return cls(None, turn)

    @property
    def checkpoint_id(self) -> str | None:
        """What to pass to `Runner.resume`. It is known once reading has begun."""
        return self._turn.checkpoint.id if self._turn else None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if open_turn := self._open_turn:
            self._open_turn = None
            self._turn = await open_turn()
        if (turn := self._turn) is None:
            raise StopAsyncIteration
        try:
            event = await turn.queue.get()
        except BaseException:  # the reader was cancelled
            await self.aclose()
            raise
        if event:
            return event
        if turn.task:
            turn.task.result()
        raise turn.journal.failure or StopAsyncIteration

    async def aclose(self) -> None:
        self._open_turn = None
        if self._turn and self._turn.task:
            self._turn.cancel_scope.apply(ABANDON)
            await wait_shielded([self._turn.task])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        turn = self._turn
        if turn and not turn.journal.closed and turn.checkpoint.status == "running":
            logger.warning(
                "The events of the %s were left half-read, so its turn is stopped.", turn.session.key
            )
            turn.abandoned = True
            turn.cancel_scope.apply_threadsafe(ABANDON)
