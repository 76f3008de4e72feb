"""A loopback proxy before a test's own API server, through which faults are injected."""

import contextlib
import http.client
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real_cluster import ADMIN

# The request reaches the API server, and its answer is lost.
LOST = "lost"
# As the API server refuses a watch: in the stream, after a 200.
EXPIRED = "expired"


class Fault:
    def __init__(self, method, pattern, answer, times, retry_after):
        self.method, self.pattern, self.answer = method, re.compile(pattern), answer
        self.times, self.retry_after = times, retry_after
        # When it struck.
        self.struck = []

    def end(self):
        self.times = 0


class FaultyProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, cluster, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cluster = cluster
        self.faults = []
        self.watches = set()
        # The time, method and path of each request that was passed on.
        self.passed = []
        self.lock = threading.Lock()
        config = json.loads(cluster.kubeconfig(ADMIN).read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        self.kubeconfig = folder / "proxy.kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.drop_watches()
        self.server_close()

    def inject(self, method, pattern, answer, times=1, retry_after=None):
        """`answer` is an HTTP status, LOST or EXPIRED."""
        self.faults.append(fault := Fault(method, pattern, answer, times, retry_after))
        return fault

    def drop_watches(self):
        for connection in list(self.watches):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def fault_for(self, method, path):
        with self.lock:
            for fault in self.faults:
                if fault.method == method and fault.pattern.search(path) and len(fault.struck) < fault.times:
                    fault.struck.append(time.monotonic())
                    return fault
        return None


class _Handler(BaseHTTPRequestHandler):
    """Each connection carries one request, so an answer ends when it closes."""

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault_for(self.command, self.path)
        with contextlib.suppress(OSError, http.client.HTTPException):
            if fault is None or fault.answer == LOST:
                self.pass_on(body, is_lost=bool(fault))
            elif fault.answer == EXPIRED:
                self.reply(
                    200, {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}
                )
            else:
                self.reply(fault.answer, {"message": "injected"}, fault.retry_after)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def reply(self, status, body, retry_after=None):
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")

    def pass_on(self, body, is_lost):
        self.server.passed.append((time.monotonic(), self.command, self.path))
        if "watch=1" in self.path:
            self.server.watches.add(self.connection)
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        with self.server.cluster.exchange(self.command, self.path, body, headers) as response:
            if is_lost:
                return
            self.send_response(response.status)
            self.end_headers()
            while data := response.read1():
                self.wfile.write(data)

    def log_message(self, *_):
        pass
