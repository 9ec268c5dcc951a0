from pathlib import Path

import pytest

from agentsite.catalog import discovery, from_code


@pytest.fixture
def till(bank, settings):
    """The bank's worker and provider, serving the app in `agents/till`."""
    settings.AGENTSITE_AGENTS_DIR = Path(__file__).parent / "agents"
    assert from_code.read_again().errors == {}
    discovery.sync_apps()
    return bank
