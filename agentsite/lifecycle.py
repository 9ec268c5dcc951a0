"""Signals by which apps take part in starting and stopping a process, in the order they are sent.

No event loop runs on the sending thread: receivers may block and use the ORM.
A receiver that raises during the start stops the process; raise `CommandError` to do so with one line.
"""

import threading

from django.dispatch import Signal

#: Set on Ctrl-C or SIGTERM.
stop_requested = threading.Event()

#: `up` only. The database is migrated and nothing is served yet.
up_starting = Signal()

#: Daphne is about to serve. Argument: `loop`, its event loop.
web_starting = Signal()

#: Requests are being served. Argument: `address`, the site's URL.
web_started = Signal()

#: The worker takes tasks.
worker_started = Signal()

#: The turns' loop is stuck. The process is about to restart, without sending the signals below.
#: Argument: `session_id`, of the session whose code blocks it, or None.
worker_stuck = Signal()

#: Receivers block until their turns are handed over. Both event loops still run;
#: the task threads are joined afterwards. A last task or two may still arrive.
worker_stopping = Signal()

#: Daphne's loop still runs, and stops when the receivers return.
web_stopping = Signal()
