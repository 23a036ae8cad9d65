"""A loopback proxy in front of one NATS server, which can lose the replies to stored writes."""

import re
import socket
import threading
from contextlib import suppress

ACKNOWLEDGEMENT = re.compile(rb'MSG [^\r]+\r\n\{"stream":"[^"]+", ?"seq": ?\d+\}\r\n')


class Proxy:
    def __init__(self, port):
        self.mode = None
        """None passes everything; "drop" loses acknowledgements; "cut" also hangs up."""
        self.dropped = 0
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    client.close()
                    continue
                for ends in ((client, server, bytes), (server, client, self._replies)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_pump, args=ends, daemon=True).start()

    def _replies(self, data):
        # A client that learnt the servers' own addresses would go round the proxy.
        data = data.replace(b'"connect_urls"', b'"ignored_urls"')
        if mode := self.mode:
            data, dropped = ACKNOWLEDGEMENT.subn(b"", data)
            self.dropped += dropped
            if dropped and mode == "cut":
                raise ConnectionResetError
        return data


def _pump(source, sink, change):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(change(data))
    _hang_up(source)
    _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
