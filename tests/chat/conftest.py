"""One site serves all the chat's browser tests."""

from pathlib import Path

import pytest

from tests.chat.chat_page import ChatPage
from tests.support.bank import Effects
from tests.support.provider import FakeProvider

SETTINGS = {"AGENTSITE_SENDS_PER_MINUTE": 0, "AGENTSITE_MAX_UPLOAD_BYTES": 100_000}


@pytest.fixture(scope="package")
def _provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def provider(_provider):
    _provider.reset()
    yield _provider
    assert _provider.refusals == []


@pytest.fixture(scope="package")
def site(site_factory, _provider):
    agents = Path(__file__).parent / "agents"
    with site_factory(provider_url=_provider.base_url, agents_dir=agents, env=SETTINGS) as site:
        yield site
        assert "Traceback" not in site.log


@pytest.fixture
def effects(site):
    (site.data_dir / "effects").unlink(missing_ok=True)
    return Effects(site.data_dir)


@pytest.fixture
def open_chat(site, provider, open_page):
    """`open_chat(app)`: the owner's page for a new session."""
    return lambda app="bank", **options: ChatPage(open_page(site, "owner", f"/?app={app}", **options))


@pytest.fixture
def session(bank, owner, client):
    """For tests of views, in this process. Its owner is signed in."""
    client.force_login(owner)
    return bank.session(owner)
