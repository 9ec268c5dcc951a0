from collections.abc import Sequence

from django.db.models import QuerySet

from agentsite.ledger import artifacts, database, locking
from agentsite.ledger import models as rows
from runtime.checkpoint import SessionKey
from runtime.jsondata import clean_text
from runtime.stores.artifacts import Artifact, ArtifactStore


class DjangoArtifactStore(ArtifactStore):
    async def save(self, key: SessionKey, name: str, data: bytes, mime_type: str) -> int:
        return await database.run(lambda: artifacts.save(_session(key), name, data, mime_type).version)

    async def load(self, key: SessionKey, name: str, version: int | None = None) -> Artifact | None:
        def load() -> Artifact | None:
            row = artifacts.find(_session(key), name, version)
            return Artifact(row.name, row.version, row.mime_type, artifacts.read(row)) if row else None

        return await database.run(load)

    async def list(self, key: SessionKey) -> Sequence[str]:
        return await database.run(
            lambda: sorted(set(artifacts.visible_in(_session(key)).values_list("name", flat=True)))
        )

    async def versions(self, key: SessionKey, name: str) -> Sequence[int]:
        return await database.run(lambda: sorted(_named(key, name).values_list("version", flat=True)))

    async def delete(self, key: SessionKey, name: str) -> None:
        await database.atomically(lambda: artifacts.delete(_named(key, name)))


def _session(key: SessionKey) -> rows.Session:
    return locking.one(rows.Session.objects.only("app", "user"), key)


def _named(key: SessionKey, name: str) -> QuerySet[rows.Artifact]:
    return artifacts.visible_in(_session(key)).filter(name=clean_text(name))
