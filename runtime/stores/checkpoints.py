"""Checkpoint stores."""

from abc import ABC, abstractmethod

from runtime.checkpoint import Checkpoint
from runtime.errors import CheckpointConflict


class CheckpointStore(ABC):
    @abstractmethod
    async def load(self, checkpoint_id: str) -> Checkpoint | None: ...

    @abstractmethod
    async def save(self, checkpoint: Checkpoint) -> None:
        """Store it if `check_revision` passes, as one atomic step."""


def check_revision(checkpoint: Checkpoint, stored_revision: int) -> None:
    """`stored_revision` is 0 when nothing is stored under the checkpoint's id."""
    if checkpoint.revision != stored_revision + 1:
        raise CheckpointConflict(f"Another run has changed checkpoint {checkpoint.id!r}.")


class InMemoryCheckpointStore(CheckpointStore):
    def __init__(self) -> None:
        self._saved: dict[str, tuple[int, str]] = {}

    async def load(self, checkpoint_id: str) -> Checkpoint | None:
        saved = self._saved.get(checkpoint_id)
        return Checkpoint.from_json(saved[1]) if saved else None

    async def save(self, checkpoint: Checkpoint) -> None:
        revision, _ = self._saved.get(checkpoint.id, (0, ""))
        check_revision(checkpoint, revision)
        self._saved[checkpoint.id] = (checkpoint.revision, checkpoint.to_json())
