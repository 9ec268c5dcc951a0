"""Django's PostgreSQL backend, with query deadlines and a quicker health check."""

import select
import time
from typing import Any

from psycopg import OperationalError

from agentsite.ledger.postgresql.deadline import DeadlineConnection
from agentsite.ledger.postgresql.sharing import SharingWrapper

SKIP_CHECK_SECONDS = 1


class DatabaseWrapper(SharingWrapper):
    pool: Any

    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if pool_options := settings_dict["OPTIONS"].get("pool"):
            pool_options["connection_class"] = DeadlineConnection
        super().__init__(settings_dict, *args, **kwargs)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """The pool's own check sleeps ever longer after each dead connection, until the request times out."""
        connection = super().get_new_connection(conn_params)
        if (pool := self.pool) and _needs_check(connection):
            try:
                pool.check_connection(connection)
            except OperationalError:
                pool.putconn(connection)
                pool.drain()  # the others are likely dead too, and a silent one takes seconds to check
                return super().get_new_connection(conn_params)
        return connection


def _needs_check(connection: Any) -> bool:
    """Skip the check for one that was just in use, unless it is readable: the server may have closed it."""
    taken_before, connection.taken_at = getattr(connection, "taken_at", 0), time.monotonic()
    (unread := select.poll()).register(connection, select.POLLIN)
    return connection.taken_at - taken_before > SKIP_CHECK_SECONDS or bool(unread.poll(0))
