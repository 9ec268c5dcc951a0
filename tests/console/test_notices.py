import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from smtplib import SMTPServerDisconnected

import pytest
from django.core.mail import EmailMessage
from django.db import transaction

from agentsite.console.approvals import notices
from agentsite.console.models import Notice
from agentsite.ledger.approvals import opened
from agentsite.turns import actions
from tests.console.steps import decide, store_approvals, url_of, waiting
from tests.support.waiting import wait_until
from tests.support.webhooks import receiving


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(notices, "RETRY_SECONDS", (0, 0))


@pytest.fixture
def receiver(settings):
    with receiving() as receiver:
        settings.AGENTSITE_WEBHOOK_URL, settings.AGENTSITE_WEBHOOK_SECRET = receiver.url, "shared"
        yield receiver


def send_all(job_type):
    """Do Celery's part until no notice is left."""

    def none_left():
        for notice in Notice.objects.all():
            job_type.task(notice.pk)
        return not Notice.objects.exists()

    wait_until(none_left)


def test_the_webhook_is_signed_and_tells_only_of_what_the_console_decides(bank, owner, receiver):
    waiting(bank, owner, "confirm_pay")
    _, approval = waiting(bank, owner)
    send_all(notices.webhooks)
    [(headers, body)] = receiver.posts
    signed = hmac.new(b"shared", headers["Agentsite-Timestamp"].encode() + b"." + body, "sha256")
    assert headers["Agentsite-Signature"] == f"sha256={signed.hexdigest()}"
    told = json.loads(body)
    assert (told["id"], told["tool"], told["args"]["amount"]) == (approval.pk, "pay", 500)


def test_a_receiver_that_hangs_and_then_fails_holds_up_no_turn(bank, owner, operator, receiver, caplog):
    receiver.status = 500
    receiver.may_answer.clear()
    session, approval = waiting(bank, owner)
    with ThreadPoolExecutor() as threads:
        threads.submit(notices.webhooks.task, Notice.objects.get().pk)
        wait_until(lambda: receiver.posts)
        decide(operator, approval, "approve")
        assert bank.settle(session) == "idle"
        receiver.may_answer.set()

    send_all(notices.webhooks)
    assert f"The webhook for approval {approval.pk} is given up after 3 attempts" in caplog.text
    assert receiver.ids == [approval.pk] * 3
    assert "private-path" not in caplog.text


def test_a_repeated_task_does_not_shorten_the_backoff(bank, owner, receiver, monkeypatch):
    monkeypatch.setattr(notices, "RETRY_SECONDS", (600,))
    receiver.status = 500
    waiting(bank, owner)
    for _ in range(2):
        notices.webhooks.task(Notice.objects.get().pk)
    assert len(receiver.posts) == 1


def test_a_notice_whose_workers_keep_dying_is_given_up(bank, owner, receiver, caplog):
    waiting(bank, owner)
    Notice.objects.update(attempts=3)
    send_all(notices.webhooks)
    assert (receiver.posts, "is given up" in caplog.text) == ([], True)


def test_a_notice_is_stored_with_its_approval_and_goes_with_its_session(bank, owner, receiver):
    with transaction.atomic():
        opened.send(None, approvals=store_approvals(owner, 1))
        assert Notice.objects.count() == 1
        transaction.set_rollback(True)
    session, approval = waiting(bank, owner)
    assert Notice.objects.get().approval == approval
    actions.delete_session(owner, session.pk)
    assert not Notice.objects.exists()


def test_email_goes_to_those_who_may_decide(bank, staff, operator, administrator, settings, mailoutbox):
    settings.AGENTSITE_APPROVAL_EMAILS, settings.AGENTSITE_PUBLIC_URL = True, "https://agents.example.com"
    decide(operator, waiting(bank, administrator, "checked_pay")[1], "deny")  # before its email was sent
    _, approval = waiting(bank, administrator, "checked_pay")
    send_all(notices.emails)
    [mail] = mailoutbox
    assert mail.to == [operator.email]
    assert f"https://agents.example.com{url_of(approval)}" in mail.body
    assert "500" not in mail.body.replace(approval.pk, "")


def test_only_the_failed_email_is_repeated_and_keeps_its_id(
    bank, owner, operator, administrator, settings, monkeypatch
):
    settings.AGENTSITE_APPROVAL_EMAILS, tried = True, []

    def send(mail):
        tried.append((*mail.to, mail.message()["Message-ID"]))
        if len(tried) == 1:
            raise SMTPServerDisconnected

    monkeypatch.setattr(EmailMessage, "send", send)
    waiting(bank, owner)
    send_all(notices.emails)
    assert {address for address, _ in tried} == {operator.email, administrator.email}
    assert (len(tried), tried.count(tried[0]), len({message_id for _, message_id in tried})) == (3, 2, 2)
