from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from agentsite.operations import backups


class Command(BaseCommand):
    help = "Fill an empty site from a backup. Sessions that were at work then are paused."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            paused = backups.restore(file)
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error.strerror}.") from None
        self.stdout.write(f"Restored {file}.")
        if paused:
            self.stdout.write(
                f"Sessions that were at work are paused ({paused}), as their tools may have run since. "
                "Check each in the console before you resume it."
            )
