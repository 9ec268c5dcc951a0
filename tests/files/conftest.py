import pytest

from agentsite.catalog.models import App
from agentsite.turns import actions


@pytest.fixture
def session(owner, client, settings, tmp_path):
    """For tests that run no turn. Its owner is signed in."""
    settings.MEDIA_ROOT = tmp_path
    App.objects.create(name="notes", title="Notes")
    client.force_login(owner)
    return actions.create_session(owner, "notes")
