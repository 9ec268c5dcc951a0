"""The `agentsite` command, with nothing to stop a worker that has lost its lease."""

import os
from typing import Any
from unittest.mock import patch

import django

from agentsite.cli import main


def _pass(*arguments: object) -> None:
    pass


def _overwrite(session: Any, checkpoint: Any) -> None:
    from agentsite.ledger.models import Checkpoint

    fields = {"session": session, "revision": checkpoint.revision, "body": checkpoint.to_json()}
    Checkpoint.objects.update_or_create(id=checkpoint.id, defaults=fields)


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentsite.settings"
    django.setup()
    with (
        patch("agentsite.turns.worker.leases.Lease.check", _pass),
        patch("agentsite.turns.worker.leases.Lease.check_deadline", _pass),
        patch("agentsite.turns.worker.shortcut.Shortcut.commit", _pass),  # its check is inside a statement
        # The checkpoint's revision is a second fence, and would hide the lack of the first.
        patch("agentsite.ledger.checkpoints.save", _overwrite),
    ):
        main()
