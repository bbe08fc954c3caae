"""Reading from a mock of S3 on loopback, which delays each answer and counts the requests."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from fsspec.config import conf

from ifef.core.evidence.columns import Categorical
from ifef.data.datasets import Dataset, open_dataset
from tests.shards import write_shards

s3fs = pytest.importorskip("s3fs")


class Store(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.lock = {}, [], threading.Lock()
        self.in_flight = self.most_in_flight = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        store = self.server
        with store.lock:
            store.requests.append(self.command)
            store.in_flight += 1
            store.most_in_flight = max(store.most_in_flight, store.in_flight)
        time.sleep(store.delay)
        status, body = self.answer()
        with store.lock:
            store.in_flight -= 1
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def answer(self):
        url, files = urlsplit(self.path), self.server.files
        if key := url.path.removeprefix("/bucket").strip("/"):
            first, _, last = self.headers.get("Range", "=0-").partition("=")[2].partition("-")
            end = int(last) + 1 if last else None
            return (200, files[key][int(first) : end]) if key in files else (404, b"")
        prefix = parse_qs(url.query).get("prefix", [""])[0]
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size></Contents>"
            for key, body in files.items()
            if key.startswith(prefix)
        )
        count = f"<KeyCount>{entries.count('<Key>')}</KeyCount>"
        return 200, f"<ListBucketResult>{count}{entries}</ListBucketResult>".encode()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def store(monkeypatch):
    with Store() as server:
        server.delay = 0.03
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = {
            "endpoint_url": f"http://127.0.0.1:{server.server_port}",
            "anon": True,
            "config_kwargs": {"proxies": {}},
        }
        monkeypatch.setitem(conf, "s3", settings)
        monkeypatch.setenv("AWS_ENDPOINT_URL", settings["endpoint_url"])
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()
    s3fs.S3FileSystem.clear_instance_cache()


def test_more_than_ten_requests_are_in_flight_and_a_file_costs_one(store):
    store.files = {f"test/{n}.jpg": str(n).encode() for n in range(192)}
    # As on a Ray actor, this process has listed nothing.
    dataset = Dataset(
        location="s3://bucket/test",
        files=np.array([f"{n}.jpg" for n in range(192)], dtype=object),
        labels=Categorical(np.zeros(192, dtype=np.int32), ("cat",)),
    )

    with ThreadPoolExecutor(64) as pool:
        found = [dataset.read(0), *pool.map(dataset.read, range(1, 192))]

    assert found == list(store.files.values())
    assert store.requests == ["GET"] * 192
    assert store.most_in_flight > 10


@pytest.mark.parametrize(("ending", "most"), [("parquet", 6), ("tar", 30)])
def test_shards_are_read_in_ranges(store, tmp_path, ending, most):
    samples = [(f"{n}.jpg", bytes([n]) * 900, {"label": n % 2}) for n in range(30)]
    store.files = {
        f"d/{x.name}": x.read_bytes() for x in write_shards(tmp_path, samples, ending, 2)
    }
    store.delay = 0

    dataset = open_dataset("s3://bucket/d")
    store.requests.clear()

    assert list(map(dataset.read, range(30))) == [image for _, image, _ in samples]
    assert len(store.requests) <= most
