import uuid
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.dispatch import Signal
from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _

from agentsite.accounts import roles
from agentsite.catalog.models import App
from agentsite.ledger import artifacts, calls, log, sessions
from agentsite.ledger import models as rows
from agentsite.ledger.locking import SessionRef
from agentsite.ledger.models.sessions import MAX_ID_LENGTH
from agentsite.turns import waking
from agentsite.turns.actions import access
from agentsite.turns.actions.refusals import Conflict, Forbidden, Invalid, NotFound, SessionTaken, TooLarge
from runtime.errors import ConfigError, SessionExists, SessionNotFound
from runtime.events import USER, Actions, Event
from runtime.jsondata import clean_text
from runtime.state import scope_of

#: Sent in the transaction, while the row still exists. Argument: `session`. Retention does not send it.
user_deletes = Signal()


def create_session(
    actor: User, app_name: str, public_id: str | None = None, *, state: Mapping[str, Any] | None = None
) -> rows.Session:
    return _create(access.usable_app(actor, app_name), actor, public_id, state)


def try_draft(actor: User, app_name: str, public_id: str | None = None) -> rows.Session:
    """A session that runs the app's draft, even while the app is disabled or closed to the actor."""
    if not roles.is_administrator(actor):
        raise Forbidden(_("Only an administrator may try a draft."))
    if (app := App.objects.filter(name=clean_text(app_name), draft__isnull=False).first()) is None:
        raise Conflict(_("This app has no draft now."))
    return _create(app, actor, public_id, None, trial=True)


def _create(
    app: App, actor: User, public_id: str | None, state: Mapping[str, Any] | None, *, trial: bool = False
) -> rows.Session:
    public_id = (public_id or "").strip() or str(uuid.uuid4())
    if len(public_id) > MAX_ID_LENGTH or not public_id.isprintable() or "/" in public_id:
        raise Invalid(
            _("A session id is at most %(limit)d printable characters, and has no slash.")
            % {"limit": MAX_ID_LENGTH}
        )
    try:
        return sessions.create(app, actor, public_id, access.client_state(state), trial=trial)
    except SessionExists:
        raise SessionTaken(_("Session already exists: %(id)s") % {"id": public_id}) from None


@transaction.atomic
def patch_state(actor: User, ref: SessionRef, delta: Mapping[str, Any]) -> rows.Session:
    """Log a change of state. A running turn sees it from its next step on."""
    session = access.lock(actor, ref)
    lasting = {key: value for key, value in access.client_state(delta).items() if scope_of(key) != "temp"}
    log.append(session, [Event(author=USER, actions=Actions(state_delta=lasting))])
    session.updated_at = session.now
    waking.save(session, "last_seq", "state", "updated_at")
    return session


@transaction.atomic
def delete_session(actor: User, ref: SessionRef) -> None:
    session = access.lock(actor, ref)
    if reason := why_undeletable(session.pk):
        raise Conflict(f"{_('This session cannot be deleted.')} {reason}")
    waking.announce_deletion(session)
    user_deletes.send(None, session=session)
    sessions.delete(session)


def why_undeletable(session_id: int) -> str:
    """Empty, unless deleting it would erase an unresolved call."""
    for call in calls.open_calls(session_id):
        if call.unsettled:
            reason = _("Nobody knows yet whether %(tool)s took effect. An operator must settle that first.")
        elif call.effect != "read" and call.status in ("started", "detached"):
            reason = _("%(tool)s is running and may change something. Wait for it to finish.")
        else:
            continue
        return reason % {"tool": call.tool}
    return ""


def save_artifact(actor: User, ref: SessionRef, name: str, data: bytes, mime_type: str) -> rows.Artifact:
    session, limit = access.own_session(actor, ref), settings.AGENTSITE_MAX_UPLOAD_BYTES
    if len(data) > limit:
        raise TooLarge(
            _("%(name)s is larger than the limit of %(limit)s.")
            % {"name": clean_text(name)[:100], "limit": filesizeformat(limit)}
        )
    try:
        return artifacts.save(session, name, data, mime_type)
    except ConfigError as error:
        raise Invalid(str(error)) from None
    except SessionNotFound:
        raise NotFound(_("There is no such session.")) from None
