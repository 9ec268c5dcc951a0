"""Who may reach which session. The lookup is the check."""

from collections.abc import Mapping
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.translation import gettext as _

from agentsite.accounts import roles
from agentsite.catalog.access import apps_for, open_to
from agentsite.catalog.models import App
from agentsite.ledger import locking
from agentsite.ledger import models as rows
from agentsite.turns.actions.refusals import Forbidden, Invalid, NotFound
from runtime.errors import SessionNotFound, UnsavableState
from runtime.jsondata import clean_text, require_json
from runtime.state import in_scope


def own_sessions(actor: User) -> QuerySet[rows.Session]:
    return locking.timed().filter(user=actor)


def own_session(actor: User, ref: locking.SessionRef) -> rows.Session:
    return _one(_own, ref, actor.pk)


def lock(
    actor: User, ref: locking.SessionRef, *, as_operator: bool = False, to_run: bool = False
) -> rows.Session:
    """The session, locked until the transaction ends. `to_run` also needs access to its app."""
    if as_operator:
        require_operator(actor)
        return _one(locking.locked, ref)
    session = _one(_own_locked, ref, actor.pk)
    if to_run and not (actor.is_active and vars(session)["usable"]):
        raise Forbidden(_("The app %(app)s is not available to you now.") % {"app": session.app.title})
    return session


_own = locking.Finder(own_sessions)


@locking.Finder
def _own_locked(user_id: int) -> QuerySet[rows.Session]:
    usable = Exists(open_to(user_id).filter(pk=OuterRef("app")))
    return locking.for_update(locking.timed().filter(user=user_id).annotate(usable=usable))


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
        checked: dict[str, Any] = require_json(state or {}, "state")
    except UnsavableState as error:
        raise Invalid(str(error)) from None
    if shared := in_scope(checked, "app"):
        raise Forbidden(
            _("%(key)r is shared by all the app's users, so only its agents may write it.")
            % {"key": next(iter(shared))[:100]}
        )
    return checked


def _one(find: locking.Finder, ref: locking.SessionRef, *arguments: int) -> rows.Session:
    try:
        return find(ref, *arguments)
    except SessionNotFound:
        raise NotFound(_("There is no such session.")) from None
