"""The terminal: results on stdout, progress and notices on stderr."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO, TypeVar

from rich.console import Console, RenderableType
from rich.text import Text

from ifef.core.errors import UnavailableError
from ifef.core.formatting import escape_controls
from ifef.core.progress import Advance, log, shown_on

Result = TypeVar("Result")

_LOG_EVERY_S = 30
"""Without a terminal there is no bar, and a long job prints a line this often."""


def _discard(stream: TextIO) -> None:
    """Drop a dead stream's output, or Python would fail to flush it and change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit 1, which means a failed gate."""
        if not self.stderr:
            raise BrokenPipeError
        _discard(sys.stderr)


def _console(*, stderr: bool) -> Console:
    # Markup, emoji codes and highlighting are off, so that users' text stays text.
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(result: Result, render: Callable[[Result], RenderableType], *, as_json: bool) -> None:
    """Print a command's result: its JSON alone, or its rendering."""
    from ifef.core.storage.records import to_json

    content = to_json(result) if as_json else render(result)
    try:
        if as_json:
            print(content, end="", flush=True)
        else:
            _console(stderr=False).print(content, crop=False)
    except OSError as error:
        _discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise UnavailableError(
            f"Cannot print the result: {error.strerror}.", "Send the output elsewhere."
        ) from error


def tell(message: str, *, label: str = "", style: str = "") -> None:
    """Print a message on stderr, unwrapped so that paths and commands can be copied."""
    body = "\n".join(escape_controls(line) for line in message.split("\n"))
    _console(stderr=True).print(Text.assemble((label, style), body), soft_wrap=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        tell(record.getMessage(), label=label, style="bold yellow")


class _Bars:
    """Shows every open task in one live display, which exists only while one is open."""

    def __init__(self) -> None:
        from rich import progress

        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=_console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[Advance]:
        progress = self._progress
        task = progress.add_task(escape_controls(description), total=total, status="")
        progress.start()
        try:
            yield lambda steps=1, /, *, status="": progress.update(
                task, advance=steps, status=escape_controls(status)
            )
        finally:
            progress.remove_task(task)
            if not progress.tasks:
                progress.stop()


@contextmanager
def _lines(description: str, total: int | None) -> Iterator[Advance]:
    done, last = 0, time.monotonic()

    def advance(steps: int = 1, /, *, status: str = "") -> None:
        nonlocal done, last
        done += steps
        if time.monotonic() - last >= _LOG_EVERY_S:
            last = time.monotonic()
            tell(f"{description}: {done:,}{f' of {total:,}' if total else ''} {status}".rstrip())

    yield advance


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's progress and notices for the length of a command."""
    handler, level, propagate = _Notices(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with shown_on(_Bars() if sys.stderr.isatty() else _lines):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
