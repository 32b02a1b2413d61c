"""A socket in front of the Docker engine, which goes away when a chosen request arrives."""

import os
import re
import socket
import tempfile
import threading
from contextlib import contextmanager, suppress

_ENGINE = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
_REQUEST = re.compile(rb"(?:GET|PUT|POST|DELETE|HEAD) /\S* HTTP")


class EngineProxy:
    """With `bytes_more`, that much of the request and its answer gets through first."""

    def __init__(self, path, fatal_request, bytes_more, engine):
        self._engine = engine.removeprefix("unix://")
        self.env = {"DOCKER_HOST": f"unix://{path}"}
        self.gone = threading.Event()
        self._fatal, self._bytes_more, self._bytes_left = fatal_request, bytes_more, None
        self._sockets = [socket.create_server(path, family=socket.AF_UNIX)]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.gone.set()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, engine = self._sockets[0].accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, engine]
                engine.connect(self._engine)
                for ends in ((client, engine), (engine, client)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                request = _REQUEST.match(data)
                if request and self._bytes_left is None and self._fatal(request[0].decode()):
                    self._bytes_left = self._bytes_more
                if self._bytes_left is not None:
                    self._bytes_left -= len(data)
                    if self._bytes_left < 0:
                        self.close()
                        return
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def failing_engine(fatal_request, bytes_more=0, engine=_ENGINE):
    with tempfile.TemporaryDirectory() as folder:  # Short, as a socket's path must be.
        proxy = EngineProxy(f"{folder}/docker.sock", fatal_request, bytes_more, engine)
        try:
            yield proxy
        finally:
            proxy.close()
