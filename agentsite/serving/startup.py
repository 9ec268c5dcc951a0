"""What a command does first: reach the servers, and bring the database up to date."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.files import locks
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

MIGRATION_LOCK = int.from_bytes(b"agentsit")


def require_production_size(command: str) -> None:
    if settings.AGENTSITE_EMBEDDED:
        raise CommandError(f"`{command}` needs DATABASE_URL and REDIS_URL. Without them, use `up`.")


def check_redis() -> None:
    if settings.AGENTSITE_EMBEDDED:
        return
    import redis  # the embedded size never loads it

    options = {"socket_timeout": 5, "socket_connect_timeout": 5, **settings.REDIS_TLS}
    try:
        with redis.Redis.from_url(settings.REDIS_ADDRESS, **options) as client:
            client.ping()
    except redis.RedisError as error:
        raise CommandError(f"Cannot reach Redis (REDIS_URL): {error}") from None


def migrate() -> None:
    """Apply missing migrations. Of processes that start together, one does and the others wait."""
    _check_database()
    if lacks_migrations():
        with _sqlite_lock() if settings.AGENTSITE_EMBEDDED else _postgresql_lock():
            if lacks_migrations():
                call_command("migrate", verbosity=0, interactive=False)


def migrate_in_child() -> None:
    """For a process that serves. Applying the migrations itself would leave it 60 MB larger."""
    _check_database()
    if lacks_migrations():
        code = "from agentsite.serving import startup; startup.migrate()"
        command = [sys.executable, "-P", "-m", "agentsite", "shell", "--no-imports", "--command", code]
        if subprocess.run(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}).returncode:
            raise CommandError("The database could not be migrated. The cause is above.")


def lacks_migrations() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _check_database() -> None:
    if not settings.AGENTSITE_EMBEDDED:
        _connect_to_postgresql().close()
        return
    try:
        with _sqlite_lock():  # a new file's journal mode can be set by only one process at a time
            connection.ensure_connection()
    except DatabaseError as error:
        raise CommandError(f"Cannot open {connection.settings_dict['NAME']}: {error}") from None


@contextmanager
def _sqlite_lock() -> Iterator[None]:
    with (settings.AGENTSITE_DATA_DIR / "migrate.lock").open("w") as file:
        locks.lock(file, locks.LOCK_EX)
        yield


@contextmanager
def _postgresql_lock() -> Iterator[None]:
    """It is a transaction's lock, since a pooler keeps a session on one connection only for that long.

    Take it only if there is work. A holder whose connection went silent keeps all others waiting.
    """
    from agentsite.ledger.postgresql.base import NO_IDLE_LIMIT

    with _connect_to_postgresql() as holder:
        # Waiting in a statement would take up a pooler's connections, of which the migration needs one.
        while holder.execute("SELECT pg_try_advisory_xact_lock(%s)", [MIGRATION_LOCK]).fetchone() != (True,):
            holder.rollback()
            time.sleep(0.1)
        holder.execute(NO_IDLE_LIMIT)
        yield


def _connect_to_postgresql() -> Any:
    """Outside the pool, which would retry for seconds before it reports an error."""
    import psycopg  # the embedded size never loads it

    from agentsite.ledger.postgresql.deadline import DeadlineConnection

    try:
        return DeadlineConnection.connect(**connection.get_connection_params())
    except psycopg.Error as error:
        reason = str(error).splitlines()[0]
        raise CommandError(f"Cannot reach the database (DATABASE_URL): {reason}") from None
