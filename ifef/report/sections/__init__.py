"""The parts of a report that only some audits have. Each module here defines a ``SECTION``."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, TypeAlias

from ifef.audit.report import Report

if TYPE_CHECKING:
    from ifef.report.terminal.parts import Block

Place: TypeAlias = Literal["results", "causes", "details"]
"""After the findings, after the mistakes, or after the explorer."""


@dataclass(frozen=True, kw_only=True)
class Section:
    """One subject, as the page, the terminal and the Markdown show it.

    Each of the three gives nothing for an audit that lacks the subject.
    """

    place: Place
    template: str | None = None
    helpers: Mapping[str, object] = field(default_factory=dict)
    """What the template finds under ``helpers``, besides the page's own names."""
    terminal: Callable[[Report], "Block"] = lambda report: []
    markdown: Callable[[Report], str] = lambda report: ""
    """Escaped text under a heading of the third level."""


@cache
def sections(*places: Place) -> tuple[Section, ...]:
    """Return the sections of those places, each place's in the order of their modules' names."""
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    every = [module.SECTION for module in modules]
    return tuple(each for place in places for each in every if each.place == place)
