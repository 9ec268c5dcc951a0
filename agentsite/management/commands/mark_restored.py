from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import connection

from agentsite.operations import restored
from agentsite.serving import startup


class Command(BaseCommand):
    help = (
        "After restoring the database with other tools, and before starting the site: "
        "make the calls that may have run since the backup wait for an operator."
    )

    def handle(self, **options: Any) -> None:
        if not connection.introspection.table_names():
            raise CommandError("This site's database is empty. Check AGENTSITE_DATA_DIR or DATABASE_URL.")
        startup.migrate()
        self.stdout.write(str(restored.mark()))
