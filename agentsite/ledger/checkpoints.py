"""Checkpoint rows. A save is a compare-and-swap on the revision."""

from dataclasses import replace

from django.db import IntegrityError, transaction
from django.utils import timezone

from agentsite.ledger import models as rows
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.errors import CheckpointConflict


def load(checkpoint_id: str, key: SessionKey | None = None) -> Checkpoint | None:
    """It belongs to its session under today's names, whatever they were when it was saved."""
    stored = rows.Checkpoint.objects.filter(pk=checkpoint_id)
    if (row := (stored if key else stored.select_related("session__app", "session__user")).first()) is None:
        return None
    return replace(Checkpoint.from_json(row.body), session=key or row.session.key)


def save(session: rows.Session, checkpoint: Checkpoint) -> None:
    fields = {
        "session": session,
        "revision": checkpoint.revision,
        "body": checkpoint.to_json(),
        "saved_at": timezone.now(),
    }
    conflict = CheckpointConflict(f"Another run has moved checkpoint {checkpoint.id!r} on.")
    if checkpoint.revision == 1:
        try:
            with transaction.atomic(savepoint=False):
                rows.Checkpoint.objects.create(id=checkpoint.id, **fields)
        except IntegrityError:
            raise conflict from None
    elif not rows.Checkpoint.objects.filter(pk=checkpoint.id, revision=checkpoint.revision - 1).update(
        **fields
    ):
        raise conflict
