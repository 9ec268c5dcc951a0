"""Tells others of new requests. A notice is a nudge: the inbox is the truth, and no turn waits."""

import hashlib
import hmac
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import httpx
from django.conf import settings
from django.core.mail import send_mass_mail
from django.dispatch import receiver
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.translation import gettext as _

from agentsite.accounts import roles
from agentsite.ledger import database
from agentsite.ledger.approvals import opened
from agentsite.ledger.models import Approval
from runtime.jsondata import to_json

logger = logging.getLogger(__name__)

MAX_UNSENT = 1000
TIMEOUT_SECONDS = 10
RETRY_SECONDS = (1.0, 5.0)


class _Courier:
    """Delivers on a thread of its own, so a slow receiver delays only its own kind of notice."""

    def __init__(self, name: str, deliver: Callable[[Approval], None]) -> None:
        self._name, self._deliver = name, deliver
        self._unsent: queue.Queue[Approval] = queue.Queue(MAX_UNSENT)
        self._thread = threading.Thread(target=self._run, name=f"{name} notices", daemon=True)
        self._starting = threading.Lock()

    def take(self, approval: Approval) -> None:
        with self._starting:
            if not self._thread.is_alive():
                self._thread.start()
        try:
            self._unsent.put_nowait(approval)
        except queue.Full:
            logger.warning("No %s was sent for approval %s: too many are unsent.", self._name, approval.pk)

    def _run(self) -> None:
        while True:
            approval = self._unsent.get()
            try:
                self._deliver(approval)
            except Exception as error:
                logger.warning("No %s was sent for approval %s: %r", self._name, approval.pk, error)


class _NotAccepted(Exception):
    """Unlike httpx's own error, this does not repeat the address, which may hold a secret."""


def _email(approval: Approval) -> None:
    addresses = database.with_connection(partial(_addresses, approval))
    subject = _("%(kind)s is waiting in %(app)s") % {"kind": approval, "app": approval.app_name}
    body = render_to_string("console/approvals/email.txt", {"approval": approval, "link": _link(approval)})
    send_mass_mail([(" ".join(subject.split()), body, None, [address]) for address in addresses])


def _addresses(approval: Approval) -> list[str]:
    """Of those who may decide it in the console."""
    if group := approval.deciders.partition("group:")[2]:
        deciders = roles.users_with(roles.Role.STAFF).filter(groups__name=group)
    else:
        deciders = roles.users_with(roles.Role.OPERATORS)
    if not approval.allow_self:
        deciders = deciders.exclude(username=approval.username)
    return sorted(set(deciders.exclude(email="").values_list("email", flat=True)))


def _webhook(approval: Approval) -> None:
    body = to_json(
        {
            "type": "approval.opened",
            "id": approval.pk,
            "kind": approval.kind,
            "appName": approval.app_name,
            "userId": approval.username,
            "sessionId": approval.session_public_id,
            "agentPath": list(approval.run_path),
            "tool": approval.tool,
            "args": approval.args,
            "expiresAt": approval.expires_at and approval.expires_at.isoformat(),
            "url": _link(approval),
        }
    ).encode()
    for delay in RETRY_SECONDS:
        try:
            return _post(body)
        except (httpx.HTTPError, _NotAccepted):
            time.sleep(delay)
    return _post(body)


def _post(body: bytes) -> None:
    timestamp = str(int(time.time()))
    signed = hmac.new(
        settings.AGENTSITE_WEBHOOK_SECRET.encode(), f"{timestamp}.".encode() + body, hashlib.sha256
    )
    headers = {
        "Content-Type": "application/json",
        "Agentsite-Timestamp": timestamp,
        "Agentsite-Signature": f"sha256={signed.hexdigest()}",
    }
    url = settings.AGENTSITE_WEBHOOK_URL
    # Streamed, so that the reply's body is never read.
    with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as response:
        if not response.is_success:
            raise _NotAccepted(f"HTTP {response.status_code}")


def _link(approval: Approval) -> str:
    return f"{settings.AGENTSITE_PUBLIC_URL}{reverse('admin:console_approval', args=[approval.pk])}"


_emails, _webhooks = _Courier("email", _email), _Courier("webhook", _webhook)


@receiver(opened)
def _announce(approvals: Sequence[Approval], **kwargs: Any) -> None:
    for approval in approvals:
        if approval.deciders == "user":
            continue
        if settings.AGENTSITE_APPROVAL_EMAILS:
            _emails.take(approval)
        if settings.AGENTSITE_WEBHOOK_URL:
            _webhooks.take(approval)
