"""Django's PostgreSQL backend, with a health check that gets over a restart in one step."""

from typing import Any

from django.db.backends.postgresql import base
from psycopg import OperationalError


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """The pool's own check sleeps ever longer after each dead connection, until the request times out."""
        connection = super().get_new_connection(conn_params)
        if pool := self.pool:
            try:
                pool.check_connection(connection)
            except OperationalError:
                pool.putconn(connection)
                pool.check()  # its neighbours are likely dead too
                return super().get_new_connection(conn_params)
        return connection
