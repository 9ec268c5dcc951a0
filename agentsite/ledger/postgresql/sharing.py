"""Lets tools use the connection pool without starving turns, pages or each other.

Django keeps a connection from a thread's first query to the end of its work. A tool instead returns it after
each statement or transaction, and all tools together get only part of the pool.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.conf import settings
from django.db import OperationalError
from django.db.backends.postgresql import base

WAIT_SECONDS = 30

# After any other statement, the connection may have state that the tool needs: a lock, a setting, a table.
_STATELESS = re.compile(r"[\s(]*(SELECT|INSERT|UPDATE|DELETE|WITH|(RELEASE |ROLLBACK TO )?SAVEPOINT)\b", re.I)
_STATEFUL_CALL = re.compile(r"\b(pg_(try_)?advisory_lock|set_config|nextval|INTO\s+TEMP)", re.I)


@cache
def _quota() -> threading.Semaphore:
    spare = settings.AGENTSITE_DATABASE_CONNECTIONS - settings.AGENTSITE_DATABASE_THREADS
    return threading.Semaphore(spare // 2)


class SharingWrapper(base.DatabaseWrapper):
    _sharing = False
    _in_quota = False
    _used = False  # a statement has run since connecting
    _pinned = False
    _open_cursors = 0

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """For the length of one tool's work on this thread."""
        self._sharing, self._pinned, self._open_cursors = True, False, 0
        try:
            with self.execute_wrapper(self._note_statement):
                yield
        finally:
            self._sharing = False
            self.close()

    def connect(self) -> None:
        if self._sharing and not self._in_quota:
            if not _quota().acquire(timeout=WAIT_SECONDS):
                raise OperationalError(
                    f"Other tools' transactions have held the tools' database connections for {WAIT_SECONDS} "
                    "seconds. See AGENTSITE_DATABASE_CONNECTIONS."
                )
            self._in_quota = True
        self._used = False
        super().connect()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._in_quota:
                self._in_quota = False
                _quota().release()

    def make_cursor(self, cursor: Any) -> Any:
        return self._track(super().make_cursor(cursor))

    def make_debug_cursor(self, cursor: Any) -> Any:
        return self._track(super().make_debug_cursor(cursor))

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        super().set_autocommit(autocommit, *args, **kwargs)
        self._return_if_idle()  # this is how a transaction ends

    def _note_statement(self, execute: Callable[..., Any], sql: Any, *args: Any) -> Any:
        self._used = True
        if not isinstance(sql, str) or not _STATELESS.match(sql) or _STATEFUL_CALL.search(sql):
            self._pinned = True
        return execute(sql, *args)

    def _track(self, wrapper: Any) -> Any:
        def close() -> None:
            del wrapper.close  # so that a second call is not counted
            wrapper.close()
            self._open_cursors -= 1
            self._return_if_idle()

        if self._sharing:
            self._open_cursors += 1
            wrapper.close = close
        return wrapper

    def _return_if_idle(self) -> None:
        if self._sharing and self._used and self.autocommit and not (self._pinned or self._open_cursors):
            self.close()
