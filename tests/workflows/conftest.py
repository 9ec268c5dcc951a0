from pathlib import Path

import pytest

from tests.support.bank import Effects
from tests.support.provider import FakeProvider

AGENTS_DIR = Path(__file__).parent / "agents"


@pytest.fixture(scope="package")
def site(site_factory):
    env = {"AGENTSITE_SENDS_PER_MINUTE": 0, "AGENTSITE_LEASE_SECONDS": 4}
    with (
        FakeProvider() as provider,
        site_factory(provider_url=provider.base_url, agents_dir=AGENTS_DIR, env=env) as site,
    ):
        yield site


@pytest.fixture
def effects(site):
    (site.data_dir / "effects").unlink(missing_ok=True)
    return Effects(site.data_dir)
