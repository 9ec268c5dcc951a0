import pytest
from channels.auth import AuthMiddlewareStack
from channels.testing import WebsocketCommunicator
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session

from agentsite.ledger import database
from agentsite.rendering import sockets
from agentsite.turns.live import broadcast
from tests.support.users import create_user

CHANGES = {
    "nothing": lambda: None,
    "another password": lambda: User.objects.update(password="other"),
    "deactivation": lambda: User.objects.update(is_active=False),
    "expiry": lambda: Session.objects.update(expire_date="2020-01-01T00:00Z"),
    "sign-out": lambda: Session.objects.all().delete(),
}


@pytest.fixture
def cookie(transactional_db, client):
    client.force_login(create_user("reader"))
    return f"sessionid={client.cookies['sessionid'].value}".encode()


@pytest.mark.parametrize("change", CHANGES)
async def test_no_frame_is_sent_on_an_old_check_of_the_sign_in(cookie, change, monkeypatch):
    class Socket(sockets.SignedInSocket):
        async def relay(self):
            await database.run(CHANGES[change])
            await self.send_frame("news")

    async def listen(*_):
        """No notice of a sign-out arrives."""

    monkeypatch.setattr(sockets, "RECHECK_SECONDS", 0)
    monkeypatch.setattr(broadcast, "listen", listen)
    monkeypatch.setattr(broadcast, "unlisten", lambda *_: None)
    page = WebsocketCommunicator(AuthMiddlewareStack(Socket.as_asgi()), "/", [(b"cookie", cookie)])
    await page.connect(30)
    message = await page.receive_output(30)
    await page.disconnect()

    assert message.get("text", message.get("code")) == ("news" if change == "nothing" else sockets.SIGNED_OUT)
