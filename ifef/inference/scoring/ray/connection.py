"""Joining a Ray cluster, or starting one that talks to nothing outside this machine."""

import logging
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from ifef.core.errors import InputError, UnavailableError, require_extra
from ifef.core.parallel import available_cores

LOCAL = "local"
HOME_VARIABLES = ("HOME", "USERPROFILE")

_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, Ray obeys this on every system: it then binds to the loopback address."""
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_REMEDY = "Give --ray the head node's HOST:PORT, auto on a node of the cluster, or local."


def check_address(address: str) -> None:
    """Fail at once where Ray would retry for minutes."""
    if address in (LOCAL, "auto"):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"{address!r} is not the address of a Ray cluster.", f"{_REMEDY}")
    try:
        socket.create_connection((host, port), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise UnavailableError(
            f"No Ray cluster answers at {address}: {error}.", f"{_REMEDY}"
        ) from error


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the ``ray`` module, connected. A connection that the caller made is left as it is."""
    with _variables(_NO_REPORTS | (_LOOPBACK_ONLY if address == LOCAL else {})):
        ray = require_extra("ray", extra="ray", purpose="--ray")
        if ray.is_initialized():
            yield ray
            return
        with TemporaryDirectory(prefix="ifef-ray-", ignore_cleanup_errors=True) as home:
            try:
                _connect(ray, address, Path(home))
                yield ray
            finally:
                ray.shutdown()


def _connect(ray: Any, address: str, home: Path) -> None:
    try:
        if address != LOCAL:
            ray.init(address, **_QUIET)
            return
        # Even with usage reports off, a new head node asks three clouds' metadata services where
        # it is, unless it finds this file in its home folder.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        with _variables(dict.fromkeys(HOME_VARIABLES, str(home))):
            ray.init(LOCAL, num_cpus=available_cores(), include_dashboard=False, **_QUIET)
    except Exception as error:  # Ray raises bare Exception among a dozen other types.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UnavailableError(f"Cannot use Ray at {address}: {cause}.", f"{_REMEDY}") from error


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
