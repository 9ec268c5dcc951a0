from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from agentsite.operations import backups


class Command(BaseCommand):
    help = "Fill an empty site from a backup. Calls that may have run since then wait for an operator."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            marked = backups.restore(file)
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error.strerror}.") from None
        self.stdout.write(f"Restored {file}.\n{marked}")
