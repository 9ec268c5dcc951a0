"""Creates a session from a transcript of a conversation that took place elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from agentsite.ledger import log
from agentsite.ledger import models as rows
from agentsite.turns.actions.sessions import create_session
from runtime.events import Event


@transaction.atomic
def restore(
    actor: User,
    app_name: str,
    public_id: str | None = None,
    *,
    state: Mapping[str, Any] | None = None,
    said: Sequence[tuple[str, str]],
) -> rows.Session:
    """`said` holds (author, text) pairs. Only text is accepted, so no call or approval can be forged."""
    session = create_session(actor, app_name, public_id, state=state)
    if events := [Event.say(text, author=author).cleaned() for author, text in said if text.strip()]:
        log.append(session, events)
        session.save(update_fields=["last_seq"])
    return session
