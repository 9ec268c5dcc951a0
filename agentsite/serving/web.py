"""The web role: daphne, on a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from daphne import server as daphne
from django.conf import settings
from django.core.management import CommandError
from django.utils.module_loading import import_string

from agentsite import lifecycle
from agentsite.serving.body_limit import LimitedHTTPFactory
from agentsite.serving.process import start_thread


def listen(host: str, port: int) -> socket.socket:
    """Take the port before any slow work, so that a taken one is reported at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        reason = str(error).partition(" (while")[0]
        raise CommandError(f"Cannot listen on {host} port {port}: {reason}. See --host and --port.") from None
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


@contextmanager
def serving(listener: socket.socket) -> Iterator[str]:
    """Serve the site for the length of the block, and give its address."""
    host, port = _reachable_host(listener), listener.getsockname()[1]
    settings.ALLOWED_HOSTS.append(host)
    address = f"http://{host}:{port}"
    running = threading.Event()

    def adopt_listener() -> None:
        daphne.reactor.adoptStreamPort(listener.fileno(), listener.family, LimitedHTTPFactory(server))
        daphne.twisted_loop.call_soon(running.set)

    server = daphne.Server(
        import_string(settings.ASGI_APPLICATION),
        endpoints=["adopted"],
        signal_handlers=False,
        ready_callable=adopt_listener,
        request_buffer_size=64 * 1024,
    )
    server.endpoints.clear()  # daphne requires one, but would serve it without the body limit
    lifecycle.web_starting.send(None, loop=daphne.twisted_loop)
    thread = start_thread("web server", server.run, running)
    try:
        lifecycle.web_started.send(None, address=address)
        yield address
    finally:
        lifecycle.web_stopping.send_robust(None)
        daphne.reactor.callFromThread(server.stop)
        thread.join(timeout=10)


def _reachable_host(listener: socket.socket) -> str:
    host: str = listener.getsockname()[0]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]" if ":" in host else host
