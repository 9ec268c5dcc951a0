"""Artifact rows and their files, which go through Django's storage."""

from functools import partial

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Max, Q, QuerySet

from agentsite.ledger import locking
from agentsite.ledger import models as rows
from runtime.jsondata import clean_text
from runtime.stores.artifacts import check_name, is_shared


def visible_in(session: rows.Session) -> QuerySet[rows.Artifact]:
    """Every version of the session's artifacts, and of its user's in that app."""
    shared = Q(session=None, app=session.app_id, user=session.user_id)
    return rows.Artifact.objects.filter(Q(session=session) | shared)


def find(session: rows.Session, name: str, version: int | None = None) -> rows.Artifact | None:
    """That version, or the latest."""
    versions = visible_in(session).filter(name=clean_text(name)).order_by("version")
    return (versions if version is None else versions.filter(version=version)).last()


def read(artifact: rows.Artifact) -> bytes:
    with artifact.file.open("rb") as file:
        return bytes(file.read())


def save(session: rows.Session, name: str, data: bytes, mime_type: str) -> rows.Artifact:
    check_name(name)
    artifact = rows.Artifact(
        app_id=session.app_id,
        user_id=session.user_id,
        session=None if is_shared(name) else session,
        name=name,
        mime_type=clean_text(mime_type),
        size=len(data),
    )
    artifact.file.save("", ContentFile(data), save=False)  # before any lock: storage may be slow
    try:
        with transaction.atomic():
            # Lock the user too, since their other sessions number the same `user:` artifacts.
            locking.one(locking.timed().select_for_update(of=["self", "user"], no_key=True), session.pk)
            latest = visible_in(session).filter(name=name).aggregate(version=Max("version"))["version"]
            artifact.version = 0 if latest is None else latest + 1
            artifact.save()
    except Exception:
        _delete_unused_files([str(artifact.file)])
        raise
    return artifact


def delete(artifacts: QuerySet[rows.Artifact]) -> None:
    files = list(artifacts.values_list("file", flat=True))
    artifacts.delete()
    transaction.on_commit(partial(_delete_unused_files, files), robust=True)


def _delete_unused_files(files: list[str]) -> None:
    for file in files:
        if not rows.Artifact.objects.filter(file=file).exists():
            default_storage.delete(file)
