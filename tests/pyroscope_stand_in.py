"""A loopback server that decodes Pyroscope's push requests and enforces its documented default limits."""
import gzip
import re
import ssl
import threading
import time
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def varints(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7f) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def fields(data):
    """{field number: [numbers or bytes]}"""
    result, offset = defaultdict(list), 0

    def number():
        nonlocal offset
        start = offset
        while data[offset] >= 0x80:
            offset += 1
        offset += 1
        return next(varints(data[start:offset]))

    while offset < len(data):
        tag, value = number(), number()
        if tag & 7 == 2:
            value, offset = data[offset:offset + value], offset + value
        result[tag >> 3].append(value)
    return result


class Push:
    """One request. Raises AssertionError where the server would answer 400."""

    def __init__(self, headers, body):
        self.headers = headers
        [series] = map(fields, fields(body)[1])
        pairs = [(label[1][0].decode(), label[2][0].decode()) for label in map(fields, series[1])]
        self.labels = dict(pairs)
        assert len(self.labels) == len(pairs) <= 30 and {"__name__", "service_name"} <= set(self.labels)
        [sample] = map(fields, series[2])
        self.id, self.pprof = uuid.UUID(sample[2][0].decode()), sample[1][0]
        plain = gzip.decompress(self.pprof)
        profile = fields(plain)
        strings = [text.decode() for text in profile[6]]
        self.types = [(strings[kind[1][0]], strings[kind[2][0]]) for kind in map(fields, profile[1])]
        assert len(plain) <= 2_000_000 and len(profile[2]) <= 16_000
        assert profile[11] and all(re.fullmatch(r"\w+", name) for name, _ in self.types)
        self.start_ns, self.duration_ns = sum(profile[9]), sum(profile[10])
        assert -600 < time.time() - self.start_ns / 1e9 < 3600
        values = [list(varints(b"".join(row[2]))) for row in map(fields, profile[2])]
        assert all(len(row) == len(self.types) for row in values)
        assert all(fields(row)[1] for row in profile[4] + profile[5])
        self.total = sum(row[0] for row in values)
        self.functions = {strings[function[2][0]] for function in map(fields, profile[5])}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.attempts += 1
        server.awake.wait()
        status = server.statuses.pop(0) if server.statuses else server.usual_status
        if status == 200:
            try:
                assert self.path == "/push.v1.PusherService/Push"
                assert self.headers["Content-Type"] == "application/proto"
                server.pushes.append(Push(self.headers, body))
            except (AssertionError, ValueError):
                status = 400
        answer = b"" if status == 200 else b'{"code":"refused","message":"as \x1b[2Jtold"}'
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


class StandIn(ThreadingHTTPServer):
    """Answers with each of `statuses`, then with `usual_status`. It hangs while `awake` is clear."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pushes, self.attempts, self.statuses, self.usual_status = [], 0, [], 200
        self.awake = threading.Event()
        self.awake.set()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, address):
        pass  # A client that gave up.

    def __exit__(self, *arguments):
        self.awake.set()
        self.shutdown()
        self.server_close()
