"""Checkpoint rows. A save is a compare-and-swap on the revision."""

from dataclasses import replace

from django.db.models import QuerySet
from django.utils import timezone

from agentsite import prepared
from agentsite.ledger import models as rows
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.errors import CheckpointConflict


def load(checkpoint_id: str, key: SessionKey | None = None) -> Checkpoint | None:
    """It belongs to its session under today's names, whatever they were when it was saved."""
    if (row := _stored.first(checkpoint_id)) is None:
        return None
    return replace(Checkpoint.from_json(row.body), session=key or row.session.key)


@prepared.Query
def _stored(checkpoint_id: str) -> QuerySet[rows.Checkpoint]:
    return rows.Checkpoint.objects.filter(pk=checkpoint_id)


def save(session: rows.Session, checkpoint: Checkpoint) -> None:
    fields = {
        "session_id": session.pk,
        "revision": checkpoint.revision,
        "body": checkpoint.to_json(),
        "saved_at": timezone.now(),
    }
    before = {"id": checkpoint.id, "revision": checkpoint.revision - 1}
    if checkpoint.revision == 1:
        saved = prepared.insert(rows.Checkpoint(id=checkpoint.id, **fields), key=["id"])
    else:
        saved = prepared.update(rows.Checkpoint, before, **fields)
    if not saved:
        raise CheckpointConflict(f"Another run has moved checkpoint {checkpoint.id!r} on.")
