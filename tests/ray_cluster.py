"""A real Ray cluster of two nodes and a real S3 server, all on the loopback interface.

``python -m tests.ray_cluster`` holds the cluster, which runs until its input is closed.
"""

import inspect
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]

# Every Python process of the test loads this. It stops and records whatever would leave loopback.
_GUARD = """
import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        target = arguments if event == "socket.getaddrinfo" else arguments[1]
        host = target[0] if isinstance(target, tuple) else None
        host = host.decode() if isinstance(host, bytes) else host
        if host not in (None, "", "0.0.0.0", "::", "::1", "127.0.0.1", "localhost", os.uname()[1]):
            with open(os.environ["OUTBOUND_LOG"], "a") as log:
                print(event, host, sys.argv, file=log)
            raise OSError("only loopback is allowed")
sys.addaudithook(guard)
"""


def guarded_environment(folder):
    """Return variables under which attempts to reach out land in ``folder/outbound.log``."""
    (folder / "sitecustomize.py").write_text(_GUARD)
    (folder / "outbound.log").touch()
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "RAY_")) and not name.upper().endswith("_PROXY")
    }
    return kept | {
        "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}",
        "OUTBOUND_LOG": str(folder / "outbound.log"),
        "HOME": str(folder),
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill_tree(pid):
    """Kill a process that a test started, and its descendants, as a power cut would."""
    root = psutil.Process(pid)
    for member in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def s3_server(env, folder):
    """Serve a folder as s3://photos/test, and yield the variables that point to it."""
    import boto3

    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    server = subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:

        def answers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(answers)
        client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            region_name="us-east-1",
            aws_access_key_id="testing",
            aws_secret_access_key="testing",
            config=boto3.session.Config(proxies={}),
        )
        client.create_bucket(Bucket="photos")
        for file in filter(Path.is_file, folder.rglob("*")):
            key = f"test/{file.relative_to(folder)}"
            client.put_object(Bucket="photos", Key=key, Body=file.read_bytes())
        yield env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    finally:
        server.kill()
        server.wait()


@contextmanager
def two_nodes(env):
    """Yield the cluster's address, its clients' variables, and the worker node's process id."""
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        # With this file at home, the head node does not ask which cloud it is in.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        env = env | {
            "HOME": scratch,
            "RAY_TMPDIR": scratch,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "disabled",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", __name__], env=env, **pipes) as cluster:
            try:
                address, worker = cluster.stdout.readline().split()
                yield address, env, int(worker)
            finally:
                kill_tree(cluster.pid)


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    # Older releases have no tokens to turn off.
    has_tokens = "enable_token_auth" in inspect.signature(Cluster).parameters
    cluster = Cluster(**({"enable_token_auth": False} if has_tokens else {}))
    for name in ("head", "worker"):
        os.environ["NODE"] = name
        node = cluster.add_node(num_cpus=1, include_dashboard=False)
    print(cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
    sys.stdin.read()
