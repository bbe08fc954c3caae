"""The diagnosis of an installation."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from ifef.core.formatting import listing
from ifef.inference.runtime.gpu.diagnosis import ProviderCheck
from ifef.inference.runtime.installation import Check, Installation
from ifef.report.terminal.parts import Screen, Unwrapped, heading, labelled, line, text


def render_installation(installation: Installation) -> RenderableType:
    """Return the summary of ``ifef doctor``."""
    extras = (
        (name, found or f'not installed: pip install ".[{name}]" in a clone of ifef')
        for name, found in installation.extras.items()
    )
    problems: list[list[RenderableType]] = [
        [line(text("Problem: ", "bold red"), f"{problem.cause}."), Unwrapped(problem.remedy)]
        for problem in installation.problems
    ]
    sound = line(text("Nothing is broken.", "bold green"), f" auto runs on {installation.auto}.")
    return Screen(
        [heading("Versions"), labelled(installation.versions.items())],
        [
            heading("Machine"),
            labelled([*installation.hardware.items(), ("cache", installation.cache)]),
        ],
        [heading("Extras"), labelled(extras)],
        [
            heading("Providers", "each by a trial run"),
            labelled((check.provider, _outcome(check)) for check in installation.providers),
        ],
        _checks(installation.checks),
        *problems,
        sound if installation.healthy else None,
    )


def _checks(checks: Sequence[Check]) -> list[RenderableType] | None:
    marks = {True: text("ok: ", "green"), False: text("MISMATCH: ", "bold red"), None: text("")}
    rows = [(f"{c.provider} {c.name}", line(marks[c.passed], c.finding)) for c in checks]
    block: list[RenderableType] = [
        heading("Checks", "the bundled model against the CPU"),
        labelled(rows),
    ]
    if wrong := dict.fromkeys(check.provider for check in checks if check.passed is False):
        advice = f"Do not trust {listing(wrong)} here. Paste this screen into a bug report."
        block.append(text(advice, "bold red"))
    return block if checks else None


def _outcome(check: ProviderCheck) -> Text:
    if check.runs:
        return text("runs", "green")
    return line(text("does not run", "yellow"), f": {check.cause}. {check.remedy or ''}")
