"""The pieces of every terminal summary. Each makes its text inert, so pass names as they are.

Meaning is never in colour alone, and nothing is cut off: a long name folds onto the next line.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, escape_controls

Block: TypeAlias = list[RenderableType | None]
"""Pieces with no blank line between them."""

_USUAL_WIDTH, _WIDEST = 80, 100
_GUTTER = 2
_NARROWEST = 10
"""A column of names folds down to this before any figure does."""
_MOST_SKIPPED = 5
VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def text(content: object, style: str = "") -> Text:
    """Return text in which neither rich's markup nor escape codes act."""
    return (
        content if isinstance(content, Text) else Text(escape_controls(str(content)), style=style)
    )


def line(*pieces: object) -> Text:
    """Join plain and styled pieces into one paragraph."""
    return Text.assemble(*(text(piece) for piece in pieces))


def heading(title: str, note: str = "") -> Text:
    """Return a bold title, with a quiet note after it."""
    return line(text(title, "bold"), text(f"  {note}" if note else "", "dim"))


def verdict(name: str) -> Text:
    """Return PASS, FAIL or INCONCLUSIVE in its colour."""
    return text(name.upper(), VERDICT_STYLES.get(name, "bold"))


def table(
    headers: Sequence[object], rows: Iterable[Sequence[object]], *, left: Collection[int] = (0,)
) -> RenderableType:
    """Return a table without rules. Columns hold figures, aligned right, but for those in ``left``.

    Where it is too wide, intervals move under their values, and only then do names fold.
    """
    return _Table([[text(cell) for cell in row] for row in (headers, *rows)], left)


@dataclass(frozen=True)
class _Table:
    rows: list[list[Text]]
    left: Collection[int]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows, left = self.rows, self.left
        room = options.max_width - _GUTTER * (len(rows[0]) - 1)
        if sum(widths := _widths(rows)) > room:
            rows = [[c if at in left else _stacked(c) for at, c in enumerate(row)] for row in rows]
            widths = _widths(rows)
        least = sum(min(w, _NARROWEST) if at in left else w for at, w in enumerate(widths))
        columns = (
            Column(
                header,
                justify="left" if at in left else "right",
                overflow="fold",
                width=widths[at] if (sum(widths) if at in left else least) <= room else None,
            )
            for at, header in enumerate(rows[0])
        )
        result = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for row in rows[1:]:
            result.add_row(*row)
        yield result


def _widths(rows: Iterable[Sequence[Text]]) -> list[int]:
    return [
        max(cell_len(part) for cell in column for part in cell.plain.split("\n"))
        for column in zip(*rows, strict=True)
    ]


def _stacked(cell: Text) -> Text:
    copy = cell.copy()
    copy.plain = cell.plain.replace(" (", "\n(")
    return copy


def fits(rows: Sequence[Sequence[Text]]) -> bool:
    """Whether a table of these rows takes at most 80 columns."""
    return sum(_widths(rows)) + _GUTTER * (len(rows[0]) - 1) <= _USUAL_WIDTH


def labelled(rows: Iterable[tuple[object, object]]) -> Table:
    """Return labels with their text beside them, wrapped under itself."""
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for label, content in rows:
        grid.add_row(text(label), text(content))
    return grid


def bullets(items: Iterable[object], *, numbered: bool = False) -> Table:
    """Return a list with hanging indents."""
    return labelled((f"{place}." if numbered else "-", item) for place, item in enumerate(items, 1))


def warnings(sentences: Iterable[str]) -> Table:
    """Return sentences, each marked as a warning."""
    return labelled((text("Warning:", "bold yellow"), sentence) for sentence in sentences)


def under(label: Text, sentences: Iterable[str]) -> Table:
    """Return sentences, each from a new line, beside one label."""
    return labelled(("" if place else label, each) for place, each in enumerate(sentences))


def remarks(notes: Iterable[str], doubts: Iterable[str]) -> Block:
    """Return a result's notes, then its warnings."""
    return [under(text("Note:", "dim"), notes), warnings(doubts)]


def skipped_files(skipped: Sequence[Skipped], *, noun: str = "file") -> Block:
    """Name the first few that a command could not use, with the reasons."""
    if not skipped:
        return []
    note = "--json lists them all" if len(skipped) > _MOST_SKIPPED else ""
    return [
        heading(f"Skipped {counted(len(skipped), noun)}", note),
        bullets(f"{each.file}: {each.reason}" for each in skipped[:_MOST_SKIPPED]),
    ]


class Unwrapped:
    """A path or a command. The terminal wraps it, so that it can be copied in one piece."""

    def __init__(self, *pieces: object) -> None:
        self._text = line(*pieces)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from self._text.render(console, end="\n")


class Screen:
    """Blocks with a blank line between them, and no trailing spaces to clutter a log.

    A block is a renderable or a list of them. Empty and None blocks are left out.
    """

    def __init__(self, *blocks: RenderableType | Sequence[RenderableType | None] | None) -> None:
        self._blocks = [
            Group(*(each for each in block if each)) if isinstance(block, list | tuple) else block
            for block in blocks
            if block
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        options = options.update(width=min(options.max_width, _WIDEST), height=None)
        first = True
        for block in self._blocks:
            lines = list(Segment.split_lines(console.render(block, options)))  # type: ignore[arg-type]
            if lines and not first:
                yield Segment.line()
            first = first and not lines
            for segments in lines:
                while segments and not segments[-1].text.strip():
                    segments.pop()
                if segments:
                    segments[-1] = segments[-1]._replace(text=segments[-1].text.rstrip())
                yield from segments
                yield Segment.line()
