"""The `agentsite` command, with nothing to stop a worker that has lost its lease."""

import os
from unittest.mock import patch

import django

from agentsite.cli import main


def _pass(*arguments: object) -> None:
    pass


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentsite.settings"
    django.setup()
    with (
        patch("agentsite.turns.worker.leases.Lease.check", _pass),
        patch("agentsite.turns.worker.leases.Lease.check_deadline", _pass),
        # The checkpoint's revision is a second fence, and would hide the lack of the first.
        patch("agentsite.ledger.steps.check_revision", _pass),
    ):
        main()
