"""Attaching a file to a session, and removing one."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _

from agentsite.ledger import artifacts, uploads
from agentsite.ledger import models as rows
from agentsite.ledger.locking import SessionRef
from agentsite.turns.actions import access
from agentsite.turns.actions.refusals import Conflict, Invalid, TooLarge
from runtime.jsondata import clean_text
from runtime.parts import File
from runtime.tools.artifacts import TEXT_COMPANION


def attach(actor: User, ref: SessionRef, name: str, data: bytes) -> File:
    """Save an upload as an artifact, for `send` to take in `files`. The same file again adds nothing."""
    access.own_session(actor, ref)  # before the slow work
    name, limit = uploads.safe_name(name), settings.AGENTSITE_MAX_UPLOAD_BYTES
    if len(data) > limit:
        cause = _("It is larger than the limit of %(limit)s.") % {"limit": filesizeformat(limit)}
        raise TooLarge(_refusal(name, cause))
    if not connection.in_atomic_block:
        connection.close()  # free the connection while the file is parsed
    try:
        upload = uploads.read(name, data)
    except uploads.Unreadable as error:
        raise Invalid(_refusal(name, str(error))) from None
    with transaction.atomic():
        artifact = _save(access.lock(actor, ref, to_run=True), upload)
    return File(artifact.name, artifact.mime_type, version=artifact.version)


@transaction.atomic
def delete_artifact(actor: User, ref: SessionRef, name: str) -> None:
    """Every version of it, and the text that was taken from a PDF."""
    visible, name = artifacts.visible_in(access.lock(actor, ref)), clean_text(name)
    is_pdf = visible.filter(name=name, mime_type="application/pdf").exists()
    artifacts.delete(visible.filter(name__in=[name, name + TEXT_COMPANION] if is_pdf else [name]))


def _save(session: rows.Session, upload: uploads.Upload) -> rows.Artifact:
    latest = artifacts.find(session, upload.name)
    same_kind = latest and (latest.mime_type, latest.size) == (upload.mime_type, len(upload.data))
    if latest and same_kind and artifacts.read(latest) == upload.data:
        return latest
    if upload.extracted_text is not None:
        # A version of the file is read through the same version of its text, so the numbers must match.
        text_name = upload.name + TEXT_COMPANION
        latest_text = artifacts.find(session, text_name)
        if (latest and latest.version) != (latest_text and latest_text.version):
            raise Conflict(_refusal(upload.name, _("Another file here has taken that name. Rename it.")))
        artifacts.save(session, text_name, upload.extracted_text.encode(), "text/plain")
    return artifacts.save(session, upload.name, upload.data, upload.mime_type)


def _refusal(name: str, cause: str) -> str:
    return _("%(name)s cannot be attached. %(cause)s") % {"name": name, "cause": cause}
