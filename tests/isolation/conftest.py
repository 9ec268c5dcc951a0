from functools import partial
from pathlib import Path

import pytest

from tests.reliability.conversation import LEASE_SECONDS
from tests.support.provider import FakeProvider

AGENTS_DIR = Path(__file__).parent / "agents"
SETTINGS = {
    "AGENTSITE_LEASE_SECONDS": LEASE_SECONDS,
    "AGENTSITE_SENDS_PER_MINUTE": 0,
    "AGENTSITE_TURNS_PER_USER": 0,
    "AGENTSITE_EXAMPLES": "false",
}


@pytest.fixture(scope="package")
def provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(scope="package")
def unruly_site(site_factory, provider):
    """`with unruly_site(**options) as site`, for a site with the app "unruly"."""
    factory = partial(site_factory, provider_url=provider.base_url, agents_dir=AGENTS_DIR)
    return lambda env=None, **options: factory(env=SETTINGS | (env or {}), **options)
