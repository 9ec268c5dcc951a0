from collections.abc import Mapping, Sequence
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from agentsite.catalog.models import App
from agentsite.ledger import calls, checkpoints, database, locking, log, sessions, state, steps
from agentsite.ledger import models as rows
from runtime.calls import LateResult
from runtime.checkpoint import Checkpoint, SessionKey
from runtime.errors import ConfigError
from runtime.interrupts import Settlement
from runtime.stores.checkpoints import CheckpointStore
from runtime.stores.sessions import Session, SessionStore, Step


class DjangoCheckpointStore(CheckpointStore):
    async def load(self, checkpoint_id: str) -> Checkpoint | None:
        return await database.run(checkpoints.load, checkpoint_id)

    async def save(self, checkpoint: Checkpoint) -> None:
        await database.atomically(lambda: checkpoints.save(locking.locked(checkpoint.session), checkpoint))


class DjangoSessionStore(SessionStore):
    """For a Runner of your own. It takes no lease, so keep it off sessions that the site is running."""

    def __init__(self) -> None:
        self.checkpoints = DjangoCheckpointStore()

    async def create(self, key: SessionKey, state: Mapping[str, Any] | None = None) -> Session:
        def create() -> Session:
            row = sessions.create(*owners(key.app_name, key.user_id), key.session_id, state or {})
            return outline(row)

        return await database.run(create)

    async def get(self, key: SessionKey) -> Session | None:
        @transaction.atomic
        def get() -> Session | None:
            row = locking.timed().select_for_update(of=["self"]).filter(locking.matching(key)).first()
            if row is None:
                return None
            session = outline(row)
            session.events, session.calls = log.read(row.pk, through=row.last_seq), calls.open_calls(row.pk)
            return session

        return await database.run(get)

    async def list(self, app_name: str, user_id: str) -> Sequence[Session]:
        found = locking.timed().filter(app__name=app_name, user__username=user_id).order_by("pk")
        return await database.run(lambda: [outline(row) for row in found])

    async def delete(self, key: SessionKey) -> None:
        def delete() -> None:
            for row in rows.Session.objects.filter(locking.matching(key)):
                sessions.delete(row)

        await database.run(delete)

    async def commit(self, step: Step, checkpoints: CheckpointStore) -> None:
        if not isinstance(checkpoints, DjangoCheckpointStore):
            raise ConfigError(
                "This store commits each step with its checkpoint. Leave out checkpoint_store=."
            )
        await database.atomically(lambda: steps.write(locking.locked(step.checkpoint.session), step))

    async def settle(self, key: SessionKey, call_id: str, settlement: Settlement) -> None:
        await database.atomically(lambda: calls.settle(locking.locked(key), call_id, settlement))

    async def note_late_result(self, key: SessionKey, call_id: str, late: LateResult) -> None:
        def note() -> None:
            for row in rows.Session.objects.filter(locking.matching(key)):
                calls.note_late_result(row.pk, call_id, late)

        await database.run(note)

    async def late_result(self, key: SessionKey, call_id: str) -> LateResult | None:
        def find() -> LateResult | None:
            row = locking.one(locking.timed(), key).calls.filter(call_id=call_id).first()
            return LateResult(**row.late_result) if row and row.late_result else None

        return await database.run(find)


def outline(row: rows.Session) -> Session:
    """The session without its events and calls."""
    return Session(
        row.key,
        state.whole_state(row),
        checkpoint_id=row.checkpoint_id or None,
        updated_at=row.updated_at.timestamp(),
    )


def owners(app_name: str, username: str) -> tuple[App, User]:
    try:
        return App.objects.get(name=app_name), User.objects.get(username=username)
    except (App.DoesNotExist, User.DoesNotExist):
        raise ConfigError(f"The site needs both an app {app_name!r} and a user {username!r}.") from None
