"""A TCP proxy on loopback that can go silent."""

import socket
import threading
from contextlib import contextmanager, suppress


class Proxy:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._lost = [], set()
        self._silent = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    @contextmanager
    def silent(self):
        """Connections from before or during the block stay open, and never carry another byte."""
        self._silent = True
        self._lost.update(self._sockets)
        yield
        self._silent = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if not self._silent:
                    self._sockets.append(server := socket.create_connection(self._target))
                    for ends in ((client, server), (server, client)):
                        threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self._lost:
                sink.sendall(data)
            if source not in self._lost:
                sink.shutdown(socket.SHUT_WR)
