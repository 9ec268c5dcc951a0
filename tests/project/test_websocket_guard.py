import pytest
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.testing import WebsocketCommunicator
from django.urls import path

from agentsite.serving.websockets import guarded_router

application = guarded_router([path("socket/", AsyncWebsocketConsumer.as_asgi())])


@pytest.fixture
def cookie(transactional_db, client, owner):
    client.force_login(owner)
    return f"sessionid={client.cookies['sessionid'].value}"


@pytest.mark.parametrize(
    ("changed", "accepted"),
    [
        ({}, True),
        ({"cookie": ""}, False),
        ({"origin": ""}, False),
        ({"origin": "http://localhost:9000"}, False),
        ({"origin": "http://other.invalid", "host": "other.invalid"}, False),
    ],
)
async def test_a_socket_opens_only_from_our_page_for_a_signed_in_user(cookie, changed, accepted):
    headers = {"host": "localhost:8000", "origin": "http://localhost:8000", "cookie": cookie} | changed
    socket = WebsocketCommunicator(
        application, "/socket/", [(k.encode(), v.encode()) for k, v in headers.items()]
    )
    assert (await socket.connect(timeout=60))[0] == accepted
    await socket.disconnect(timeout=60)
