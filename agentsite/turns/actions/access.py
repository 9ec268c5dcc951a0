"""Who may reach which session. The lookup is the check."""

from collections.abc import Mapping
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.translation import gettext as _

from agentsite.accounts import roles
from agentsite.catalog.access import apps_for
from agentsite.catalog.models import App
from agentsite.ledger import locking
from agentsite.ledger import models as rows
from agentsite.turns.actions.refusals import Forbidden, Invalid, NotFound
from runtime.errors import SessionNotFound, UnsavableState
from runtime.state import in_scope
from runtime.storable import clean_text, savable


def own_sessions(actor: User) -> QuerySet[rows.Session]:
    return locking.timed().filter(user=actor)


def own_session(actor: User, ref: locking.SessionRef) -> rows.Session:
    return _one(own_sessions(actor), ref)


def lock(
    actor: User, ref: locking.SessionRef, *, as_operator: bool = False, to_run: bool = False
) -> rows.Session:
    """The session, locked until the transaction ends. `to_run` also needs access to its app."""
    if as_operator:
        require_operator(actor)
    sessions = locking.timed() if as_operator else own_sessions(actor)
    if checks_app := to_run and not as_operator:
        sessions = sessions.annotate(usable=Exists(apps_for(actor).filter(pk=OuterRef("app"))))
    session = _one(sessions.select_for_update(of=["self"], no_key=True), ref)
    if checks_app and not vars(session)["usable"]:
        raise Forbidden(_("The app %(app)s is not available to you now.") % {"app": session.app.title})
    return session


def usable_app(actor: User, name: str) -> App:
    if (app := apps_for(actor).filter(name=clean_text(name)).first()) is None:
        raise NotFound(_("There is no app %(app)r.") % {"app": clean_text(name)[:100]})
    return app


def require_operator(actor: User) -> None:
    if not roles.is_operator(actor):
        raise Forbidden(_("Only an operator may do that."))


def client_state(state: Mapping[str, Any] | None) -> dict[str, Any]:
    """State from outside, made storable."""
    try:
        checked: dict[str, Any] = savable(state or {}, "state")
    except UnsavableState as error:
        raise Invalid(str(error)) from None
    if shared := in_scope(checked, "app"):
        raise Forbidden(
            _("%(key)r is shared by all the app's users, so only its agents may write it.")
            % {"key": next(iter(shared))[:100]}
        )
    return checked


def _one(sessions: QuerySet[rows.Session], ref: locking.SessionRef) -> rows.Session:
    try:
        return locking.one(sessions, ref)
    except SessionNotFound:
        raise NotFound(_("There is no such session.")) from None
