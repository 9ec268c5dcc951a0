from typing import Any

from agentsite import lifecycle
from agentsite.management.base import ServingCommand
from agentsite.serving import process, startup, web, worker


class Command(ServingCommand):
    help = "Migrate, then serve the site and run its turns in this process."

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        with process.until_stopped() as roles:
            listener = roles.enter_context(web.listen(host, port))
            startup.check_redis()
            startup.migrate()
            lifecycle.up_starting.send(None)
            address = roles.enter_context(web.serving(listener))
            roles.enter_context(worker.working())
            self.announce(address)
