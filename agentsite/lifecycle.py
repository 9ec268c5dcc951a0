"""Signals by which apps take part in starting and stopping a process, in the order they are sent.

All are sent from the main thread, which runs no event loop: receivers may block and use the ORM.
A receiver that raises during the start stops the process; raise `CommandError` to do so with one line.
"""

from django.dispatch import Signal

#: `up` only. The database is migrated and nothing is served yet.
up_starting = Signal()

#: Requests are being served. Arguments: `loop`, daphne's running event loop, and `address`, its URL.
web_started = Signal()

#: The worker takes tasks.
worker_started = Signal()

#: Receivers block until their turns are handed over. Daphne's loop, if this process has one, still runs;
#: the task threads are joined afterwards. A last task or two may still arrive.
worker_stopping = Signal()

#: Daphne's loop still runs, and stops when the receivers return.
web_stopping = Signal()
