from datetime import timedelta

from django.test import Client
from django.utils import timezone

from agentsite.catalog.models import App
from agentsite.ledger import models as rows
from runtime.events import new_id

INBOX = "/admin/approvals/"


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client


def waiting(bank, user, tool="pay"):
    session = bank.session(user, f'call {tool} {{"amount": 500}}')
    return session, session.approvals.get()


def url_of(approval):
    return f"{INBOX}{approval.pk}/"


def decide(user, approval, decision, **form):
    return signed_in(user).post(url_of(approval), {"decision": decision, **form})


def store_session(user, app="shop", **fields):
    """Only the row, for pages that read. No worker could run it."""
    app, _ = App.objects.get_or_create(name=app, title=app)
    return rows.Session.objects.create(app=app, user=user, public_id=new_id(), **fields)


def store_approvals(user, count, **fields):
    now = timezone.now()
    defaults = {"kind": "approval", "tool": "pay", "args": {"amount": 1}, "deciders": "operators"}
    return [
        rows.Approval.objects.create(
            id=new_id(),
            session=store_session(user, turn_status="waiting"),
            requester=user,
            username=user.username,
            app_name="shop",
            run_path=["teller"],
            created_at=now - timedelta(microseconds=count - n),
            **defaults | fields,
        )
        for n in range(count)
    ]
