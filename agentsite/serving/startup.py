"""What a command does first: reach the servers, and bring the database up to date."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    with _sqlite_lock() if settings.AGENTSITE_EMBEDDED else _postgresql_lock():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


@contextmanager
def _sqlite_lock() -> Iterator[None]:
    with (settings.AGENTSITE_DATA_DIR / "migrate.lock").open("w") as file:
        locks.lock(file, locks.LOCK_EX)
        try:
            connection.ensure_connection()
        except DatabaseError as error:
            raise CommandError(f"Cannot open {connection.settings_dict['NAME']}: {error}") from None
        yield


@contextmanager
def _postgresql_lock() -> Iterator[None]:
    import psycopg  # the embedded size never loads it

    # Outside the pool, which would retry for seconds and then report only a timeout.
    try:
        holder = psycopg.connect(**connection.get_connection_params(), autocommit=True)
    except psycopg.Error as error:
        reason = str(error).splitlines()[0]
        raise CommandError(f"Cannot reach the database (DATABASE_URL): {reason}") from None
    with holder, connection.cursor() as cursor:
        holder.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        # A migration may be idle for longer, between statements, than a turn is allowed to.
        cursor.execute("SET idle_in_transaction_session_timeout = 0")
        yield
        cursor.execute("RESET idle_in_transaction_session_timeout")
