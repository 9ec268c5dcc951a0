from pathlib import Path
from signal import SIGCONT

import pytest

from tests.reliability.conversation import DATABASE_THREADS, LEASE_SECONDS
from tests.support.bank import Effects
from tests.support.provider import FakeProvider

SETTINGS = {
    "AGENTSITE_LEASE_SECONDS": LEASE_SECONDS,
    "AGENTSITE_DATABASE_THREADS": DATABASE_THREADS,
    "AGENTSITE_SENDS_PER_MINUTE": 0,
    "AGENTSITE_EXAMPLES": "false",
}


@pytest.fixture(scope="package")
def _provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(scope="package")
def _site(site_factory, _provider):
    agents_dir = Path(__file__).parent / "agents"
    options = {"provider_url": _provider.base_url, "agents_dir": agents_dir, "env": SETTINGS}
    with site_factory(web=2, workers=2, **options) as site:
        yield site


@pytest.fixture
def provider(_provider):
    _provider.reset()
    yield _provider
    assert _provider.refusals == []


@pytest.fixture
def site(_site, provider):
    """Two web processes and two workers, or the one embedded process. A test may leave any of them dead."""
    (_site.data_dir / "effects").unlink(missing_ok=True)
    for gate in _site.data_dir.glob("gate-*"):
        gate.unlink()
    yield _site.start()
    for process in _site.processes:
        process.signal(SIGCONT)


@pytest.fixture
def effects(site):
    return Effects(site.data_dir)
