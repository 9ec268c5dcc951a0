import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentsite.console.approvals import notices
from tests.console.steps import decide, url_of, waiting
from tests.support.waiting import wait_until

pytestmark = pytest.mark.embedded_only


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(settings, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status, server.may_answer = [], 204, threading.Event()
        settings.AGENTSITE_WEBHOOK_URL = f"http://127.0.0.1:{server.server_port}/private-path"
        settings.AGENTSITE_WEBHOOK_SECRET = "shared"
        monkeypatch.setattr(notices, "RETRY_SECONDS", (0, 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def test_the_webhook_is_signed_and_tells_only_of_what_the_console_decides(bank, owner, receiver):
    receiver.may_answer.set()
    waiting(bank, owner, "confirm_pay")
    _, approval = waiting(bank, owner)
    [(headers, body)] = wait_until(lambda: receiver.posts)
    signed = hmac.new(b"shared", headers["Agentsite-Timestamp"].encode() + b"." + body, "sha256")
    assert headers["Agentsite-Signature"] == f"sha256={signed.hexdigest()}"
    told = json.loads(body)
    assert (told["id"], told["tool"], told["args"]["amount"]) == (approval.pk, "pay", 500)


def test_a_receiver_that_hangs_and_then_fails_holds_up_no_turn(bank, owner, operator, receiver, caplog):
    receiver.status = 500
    session, approval = waiting(bank, owner)
    wait_until(lambda: receiver.posts)
    decide(operator, approval, "approve")
    assert bank.settle(session) == "idle"

    receiver.may_answer.set()
    wait_until(lambda: "No webhook was sent" in caplog.text)
    assert len(receiver.posts) == 3
    assert "private-path" not in caplog.text


def test_email_goes_to_those_who_may_decide(bank, staff, operator, administrator, settings, mailoutbox):
    settings.AGENTSITE_APPROVAL_EMAILS, settings.AGENTSITE_PUBLIC_URL = True, "https://agents.example.com"
    _, approval = waiting(bank, administrator, "checked_pay")
    [mail] = wait_until(lambda: mailoutbox)
    assert mail.to == [operator.email]
    assert f"https://agents.example.com{url_of(approval)}" in mail.body
    assert "500" not in mail.body.replace(approval.pk, "")
