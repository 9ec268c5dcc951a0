import sys
import textwrap

import pytest

from agentsite.catalog import from_code
from agentsite.catalog.discovery import sync_apps
from tests.models.conftest import provider, shared_provider  # noqa: F401


@pytest.fixture
def agents(db, settings, tmp_path, monkeypatch):
    """`agents({path: source})` writes files into the agents folder, and syncs."""
    settings.AGENTSITE_AGENTS_DIR = tmp_path
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(from_code, "_files", None)

    def write(files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(
                source if isinstance(source, bytes) else textwrap.dedent(source).encode()
            )
        sync_apps()

    return write


@pytest.fixture
def admin(client, administrator):
    client.force_login(administrator)
    return client
