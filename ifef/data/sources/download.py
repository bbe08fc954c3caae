"""Fetching one file over HTTP, with retries and resume. Only a whole file gets its real name."""

import re
import time
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from ifef.core.errors import UnavailableError
from ifef.core.storage.files import flush, writing_to
from ifef.core.version import __version__

WAITS_S = (1.0, 2.0, 4.0, 8.0, 15.0)
"""Between attempts. The count starts again whenever an attempt gets further than any before."""
TIMEOUT_S = 30.0

_CHUNK = 1 << 18
_GONE = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
"""S3 answers 403 for a missing file in a bucket that cannot be listed."""
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class NotOnServerError(UnavailableError):
    """The server works, but will not give this file."""


def download(
    url: str, path: Path, *, report: Callable[[int, int | None], None] | None = None
) -> Path:
    """Fetch ``url`` to ``path`` unless it is there. ``report`` gets the bytes held and due."""
    if path.exists():
        return path
    partial, tag = (path.with_name(f".{path.name}.{ending}") for ending in ("part", "etag"))
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    failures, furthest = 0, _size(partial)
    while (problem := _attempt(url, partial, tag, report)) is not None:
        if _size(partial) > furthest:
            failures, furthest = 0, _size(partial)
        if failures == len(WAITS_S):
            raise UnavailableError(
                f"Cannot download {url}: {problem}.",
                "Check the network and run the same command again: it resumes where it stopped.",
            )
        time.sleep(WAITS_S[failures])
        failures += 1
    with writing_to(path):
        flush(partial)
        partial.replace(path)
        tag.unlink(missing_ok=True)
    return path


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _attempt(
    url: str, partial: Path, tag: Path, report: Callable[[int, int | None], None] | None
) -> str | None:
    """Add to the partial file. Return None once it is whole, or else a problem that may pass."""
    headers = {"User-Agent": f"ifef/{__version__}"}
    # Without a validator, the rest could belong to a newer version of the file.
    if _size(partial) and _size(tag):
        headers |= {"Range": f"bytes={_size(partial)}-", "If-Range": tag.read_text("latin-1")}
    try:
        with urlopen(Request(url, headers=headers), timeout=TIMEOUT_S) as response:
            return _receive(url, response, partial, tag, report)
    except HTTPError as error:
        error.close()
        answer = f"the server answered {error.code} {error.reason}"
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.unlink(missing_ok=True)
        elif error.code < 500 and error.code not in _PASSING:
            kind = NotOnServerError if error.code in _GONE else UnavailableError
            raise kind(
                f"Cannot download {url}: {answer}.\n"
                "Check --mirror and your proxy, or name a local copy of the dataset."
            ) from error
        return answer
    except (OSError, HTTPException) as error:
        return str(getattr(error, "reason", None) or error) or type(error).__name__


def _receive(
    url: str,
    response: HTTPResponse,
    partial: Path,
    tag: Path,
    report: Callable[[int, int | None], None] | None,
) -> str | None:
    if response.headers.get_content_type() == "text/html":
        raise UnavailableError(
            f"Cannot download {url}: a web page came back in place of the file.",
            "If the network has a sign-in page, sign in and run the same command again.",
        )
    held, total = 0, response.length
    if response.status == HTTPStatus.PARTIAL_CONTENT:
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if span is None or int(span[1]) != _size(partial):
            partial.unlink(missing_ok=True)
            return "the server sent another part of the file"
        held, total = int(span[1]), int(span[2])
    else:
        validator = response.headers.get("ETag") or response.headers.get("Last-Modified", "")
        with writing_to(partial):
            partial.write_bytes(b"")
            tag.write_text(validator, "latin-1")
    while chunk := response.read1(_CHUNK):
        # Writing has its own guard, so that a full disk is not retried as a network fault.
        with writing_to(partial), partial.open("ab") as file:
            held += file.write(chunk)
        if report is not None:
            report(held, total)
    return None if total in (None, held) else f"the connection ended at byte {held:,} of {total:,}"
