"""What `up` and `web` share."""

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from agentsite.accounts.invitations import first_administrator_path


class ServingCommand(BaseCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s, this machine only")
        parser.add_argument("--port", default=8000, type=int, help="default: %(default)s; 0 picks a free one")

    def announce(self, address: str) -> None:
        address = settings.AGENTSITE_PUBLIC_URL or address
        lines = [f"agentsite is running at {address}/ (Ctrl-C stops it)"]
        if path := first_administrator_path():
            lines.append(f"Create the first administrator with this one-time link: {address}{path}")
        self.stdout.write("\n".join(lines))
        self.stdout.flush()
