"""What all the turns of one Runner share."""

from __future__ import annotations

import asyncio
import logging
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runtime.calls import LateResult
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.errors import SessionNotFound
from runtime.models.base import Model
from runtime.options import RunOptions
from runtime.plugins.base import Plugin
from runtime.stores.artifacts import ArtifactStore
from runtime.stores.checkpoints import CheckpointStore
from runtime.stores.memory import MemoryStore
from runtime.stores.sessions import Session, SessionStore

if TYPE_CHECKING:
    from runtime.agents.tree import AgentTree
    from runtime.engine.turn import Turn

logger = logging.getLogger("runtime")

TOOL_THREADS = ThreadPoolExecutor(max_workers=32, thread_name_prefix="tool")


@dataclass(slots=True, kw_only=True)
class Services:
    tree: AgentTree
    model: Model | None
    sessions: SessionStore
    checkpoints: CheckpointStore
    artifacts: ArtifactStore | None
    memory: MemoryStore | None
    plugins: tuple[Plugin, ...]
    defaults: RunOptions
    auto_create_session: bool
    tool_executor: Executor
    live: dict[SessionKey, Turn] = field(default_factory=dict)
    notes: set[asyncio.Task[None]] = field(default_factory=set)

    async def load(self, key: SessionKey) -> tuple[Session, Checkpoint | None]:
        """A session, and the checkpoint of its latest turn."""
        session = await self.sessions.get(key)
        if session is None:
            if not self.auto_create_session:
                raise SessionNotFound(
                    f"There is no {key}. Create it first, or pass auto_create_session=True."
                )
            session = await self.sessions.create(key)
        checkpoint = await self.checkpoints.load(session.checkpoint_id) if session.checkpoint_id else None
        return session, checkpoint if checkpoint and checkpoint.session == key else None

    def note_late_result(self, key: SessionKey, call_id: str, late: LateResult) -> None:
        async def note() -> None:
            try:
                await self.sessions.note_late_result(key, call_id, late)
            except Exception:
                logger.exception(
                    "Call %s ended late as %r, and that could not be noted.", call_id, late.status
                )

        task = asyncio.create_task(note())
        self.notes.add(task)
        task.add_done_callback(self.notes.discard)
