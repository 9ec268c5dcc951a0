"""The list of a user's sessions."""

from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from django.utils.translation import gettext as _

from agentsite.ledger import models as rows
from agentsite.turns import actions
from runtime.jsondata import clean_text

PAGE_SESSIONS = 50
MAX_SEARCH_WORDS = 10


def listing(user: User, search: str = "", skip: int = 0) -> dict[str, Any]:
    """Most recent first. Each word of `search` must be in the title or in some message."""
    sessions = actions.own_sessions(user).defer("state", "initial_state").order_by("-updated_at", "-pk")
    for word in clean_text(search).split()[:MAX_SEARCH_WORDS]:
        matching = rows.Event.objects.filter(session=OuterRef("pk"), text__icontains=word[:200])
        sessions = sessions.filter(Q(title__icontains=word[:200]) | Exists(matching))
    # One extra row on each side gives the previous page's period, and whether there is a next page.
    found = list(sessions[max(skip - 1, 0) : skip + PAGE_SESSIONS + 1])
    period = _period(found.pop(0).updated_at) if skip and found else ""
    listed = []
    for session in found[:PAGE_SESSIONS]:
        previous, period = period, _period(session.updated_at)
        listed.append(("" if period == previous else period, session))
    return {"listed": listed, "search": search, "more": len(found) > PAGE_SESSIONS and skip + PAGE_SESSIONS}


def _period(moment: datetime) -> str:
    days = (timezone.localdate() - timezone.localdate(moment)).days
    periods = ((0, _("Today")), (1, _("Yesterday")), (7, _("Previous 7 days")), (30, _("Previous 30 days")))
    return next((name for most, name in periods if days <= most), _("Older"))
