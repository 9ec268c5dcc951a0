from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection

from agentsite.operations import backups


class Command(BaseCommand):
    help = "Write the database, the artifacts and the generated secret key to a new zip file."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        if file.exists():
            raise CommandError(f"{file} exists already.")
        if not connection.introspection.table_names():
            raise CommandError("This site's database is empty. Check AGENTSITE_DATA_DIR or DATABASE_URL.")
        try:
            backups.write(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        self.stdout.write(f"Wrote {file}.")
