from collections.abc import Sequence
from datetime import UTC, datetime

from django.contrib.auth.models import User
from django.db.models import QuerySet

from agentsite.catalog.models import App
from agentsite.ledger import database
from agentsite.ledger import models as rows
from runtime.errors import ConfigError
from runtime.stores.memory import Memory, MemoryStore


class DjangoMemoryStore(MemoryStore):
    async def put(self, app_name: str, user_id: str, memories: Sequence[Memory]) -> None:
        def put() -> None:
            app, user = _owners(app_name, user_id)
            new = [
                rows.Memory(
                    app=app,
                    user=user,
                    digest=memory.id,
                    text=memory.text,
                    author=memory.author,
                    session_public_id=memory.session_id or "",
                    embedding=memory.embedding,
                    created_at=datetime.fromtimestamp(memory.created_at, UTC),
                )
                for memory in memories
            ]
            rows.Memory.objects.bulk_create(new, ignore_conflicts=True)

        await database.run(put)

    async def list(self, app_name: str, user_id: str) -> Sequence[Memory]:
        return await database.run(lambda: [_parse(row) for row in _stored(app_name, user_id).order_by("pk")])

    async def delete(self, app_name: str, user_id: str, memory_id: str) -> None:
        await database.run(_stored(app_name, user_id).filter(digest=memory_id).delete)


def _owners(app_name: str, username: str) -> tuple[App, User]:
    try:
        return App.objects.get(name=app_name), User.objects.get(username=username)
    except (App.DoesNotExist, User.DoesNotExist):
        raise ConfigError(f"The site needs both an app {app_name!r} and a user {username!r}.") from None


def _stored(app_name: str, username: str) -> QuerySet[rows.Memory]:
    return rows.Memory.objects.filter(app__name=app_name, user__username=username)


def _parse(row: rows.Memory) -> Memory:
    session_id = row.session_public_id or None
    return Memory(row.text, row.author, session_id, row.created_at.timestamp(), row.embedding)
