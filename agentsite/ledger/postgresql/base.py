"""Django's PostgreSQL backend, with a quicker health check."""

import select
import time
from typing import Any

from django.db.backends.postgresql import base
from psycopg import OperationalError

TRUSTED_SECONDS = 1


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """The pool's own check sleeps ever longer after each dead connection, until the request times out."""
        connection = super().get_new_connection(conn_params)
        if (pool := self.pool) and _is_doubtful(connection):
            try:
                pool.check_connection(connection)
            except OperationalError:
                pool.putconn(connection)
                pool.check()  # its neighbours are likely dead too
                return super().get_new_connection(conn_params)
        return connection


def _is_doubtful(connection: Any) -> bool:
    """One that was taken a moment ago is sound, unless the server has sent something since: its goodbye."""
    taken_before, connection.taken_at = getattr(connection, "taken_at", 0), time.monotonic()
    (unread := select.poll()).register(connection, select.POLLIN)
    return connection.taken_at - taken_before > TRUSTED_SECONDS or bool(unread.poll(0))
