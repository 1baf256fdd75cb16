"""S3 on loopback, for tests and benchmarks: SeaweedFS, and a proxy that delays, fails and counts requests."""

import http.client
import json
import random
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pyarrow.fs import S3FileSystem

KEY, SECRET = "test", "test-secret"
_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class Request(NamedTuple):
    method: str
    path: str
    bytes: int


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, server_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = server_port, f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.delay = 0.0
        self.fails = lambda request: False  # with a 503, before the server has seen it
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients are killed on purpose
            super().handle_error(request, client_address)

    def new_bucket(self):
        """Its address."""
        keys = {"access_key": KEY, "secret_key": SECRET, "region": "us-east-1"}
        S3FileSystem(endpoint_override=self.url, allow_bucket_creation=True, **keys).create_dir(
            name := secrets.token_hex(8)
        )
        return f"s3://{name}"

    def degrade(self):
        """Add 40 ms to each request, and fail one in 50."""
        draws = random.Random(0)
        self.delay, self.fails = 0.04, lambda request: draws.random() < 0.02

    @property
    def variables(self):
        """For a client. With keys and a region given, it looks for them nowhere else."""
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "us-east-1"}
        return keys | {"AWS_ENDPOINT_URL_S3": self.url, "AWS_EC2_METADATA_DISABLED": "true"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        size = int(self.headers.get("Content-Length", 0))
        body = b"".join(self._chunks()) if "Transfer-Encoding" in self.headers else self.rfile.read(size)
        request = Request(self.command, self.path, int(self.headers.get("x-amz-decoded-content-length", len(body))))
        self.server.requests.append(request)
        time.sleep(self.server.delay)
        status, headers, content = (503, [], _SLOW_DOWN) if self.server.fails(request) else self._forward(body)
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                self.send_header(name, value)
        is_head = self.command == "HEAD"
        self.send_header("Content-Length", dict(headers).get("Content-Length", 0) if is_head else len(content))
        self.end_headers()
        self.wfile.write(b"" if is_head else content)

    def _chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def _forward(self, body):
        del self.headers["Expect"]
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as link:
            link.request(
                self.command, self.path, body, self.headers, encode_chunked="Transfer-Encoding" in self.headers
            )
            answer = link.getresponse()
            return answer.status, answer.getheaders(), answer.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def seaweedfs():
    """The port of an S3 server that is built for speed. It needs `weed` on the PATH."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with ExitStack() as stack:
        ports = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-master.telemetry=false", "-volume.max=50"]
    options += ["-master.volumeSizeLimitMB=1024", "-s3", "-s3.config=keys.json", "-s3.port.iceberg=0"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    with TemporaryDirectory() as folder:
        Path(folder, "keys.json").write_text(json.dumps({"identities": [identity]}))
        with subprocess.Popen(["weed", "server", *options], cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                while True:
                    assert server.poll() is None, "SeaweedFS has ended"
                    with socket.socket() as link:
                        if not link.connect_ex(("127.0.0.1", ports["s3.port"])):
                            break
                    time.sleep(0.5)
                yield ports["s3.port"]
            finally:
                server.kill()
