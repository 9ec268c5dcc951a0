"""Idempotency keys: a form takes effect once, however often it is posted."""

from collections.abc import Callable
from typing import TypeVar

from django.contrib.auth.models import User
from django.db import transaction

from agentsite.ledger import models as rows
from runtime.jsondata import clean_text, digest

Result = TypeVar("Result")


@transaction.atomic
def once(actor: User, key: str | None, act: Callable[[], Result]) -> tuple[Result, bool]:
    """Returns `(result, repeated)`. `act` must return JSON, and runs only the first time for a key.

    The receipt commits with the action: a refusal leaves the key unused, and a concurrent repeat waits.
    """
    if not key:
        return act(), False
    receipt, is_new = rows.Receipt.objects.get_or_create(user=actor, key=digest(clean_text(key)))
    if is_new:
        receipt.result = act()
        receipt.save()
    return receipt.result, not is_new
