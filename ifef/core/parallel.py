"""How many cores this process may use, and running a function on all of them."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 4
"""Items queued for each thread: enough that one slow item leaves no core idle."""


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int
) -> Generator[Result, None, None]:
    """Yield ``function(item)`` for each item. An error or Ctrl-C drops the items not yet begun.

    Threads suffice, since decoding, resizing and inference all release the interpreter's lock.
    """
    pool = ThreadPoolExecutor(threads, thread_name_prefix="ifef")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _AHEAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def slices(total: int, size: int) -> list[slice]:
    """Cut ``range(total)`` into pieces of at most ``size``."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def tapering_slices(total: int, size: int, *, multiple: int, threads: int) -> list[slice]:
    """Cut ``range(total)`` into pieces that shrink near the end, so that threads finish together.

    Every piece but the last is a whole multiple, even if that makes it larger than ``size``.

    >>> [piece.stop for piece in tapering_slices(40, 8, multiple=2, threads=2)]
    [8, 16, 22, 28, 32, 34, 36, 38, 40]
    """
    pieces, start = [], 0
    while start < total:
        wanted = min(size, (total - start) / (2 * threads))
        stop = min(total, start + multiple * math.ceil(wanted / multiple))
        pieces.append(slice(start, stop))
        start = stop
    return pieces


def available_cores() -> int:
    """Return the cores that this process may use, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min([cores, *(math.ceil(quota) for quota in cgroup_quotas())]))


def cgroup_quotas(root: Path = Path("/")) -> Iterator[float]:
    """Yield each CPU quota, in cores, from this process's control group up to the top one."""
    mount = root / "sys/fs/cgroup"
    for line in read_system_file(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for level in (relative, *relative.parents):
            if controllers:
                folder = mount / "cpu" / level
                words = [
                    read_system_file(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")
                ]
            else:
                words = read_system_file(mount / level / "cpu.max").split()
            # No limit is written "max" or -1, and a level that is not mounted has no file.
            with suppress(ValueError):
                quota, period = map(int, words)
                if quota > 0:
                    yield quota / period


def read_system_file(path: Path) -> str:
    """Return a file under /proc or /sys, or nothing where the system lacks it."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
