from typing import Any

from django.core.management import CommandParser

from agentsite import lifecycle
from agentsite.management.base import ServingCommand
from agentsite.serving import process, startup, web, worker
from agentsite.serving.reloading import Reloader


class Command(ServingCommand):
    help = "Migrate, then serve the site and run its turns in this process."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--reload", action="store_true", help="pick up changes in AGENTSITE_AGENTS_DIR")

    def handle(self, *, host: str, port: int, reload: bool, **options: Any) -> None:
        reloader = Reloader() if reload else None
        with process.until_stopped() as roles:
            listener = roles.enter_context(web.listen(host, port))
            startup.check_redis()
            startup.migrate_in_child()
            lifecycle.up_starting.send(None)
            address = roles.enter_context(web.serving(listener))
            roles.enter_context(worker.working())
            if reloader:
                roles.enter_context(reloader.watching())
            self.announce(address)
