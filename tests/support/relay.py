"""An HTTP proxy on loopback, which gives requests to its servers in turn and can lose replies."""

import http.client
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit


class Relay(ThreadingHTTPServer):
    """`fate(name)` says what becomes of a call: None, "drop" its reply, or a status to give."""

    daemon_threads, block_on_close = True, False

    def __init__(self, *targets, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.targets, self.turns, self.seen = targets, count(), []
        self.fate = lambda name: None
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def lose_every_first_reply(self):
        turns = count()
        self.fate = lambda name: None if next(turns) % 2 else "drop"


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        relay, name = self.server, self.path.rpartition("/")[2]
        body = self.rfile.read(int(self.headers["content-length"]))
        relay.seen.append(name)
        if isinstance(fate := relay.fate(name), int):
            return self._reply(fate, {"location": f"{relay.url}/elsewhere"}, b"")
        target = urlsplit(relay.targets[next(relay.turns) % len(relay.targets)])
        onward = http.client.HTTPConnection(target.netloc)
        try:
            onward.request("POST", target.path + self.path, body, dict(self.headers))
            reply = onward.getresponse()
            content = reply.read()
        except (OSError, http.client.HTTPException):
            return self._reply(502, {}, b"")
        finally:
            onward.close()
        if fate == "drop":
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        return self._reply(reply.status, dict(reply.getheaders()), content)

    def _reply(self, status, headers, content):
        with suppress(OSError):
            self.send_response_only(status)
            for header in {**headers, "content-length": str(len(content))}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)
