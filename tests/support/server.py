"""A file server on loopback that can be told to misbehave."""

import base64
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # (path, offset)
        # For each path, what to do to its next requests: a status, "cut", "stall", "corrupt",
        # "whole" (ignore Range), or a function to call first.
        self.faults = defaultdict(list)
        self.credentials = None
        self.more_headers = {}
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        name = unquote(self.path).lstrip("/")
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        offset = int(first) if first and not last else 0
        self.server.requests.append((name, offset))
        fault = self.server.faults[name].pop(0) if self.server.faults[name] else None
        if callable(fault):
            fault()
        path = self.server.folder / name
        path = path / "index.html" if path.is_dir() else path
        if isinstance(fault, int):
            self.reply(fault)
        elif not self.is_allowed():
            self.reply(401)
        elif not path.is_file():
            self.reply(404)
        elif first and last:
            self.send_span(path.read_bytes(), int(first), int(last))
        else:
            self.send_file(path, 0 if fault == "whole" else offset, fault)

    def is_allowed(self):
        expected = self.server.credentials
        given = self.headers.get("Authorization", "").removeprefix("Basic ")
        return expected is None or base64.b64decode(given).decode() == expected

    def send_file(self, path, offset, fault):
        body = path.read_bytes()[offset:]
        if offset and not body:
            self.reply(416)
            return
        kind = "text/html" if path.suffix == ".html" else "application/octet-stream"
        self.reply(206 if offset else 200, len(body), kind)
        if fault == "corrupt":
            body = bytes(len(body))
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            self.server.closing.wait(30)

    def send_span(self, content, first, last):
        body = content[first : last + 1]
        self.reply(206, len(body), span=f"bytes {first}-{first + len(body) - 1}/{len(content)}")
        with suppress(ConnectionError):
            self.wfile.write(body)

    def reply(self, status, length=0, kind="text/plain", span=None):
        self.send_response(status)
        if span:
            self.send_header("Content-Range", span)
        self.send_header("Content-Length", str(length))
        self.send_header("Content-Type", kind)
        for header in {"Cache-Control": "no-store", **self.server.more_headers}.items():
            self.send_header(*header)
        self.end_headers()


@contextmanager
def serve(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
